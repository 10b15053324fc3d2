//! The program's named ranges: their time on the host, and the device time launched inside them.

mod host;
mod innermost;
mod launched;

use std::cmp::Reverse;

use gprec_format::ProcessId;
use rustc_hash::FxHashMap;

use crate::base::{Window, is_autograd_thread};
use crate::input::Input;

pub use innermost::RangeIndex;

/// Whether a thread runs PyTorch's backward pass for another. It `evaluates` if it has the range of a
/// node of autograd's graph.
fn is_autograd(input: &Input, process: ProcessId, tid: u32, evaluates: bool) -> bool {
    match input.directory.thread_name(process, tid) {
        Some(name) if is_autograd_thread(name) => true,
        // The caller itself runs the nodes that are on the CPU.
        _ => evaluates && input.directory.pid(process) != Some(tid),
    }
}

/// The sums over all the ranges of one name.
pub struct RangeRow<'a> {
    pub name: &'a str,
    pub calls: u128,
    /// How many processes the row is summed over.
    pub processes: u64,
    /// A range inside another of its name adds nothing to this.
    pub total_ns: u128,
    /// This is `None` if the trace does not say which thread launched its commands.
    pub work: Option<Work>,
}

/// The device's work that was launched inside some ranges.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Work {
    pub launches: u128,
    pub kernel_ns: u128,
    pub transfer_ns: u128,
    /// How many of its commands have device times, and how many were only watched.
    timed: u128,
    watched: u128,
}

impl Work {
    /// Whether its times mean anything. Of a run with timed windows, they are those windows' alone.
    pub fn has_times(self) -> bool {
        self.timed > 0 || self.watched == 0
    }

    fn combine(self, other: Self, with: fn(u128, u128) -> u128) -> Self {
        Self {
            launches: with(self.launches, other.launches),
            kernel_ns: with(self.kernel_ns, other.kernel_ns),
            transfer_ns: with(self.transfer_ns, other.transfer_ns),
            timed: with(self.timed, other.timed),
            watched: with(self.watched, other.watched),
        }
    }

    fn plus(self, other: Self) -> Self {
        self.combine(other, u128::wrapping_add)
    }

    fn minus(self, other: Self) -> Self {
        self.combine(other, u128::wrapping_sub)
    }

    fn is_empty(self) -> bool {
        (self.launches, self.kernel_ns, self.transfer_ns) == (0, 0, 0)
    }
}

#[derive(Clone, Copy, Default)]
struct Totals {
    calls: u128,
    processes: u64,
    total_ns: u128,
    work: Work,
}

#[derive(Default)]
pub struct RangeSummary {
    by_name: FxHashMap<String, Totals>,
    /// Whether the trace says of any command which thread launched it.
    has_callers: bool,
    /// The work of which the trace does not say that.
    unplaced: Work,
}

impl RangeSummary {
    /// A range or a command counts in the window in which it starts.
    pub(super) fn of(input: &Input, window: Window) -> Self {
        let (on_host, launched) = rayon::join(
            || host::summarize(input, window),
            || launched::summarize(input, window),
        );
        on_host.merge(launched)
    }

    fn add(&mut self, name: String, more: Totals) {
        let totals = self.by_name.entry(name).or_default();
        totals.calls += more.calls;
        totals.processes += more.processes;
        totals.total_ns += more.total_ns;
        totals.work = totals.work.plus(more.work);
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        if other.by_name.len() > self.by_name.len() {
            return other.merge(self);
        }
        self.has_callers |= other.has_callers;
        self.unplaced = self.unplaced.plus(other.unplaced);
        (other.by_name.into_iter()).for_each(|(name, totals)| self.add(name, totals));
        self
    }

    /// Returns a row for each name. Those with the most device time come first.
    pub fn rows(&self) -> Vec<RangeRow<'_>> {
        let knows_work = self.has_callers || self.unplaced.is_empty();
        let mut names: Vec<_> = self.by_name.iter().collect();
        names.sort_by_key(|&(name, totals)| {
            let device_ns = totals.work.kernel_ns + totals.work.transfer_ns;
            (Reverse((device_ns, totals.total_ns)), name)
        });
        let rows = names.into_iter().map(|(name, totals)| RangeRow {
            name,
            calls: totals.calls,
            processes: totals.processes.max(1),
            total_ns: totals.total_ns,
            work: knows_work.then_some(totals.work),
        });
        rows.collect()
    }

    /// Returns the work that the rows may lack, because the trace has no call that launched it.
    pub fn unplaced(&self) -> Option<Work> {
        let is_partial = self.has_callers && !self.by_name.is_empty();
        (is_partial && !self.unplaced.is_empty()).then_some(self.unplaced)
    }
}
