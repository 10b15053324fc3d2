//! Source that cannot be counted: each gets its reason, and none a panic or a stack overflow.

use crate::device::on_device;
use crate::generated::Generator;
use crate::offline::{Offline, rewrite, unit};
use gprec_instrument::{Flush, rewrite_source};

/// Why the program, or its first skipped kernel, is not counted.
fn reason(source: &str) -> Option<String> {
    let host = &mut Offline(&[("loop.h", "#include \"loop.h\"")]);
    match rewrite_source(&[unit(source)], Flush::PerItem, host) {
        Ok(rewritten) => rewritten
            .map
            .skipped
            .first()
            .map(|skipped| skipped.reason.clone()),
        Err(error) => Some(error.to_string()),
    }
}

#[test]
fn faults_are_named_with_their_place() {
    for (source, expected) in [
        (
            "\n#include \"gone.h\"",
            "main.cl:2: cannot find gone.h; name its folder with -I",
        ),
        ("#if 1\n", "main.cl:1: this #if lacks its #endif"),
        ("#endif", "main.cl:1: #endif without #if"),
        ("#error too old", "main.cl:1: #error too old"),
        (
            "#define F(a) a\nF(1, 2)",
            "main.cl:2: `F` takes 1 arguments, not 2",
        ),
        (
            "#define F(a) a\nF(1",
            "main.cl:2: the call of `F` lacks its `)`",
        ),
        ("kernel void k() {\n(]\n}", "main.cl:2: unmatched `]`"),
        ("int gprec_n;", "main.cl:1: `gprec_n` starts with gprec_"),
        (
            "kernel void k() {\nbreak; }",
            "main.cl:2: `break` is not in a loop",
        ),
        (
            "kernel void k() {\nf() if (1) f(); }",
            "main.cl:2: expected `;` before `if`",
        ),
        (
            "kernel void k() {\nf(^{ g(); }); }",
            "main.cl:2: blocks (`^`) cannot be counted",
        ),
        (
            "kernel void k(int n) {\n({ if (n) return; }); }",
            "main.cl:2: a jump out of",
        ),
        (
            "void f() { f(); } kernel void k() { f(); }",
            "`f` is recursive",
        ),
        (
            "kernel void j() { local int n; } kernel void k() { j(); }",
            "it calls the kernel `j`",
        ),
    ] {
        let reason = reason(source).unwrap_or_default();
        assert!(reason.starts_with(expected), "{source}: {reason}");
    }
}

#[test]
fn overloads_of_built_in_functions_are_refused() {
    let overloading = |name| {
        reason(&format!(
            "void {name}(int n) {{}} kernel void k() {{ {name}(1); }}"
        ))
    };
    for name in [
        "atomic_add",
        "min",
        "dot",
        "sqrt",
        "convert_float4_rte",
        "vload4",
        "work_group_all",
    ] {
        assert!(
            overloading(name).unwrap().contains("rename yours"),
            "{name}"
        );
    }
    for name in [
        "atomic_add_float",
        "minimum",
        "convert_int_to_id",
        "vload_row",
        "work_group_id",
    ] {
        assert_eq!(overloading(name), None);
    }
}

#[test]
fn a_skipped_kernel_stays_whole_and_the_others_are_counted() {
    let source = "uint sign_of(uint n) { if (n) return 1; return 0; }
        kernel void good(global uint *out) { out[0] = sign_of(out[1]); }
        kernel void odd(global uint *out) { ({ if (out[1]) return; }); good(out); }";
    let rewritten = rewrite(source).unwrap();
    assert_eq!(
        (
            &*rewritten.map.kernels[0].name,
            &*rewritten.map.skipped[0].name
        ),
        ("good", "odd")
    );
    let names = on_device("", &rewritten.sources, &[]).unwrap();
    assert_eq!(names.trim(), "good;gprec_k_good;odd");
}

#[test]
fn nesting_is_followed_to_its_limit_on_a_small_stack() {
    let stack = if cfg!(debug_assertions) {
        1536 << 10
    } else {
        512 << 10
    };
    let check = || {
        let shapes = [
            ("{", "}"),
            ("if (n) {", "}"),
            ("if (n) ; else {", "}"),
            ("while (n)", ""),
            ("do {", "} while (n);"),
            ("switch (n) { case 1:", "}"),
            ("({", "});"),
            ("while (({", "n; }));"),
            ("SAME(", ")"),
        ];
        for (open, close) in shapes {
            let nested = |depth: usize| {
                let (open, close) = (open.repeat(depth), close.repeat(depth));
                reason(&format!(
                    "#define SAME(a) a\nkernel void k(int n) {{ {open} n++; {close} }}"
                ))
            };
            assert_eq!(nested(255), None, "{open}");
            assert!(nested(2000).unwrap().contains("256 deep"), "{open}");
        }
        assert!(reason("#include \"loop.h\"").unwrap().contains("256 deep"));
        let deep = format!("{}1{}", "-(".repeat(10_000), ")".repeat(10_000));
        assert_eq!(
            reason(&format!(
                "#if {deep}\n#endif\nkernel void k() {{ if ({deep}); }}"
            )),
            None
        );
        let chain = "if (n) n++; else ".repeat(2000);
        assert_eq!(
            reason(&format!("kernel void k(int n) {{ {chain}; }}")),
            None
        );
    };
    std::thread::Builder::new()
        .stack_size(stack)
        .spawn(check)
        .unwrap()
        .join()
        .unwrap();
}

#[test]
fn macros_that_double_without_end_are_stopped() {
    let doubling: String = (1..64)
        .map(|n| format!("#define M{n} M{0} M{0}\n", n - 1))
        .collect();
    let source = format!("#define M0 {}\n{doubling}M63", "x".repeat(10_000));
    assert!(
        reason(&source)
            .unwrap()
            .contains("tokens once its macros are expanded")
    );
}

#[test]
fn mutated_programs_never_panic() {
    let pieces = [
        "if",
        "else",
        "for",
        "while",
        "do",
        "switch",
        "case",
        "default",
        "goto",
        "return",
        "break",
        "kernel",
        "(",
        ")",
        "{",
        "}",
        "({",
        "})",
        "()",
        "{}",
        ";",
        ":",
        ",",
        "?",
        "=",
        "#",
        "##",
        "\"",
        "/*",
        "\\",
        "\n",
        "\n#if",
        "\n#else",
        "\n#endif",
        "\n#define",
        "\n#pragma",
        "\n#include",
        "defined",
        "_Pragma",
        "__attribute__",
        "...",
        "HIT",
        "helper0",
        "\u{e9}",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    let (mut refused, mut accepted) = (0, 0);
    for seed in 0..600 {
        let source = Generator::new(seed).source();
        let mut words: Vec<_> = source.split_inclusive([' ', '\n', '(', ')', ';']).collect();
        for _ in 0..random.usize(1..4) {
            let (at, piece) = (
                random.usize(..words.len()),
                pieces[random.usize(..pieces.len())],
            );
            words.splice(at..at + random.usize(..2), [" ", piece, " "]);
        }
        *if reason(&words.concat()).is_some() {
            &mut refused
        } else {
            &mut accepted
        } += 1;
    }
    assert!(
        refused > 50 && accepted > 10,
        "{refused} refused, {accepted} accepted"
    );
}
