//! Follows one owner's memory, by stack, in a single pass.
//!
//! Copying every stack's bytes at each new peak would be quadratic. So a peak only gets a new number,
//! and a stack saves what it had when it first changes under that number. Failures work the same way.
//!
//! Growth is judged by floors: the least that was held in each part of the steps. Memory that a
//! step gives back never raises a floor, at whatever point of the step the parts are cut.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::ledger::{Action, Block, Change, Level};
use crate::base::{Curve, Window};

pub(super) const MAX_PARTS: usize = 16;

/// The times at which the parts of the steps begin, and at which the last ends.
pub(super) type Edges = [u64];

#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    pub bytes: u64,
    pub blocks: u64,
}

/// The moments at which every stack's amount is wanted.
#[derive(Clone, Copy)]
pub(super) enum Moment {
    Peak,
    Failure,
}

/// What one stack holds, or what all do.
#[derive(Clone, Default)]
pub(super) struct Share {
    now: Amount,
    /// For each `Moment`: the number under which this last changed, and its amount at that moment.
    saved: [(u64, Amount); 2],
    /// The floor of each part that has begun.
    floors: [Amount; MAX_PARTS],
    edges_passed: usize,
}

impl Share {
    /// Call this before each change, and at the end.
    fn catch_up(&mut self, numbers: [u64; 2], edges_passed: usize) {
        for (saved, number) in self.saved.iter_mut().zip(numbers) {
            if saved.0 != number {
                *saved = (number, self.now);
            }
        }
        let begun = self.floors.iter_mut().take(edges_passed);
        (begun.skip(self.edges_passed)).for_each(|floor| *floor = self.now);
        self.edges_passed = self.edges_passed.max(edges_passed);
    }

    fn set(&mut self, now: Amount) {
        self.now = now;
        if let Some(floor) = self.floors.get_mut(self.edges_passed.wrapping_sub(1))
            && now.bytes < floor.bytes
        {
            *floor = now;
        }
    }

    pub(super) fn at(&self, moment: Moment) -> Amount {
        self.saved[moment as usize].1
    }

    /// Returns what the floor of the last of some parts has more than that of the first.
    pub(super) fn growth(&self, parts: &RangeInclusive<usize>) -> Amount {
        let (first, last) = (self.floors[*parts.start()], self.floors[*parts.end()]);
        Amount {
            bytes: last.bytes.saturating_sub(first.bytes),
            blocks: last.blocks.saturating_sub(first.blocks),
        }
    }

    pub(super) fn floors(&self) -> [u64; MAX_PARTS] {
        self.floors.map(|floor| floor.bytes)
    }
}

/// The last failure.
pub(super) struct Failure {
    pub block: Block,
    pub time_ns: u64,
    pub level: Level,
    pub was_retried: bool,
}

#[derive(Default)]
pub(super) struct Tally {
    pub stacks: FxHashMap<Option<u32>, Share>,
    pub total: Share,
    pub level: Level,
    /// The greatest of each figure, which need not be of one time.
    pub peak: Level,
    /// When `Level::used_bytes` first had its peak, once the window has begun.
    pub peak_ns: Option<u64>,
    pub held: Curve,
    pub allocated: Curve,
    pub allocations: u64,
    pub frees: u64,
    pub failures: u64,
    pub failure: Option<Failure>,
    /// In each part, the bytes that were freed of those that were allocated before the first.
    pub old_frees: [u64; MAX_PARTS],
    /// Whether anything changed before the window.
    has_history: bool,
    numbers: [u64; 2],
}

fn passed(edges: Option<&Edges>, time_ns: u64) -> usize {
    edges.map_or(0, |edges| edges.partition_point(|&edge| edge <= time_ns))
}

impl Tally {
    pub(super) fn add(&mut self, change: &Change, window: Window, edges: Option<&Edges>) {
        let (time_ns, block) = (change.time_ns, change.block);
        let is_inside = window.contains(time_ns);
        if is_inside {
            self.enter(window);
        }
        self.has_history |= !is_inside;

        let (numbers, edges_passed) = (self.numbers, passed(edges, time_ns));
        let share = self.stacks.entry(block.stack).or_default();
        share.catch_up(numbers, edges_passed);
        let Amount { bytes, blocks } = share.now;
        share.set(match change.action {
            Action::Allocated => Amount {
                bytes: bytes.saturating_add(block.bytes),
                blocks: blocks + 1,
            },
            Action::Freed(..) if block.time_ns.is_some() => Amount {
                bytes: bytes.saturating_sub(block.bytes),
                blocks: blocks.saturating_sub(1),
            },
            Action::Freed(..) | Action::Failed => share.now,
        });
        if matches!(change.action, Action::Freed(..))
            && passed(edges, block.time_ns.unwrap_or(0)) == 0
            && let Some(freed) = self.old_frees.get_mut(edges_passed.wrapping_sub(1))
        {
            *freed = freed.saturating_add(block.bytes);
        }
        self.total.catch_up(numbers, edges_passed);
        self.total.set(Amount {
            bytes: change.level.used_bytes(),
            blocks: 0,
        });
        self.level = change.level;
        if is_inside {
            self.mark_level(time_ns);
            self.count(change);
        }
    }

    /// What was held as the window began is its first level.
    fn enter(&mut self, window: Window) {
        if self.has_history && self.peak_ns.is_none() {
            self.mark_level(window.start_ns);
        }
    }

    fn mark_level(&mut self, time_ns: u64) {
        let level = self.level;
        if self.peak_ns.is_none() || level.used_bytes() > self.peak.used_bytes() {
            self.peak_ns = Some(time_ns);
            self.numbers[Moment::Peak as usize] += 1;
        }
        self.peak = Level {
            held_bytes: self.peak.held_bytes.max(level.held_bytes),
            allocated_bytes: self.peak.allocated_bytes.max(level.allocated_bytes),
        };
        self.held.push(time_ns, level.held_bytes as f64);
        if let Some(bytes) = level.allocated_bytes {
            self.allocated.push(time_ns, bytes as f64);
        }
    }

    fn count(&mut self, change: &Change) {
        let block = change.block;
        match change.action {
            Action::Allocated => {
                self.allocations += 1;
                if let Some(failure) = &mut self.failure {
                    failure.was_retried |= failure.block.bytes == block.bytes;
                }
            }
            Action::Freed(..) => self.frees += 1,
            Action::Failed => {
                self.failures += 1;
                self.numbers[Moment::Failure as usize] += 1;
                self.failure = Some(Failure {
                    block: block.clone(),
                    time_ns: change.time_ns,
                    level: change.level,
                    was_retried: false,
                });
            }
        }
    }

    pub(super) fn finish(&mut self, window: Window) {
        self.enter(window);
        for share in self.stacks.values_mut().chain([&mut self.total]) {
            share.catch_up(self.numbers, MAX_PARTS + 1);
        }
    }
}
