//! Finds the loop in a sequence of launches, and where each of its turns begins.
//!
//! An *anchor* is something that recurs: a kernel, one kernel after another, or a wait. If it comes
//! once in each turn of a loop, then cutting the sequence at it gives pieces that are alike. So:
//!
//! 1. `anchors` lists those that recur at regular distances, grouped by that distance.
//! 2. `turns` compares the pieces with a typical one. It counts their pairs of neighbouring
//!    launches, which respects order but forgives a kernel that changes with the batch. Each
//!    group's best anchor gives one `Loop`, if most pieces are alike.
//! 3. `edges` moves the cuts from the anchor to where the program's turn begins, and decides on the
//!    first and last turns, which often differ.
//! 4. Loops nest: layers in a step, and steps in an epoch. `choose` says which is the step.

mod anchors;
mod edges;
mod turns;

use std::ops::Range;

use rustc_hash::FxHashSet;

use anchors::SAME_LOOP;
use turns::{Pattern, Sequence};

const MIN_TURNS: usize = 3;

/// One launch says little, so a loop of one must turn more often.
const MIN_SINGLE_TURNS: usize = 5;

/// A turn with fewer kernels than this is too little for a step, if the host waits only after
/// several.
const FEW_KERNELS: u64 = 16;

/// A loop can be the steps if it holds this share of the work of the loop with most.
const MAIN_SHARE: f64 = 0.6;

const MAX_PHASES: usize = 8;

/// At least one turn in so many is like the typical one, and about as long.
const MAX_TURNS_FOR_A_USUAL_ONE: usize = 10;

/// A forward or a backward pass makes less than this share of a step's launches.
const MAX_SHARE_OF_A_PASS: f64 = 0.7;

/// Two loops alternate if no more than one turn in so many of the longer has the other's in it.
const MIN_TURNS_IN_A_ROW: usize = 4;

/// A model has at most so many layers, of at most so many kernels.
const MAX_LAYERS: usize = 128;
const MAX_LAYER_KERNELS: u64 = 200;

/// One call that gave a device work.
pub(super) struct Launch {
    pub time_ns: u64,
    /// Launches of the same work have the same token. Tokens count up from 0.
    pub token: u32,
    pub kernels: u32,
    pub kernel_ns: u64,
    /// Whether it sends to another rank, or receives from one.
    pub is_exchange: bool,
    pub is_upload: bool,
    pub is_download: bool,
    /// Whether the host waited for a device between this launch and the next.
    pub is_waited: bool,
}

#[derive(Clone)]
struct Loop {
    /// Where each turn begins, and then where the last ends.
    cuts: Vec<usize>,
    /// The turns that are like the typical one, and about as long.
    usual: Vec<Range<usize>>,
    /// The launches of a typical turn, and their tokens.
    turn: Range<usize>,
    tokens: FxHashSet<u32>,
    /// The kernels and the waits of that turn, and whether it copies to or from the host.
    kernels: u64,
    waits: u64,
    copies: bool,
    /// The share of the sequence's kernels, and of their time, that lies in the loop.
    kernel_share: f64,
    time_share: f64,
}

/// Returns the cuts between the steps, and a step's usual number of launches. If `length` gives
/// that of earlier steps, a loop like theirs is preferred.
pub(super) fn find(launches: &[Launch], length: Option<usize>) -> Option<(Vec<usize>, usize)> {
    let step = steps(launches, length)?;
    // A loop of many brief launches can hide one with turns of the same length and far more work.
    let sides = [
        0..step.cuts[0],
        step.cuts[step.cuts.len() - 1]..launches.len(),
    ];
    let time_ns = |part: &[Launch]| part.iter().map(|own| own.kernel_ns as f64).sum::<f64>();
    let (own_ns, is_first) = (step.time_share * time_ns(launches), length.is_none());
    let greater = sides.into_iter().filter(|_| is_first).find_map(|side| {
        let side_ns =
            Some(time_ns(&launches[side.clone()])).filter(|&ns| MAIN_SHARE * ns > own_ns)?;
        let other = steps(&launches[side.clone()], None)?;
        (MAIN_SHARE * other.time_share * side_ns > own_ns).then_some((other, side.start))
    });
    let (step, offset) = greater.unwrap_or((step, 0));
    let cuts = step.cuts.iter().map(|cut| offset + cut);
    Some((cuts.collect(), step.turn.len()))
}

