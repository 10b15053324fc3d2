//! Splits a module into instructions, functions and blocks, and indexes what we look up.
//!
//! Instructions that we have no use for are carried along unread, so extensions pass through.

use super::op;
use crate::Error;
use crate::limits::{MAX_BLOCKS_PER_FUNCTION, check_size};
use rustc_hash::FxHashMap;
use std::ops::Range;

const MAGIC: u32 = 0x0723_0203;
pub(super) const HEADER_WORDS: usize = 5;
/// Leaves room for the ids that we add.
const MAX_BOUND: u32 = 1 << 30;

#[derive(Clone, Copy)]
pub(super) struct Instruction<'a> {
    /// In words, from the module's start.
    pub offset: usize,
    pub opcode: u16,
    pub operands: &'a [u32],
}

/// A function, as indices of instructions. An imported one has no blocks.
pub(super) struct Function {
    pub id: u32,
    pub start: usize,
    pub parameters: Vec<usize>,
    /// Each runs from its label through its terminator.
    pub blocks: Vec<Range<usize>>,
}

pub(super) struct EntryPoint {
    pub name: String,
    pub function: u32,
}

#[derive(Default)]
pub(super) struct Module<'a> {
    pub header: &'a [u32],
    pub instructions: Vec<Instruction<'a>>,
    /// The number of instructions before the first function.
    pub globals: usize,
    /// Those with a body.
    pub functions: Vec<Function>,
    pub function_index: FxHashMap<u32, usize>,
    pub entry_points: Vec<EntryPoint>,
    pub pointer_bits: u32,
    pub names: FxHashMap<u32, String>,
    pub linkage_names: FxHashMap<u32, String>,
    /// The text of each `OpString` and `OpExtInstImport`, keyed by its id.
    pub strings: FxHashMap<u32, String>,
    /// The type and width of each integer value.
    pub integers: FxHashMap<u32, (u32, u32)>,
}

pub(super) fn malformed(offset: usize, what: &str) -> Error {
    Error::new(format!(
        "the SPIR-V is malformed at word {offset}: {what}; check it with spirv-val"
    ))
}

pub(super) fn words(bytes: &[u8]) -> Result<Vec<u32>, Error> {
    check_size("the SPIR-V module", bytes.len())?;
    let (whole, rest) = bytes.as_chunks::<4>();
    let decode = match whole.first().map(|&first| u32::from_le_bytes(first)) {
        Some(MAGIC) => u32::from_le_bytes,
        Some(other) if other.swap_bytes() == MAGIC => u32::from_be_bytes,
        _ => {
            return Err(Error::new(
                "this is not SPIR-V; build the program from SPIR-V or source",
            ));
        }
    };
    if !rest.is_empty() || whole.len() < HEADER_WORDS {
        return Err(malformed(whole.len(), "it is cut short"));
    }
    Ok(whole.iter().map(|&word| decode(word)).collect())
}

/// A literal string, and the operands after it.
pub(super) fn string(operands: &[u32]) -> (String, &[u32]) {
    let bytes = operands.iter().flat_map(|word| word.to_le_bytes());
    let bytes: Vec<_> = bytes.take_while(|&byte| byte != 0).collect();
    let rest = operands.get(bytes.len() / 4 + 1..).unwrap_or_default();
    (String::from_utf8_lossy(&bytes).into_owned(), rest)
}

/// How many operands the instructions that we read must have, which makes indexing those safe.
fn least_operands(opcode: u16) -> usize {
    match opcode {
        op::FUNCTION | op::EXT_INST => 4,
        op::LINE | op::ENTRY_POINT | op::TYPE_INT | op::CONSTANT | op::VARIABLE => 3,
        op::FUNCTION_CALL | op::BRANCH_CONDITIONAL => 3,
        op::NAME | op::STRING | op::EXT_INST_IMPORT | op::MEMORY_MODEL | op::SWITCH => 2,
        op::FUNCTION_PARAMETER | op::EXECUTION_MODE | op::EXECUTION_MODE_ID => 2,
        op::DECORATE | op::DECORATE_ID | op::DECORATE_STRING => 2,
        op::CAPABILITY | op::LABEL | op::BRANCH | op::GROUP_DECORATE => 1,
        _ => 0,
    }
}

