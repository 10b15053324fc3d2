//! Where the threads of one process were, at any time.
//!
//! A thread inside a call is at that call's stack. Between two calls it is where its samples show
//! it. Without samples, a short time goes to the later call, since the thread was preparing it, and
//! of a longer one we know only the two calls that it lies between.

use rustc_hash::FxHashMap;

use super::{CallTree, Node, ROOT};
use crate::base::Window;

/// Longer work between two calls is more than the cost of making the second. Python is sampled once
/// it has been quiet for the longer of these times.
const BRIEF_NS: u64 = 200_000;
const BRIEF_IN_PYTHON_NS: u64 = 2_000_000;

/// A thread keeps no more calls or samples than this for a gap that has not ended.
const MAX_VISITS: usize = 1 << 18;

/// A time that a thread spent at one stack.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    pub start_ns: u64,
    pub end_ns: u64,
    pub tid: u32,
    pub node: Node,
}

/// A thread was at `node`, or else on its way there from the stack `since`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Position {
    pub node: Node,
    pub since: Option<Node>,
}

impl Position {
    pub(super) fn at(node: Node) -> Self {
        Self { node, since: None }
    }
}

/// Each thread's visits, by start.
#[derive(Default)]
pub(super) struct Visits(FxHashMap<u32, Vec<Visit>>);

impl Visits {
    /// Call `sort` before the next question.
    pub(super) fn extend(&mut self, visits: &[Visit]) {
        for same in visits.chunk_by(|one, next| one.tid == next.tid) {
            self.0.entry(same[0].tid).or_default().extend(same);
        }
    }

    fn sort(&mut self) {
        for visits in self.0.values_mut() {
            visits.sort_by_key(|visit| (visit.start_ns, visit.end_ns));
        }
    }

    fn forget_before(&mut self, time_ns: u64) {
        for visits in self.0.values_mut() {
            let begun = visits.partition_point(|visit| visit.start_ns <= time_ns);
            let excess = visits.len().saturating_sub(MAX_VISITS);
            visits.drain(..begun.saturating_sub(1).max(excess));
        }
    }

    /// Returns a thread that began a visit at this very time.
    pub(super) fn thread_at(&self, time_ns: u64) -> Option<u32> {
        let begins =
            |visits: &[Visit]| visits.binary_search_by_key(&time_ns, |visit| visit.start_ns);
        (self
            .0
            .iter()
            .filter(|(_, visits)| begins(visits).is_ok())
            .map(|(&tid, _)| tid))
        .min()
    }

    pub(super) fn of(&self, tid: u32) -> &[Visit] {
        self.0.get(&tid).map_or(&[], Vec::as_slice)
    }
}

/// Its times are on the trace's own clock.
#[derive(Default)]
pub(super) struct Host {
    pub calls: Visits,
    pub samples: Visits,
}

/// The threads that can have kept a device waiting.
#[derive(Clone, Copy)]
pub(super) struct Threads {
    /// The one that launched the next command.
    pub next: u32,
    /// The one that launched the last, if that is another. PyTorch hands over in this way.
    pub previous: Option<u32>,
}

/// Returns the samples from the last that began by the start of `span`.
fn samples_in(samples: &[Visit], span: Window) -> &[Visit] {
    let begun = |time_ns: u64| samples.partition_point(|sample| sample.start_ns <= time_ns);
    &samples[begun(span.start_ns).saturating_sub(1)..begun(span.end_ns - 1)]
}

impl Host {
    pub(super) fn sort(&mut self) {
        self.calls.sort();
        self.samples.sort();
    }

    pub(super) fn forget_before(&mut self, time_ns: u64) {
        self.calls.forget_before(time_ns);
        self.samples.forget_before(time_ns);
    }