fn steps(launches: &[Launch], length: Option<usize>) -> Option<Loop> {
    let sequence = Sequence::new(launches);
    let groups = anchors::groups(&sequence);
    let loops = groups.iter().filter_map(|group| {
        let patterns = group
            .iter()
            .filter_map(|places| Pattern::of(&sequence, places));
        let pattern = patterns.rev().max_by_key(|pattern| pattern.score)?;
        Loop::new(&sequence, edges::cuts(&sequence, &pattern)?, &pattern)
    });
    let loops: Vec<Loop> = loops.collect();
    let distance = |found: &Loop| length.map(|length| found.turn.len().abs_diff(length));
    let nearest = loops.iter().min_by_key(|found| distance(found));
    let continued = nearest.filter(|found| distance(found) < length.map(|length| length / 2 + 1));
    continued.or_else(|| choose(launches, &loops)).cloned()
}

/// Takes the loops from the shortest turn to the longest.
fn choose<'a>(launches: &[Launch], loops: &'a [Loop]) -> Option<&'a Loop> {
    // Of loops that follow one another, as tuning and training do, the one with more work counts.
    let most = loops
        .iter()
        .map(|found| found.time_share)
        .fold(0.0, f64::max);
    let mut main = loops
        .iter()
        .filter(|found| found.time_share >= MAIN_SHARE * most);
    let mut step = main.next()?;
    for outer in main {
        let is_inside = step.is_part_of(outer, launches) || step.is_phase_of(outer);
        if is_inside || step.interrupts(outer) || step.splits_interruptions_of(outer) {
            step = outer;
        }
    }
    (!step.is_one_pass(launches)).then_some(step)
}

impl Loop {
    /// Returns `None` for a loop that turns too seldom, or holds too little of the work.
    fn new(sequence: &Sequence, cuts: Vec<usize>, pattern: &Pattern) -> Option<Self> {
        let (launches, turn) = (sequence.launches, pattern.turn.clone());
        let is_usual = |own: &Range<usize>| {
            (1.0 / SAME_LOOP..=SAME_LOOP).contains(&(own.len() as f64 / turn.len() as f64))
                && pattern.is_like(sequence, own.clone())
        };
        let (inside, typical) = (&launches[cuts[0]..*cuts.last()?], &launches[turn.clone()]);
        let share = |of: fn(&Launch) -> f64| {
            inside.iter().map(of).sum::<f64>() / launches.iter().map(of).sum::<f64>().max(1.0)
        };
        let found = Self {
            tokens: typical.iter().map(|launch| launch.token).collect(),
            kernels: typical.iter().map(|launch| u64::from(launch.kernels)).sum(),
            waits: typical.iter().filter(|launch| launch.is_waited).count() as u64,
            copies: typical
                .iter()
                .any(|launch| launch.is_upload || launch.is_download),
            kernel_share: share(|launch| launch.kernels.into()),
            time_share: share(|launch| launch.kernel_ns as f64),
            usual: (cuts
                .windows(2)
                .map(|pair| pair[0]..pair[1])
                .filter(is_usual))
            .collect(),
            cuts,
            turn,
        };
        let least = match (found.turn.len(), found.kernels) {
            (1, 1) => MIN_SINGLE_TURNS,
            _ => MIN_TURNS,
        };
        let is_main = found.kernel_share.max(found.time_share) > 0.5;
        // Moving the cuts can have halved a turn that held two unlike ones.
        let is_cut_well = found.usual.len() >= found.cuts.len() / MAX_TURNS_FOR_A_USUAL_ONE;
        (found.kernels > 0 && found.cuts.len() > least && is_main && is_cut_well).then_some(found)
    }

    /// Whether a turn has its own dealings with the host. A wait after every kernel says nothing.
    fn stands_alone(&self) -> bool {
        self.copies || (1..self.kernels).contains(&self.waits)
    }

    fn is_foreign(&self, launch: &Launch) -> bool {
        !self.tokens.contains(&launch.token)
    }

    /// Counts its usual turns that lie within some launches.
    fn turns_within(&self, launches: Range<usize>) -> usize {
        let first = (self.usual).partition_point(|turn| turn.start < launches.start);
        (self.usual[first..]).partition_point(|turn| turn.end <= launches.end)
    }

