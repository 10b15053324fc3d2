//! The single calls, commands and ranges of a window, each with its line of the user's code.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use gprec_format::tables::StackSample;
use gprec_format::{ProcessId, Scope};

use super::{Activity, Choice, Chosen, OwnerId, Place, read_chosen};
use crate::base::{Name, Names, Role, Selection, Window};
use crate::input::{Inputs, records};
use crate::stacks::{Site, StackIndex, capture_stack};

/// Of a trace's long ranges, no more than so many are read.
const MAX_LONG_RANGES: usize = 20_000;

/// A sample stands for the time before it, so one that is taken this much later can touch a window.
const SAMPLE_REACH_NS: u64 = 1_000_000_000;

/// Each track's slices, by their start.
#[derive(Default)]
pub struct Slices(pub BTreeMap<(OwnerId, Place), Vec<Slice>>);

/// Its times are on the common time base.
pub struct Slice {
    pub activity: Activity,
    pub name: Arc<Name>,
    /// Its queue or its thread.
    pub row: u32,
    /// When the call that caused it began.
    pub launch_ns: u64,
    pub start_ns: u64,
    /// This is `None` for a command that has no times, whose start is then its launch.
    pub duration_ns: Option<u64>,
    pub line: Option<Site>,
    pub operator: Option<String>,
    origin: Option<Origin>,
}

/// What finds a slice's stack.
#[derive(Clone, Copy)]
struct Origin {
    process: ProcessId,
    correlation: u64,
    captured: Option<u32>,
}

impl Slices {
    /// Returns every event that overlaps `window`, or `None` if there are more than `most`.
    pub fn all(
        inputs: &Inputs,
        choice: &Choice,
        window: Window,
        most: usize,
    ) -> Result<Option<Self>> {
        let count = AtomicUsize::new(0);
        let has_room = || count.fetch_add(1, Ordering::Relaxed) < most;
        let traces = read_chosen(inputs, choice, |chosen| {
            let mut slices = Self::default();
            slices.add_work(chosen, window, &has_room)?;
            slices.add_ranges(chosen, window, 0, &has_room)?;
            if let Some(index) = StackIndex::read(chosen.input) {
                slices.add_lines(chosen, &index);
                slices.add_samples(chosen, &index, window, &has_room)?;
            }
            Some(slices.0)
        })?;
        let traces: Option<Vec<_>> = traces.into_iter().collect();
        Ok(traces.map(|traces| Self(traces.into_iter().flatten().collect())))
    }

    /// Returns the ranges that overlap `window` and last at least `least_ns`.
    pub fn ranges(inputs: &Inputs, choice: &Choice, window: Window, least_ns: u64) -> Result<Self> {
        let traces = read_chosen(inputs, choice, |chosen| {
            let mut slices = Self::default();
            let count = AtomicUsize::new(0);
            let has_room = || count.fetch_add(1, Ordering::Relaxed) < MAX_LONG_RANGES;
            slices.add_ranges(chosen, window, least_ns, &has_room);
            slices.0
        })?;
        Ok(Self(traces.into_iter().flatten().collect()))
    }

    fn add_work(
        &mut self,
        chosen: &Chosen,
        window: Window,
        has_room: &impl Fn() -> bool,
    ) -> Option<()> {
        let inputs = std::slice::from_ref(chosen.input);
        let selection = Selection {
            window,
            ..Selection::ALL
        };
        for row in records::commands(inputs, &selection, |command| command.start_ns) {
            let (operation, command, process) = (row.operation(), &row.record, row.shared.process);
            let place = Place::Device(operation.device);
            let activity = Activity::of_command(operation.kind, row.name());
            let Some((owner, activity)) = chosen.owner(process, place).zip(activity) else {
                continue;
            };
            has_room().then_some(())?;
            self.0.entry((owner, place)).or_default().push(Slice {
                activity,
                name: match activity {
                    Activity::Transfer => Name::of_text(operation.kind.name()),
                    _ => Arc::clone(row.name()),
                },
                row: operation.queue.0,
                launch_ns: row.common(command.launch_ns),
                start_ns: row.common(command.start_ns),
                duration_ns: command.is_timed().then_some(command.duration_ns),
                line: None,
                operator: None,
                origin: Some(Origin {
                    process,
                    correlation: command.correlation,
                    captured: capture_stack(operation),
                }),
            });
        }
        if !chosen.has_hosts() {
            return Some(());
        }
        let (roles, names) = (chosen.input.roles(), Names::default());
        for row in records::calls(inputs, window) {
            let (call, function, process) = (&row.record, row.function(), row.shared.process);
            let Some(owner) = chosen.owner(process, Place::Host) else {
                continue;
            };
            has_room().then_some(())?;
            self.0.entry((owner, Place::Host)).or_default().push(Slice {
                activity: match roles.of(&function.name) {
                    Role::Wait => Activity::Wait,
                    _ => Activity::Call,
                },
                name: names.get((function.name.clone(), None)),
                row: call.tid,
                launch_ns: row.common(call.start_ns),
                start_ns: row.common(call.start_ns),
                duration_ns: Some(call.duration_ns),
                line: None,
                operator: None,
                origin: Some(Origin {
                    process,
                    correlation: call.correlation,
                    captured: None,
                }),
            });
        }
        Some(())
    }

