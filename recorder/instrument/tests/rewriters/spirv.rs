//! The SPIR-V rewriter, judged by SPIRV-Tools.

use crate::device::{PER_GROUP, output};
use gprec_instrument::{Count, Flush, rewrite_spirv};
use std::process::Command;

const SAMPLE: &str = include_str!("sample.spvasm");

fn assemble(text: &str, version: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), text).unwrap();
    let arguments = ["--target-env", version, "in", "-o", "out"];
    output(
        Command::new("spirv-as")
            .args(arguments)
            .current_dir(&folder),
    )
    .unwrap();
    std::fs::read(folder.path().join("out")).unwrap()
}

fn inspect(tool: &str, module: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, module).unwrap();
    output(Command::new(tool).arg(file.path())).unwrap()
}

#[test]
fn valid_modules_stay_valid() {
    for text in [SAMPLE, &SAMPLE.replace("Physical32", "Physical64")] {
        for module in ["spv1.0", "spv1.4"].map(|version| assemble(text, version)) {
            inspect("spirv-val", &module);
            for flush in [Flush::PerItem, PER_GROUP] {
                let rewritten = rewrite_spirv(&module, flush).unwrap().module;
                inspect("spirv-val", &rewritten);
                let listing = inspect("spirv-dis", &rewritten);
                assert!(listing.contains("kernel_arg_type.main.uint,ulong*,"));
                assert!(listing.contains("LinkageAttributes \"least\" Export"));
                assert_eq!(listing.contains("OpControlBarrier"), flush == PER_GROUP);
            }
        }
    }
}

#[test]
fn the_map_describes_the_original_module() {
    let module = assemble(SAMPLE, "spv1.0");
    let map = rewrite_spirv(&module, Flush::PerItem).unwrap().map;
    assert_eq!(
        (&*map.files[0].name, map.files[0].text.as_deref()),
        ("sample.cl", Some("the text"))
    );
    let kernel = &map.kernels[0];
    assert_eq!((&*kernel.entry, kernel.argument), ("main", 1));
    assert_eq!(kernel.functions, ["main", "least"]);
    // Ten edges join seven blocks.
    assert_eq!(kernel.sites, 10 - 7 + 1);
    for block in &kernel.blocks {
        assert_eq!(
            module[4 * block.offset as usize..][..4],
            [248, 0, 2, 0],
            "not an OpLabel"
        );
    }
    let mix = |block: usize| {
        let instructions = kernel.blocks[block].instructions.iter();
        instructions
            .map(|found| (&*found.opcode, found.number))
            .collect::<Vec<_>>()
    };
    assert_eq!(mix(5), [("OpIAdd", 2), ("OpBranch", 1)]);
    assert_eq!(mix(7), [("OpExtInst u_min", 1), ("OpReturnValue", 1)]);
    let lines: Vec<_> = kernel
        .lines
        .iter()
        .map(|line| (line.place.line, line.block))
        .collect();
    assert_eq!(lines, [(2, 7), (5, 1), (6, 2)]);
    let once = Count {
        per_item: 1,
        terms: Vec::new(),
    };
    let count = |block: usize| &kernel.blocks[block].count;
    assert_eq!([count(0), count(6), &kernel.loops[0].entries], [&once; 3]);
    assert_eq!(
        [
            count(5),
            &kernel.loops[0].iterations,
            &kernel.branches[0].taken
        ],
        [count(2); 3]
    );
    assert_eq!(count(7), count(3));
}

