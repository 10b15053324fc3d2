//! The calls and commands of processes that share devices, in order, for all of a run or a sample.

mod gaps;
mod read;
mod recording;
mod roles;
mod sample;
mod stretch;

use std::collections::BTreeMap;

use gprec_format::{Api, CommandKind, Device, DeviceId, Kind, ProcessId};
use rayon::prelude::*;

pub(super) use gaps::{Cause, Gap, SMALL_BYTES};
pub(super) use roles::Role;
pub(super) use stretch::{Stretch, Work};

use super::words::{self, NAME_COLUMNS};
use crate::input::{Directory, Input};
use crate::names::Name;
use crate::render::units::count;
use crate::report::{Summary, is_collective};
use crate::selection::{Selection, Window};
use read::Tables;
use recording::{Recording, settled};

/// Its times are on its trace's own clock. A device counts as idle only while all of them are.
pub(super) struct Timeline<'a> {
    /// Tells it from the other time lines.
    pub name: String,
    /// Of the device with the most work.
    pub api: Api,
    /// The time that was recorded, and that the report covers.
    pub length_ns: u64,
    /// How much later than the earliest trace its own starts.
    pub offset_ns: u64,
    pub has_calls: bool,
    /// Whether its one stretch has every record since the program began.
    pub is_whole_run: bool,
    pub stretches: Vec<Stretch>,
    /// For each shape, the median duration and the number of commands that were seen.
    pub medians: Vec<(u64, usize)>,
    tables: Tables,
    directory: &'a Directory,
    selection: &'a Selection,
    /// The share of the time that the stretches cover, unless it is all.
    sampled: Option<f64>,
}

pub(super) struct Function {
    pub name: String,
    pub role: Role,
}

/// Commands that should take the same time, unless their arguments differ.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub process: ProcessId,
    pub device: DeviceId,
    pub kind: CommandKind,
    pub label: Label,
    pub global_size: Option<[u64; 3]>,
    pub local_size: Option<[u64; 3]>,
}

/// Stands for a kernel's name and id, or for the name of a transfer's call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Label(u32);

impl<'a> Timeline<'a> {
    /// `traces` is the number of traces that share the budget.
    pub(super) fn all_of(
        input: &'a Input,
        traces: usize,
        summary: &Summary,
        selection: &'a Selection,
    ) -> Vec<Self> {
        let Some(window) = settled(input, summary.window) else {
            return Vec::new();
        };
        let frames = input
            .frames(Kind::CALLS)
            .chain(input.frames(Kind::COMMANDS));
        let cells = sample::choose(&Vec::from_iter(frames), window, traces);
        let recording = Recording::of(input);
        let length = |window| recording.length_ns(window);
        let seen_ns: u64 = cells.iter().map(|cell| length(cell.window)).sum();
        let is_sampled = seen_ns < length(window);
        let has_start = window.start_ns == 0 && recording.has_start();

        let teams = teams(&input.directory);
        let team_of = |process| teams.get(&process).copied().unwrap_or(process);
        let timelines = read::read(input, &cells, team_of).into_iter();
        let timelines = timelines.filter_map(|(leader, (tables, mut stretches))| {
            stretches.par_iter_mut().for_each(|stretch| {
                let has_start = has_start && stretch.window.start_ns == 0;
                stretch.prepare(&tables, has_start, &recording);
            });
            let mut timeline = Self {
                name: name(input, leader),
                api: Api::Other,
                length_ns: length(window),
                offset_ns: input.source.offset_ns,
                has_calls: !tables.functions.is_empty(),
                is_whole_run: has_start && cells.len() == 1 && summary.window == Window::ALL,
                stretches,
                medians: Vec::new(),
                tables,
                directory: &input.directory,
                selection,
                sampled: is_sampled.then(|| seen_ns as f64 / length(window) as f64),
            };
            timeline.api = timeline.main_api()?;
            timeline.medians = timeline.find_medians();
            Some(timeline)
        });
        timelines.collect()
    }