    fn add_ranges(
        &mut self,
        chosen: &Chosen,
        window: Window,
        least_ns: u64,
        has_room: &impl Fn() -> bool,
    ) -> Option<()> {
        if !chosen.has_hosts() {
            return Some(());
        }
        let names = Names::default();
        for row in records::ranges(std::slice::from_ref(chosen.input), window) {
            let range = &row.record;
            let is_shown = range.scope != Scope::Instant && range.duration_ns >= least_ns;
            let owner = chosen.owner(row.shared.process, Place::Ranges);
            let Some(owner) = owner.filter(|_| is_shown) else {
                continue;
            };
            has_room().then_some(())?;
            let ranges = self.0.entry((owner, Place::Ranges)).or_default();
            ranges.push(Slice {
                activity: Activity::Range,
                name: names.get((row.name().into(), None)),
                row: range.tid,
                launch_ns: row.common(range.start_ns),
                start_ns: row.common(range.start_ns),
                duration_ns: Some(range.duration_ns),
                line: None,
                operator: None,
                origin: None,
            });
        }
        Some(())
    }

    /// Takes the samples of the main thread and of those that make calls, and joins those at one line.
    fn add_samples(
        &mut self,
        chosen: &Chosen,
        index: &StackIndex,
        window: Window,
        has_room: &impl Fn() -> bool,
    ) -> Option<()> {
        if !chosen.has_hosts() {
            return Some(());
        }
        let input = chosen.input;
        let calls = self.0.iter().filter(|(key, _)| key.1 == Place::Host);
        let callers = BTreeSet::from_iter(calls.flat_map(|(_, calls)| calls).map(|call| call.row));
        let end_ns = window.end_ns.saturating_add(SAMPLE_REACH_NS);
        let unnamed = Name::of_text("");
        for (process, sample) in input.rows::<StackSample>(Window { end_ns, ..window }) {
            let Some(process) = process.filter(|_| !sample.in_call) else {
                continue;
            };
            let end_ns = input.common(sample.time_ns);
            let start_ns = end_ns.saturating_sub(sample.duration_ns);
            let is_shown = window.overlaps(start_ns, end_ns)
                && (callers.contains(&sample.tid)
                    || input.directory.pid(process) == Some(sample.tid));
            let line = index.tree.line(index.node(process, Some(sample.stack)));
            let owner = chosen.owner(process, Place::Samples).filter(|_| is_shown);
            let Some((owner, line)) = owner.zip(line) else {
                continue;
            };
            let samples = self.0.entry((owner, Place::Samples)).or_default();
            if let Some(last) = samples
                .last_mut()
                .filter(|last| last.line.as_ref() == Some(line))
                && let Some(length_ns) = &mut last.duration_ns
                && (last.start_ns..=last.start_ns + *length_ns + sample.duration_ns / 2)
                    .contains(&start_ns)
            {
                *length_ns = (end_ns - last.start_ns).max(*length_ns);
                continue;
            }
            has_room().then_some(())?;
            samples.push(Slice {
                activity: Activity::Sample,
                name: Arc::clone(&unnamed),
                row: sample.tid,
                launch_ns: start_ns,
                start_ns,
                duration_ns: Some(end_ns - start_ns),
                line: Some(line.clone()),
                operator: None,
                origin: None,
            });
        }
        let tracks = self.0.iter_mut().filter(|(key, _)| key.1 == Place::Samples);
        tracks.for_each(|(_, samples)| samples.sort_by_key(|sample| sample.start_ns));
        Some(())
    }

    fn add_lines(&mut self, chosen: &Chosen, index: &StackIndex) {
        let input = chosen.input;
        for slices in self.0.values_mut() {
            let launches = slices.iter().map(|slice| slice.launch_ns);
            let ends = launches.clone().min().into_iter().chain(launches.max());
            let ends = Vec::from_iter(ends.map(|ns| ns - input.source.offset_ns));
            let mut calls = BTreeMap::new();
            for slice in slices {
                let Some(origin) = slice.origin else { continue };
                let calls = (calls.entry(origin.process))
                    .or_insert_with(|| index.calls(input, origin.process, ends.iter().copied()));
                let number = origin.captured.or_else(|| calls.number(origin.correlation));
                let node = index.node(origin.process, number);
                slice.line = index.tree.line(node).cloned();
                slice.operator = index.tree.operators(node).next().map(Into::into);
            }
        }
    }
}