#[test]
fn promises_that_counters_would_break_are_taken_back() {
    let text = SAMPLE
        .replace("%uint None", "%uint Const|Pure|DontInline")
        .replace(
            "%tail None",
            "%tail Unroll|DependencyLength|MaxIterations 8 99",
        )
        .replace(
            "%std =",
            "OpExtension \"SPV_KHR_non_semantic_info\"
            %aux = OpExtInstImport \"NonSemantic.AuxData\"\n%std =",
        )
        .replace(
            "%file = ",
            "%none = OpString \"memory(none)\"\n%other = OpString \"nounwind\"\n%file = ",
        )
        .replace(
            "%least = ",
            "%a = OpExtInst %void %aux 1 %file %none
            %b = OpExtInst %void %aux 1 %file %other\n%least = ",
        );
    let rewritten = |text: &str| {
        let module = rewrite_spirv(&assemble(text, "spv1.4"), PER_GROUP);
        let module = module.unwrap().module;
        inspect("spirv-val", &module);
        inspect("spirv-dis", &module)
    };
    let listing = rewritten(&text);
    assert!(
        listing.contains("OpFunction %uint DontInline "),
        "{listing}"
    );
    assert!(listing.contains(" Unroll|MaxIterations 99\n"), "{listing}");
    assert_eq!(listing.matches("OpExtInst %void").count(), 1, "{listing}");
    let listing = rewritten(&SAMPLE.replace("%tail None", "%tail DependencyInfinite"));
    assert!(!listing.contains("Dependency"), "{listing}");
}

#[test]
fn either_byte_order_reads_the_same() {
    let module = assemble(SAMPLE, "spv1.0");
    let swapped: Vec<_> = module
        .chunks(4)
        .flat_map(|word| word.iter().rev())
        .copied()
        .collect();
    let [straight, swapped] =
        [module, swapped].map(|bytes| rewrite_spirv(&bytes, PER_GROUP).unwrap());
    assert_eq!(
        (straight.module, straight.map),
        (swapped.module, swapped.map)
    );
}

#[test]
fn a_recursive_kernel_is_skipped_and_keeps_its_arguments() {
    let text = SAMPLE.replace(
        "OpExtInst %uint %std u_min %x %one",
        "OpFunctionCall %uint %least %x",
    );
    let rewritten = rewrite_spirv(&assemble(&text, "spv1.0"), PER_GROUP).unwrap();
    assert!(
        rewritten.map.skipped[0]
            .reason
            .starts_with("`least` is recursive")
    );
    assert!(inspect("spirv-dis", &rewritten.module).contains("\"kernel_arg_type.main.uint,\""));
}

#[test]
fn foreign_and_damaged_modules_get_a_reason() {
    let reason = |bytes: &[u8]| rewrite_spirv(bytes, PER_GROUP).unwrap_err().to_string();
    let changed = |from: &str, to: &str| reason(&assemble(&SAMPLE.replace(from, to), "spv1.0"));
    assert!(reason(b"BC\xc0\xde").contains("this is not SPIR-V"));
    assert!(changed("Physical32", "Logical").contains("not an OpenCL or Level Zero kernel"));
    assert!(changed("OpBranch %tail", "OpBranch %only").contains("cannot be branched to"));
    assert!(changed("OpBranch %tail", "").contains("OpLabel is out of place"));
    let module = assemble(SAMPLE, "spv1.0");
    for length in 0..module.len() {
        match rewrite_spirv(&module[..length], PER_GROUP) {
            // Cut before its entry point, it is a sound module of no kernels.
            Ok(rewritten) => assert_eq!(rewritten.map.kernels, []),
            Err(error) => assert!(error.to_string().contains("SPIR-V")),
        }
    }
}

#[test]
fn mutated_modules_never_panic() {
    let module = assemble(SAMPLE, "spv1.0");
    let mut random = fastrand::Rng::with_seed(4);
    let (mut refused, mut accepted) = (0, 0);
    for _ in 0..3000 {
        let mut mutated = module.clone();
        for _ in 0..random.usize(1..4) {
            let (to, from) = (
                random.usize(..module.len() / 4),
                random.usize(..module.len() / 4),
            );
            match random.u8(..3) {
                0 => mutated.copy_within(4 * from..4 * from + 4, 4 * to),
                1 => mutated[4 * to] = random.u8(..),
                _ => mutated[4 * to + random.usize(..4)] ^= 1 << random.u8(..8),
            }
        }
        *if rewrite_spirv(&mutated, PER_GROUP).is_ok() {
            &mut accepted
        } else {
            &mut refused
        } += 1;
    }
    assert!(
        refused > 300 && accepted > 300,
        "{refused} refused, {accepted} accepted"
    );
}
