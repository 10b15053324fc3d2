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
    counts.look_inside(inputs, MAX_KERNELS, false)?;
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
    Some((worst.id, worst.place, Sign::Lanes { active, width }, waste))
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
        if !(MIN_SIDE..=1.0 - MIN_SIDE).contains(&share) {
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

/// Returns the blocks behind a branch, up to the first that all who reached it reach again.
fn sides<'a>(profile: &'a Profile, branch: &Branch) -> impl Iterator<Item = &'a Block<'a>> {
    let (function, all) = (
        profile.blocks[branch.block].function,
        branch.taken + branch.not_taken,
    );
    let later = profile.blocks[branch.block + 1..].iter();
    later.take_while(move |block| block.function == function && block.count != all)
}
