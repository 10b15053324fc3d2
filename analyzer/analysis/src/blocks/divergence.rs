//! Where a kernel's threads part ways, and what share of its work that wastes.

use std::sync::Arc;

use anyhow::Result;
use gprec_format::blockmap::Place;

use super::gather;
use super::profile::{Block, Branch, Profile};
use crate::base::{Name, Selection};
use crate::input::Inputs;

/// Only the busiest kernels are looked into, as that may take a disassembler.
const MAX_KERNELS: usize = 5;

/// A branch whose rarer side has less than this is a guard, which few groups are split by.
const MIN_SIDE: f64 = 0.1;

/// A `return` takes this many lines or instructions.
const RETURN_SIZE: u64 = 1;

pub struct Divergence {
    pub kernel: Arc<Name>,
    pub block: usize,
    pub line: Option<(String, u32)>,
    pub sign: Sign,
    /// The share of the kernel's time that would go if every lane always had work.
    pub waste: f64,
}

pub enum Sign {
    /// Lanes were counted. These are the means in the block that wastes most, and in the fullest.
    Lanes { active: f64, width: f64 },
    /// Counts of work-items say only that a branch goes both ways.
    Split { taken: u128, all: u128 },
}

/// Returns the worst divergence in each of the busiest kernels.
pub fn divergences(inputs: &Inputs, selection: &Selection) -> Result<Vec<Divergence>> {
    let mut counts = gather(inputs, selection, false)?;
    counts.kernels.truncate(MAX_KERNELS);
    counts.look_inside(inputs, MAX_KERNELS, true)?;
    let found = counts.profiles().filter_map(|profile| {
        let (block, place, sign, waste) = if profile.code.is_empty() {
            worst_split(&profile)?
        } else {
            idle_lanes(&profile)?
        };
        Some(Divergence {
            kernel: Arc::clone(&profile.kernel.name),
            block,
            line: place.map(|place| (profile.file(place).into(), place.line)),
            sign,
            waste,
        })
    });
    Ok(found.collect())
}

type Found = (usize, Option<Place>, Sign, f64);

fn idle_lanes(profile: &Profile) -> Option<Found> {
    // Intel's code mixes instructions of one lane with wide ones, so each instruction's width
    // would be needed there. A warp's instructions all have its 32 threads.
    if profile.level() != gprec_format::blockmap::Level::Sass {
        return None;
    }
    let ran = profile.blocks.iter().filter(|block| block.weight() > 0);
    let lanes = ran.map(|block| Some((block, block.lanes? as f64 / block.weight() as f64)));
    let lanes: Vec<(&Block, f64)> = lanes.collect::<Option<_>>()?;
    let width = lanes.iter().map(|&(_, active)| active).fold(0.0, f64::max);
    let idle = |&(block, active): &(&Block, f64)| block.weight() as f64 * (1.0 - active / width);
    let &(worst, active) = lanes.iter().max_by(|a, b| idle(a).total_cmp(&idle(b)))?;
    let waste = lanes.iter().map(idle).sum::<f64>() / profile.weight as f64;
    // A bounds check leaves one warp of a launch partly idle, which shows only in tiny launches.
    let warps = profile.blocks.first()?.count as f64 / profile.sum.launches.max(1) as f64;
    let is_tail = waste * warps < 1.0 && worst.count <= profile.blocks[0].count;
    (!is_tail).then_some((worst.id, worst.place, Sign::Lanes { active, width }, waste))
}

fn worst_split(profile: &Profile) -> Option<Found> {
    // Source has no instructions, so a block weighs as many lines as start in it.
    let mut lines = vec![0; profile.blocks.len()];
    (profile.kernel.map.lines.iter()).for_each(|line| lines[line.block as usize] += 1);
    let size = |block: &Block| block.size.unwrap_or(lines[block.id]) as f64;
    let sizes: Vec<f64> = profile.blocks.iter().map(size).collect();
    let weight = |block: &Block| sizes[block.id] * block.count as f64;
    let whole: f64 = profile.blocks.iter().map(weight).sum();

    let found = profile.branches.iter().filter_map(|branch: &Branch| {
        let all = branch.taken + branch.not_taken;
        let share = branch.taken as f64 / all as f64;
        if !(MIN_SIDE..=1.0 - MIN_SIDE).contains(&share) || is_bounds_check(profile, branch) {
            return None;
        }
        let (mut behind, mut wasted, mut side) = (0.0, 0.0, share);
        for block in sides(profile, branch) {
            if block.count == branch.taken || block.count == branch.not_taken {
                side = block.count as f64 / all as f64;
            }
            behind += weight(block);
            wasted += weight(block) * (1.0 / side - 1.0);
        }
        let sign = Sign::Split {
            taken: branch.taken,
            all,
        };
        let waste = wasted / (whole + wasted);
        (behind * 2.0 >= whole).then_some((branch.block, branch.place, sign, waste))
    });
    found.max_by(|a, b| a.3.total_cmp(&b.3))
}

/// Whether a branch only turns away the work-items beyond the end of the data, as `if (i < n)` does.
/// Those lie side by side, so whole groups go the same way.
///
/// A work-item meets such a branch once at most, and one side has nothing to do but return. Counts
/// cannot tell it from `if (mask[i])` or `if (i % 2)`, so the source decides, where it is at hand.
fn is_bounds_check(profile: &Profile, branch: &Branch) -> bool {
    let is_once = branch.taken + branch.not_taken <= profile.sum.work_items;
    let condition = branch.place.and_then(|place| {
        let source = profile.kernel.sources.get(place.file as usize)?.as_ref()?;
        condition_of(source.lines().nth(place.line.checked_sub(1)? as usize)?)
    });
    let works = |count| {
        let own = sides(profile, branch).filter(|block| block.count == count);
        let lines = |block: &Block| {
            let starts = profile.kernel.map.lines.iter();
            starts
                .filter(|line| line.block as usize == block.id)
                .count() as u64
        };
        own.map(|block| block.size.unwrap_or_else(|| lines(block)))
            .sum::<u64>()
            > RETURN_SIZE
    };
    let is_one_sided =
        branch.taken == branch.not_taken || !(works(branch.taken) && works(branch.not_taken));
    is_once && is_one_sided && condition.is_none_or(compares_bounds)
}

/// Returns what stands in the parentheses of a line's `if`.
fn condition_of(line: &str) -> Option<&str> {
    let rest = ["if (", "if("]
        .iter()
        .find_map(|opening| line.split_once(opening))?
        .1;
    let mut depth = 1;
    let end = rest.find(|character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth == 0
    });
    Some(&rest[..end.unwrap_or(rest.len())])
}

/// Whether a condition orders plain values, with no element of an array, remainder or bit in it.
fn compares_bounds(condition: &str) -> bool {
    let condition = condition.replace("&&", " ").replace("->", ".");
    condition.contains(['<', '>'])
        && !["[", "%", "&", "^", ">>", "<<"]
            .iter()
            .any(|sign| condition.contains(sign))
}

/// Returns the blocks behind a branch, up to the first that all who reached it reach again.
fn sides<'a>(profile: &'a Profile, branch: &Branch) -> impl Iterator<Item = &'a Block<'a>> {
    let (function, all) = (
        profile.blocks[branch.block].function,
        branch.taken + branch.not_taken,
    );
    let later = profile.blocks[branch.block + 1..].iter();
    later.take_while(move |block| block.function == function && block.count != all)
}