    /// Divides `span` among the positions of a thread, which reached `goal` at `goal_ns`.
    pub(super) fn divide(
        &self,
        tree: &CallTree,
        threads: Threads,
        span: Window,
        (goal, goal_ns): (Node, u64),
        add: &mut impl FnMut(Position, u64),
    ) {
        let calls = self.calls.of(threads.next);
        let mut begun = calls.partition_point(|call| call.start_ns <= span.start_ns);
        let mut now_ns = span.start_ns;
        while now_ns < span.end_ns {
            let last = calls[..begun].last();
            if let Some(call) = last.filter(|call| call.end_ns > now_ns) {
                let until_ns = call.end_ns.min(span.end_ns);
                add(Position::at(call.node), until_ns - now_ns);
                now_ns = until_ns;
            }
            let next = calls.get(begun).filter(|call| call.start_ns <= goal_ns);
            let (node, next_ns) = next.map_or((goal, goal_ns), |call| (call.node, call.start_ns));
            let quiet = Window {
                start_ns: now_ns,
                end_ns: next.map_or(span.end_ns, |_| next_ns.min(span.end_ns)),
            };
            if quiet.start_ns < quiet.end_ns {
                let last = self.latest(last, threads.previous, quiet.start_ns);
                let unseen_ns = self.sampled(threads, quiet, last, add);
                if unseen_ns > 0 {
                    add(between(tree, last, node, next_ns), unseen_ns);
                }
                now_ns = quiet.end_ns;
            }
            begun = (begun + 1).min(calls.len());
        }
    }

    /// Returns the later of `own` and the last call that another thread began by `time_ns`.
    fn latest<'a>(
        &'a self,
        own: Option<&'a Visit>,
        other: Option<u32>,
        time_ns: u64,
    ) -> Option<&'a Visit> {
        let calls = other.map_or(&[][..], |tid| self.calls.of(tid));
        let theirs = calls[..calls.partition_point(|call| call.start_ns <= time_ns)].last();
        own.into_iter().chain(theirs).max_by_key(|call| call.end_ns)
    }

    /// Gives the samples their parts of a time with no calls, and returns what is left of it.
    fn sampled(
        &self,
        threads: Threads,
        quiet: Window,
        last_call: Option<&Visit>,
        add: &mut impl FnMut(Position, u64),
    ) -> u64 {
        let quiet_since_ns = last_call.map_or(0, |call| call.end_ns);
        let mut tids = [threads.next].into_iter().chain(threads.previous);
        let samples = tids.find_map(|tid| {
            let samples = samples_in(self.samples.of(tid), quiet);
            (samples.last()?.end_ns > quiet_since_ns).then_some(samples)
        });
        let samples = samples.unwrap_or_default();
        let (mut left_ns, mut now_ns) = (quiet.end_ns - quiet.start_ns, quiet.start_ns);
        for (at, sample) in samples.iter().enumerate() {
            // The last sample also stands for the time in which the next was not yet due.
            let due_ns = sample.end_ns + 2 * (sample.end_ns - sample.start_ns);
            let is_last = at + 1 == samples.len() && quiet.end_ns <= due_ns;
            let end_ns = if is_last { quiet.end_ns } else { sample.end_ns };
            let (start_ns, end_ns) = quiet.clip(sample.start_ns.max(now_ns), end_ns);
            if start_ns < end_ns {
                add(Position::at(sample.node), end_ns - start_ns);
                (left_ns, now_ns) = (left_ns - (end_ns - start_ns), end_ns);
            }
        }
        left_ns
    }
}

/// Returns the position of a thread that left the call `last`, and reached `node` at `next_ns`.
fn between(tree: &CallTree, last: Option<&Visit>, node: Node, next_ns: u64) -> Position {
    let brief_ns = match tree.has_python(node) {
        true => BRIEF_IN_PYTHON_NS,
        false => BRIEF_NS,
    };
    let is_far = |call: &&Visit| next_ns.saturating_sub(call.end_ns) >= brief_ns;
    let since = last.filter(is_far).map(|call| call.node);
    let Some(since) = since.filter(|&since| since != ROOT) else {
        return Position::at(node);
    };
    // Two calls through one helper of the user's have the same line, so its callers tell more.
    let own = |node: Node| tree.ancestry(node).filter(|&at| tree.site(at).is_user);
    let mut pairs = own(since).zip(own(node)).enumerate();
    let differ = pairs.find(|&(_, (from, to))| tree.site_index(from) != tree.site_index(to));
    let callers = differ.filter(|&(depth, _)| depth > 0);
    let (since, node) = callers.map_or((since, node), |(_, callers)| callers);
    Position {
        node,
        since: Some(since),
    }
}
