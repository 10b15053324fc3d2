//! The device time of the commands that were launched inside each name's ranges.
//!
//! A command belongs to the ranges that were open when its call began, whenever it ran: those of
//! its thread and those of its whole process. Each chunk of commands meets only the chunks of ranges
//! that overlap it, so memory stays flat.
//!
//! What an autograd thread launches also belongs to the ranges of the thread that called
//! `backward()`. That is taken to be the thread that ran the forward pass: the one that launches
//! most kernels on the same device. One chunk cannot tell which thread that is, so each chunk
//! counts what every thread would gain, and the choice is made at the end.

use std::cmp::Reverse;

use gprec_format::{CommandKind, Commands, DeviceId, Frame, Kind, ProcessId, Ranges, Scope};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{RangeSummary, Totals, Work};
use crate::base::{Window, is_autograd_range};
use crate::input::Input;

type Span = (u64, u64);

/// A thread, as a user of one device.
type Launcher = (ProcessId, DeviceId, u32);

#[derive(Default)]
struct Attribution {
    summary: RangeSummary,
    /// How many kernels each thread launched, for those that are not autograd's.
    kernels: FxHashMap<Launcher, u128>,
    /// What each thread's ranges would gain, by their name, if it had called `backward()`.
    backward: FxHashMap<(Launcher, String), Work>,
}

pub(super) fn summarize(input: &Input, window: Window) -> RangeSummary {
    // The chunks of all ranks overlap in time, so each one's process is learnt once.
    let mut owners = FxHashMap::default();
    if input.directory.processes.len() > 1 {
        let frames = Vec::from_iter(input.frames(Kind::RANGES)).into_par_iter();
        owners = (frames.map(|frame| (frame.offset, input.trace.owner(frame)))).collect();
    }
    let attribute = |(frame, ranges): (&Frame, Vec<&Frame>)| {
        let commands: Commands = input.read(frame).unwrap_or_default();
        let may_be_own = |frame: &&&Frame| {
            (owners.get(&frame.offset)).is_none_or(|&owner| owner == Some(commands.process))
        };
        let ranges = ranges.iter().filter(may_be_own);
        let ranges = ranges.filter_map(|frame| input.read(frame));
        let ranges = ranges.filter(|chunk: &Ranges| chunk.process == commands.process);
        let ranges = Vec::from_iter(ranges);
        Attribution::of(input, commands, &ranges, input.own(window))
    };
    (overlaps(input, window).into_par_iter().map(attribute))
        .reduce(Attribution::default, Attribution::merge)
        .finish(input)
}

/// Launch times in order, each with the work of all the launches up to it.
#[derive(Default)]
struct Running(Vec<(u64, Work)>);

impl Running {
    fn total(&self) -> Work {
        self.0.last().map_or(Work::default(), |last| last.1)
    }

    fn push(&mut self, launch_ns: u64, work: Work) {
        self.0.push((launch_ns, self.total().plus(work)));
    }

    /// Returns the work that was launched in any of the spans. Where they overlap, it counts once.
    fn inside(&self, spans: &[&[Span]]) -> Work {
        let before = |time_ns| match self.0.partition_point(|launch| launch.0 < time_ns) {
            0 => Work::default(),
            count => self.0[count - 1].1,
        };
        let mut spans = spans.concat();
        spans.sort_unstable();
        let (mut work, mut covered_ns) = (Work::default(), 0);
        for (start_ns, end_ns) in spans {
            let start_ns = start_ns.max(covered_ns);
            covered_ns = end_ns.max(start_ns);
            work = work.plus(before(covered_ns).minus(before(start_ns)));
        }
        work
    }
}

/// The ranges of one name.
#[derive(Default)]
struct Spans {
    of_process: Vec<Span>,
    of_threads: FxHashMap<u32, Vec<Span>>,
}

