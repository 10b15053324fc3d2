//! Reads the records of the chosen cells, and gives their names one numbering in each timeline.

use std::collections::BTreeMap;

use gprec_format::{
    Command, CommandKind, Commands, Frame, Kind, Operation, Outcome, ProcessId, Ranges, Scope,
};
use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::ranges::Range;
use super::sample::Cell;
use super::segment::{Call, Segment, Thread, Work};
use super::{Label, Shape};
use crate::base::{Role, Roles, Window};
use crate::input::Input;

/// A shorter range cannot be why a device stood idle, and a framework has millions of them.
const MIN_RANGE_NS: u64 = 50_000;

/// What the numbers in a timeline's records stand for.
#[derive(Default)]
pub(super) struct Tables {
    /// The role of each function, by its name.
    pub functions: IndexMap<String, Role, FxBuildHasher>,
    pub shapes: IndexSet<Shape, FxBuildHasher>,
    /// Each label is a symbol and a kernel's id.
    pub labels: IndexSet<(String, Option<u64>), FxBuildHasher>,
    pub range_names: IndexSet<String, FxBuildHasher>,
}

impl Tables {
    fn function(&mut self, name: String, roles: &Roles) -> u32 {
        let entry = self.functions.entry(name);
        let index = entry.index();
        entry.or_insert_with_key(|name| roles.of(name));
        index as u32
    }

    fn shape(&mut self, process: ProcessId, operation: Operation) -> u32 {
        let (label, _) = self
            .labels
            .insert_full((operation.name, operation.kernel_id));
        let shape = Shape {
            process,
            device: operation.device,
            kind: operation.kind,
            label: Label(label as u32),
            global_size: operation.global_size,
            local_size: operation.local_size,
            is_replayed: operation.kind == CommandKind::Batch
                || (operation.properties.iter()).any(|(name, _)| name == "in_graph"),
        };
        self.shapes.insert_full(shape).0 as u32
    }
}

/// What a chunk has for a cell, still in the chunk's own numbering.
enum Piece {
    Calls(Vec<String>, Vec<(u32, Call)>),
    Commands(Vec<Operation>, Vec<Work>),
    Ranges(Vec<String>, Vec<Range>),
}

/// The segments of each group of processes that share devices. A process with no leader is left out.
pub(super) fn read(
    input: &Input,
    cells: &[Cell],
    leader_of: impl Fn(ProcessId) -> Option<ProcessId>,
) -> BTreeMap<ProcessId, (Tables, Vec<Segment>)> {
    let mut timelines = BTreeMap::<ProcessId, (Tables, Vec<Segment>)>::new();
    let roles = input.roles();
    let pieces = cells.par_iter().map(|cell| {
        let frames = frames_of(input, cell.window).into_par_iter();
        let pieces = frames.filter_map(|frame| match frame.kind {
            Kind::CALLS => calls(input, frame, cell.window),
            Kind::RANGES => input
                .read(frame)
                .map(|chunk| ranges(chunk, cell.window, input.property("step_range"))),
            _ => input.read(frame).map(|chunk| commands(chunk, cell.window)),
        });
        pieces.collect::<Vec<_>>()
    });
    for (cell, pieces) in cells.iter().zip(pieces.collect::<Vec<_>>()) {
        for (process, piece) in pieces {
            let Some(leader) = leader_of(process) else {
                continue;
            };
            let (tables, segments) = timelines.entry(leader).or_default();
            if segments
                .last()
                .is_none_or(|last| last.window != cell.window)
            {
                segments.push(Segment::new(cell.window, cell.weight));
            }
            let segment = segments.last_mut().expect("one was just added");
            add(piece, process, &roles, tables, segment);
        }
    }
    timelines
}

/// Returns the frames that touch the cell, and the nearest commands if a gap crosses its edge.
fn frames_of<'a>(input: &'a Input, cell: Window) -> Vec<&'a Frame> {
    let commands = || input.frames(Kind::COMMANDS);
    let all = (input.frames(Kind::CALLS).chain(commands())).chain(input.frames(Kind::RANGES));
    let mut frames: Vec<_> = all.filter(|frame| cell.touches(frame)).collect();
    let is_covered = |ns| commands().any(|frame| (frame.start_ns..=frame.end_ns).contains(&ns));
    if !is_covered(cell.start_ns) {
        let before = commands().filter(|frame| frame.end_ns < cell.start_ns);
        frames.extend(before.max_by_key(|frame| frame.end_ns));
    }
    if !is_covered(cell.end_ns) {
        let after = commands().filter(|frame| frame.start_ns >= cell.end_ns);
        frames.extend(after.min_by_key(|frame| frame.start_ns));
    }
    frames
}

