//! The program's named ranges, and the device time of the commands launched inside them.
//!
//! A command belongs to the ranges that were open when its call began, whenever it ran. Each
//! chunk of commands meets only the chunks of ranges that overlap it, so memory stays flat.

use std::cmp::Reverse;

use gprec_format::{CommandKind, Commands, Frame, Kind, Ranges, Scope};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::base::Window;
use crate::input::Input;

#[derive(Clone, Copy, Default)]
struct Totals {
    calls: u128,
    total_ns: u128,
    work: Work,
}

/// The sums over all the ranges of one name.
pub struct RangeRow<'a> {
    pub name: &'a str,
    pub calls: u128,
    pub total_ns: u128,
    /// This is `None` if the trace does not say which thread launched its commands.
    pub work: Option<Work>,
}

/// The device's work that was launched inside some ranges.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub launches: u128,
    pub kernel_ns: u128,
    pub transfer_ns: u128,
}

impl Work {
    fn combine(self, other: Self, with: fn(u128, u128) -> u128) -> Self {
        Self {
            launches: with(self.launches, other.launches),
            kernel_ns: with(self.kernel_ns, other.kernel_ns),
            transfer_ns: with(self.transfer_ns, other.transfer_ns),
        }
    }

    fn plus(self, other: Self) -> Self {
        self.combine(other, u128::wrapping_add)
    }
}

#[derive(Default)]
pub struct RangeSummary {
    by_name: FxHashMap<String, Totals>,
    /// Whether any command has a known caller, and whether any has none.
    has_callers: bool,
    lacks_callers: bool,
}

/// Launch times in order, each with the work of all the launches up to it.
#[derive(Default)]
struct Running(Vec<(u64, Work)>);

impl Running {
    fn push(&mut self, launch_ns: u64, work: Work) {
        let before = self.0.last().map_or(Work::default(), |last| last.1);
        self.0.push((launch_ns, before.plus(work)));
    }

    fn between(&self, start_ns: u64, end_ns: u64) -> Work {
        let before = |time_ns| match self.0.partition_point(|launch| launch.0 < time_ns) {
            0 => Work::default(),
            count => self.0[count - 1].1,
        };
        before(end_ns).combine(before(start_ns), u128::wrapping_sub)
    }
}

impl RangeSummary {
    /// A range or a command counts in the window in which it starts.
    pub(super) fn of(input: &Input, window: Window) -> Self {
        let own_window = input.own(window);
        let count = |frame: &&Frame| Self::of_ranges(input.read(frame), own_window);
        let attribute = |(frame, ranges): (&Frame, Vec<&Frame>)| {
            let ranges = ranges.iter().filter_map(|frame| input.read(frame));
            let commands = input.read(frame).unwrap_or_default();
            Self::of_commands(commands, ranges.collect(), own_window)
        };
        let ranges = input.frames_in(Kind::RANGES, window);
        (ranges.par_iter().map(count))
            .chain(overlaps(input, window).into_par_iter().map(attribute))
            .reduce(Self::default, Self::merge)
    }

    fn of_ranges(chunk: Option<Ranges>, window: Window) -> Self {
        let Ranges { names, rows, .. } = chunk.unwrap_or_default();
        let mut totals = vec![Totals::default(); names.len()];
        for row in rows {
            if row.scope != Scope::Instant && window.contains(row.start_ns) {
                totals[row.name as usize].calls += 1;
                totals[row.name as usize].total_ns += u128::from(row.duration_ns);
            }
        }
        let mut summary = Self::default();
        let used = names
            .into_iter()
            .zip(totals)
            .filter(|(_, totals)| totals.calls != 0);
        used.for_each(|(name, totals)| summary.add(name, totals));
        summary
    }

