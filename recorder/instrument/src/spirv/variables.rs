//! Finds the functions that use variables which outlive a launch.

use super::module::{Function, Instruction, Module};
use super::op;
use rustc_hash::FxHashSet;

/// Those variables, and the constants that hold their addresses.
pub(super) fn lasting(module: &Module) -> FxHashSet<u32> {
    let globals = module.global_instructions();
    let is_read_only = |found: &&Instruction| {
        found.opcode == op::DECORATE
            && matches!(
                found.operands[1],
                op::DECORATION_CONSTANT | op::DECORATION_BUILT_IN
            )
    };
    let read_only = globals.iter().filter(is_read_only);
    let read_only: FxHashSet<_> = read_only.map(|found| found.operands[0]).collect();
    let mut lasting = FxHashSet::default();
    for found in globals {
        let (id, parts) = match (found.opcode, found.operands) {
            (op::VARIABLE, [_, id, op::STORAGE_CROSS_WORKGROUP, ..]) if !read_only.contains(id) => {
                lasting.insert(*id);
                continue;
            }
            (op::VARIABLE | op::SPEC_CONSTANT_OP, [_, id, _, parts @ ..])
            | (op::CONSTANT_COMPOSITE | op::SPEC_CONSTANT_COMPOSITE, [_, id, parts @ ..]) => {
                (id, parts)
            }
            _ => continue,
        };
        if parts.iter().any(|part| lasting.contains(part)) {
            lasting.insert(*id);
        }
    }
    lasting
}

/// One of `lasting` that the function uses. A literal of a rare instruction may be taken for one,
/// which errs on the safe side.
pub(super) fn used_by(
    module: &Module,
    function: &Function,
    lasting: &FxHashSet<u32>,
) -> Option<u32> {
    let blocks = function.blocks.iter();
    let instructions = blocks.flat_map(|block| &module.instructions[block.clone()]);
    let mut operands = instructions.flat_map(|found| {
        let (skipped, taken) = match found.opcode {
            op::LINE | op::SWITCH | op::LOOP_MERGE | op::BRANCH_CONDITIONAL => (0, 0),
            op::COMPOSITE_EXTRACT | op::VECTOR_SHUFFLE => (0, 0),
            op::LIFETIME_START | op::LIFETIME_STOP => (0, 0),
            op::LOAD => (2, 1),
            op::STORE => (0, 2),
            op::VARIABLE => (3, 1),
            op::EXT_INST => (4, usize::MAX),
            _ => (0, usize::MAX),
        };
        found.operands.iter().copied().skip(skipped).take(taken)
    });
    operands.find(|id| lasting.contains(id))
}
