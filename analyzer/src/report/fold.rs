//! Folds the chunks of one trace into mergeable tallies, in parallel.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use gprec_format::{
    Call, Command, CommandKind, DeviceId, Frame, Function, Kind, Operation, Outcome, Picked,
};
use rayon::prelude::*;

use super::busy::{Busy, Interval, unite};
use super::ranks::Share;
use super::tally::{CommandKey, FunctionKey, Tallies};
use crate::input::Input;
use crate::marks::MARKS;
use crate::selection::Window;

#[derive(Default)]
pub(super) struct Totals {
    pub functions: Tallies<FunctionKey>,
    /// By the rank of their process.
    commands: BTreeMap<Option<u32>, Tallies<CommandKey>>,
}

/// What the tallies need of a call. It has no function if it starts outside the window.
struct CallRow {
    function: Option<u32>,
    duration_ns: u64,
}

/// What the tallies need of a command.
struct CommandRow {
    operation: u32,
    outcome: Outcome,
    start_ns: u64,
    duration_ns: u64,
    bytes: u64,
}

fn read_calls(input: &Input, frame: &Frame, window: Window) -> Option<Picked<Function, CallRow>> {
    let pick = move |call: Call| CallRow {
        function: window.contains(call.start_ns).then_some(call.function),
        duration_ns: call.duration_ns,
    };
    input.account(frame, input.trace.pick_calls(frame, pick))
}

fn read_commands(input: &Input, frame: &Frame) -> Option<Picked<Operation, CommandRow>> {
    let pick = |command: Command| CommandRow {
        operation: command.operation,
        outcome: command.outcome,
        start_ns: command.start_ns,
        duration_ns: command.duration_ns,
        bytes: command.bytes,
    };
    input.account(frame, input.trace.pick_commands(frame, pick))
}

impl Totals {
    fn merge(mut self, other: Self) -> Self {
        self.functions.merge(other.functions);
        for (rank, tallies) in other.commands {
            self.commands.entry(rank).or_default().merge(tallies);
        }
        self
    }

    /// The commands of all ranks together, each tally with its ranks' shares.
    pub(super) fn take_commands(&mut self) -> Tallies<CommandKey> {
        let mut all = Tallies::default();
        for (rank, mut own) in std::mem::take(&mut self.commands) {
            for tally in own.tallies.iter_mut().filter(|it| it.calls() > 0) {
                let (calls, total_ns) = (tally.calls(), tally.durations.total());
                (tally.shares).extend(rank.map(|rank| Share {
                    rank,
                    calls,
                    total_ns,
                }));
            }
            all.merge(own);
        }
        all
    }

    fn add_calls(&mut self, calls: Picked<Function, CallRow>) {
        let slots = calls.entries.into_iter().map(|function| {
            let slot = self.functions.slot(FunctionKey {
                name: function.name,
                api: function.api,
                backend: function.backend,
            });
            (slot, function.failed, function.result_name)
        });
        let mut slots: Vec<(usize, bool, Option<String>)> = slots.collect();
        for call in &calls.rows {
            let Some(function) = call.function else {
                continue;
            };
            let (slot, failed, result) = &mut slots[function as usize];
            let tally = &mut self.functions.tallies[*slot];
            tally.durations.add(call.duration_ns);
            if *failed {
                tally.errors += 1;
                tally.failures.total_ns += u128::from(call.duration_ns);
                tally.failures.results.extend(result.take());
            }
        }
    }
}

impl Tallies<CommandKey> {
    /// A pass of its own, which a chunk with no marks is spared.
    fn add_marks(&mut self, commands: &Picked<Operation, CommandRow>, window: Window) {
        for (index, mark) in MARKS.iter().enumerate() {
            let slots = commands.entries.iter().map(|operation| {
                (mark.is_on(operation)).then(|| self.slot(operation.clone().into()))
            });
            let slots: Vec<Option<usize>> = slots.collect();
            if slots.iter().any(Option::is_some) {
                let rows = commands
                    .rows
                    .iter()
                    .filter(|it| window.contains(it.start_ns));
                for slot in rows.filter_map(|it| slots[it.operation as usize]) {
                    self.tallies[slot].marked[index] += 1;
                }
            }
        }
    }

