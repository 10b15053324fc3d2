//! From functions that were analysed one by one to kernels: who reaches whom, where each counter
//! lives in a work-item's private array, and the finished map. Both rewriters end here.

use crate::limits::{Budget, MAX_MAP_ENTRIES};
use crate::{Block, Branch, Count, Error, Kernel, Line, Loop, Term};
use rustc_hash::FxHashMap;

/// One function's flow, in counts of its own (see [`crate::count`]).
#[derive(Default)]
pub(crate) struct Function {
    pub name: String,
    pub sites: u32,
    /// The site that counts its calls, where its callers' counts do not imply them.
    pub entry_site: Option<u32>,
    pub calls: Vec<Call>,
    /// In order of appearance. A place may repeat; its first entry holds.
    pub lines: Vec<Line>,
    pub blocks: Vec<Block>,
    pub loops: Vec<Loop>,
    pub branches: Vec<Branch>,
    /// Whether it waits for the other work-items of its group.
    pub synchronises: bool,
    /// Why the kernels that reach it cannot be counted.
    pub fault: Option<String>,
}

pub(crate) struct Call {
    pub callee: usize,
    pub count: Count,
}

impl Function {
    pub(crate) fn new_site(&mut self) -> u32 {
        self.sites += 1;
        self.sites - 1
    }
}

/// The functions that `kernel` reaches, each after all its callers, or why it cannot be counted.
pub(crate) fn reach(
    functions: &[Function],
    kernel: usize,
    budget: &mut Budget,
) -> Result<Result<Vec<usize>, String>, Error> {
    let mut finished = FxHashMap::from_iter([(kernel, false)]);
    let mut path = vec![(kernel, 0)];
    let mut order = Vec::new();
    while let Some((index, next_call)) = path.pop() {
        budget.spend(1)?;
        let function = &functions[index];
        if let Some(fault) = &function.fault {
            return Ok(Err(fault.clone()));
        }
        let Some(&Call { callee, .. }) = function.calls.get(next_call) else {
            finished.insert(index, true);
            order.push(index);
            continue;
        };
        path.push((index, next_call + 1));
        match finished.get(&callee) {
            Some(true) => {}
            Some(false) => {
                let name = &functions[callee].name;
                return Ok(Err(format!(
                    "`{name}` is recursive, which OpenCL does not allow; write it as a loop"
                )));
            }
            None => {
                finished.insert(callee, false);
                path.push((callee, 0));
            }
        }
    }
    order.reverse();
    Ok(Ok(order))
}

/// The fault of a function that uses a variable which outlives a launch.
pub(crate) fn uses_lasting(function: &str, variable: &str) -> String {
    format!(
        "`{function}` uses `{variable}`, which keeps its value between launches, and an \
         instrumented program would have a copy of its own; keep it in a buffer"
    )
}

pub(crate) fn map_budget() -> Budget {
    Budget::new(MAX_MAP_ENTRIES, "entries in its block map")
}

/// Where each function's counters start in the private array.
///
/// Functions that several kernels share come first. The others overlap those of other kernels, so
/// that a program of many kernels does not make each work-item's array long.
pub(crate) struct Slots(Vec<u32>);

impl Slots {
    /// `kernels` are results of [`reach`].
    pub(crate) fn new<'a>(
        functions: &[Function],
        kernels: impl Iterator<Item = &'a [usize]> + Clone,
    ) -> Self {
        let mut users = vec![0u32; functions.len()];
        for &function in kernels.clone().flatten() {
            users[function] += 1;
        }
        let mut starts = vec![0; functions.len()];
        let mut place = |function: usize, next: &mut u32| {
            starts[function] = *next;
            *next += functions[function].sites;
        };
        let mut shared = 0;
        for function in (0..functions.len()).filter(|&function| users[function] > 1) {
            place(function, &mut shared);
        }
        for reached in kernels {
            let mut next = shared;
            for &function in reached.iter().filter(|&&function| users[function] == 1) {
                place(function, &mut next);
            }
        }
        Self(starts)
    }

    pub(crate) fn of(&self, function: usize, site: u32) -> u32 {
        self.0[function] + site
    }

    /// The slot of each site of a kernel's buffer, in the order that [`assemble`] numbers them.
    pub(crate) fn of_kernel(&self, functions: &[Function], reached: &[usize]) -> Vec<u32> {
        let slots = |&index: &usize| (0..functions[index].sites).map(move |s| self.of(index, s));
        reached.iter().flat_map(slots).collect()
    }
}

/// Fills in `kernel`'s sites, functions, blocks, lines, loops and branches.
pub(crate) fn assemble(
    mut kernel: Kernel,
    functions: &[Function],
    reached: &[usize],
    budget: &mut Budget,
) -> Result<Kernel, Error> {
    let mut calls_of: FxHashMap<usize, Count> = FxHashMap::default();
    for (position, &index) in reached.iter().enumerate() {
        let function = &functions[index];
        let (first_site, first_block) = (kernel.sites, kernel.blocks.len() as u32);
        let entries = match function.entry_site {
            _ if position == 0 => Count::once(),
            Some(site) => Count::site(first_site + site),
            None => calls_of.remove(&index).unwrap_or_default(),
        };
        let resolve = |own: &Count, budget: &mut Budget| {
            budget.spend(1 + own.terms.len() + entries.terms.len())?;
            let renumber = |term: &Term| Term {
                site: first_site + term.site,
                ..*term
            };
            let sites = Count {
                per_item: 0,
                terms: own.terms.iter().map(renumber).collect(),
            };
            Ok::<_, Error>(sites.plus_times(&entries, own.per_item))
        };
        for call in &function.calls {
            let so_far = calls_of.entry(call.callee).or_default();
            *so_far = so_far.plus(&resolve(&call.count, budget)?);
            budget.spend(so_far.terms.len())?;
        }
        for block in &function.blocks {
            budget.spend(block.instructions.len())?;
            let count = resolve(&block.count, budget)?;
            kernel.blocks.push(Block {
                count,
                function: position as u32,
                ..block.clone()
            });
        }
        for own in &function.loops {
            kernel.loops.push(Loop {
                block: first_block + own.block,
                place: own.place,
                entries: resolve(&own.entries, budget)?,
                iterations: resolve(&own.iterations, budget)?,
            });
        }
        for own in &function.branches {
            kernel.branches.push(Branch {
                block: first_block + own.block,
                place: own.place,
                taken: resolve(&own.taken, budget)?,
                not_taken: resolve(&own.not_taken, budget)?,
            });
        }
        budget.spend(function.lines.len() + function.name.len() / 16)?;
        let renumber = |line: &Line| Line {
            block: first_block + line.block,
            ..*line
        };
        kernel.lines.extend(function.lines.iter().map(renumber));
        kernel.functions.push(function.name.clone());
        kernel.sites += function.sites;
    }
    kernel.lines.sort_by_key(|line| line.place);
    kernel.lines.dedup_by_key(|line| line.place);
    Ok(kernel)
}
