//! Takes back the promises to the compiler that counters would break.
//!
//! Every function of the new module writes its counters through a pointer. A compiler that has been
//! told that a function writes no memory merges or drops its calls, and one that has been told that
//! two calls, or two iterations of a loop, share no memory reorders them. Either loses counts.
//! Attributes of parameters, such as `NoWrite` and `NoAlias`, concern only the pointer that they
//! decorate. The counters have a parameter of their own, so those stay.

use super::module::{Instruction, Module};
use super::op;
use std::borrow::Cow;

const FUNCTION_PURE: u32 = 0x4;
const FUNCTION_CONST: u32 = 0x8;
const LOOP_DEPENDENCY_INFINITE: u32 = 0x4;
/// Its parameter is the first after the mask.
const LOOP_DEPENDENCY_LENGTH: u32 = 0x8;
/// A decoration of `SPV_INTEL_memory_access_aliasing`. On a call, it covers all the callee's
/// accesses.
const DECORATION_NO_ALIAS_INTEL: u32 = 5915;
/// In this instruction, LLVM's translator can keep attributes such as `readnone`.
const AUX_DATA: &str = "NonSemantic.AuxData";
const AUX_DATA_FUNCTION_ATTRIBUTE: u32 = 1;

pub(super) fn function_control(control: u32) -> u32 {
    control & !(FUNCTION_PURE | FUNCTION_CONST)
}

/// An instruction's operands without such promises. `None` if the whole instruction is one.
pub(super) fn operands<'a>(module: &Module, found: Instruction<'a>) -> Option<Cow<'a, [u32]>> {
    let mask = match (found.opcode, found.operands) {
        (op::DECORATE | op::DECORATE_ID, [_, DECORATION_NO_ALIAS_INTEL, ..]) => return None,
        (op::EXT_INST, [_, _, set, AUX_DATA_FUNCTION_ATTRIBUTE, _, attribute, ..])
            if module.strings.get(set).is_some_and(|name| name == AUX_DATA)
                && (module.strings.get(attribute)).is_some_and(|name| concerns_memory(name)) =>
        {
            return None;
        }
        (op::LOOP_MERGE, [_, _, _, ..]) => 2,
        (op::LOOP_CONTROL_INTEL, [_, ..]) => 0,
        _ => return Some(found.operands.into()),
    };
    let mut operands = found.operands.to_vec();
    if operands[mask] & LOOP_DEPENDENCY_LENGTH != 0 && mask + 1 < operands.len() {
        operands.remove(mask + 1);
    }
    operands[mask] &= !(LOOP_DEPENDENCY_INFINITE | LOOP_DEPENDENCY_LENGTH);
    Some(operands.into())
}

/// LLVM's names include `readnone`, `readonly`, `writeonly`, `argmemonly` and `memory(none)`.
fn concerns_memory(attribute: &str) -> bool {
    attribute.starts_with("memory")
        || attribute.ends_with("only")
        || matches!(attribute, "readnone" | "speculatable")
}