impl<'a> Module<'a> {
    pub(super) fn parse(words: &'a [u32]) -> Result<Self, Error> {
        let mut module = Self {
            header: &words[..HEADER_WORDS],
            ..Self::default()
        };
        if module.bound() > MAX_BOUND {
            return Err(malformed(3, "its bound on ids is absurd"));
        }
        let mut offset = HEADER_WORDS;
        while let Some(&first) = words.get(offset) {
            let (length, opcode) = ((first >> 16) as usize, first as u16);
            if length <= least_operands(opcode) {
                return Err(malformed(
                    offset,
                    &format!("{} is too short", op::name(opcode, None)),
                ));
            }
            let operands = words.get(offset + 1..offset + length);
            let operands = operands.ok_or_else(|| malformed(offset, "it is cut short"))?;
            if op::takes_a_function(opcode) {
                return Err(Error::new(
                    "the module uses device-side enqueue or function pointers, which cannot be \
                     counted; move the kernels of interest to a module without them",
                ));
            }
            module.instructions.push(Instruction {
                offset,
                opcode,
                operands,
            });
            offset += length;
        }
        let is_global = |instruction: &&Instruction| instruction.opcode != op::FUNCTION;
        module.globals = module.instructions.iter().take_while(is_global).count();
        module.index()?;
        module.split_functions()?;
        let undefined = |entry: &&EntryPoint| !module.function_index.contains_key(&entry.function);
        if let Some(entry) = module.entry_points.iter().find(undefined) {
            return Err(malformed(
                words.len(),
                &format!("kernel `{}` has no body", entry.name),
            ));
        }
        Ok(module)
    }

    pub(super) fn bound(&self) -> u32 {
        self.header[3]
    }

    pub(super) fn global_instructions(&self) -> &[Instruction<'a>] {
        &self.instructions[..self.globals]
    }

    fn index(&mut self) -> Result<(), Error> {
        let mut widths = FxHashMap::default();
        for (
            index,
            &Instruction {
                opcode, operands, ..
            },
        ) in self.instructions.iter().enumerate()
        {
            let text_from = |first: usize| string(&operands[first..]).0;
            match opcode {
                op::MEMORY_MODEL if matches!(operands[0], 1 | 2) => {
                    self.pointer_bits = 32 * operands[0]
                }
                op::ENTRY_POINT if operands[0] == op::MODEL_KERNEL => {
                    self.entry_points.push(EntryPoint {
                        name: text_from(2),
                        function: operands[1],
                    });
                }
                op::ENTRY_POINT => return Err(not_for_opencl()),
                op::NAME => _ = self.names.insert(operands[0], text_from(1)),
                op::STRING | op::EXT_INST_IMPORT => {
                    _ = self.strings.insert(operands[0], text_from(1))
                }
                op::DECORATE if operands[1] == op::DECORATION_LINKAGE => {
                    self.linkage_names.insert(operands[0], text_from(2));
                }
                op::TYPE_INT => _ = widths.insert(operands[0], operands[1]),
                // In these places, a type that comes first is the type of the id that comes second.
                _ if index >= self.globals || op::is_constant(opcode) => {
                    if let [of_type, id, ..] = *operands
                        && let Some(&width) = widths.get(&of_type)
                    {
                        self.integers.insert(id, (of_type, width));
                    }
                }
                _ => {}
            }
        }
        if self.pointer_bits == 0 {
            Err(not_for_opencl())
        } else {
            Ok(())
        }
    }

    fn split_functions(&mut self) -> Result<(), Error> {
        let (mut open, mut label) = (None::<Function>, None);
        for (index, instruction) in self.instructions.iter().enumerate().skip(self.globals) {
            match (instruction.opcode, &mut open, label) {
                (op::FUNCTION, None, _) => {
                    let (parameters, blocks) = (Vec::new(), Vec::new());
                    open = Some(Function {
                        id: instruction.operands[1],
                        start: index,
                        parameters,
                        blocks,
                    });
                }
                (op::FUNCTION_PARAMETER, Some(function), None) if function.blocks.is_empty() => {
                    function.parameters.push(index);
                }
                (op::LABEL, Some(function), None) => {
                    if function.blocks.len() >= MAX_BLOCKS_PER_FUNCTION {
                        return Err(Error::new(format!(
                            "a function has over {MAX_BLOCKS_PER_FUNCTION} blocks; split it"
                        )));
                    }
                    label = Some(index);
                }
                (op::BRANCH..=op::UNREACHABLE, Some(function), Some(start)) => {
                    function.blocks.push(start..index + 1);
                    label = None;
                }
                (op::FUNCTION_END, Some(_), None) => {
                    if let Some(function) = open.take().filter(|done| !done.blocks.is_empty()) {
                        if self
                            .function_index
                            .insert(function.id, self.functions.len())
                            .is_some()
                        {
                            return Err(malformed(instruction.offset, "two functions share an id"));
                        }
                        self.functions.push(function);
                    }
                }
                (op::FUNCTION..=op::FUNCTION_END | op::LABEL..=op::UNREACHABLE, ..)
                | (op::FUNCTION_CALL, _, None) => {
                    let what = format!("{} is out of place", op::name(instruction.opcode, None));
                    return Err(malformed(instruction.offset, &what));
                }
                _ => {}
            }
        }
        match open {
            Some(cut) => Err(malformed(
                self.instructions[cut.start].offset,
                "this function is cut short",
            )),
            None => Ok(()),
        }
    }
}

fn not_for_opencl() -> Error {
    Error::new("the SPIR-V is not an OpenCL or Level Zero kernel module; compile it for spir64")
}
