//! One function's flow, and the counters that it needs.
//!
//! No block is added or split, so no `OpPhi` changes. An edge that no block stands for is counted
//! by adding its condition, as 0 or 1, in the block that it leaves.

use super::debug::Describer;
use super::graph::{Edge, Graph, Solution};
use super::module::{self, Instruction, Module, malformed};
use super::op;
use crate::flow::{Call, Function};
use crate::limits::Budget;
use crate::{Block, Branch, Count, Error, Line, Loop};
use rustc_hash::FxHashMap;

/// A counter, which is raised just before a block's terminator.
pub(super) struct Counter {
    pub block: usize,
    pub site: u32,
    pub when: When,
}

pub(super) enum When {
    Always,
    Condition {
        id: u32,
        is: bool,
    },
    /// When whether the selector is one of `values` is `is`.
    Selector {
        id: u32,
        of_type: u32,
        values: Vec<Vec<u32>>,
        is: bool,
    },
}

/// A terminator's targets, as indices of blocks. A switch's default is first.
struct Exit<'a> {
    instruction: Instruction<'a>,
    targets: Vec<(usize, &'a [u32])>,
}

pub(super) fn analyse(
    module: &Module,
    own: &module::Function,
    describer: &mut Describer,
    budget: &mut Budget,
) -> Result<(Function, Vec<Counter>), Error> {
    let exits = exits(module, own)?;
    let graph = Graph::new(exits.len() + 1, edges(&exits));
    let Solution {
        counted,
        counts,
        cycles,
    } = graph.solve(budget)?;
    let mut sum = |edges: &[usize]| {
        edges.iter().try_fold(Count::default(), |sum, &edge| {
            budget.spend(counts[edge].terms.len() + sum.terms.len() / 16)?;
            Ok::<_, Error>(sum.plus(&counts[edge]))
        })
    };
    let name = module
        .linkage_names
        .get(&own.id)
        .or(module.names.get(&own.id))
        .cloned();
    let name = name.unwrap_or_else(|| format!("%{}", own.id));
    let mut function = Function {
        name,
        sites: counted.len() as u32,
        ..Function::default()
    };
    let (mut last_places, mut jump_lines) = (Vec::new(), Vec::new());
    for (index, range) in own.blocks.iter().enumerate() {
        let (block, instructions) = (index as u32, &module.instructions[range.clone()]);
        let description = describer.describe(module, instructions);
        let count = sum(&graph.outgoing[index])?;
        let calls = instructions
            .iter()
            .filter(|instruction| instruction.opcode == op::FUNCTION_CALL);
        for &callee in calls.filter_map(|call| module.function_index.get(&call.operands[2])) {
            function.calls.push(Call {
                callee,
                count: sum(&graph.outgoing[index])?,
            });
        }
        let place = description.jump.or(description.places.last().copied());
        last_places.push(place);
        let ways = match (exits[index].instruction.opcode, &graph.outgoing[index][..]) {
            (op::BRANCH_CONDITIONAL, [taken, _]) => std::slice::from_ref(taken),
            (op::SWITCH, ways @ [_, _, ..]) => ways,
            _ => &[],
        };
        for &way in ways {
            let taken = sum(&[way])?;
            function.branches.push(Branch {
                block,
                place,
                not_taken: count.minus(&taken),
                taken,
            });
        }
        function.lines.extend(
            description
                .places
                .iter()
                .map(|&place| Line { place, block }),
        );
        jump_lines.extend(description.jump.map(|place| Line { place, block }));
        function.blocks.push(Block {
            count,
            function: 0,
            place: description.places.first().copied().or(description.jump),
            offset: instructions[0].offset as u32,
            instructions: description.instructions,
        });
    }
    // A jump often bears the line that it leads to, so it speaks for a line only if nothing else does.
    function.lines.append(&mut jump_lines);
    for cycle in cycles {
        let header = &function.blocks[cycle.header].count;
        function.loops.push(Loop {
            block: cycle.header as u32,
            // Compilers give the branch back the line of the loop statement.
            place: last_places[graph.edges[cycle.back_edges[0]].from].or(last_places[cycle.header]),
            entries: header.minus(&sum(&cycle.back_edges)?),
            iterations: header.minus(&sum(&cycle.refusals)?),
        });
    }
    let counter = |(site, &edge)| counter(module, &graph, &exits, graph.edges[edge], site);
    let mut counters: Vec<_> = (0..).zip(&counted).map(counter).collect();
    counters.sort_by_key(|counter| counter.block);
    Ok((function, counters))
}

