//! The rewriter for SPIR-V kernel modules. It works on the word stream, and leaves alone every
//! instruction that it does not need.

mod analyse;
mod builder;
mod debug;
mod functions;
mod globals;
mod graph;
mod module;
mod op;
mod promises;
mod runtime;
mod variables;

use crate::flow::{Function, Slots, assemble, map_budget, reach, uses_lasting};
use crate::limits::Budget;
use crate::{Block, BlockMap, Error, Flush, Kernel, Skipped};
use functions::{Counted, write_functions, write_wrapper};
use module::Module;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// A rewritten SPIR-V module.
#[derive(Clone, Debug)]
pub struct RewrittenSpirv {
    /// The new module, in the host's byte order. Kernels keep their names, and specialisation
    /// constants their ids.
    pub module: Vec<u8>,
    /// Whether the module has variables that outlive a launch. Its own kernels that use them are
    /// skipped, but one in another module may reach them through an import.
    pub has_globals: bool,
    /// How to read its counters.
    pub map: BlockMap,
}

/// Rewrites a SPIR-V module of OpenCL, Level Zero or SYCL kernels, for a little-endian device.
pub fn rewrite_spirv(module: &[u8], flush: Flush) -> Result<RewrittenSpirv, Error> {
    let words = module::words(module)?;
    let module = Module::parse(&words)?;
    let mut budget = map_budget();
    let mut describer = debug::Describer::new(&module);
    let analyse = |function| analyse::analyse(&module, function, &mut describer, &mut budget);
    let analysed: Result<(Vec<_>, Vec<_>), _> = module.functions.iter().map(analyse).collect();
    let (mut flows, mut counters) = analysed?;
    for entry in &module.entry_points {
        flows[module.function_index[&entry.function]].name = entry.name.clone();
    }
    let lasting = variables::lasting(&module);
    for (flow, function) in flows.iter_mut().zip(&module.functions) {
        flow.fault = variables::used_by(&module, function, &lasting).map(|id| {
            let name = module.names.get(&id).cloned();
            uses_lasting(&flow.name, &name.unwrap_or_else(|| format!("%{id}")))
        });
    }
    let mut map = BlockMap {
        files: describer.files,
        ..BlockMap::default()
    };
    let reaches = map_kernels(&module, &flows, flush, &mut map, &mut budget)?;
    let slots = Slots::new(&flows, reaches.iter().map(Vec::as_slice));
    let reached: FxHashSet<_> = reaches.iter().flatten().collect();
    for (_, unused) in counters
        .iter_mut()
        .enumerate()
        .filter(|(index, _)| !reached.contains(index))
    {
        unused.clear();
    }

    let mut wrapped = uncounted_wrappers(&module);
    for (kernel, reached) in map.kernels.iter().zip(&reaches) {
        let scratch = flush.scratch(kernel.sites, kernel.blocks.iter().any(may_skip_barrier));
        wrapped.insert(
            reached[0],
            Some(Counted {
                slots: slots.of_kernel(&flows, reached),
                scratch,
            }),
        );
    }
    let length = |counted: &Counted| counted.slots.iter().max().map_or(1, |last| last + 1);
    let longest = wrapped.values().flatten().map(length).max().unwrap_or(1);

    let mut builder = builder::Builder::new(&module);
    write_functions(&module, &counters, &slots, &mut builder);
    let runtime = runtime::Runtime::new(&module, &mut builder, flush);
    let mut wrappers = FxHashMap::default();
    for (&index, counted) in &wrapped {
        let (function, counted) = (&module.functions[index], counted.as_ref());
        let length = counted.map_or(longest, length);
        let wrapper = write_wrapper(&module, function, counted, length, &runtime, &mut builder);
        wrappers.insert(function.id, wrapper);
    }
    let mut body = globals::write_globals(&module, &wrappers, &map.kernels, &builder);
    body.append(&builder.code);
    if body.overflowed {
        return Err(Error::new(
            "an instruction has no room for another operand; split the module",
        ));
    }
    let header = [
        module.header[0],
        module.header[1],
        module.header[2],
        builder.bound,
        module.header[4],
    ];
    let bytes = header
        .iter()
        .chain(&body.words)
        .flat_map(|word| word.to_ne_bytes())
        .collect();
    Ok(RewrittenSpirv {
        module: bytes,
        has_globals: !lasting.is_empty(),
        map,
    })
}

/// Fills in `map`'s kernels, and gives the functions that each reaches.
fn map_kernels(
    module: &Module,
    flows: &[Function],
    flush: Flush,
    map: &mut BlockMap,
    budget: &mut Budget,
) -> Result<Vec<Vec<usize>>, Error> {
    let mut reaches = Vec::new();
    for entry in &module.entry_points {
        let (name, index) = (entry.name.clone(), module.function_index[&entry.function]);
        match reach(flows, index, budget)? {
            Ok(reached) => {
                let argument = module.functions[index].parameters.len() as u32;
                let buckets = flush.buckets();
                let kernel = Kernel {
                    entry: name.clone(),
                    name,
                    argument,
                    buckets,
                    ..Kernel::default()
                };
                map.kernels.push(assemble(kernel, flows, &reached, budget)?);
                reaches.push(reached);
            }
            Err(reason) => map.skipped.push(Skipped { name, reason }),
        }
    }
    Ok(reaches)
}

/// The functions that can be called from outside: entry points and exports. LLVM's translator also
/// exports each kernel's body under the kernel's name, and that export has to go.
fn uncounted_wrappers(module: &Module) -> BTreeMap<usize, Option<Counted>> {
    let kernels: FxHashSet<_> = module
        .entry_points
        .iter()
        .map(|entry| &entry.name)
        .collect();
    let exports = module
        .linkage_names
        .iter()
        .filter(|(_, name)| !kernels.contains(name));
    let ids = exports
        .map(|(id, _)| id)
        .chain(module.entry_points.iter().map(|entry| &entry.function));
    ids.filter_map(|id| module.function_index.get(id))
        .map(|&index| (index, None))
        .collect()
}

/// An early return is just another branch here, so any barrier that depends on a branch counts.
fn may_skip_barrier(block: &Block) -> bool {
    let waits = |opcode: &str| {
        opcode == "OpControlBarrier"
            || (opcode.starts_with("OpGroup") && !opcode.contains("NonUniform"))
    };
    !block.count.terms.is_empty() && block.instructions.iter().any(|found| waits(&found.opcode))
}