    fn of_commands(mut commands: Commands, ranges: Vec<Ranges>, window: Window) -> Self {
        let mut summary = Self::default();
        // The launches are keyed by their thread, and all are also under `None`, for the whole
        // process.
        let mut launches = FxHashMap::<Option<u32>, Running>::default();
        commands.rows.retain(|row| window.contains(row.start_ns));
        commands.rows.sort_by_key(|row| row.launch_ns);
        for row in &commands.rows {
            if row.tid == 0 {
                summary.lacks_callers = true;
                continue;
            }
            summary.has_callers = true;
            let mut work = Work::default();
            match commands.operations[row.operation as usize].kind {
                CommandKind::Kernel => {
                    (work.launches, work.kernel_ns) = (1, row.duration_ns.into())
                }
                CommandKind::Batch | CommandKind::Marker => {}
                _ => work.transfer_ns = row.duration_ns.into(),
            }
            for thread in [Some(row.tid), None] {
                launches
                    .entry(thread)
                    .or_default()
                    .push(row.launch_ns, work);
            }
        }

        let mut spans = FxHashMap::<(&str, Option<u32>), Vec<(u64, u64)>>::default();
        for chunk in ranges
            .iter()
            .filter(|chunk| chunk.process == commands.process)
        {
            for row in chunk.rows.iter().filter(|row| row.scope != Scope::Instant) {
                let thread = (row.scope == Scope::Thread).then_some(row.tid);
                let key = (chunk.names[row.name as usize].as_str(), thread);
                spans
                    .entry(key)
                    .or_default()
                    .push((row.start_ns, row.end_ns()));
            }
        }
        for ((name, thread), mut spans) in spans {
            let Some(launches) = launches.get(&thread) else {
                continue;
            };
            // Where ranges of one name overlap, as in a recursion, a command counts once.
            spans.sort_unstable();
            let (mut totals, mut covered_ns) = (Totals::default(), 0);
            for (start_ns, end_ns) in spans {
                let start_ns = start_ns.max(covered_ns);
                covered_ns = end_ns.max(start_ns);
                totals.work = totals.work.plus(launches.between(start_ns, covered_ns));
            }
            if totals.work.launches + totals.work.transfer_ns != 0 {
                summary.add(name.into(), totals);
            }
        }
        summary
    }

    fn add(&mut self, name: String, more: Totals) {
        let totals = self.by_name.entry(name).or_default();
        totals.calls += more.calls;
        totals.total_ns += more.total_ns;
        totals.work = totals.work.plus(more.work);
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        if other.by_name.len() > self.by_name.len() {
            return other.merge(self);
        }
        self.has_callers |= other.has_callers;
        self.lacks_callers |= other.lacks_callers;
        (other.by_name.into_iter()).for_each(|(name, totals)| self.add(name, totals));
        self
    }

    /// Returns a row for each name. Those with the most device time come first.
    pub fn rows(&self) -> Vec<RangeRow<'_>> {
        let knows_work = self.has_callers || !self.lacks_callers;
        let mut names: Vec<_> = self.by_name.iter().collect();
        names.sort_by_key(|&(name, totals)| {
            let device_ns = totals.work.kernel_ns + totals.work.transfer_ns;
            (Reverse((device_ns, totals.total_ns)), name)
        });
        let rows = names.into_iter().map(|(name, totals)| RangeRow {
            name,
            calls: totals.calls,
            total_ns: totals.total_ns,
            work: knows_work.then_some(totals.work),
        });
        rows.collect()
    }
}

/// Returns each chunk of commands that any ranges overlap, with the chunks of those.
fn overlaps<'a>(input: &'a Input, window: Window) -> Vec<(&'a Frame, Vec<&'a Frame>)> {
    let ranges = input.frames_in(Kind::RANGES, Window::ALL);
    let (mut coming, mut open) = (ranges.into_iter().peekable(), Vec::<&Frame>::new());
    let with_ranges = |commands: &'a Frame| {
        let begins_in_time = |frame: &&Frame| frame.start_ns <= commands.end_ns;
        open.extend(std::iter::from_fn(|| coming.next_if(begins_in_time)));
        open.retain(|frame| frame.end_ns >= commands.start_ns);
        let ranges: Vec<_> = open.iter().copied().filter(begins_in_time).collect();
        (!ranges.is_empty()).then_some((commands, ranges))
    };
    let commands = input.frames_in(Kind::COMMANDS, window);
    commands.into_iter().filter_map(with_ranges).collect()
}
