//! Decodes the chunks that say where the host was and what the devices did, and joins their rows
//! with their stacks.

use gprec_format::tables::{Row, StackSample};
use gprec_format::{Call, CallsKept, CommandKind, Frame, Kind, Operation, Outcome, ProcessId};

use super::host::{Host, Visit};
use super::{CallStacks, Node, ROOT, StackIndex, capture_stack};
use crate::base::Window;
use crate::input::Input;
use crate::input::chunks::BriefCommands;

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
    pub is_upload: bool,
}

/// What one chunk holds.
#[derive(Default)]
pub(crate) struct Piece {
    pub(super) process: ProcessId,
    pub(super) operations: Vec<Operation>,
    /// These are in the order of their starts.
    pub(super) works: Vec<Work>,
    calls: Vec<Visit>,
    samples: Vec<Visit>,
}

/// Makes the piece of a chunk of calls while that is being decoded.
pub(crate) struct CallTap {
    process: ProcessId,
    stacks: CallStacks,
    visits: Vec<Visit>,
}

impl CallTap {
    /// Without an index, it keeps nothing.
    pub(crate) fn new(
        input: &Input,
        index: Option<&StackIndex>,
        frame: &Frame,
        process: ProcessId,
    ) -> Self {
        let times_ns = [frame.start_ns, frame.end_ns].into_iter();
        let stacks = index.map(|index| index.calls(input, process, times_ns));
        Self {
            process,
            visits: Vec::with_capacity(index.map_or(0, |_| frame.rows as usize)),
            stacks: stacks.unwrap_or_else(|| CallStacks::new(Vec::new())),
        }
    }

    #[inline(always)]
    pub(crate) fn see(&mut self, call: Call) {
        if let Some(node) = self.stacks.node(call.correlation) {
            self.visits.push(Visit {
                start_ns: call.start_ns,
                end_ns: call.end_ns(),
                tid: call.tid,
                node,
            });
        }
    }

    pub(crate) fn finish(self) -> Piece {
        Piece {
            process: self.process,
            calls: self.visits,
            ..Piece::default()
        }
    }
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
        Kind::COMMANDS => Some(Piece::of_commands(
            input,
            index,
            &input.brief_commands(frame)?,
        )),
        Kind::CALLS => {
            let begin = |process| CallTap::new(input, Some(index), frame, process);
            let picked = input.trace.pick_calls_with(frame, begin, CallTap::see);
            Some(input.account(frame, picked)?.1.finish())
        }
        _ => samples(input, index, frame),
    }
}

impl Piece {
    pub(crate) fn of_commands(input: &Input, index: &StackIndex, chunk: &BriefCommands) -> Self {
        let (process, operations) = (chunk.process, &chunk.entries);
        let launches_ns = chunk.rows.iter().map(|command| command.launch_ns);
        let mut stacks = index.calls(input, process, launches_ns);
        let launches = (chunk.rows.iter()).map(|command| stacks.node(command.correlation));
        let launches = Vec::from_iter(launches.map(|node| node.unwrap_or(ROOT)));
        let captured = |operation| index.node(process, capture_stack(operation));
        let captured: Vec<Node> = operations.iter().map(captured).collect();
        let works = by_start(chunk).map(|row| {
            let (command, launch) = (&chunk.rows[row], launches[row]);
            Work {
                launch_ns: command.launch_ns,
                start_ns: command.start_ns,
                end_ns: command.start_ns + command.duration_ns,
                tid: command.tid,
                operation: command.operation,
                launch,
                origin: match captured[command.operation as usize] {
                    ROOT => launch,
                    node => node,
                },
                outcome: command.outcome,
                is_upload: operations[command.operation as usize].kind == CommandKind::HostToDevice,
            }
        });
        let works: Vec<Work> = works.collect();
        let launch = |work: &Work| Visit {
            start_ns: work.launch_ns,
            end_ns: work.launch_ns + 1,
            tid: work.tid,
            node: work.launch,
        };
        Self {
            process,
            calls: match has_launch_calls(input) {
                true => Vec::new(),
                false => works.iter().map(launch).collect(),
            },
            operations: operations.clone(),
            works,
            samples: Vec::new(),
        }
    }
}

/// Returns the rows of the commands that keep a device busy, by start.
///
/// One queue's commands are mostly in order already. So the rows are first grouped by queue, and
/// the stable sort then finds those runs and only merges them.
fn by_start(chunk: &BriefCommands) -> impl Iterator<Item = usize> {
    let mut queues = Vec::from_iter(chunk.entries.iter().map(|operation| operation.queue));
    queues.sort_unstable();
    queues.dedup();
    let places = chunk.entries.iter().map(|operation| match operation.kind {
        CommandKind::Marker => queues.len(),
        _ => queues.partition_point(|&queue| queue < operation.queue),
    });
    let places: Vec<usize> = places.collect();
    let room = chunk.rows.len() / queues.len().max(1) * 5 / 4;
    let mut runs = Vec::from_iter(queues.iter().map(|_| Vec::with_capacity(room)));
    for (row, command) in chunk.rows.iter().enumerate() {
        if let Some(run) = runs.get_mut(places[command.operation as usize]) {
            run.push((command.start_ns, row));
        }
    }
    let mut keys = runs.concat();
    keys.sort_by_key(|&(start_ns, row)| u128::from(start_ns) << 64 | row as u128);
    keys.into_iter().map(|(_, row)| row)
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