fn exits<'a>(module: &Module<'a>, own: &module::Function) -> Result<Vec<Exit<'a>>, Error> {
    let label = |range: &std::ops::Range<usize>| module.instructions[range.start].operands[0];
    let blocks: FxHashMap<_, _> = own.blocks.iter().map(label).zip(0..).collect();
    let exit = |range: &std::ops::Range<usize>| {
        let instruction = module.instructions[range.end - 1];
        let Instruction {
            offset,
            opcode,
            operands,
        } = instruction;
        let target = |label: u32, value: &'a [u32]| match blocks.get(&label) {
            Some(&block) if block > 0 => Ok((block, value)),
            _ => Err(malformed(
                offset,
                &format!("%{label} cannot be branched to"),
            )),
        };
        let targets = match opcode {
            op::BRANCH => vec![target(operands[0], &[])?],
            op::BRANCH_CONDITIONAL => vec![target(operands[1], &[])?, target(operands[2], &[])?],
            op::SWITCH => {
                let words = match module.integers.get(&operands[0]) {
                    Some((_, 1..=32)) if operands.len() % 2 == 0 => 1,
                    Some((_, 33..=64)) if operands.len() % 3 == 2 => 2,
                    _ => return Err(malformed(offset, "OpSwitch does not fit its selector")),
                };
                let cases = operands[2..]
                    .chunks(words + 1)
                    .map(|case| target(case[words], &case[..words]));
                std::iter::once(target(operands[1], &[]))
                    .chain(cases)
                    .collect::<Result<_, _>>()?
            }
            _ => vec![(own.blocks.len(), &[][..])],
        };
        Ok(Exit {
            instruction,
            targets,
        })
    };
    own.blocks.iter().map(exit).collect()
}

fn edges(exits: &[Exit]) -> Vec<Edge> {
    let mut edges = Vec::new();
    let mut last_from = vec![None; exits.len() + 1];
    for (from, exit) in exits.iter().enumerate() {
        for &(to, _) in &exit.targets {
            let returns = exits
                .get(to)
                .is_some_and(|next| next.instruction.opcode == op::RETURN);
            let cost = match exit.instruction.opcode {
                op::SWITCH => 2,
                // Likely a bounds check that few work-items fail; a count of 0 is not flushed.
                op::BRANCH_CONDITIONAL if returns => 0,
                _ => 1,
            };
            if last_from[to].replace(from) != Some(from) {
                edges.push(Edge { from, to, cost });
            }
        }
    }
    edges
}

fn counter(module: &Module, graph: &Graph, exits: &[Exit], edge: Edge, site: u32) -> Counter {
    let Exit {
        instruction,
        targets,
    } = &exits[edge.from];
    if graph.outgoing[edge.from].len() == 1 {
        return Counter {
            block: edge.from,
            site,
            when: When::Always,
        };
    }
    if graph.incoming[edge.to].len() == 1 {
        return Counter {
            block: edge.to,
            site,
            when: When::Always,
        };
    }
    let (id, is_first) = (instruction.operands[0], targets[0].0 == edge.to);
    let when = if instruction.opcode == op::SWITCH {
        // The default's edge is taken unless a case leads elsewhere.
        let cases = targets[1..]
            .iter()
            .filter(|case| (case.0 == edge.to) != is_first);
        let values = cases.map(|case| case.1.to_vec()).collect();
        When::Selector {
            id,
            of_type: module.integers[&id].0,
            values,
            is: !is_first,
        }
    } else {
        When::Condition { id, is: is_first }
    };
    Counter {
        block: edge.from,
        site,
        when,
    }
}
