//! Finds the gaps in which all of a process's devices were idle, and gives each to the host's code.
//!
//! The gaps are those of the model in `steps`: recorded time, from the first command to the last,
//! in which no command ran. A gap in which a command with no times may have run is left out.

use std::hint::select_unpredictable;

use gprec_format::{Exit, Outcome, ProcessId};
use rustc_hash::FxHashMap;

use super::host::{Host, Position, Threads};
use super::read::{Piece, Work};
use super::{Blame, CallTree, Cost, ROOT};
use crate::base::Window;
use crate::input::{Input, Recorded};
use crate::steps::is_held;

/// Its times are on the trace's own clock.
pub(super) struct Gaps {
    host: Host,
    /// The commands that have been read, by start, and how many of them have been passed.
    works: Vec<Work>,
    passed: usize,
    pub costs: FxHashMap<Position, Cost>,
    window: Window,
    /// Idle time before this is start-up.
    steady_ns: u64,
    recorded: Recorded,
    busy_until_ns: Option<u64>,
    /// The thread of the last command, and the last other thread.
    threads: Option<Threads>,
    /// When the last command with no times was launched, until a later one has been seen to start.
    untimed_ns: Option<u64>,
    has_unfinished: bool,
}

impl Gaps {
    pub(super) fn new(input: &Input, process: ProcessId, window: Window, steady_ns: u64) -> Self {
        Self {
            host: Host::default(),
            works: Vec::new(),
            passed: 0,
            costs: FxHashMap::default(),
            window,
            steady_ns,
            recorded: input.recorded([process]),
            busy_until_ns: None,
            threads: None,
            untimed_ns: None,
            has_unfinished: false,
        }
    }

    pub(super) fn take(&mut self, piece: Piece) {
        self.host.add(&piece);
        let Some(first_ns) = piece.works.first().map(|work| work.start_ns) else {
            return;
        };
        self.works.drain(..std::mem::take(&mut self.passed));
        if self.works.is_empty() {
            self.works = piece.works;
            return;
        }
        // Only the commands that overlap in time have to be merged.
        let last_ns = self.works[self.works.len() - 1].start_ns;
        let from = (self.works).partition_point(|work| work.start_ns <= first_ns);
        let to = self.works.len() + (piece.works).partition_point(|work| work.start_ns < last_ns);
        self.works.extend(piece.works);
        self.works[from..to].sort_by_key(|work| work.start_ns);
    }

    pub(super) fn has_commands(&self) -> bool {
        self.threads.is_some()
    }

    /// Passes the commands that start before `until_ns`, of which no more will be read.
    pub(super) fn advance(&mut self, tree: &CallTree, until_ns: u64) {
        let works = std::mem::take(&mut self.works);
        self.host.sort();
        let waiting = &works[self.passed..];
        let due = &waiting[..waiting.partition_point(|work| work.start_ns < until_ns)];
        for work in due {
            self.pass(tree, work);
        }
        self.passed += due.len();
        self.works = works;
        (self.host).forget_before(self.busy_until_ns.unwrap_or(until_ns));
    }

    #[inline]
    fn pass(&mut self, tree: &CallTree, work: &Work) {
        if let Some(idle_ns) = self.busy_until_ns.filter(|&ns| ns < work.start_ns) {
            self.end_gap(tree, idle_ns, work);
        }
        // Whether the thread changes is a toss-up, so nothing here branches on it.
        let last = self.threads.unwrap_or(Threads {
            next: work.tid,
            previous: None,
        });
        self.threads = Some(Threads {
            next: work.tid,
            previous: select_unpredictable(last.next == work.tid, last.previous, Some(last.next)),
        });
        match work.outcome {
            Outcome::Timed => _ = self.untimed_ns.take_if(|ns| *ns <= work.launch_ns),
            Outcome::Unfinished => self.has_unfinished = true,
            _ => self.untimed_ns = Some(work.launch_ns),
        }
        self.busy_until_ns = self.busy_until_ns.max(Some(work.end_ns));
    }

    /// `work` is the first command to start since `idle_ns`.
    fn end_gap(&mut self, tree: &CallTree, idle_ns: u64, work: &Work) {
        if self.untimed_ns.is_some() || self.has_unfinished {
            return;
        }
        let last = self.threads.map(|threads| threads.next);
        let threads = Threads {
            next: work.tid,
            previous: last.filter(|&tid| tid != work.tid),
        };
        // If recording was off in the gap, then only the time since it came on is known.
        let windows = self.recorded.windows();
        let begun = &windows[..windows.partition_point(|on| on.start_ns <= work.start_ns)];
        let idle_ns = idle_ns.max(begun.last().map_or(0, |on| on.start_ns));
        self.add(tree, threads, (idle_ns, work.start_ns), Some(work));
        let launch_ns = work.launch_ns.clamp(idle_ns, work.start_ns);
        let duration_ns = work.end_ns - work.start_ns;
        if is_held(work.start_ns - launch_ns, work.is_upload, duration_ns) {
            let (start_ns, end_ns) = self.window.clip(launch_ns, work.start_ns);
            if let late_ns @ 1.. = end_ns.saturating_sub(start_ns.max(self.steady_ns)) {
                let cost = self.costs.entry(Position::at(work.launch)).or_default();
                cost.late_start_ns += late_ns;
            }
        }
    }

