//! Decides which kernels are counted, and which functions need a counting copy for them.

use super::emit::entry_name;
use super::program::Program;
use crate::flow::{Slots, assemble, map_budget, reach};
use crate::{BlockMap, Error, Flush, Kernel, Skipped};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

pub(super) struct Plan {
    /// The kernels that are counted, keyed by their function's index.
    pub kernels: BTreeMap<usize, Counted>,
    pub slots: Slots,
    /// Whether counted callers call a copy of each function.
    pub copied: Vec<bool>,
}

pub(super) struct Counted {
    pub reached: Vec<usize>,
    /// The private slot of each site.
    pub slots: Vec<u32>,
    pub scratch: Option<u32>,
    /// Whether the flush brings the only barrier that it has.
    pub gains_a_barrier: bool,
    pub keeps_original: bool,
}

/// Also fills in `map`'s kernels.
pub(super) fn plan(program: &Program, flush: Flush, map: &mut BlockMap) -> Result<Plan, Error> {
    let functions = &program.functions;
    let mut budget = map_budget();
    let mut counted = Vec::new();
    for (index, function) in functions.iter().enumerate() {
        let (unit, declaration) = program.definition(index);
        if !unit.is_kernel(declaration) {
            continue;
        }
        let name = function.name.clone();
        match reach(functions, index, &mut budget)?.and_then(|reached| callable(program, reached)) {
            Ok(reached) => {
                let kernel = Kernel {
                    entry: entry_name(&name),
                    name,
                    argument: unit.list_length(declaration.parameters) as u32,
                    buckets: flush.buckets(),
                    ..Kernel::default()
                };
                map.kernels
                    .push(assemble(kernel, functions, &reached, &mut budget)?);
                counted.push(reached);
            }
            Err(reason) => map.skipped.push(Skipped { name, reason }),
        }
    }
    let slots = Slots::new(functions, counted.iter().map(Vec::as_slice));
    let mut copied = vec![false; functions.len()];
    for &index in counted.iter().flat_map(|reached| reached[1..].iter().rev()) {
        let function = &functions[index];
        copied[index] = function.sites > 0 || function.calls.iter().any(|call| copied[call.callee]);
    }
    let called = called_kernels(program, map);
    let describe = |reached: Vec<usize>| {
        let index = reached[0];
        let slots = slots.of_kernel(functions, &reached);
        let synchronises = reached
            .iter()
            .any(|&function| functions[function].synchronises);
        let may_skip_barrier = program.edits[index].returns_early && synchronises;
        let scratch = flush.scratch(slots.len() as u32, may_skip_barrier);
        // Compiling an original that nothing can use would only cost time.
        let keeps_original = called[functions[index].name.as_str()];
        (
            index,
            Counted {
                reached,
                slots,
                scratch,
                gains_a_barrier: scratch.is_some() && !synchronises,
                keeps_original,
            },
        )
    };
    let kernels = counted.into_iter().map(describe).collect();
    Ok(Plan {
        kernels,
        slots,
        copied,
    })
}

/// Checks that each kernel that this one calls can be turned into a plain function.
fn callable(program: &Program, reached: Vec<usize>) -> Result<Vec<usize>, String> {
    match reached[1..]
        .iter()
        .find(|&&callee| program.edits[callee].declares_local_memory)
    {
        Some(&callee) => Err(format!(
            "it calls the kernel `{}`, which declares local memory; pass that memory to a plain \
             function instead",
            program.functions[callee].name
        )),
        None => Ok(reached),
    }
}

/// For each counted kernel, whether any function mentions it, even one that we could not follow.
fn called_kernels<'a>(program: &Program, map: &'a BlockMap) -> FxHashMap<&'a str, bool> {
    let mut called: FxHashMap<_, _> = map
        .kernels
        .iter()
        .map(|k| (k.name.as_str(), false))
        .collect();
    for function in 0..program.functions.len() {
        let (unit, declaration) = program.definition(function);
        for at in declaration.parameters..declaration.range.end {
            if let Some(called) = called.get_mut(unit.text(at)) {
                *called = true;
            }
        }
    }
    called
}
