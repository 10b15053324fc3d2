//! The calls and commands of processes that share devices, in order, for all of a run or a sample.

mod gaps;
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

use crate::base::{Name, Role, Selection};
use crate::input::{Directory, Input};
use read::Tables;
use recording::{Recording, settled};

pub use gaps::{Cause, Gap, SMALL_BYTES};
pub use program::Program;
pub use segment::{Call, Segment, Thread, Work};

/// A timeline's times are on its trace's own clock. A device counts as idle only while all are.
pub struct Timeline<'a> {
    /// The first of its processes, which stands for them all.
    pub process: ProcessId,
    /// The API of the device with the most work.
    pub api: Api,
    pub program: Program,
    /// The time that was recorded, and that the report covers.
    pub length_ns: u64,
    /// How much later this timeline's trace starts than the earliest one.
    pub offset_ns: u64,
    pub has_calls: bool,
    pub segments: Vec<Segment>,
    /// For each shape, the median duration and the number of commands that were seen.
    pub medians: Vec<(u64, usize)>,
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
    /// `traces` is the number of traces that share the budget.
    pub fn all_of(input: &'a Input, traces: usize, selection: &'a Selection) -> Vec<Self> {
        let Some(window) = settled(input, selection.window) else {
            return Vec::new();
        };
        let frames = input
            .frames(Kind::CALLS)
            .chain(input.frames(Kind::COMMANDS));
        let cells = sample::choose(&Vec::from_iter(frames), window, traces);

        let leaders = leaders(&input.directory);
        let mut members = BTreeMap::<ProcessId, Vec<ProcessId>>::new();
        for (&process, &leader) in &leaders {
            members.entry(leader).or_default().push(process);
        }
        let leader_of = |process| leaders.get(&process).copied().unwrap_or(process);
        let timelines = read::read(input, &cells, leader_of).into_iter();
        let timelines = timelines.filter_map(|(leader, (tables, mut segments))| {
            let recording = Recording::of(input, members.remove(&leader).unwrap_or(vec![leader]));
            let length = |window| recording.on.length_ns(window);
            let seen_ns: u64 = cells.iter().map(|cell| length(cell.window)).sum();
            let is_sampled = seen_ns < length(window);
            segments.par_iter_mut().for_each(|segment| {
                let has_start = recording.has_start && segment.window.start_ns == 0;
                segment.prepare(&tables, has_start, &recording);
            });
            let mut timeline = Self {
                process: leader,
                api: Api::Other,
                program: Program::default(),
                length_ns: length(window),
                offset_ns: input.source.offset_ns,
                has_calls: !tables.functions.is_empty(),
                segments,
                medians: Vec::new(),
                tables,
                directory: &input.directory,
                selection,
                sampled: is_sampled.then(|| seen_ns as f64 / length(window) as f64),
            };
            timeline.api = timeline.main_api()?;
            timeline.program = Program::of(&timeline, input);
            timeline.medians = timeline.find_medians();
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
    pub fn judged_kernels(&self) -> Vec<bool> {
        let is_judged = |shape: &Shape| {
            let symbol = &self.tables.labels[shape.label.0 as usize].0;
            shape.kind == CommandKind::Kernel
                && !(symbol.contains("ccl") && self.name_of(shape.label).is_collective())
                && (!self.selection.names_kernels()
                    || self.selection.keeps_kernel(&self.name_of(shape.label)))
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
        let gaps = self.gaps();
        gaps.map(|(segment, gap)| segment.weight * gap.length_ns() as f64)
            .sum::<f64>() as u64
    }

    /// Returns how many devices the commands ran on.
    pub fn devices(&self) -> usize {
        BTreeSet::from_iter(self.shapes().iter().map(|shape| shape.device)).len()
    }

    /// Returns the time from the first command to the last, without the pauses of the recording.
    pub fn span_ns(&self) -> u64 {
        let spans = self.segments.iter();
        spans
            .map(|segment| segment.weight * segment.span_ns as f64)
            .sum::<f64>() as u64
    }
}

/// Maps each process to the first of those with which it shares devices, directly or not.
fn leaders(directory: &Directory) -> BTreeMap<ProcessId, ProcessId> {
    let mut of_process = BTreeMap::<ProcessId, ProcessId>::new();
    let mut of_device = BTreeMap::<DeviceId, ProcessId>::new();
    let mut is_settled = false;
    while !is_settled {
        is_settled = true;
        for queue in directory.queues.values() {
            let own = of_process.entry(queue.process).or_insert(queue.process);
            let shared = of_device.entry(queue.device).or_insert(*own);
            is_settled &= own == shared;
            *own = (*own).min(*shared);
            *shared = *own;
        }
    }
    of_process
}
