//! Makes commands of what an API's own tracer reports, and joins each with its call.
//!
//! An activity can arrive before that call has returned, so it waits a while for it.

use std::collections::VecDeque;

use gprec_format::{ClockMap, Command, Outcome, Ticks};
use gprec_ring::{ACTIVITY_COMMAND, Activity, Flags, Origin, Resources, Work, WorkKind};
use rustc_hash::FxHashMap;

use super::{CommandLog, Key, Launched};
use crate::clock::Fault;
use crate::sink::Sink;
use crate::vocabulary::Vocabulary;

/// An activity comes within this many later origins of its own.
const REMEMBERED_ORIGINS: usize = 1 << 17;

/// The correlations of commands that have no call count from here, above those of any call.
const WITHOUT_CALL: u64 = 1 << 48;

const PATIENCE_NS: u64 = 1_000_000_000;
const RETRY_PERIOD_NS: u64 = 20_000_000;

/// Readings of the two clocks: how many are kept, and the least time between two, which keeps
/// their jitter out of the rate.
const MAX_READINGS: usize = 1 << 16;
const READING_PERIOD_NS: u64 = 10_000_000;

/// A tracer's clock that gains or loses more than this share has been set.
const MAX_DRIFT: f64 = 0.01;

/// A command that is further than this outside its bounds has nonsense for times.
const SLACK_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
struct Caller {
    function: u16,
    flags: Flags,
    tid: u32,
    correlation: u64,
    launch_ns: u64,
}

#[derive(Default)]
pub(super) struct Activities {
    /// This generation and the one before. `None` is a call from outside the windows.
    origins: [FxHashMap<u64, Option<Caller>>; 2],
    /// Each with the time at which it stops waiting.
    waiting: Vec<(Activity, u64)>,
    next_retry_ns: u64,
    without_call: u64,
    /// The tracer's time and the host's, both rising.
    readings: VecDeque<(u64, u64)>,
    /// The rows of the current chunk that have times to be placed.
    unplaced: Vec<usize>,
}

impl Activities {
    fn remember(&mut self, command: u64, caller: Option<Caller>) {
        if self.origins[0].len() == REMEMBERED_ORIGINS {
            self.origins.swap(0, 1);
            self.origins[0].clear();
        }
        self.origins[0].insert(command, caller);
    }

    /// The line between the readings on either side of a time, so that commands keep their order.
    fn map_at(&self, tracer_ns: u64) -> Option<ClockMap> {
        let after = self.readings.partition_point(|it| it.0 <= tracer_ns);
        let &(tick, host_ns) = self.readings.get(after.saturating_sub(1))?;
        let next = self.readings.get(after).filter(|_| after != 0);
        let rate = next.map_or(1.0, |it| (it.1 - host_ns) as f64 / (it.0 - tick) as f64);
        let is_steady = (rate - 1.0).abs() < MAX_DRIFT;
        Some(ClockMap {
            tick,
            host_ns,
            tick_ns: 1.0,
            host_ns_per_tick: if is_steady { rate } else { 1.0 },
        })
    }

    /// Times the rows added since the last call, and appends the maps that it used. Returns the
    /// rows that it had to leave untimed.
    pub(super) fn place(
        &mut self,
        rows: &mut [Command],
        maps: &mut Vec<ClockMap>,
        now_ns: u64,
    ) -> Vec<(usize, Fault)> {
        let mut faults = Vec::new();
        for index in std::mem::take(&mut self.unplaced) {
            let row = &mut rows[index];
            let map = self.map_at(row.ticks.start).ok_or(Fault::Absurd);
            match map.and_then(|map| place(row, &map, now_ns).map(|()| map)) {
                Ok(map) => {
                    let known = maps.iter().rposition(|it| *it == map);
                    row.clock = known.unwrap_or(maps.len()) as u32;
                    maps.extend(known.is_none().then_some(map));
                }
                Err(fault) => {
                    row.outcome = Outcome::BadTimestamps;
                    faults.push((index, fault));
                }
            }
        }
        faults
    }
}

fn place(row: &mut Command, map: &ClockMap, now_ns: u64) -> Result<(), Fault> {
    let Ticks { start, end, .. } = row.ticks;
    if start == 0 || end == 0 {
        return Err(Fault::Zero);
    }
    let duration_ns = end.checked_sub(start).ok_or(Fault::Reversed)?;
    let start_ns = map.to_host(start);
    if start_ns.saturating_add(duration_ns) > now_ns + SLACK_NS
        || start_ns + SLACK_NS < row.launch_ns
    {
        return Err(Fault::Absurd);
    }
    // No thread is known where no call is, and the launch is then taken to be the start.
    if row.tid == 0 {
        row.launch_ns = start_ns;
    }
    row.ticks.queued = map.to_device(row.launch_ns);
    row.ticks.submitted = row.ticks.queued;
    (row.start_ns, row.duration_ns) = (start_ns.max(row.launch_ns), duration_ns);
    row.outcome = Outcome::Timed;
    Ok(())
}

pub(super) fn properties(used: Resources) -> impl Iterator<Item = (String, i64)> {
    let of_a_kernel = [
        ("registers_per_thread", used.registers.into()),
        ("static_shared_bytes", used.static_shared_bytes.into()),
        ("dynamic_shared_bytes", used.dynamic_shared_bytes.into()),
        ("local_bytes_per_thread", used.local_bytes.into()),
    ];
    (of_a_kernel.into_iter().filter(move |_| used.registers != 0))
        .chain(used.in_graph.then_some(("in_graph", 1)))
        .map(|(name, value)| (name.into(), value))
}