    /// `None` if no command ran.
    fn main_api(&self) -> Option<Api> {
        let mut times = BTreeMap::<DeviceId, u64>::new();
        let works = self.stretches.iter().flat_map(|stretch| &stretch.works);
        for work in works.filter(|work| work.is_timed) {
            let time = times.entry(self.shape(work).device).or_default();
            *time = time.saturating_add(work.duration_ns());
        }
        let (busiest, _) = times.into_iter().max_by_key(|it| it.1)?;
        Some(self.device(busiest).map_or(Api::Other, |device| device.api))
    }

    pub(super) fn function(&self, index: u32) -> &Function {
        &self.tables.functions[index as usize]
    }

    pub(super) fn shape(&self, work: &Work) -> &Shape {
        &self.shapes()[work.shape as usize]
    }

    /// What `Work::shape` indexes.
    pub(super) fn shapes(&self) -> &[Shape] {
        &self.tables.shapes
    }

    pub(super) fn device(&self, id: DeviceId) -> Option<&Device> {
        self.directory.devices.get(&id)
    }

    fn full_name(&self, label: Label) -> std::sync::Arc<Name> {
        let (symbol, id) = &self.tables.labels[label.0 as usize];
        Name::new(symbol.clone(), *id)
    }

    pub(super) fn name_of(&self, label: Label) -> String {
        self.full_name(label).short(NAME_COLUMNS)
    }

    /// For each shape, whether it is a kernel that `--kernels` keeps, and whose time is its own.
    /// That of a collective is mostly spent waiting for other ranks.
    pub(super) fn judged_kernels(&self) -> Vec<bool> {
        let is_judged = |shape: &Shape| {
            let symbol = &self.tables.labels[shape.label.0 as usize].0;
            shape.kind == CommandKind::Kernel
                && !(symbol.contains("ccl") && is_collective(&self.full_name(shape.label)))
                && (!self.selection.names_kernels()
                    || self.selection.keeps_kernel(&self.full_name(shape.label)))
        };
        self.shapes().iter().map(is_judged).collect()
    }

    fn find_medians(&self) -> Vec<(u64, usize)> {
        let mut durations = vec![Vec::new(); self.shapes().len()];
        for work in self.stretches.iter().flat_map(Stretch::commands) {
            durations[work.shape as usize].push(work.duration_ns());
        }
        let median = |mut all: Vec<u64>| match all.len() {
            0 => (0, 0),
            count => (*all.select_nth_unstable(count / 2).1, count),
        };
        durations.into_iter().map(median).collect()
    }

    /// Each gap, with its stretch.
    pub(super) fn gaps(&self) -> impl Iterator<Item = (&Stretch, &Gap)> {
        let stretches = self.stretches.iter();
        stretches.flat_map(|stretch| stretch.gaps.iter().map(move |gap| (stretch, gap)))
    }

    /// From the first command to the last, without the pauses of the recording.
    pub(super) fn span_ns(&self) -> u64 {
        let spans = self.stretches.iter();
        spans.map(|it| it.weight * it.span_ns as f64).sum::<f64>() as u64
    }

    /// A sentence to follow evidence that comes from a sample.
    pub(super) fn caveat(&self) -> Option<String> {
        let share = self.sampled?;
        let share = match share {
            ..0.001 => "under 0.1%".into(),
            _ => words::percent(share),
        };
        let stretches = count(self.stretches.len() as u64);
        Some(format!(
            " These are estimates from a sample: {stretches} stretches, {share} of the time."
        ))
    }
}

/// For each process, the first of those with which it shares devices, directly or not.
fn teams(directory: &Directory) -> BTreeMap<ProcessId, ProcessId> {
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

fn name(input: &Input, process: ProcessId) -> String {
    let trace = words::short(&input.name());
    match (input.directory.rank(process), input.directory.pid(process)) {
        (Some(rank), _) => format!("rank {rank}"),
        (None, Some(pid)) => format!("pid {pid} in {trace}"),
        (None, None) => trace,
    }
}