    /// Until `next` is launched the host's position has the gap, and from then on that launch.
    fn add(&mut self, tree: &CallTree, threads: Threads, gap: (u64, u64), next: Option<&Work>) {
        let (start_ns, end_ns) = self.window.clip(gap.0, gap.1);
        let goal = next.map_or((ROOT, u64::MAX), |work| (work.launch, work.launch_ns));
        let parts = [
            (start_ns, end_ns.min(self.steady_ns), true),
            (start_ns.max(self.steady_ns), end_ns, false),
        ];
        for (start_ns, end_ns, is_startup) in parts.into_iter().filter(|part| part.0 < part.1) {
            let mut add = |position: Position, ns: u64| {
                let cost = self.costs.entry(position).or_default();
                *match is_startup {
                    true => &mut cost.startup_idle_ns,
                    false => &mut cost.idle_ns,
                } += ns;
            };
            let launch_ns = goal.1.clamp(start_ns, end_ns);
            if start_ns < launch_ns {
                let end_ns = launch_ns;
                (self.host).divide(tree, threads, Window { start_ns, end_ns }, goal, &mut add);
            }
            if launch_ns < end_ns {
                add(Position::at(goal.0), end_ns - launch_ns);
            }
        }
    }

    /// A process that was killed, or still runs, has also been idle since its last command, for as
    /// long as it was sampled. That is how a hang on the host shows.
    pub(super) fn finish(&mut self, tree: &CallTree, input: &Input, process: ProcessId) {
        self.advance(tree, u64::MAX);
        let status = input.status.as_ref();
        let own_exit = (input.directory.processes.get(&process)).and_then(|entry| entry.exit);
        let has_ended = own_exit.or(status.and_then(|status| status.exit)) == Some(Exit::Code(0));
        let mut in_flight = status.iter().flat_map(|status| &status.commands_in_flight);
        let may_be_busy = self.has_unfinished
            || self.untimed_ns.is_some()
            || input.lacks_its_end()
            || in_flight.any(|entry| entry.process == process);
        let Some((threads, since)) = self.since_last_command() else {
            return;
        };
        // An import ends where the other tool stopped, which says nothing of the process.
        let is_stopped = !has_ended && input.property("imported_from").is_none();
        if is_stopped && !may_be_busy && self.recorded.covers(since.start_ns, since.end_ns) {
            self.add(tree, threads, (since.start_ns, since.end_ns), None);
        }
    }

    /// Returns the last launching threads, and the time after the last command in which they were
    /// sampled.
    fn since_last_command(&self) -> Option<(Threads, Window)> {
        let (threads, start_ns) = self.threads.zip(self.busy_until_ns)?;
        let tids = [threads.next].into_iter().chain(threads.previous);
        let seen_ns = tids.filter_map(|tid| Some(self.host.samples.of(tid).last()?.end_ns));
        let end_ns = seen_ns.max().filter(|&end_ns| end_ns > start_ns)?;
        Some((threads, Window { start_ns, end_ns }))
    }

    /// Returns where the host was for most of the time since the last command. Of a long such time,
    /// `--keep` leaves only the end.
    pub(super) fn last_seen(&self, tree: &CallTree, input: &Input) -> Option<Blame> {
        let ((threads, mut span), mut times) = (self.since_last_command()?, Vec::new());
        if input.kept_from_ns().is_some() {
            let samples = self.host.samples.of(threads.next);
            let mut pairs = samples.windows(2);
            let resumed = pairs.rfind(|pair| pair[1].start_ns > pair[0].end_ns);
            let resumed = resumed.map(|pair| &pair[1]).or(samples.first());
            span.start_ns = (span.start_ns).max(resumed.map_or(0, |sample| sample.start_ns));
        }
        let mut add = |position, ns| times.push((position, ns));
        (self.host).divide(tree, threads, span, (ROOT, u64::MAX), &mut add);
        Blame::most(tree, times.into_iter()).map(|(blame, _)| blame)
    }

    /// Returns the line of the last call that the last launching thread returned from.
    pub(super) fn last_call(&self, tree: &CallTree) -> Option<Blame> {
        let call = self.host.calls.of(self.threads?.next).last()?;
        Blame::most(tree, [(Position::at(call.node), 1)].into_iter()).map(|(blame, _)| blame)
    }
}