    /// Whether this loop is inside the steps, and `outer` turns once for each.
    ///
    /// Layers in a step look like steps between evaluations. But a step prepares what its layers
    /// work on, whereas an evaluation or a checkpoint comes only after some steps.
    fn is_part_of(&self, outer: &Self, launches: &[Launch]) -> bool {
        let is_outers = |launch: &&Launch| self.is_foreign(launch) && !outer.is_foreign(launch);
        let inner = self.cuts.iter().find(|&&cut| cut >= outer.cuts[1]);
        let before = inner.map_or(&[][..], |&cut| &launches[outer.cuts[1]..cut]);
        let is_prepared = before.iter().any(|launch| is_outers(&launch));
        let mut added = launches[outer.turn.clone()].iter().filter(is_outers);
        let adds_kernels = added.any(|launch| launch.kernels > 0);
        let is_slight = self.kernels == 1 || (self.kernels < FEW_KERNELS && !adds_kernels);
        // A pipeline runs its micro-batches forward, and then does as much again for them.
        let turns = self.turns_within(outer.cuts[1]..outer.cuts[2]);
        let share = (turns * self.turn.len()) as f64 / (outer.cuts[2] - outer.cuts[1]) as f64;
        let is_one_half = turns > 0 && share < MAX_SHARE_OF_A_PASS;
        let is_micro_batch = self.waits == 0
            && adds_kernels
            && (launches[self.turn.clone()].iter()).any(|launch| launch.is_exchange);
        is_micro_batch
            || !self.stands_alone()
                && (is_prepared || (self.waits == 0 && (is_slight || is_one_half)))
    }

    /// Whether each turn of `outer` is a few of these, which differ in the same way every time. A
    /// model's forward pass, its loss and its backward pass can have most kernels in common.
    fn is_phase_of(&self, outer: &Self) -> bool {
        let lengths = Vec::from_iter(self.cuts.windows(2).map(|cuts| cuts[1] - cuts[0]));
        let phases = (lengths.len() as f64 / (outer.cuts.len() - 1) as f64).round() as usize;
        let cycles = || lengths.windows(phases + 1);
        let repeats = |cycle: &&[usize]| cycle[0] != cycle[1] && cycle[0] == cycle[phases];
        (3..=MAX_PHASES).contains(&phases)
            && 4 * cycles().filter(repeats).count() > 3 * cycles().count()
    }

    /// Whether this loop runs now and then between the turns of `other`, as an evaluation does between
    /// epochs. It may well turn more often than the training, whose turns are the longer ones.
    fn interrupts(&self, other: &Self) -> bool {
        let is_interrupted = |turn: &&[usize]| self.turns_within(turn[0]..turn[1]) > 0;
        let interrupted = other.cuts.windows(2).filter(is_interrupted).count();
        (1..=(other.cuts.len() - 1) / MIN_TURNS_IN_A_ROW).contains(&interrupted)
    }

    /// Whether `other` has the same usual turns, and this loop only adds cuts in what interrupts them.
    fn splits_interruptions_of(&self, other: &Self) -> bool {
        let lost = self.usual.len().saturating_sub(other.usual.len());
        self.tokens == other.tokens
            && lost <= self.usual.len() / MIN_TURNS_IN_A_ROW
            && self.cuts.len() > other.cuts.len() + lost
    }

    /// Whether the turns are the layers of a model that ran only once or twice: other kernels lead
    /// straight into them, others follow, and the host takes no part in between.
    fn is_one_pass(&self, launches: &[Launch]) -> bool {
        let is_other = |launch: &&Launch| launch.kernels > 0 && self.is_foreign(launch);
        let before = launches[..self.cuts[0]].iter().rev();
        let before = before
            .take_while(|launch| !launch.is_waited)
            .filter(is_other);
        let before: FxHashSet<u32> = before.map(|launch| launch.token).collect();
        let mut after = launches[self.cuts[self.cuts.len() - 1]..].iter();
        (self.waits == 0 && !self.copies)
            && (self.cuts.len() <= MAX_LAYERS && self.kernels <= MAX_LAYER_KERNELS)
            && before.len() >= 2
            && after.any(|launch| is_other(&launch))
    }
}
