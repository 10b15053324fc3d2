//! Folds the counts of machine instructions into basic blocks, lines, loops and branches.

use std::collections::BTreeMap;

use gprec_format::blockmap::Level;
use rustc_hash::{FxHashMap, FxHashSet};

use super::assembly::{Decoded, Flow, decode};
use super::flow::{Graph, Node};
use super::profile::{Block, Branch, Instruction, Line, Loop, Profile};

pub(super) fn fold(profile: &mut Profile) {
    let (map, sum) = (&profile.kernel.map, profile.sum);
    let divisor = if profile.is_averaged() {
        sum.launches.max(1)
    } else {
        1
    };
    let total = |site: u32| sum.sites[site as usize] / divisor;
    let decoded = map.instructions.iter().map(|instruction| {
        let text = instruction.text.as_deref();
        text.map_or_else(Decoded::default, |text| {
            decode(map.level, instruction.offset, text)
        })
    });
    let decoded: Vec<Decoded> = decoded.collect();
    let targets: FxHashSet<u32> = decoded
        .iter()
        .flat_map(|code| &code.targets)
        .copied()
        .collect();
    let is_filler = |(code, instruction): &(&Decoded, &gprec_format::blockmap::Instruction)| {
        matches!(code.opcode, "illegal" | "nop" | "NOP") || code.targets == [instruction.offset]
    };
    let fillers = decoded.iter().zip(&map.instructions).rev();
    let padding_start = decoded.len() - fillers.take_while(is_filler).count();

    let mut lines = BTreeMap::new();
    for (index, (instruction, code)) in map.instructions.iter().zip(&decoded).enumerate() {
        let (count, lanes) = (total(instruction.site), instruction.lanes_site.map(total));
        let continues = index.checked_sub(1).is_some_and(|before| {
            let is_straight = match instruction.block {
                Some(_) => instruction.block == map.instructions[before].block,
                None => {
                    decoded[before].flow == Flow::Onward && !targets.contains(&instruction.offset)
                }
            };
            let is_straight = index > padding_start || is_straight && index != padding_start;
            is_straight && profile.code[before].count == count
        });
        if !continues {
            profile.blocks.push(Block {
                id: profile.blocks.len(),
                offset: Some(instruction.offset.into()),
                place: None,
                function: None,
                count,
                size: Some(0),
                lanes: Some(0),
                is_padding: index >= padding_start,
            });
        }
        let id = profile.blocks.len() - 1;
        let block = &mut profile.blocks[id];
        block.place = block.place.or(instruction.place);
        block.size = block.size.map(|size| size + 1);
        block.lanes = block.lanes.zip(lanes).map(|(sum, lanes)| sum + lanes);
        if instruction.text.is_some() {
            *profile.mix.entry(code.opcode).or_default() += count;
        }
        if let Some(place) = instruction.place.filter(|_| !block.is_padding) {
            lines.entry(place).or_insert((count, 0)).1 += count;
        }
        profile.code.push(Instruction {
            offset: instruction.offset,
            block: id,
            place: instruction.place,
            count,
            lanes,
            text: instruction.text.as_deref(),
        });
    }
    let lines = lines.into_iter().map(|(place, (count, executed))| Line {
        place,
        count,
        instructions: Some(executed),
    });
    profile.lines = lines.collect();

    // With a jump that cannot be followed, any block may have a way in that we do not see.
    let code = &map.instructions[..padding_start];
    if code.iter().all(|instruction| instruction.text.is_some())
        && !(decoded.iter()).any(|code| matches!(code.flow, Flow::Jump { to: None, .. }))
    {
        follow(profile, &decoded[..padding_start]);
    }
}

/// Finds the loops and branches of the code before the padding.
fn follow(profile: &mut Profile, decoded: &[Decoded]) {
    let code = &profile.code[..decoded.len()];
    let blocks: FxHashMap<u32, usize> = code
        .iter()
        .map(|instruction| (instruction.offset, instruction.block))
        .collect();
    let calls = decoded.iter().filter(|code| code.flow == Flow::Call);
    let called: FxHashSet<u32> = calls.flat_map(|call| &call.targets).copied().collect();
    let (mut nodes, mut ends) = (Vec::new(), Vec::new());
    let mut end = 0;
    for block in code.chunk_by(|a, b| a.block == b.block) {
        end += block.len();
        let (first, last) = (&block[0], &decoded[end - 1]);
        let (jump, goes_on) = match last.flow {
            Flow::Onward | Flow::Call => (None, true),
            Flow::Jump { to, optional } => {
                (to.and_then(|offset| blocks.get(&offset)).copied(), optional)
            }
            Flow::Leave => (None, last.is_conditional),
        };
        let next = (goes_on && end < code.len()).then_some(first.block + 1);
        // A warp that diverges goes both ways, but each of its threads goes one.
        let threads = first.lanes.filter(|_| profile.level() == Level::Sass);
        nodes.push(Node {
            count: threads.unwrap_or(first.count),
            next,
            jump: jump.filter(|&to| Some(to) != next),
            is_entry: first.block == 0 || called.contains(&first.offset),
            may_leave: jump.is_none() && !matches!(last.flow, Flow::Onward | Flow::Call),
        });
        ends.push((
            code[end - 1].place,
            last.is_conditional && last.flow != Flow::Call,
        ));
    }

    let graph = Graph::solve(&nodes);
    let (loops, latches) = graph.loops();
    profile
        .loops
        .extend(loops.into_iter().map(|(block, entries)| Loop {
            block,
            place: profile.blocks[block].place,
            entries,
            iterations: nodes[block].count,
        }));
    for (block, (node, (place, is_choice))) in nodes.iter().zip(ends).enumerate() {
        let has_two_ways = node.jump.is_some() || node.may_leave;
        if let Some(not_taken) = graph.onward(block)
            && is_choice
            && has_two_ways
            && !latches.contains(&block)
            && let Some(taken) = node.count.checked_sub(not_taken)
        {
            profile.branches.push(Branch {
                block,
                place,
                taken,
                not_taken,
            });
        }
    }
}
