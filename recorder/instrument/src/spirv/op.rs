//! The numbers of the SPIR-V specification that we use, and the names of instructions.

pub(super) const SOURCE_CONTINUED: u16 = 2;
pub(super) const SOURCE: u16 = 3;
pub(super) const NAME: u16 = 5;
pub(super) const STRING: u16 = 7;
pub(super) const LINE: u16 = 8;
pub(super) const EXT_INST_IMPORT: u16 = 11;
pub(super) const EXT_INST: u16 = 12;
pub(super) const MEMORY_MODEL: u16 = 14;
pub(super) const ENTRY_POINT: u16 = 15;
pub(super) const EXECUTION_MODE: u16 = 16;
pub(super) const CAPABILITY: u16 = 17;
pub(super) const TYPE_VOID: u16 = 19;
pub(super) const TYPE_BOOL: u16 = 20;
pub(super) const TYPE_INT: u16 = 21;
pub(super) const TYPE_VECTOR: u16 = 23;
pub(super) const TYPE_ARRAY: u16 = 28;
pub(super) const TYPE_POINTER: u16 = 32;
pub(super) const TYPE_FUNCTION: u16 = 33;
pub(super) const CONSTANT: u16 = 43;
pub(super) const CONSTANT_COMPOSITE: u16 = 44;
pub(super) const SPEC_CONSTANT_COMPOSITE: u16 = 51;
pub(super) const SPEC_CONSTANT_OP: u16 = 52;
pub(super) const FUNCTION: u16 = 54;
pub(super) const FUNCTION_PARAMETER: u16 = 55;
pub(super) const FUNCTION_END: u16 = 56;
pub(super) const FUNCTION_CALL: u16 = 57;
pub(super) const VARIABLE: u16 = 59;
pub(super) const LOAD: u16 = 61;
pub(super) const STORE: u16 = 62;
pub(super) const IN_BOUNDS_PTR_ACCESS_CHAIN: u16 = 70;
pub(super) const DECORATE: u16 = 71;
pub(super) const GROUP_DECORATE: u16 = 74;
pub(super) const VECTOR_SHUFFLE: u16 = 79;
pub(super) const COMPOSITE_EXTRACT: u16 = 81;
pub(super) const U_CONVERT: u16 = 113;
pub(super) const BITCAST: u16 = 124;
pub(super) const I_ADD: u16 = 128;
pub(super) const I_MUL: u16 = 132;
pub(super) const U_MOD: u16 = 137;
pub(super) const LOGICAL_OR: u16 = 166;
pub(super) const SELECT: u16 = 169;
pub(super) const I_EQUAL: u16 = 170;
pub(super) const I_NOT_EQUAL: u16 = 171;
pub(super) const U_LESS_THAN: u16 = 176;
pub(super) const U_LESS_THAN_EQUAL: u16 = 178;
pub(super) const SHIFT_RIGHT_LOGICAL: u16 = 194;
pub(super) const CONTROL_BARRIER: u16 = 224;
pub(super) const ATOMIC_I_ADD: u16 = 234;
pub(super) const PHI: u16 = 245;
pub(super) const LOOP_MERGE: u16 = 246;
pub(super) const SELECTION_MERGE: u16 = 247;
pub(super) const LABEL: u16 = 248;
pub(super) const BRANCH: u16 = 249;
pub(super) const BRANCH_CONDITIONAL: u16 = 250;
pub(super) const SWITCH: u16 = 251;
pub(super) const RETURN: u16 = 253;
pub(super) const RETURN_VALUE: u16 = 254;
pub(super) const UNREACHABLE: u16 = 255;
pub(super) const LIFETIME_START: u16 = 256;
pub(super) const LIFETIME_STOP: u16 = 257;
pub(super) const NO_LINE: u16 = 317;
pub(super) const EXECUTION_MODE_ID: u16 = 331;
pub(super) const DECORATE_ID: u16 = 332;
pub(super) const DECORATE_STRING: u16 = 5632;
pub(super) const LOOP_CONTROL_INTEL: u16 = 5887;

pub(super) const CAPABILITY_LINKAGE: u32 = 5;
pub(super) const CAPABILITY_INT64: u32 = 11;
pub(super) const MODEL_KERNEL: u32 = 6;
pub(super) const STORAGE_INPUT: u32 = 1;
pub(super) const STORAGE_WORKGROUP: u32 = 4;
pub(super) const STORAGE_CROSS_WORKGROUP: u32 = 5;
pub(super) const STORAGE_FUNCTION: u32 = 7;
pub(super) const DECORATION_BUILT_IN: u32 = 11;
pub(super) const DECORATION_CONSTANT: u32 = 22;
pub(super) const DECORATION_LINKAGE: u32 = 41;
pub(super) const DECORATION_ALIGNMENT: u32 = 44;
pub(super) const LINKAGE_IMPORT: u32 = 1;
pub(super) const SCOPE_DEVICE: u64 = 1;
pub(super) const SCOPE_WORKGROUP: u64 = 2;
pub(super) const SEMANTICS_RELAXED: u64 = 0;
/// Sequentially consistent, on workgroup memory.
pub(super) const SEMANTICS_LOCAL_FENCE: u64 = 0x110;
/// These instructions belong to `NonSemantic.Shader.DebugInfo`.
pub(super) const DEBUG_SOURCE: u32 = 35;
pub(super) const DEBUG_LINE: u32 = 103;

/// Whether it belongs before a module's annotations.
pub(super) fn precedes_annotations(opcode: u16) -> bool {
    matches!(opcode, 2..=7 | 10 | 11 | 14..=17 | 330 | 331)
}

pub(super) fn is_annotation(opcode: u16) -> bool {
    matches!(opcode, 71..=75 | DECORATE_ID | DECORATE_STRING | 5633)
}

/// Whether it is `OpUndef`, or defines a constant of some kind.
pub(super) fn is_constant(opcode: u16) -> bool {
    matches!(opcode, 1 | 41..=52)
}

/// Whether it takes a function other than to call it: device-side enqueue, and function pointers.
pub(super) fn takes_a_function(opcode: u16) -> bool {
    matches!(opcode, 292..=296 | 325 | 326 | 5600 | 5601)
}

/// Both files list names in the order of their numbers, with `-` for a number that is not used.
fn listed(names: &'static str, number: u32) -> Option<&'static str> {
    names
        .split_ascii_whitespace()
        .nth(number as usize)
        .filter(|&name| name != "-")
}

/// `extended` is the number of an instruction of `OpenCL.std`.
pub(super) fn name(opcode: u16, extended: Option<u32>) -> String {
    if let Some(function) =
        extended.and_then(|number| listed(include_str!("opencl_std.txt"), number))
    {
        return format!("OpExtInst {function}");
    }
    match listed(include_str!("opcodes.txt"), opcode.into()) {
        Some(name) => format!("Op{name}"),
        None => format!("Op{opcode}"),
    }
}