fn add(
    piece: Piece,
    process: ProcessId,
    roles: &Roles,
    tables: &mut Tables,
    segment: &mut Segment,
) {
    match piece {
        Piece::Calls(names, calls) => {
            let numbers: Vec<u32> = names
                .into_iter()
                .map(|name| tables.function(name, roles))
                .collect();
            for run in calls.chunk_by(|a, b| a.0 == b.0) {
                let thread = segment.threads.entry(Thread(process, run[0].0));
                thread
                    .or_default()
                    .extend(run.iter().map(|&(_, call)| Call {
                        function: numbers[call.function as usize],
                        ..call
                    }));
            }
        }
        Piece::Ranges(names, ranges) => {
            let mut numbers = vec![None; names.len()];
            segment.ranges.extend(ranges.into_iter().map(|range| {
                let own = range.name as usize;
                let intern = || tables.range_names.insert_full(names[own].clone()).0 as u32;
                let name = *numbers[own].get_or_insert_with(intern);
                Range { name, ..range }
            }));
        }
        Piece::Commands(operations, commands) => {
            let numbers = operations
                .into_iter()
                .map(|operation| tables.shape(process, operation));
            let numbers: Vec<u32> = numbers.collect();
            segment.works.extend(commands.into_iter().map(|work| Work {
                shape: numbers[work.shape as usize],
                ..work
            }));
        }
    }
}

fn calls(input: &Input, frame: &Frame, cell: Window) -> Option<(ProcessId, Piece)> {
    let mut calls = Vec::new();
    let chunk = input.trace.pick_calls(frame, |call| {
        if cell.overlaps(call.start_ns, call.end_ns()) {
            let compact = Call {
                function: call.function,
                start_ns: call.start_ns,
                end_ns: call.end_ns(),
            };
            calls.push((call.tid, compact));
        }
    });
    let chunk = input.account(frame, chunk)?;
    let names = chunk.entries.into_iter().map(|function| function.name);
    Some((chunk.process, Piece::Calls(names.collect(), calls)))
}

fn ranges(chunk: Ranges, cell: Window, step_range: Option<&str>) -> (ProcessId, Piece) {
    let is_step = |name: &str| name.starts_with("ProfilerStep#") || step_range == Some(name);
    let rows = chunk.rows.iter().filter(|row| {
        // A range that never ended, or that is a whole step, says nothing of a part of a step.
        row.duration_ns >= MIN_RANGE_NS
            && row.finished
            && cell.overlaps(row.start_ns, row.end_ns())
            && !is_step(&chunk.names[row.name as usize])
    });
    let rows = rows.map(|row| Range {
        name: row.name,
        thread: Thread(
            chunk.process,
            if row.scope == Scope::Thread {
                row.tid
            } else {
                0
            },
        ),
        start_ns: row.start_ns,
        end_ns: row.end_ns(),
    });
    let rows = rows.collect();
    (chunk.process, Piece::Ranges(chunk.names, rows))
}

/// Takes a cell's commands, and the nearest one on either side, since a gap may lie between.
fn commands(chunk: Commands, cell: Window) -> (ProcessId, Piece) {
    let (mut inside, mut before, mut after) = (Vec::new(), None::<Work>, None::<Work>);
    let is_work = |command: &&Command| {
        chunk.operations[command.operation as usize].kind != CommandKind::Marker
    };
    for command in chunk.rows.iter().filter(is_work) {
        let work = Work {
            shape: command.operation,
            thread: Thread(chunk.process, command.tid),
            correlation: command.correlation,
            launch_ns: command.launch_ns,
            start_ns: command.start_ns,
            end_ns: match command.outcome {
                Outcome::Unfinished => u64::MAX,
                _ => command.end_ns(),
            },
            bytes: command.bytes,
            is_timed: command.is_timed(),
            is_first: false,
            is_blocking: false,
        };
        if work.start_ns >= cell.end_ns {
            after = after
                .filter(|nearest| nearest.start_ns <= work.start_ns)
                .or(Some(work));
        } else if cell.overlaps(work.start_ns, work.end_ns) {
            inside.push(work);
        } else {
            before = before
                .filter(|nearest| nearest.end_ns > work.end_ns)
                .or(Some(work));
        }
    }
    inside.extend(before.into_iter().chain(after));
    (chunk.process, Piece::Commands(chunk.operations, inside))
}
