//! What a module says about its source, and what each block holds.

use super::module::{Instruction, Module, string};
use super::op;
use crate::{Instructions, Place, SourceFile};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Describer {
    pub files: Vec<SourceFile>,
    /// Each file's index, keyed by the id of its `OpString` or `DebugSource`.
    file_index: FxHashMap<u32, u32>,
    constants: FxHashMap<u32, u32>,
    opcode_names: FxHashMap<(u16, Option<u32>), String>,
}

pub(super) struct Description {
    pub instructions: Vec<Instructions>,
    /// The places of its instructions, in order, but for an `OpBranch`.
    pub places: Vec<Place>,
    /// The place of its `OpBranch`.
    pub jump: Option<Place>,
}

fn instruction_set<'a>(module: &'a Module, instruction: &Instruction) -> &'a str {
    let set =
        (instruction.opcode == op::EXT_INST).then(|| module.strings.get(&instruction.operands[2]));
    set.flatten().map_or("", String::as_str)
}

fn is_shader_debug(set: &str) -> bool {
    set.starts_with("NonSemantic.Shader.DebugInfo")
}

impl Describer {
    pub(super) fn new(module: &Module) -> Self {
        let mut this = Self::default();
        let mut continued = None;
        for instruction in module.global_instructions() {
            match (instruction.opcode, instruction.operands) {
                (op::CONSTANT, &[_, id, value]) => _ = this.constants.insert(id, value),
                (op::SOURCE, &[_, _, name, ref text @ ..]) if !text.is_empty() => {
                    let file = this.file(module, name) as usize;
                    this.files[file].text = Some(string(text).0);
                    continued = Some(file);
                }
                (op::SOURCE_CONTINUED, text) => {
                    if let Some(so_far) = continued.and_then(|file| this.files[file].text.as_mut())
                    {
                        so_far.push_str(&string(text).0);
                    }
                }
                (op::EXT_INST, &[_, id, _, op::DEBUG_SOURCE, name, ..])
                    if is_shader_debug(instruction_set(module, instruction)) =>
                {
                    let file = this.file(module, name);
                    this.file_index.insert(id, file);
                }
                _ => {}
            }
        }
        this
    }

    fn file(&mut self, module: &Module, id: u32) -> u32 {
        *self.file_index.entry(id).or_insert_with(|| {
            let name = module.strings.get(&id).cloned().unwrap_or_default();
            self.files.push(SourceFile { name, text: None });
            self.files.len() as u32 - 1
        })
    }

    pub(super) fn describe(&mut self, module: &Module, block: &[Instruction]) -> Description {
        let mut numbers = BTreeMap::new();
        let (mut places, mut place, mut jump) = (Vec::new(), None, None);
        for instruction in block {
            let set = instruction_set(module, instruction);
            match (instruction.opcode, instruction.operands) {
                (op::LABEL, _) => {}
                (op::NO_LINE, _) => place = None,
                (op::LINE, &[file, line, ..]) => {
                    place = Some(Place {
                        file: self.file(module, file),
                        line,
                    })
                }
                (op::EXT_INST, &[_, _, _, op::DEBUG_LINE, source, line, ..])
                    if is_shader_debug(set) =>
                {
                    let line = self.constants.get(&line).copied().unwrap_or(0);
                    place = Some(Place {
                        file: self.file(module, source),
                        line,
                    });
                }
                _ if set.starts_with("NonSemantic.")
                    || set.contains("Debug")
                    || set == "SPIRV.debug" => {}
                (opcode, operands) => {
                    let extended = (set == "OpenCL.std").then(|| operands[3]);
                    *numbers.entry((opcode, extended)).or_insert(0) += 1;
                    // Line 0 is a compiler's way of saying none.
                    let place = place.filter(|place| place.line > 0);
                    if opcode == op::BRANCH {
                        jump = place;
                    } else {
                        places.extend(place);
                    }
                }
            }
        }
        places.dedup();
        let named = |(key, number): ((u16, Option<u32>), u32)| {
            let name = self
                .opcode_names
                .entry(key)
                .or_insert_with(|| op::name(key.0, key.1));
            Instructions {
                opcode: name.clone(),
                number,
            }
        };
        Description {
            instructions: numbers.into_iter().map(named).collect(),
            places,
            jump,
        }
    }
}
