//! Makes new instructions, reusing the module's own types and constants: SPIR-V forbids declaring
//! most types twice.

use super::module::Module;
use super::op;
use rustc_hash::FxHashMap;

/// A run of encoded instructions.
#[derive(Default)]
pub(super) struct Words {
    pub words: Vec<u32>,
    /// Whether an instruction outgrew its 16-bit length.
    pub overflowed: bool,
}

impl Words {
    pub(super) fn push(&mut self, opcode: u16, operands: &[u32]) {
        self.overflowed |= operands.len() >= usize::from(u16::MAX);
        self.words
            .push((operands.len() as u32 + 1) << 16 | u32::from(opcode));
        self.words.extend(operands);
    }

    pub(super) fn append(&mut self, other: &Self) {
        self.words.extend(&other.words);
        self.overflowed |= other.overflowed;
    }
}

pub(super) fn encode_string(text: &str) -> Vec<u32> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize(text.len() / 4 * 4 + 4, 0);
    bytes
        .as_chunks::<4>()
        .0
        .iter()
        .map(|&word| u32::from_le_bytes(word))
        .collect()
}

pub(super) struct Builder {
    pub bound: u32,
    pub pointer_bits: u32,
    /// What goes after the module's own annotations, globals and functions.
    pub annotations: Words,
    pub globals: Words,
    pub code: Words,
    /// Types and constants, by opcode and their operands other than their id.
    declared: FxHashMap<(u16, Vec<u32>), u32>,
}

impl Builder {
    pub(super) fn new(module: &Module) -> Self {
        let mut declared = FxHashMap::default();
        for instruction in module.global_instructions() {
            let (id, rest) = match (instruction.opcode, instruction.operands) {
                (op::TYPE_VOID..=op::TYPE_FUNCTION, [id, rest @ ..]) => (id, rest.to_vec()),
                (op::CONSTANT, [of_type, id, value @ ..]) => (id, [&[*of_type], value].concat()),
                _ => continue,
            };
            declared.entry((instruction.opcode, rest)).or_insert(*id);
        }
        Self {
            bound: module.bound(),
            pointer_bits: module.pointer_bits,
            annotations: Words::default(),
            globals: Words::default(),
            code: Words::default(),
            declared,
        }
    }

    pub(super) fn id(&mut self) -> u32 {
        self.bound += 1;
        self.bound - 1
    }

    /// The id of a type or an `OpConstant`.
    pub(super) fn declare(&mut self, opcode: u16, operands: &[u32]) -> u32 {
        let key = (opcode, operands.to_vec());
        if let Some(&id) = self.declared.get(&key) {
            return id;
        }
        let id = self.id();
        let (before, after) = operands.split_at(usize::from(opcode == op::CONSTANT));
        self.globals.push(opcode, &[before, &[id], after].concat());
        self.declared.insert(key, id);
        id
    }

    pub(super) fn integer_type(&mut self, bits: u32) -> u32 {
        self.declare(op::TYPE_INT, &[bits, 0])
    }

    /// The type of a pointer to a 64-bit count.
    pub(super) fn count_pointer(&mut self, storage: u32) -> u32 {
        let count = self.integer_type(64);
        self.declare(op::TYPE_POINTER, &[storage, count])
    }

    pub(super) fn constant(&mut self, bits: u32, value: u64) -> u32 {
        let operands = [self.integer_type(bits), value as u32, (value >> 32) as u32];
        self.declare(op::CONSTANT, &operands[..1 + bits as usize / 32])
    }

    /// A constant `size_t`.
    pub(super) fn size(&mut self, value: u32) -> u32 {
        self.constant(self.pointer_bits, value.into())
    }

    /// Appends an instruction that has a result, and gives that.
    pub(super) fn value(&mut self, opcode: u16, of_type: u32, operands: &[u32]) -> u32 {
        let id = self.id();
        self.code.push(opcode, &[&[of_type, id], operands].concat());
        id
    }

    pub(super) fn integer(&mut self, opcode: u16, bits: u32, operands: &[u32]) -> u32 {
        let of_type = self.integer_type(bits);
        self.value(opcode, of_type, operands)
    }

    /// Arithmetic on two `size_t`s.
    pub(super) fn sizes(&mut self, opcode: u16, left: u32, right: u32) -> u32 {
        self.integer(opcode, self.pointer_bits, &[left, right])
    }

    pub(super) fn test(&mut self, opcode: u16, left: u32, right: u32) -> u32 {
        let boolean = self.declare(op::TYPE_BOOL, &[]);
        self.value(opcode, boolean, &[left, right])
    }

    /// `base + index`, for a pointer to counts.
    pub(super) fn element(&mut self, storage: u32, base: u32, index: u32) -> u32 {
        let pointer = self.count_pointer(storage);
        self.value(op::IN_BOUNDS_PTR_ACCESS_CHAIN, pointer, &[base, index])
    }

    /// The address of one of a work-item's private counters.
    pub(super) fn slot(&mut self, counters: u32, slot: u32) -> u32 {
        let index = self.size(slot);
        self.element(op::STORAGE_FUNCTION, counters, index)
    }

    pub(super) fn call(&mut self, function: u32, arguments: &[u32]) {
        let void = self.declare(op::TYPE_VOID, &[]);
        self.value(op::FUNCTION_CALL, void, &[&[function], arguments].concat());
    }

    pub(super) fn label(&mut self) -> u32 {
        let label = self.id();
        self.code.push(op::LABEL, &[label]);
        label
    }

    /// Opens a function, and gives its parameters.
    pub(super) fn begin_function(&mut self, id: u32, returns: u32, takes: &[u32]) -> Vec<u32> {
        let of_type = self.declare(op::TYPE_FUNCTION, &[&[returns], takes].concat());
        self.code.push(op::FUNCTION, &[returns, id, 0, of_type]);
        takes
            .iter()
            .map(|&of_type| self.value(op::FUNCTION_PARAMETER, of_type, &[]))
            .collect()
    }

    pub(super) fn end_void_function(&mut self) {
        self.code.push(op::RETURN, &[]);
        self.code.push(op::FUNCTION_END, &[]);
    }

    pub(super) fn when(&mut self, condition: u32, then: impl FnOnce(&mut Self)) {
        self.either(condition, then, |_| {});
    }

    pub(super) fn either(
        &mut self,
        condition: u32,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        let [yes, no, after] = [self.id(), self.id(), self.id()];
        self.code
            .push(op::BRANCH_CONDITIONAL, &[condition, yes, no]);
        self.code.push(op::LABEL, &[yes]);
        then(self);
        self.code.push(op::BRANCH, &[after]);
        self.code.push(op::LABEL, &[no]);
        otherwise(self);
        self.code.push(op::BRANCH, &[after]);
        self.code.push(op::LABEL, &[after]);
    }
}
