//! Decodes the chunks that say where the host was and what the devices did, and joins their rows
//! with their stacks.

use gprec_format::tables::{Row, StackSample};
use gprec_format::{CallsKept, Command, CommandKind, Frame, Kind, Operation, Outcome, ProcessId};

use super::host::{Host, Visit};
use super::{Node, ROOT, StackIndex, capture_stack};
use crate::base::Window;
use crate::input::Input;

/// A Python program has a sample outside its calls among its first so many.
const LOOKED_AT_SAMPLES: usize = 1 << 16;

/// A command that keeps a device busy. Its times are on its trace's own clock.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub launch_ns: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    pub tid: u32,
    /// An index into its piece's operations.
    pub operation: u32,
    /// The stack of its launch, and the one that its time belongs to. They differ in a graph.
    pub launch: Node,
    pub origin: Node,
    pub outcome: Outcome,
}

/// What one chunk holds.
#[derive(Default)]
pub(super) struct Piece {
    pub process: ProcessId,
    pub operations: Vec<Operation>,
    pub works: Vec<Work>,
    calls: Vec<Visit>,
    samples: Vec<Visit>,
}

impl Host {
    pub(super) fn add(&mut self, piece: &Piece) {
        self.calls.extend(&piece.calls);
        self.samples.extend(&piece.samples);
    }
}

pub(super) fn samples_kind() -> Kind {
    Kind::of_table(StackSample::TABLE)
}

/// Whether any thread was sampled outside a call, as only Python's are.
pub(crate) fn has_python_samples(input: &Input) -> bool {
    let mut samples = input
        .rows::<StackSample>(Window::ALL)
        .take(LOOKED_AT_SAMPLES);
    samples.any(|(_, sample)| !sample.in_call)
}

/// Whether the trace has the calls that launched its commands.
pub(super) fn has_launch_calls(input: &Input) -> bool {
    let run = input.directory.run.as_ref();
    input.has(Kind::CALLS) && run.is_some_and(|run| run.calls_kept != CallsKept::None)
}

/// Returns the frames of a kind that touch any of `spans`, on the trace's own clock, by start. A
/// few on either side come too, for the events that a gap lies between.
pub(super) fn frames_around<'a>(input: &'a Input, kind: Kind, spans: &[Window]) -> Vec<&'a Frame> {
    let frames = input.frames_in(kind, Window::ALL);
    let margin = input.directory.processes.len().max(1);
    let mut is_chosen = vec![false; frames.len()];
    let reaches_ns = frames.iter().scan(0, |reach_ns, frame| {
        *reach_ns = frame.end_ns.max(*reach_ns);
        Some(*reach_ns)
    });
    let reaches_ns: Vec<u64> = reaches_ns.collect();
    for span in spans {
        let first = reaches_ns.partition_point(|&reach_ns| reach_ns < span.start_ns);
        let end = frames.partition_point(|frame| frame.start_ns <= span.end_ns);
        let (first, end) = (first.min(end).saturating_sub(margin), end + margin);
        is_chosen[first..end.min(frames.len())].fill(true);
    }
    let frames = frames.into_iter().zip(is_chosen);
    Vec::from_iter(frames.filter_map(|(frame, is_chosen)| is_chosen.then_some(frame)))
}

pub(super) fn decode(input: &Input, index: &StackIndex, frame: &Frame) -> Option<Piece> {
    match frame.kind {
        Kind::COMMANDS => commands(input, index, frame),
        Kind::CALLS => calls(input, index, frame),
        _ => samples(input, index, frame),
    }
}

fn commands(input: &Input, index: &StackIndex, frame: &Frame) -> Option<Piece> {
    let pick = |command: Command| {
        let work = Work {
            launch_ns: command.launch_ns,
            start_ns: command.start_ns,
            end_ns: command.end_ns(),
            tid: command.tid,
            operation: command.operation,
            launch: ROOT,
            origin: ROOT,
            outcome: command.outcome,
        };
        (work, command.correlation)
    };
    let chunk = input.account(frame, input.trace.pick_commands(frame, pick))?;
    let (process, operations) = (chunk.process, chunk.entries);
    let launches_ns = chunk.rows.iter().map(|(work, _)| work.launch_ns);
    let mut stacks = index.calls(input, process, launches_ns);
    let captured = |operation| index.node(process, capture_stack(operation));
    let captured: Vec<Node> = operations.iter().map(captured).collect();
    let works = chunk.rows.into_iter().filter_map(|(work, correlation)| {
        let operation = work.operation as usize;
        let launch = index.node(process, stacks.number(correlation));
        (operations[operation].kind != CommandKind::Marker).then_some(Work {
            launch,
            origin: match captured[operation] {
                ROOT => launch,
                node => node,
            },
            ..work
        })
    });
    let works: Vec<Work> = works.collect();
    let launch = |work: &Work| Visit {
        start_ns: work.launch_ns,
        end_ns: work.launch_ns + 1,
        tid: work.tid,
        node: work.launch,
    };
    Some(Piece {
        process,
        calls: match has_launch_calls(input) {
            true => Vec::new(),
            false => works.iter().map(launch).collect(),
        },
        operations,
        works,
        samples: Vec::new(),
    })
}

fn calls(input: &Input, index: &StackIndex, frame: &Frame) -> Option<Piece> {
    let chunk = input.account(frame, input.trace.pick_calls(frame, |call| call))?;
    let process = chunk.process;
    let mut stacks = index.calls(input, process, chunk.rows.iter().map(|call| call.start_ns));
    let calls = chunk.rows.iter().filter_map(|call| {
        Some(Visit {
            node: index.node(process, Some(stacks.number(call.correlation)?)),
            start_ns: call.start_ns,
            end_ns: call.end_ns(),
            tid: call.tid,
        })
    });
    Some(Piece {
        process,
        calls: calls.collect(),
        ..Piece::default()
    })
}

fn samples(input: &Input, index: &StackIndex, frame: &Frame) -> Option<Piece> {
    let table = input.read_table(StackSample::TABLE, frame, Window::ALL)?;
    let process = table.process?;
    let samples = table.rows::<StackSample>().map(|sample| Visit {
        start_ns: sample.time_ns.saturating_sub(sample.duration_ns),
        end_ns: sample.time_ns,
        tid: sample.tid,
        node: index.node(process, Some(sample.stack)),
    });
    Some(Piece {
        process,
        samples: samples.collect(),
        ..Piece::default()
    })
}