    /// Returns when each device was busy, in sorted order.
    fn add_commands(
        &mut self,
        commands: Picked<Operation, CommandRow>,
        window: Window,
    ) -> BTreeMap<DeviceId, Vec<Interval>> {
        self.add_marks(&commands, window);
        let queue = |operation: &Operation| (operation.device, operation.queue);
        let mut queues: Vec<_> = commands.entries.iter().map(queue).collect();
        queues.sort_unstable();
        queues.dedup();
        let slots = commands.entries.into_iter().map(|operation| {
            let run = queues.binary_search(&queue(&operation)).ok();
            let run = run.filter(|_| operation.kind != CommandKind::Marker);
            (self.slot(operation.into()), run)
        });
        let slots: Vec<(usize, Option<usize>)> = slots.collect();
        // One queue's commands are mostly in order, and sorted runs only need to be merged.
        let room = commands.rows.len() / queues.len().max(1);
        let mut runs = Vec::from_iter(queues.iter().map(|_| Vec::with_capacity(room)));
        for command in &commands.rows {
            let (slot, run) = slots[command.operation as usize];
            let (start, end) =
                window.clip(command.start_ns, command.start_ns + command.duration_ns);
            if let Some(run) = run.filter(|_| start < end) {
                runs[run].push((start, end));
            }
            if !window.contains(command.start_ns) {
                continue;
            }
            let tally = &mut self.tallies[slot];
            if command.outcome != Outcome::Timed {
                tally.bytes += u128::from(command.bytes);
                *tally.untimed.entry(command.outcome).or_default() += 1;
                continue;
            }
            tally.durations.add(command.duration_ns);
            if command.bytes > 0 {
                tally.bytes += u128::from(command.bytes);
                tally.rated_bytes += u128::from(command.bytes);
                tally.rated_ns += u128::from(command.duration_ns);
            }
        }
        let mut devices = BTreeMap::<DeviceId, Vec<Interval>>::new();
        for ((device, _), run) in queues.into_iter().zip(runs) {
            devices.entry(device).or_default().extend(run);
        }
        devices.values_mut().for_each(unite);
        devices
    }
}

/// The busy time of each device, fed by command chunks that finish in any order.
struct Sweep<'a> {
    frames: &'a [&'a Frame],
    /// Every chunk before this one has been added, so its start is the watermark.
    next: usize,
    added_early: BTreeSet<usize>,
    devices: BTreeMap<DeviceId, Busy>,
}

impl Sweep<'_> {
    fn add(&mut self, chunk: usize, runs: BTreeMap<DeviceId, Vec<Interval>>) {
        self.added_early.insert(chunk);
        while self.added_early.remove(&self.next) {
            self.next += 1;
        }
        let watermark = self
            .frames
            .get(self.next)
            .map_or(u64::MAX, |it| it.start_ns);
        for (device, run) in runs {
            let busy = self.devices.entry(device).or_default();
            busy.add(run);
            busy.advance(watermark);
        }
    }
}

/// A record counts in the window in which it starts; busy time is cut at the window's edges.
pub(super) fn fold(input: &Input, window: Window) -> (Totals, BTreeMap<DeviceId, Busy>) {
    // Only the last status has been read, and damage to any other also makes the file not whole.
    let statuses = input.frames_in(Kind::STATUS, window);
    statuses.par_iter().for_each(|frame| input.verify(frame));

    let commands = input.frames_in(Kind::COMMANDS, window);
    let calls = input.frames_in(Kind::CALLS, window);
    let window = window.seen_from(input.source.offset_ns);
    let sweep = Mutex::new(Sweep {
        frames: &commands,
        next: 0,
        added_early: BTreeSet::new(),
        devices: BTreeMap::new(),
    });
    // Workers take chunks in order, where rayon's halving would leave the watermark far behind.
    let next = AtomicUsize::new(0);
    let work = |_| {
        let mut totals = Totals::default();
        loop {
            let chunk = next.fetch_add(1, Ordering::Relaxed);
            if let Some(frame) = commands.get(chunk) {
                let runs = read_commands(input, frame).map(|chunk| {
                    let tallies = totals.commands.entry(input.directory.rank(chunk.process));
                    tallies.or_default().add_commands(chunk, window)
                });
                let mut sweep = sweep.lock().expect("no worker panics");
                sweep.add(chunk, runs.unwrap_or_default());
            } else if let Some(frame) = calls.get(chunk - commands.len()) {
                if let Some(chunk) = read_calls(input, frame, window) {
                    totals.add_calls(chunk);
                }
            } else {
                return totals;
            }
        }
    };
    let workers = (0..rayon::current_num_threads()).into_par_iter();
    let mut totals = workers.map(work).reduce(Totals::default, Totals::merge);

    let in_flight = input.status.iter().flat_map(|it| &it.commands_in_flight);
    for entry in in_flight.filter(|it| !it.written && window.contains(it.launch_ns)) {
        let tallies = totals.commands.entry(input.directory.rank(entry.process));
        let tally = tallies.or_default().tally(entry.operation.clone().into());
        *tally.untimed.entry(Outcome::Unfinished).or_default() += u128::from(entry.count);
    }
    (
        totals,
        sweep.into_inner().expect("no worker panics").devices,
    )
}
