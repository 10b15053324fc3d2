//! One pass over a trace, which gives every command and every gap to a stack.
//!
//! The report makes this pass together with its own, so that each chunk is decoded once. Workers
//! take the chunks in the order of their starts, and each makes its chunk's `Piece`. Gaps must be
//! found in that order too, so a finished piece waits in an inbox. Whichever worker finds the sums
//! free then adds the pieces whose turn has come, while the others go on decoding.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use gprec_format::{CommandKind, Frame, Kind, Outcome, ProcessId};
use rustc_hash::FxHashMap;

use super::blame::Blame;
use super::host::Position;
use super::idle::Gaps;
use super::read::{self, Piece};
use super::{Cost, Node, ProcessLines, Site, SiteKind, StackIndex};
use crate::base::{Names, Selection, lock};
use crate::input::Input;
use crate::steps::Job;

/// Once so many pieces wait for each worker, the workers wait for the sums.
const WAITING_PIECES: usize = 4;

/// On a busy machine, the worker whose turn it is may have lost its core. The others then pause, so
/// that their pieces do not fill the memory. They give up in the end, since it may have panicked.
const PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSES: usize = 20;

/// A stack, and the kernel or the transfer that it ends in.
type Leaf = (Node, Site);

/// What one trace adds to a profile.
pub(crate) struct Contribution {
    pub(super) index: StackIndex,
    pub(super) commands: FxHashMap<Leaf, Cost>,
    pub(super) idle: Vec<(ProcessLines, FxHashMap<Position, Cost>)>,
    pub(super) is_whole: bool,
    pub(super) lacks_operators: bool,
    pub(super) imported_from: Option<String>,
    pub(super) name: String,
    pub(super) gaps: Vec<String>,
}

pub(crate) struct Pass<'a> {
    pub index: StackIndex,
    /// The chunks to read, by start.
    pub frames: Vec<&'a Frame>,
    /// For each of those, a time before which neither it nor any later chunk has an event.
    watermarks_ns: Vec<u64>,
    input: &'a Input<'a>,
    selection: &'a Selection,
    names: &'a Names,
    job: &'a Job,
    /// The pieces by the places of their chunks, each with the costs of its commands.
    inbox: Mutex<BTreeMap<usize, Option<Costed>>>,
    sums: Mutex<Sums>,
}

type Costed = (Vec<(Leaf, Cost)>, Piece);

#[derive(Default)]
struct Sums {
    /// How many of the chunks have been added.
    added: usize,
    commands: FxHashMap<Leaf, Cost>,
    processes: BTreeMap<ProcessId, Gaps>,
}

impl<'a> Pass<'a> {
    /// Returns `None` for a trace without stacks. `job` says where start-up ends.
    pub(crate) fn new(
        input: &'a Input<'a>,
        selection: &'a Selection,
        names: &'a Names,
        job: &'a Job,
    ) -> Option<Self> {
        let index = StackIndex::read(input)?;
        let window = input.own(selection.window);
        let around = |kind| read::frames_around(input, kind, &[window]);
        let events = [around(Kind::COMMANDS), around(Kind::CALLS)].concat();
        let mut turns = Vec::from_iter(events.into_iter().map(|frame| (frame.start_ns, frame)));
        // A sample stands for the time before it, so its chunk is read one turn early.
        let samples = around(read::samples_kind());
        let starts_ns = samples.iter().map(|frame| frame.start_ns);
        turns.extend(
            [0].into_iter()
                .chain(starts_ns)
                .zip(samples.iter().copied()),
        );
        turns.sort_by_key(|&(from_ns, _)| from_ns);
        let (watermarks_ns, frames): (Vec<u64>, Vec<&Frame>) = turns.into_iter().unzip();
        Some(Self {
            index,
            frames,
            watermarks_ns,
            input,
            selection,
            names,
            job,
            inbox: Mutex::default(),
            sums: Mutex::default(),
        })
    }

    /// Reads a chunk that the caller has no use for.
    pub(crate) fn read(&self, place: usize) {
        let piece = read::decode(self.input, &self.index, self.frames[place]);
        self.add(place, piece);
    }

    /// Takes the piece of `frames[place]`, or `None` if that chunk is damaged.
    pub(crate) fn add(&self, place: usize, piece: Option<Piece>) {
        let costed = piece.map(|piece| (self.command_costs(&piece), piece));
        lock(&self.inbox).insert(place, costed);
        if let Ok(mut sums) = self.sums.try_lock() {
            self.empty_inbox(&mut sums);
        }
        let is_crowded = || lock(&self.inbox).len() > WAITING_PIECES * rayon::current_num_threads();
        for _ in (0..MAX_PAUSES).take_while(|_| is_crowded()) {
            self.empty_inbox(&mut lock(&self.sums));
            if is_crowded() {
                std::thread::sleep(PAUSE);
            }
        }
    }

