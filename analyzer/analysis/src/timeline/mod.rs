//! The calls and commands of processes that share devices, in order, for one phase of a run.

mod gaps;
mod phases;
mod program;
mod ranges;
mod read;
mod recording;
mod sample;
mod segment;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gprec_format::{Api, CommandKind, Device, DeviceId, Kind, ProcessId};
use indexmap::set::Slice;
use rayon::prelude::*;

use crate::base::{Name, Role, Selection, Window};
use crate::input::{Directory, Input, Recorded};
use crate::steps::Run;
use phases::Group;
use read::Tables;
use recording::{Recording, settled};

pub use gaps::{Cause, Gap, SMALL_BYTES};
pub use phases::Phase;
pub use program::Program;
pub use segment::{Call, Segment, Thread, Work};

/// Start-up gets one part in this many of the steady state's budget.
const STARTUP_THRIFT: usize = 4;

/// A timeline's times are on its trace's own clock. A device counts as idle only while all are.
pub struct Timeline<'a> {
    /// The first of its processes, which stands for them all.
    pub process: ProcessId,
    /// The API of the device with the most work.
    pub api: Api,
    pub program: Program,
    pub phase: Phase,
    /// How many steady steps its processes have.
    pub steps: u64,
    /// The recorded time of its phase, as far as the report covers that.
    pub length_ns: u64,
    /// How much later this timeline's trace starts than the earliest one.
    pub offset_ns: u64,
    pub has_calls: bool,
    pub segments: Vec<Segment>,
    /// For each shape, the median duration and the number of commands that were seen.
    pub medians: Vec<(u64, usize)>,
    judged: Vec<bool>,
    tables: Tables,
    directory: &'a Directory,
    selection: &'a Selection,
    /// The share of the time that the segments cover, unless it is all.
    pub sampled: Option<f64>,
}

/// Commands that should take the same time, unless their arguments differ.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub process: ProcessId,
    pub device: DeviceId,
    pub kind: CommandKind,
    pub label: Label,
    pub global_size: Option<[u64; 3]>,
    pub local_size: Option<[u64; 3]>,
    /// Whether the commands are part of a graph, or are command buffers.
    pub is_replayed: bool,
}

/// Stands for a kernel's name and id, or for the name of a transfer's call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(u32);

impl<'a> Timeline<'a> {
    /// `traces` is the number of traces that share the budget, and `runs` are this one's steps.
    pub fn all_of(
        input: &'a Input,
        traces: usize,
        selection: &'a Selection,
        runs: &[&Run],
    ) -> Vec<Self> {
        let Some(settled) = settled(input, selection.window) else {
            return Vec::new();
        };
        let groups = Group::all_of(&input.directory, runs);
        let phases = [Phase::Steady, Phase::Run, Phase::StartUp].into_par_iter();
        let timelines = phases.flat_map_iter(|phase| {
            let recordings = groups.iter().filter_map(|(&leader, group)| {
                let windows = group
                    .windows(phase)
                    .into_iter()
                    .map(|window| input.own(window));
                let judged: Recorded = windows.map(|window| window.within(settled)).collect();
                Some((
                    leader,
                    (
                        group,
                        Recording::of(input, &group.processes, phase, &judged)?,
                    ),
                ))
            });
            // Of start-up, the first launches matter most, and a sample always has those.
            let traces = traces
                * if phase == Phase::StartUp {
                    STARTUP_THRIFT
                } else {
                    1
                };
            Self::of_phase(input, traces, selection, &recordings.collect())
        });
        timelines.collect()
    }

    fn of_phase(
        input: &'a Input,
        traces: usize,
        selection: &'a Selection,
        groups: &BTreeMap<ProcessId, (&Group, Recording)>,
    ) -> Vec<Self> {
        let hulls = groups.values().map(|(_, recording)| recording.hull);
        let Some(window) = hulls.reduce(Window::hull) else {
            return Vec::new();
        };
        let frames = input
            .frames(Kind::CALLS)
            .chain(input.frames(Kind::COMMANDS));
        let cells = sample::choose(&Vec::from_iter(frames), window, traces);
        let members = groups.iter().flat_map(|(&leader, (group, _))| {
            group
                .processes
                .iter()
                .map(move |&process| (process, leader))
        });
        let leaders: BTreeMap<_, _> = members.collect();
        let timelines = read::read(input, &cells, |process| leaders.get(&process).copied());
        let timelines = timelines
            .into_iter()
            .filter_map(|(leader, (tables, mut segments))| {
                let (group, recording) = &groups[&leader];
                let length = |window| recording.on.length_ns(window);
                let seen_ns: u64 = cells.iter().map(|cell| length(cell.window)).sum();
                segments.par_iter_mut().for_each(|segment| {
                    segment.window = segment.window.within(recording.hull);
                    segment.prepare(&tables, recording);
                });
                let mut timeline = Self {
                    process: leader,
                    api: Api::Other,
                    program: Program::default(),
                    phase: recording.phase,
                    steps: group.steps,
                    length_ns: length(window),
                    offset_ns: input.source.offset_ns,
                    has_calls: !tables.functions.is_empty(),
                    segments,
                    medians: Vec::new(),
                    judged: Vec::new(),
                    tables,
                    directory: &input.directory,
                    selection,
                    sampled: (seen_ns < length(window))
                        .then(|| seen_ns as f64 / length(window) as f64),
                };
                timeline.api = timeline.main_api()?;
                timeline.program = Program::of(&timeline, input);
                timeline.medians = timeline.find_medians();
                timeline.judged = timeline.find_judged();
                Some(timeline)
            });
        timelines.collect()
    }

