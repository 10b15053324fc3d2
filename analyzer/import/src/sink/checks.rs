//! Finds the times that cannot be true, and the launches whose kernels a file lacks.
//!
//! Each test here holds even if the device's clock is offset from the host's, as it often is in
//! other tools' files: it compares durations, or two times of the same clock.

use gprec_format::{Api, CommandKind, MAX_TIME_NS};
use rustc_hash::{FxHashMap, FxHashSet};

use super::capture::{Capture, Clock, HostCall, Span, Work};
use super::vocabulary::Purpose;

const HOUR_NS: u64 = 3_600_000_000_000;

/// No capture has an event this far from its median one.
const MAX_DISTANCE_NS: u64 = 30 * 24 * HOUR_NS;

/// What rounding, and the conversion of a device's clock, can add to a time.
pub(super) const SLACK_NS: u64 = 1_000_000;

/// A queue was still running as the capture ended if its work reaches into this last part of it.
const LAST_PARTS: u64 = 20;

/// What the calls of a capture say of its work.
pub(super) struct Checks<'a> {
    capture: &'a Capture,
    /// The purpose of each text, as the name of a function.
    purposes: Vec<Purpose>,
    calls: FxHashMap<u64, &'a HostCall>,
    /// The times that can be true.
    plausible: Span,
}

/// The calls that launched kernels of which there is no record, each list by time.
#[derive(Default)]
pub(super) struct Missing {
    pub lost: Vec<usize>,
    /// These were still queued as the capture ended.
    pub queued: Vec<usize>,
}

fn spans(capture: &Capture) -> impl Iterator<Item = Span> {
    let work = capture.work.iter().filter_map(|work| work.span);
    work.chain(host_spans(capture))
}

fn host_spans(capture: &Capture) -> impl Iterator<Item = Span> {
    (capture.calls.iter().map(|call| call.span))
        .chain(capture.markers.iter().map(|marker| marker.span))
        .chain(capture.lifetime)
}

pub(super) fn holds([first, last]: Span, [start, end]: Span) -> bool {
    first <= start && start <= end && end <= last
}

fn plausible(capture: &Capture) -> Span {
    let starts = || {
        let sound = spans(capture).filter(|&span| holds([1, MAX_TIME_NS], span));
        sound.map(|[start, _]| start)
    };
    let events = capture.work.len() + capture.calls.len() + capture.markers.len();
    let mut sample = Vec::from_iter(starts().step_by(1 + events / 1000));
    sample.sort_unstable();
    let median = sample.get(sample.len().saturating_sub(1) / 2);
    let median = median.copied().unwrap_or(0);
    // A time that is missing is written as 0. That is a true time only in a file whose times were
    // moved to begin there.
    let begins_at_0 = !matches!(capture.clock, Clock::Boot(_))
        && starts().min().is_none_or(|least| least <= HOUR_NS);
    [
        (median.saturating_sub(MAX_DISTANCE_NS)).max(u64::from(!begins_at_0)),
        (median + MAX_DISTANCE_NS).min(MAX_TIME_NS),
    ]
}

impl<'a> Checks<'a> {
    pub(super) fn new(capture: &'a Capture) -> Self {
        let plausible = plausible(capture);
        let calls = capture.calls.iter();
        let calls = calls.filter(|call| call.cause.correlation != 0 && holds(plausible, call.span));
        Self {
            capture,
            purposes: capture.texts.iter().map(Purpose::of).collect(),
            calls: calls.map(|call| (call.cause.correlation, call)).collect(),
            plausible,
        }
    }

    fn purpose(&self, call: &HostCall) -> Purpose {
        self.purposes[call.name as usize]
    }