impl CommandLog {
    pub(crate) fn read_clocks(&mut self, tracer_ns: u64, host_ns: u64) {
        let readings = &mut self.activities.readings;
        match readings.back() {
            Some(last) if host_ns < last.1 + READING_PERIOD_NS => return,
            // The tracer's clock has been set back.
            Some(last) if tracer_ns <= last.0 => readings.clear(),
            _ if readings.len() == MAX_READINGS => _ = readings.pop_front(),
            _ => {}
        }
        readings.push_back((tracer_ns, host_ns));
    }

    /// `correlation` is `None` for a call from outside the recording's windows.
    pub(crate) fn originated(
        &mut self,
        origin: &Origin,
        tid: u32,
        correlation: Option<u64>,
        sink: &Sink,
    ) {
        let caller = correlation.map(|correlation| Caller {
            function: origin.call.function,
            flags: Flags::default(),
            tid,
            correlation,
            launch_ns: sink.timebase.time_ns(origin.call.start),
        });
        self.activities.remember(origin.command, caller);
    }

    /// Takes note of a launch from outside the recording's windows.
    pub(crate) fn ignore(&mut self, command: u64) {
        if command & ACTIVITY_COMMAND != 0 {
            self.activities.remember(command, None);
        }
    }

    pub(crate) fn reported(&mut self, activity: &Activity, names: &Vocabulary, sink: &mut Sink) {
        if !self.add_activity(activity, false, names, sink) {
            let deadline_ns = sink.timebase.now_ns() + PATIENCE_NS;
            self.activities.waiting.push((*activity, deadline_ns));
        }
    }

    /// Tries again those that wait. `is_last` makes all of them stop waiting.
    pub(crate) fn retry_activities(&mut self, is_last: bool, names: &Vocabulary, sink: &mut Sink) {
        let now_ns = sink.timebase.now_ns();
        if is_last || now_ns >= self.activities.next_retry_ns {
            self.activities.next_retry_ns = now_ns + RETRY_PERIOD_NS;
            let mut waiting = std::mem::take(&mut self.activities.waiting);
            waiting.retain(|(activity, deadline_ns)| {
                !self.add_activity(activity, is_last || now_ns > *deadline_ns, names, sink)
            });
            self.activities.waiting = waiting;
        }
    }

    /// Returns false if it lacks its call or a name, and may still wait for them.
    fn add_activity(
        &mut self,
        activity: &Activity,
        is_overdue: bool,
        names: &Vocabulary,
        sink: &mut Sink,
    ) -> bool {
        let is_named = self.queues.contains_key(&activity.queue)
            && (activity.kernel == 0 || self.kernels.contains_key(&activity.kernel));
        if !is_named && !is_overdue {
            return false;
        }
        let caller = match self.take_caller(activity) {
            Some(caller) => caller,
            None if activity.command != 0 && !is_overdue => return false,
            None => self.unknown_caller(activity, sink),
        };
        let Some(caller) = caller else {
            return true;
        };
        let local_size = activity.group_size.map(u64::from);
        let work = Work {
            flags: caller.flags,
            kernel: activity.kernel,
            global_size: [0, 1, 2].map(|it| u64::from(activity.groups[it]) * local_size[it]),
            local_size,
            ..Work::new(activity.kind, 0)
        };
        let launched = Launched {
            key: Key {
                function: caller.function,
                queue: activity.queue,
                work,
                resources: activity.resources,
            },
            tid: caller.tid,
            correlation: caller.correlation,
            launch_ns: caller.launch_ns,
            returned_ns: caller.launch_ns,
            bytes: activity.bytes,
        };
        let ticks = Ticks {
            start: activity.start,
            end: activity.end,
            ..Ticks::default()
        };
        let row = self.add_row(&launched, Outcome::Unfinished, ticks, names, sink);
        if activity.end != 0 {
            self.activities.unplaced.push(row);
        }
        true
    }

    fn take_caller(&mut self, activity: &Activity) -> Option<Option<Caller>> {
        if activity.kind == WorkKind::Kernel
            && activity.command & ACTIVITY_COMMAND != 0
            && let Some(launched) = self.launched.remove(activity.command)
        {
            return Some(Some(Caller {
                function: launched.key.function,
                flags: launched.key.work.flags,
                tid: launched.tid,
                correlation: launched.correlation,
                launch_ns: launched.launch_ns,
            }));
        }
        let mut origins = self.activities.origins.iter();
        origins.find_map(|it| it.get(&activity.command)).copied()
    }

    /// Such a command belongs to the window in which it started.
    fn unknown_caller(&mut self, activity: &Activity, sink: &Sink) -> Option<Caller> {
        let now_ns = sink.timebase.now_ns();
        let map = self.activities.map_at(activity.start);
        let launch_ns = map.map_or(now_ns, |map| map.to_host(activity.start).min(now_ns));
        self.activities.without_call += 1;
        sink.windows.contain(launch_ns).then_some(Caller {
            function: activity.function,
            flags: Flags::default(),
            tid: 0,
            correlation: WITHOUT_CALL + self.activities.without_call,
            launch_ns,
        })
    }
}
