//! Writes the module's functions with their counters, and the wrappers that stand in for them.
//!
//! Every function gets the private counters as a last parameter, and keeps its id. Whatever the
//! outside world can call gets a wrapper that owns those counters.

use super::analyse::{Counter, When};
use super::builder::Builder;
use super::module::{Function, Instruction, Module};
use super::runtime::{Flushed, Runtime};
use super::{op, promises};
use crate::flow::Slots;

/// How a kernel's wrapper flushes.
pub(super) struct Counted {
    /// The private slot of each site.
    pub slots: Vec<u32>,
    pub scratch: Option<u32>,
}

pub(super) struct Wrapper {
    pub id: u32,
    /// Each parameter of the original, and the wrapper's that stands for it.
    pub parameters: Vec<(u32, u32)>,
    /// The global variables that it uses, each with its storage class.
    pub variables: Vec<(u32, u32)>,
}

/// `counters` are by function, and sorted by block.
pub(super) fn write_functions(
    module: &Module,
    counters: &[Vec<Counter>],
    slots: &Slots,
    builder: &mut Builder,
) {
    let mut written = module.globals;
    let copy = |builder: &mut Builder, instructions: &[Instruction], private: u32| {
        for &instruction in instructions {
            let Instruction {
                opcode, operands, ..
            } = instruction;
            if opcode == op::FUNCTION_CALL && module.function_index.contains_key(&operands[2]) {
                builder.code.push(opcode, &[operands, &[private]].concat());
            } else if let Some(operands) = promises::operands(module, instruction) {
                builder.code.push(opcode, &operands);
            }
        }
    };
    for (index, function) in module.functions.iter().enumerate() {
        let private = builder.id();
        copy(
            builder,
            &module.instructions[written..function.start],
            private,
        );
        let head = module.instructions[function.start].operands;
        let pointer = builder.count_pointer(op::STORAGE_FUNCTION);
        let signature = [
            &[head[0]],
            &parameter_types(module, function)[..],
            &[pointer],
        ]
        .concat();
        let of_type = builder.declare(op::TYPE_FUNCTION, &signature);
        let control = promises::function_control(head[2]);
        builder
            .code
            .push(op::FUNCTION, &[head[0], head[1], control, of_type]);
        written = function.parameters.last().unwrap_or(&function.start) + 1;
        copy(
            builder,
            &module.instructions[function.start + 1..written],
            private,
        );
        builder
            .code
            .push(op::FUNCTION_PARAMETER, &[pointer, private]);
        for counter in &counters[index] {
            let block = &function.blocks[counter.block];
            // A merge instruction must stay directly before the terminator.
            let belongs_to_branch = |&at: &usize| {
                let opcode = module.instructions[at].opcode;
                matches!(
                    opcode,
                    op::LOOP_MERGE
                        | op::SELECTION_MERGE
                        | op::LOOP_CONTROL_INTEL
                        | op::LINE
                        | op::NO_LINE
                )
            };
            let terminator = block.end - 1;
            let at = (block.start..terminator)
                .rev()
                .take_while(belongs_to_branch)
                .last()
                .unwrap_or(terminator);
            copy(builder, &module.instructions[written..at], private);
            written = at;
            raise(
                builder,
                private,
                slots.of(index, counter.site),
                &counter.when,
            );
        }
        let end = function.blocks[function.blocks.len() - 1].end;
        copy(builder, &module.instructions[written..end], private);
        written = end;
    }
    copy(builder, &module.instructions[written..], 0);
}

fn parameter_types(module: &Module, function: &Function) -> Vec<u32> {
    function
        .parameters
        .iter()
        .map(|&at| module.instructions[at].operands[0])
        .collect()
}