impl Attribution {
    fn of(input: &Input, mut commands: Commands, ranges: &[Ranges], window: Window) -> Self {
        let (mut found, process) = (Self::default(), commands.process);
        let mut all = Running::default();
        let mut threads = FxHashMap::<u32, FxHashMap<DeviceId, Running>>::default();
        commands.rows.retain(|row| window.contains(row.start_ns));
        commands.rows.sort_by_key(|row| row.launch_ns);
        for row in &commands.rows {
            let (operation, mut work) = (
                &commands.operations[row.operation as usize],
                Work::default(),
            );
            match operation.kind {
                CommandKind::Kernel => {
                    (work.launches, work.kernel_ns) = (1, row.duration_ns.into())
                }
                CommandKind::Batch | CommandKind::Marker => {}
                _ => work.transfer_ns = row.duration_ns.into(),
            }
            work.timed = row.is_timed().into();
            work.watched = (row.outcome == gprec_format::Outcome::Watched).into();
            if row.tid == 0 {
                found.summary.unplaced = found.summary.unplaced.plus(work);
                continue;
            }
            found.summary.has_callers = true;
            all.push(row.launch_ns, work);
            let own = threads.entry(row.tid).or_default().entry(operation.device);
            own.or_default().push(row.launch_ns, work);
        }

        let names = by_name(ranges);
        let nodes = names.iter().filter(|(name, _)| is_autograd_range(name));
        let evaluating = nodes.flat_map(|(_, spans)| spans.of_threads.keys());
        let evaluating: FxHashSet<&u32> = evaluating.collect();
        let is_autograd =
            |tid: &u32| super::is_autograd(input, process, *tid, evaluating.contains(tid));
        let mut backward = Vec::new();
        for (tid, devices) in &threads {
            for (&device, launches) in devices {
                if is_autograd(tid) {
                    backward.push((tid, device, launches));
                } else {
                    (found.kernels).insert((process, device, *tid), launches.total().launches);
                }
            }
        }

        for (&name, spans) in &names {
            let shared = &spans.of_process[..];
            let mut work = all.inside(&[shared]);
            for (tid, own) in &spans.of_threads {
                for launches in threads.get(tid).into_iter().flat_map(FxHashMap::values) {
                    let with_own = launches.inside(&[shared, own]);
                    work = work.plus(with_own.minus(launches.inside(&[shared])));
                }
                let helpers = backward.iter().filter(|_| !is_autograd(tid));
                for &(helper, device, launches) in helpers {
                    let helpers_own = spans.of_threads.get(helper).map_or(&[][..], Vec::as_slice);
                    let gain = (launches.inside(&[shared, helpers_own, own]))
                        .minus(launches.inside(&[shared, helpers_own]));
                    found.add_backward(((process, device, *tid), name.into()), gain);
                }
            }
            found.summary.add_work(name.into(), work);
        }
        found
    }

    fn add_backward(&mut self, key: (Launcher, String), work: Work) {
        if !work.is_empty() {
            let sum = self.backward.entry(key).or_default();
            *sum = sum.plus(work);
        }
    }

    fn merge(mut self, other: Self) -> Self {
        self.summary = self.summary.merge(other.summary);
        for (launcher, kernels) in other.kernels {
            *self.kernels.entry(launcher).or_default() += kernels;
        }
        (other.backward.into_iter()).for_each(|(key, work)| self.add_backward(key, work));
        self
    }

    fn finish(mut self, input: &Input) -> RangeSummary {
        let mut callers = FxHashMap::<(ProcessId, DeviceId), (u128, Reverse<u32>)>::default();
        for ((process, device, tid), kernels) in self.kernels {
            if kernels > 0 {
                let most = callers.entry((process, device)).or_default();
                *most = (*most).max((kernels, Reverse(tid)));
            }
        }
        for (((process, device, tid), name), work) in self.backward {
            let caller = callers.get(&(process, device)).map(|&(_, tid)| tid.0);
            // Where no forward pass is in sight, the main thread stands in.
            if caller.or(input.directory.pid(process)) == Some(tid) {
                self.summary.add_work(name, work);
            }
        }
        self.summary
    }
}

impl RangeSummary {
    fn add_work(&mut self, name: String, work: Work) {
        if !work.is_empty() {
            let totals = Totals {
                work,
                ..Totals::default()
            };
            self.add(name, totals);
        }
    }
}

fn by_name(chunks: &[Ranges]) -> FxHashMap<&str, Spans> {
    let mut names = FxHashMap::<&str, Spans>::default();
    for chunk in chunks {
        for row in chunk.rows.iter().filter(|row| row.scope != Scope::Instant) {
            let spans = names.entry(&chunk.names[row.name as usize]).or_default();
            let spans = match row.scope {
                Scope::Thread => spans.of_threads.entry(row.tid).or_default(),
                _ => &mut spans.of_process,
            };
            spans.push((row.start_ns, row.end_ns()));
        }
    }
    names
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
