//! The exact union of a device's busy intervals, in flat memory.
//!
//! Intervals arrive a chunk at a time and out of order. Those that start before a watermark, which
//! no later interval starts before, are swept into a total and forgotten.

use std::collections::BTreeMap;
use std::hint::select_unpredictable;

/// A start and a later end.
pub(super) type Interval = (u64, u64);

/// Sorts intervals and joins those that overlap.
pub(super) fn unite(intervals: &mut Vec<Interval>) {
    intervals.sort_by_key(|interval| interval.0);
    let Some(mut open) = intervals.first().copied() else {
        return;
    };
    // Whether two queues' commands overlap is a toss-up, so nothing here branches on it.
    let mut closed = 0;
    for index in 1..intervals.len() {
        let (start, end) = intervals[index];
        let is_apart = start > open.1;
        intervals[closed] = open;
        closed += usize::from(is_apart);
        open = (
            select_unpredictable(is_apart, start, open.0),
            open.1.max(end),
        );
    }
    intervals[closed] = open;
    intervals.truncate(closed + 1);
}

#[derive(Default)]
pub(super) struct Busy {
    /// Sorted runs of intervals, each under its first start and a serial number.
    pending: BTreeMap<(u64, usize), std::vec::IntoIter<Interval>>,
    serial: usize,
    first_start: Option<u64>,
    covered_until: u64,
    total_ns: u64,
}

impl Busy {
    /// Takes intervals that are sorted by their start.
    pub(super) fn add(&mut self, run: Vec<Interval>) {
        self.keep(run.into_iter());
    }

    fn keep(&mut self, run: std::vec::IntoIter<Interval>) {
        if let Some(&(start, _)) = run.as_slice().first() {
            self.serial += 1;
            self.pending.insert((start, self.serial), run);
        }
    }

    pub(super) fn advance(&mut self, watermark: u64) {
        let mut ready = Vec::new();
        while let Some(first) = self
            .pending
            .first_entry()
            .filter(|it| it.key().0 < watermark)
        {
            let mut run = first.remove();
            let count = run.as_slice().partition_point(|it| it.0 < watermark);
            ready.extend(run.by_ref().take(count));
            self.keep(run);
        }
        // The stable sort finds the sorted runs and only merges them.
        ready.sort_by_key(|interval| interval.0);
        self.first_start = self.first_start.or(ready.first().map(|first| first.0));
        for (start, end) in ready {
            self.total_ns += end.saturating_sub(start.max(self.covered_until));
            self.covered_until = self.covered_until.max(end);
        }
    }

    /// The busy time, and the time from the first start to the last end.
    pub(super) fn finish(mut self) -> (u64, u64) {
        self.advance(u64::MAX);
        let span_ns = self.covered_until - self.first_start.unwrap_or(0);
        (self.total_ns, span_ns)
    }
}
