//! Folds the chunks of one trace into mergeable tallies, in parallel.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use gprec_format::{Call, Command, DeviceId, Frame, Function, Kind, Operation, Outcome, Picked};
use rayon::prelude::*;

use super::busy::{Interval, Run, Sweep};
use super::ranks::Share;
use super::short_calls::ShortCalls;
use super::tally::{CommandKey, FunctionKey, Tallies};
use crate::base::{MARKS, Window};
use crate::input::Input;

#[derive(Default)]
pub(super) struct Totals {
    pub functions: Tallies<FunctionKey>,
    /// The commands' tallies, keyed by the rank of their process.
    commands: BTreeMap<Option<u32>, Tallies<CommandKey>>,
    pub busy_ns: BTreeMap<DeviceId, u64>,
    /// Each device's span, from its first start to its last end.
    pub spans: BTreeMap<DeviceId, Interval>,
}

/// The calls of a chunk that start in the window.
struct CallChunk {
    functions: Vec<Function>,
    short: Option<ShortCalls>,
    /// The function and the duration of each call that `short` has not counted.
    others: Vec<(u32, u64)>,
}

/// What the tallies need of a command.
struct CommandRow {
    operation: u32,
    outcome: Outcome,
    start_ns: u64,
    duration_ns: u64,
    bytes: u64,
}

fn read_calls(input: &Input, frame: &Frame, window: Window) -> Option<CallChunk> {
    let is_inside = window.contains(frame.start_ns) && window.contains(frame.end_ns);
    let mut short = (is_inside && frame.rows >= ShortCalls::MIN_ROWS).then(ShortCalls::new);
    let mut others = Vec::with_capacity(frame.rows as usize);
    let mut keep = |call: Call| others.push((call.function, call.duration_ns));
    let picked = match &mut short {
        Some(short) => input.trace.pick_calls(frame, |call| {
            if !short.count(call.function, call.duration_ns) {
                keep(call);
            }
        }),
        None => input.trace.pick_calls(frame, |call| {
            if window.contains(call.start_ns) {
                keep(call);
            }
        }),
    };
    Some(CallChunk {
        functions: input.account(frame, picked)?.entries,
        short,
        others,
    })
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
        for (device, busy_ns) in other.busy_ns {
            *self.busy_ns.entry(device).or_default() += busy_ns;
        }
        self
    }

    /// Returns the commands of all ranks together, each tally with its ranks' shares.
    pub(super) fn take_commands(&mut self) -> Tallies<CommandKey> {
        let mut all = Tallies::default();
        for (rank, mut own) in std::mem::take(&mut self.commands) {
            for tally in own.tallies.iter_mut().filter(|tally| tally.calls() > 0) {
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

    fn add_calls(&mut self, calls: CallChunk) {
        let slots = calls.functions.into_iter().map(|function| {
            let slot = self.functions.slot(FunctionKey {
                name: function.name,
                api: function.api,
                device_type: function.backend,
            });
            self.functions.tallies[slot].lacks_results |= function.result.is_none();
            (slot, function.failed, function.result_name)
        });
        let mut slots: Vec<(usize, bool, Option<String>)> = slots.collect();
        for (function, duration_ns) in calls.others {
            let (slot, failed, result) = &mut slots[function as usize];
            let tally = &mut self.functions.tallies[*slot];
            tally.durations.add(duration_ns);
            if *failed {
                tally.fail(1, duration_ns.into(), result.take());
            }
        }
        let Some(short) = calls.short else { return };
        short.drain(slots.len(), |function, line| {
            let (slot, failed, result) = &mut slots[function];
            let tally = &mut self.functions.tallies[*slot];
            tally.durations.add_line(line);
            if *failed {
                tally.fail(line.count(), line.total(), result.take());
            }
        });
    }
}

impl Tallies<CommandKey> {
    /// Counts the marked launches. This is a pass of its own, which a chunk with no marks is
    /// spared.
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
                    .filter(|row| window.contains(row.start_ns));
                for slot in rows.filter_map(|row| slots[row.operation as usize]) {
                    self.tallies[slot].marked[index] += 1;
                }
            }
        }
    }

    /// Returns when each queue was busy.
    fn add_commands(
        &mut self,
        commands: Picked<Operation, CommandRow>,
        window: Window,
    ) -> Vec<Run> {
        self.add_marks(&commands, window);
        let (mut runs, run_of) = Run::for_queues(&commands.entries, commands.rows.len());
        let slots = commands
            .entries
            .into_iter()
            .map(|operation| self.slot(operation.into()));
        let slots: Vec<(usize, usize)> = slots.zip(run_of).collect();
        for command in &commands.rows {
            let (slot, run) = slots[command.operation as usize];
            if let Some(run) = runs.get_mut(run) {
                run.push(window.clip(command.start_ns, command.start_ns + command.duration_ns));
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
        runs.iter_mut().for_each(Run::sort);
        runs
    }
}

/// A record counts in the window in which it starts; busy time is cut at the window's edges.
pub(super) fn fold(input: &Input, window: Window) -> Totals {
    let commands = input.frames_in(Kind::COMMANDS, window);
    let calls = input.frames_in(Kind::CALLS, window).into_iter().enumerate();
    let mut chunks = Vec::from_iter(commands.iter().copied().enumerate().chain(calls));
    // Time is about the order of the file too, so each of its pages is mapped once.
    chunks.sort_by_key(|(_, frame)| frame.start_ns);
    let window = input.own(window);
    let sweep = Mutex::new(Sweep::new(&commands));
    // Workers take chunks in order, where rayon's halving would leave the watermark far behind.
    let next = AtomicUsize::new(0);
    let work = |_| {
        let mut totals = Totals::default();
        while let Some(&(index, frame)) = chunks.get(next.fetch_add(1, Ordering::Relaxed)) {
            if frame.kind == Kind::COMMANDS {
                let runs = read_commands(input, frame).map(|chunk| {
                    let tallies = totals.commands.entry(input.directory.rank(chunk.process));
                    tallies.or_default().add_commands(chunk, window)
                });
                let runs = runs.unwrap_or_default();
                let batches = sweep.lock().expect("no worker panics").add(index, runs);
                for batch in batches {
                    batch.measure(&mut totals.busy_ns);
                }
            } else if let Some(chunk) = read_calls(input, frame, window) {
                totals.add_calls(chunk);
            }
        }
        totals
    };
    let workers = (0..rayon::current_num_threads()).into_par_iter();
    let mut totals = workers.map(work).reduce(Totals::default, Totals::merge);

    let in_flight = input
        .status
        .iter()
        .flat_map(|status| &status.commands_in_flight);
    for entry in in_flight.filter(|entry| !entry.written && window.contains(entry.launch_ns)) {
        let tallies = totals.commands.entry(input.directory.rank(entry.process));
        let tally = tallies.or_default().tally(entry.operation.clone().into());
        *tally.untimed.entry(Outcome::Unfinished).or_default() += u128::from(entry.count);
    }
    totals.spans = sweep.into_inner().expect("no worker panics").into_spans();
    totals
}
