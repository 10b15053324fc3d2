//! Writes what precedes the functions, handing each wrapped function's public face to its wrapper:
//! its entry points, execution modes, name and linkage.

use super::builder::{Builder, Words, encode_string};
use super::functions::Wrapper;
use super::module::{Instruction, Module, string};
use super::{op, promises};
use crate::Kernel;
use rustc_hash::{FxHashMap, FxHashSet};

/// From this version on, an entry point lists every global that it uses, not just its inputs.
const VERSION_1_4: u32 = 0x0001_0400;

struct Writer<'a> {
    module: &'a Module<'a>,
    wrappers: &'a FxHashMap<u32, Wrapper>,
    /// Maps wrapped functions and their parameters to what stands for them.
    heirs: FxHashMap<u32, u32>,
    counted: FxHashSet<&'a str>,
    kernel_names: FxHashSet<&'a str>,
    out: Words,
}

/// `wrappers` are by the id of the function that they wrap.
pub(super) fn write_globals(
    module: &Module,
    wrappers: &FxHashMap<u32, Wrapper>,
    kernels: &[Kernel],
    builder: &Builder,
) -> Words {
    let mut writer = Writer {
        module,
        wrappers,
        heirs: FxHashMap::default(),
        counted: kernels.iter().map(|kernel| kernel.name.as_str()).collect(),
        kernel_names: module
            .entry_points
            .iter()
            .map(|entry| entry.name.as_str())
            .collect(),
        out: Words::default(),
    };
    for (&original, wrapper) in wrappers {
        writer.heirs.insert(original, wrapper.id);
        writer.heirs.extend(wrapper.parameters.iter().copied());
    }
    let globals = module.global_instructions();
    for capability in [op::CAPABILITY_INT64, op::CAPABILITY_LINKAGE] {
        if !globals
            .iter()
            .any(|found| found.opcode == op::CAPABILITY && found.operands[0] == capability)
        {
            writer.out.push(op::CAPABILITY, &[capability]);
        }
    }
    let precedes_types = |found: &Instruction| {
        op::precedes_annotations(found.opcode) || op::is_annotation(found.opcode)
    };
    let (head, types) = globals.split_at(
        globals
            .iter()
            .rposition(precedes_types)
            .map_or(0, |last| last + 1),
    );
    let is_kept = |found: &&Instruction| promises::operands(module, **found).is_some();
    head.iter()
        .filter(is_kept)
        .for_each(|&instruction| writer.instruction(instruction));
    writer.out.append(&builder.annotations);
    types
        .iter()
        .filter(is_kept)
        .for_each(|instruction| writer.out.push(instruction.opcode, instruction.operands));
    writer.out.append(&builder.globals);
    writer.out
}

impl Writer<'_> {
    fn instruction(
        &mut self,
        Instruction {
            opcode, operands, ..
        }: Instruction,
    ) {
        let target = operands.first().copied().unwrap_or(0);
        let is_function = self.module.function_index.contains_key(&target);
        let (stays, inherited) = match opcode {
            op::ENTRY_POINT => return self.entry_point(operands),
            op::STRING => return self.string(operands),
            op::GROUP_DECORATE => {
                let heirs = operands[1..]
                    .iter()
                    .filter_map(|target| self.heirs.get(target));
                let all: Vec<_> = operands.iter().chain(heirs).copied().collect();
                return self.out.push(opcode, &all);
            }
            op::EXECUTION_MODE | op::EXECUTION_MODE_ID => (!self.heirs.contains_key(&target), true),
            // A driver takes any function that bears a kernel's name to be that kernel.
            op::NAME if is_function => {
                let is_taken = self
                    .kernel_names
                    .contains(string(&operands[1..]).0.as_str());
                (!is_taken && !self.heirs.contains_key(&target), !is_taken)
            }
            op::DECORATE if is_function && operands[1] == op::DECORATION_LINKAGE => (
                false,
                !self
                    .kernel_names
                    .contains(string(&operands[2..]).0.as_str()),
            ),
            op::NAME | op::DECORATE | op::DECORATE_ID | op::DECORATE_STRING => (true, true),
            _ => (true, false),
        };
        if stays {
            self.out.push(opcode, operands);
        }
        if let Some(&heir) = self.heirs.get(&target).filter(|_| inherited) {
            self.out.push(opcode, &[&[heir], &operands[1..]].concat());
        }
    }

    fn entry_point(&mut self, original: &[u32]) {
        let mut operands = original.to_vec();
        if let Some(wrapper) = self.wrappers.get(&original[1]) {
            let interface = string(&original[2..]).1;
            operands[1] = wrapper.id;
            for &(variable, storage) in &wrapper.variables {
                let is_listed =
                    storage == op::STORAGE_INPUT || self.module.header[1] >= VERSION_1_4;
                if is_listed && !interface.contains(&variable) {
                    operands.push(variable);
                }
            }
        }
        self.out.push(op::ENTRY_POINT, &operands);
    }

    /// LLVM's translator keeps what `clGetKernelArgInfo` tells in strings such as
    /// `kernel_arg_type.NAME.float*,int,`, and drivers expect an item for each argument.
    fn string(&mut self, operands: &[u32]) {
        let text = string(&operands[1..]).0;
        let hidden = [
            ("kernel_arg_type.", "ulong*,"),
            ("kernel_arg_type_qual.", ","),
        ];
        let addition = hidden.into_iter().find(|(prefix, _)| {
            let name = text
                .strip_prefix(prefix)
                .and_then(|rest| rest.split_once('.'));
            name.is_some_and(|(name, _)| self.counted.contains(name))
        });
        match addition {
            Some((_, item)) => {
                self.out.push(
                    op::STRING,
                    &[&operands[..1], &encode_string(&(text + item))].concat(),
                );
            }
            None => self.out.push(op::STRING, operands),
        }
    }
}