    fn empty_inbox(&self, sums: &mut Sums) {
        let take = |place| lock(&self.inbox).remove(&place);
        while let Some(costed) = take(sums.added) {
            sums.added += 1;
            let Some((costs, piece)) = costed else {
                continue;
            };
            for (leaf, cost) in costs {
                *sums.commands.entry(leaf).or_default() += cost;
            }
            let gaps = sums.processes.entry(piece.process).or_insert_with(|| {
                let window = self.input.own(self.selection.window);
                let steady_ns = self.steady_ns(piece.process);
                Gaps::new(self.input, piece.process, window, steady_ns)
            });
            gaps.take(piece);
            if let Some(&until_ns) = self.watermarks_ns.get(sums.added) {
                gaps.advance(&self.index.tree, until_ns);
            }
        }
    }

    /// Returns when a process's steady steps begin, on the trace's own clock. One whose steps were
    /// not looked for is taken to run in step with the job's main process.
    fn steady_ns(&self, process: ProcessId) -> u64 {
        let (source, mut runs) = (self.input.source, self.job.runs.iter());
        let run = runs.find(|run| (run.trace, run.process) == (source.index, process));
        let run = run.or_else(|| self.job.main());
        let run = run.filter(|run| run.startup_ns().is_some());
        let steady = run.and_then(|run| run.typical());
        let steady = steady.filter(|steady| steady.total.busy_ns() > 0);
        let start_ns = steady.map_or(0, |steady| steady.window.start_ns);
        start_ns.saturating_sub(source.offset_ns)
    }

    /// A command counts in the window in which it starts, as in the report.
    fn command_costs(&self, piece: &Piece) -> Vec<(Leaf, Cost)> {
        let (window, selection) = (self.input.own(self.selection.window), self.selection);
        let mut sums = FxHashMap::<(Node, u32), (u64, u64, u64)>::default();
        for work in (piece.works.iter()).filter(|work| window.contains(work.start_ns)) {
            let (count, untimed, ns) = sums.entry((work.origin, work.operation)).or_default();
            *count += 1;
            *untimed += u64::from(work.outcome != Outcome::Timed);
            *ns = ns.saturating_add(work.end_ns - work.start_ns);
        }
        let leaves = piece.operations.iter().map(|operation| {
            let name = self.names.of(operation);
            let (kind, text) = match operation.kind {
                CommandKind::Kernel | CommandKind::Batch => (SiteKind::Kernel, name.text().into()),
                other => (SiteKind::Transfer, format!("[{}]", other.name())),
            };
            let is_kept = kind == SiteKind::Kernel && selection.keeps_kernel(&name);
            (is_kept || !selection.names_kernels()).then(|| Site::marker(kind, Some(&text)))
        });
        let leaves: Vec<Option<Site>> = leaves.collect();
        let costs = sums.into_iter().filter_map(|((node, operation), sum)| {
            let (leaf, (count, untimed, ns)) = (leaves[operation as usize].clone()?, sum);
            let is_backward = self.index.tree.is_backward(node);
            let mut cost = Cost {
                untimed,
                backward_ns: if is_backward { ns } else { 0 },
                ..Cost::default()
            };
            match leaf.kind {
                SiteKind::Kernel => (cost.launches, cost.kernel_ns) = (count, ns),
                _ => (cost.transfers, cost.transfer_ns) = (count, ns),
            }
            Some(((node, leaf), cost))
        });
        costs.collect()
    }

    /// Call this once every chunk has been added.
    pub(crate) fn finish(self) -> Contribution {
        let mut sums = std::mem::take(&mut *lock(&self.sums));
        self.empty_inbox(&mut sums);
        let (input, tree) = (self.input, &self.index.tree);
        let processes = sums.processes.into_iter();
        let idle = processes.filter_map(|(process, mut gaps)| {
            gaps.finish(tree, input, process);
            let times =
                (gaps.costs.iter()).map(|(&at, cost)| (at, cost.idle_ns - cost.late_start_ns));
            let lines = ProcessLines {
                trace: input.source.index,
                process,
                rank: input.directory.rank(process),
                pid: input.directory.pid(process),
                idlest: Blame::rank(tree, times).into_iter().next(),
                last_seen: gaps.last_seen(tree, input),
                last_call: gaps.last_call(tree),
            };
            gaps.has_commands().then_some((lines, gaps.costs))
        });
        let idle = idle.collect();
        self.index.forget_calls();
        Contribution {
            idle,
            index: self.index,
            commands: sums.commands,
            lacks_operators: input.property("stacks") == Some("python"),
            is_whole: input.is_gapless(),
            imported_from: input.property("imported_from").map(String::from),
            name: input.name(),
            gaps: input.gaps(),
        }
    }
}