    /// Returns `None` if no command ran.
    fn main_api(&self) -> Option<Api> {
        let mut times = BTreeMap::<DeviceId, u64>::new();
        let works = self.segments.iter().flat_map(|segment| &segment.works);
        for work in works.filter(|work| work.is_timed) {
            let time = times.entry(self.shape(work).device).or_default();
            *time = time.saturating_add(work.duration_ns());
        }
        let (busiest, _) = times.into_iter().max_by_key(|device| device.1)?;
        Some(self.device(busiest).map_or(Api::Other, |device| device.api))
    }

    pub fn function_name(&self, function: u32) -> &str {
        let entry = self.tables.functions.get_index(function as usize);
        entry.map_or("", |(name, _)| name)
    }

    pub fn role(&self, function: u32) -> Role {
        self.tables.functions[function as usize]
    }

    pub fn shape(&self, work: &Work) -> &Shape {
        &self.tables.shapes[work.shape as usize]
    }

    /// Returns what `Work::shape` indexes.
    pub fn shapes(&self) -> &Slice<Shape> {
        self.tables.shapes.as_slice()
    }

    pub fn device(&self, id: DeviceId) -> Option<&Device> {
        self.directory.devices.get(&id)
    }

    pub fn name_of(&self, label: Label) -> Arc<Name> {
        let (symbol, id) = &self.tables.labels[label.0 as usize];
        Name::new(symbol.clone(), *id)
    }

    /// Says for each shape whether it is a kernel that `--kernels` keeps, and whose time is its
    /// own. A collective spends most of its time waiting for other ranks.
    pub fn judged_kernels(&self) -> &[bool] {
        &self.judged
    }

    fn find_judged(&self) -> Vec<bool> {
        let mut labels = vec![None; self.tables.labels.len()];
        let is_judged = |shape: &Shape| {
            shape.kind == CommandKind::Kernel
                && *labels[shape.label.0 as usize].get_or_insert_with(|| {
                    let name = self.name_of(shape.label);
                    !name.is_collective() && self.selection.keeps_kernel(&name)
                })
        };
        self.shapes().iter().map(is_judged).collect()
    }

    fn find_medians(&self) -> Vec<(u64, usize)> {
        let mut durations = vec![Vec::new(); self.shapes().len()];
        for work in self.segments.iter().flat_map(Segment::commands) {
            durations[work.shape as usize].push(work.duration_ns());
        }
        let median = |mut all: Vec<u64>| match all.len() {
            0 => (0, 0),
            count => (*all.select_nth_unstable(count / 2).1, count),
        };
        durations.into_iter().map(median).collect()
    }

    /// Each gap, with its segment.
    pub fn gaps(&self) -> impl Iterator<Item = (&Segment, &Gap)> {
        let segments = self.segments.iter();
        segments.flat_map(|segment| segment.gaps.iter().map(move |gap| (segment, gap)))
    }

    /// Returns the part of the span in which no device had work.
    pub fn idle_ns(&self) -> u64 {
        let segments = self.segments.iter();
        let idle =
            segments.map(|segment| segment.weight * (segment.span_ns - segment.busy_ns) as f64);
        idle.sum::<f64>() as u64
    }

    /// Returns how many devices the commands ran on.
    pub fn devices(&self) -> usize {
        BTreeSet::from_iter(self.shapes().iter().map(|shape| shape.device)).len()
    }

    /// Returns the time of the steady steps, or else that from the first command to the last. Time of
    /// which nothing is known is left out.
    pub fn span_ns(&self) -> u64 {
        let spans = self.segments.iter();
        spans
            .map(|segment| segment.weight * segment.span_ns as f64)
            .sum::<f64>() as u64
    }
}