    fn call_of(&self, work: &Work) -> Option<&'a HostCall> {
        self.calls.get(&work.cause.correlation).copied()
    }

    /// Returns the work whose times are plausible, each with its index.
    fn timed_work(&self) -> impl Iterator<Item = (usize, &'a Work, Span)> {
        let (work, plausible) = (self.capture.work.iter().enumerate(), self.plausible);
        let timed = work.filter_map(|(at, work)| Some((at, work, work.span?)));
        timed.filter(move |&(.., span)| holds(plausible, span))
    }

    /// Returns the span from the first time that can be true to the last, if there is any.
    pub(super) fn extent(&self, overlong: &FxHashSet<usize>) -> Option<Span> {
        let work = self.timed_work().filter(|(at, ..)| !overlong.contains(at));
        let host = host_spans(self.capture).filter(|&span| holds(self.plausible, span));
        (work.map(|(.., span)| span).chain(host))
            .reduce(|all, span| [all[0].min(span[0]), all[1].max(span[1])])
    }

    /// Returns the indices of the work that claims to have lasted longer than it can have.
    pub(super) fn overlong(&self) -> FxHashSet<usize> {
        let mut found = FxHashSet::default();
        if !self.capture.is_merged {
            self.outlast_a_wait(&mut found);
            self.outlast_their_successors(&mut found);
        }
        found
    }

    /// A command fits between its launch and the return of the next wait for its device. A call does
    /// not name its device, so this needs a process that has only one.
    fn outlast_a_wait(&self, found: &mut FxHashSet<usize>) {
        let is_wait = |call: &&HostCall| {
            self.purpose(call) == Purpose::DeviceWait
                && call.result.unwrap_or(0) == 0
                && holds(self.plausible, call.span)
        };
        let waits = self.capture.calls.iter().filter(is_wait);
        let mut waits = Vec::from_iter(waits.map(|call| call.span));
        if waits.is_empty() || self.capture.devices.len() != 1 {
            return;
        }
        waits.sort_unstable();
        for (at, work, [start, end]) in self.timed_work() {
            let Some(launch) = self.call_of(work) else {
                continue;
            };
            let next = waits.get(waits.partition_point(|wait| wait[0] < launch.span[1]));
            let room = next.map(|wait| wait[1] - launch.span[0]);
            if room.is_some_and(|room| end - start > room + room / 50 + SLACK_NS) {
                found.insert(at);
            }
        }
    }

    /// A CUDA stream's command can overlap the start of the next, but not outlast the next two. The
    /// queues of other APIs' files can each stand for several streams.
    fn outlast_their_successors(&self, found: &mut FxHashSet<usize>) {
        let capture = self.capture;
        let in_line = self.timed_work().filter_map(|(at, work, span)| {
            let shape = capture.shape_of(work);
            let queue = (shape.device, shape.queue);
            let is_in_line = !shape.settings.in_graph
                && shape.kind != CommandKind::Batch
                && capture.devices.get(&shape.device)?.api == Api::Cuda
                && capture.queues.get(&queue).is_none_or(|own| own.in_order)
                // Without its call, nothing says that it is not a graph's.
                && self.call_of(work).is_some();
            is_in_line.then_some((queue, span, at))
        });
        let mut in_line = Vec::from_iter(in_line);
        in_line.sort_unstable();
        for three in in_line.windows(3) {
            let (queue, [_, end], at) = three[0];
            if (three[1..].iter()).all(|next| next.0 == queue && next.1[1] + SLACK_NS < end) {
                found.insert(at);
            }
        }
    }

    /// Returns the times in which some stream was being captured into a graph, in order.
    pub(super) fn graph_captures(&self) -> Vec<Span> {
        let edges = self
            .capture
            .calls
            .iter()
            .filter_map(|call| match self.purpose(call) {
                Purpose::BeginCapture => Some((call.span[0], true)),
                Purpose::EndCapture => Some((call.span[1], false)),
                _ => None,
            });
        let mut edges = Vec::from_iter(edges);
        edges.sort_unstable();
        let (mut spans, mut depth) = (Vec::<Span>::new(), 0_u32);
        for (time, begins) in edges {
            match (begins, depth, spans.last_mut()) {
                (true, 0, _) => spans.push([time, u64::MAX]),
                (false, 1, Some(open)) => open[1] = time,
                // The tool was turned on in the middle of one.
                (false, 0, None) => spans.push([0, time]),
                _ => {}
            }
            depth = depth.saturating_add_signed(if begins { 1 } else { -1 });
        }
        spans
    }

    pub(super) fn missing(&self, extent: Span, graph_captures: &[Span]) -> Missing {
        let capture = self.capture;
        let caused = FxHashSet::from_iter(capture.work.iter().map(|work| work.cause.correlation));
        let lacks_work = |&(_, call): &(usize, &HostCall)| {
            self.purpose(call) == Purpose::Launch
                && call.cause.correlation != 0
                && !caused.contains(&call.cause.correlation)
                && call.result.unwrap_or(0) == 0
                && holds(extent, call.span)
                && !is_within(graph_captures, call.span[0])
        };
        let mut launches = Vec::from_iter(capture.calls.iter().enumerate().filter(lacks_work));
        if launches.is_empty() {
            return Missing::default();
        }

        // Of a runtime's call and the driver's call within it, the kernel may name either.
        let place = |call: &HostCall| (call.cause.tid, call.span[0], !call.span[1]);
        let nests = |outer: &HostCall, inner: &HostCall| {
            outer.cause.tid == inner.cause.tid
                && holds(outer.span, inner.span)
                && inner.span[0] < outer.span[1]
                && outer.name != inner.name
        };
        let fruitful = caused.iter().filter_map(|id| self.calls.get(id).copied());
        let mut fruitful = Vec::from_iter(fruitful);
        fruitful.sort_unstable_by_key(|call| place(call));
        launches.retain(|(_, launch)| {
            let next = fruitful.partition_point(|call| place(call) < place(launch));
            let mut near = fruitful.iter().skip(next.saturating_sub(1)).take(2);
            !near.any(|call| nests(call, launch) || nests(launch, call))
        });
        launches.sort_unstable_by_key(|(_, call)| place(call));
        launches.dedup_by(|inner, outer| nests(outer.1, inner.1));
        launches.sort_unstable_by_key(|(_, call)| call.span);

        // A kernel that names no call can be that of any launch.
        let is_orphan = |work: &&Work| {
            work.cause.correlation == 0 && capture.shape_of(work).kind == CommandKind::Kernel
        };
        let orphans = capture.work.iter().filter(is_orphan).count();
        let backlog = self.start_of_the_backlog(extent).unwrap_or(u64::MAX);
        let launches = launches.into_iter().skip(orphans).map(|(at, _)| at);
        let (queued, lost) = launches.partition(|&at| capture.calls[at].span[0] >= backlog);
        Missing { lost, queued }
    }

    /// Returns the time from which launches can have been queued behind work that ran to the end.
    fn start_of_the_backlog(&self, [start, end]: Span) -> Option<u64> {
        let mut last = FxHashMap::<(u64, u64), (u64, u64)>::default();
        for (_, work, span) in self.timed_work() {
            let shape = self.capture.shape_of(work);
            let launch = self.call_of(work).map_or(0, |call| call.span[0]);
            let own = last.entry((shape.device, shape.queue)).or_default();
            *own = (own.0.max(span[1]), own.1.max(launch));
        }
        let running = last.into_values();
        let running = running.filter(|&(until, _)| until >= end - (end - start) / LAST_PARTS);
        running.map(|(_, launch)| launch).min()
    }
}

/// Whether a time lies in any of some spans, whose starts and whose ends are in order.
pub(crate) fn is_within(spans: &[Span], time: u64) -> bool {
    let begun = &spans[..spans.partition_point(|span| span[0] <= time)];
    begun.last().is_some_and(|span| time <= span[1])
}
