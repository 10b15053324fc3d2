//! An unbroken part of a timeline, of which every call and command is at hand.

use std::collections::BTreeMap;

use gprec_format::{CommandKind, ProcessId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::gaps::{self, Gap};
use super::ranges::Range;
use super::read::Tables;
use super::recording::Recording;
use crate::base::Window;

/// A call can outlast its transfer by chance, if its thread loses the processor. So transfers
/// count as blocking only if this share of those like them look it.
const BLOCKING_SHARE: f64 = 0.8;

/// A process and a tid, which is 0 if no call is known to have launched a command.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thread(pub ProcessId, pub u32);

#[derive(Clone, Copy)]
pub struct Call {
    pub function: u32,
    pub start_ns: u64,
    pub end_ns: u64,
}

/// A command that keeps a device busy.
#[derive(Clone, Copy)]
pub struct Work {
    pub shape: u32,
    pub thread: Thread,
    pub correlation: u64,
    pub launch_ns: u64,
    /// A command with no times of its own spans the time in which it may have run.
    pub start_ns: u64,
    pub end_ns: u64,
    pub bytes: u64,
    pub is_timed: bool,
    /// Whether this is the program's first launch of this kernel with this size of group.
    pub is_first: bool,
    /// Whether this is a transfer whose call returned only once it had ended.
    pub is_blocking: bool,
}

impl Work {
    pub fn duration_ns(&self) -> u64 {
        self.end_ns - self.start_ns
    }
}

pub struct Segment {
    pub window: Window,
    /// The segment stands for this many times its own length of the run.
    pub weight: f64,
    /// The commands in the order of their starts, with some that lie outside the window.
    pub works: Vec<Work>,
    /// Each thread's calls, by their start, without those that are nested in another.
    pub threads: BTreeMap<Thread, Vec<Call>>,
    pub gaps: Vec<Gap>,
    /// The time in which a timed command ran, and that plus the idle time.
    pub busy_ns: u64,
    pub span_ns: u64,
    /// When a device was busy, in order.
    pub(super) busy: Vec<(u64, u64)>,
    /// The program's ranges, without the short ones.
    pub(super) ranges: Vec<Range>,
}

impl Segment {
    pub(super) fn new(window: Window, weight: f64) -> Self {
        Self {
            window,
            weight,
            works: Vec::new(),
            threads: BTreeMap::new(),
            gaps: Vec::new(),
            busy_ns: 0,
            span_ns: 0,
            busy: Vec::new(),
            ranges: Vec::new(),
        }
    }

    pub(super) fn prepare(&mut self, tables: &Tables, recording: &Recording) {
        for calls in self.threads.values_mut() {
            calls.sort_by_key(|call| (call.start_ns, u64::MAX - call.end_ns));
            calls.dedup_by(|inner, outer| inner.start_ns < outer.end_ns);
        }
        self.works.sort_by_key(|work| work.start_ns);
        self.bound_untimed();
        self.mark_blocking(tables);
        if recording.has_start && self.window.start_ns == 0 {
            self.mark_first(tables);
        }
        gaps::find(self, tables, recording);
    }

    /// A command with no times ran, at the latest, before the next that was launched after it.
    fn bound_untimed(&mut self) {
        // This stack holds the launches and starts of later commands. Both fall towards its top.
        let mut later = Vec::<(u64, u64)>::new();
        for work in self.works.iter_mut().rev() {
            if work.is_timed {
                while later
                    .pop_if(|(launch_ns, _)| *launch_ns <= work.launch_ns)
                    .is_some()
                {}
                later.push((work.launch_ns, work.start_ns));
            } else {
                let behind = later.partition_point(|launch| launch.0 >= work.launch_ns);
                let next = later[..behind].last().map_or(u64::MAX, |launch| launch.1);
                work.end_ns = work.end_ns.max(next);
            }
        }
    }

    fn mark_blocking(&mut self, tables: &Tables) {
        let mut votes = FxHashMap::<u32, (usize, Vec<usize>)>::default();
        for (index, work) in self.works.iter().enumerate() {
            let kind = tables.shapes[work.shape as usize].kind;
            if work.is_timed && !matches!(kind, CommandKind::Kernel | CommandKind::Batch) {
                let (all, outlasted) = votes.entry(work.shape).or_default();
                let call = self.calls(work.thread, work.launch_ns, work.launch_ns + 1);
                *all += 1;
                outlasted.extend(
                    call.iter()
                        .any(|call| call.end_ns >= work.end_ns)
                        .then_some(index),
                );
            }
        }
        for (all, outlasted) in votes.into_values() {
            if outlasted.len() as f64 >= BLOCKING_SHARE * all as f64 {
                (outlasted.into_iter()).for_each(|index| self.works[index].is_blocking = true);
            }
        }
    }

    /// Some drivers compile a kernel anew for each size of group.
    fn mark_first(&mut self, tables: &Tables) {
        let (mut seen, mut is_new) = (FxHashSet::default(), vec![true; tables.shapes.len()]);
        for work in &mut self.works {
            let shape = &tables.shapes[work.shape as usize];
            work.is_first = std::mem::take(&mut is_new[work.shape as usize])
                && shape.kind == CommandKind::Kernel
                && seen.insert((shape.process, shape.device, shape.label, shape.local_size));
        }
    }

    /// Returns the timed commands that start in it.
    pub fn commands(&self) -> impl Iterator<Item = &Work> {
        let works = self.works.iter();
        works.filter(|work| work.is_timed && self.window.contains(work.start_ns))
    }

    /// Returns a thread's calls that overlap a time.
    pub fn calls(&self, thread: Thread, start_ns: u64, end_ns: u64) -> &[Call] {
        let calls = self.threads.get(&thread).map_or(&[][..], Vec::as_slice);
        let calls = &calls[calls.partition_point(|call| call.end_ns <= start_ns)..];
        &calls[..calls
            .iter()
            .take_while(|call| call.start_ns < end_ns)
            .count()]
    }

    /// Returns how much of a call, within this segment, passed with every device idle.
    pub fn idle_ns(&self, call: &Call) -> u64 {
        self.idle_between_ns(call.start_ns, call.end_ns)
    }

    pub fn idle_between_ns(&self, start_ns: u64, end_ns: u64) -> u64 {
        let (start_ns, end_ns) = self.window.clip(start_ns, end_ns);
        let later = &self.busy[self.busy.partition_point(|interval| interval.1 <= start_ns)..];
        let overlapping = later.iter().take_while(|interval| interval.0 < end_ns);
        let busy = overlapping.map(|interval| {
            interval
                .1
                .min(end_ns)
                .saturating_sub(interval.0.max(start_ns))
        });
        end_ns.saturating_sub(start_ns).saturating_sub(busy.sum())
    }
}
