//! The exact union of a device's busy intervals, in flat memory.
//!
//! Intervals arrive a chunk at a time and out of order. Those that start before a watermark, which
//! no later interval starts before, leave as a batch, which any thread can measure by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::hint::select_unpredictable;

use gprec_format::{CommandKind, DeviceId, Frame, Operation};

/// A start and a later end.
pub(super) type Interval = (u64, u64);

/// The intervals in which one queue was busy.
pub(super) struct Run {
    device: DeviceId,
    intervals: Vec<Interval>,
    /// How many of the intervals have left in batches.
    taken: usize,
}

impl Run {
    /// Returns an empty run for each queue of a chunk, and the index of each operation's run. An
    /// operation that keeps no device busy gets an index past their end.
    pub(super) fn for_queues(operations: &[Operation], rows: usize) -> (Vec<Self>, Vec<usize>) {
        let queue = |operation: &Operation| (operation.device, operation.queue);
        let mut queues: Vec<_> = operations.iter().map(queue).collect();
        queues.sort_unstable();
        queues.dedup();
        let runs = queues.iter().map(|&(device, _)| Self {
            device,
            intervals: Vec::with_capacity(rows / queues.len() * 5 / 4),
            taken: 0,
        });
        let places = operations.iter().map(|operation| match operation.kind {
            CommandKind::Marker => queues.len(),
            _ => queues.partition_point(|known| *known < queue(operation)),
        });
        (runs.collect(), places.collect())
    }

    #[inline]
    pub(super) fn push(&mut self, (start, end): (u64, u64)) {
        if start < end {
            self.intervals.push((start, end));
        }
    }

    /// One queue's commands are mostly in order already.
    pub(super) fn sort(&mut self) {
        self.intervals.sort_by_key(|interval| interval.0);
    }
}

/// Intervals of one device, in sorted runs.
pub(super) struct Batch {
    device: DeviceId,
    intervals: Vec<Interval>,
    /// The latest end of any interval in the batches before this one.
    covered_until: u64,
}

impl Batch {
    /// Adds the time that this batch covers and no earlier batch did.
    pub(super) fn measure(mut self, busy_ns: &mut BTreeMap<DeviceId, u64>) {
        // The stable sort finds the sorted runs and only merges them.
        self.intervals.sort_by_key(|interval| interval.0);
        let (mut total_ns, mut covered_until) = (0, self.covered_until);
        for (start, end) in self.intervals {
            // Whether two queues' commands overlap is a toss-up, so nothing here branches on it.
            let from = select_unpredictable(start > covered_until, start, covered_until);
            covered_until = select_unpredictable(end > covered_until, end, covered_until);
            total_ns += covered_until - from;
        }
        *busy_ns.entry(self.device).or_default() += total_ns;
    }
}

/// Takes the runs of command chunks that finish in any order.
pub(super) struct Sweep<'a> {
    /// The chunks' frames, in the order of their starts.
    frames: &'a [&'a Frame],
    /// Every chunk before this one has been added, so its start is the watermark.
    next: usize,
    added_early: BTreeSet<usize>,
    /// The runs that have intervals left, keyed by their next start and a serial number.
    pending: BTreeMap<(u64, usize), Run>,
    serial: usize,
    /// Each device's span, from its first start to its last end in the batches so far.
    spans: BTreeMap<DeviceId, Interval>,
}

impl<'a> Sweep<'a> {
    pub(super) fn new(frames: &'a [&'a Frame]) -> Self {
        Self {
            frames,
            next: 0,
            added_early: BTreeSet::new(),
            pending: BTreeMap::new(),
            serial: 0,
            spans: BTreeMap::new(),
        }
    }

    /// Takes a chunk's sorted runs, and returns the intervals that start before the watermark:
    /// after the last chunk, all of them.
    pub(super) fn add(&mut self, chunk: usize, runs: Vec<Run>) -> Vec<Batch> {
        runs.into_iter().for_each(|run| self.keep(run));
        self.added_early.insert(chunk);
        while self.added_early.remove(&self.next) {
            self.next += 1;
        }
        let watermark = (self.frames.get(self.next)).map_or(u64::MAX, |frame| frame.start_ns);
        let mut batches = BTreeMap::new();
        while let Some(first) = self
            .pending
            .first_entry()
            .filter(|run| run.key().0 < watermark)
        {
            let ((start, _), mut run) = first.remove_entry();
            let rest = &run.intervals[run.taken..];
            let ready = &rest[..rest.partition_point(|interval| interval.0 < watermark)];
            let span = self.spans.entry(run.device).or_insert((start, start));
            let batch = batches.entry(run.device).or_insert_with(|| Batch {
                device: run.device,
                intervals: Vec::new(),
                covered_until: span.1,
            });
            batch.intervals.extend_from_slice(ready);
            span.1 = ready
                .iter()
                .fold(span.1, |last, interval| last.max(interval.1));
            run.taken += ready.len();
            self.keep(run);
        }
        batches.into_values().collect()
    }

    fn keep(&mut self, run: Run) {
        if let Some(&(start, _)) = run.intervals.get(run.taken) {
            self.serial += 1;
            self.pending.insert((start, self.serial), run);
        }
    }

    pub(super) fn into_spans(self) -> BTreeMap<DeviceId, Interval> {
        self.spans
    }
}