fn raise(builder: &mut Builder, private: u32, slot: u32, when: &When) {
    let condition = match *when {
        When::Always => None,
        When::Condition { id, is } => Some((id, is)),
        When::Selector {
            id,
            of_type,
            ref values,
            is,
        } => {
            let mut any = None;
            for value in values {
                let constant = builder.declare(op::CONSTANT, &[&[of_type], &value[..]].concat());
                let equal = builder.test(op::I_EQUAL, id, constant);
                any = Some(any.map_or(equal, |any| builder.test(op::LOGICAL_OR, any, equal)));
            }
            any.map(|any| (any, is))
        }
    };
    let amount = match condition {
        None => builder.constant(64, 1),
        Some((id, is)) => {
            let operands = [
                id,
                builder.constant(64, is.into()),
                builder.constant(64, (!is).into()),
            ];
            builder.integer(op::SELECT, 64, &operands)
        }
    };
    let address = builder.slot(private, slot);
    let old = builder.integer(op::LOAD, 64, &[address]);
    let new = builder.integer(op::I_ADD, 64, &[old, amount]);
    builder.code.push(op::STORE, &[address, new]);
}

fn count_array(builder: &mut Builder, storage: u32, length: u32) -> u32 {
    let operands = [builder.integer_type(64), builder.size(length)];
    let array = builder.declare(op::TYPE_ARRAY, &operands);
    builder.declare(op::TYPE_POINTER, &[storage, array])
}

/// Writes a wrapper with `length` private counters. One that is not `counted` has the original's
/// signature, and drops them.
pub(super) fn write_wrapper(
    module: &Module,
    function: &Function,
    counted: Option<&Counted>,
    length: u32,
    runtime: &Runtime,
    builder: &mut Builder,
) -> Wrapper {
    let (id, returns) = (
        builder.id(),
        module.instructions[function.start].operands[0],
    );
    let mut takes = parameter_types(module, function);
    takes.extend(counted.map(|_| builder.count_pointer(op::STORAGE_CROSS_WORKGROUP)));
    let parameters = builder.begin_function(id, returns, &takes);
    builder.label();
    let array = count_array(builder, op::STORAGE_FUNCTION, length);
    let array = builder.value(op::VARIABLE, array, &[op::STORAGE_FUNCTION]);
    let (pointer, first) = (builder.count_pointer(op::STORAGE_FUNCTION), builder.size(0));
    let counters = builder.value(
        op::IN_BOUNDS_PTR_ACCESS_CHAIN,
        pointer,
        &[array, first, first],
    );
    for &slot in counted.iter().flat_map(|counted| &counted.slots) {
        let operands = [builder.slot(counters, slot), builder.constant(64, 0)];
        builder.code.push(op::STORE, &operands);
    }
    let (own, hidden) = parameters.split_at(function.parameters.len());
    let result = builder.value(
        op::FUNCTION_CALL,
        returns,
        &[&[function.id], own, &[counters]].concat(),
    );
    let mut variables = Vec::new();
    if let Some(Counted { slots, scratch }) = counted {
        variables.extend(runtime.built_ins);
        let scratch = scratch.map(|room| {
            let (array, id) = (
                count_array(builder, op::STORAGE_WORKGROUP, room),
                builder.id(),
            );
            builder
                .globals
                .push(op::VARIABLE, &[array, id, op::STORAGE_WORKGROUP]);
            builder
                .annotations
                .push(op::DECORATE, &[id, op::DECORATION_ALIGNMENT, 8]);
            variables.push((id, op::STORAGE_WORKGROUP));
            (id, room)
        });
        runtime.flush(
            builder,
            &Flushed {
                counters,
                slots,
                buffer: hidden[0],
                scratch,
            },
        );
    }
    if returns == builder.declare(op::TYPE_VOID, &[]) {
        builder.end_void_function();
    } else {
        builder.code.push(op::RETURN_VALUE, &[result]);
        builder.code.push(op::FUNCTION_END, &[]);
    }
    let originals = function
        .parameters
        .iter()
        .map(|&at| module.instructions[at].operands[1]);
    Wrapper {
        id,
        parameters: originals.zip(parameters).collect(),
        variables,
    }
}
