//! The thread that names stacks. Reading a large library's symbols takes longer than a busy thread
//! takes to fill its ring, so the thread that drains the rings only numbers them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use gprec_format::{ProcessId, Table};
use gprec_symbols::{Location, Symbol, Symboliser};
use rustc_hash::FxHashMap;

use super::autograd::{self, Candidates};
use super::definitions::Unresolved;
use super::tree::{Numbers, Tree};

/// No further stack is taken on while this many frames wait for their names.
const MAX_WAITING_FRAMES: usize = 1 << 21;

/// The resolver forgets the stacks of all processes together, or all symbols, beyond these.
const MAX_STACKS: usize = 1 << 19;
const MAX_SYMBOLS: usize = 1 << 17;

/// How long the end of a recording waits for names, which a dead file server could hold for ever.
pub(super) const LAST_WAIT: Duration = Duration::from_secs(30);

/// The readers of DWARF and of mangled names recurse.
const THREAD_STACK_BYTES: usize = 16 << 20;

pub(super) struct Job {
    pub(super) process: ProcessId,
    pub(super) pid: u32,
    pub(super) numbers: Numbers,
    pub(super) number: u32,
    pub(super) stack: Arc<Unresolved>,
    pub(super) forward: Option<Candidates>,
}

enum Request {
    Define(Box<Job>),
    /// The second says that the process has ended.
    Flush(ProcessId, bool),
}

pub(super) enum Answer {
    Chunk(Table),
    /// The path of one of the user's binaries that has no name for an address.
    Nameless(Arc<str>),
}

pub(super) struct Resolver {
    requests: Sender<Request>,
    answers: Receiver<Answer>,
    waiting_frames: Arc<AtomicUsize>,
}

impl Resolver {
    pub(super) fn start() -> std::io::Result<Self> {
        let ((requests, inbox), (outbox, answers)) = (mpsc::channel(), mpsc::channel());
        let waiting_frames = Arc::new(AtomicUsize::new(0));
        let counter = waiting_frames.clone();
        let thread = std::thread::Builder::new().name("gprec-symbols".into());
        (thread.stack_size(THREAD_STACK_BYTES)).spawn(move || serve(inbox, &outbox, &counter))?;
        Ok(Self {
            requests,
            answers,
            waiting_frames,
        })
    }

    /// Returns false if the resolver is too far behind.
    pub(super) fn define(&self, job: Job) -> bool {
        let has_room = self.waiting_frames.load(Relaxed) < MAX_WAITING_FRAMES;
        has_room && {
            self.waiting_frames.fetch_add(job.weight(), Relaxed);
            self.requests.send(Request::Define(Box::new(job))).is_ok()
        }
    }

    pub(super) fn flush(&self, process: ProcessId, has_ended: bool) {
        let _ = self.requests.send(Request::Flush(process, has_ended));
    }

    pub(super) fn answer(&self) -> Option<Answer> {
        self.answers.try_recv().ok()
    }

    /// Waits for the last answers. Returns whether every stack was defined.
    pub(super) fn finish(self, mut take: impl FnMut(Answer)) -> bool {
        drop(self.requests);
        let deadline = Instant::now() + LAST_WAIT;
        loop {
            match (self.answers).recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(answer) => take(answer),
                Err(RecvTimeoutError::Timeout) => return false,
                Err(RecvTimeoutError::Disconnected) => {
                    return self.waiting_frames.load(Relaxed) == 0;
                }
            }
        }
    }
}

impl Job {
    /// In frames. A job with few of them takes memory too.
    fn weight(&self) -> usize {
        self.stack.locations.len() + 8
    }
}

fn serve(requests: Receiver<Request>, answers: &Sender<Answer>, waiting_frames: &AtomicUsize) {
    let mut symboliser = Symboliser::default();
    let mut trees: FxHashMap<ProcessId, Tree> = FxHashMap::default();
    let mut has_told_of_names = false;
    let send = |tree: &mut Tree| {
        let mut chunks = tree.chunks.drain(..);
        let _ = chunks.try_for_each(|chunk| answers.send(Answer::Chunk(chunk)).ok());
    };
    for request in requests {
        match request {
            Request::Define(job) => {
                if symboliser.size() > MAX_SYMBOLS {
                    symboliser = Symboliser::default();
                    trees.values_mut().for_each(Tree::forget);
                } else if trees.values().map(Tree::size).sum::<usize>() > MAX_STACKS {
                    trees.values_mut().for_each(Tree::forget);
                }
                let tree = (trees.entry(job.process))
                    .or_insert_with(|| Tree::new(job.process, job.numbers.clone()));
                let symbols = define(&job, tree, &mut symboliser);
                send(tree);
                waiting_frames.fetch_sub(job.weight(), Relaxed);
                let mut frames = symbols.iter().map(|&number| symboliser.symbol(number));
                if !has_told_of_names
                    && let Some(frame) = frames.rfind(|frame| frame.is_user)
                    && let (None, None, Some(path)) = (&frame.function, frame.line, &frame.library)
                {
                    has_told_of_names = answers.send(Answer::Nameless(path.clone())).is_ok();
                }
            }
            Request::Flush(process, has_ended) => {
                if let Some(tree) = trees.get_mut(&process) {
                    tree.flush();
                    send(tree);
                }
                trees.retain(|&known, _| known != process || !has_ended);
            }
        }
    }
}

/// Returns the stack's symbols.
fn define(job: &Job, tree: &mut Tree, symboliser: &mut Symboliser) -> Vec<u32> {
    let stand_in = match &job.forward {
        Some(forward) => [Location::Node(forward.node_type.clone())],
        None => [Location::Unknown],
    };
    let locations = Some(&job.stack.locations[..]).filter(|frames| !frames.is_empty());
    let symbols = symboliser.resolve(job.pid, locations.unwrap_or(&stand_in));
    let forward = job.forward.as_ref().and_then(|candidates| {
        let (symbols, stack) = choose_forward(candidates, job.pid, symboliser)?;
        tree.intern(&symbols, stack.cut, symboliser)
    });
    tree.define(job.number, (&symbols, job.stack.cut), forward, symboliser);
    symbols
}

/// Returns the symbols of the forward stack, and the stack that they are from. `autograd` explains
/// the choice.
fn choose_forward<'a>(
    candidates: &'a Candidates,
    pid: u32,
    symboliser: &mut Symboliser,
) -> Option<(Vec<u32>, &'a Unresolved)> {
    let stacks = [
        &candidates.before,
        &candidates.after,
        &candidates.backward_call,
    ];
    let [before, after, backward_call] = stacks.map(|stack| {
        let stack = stack.as_deref()?;
        Some((symboliser.resolve(pid, &stack.locations), stack))
    });
    let frames = |numbers: &[u32]| -> Vec<&Symbol> {
        (numbers.iter().map(|&number| symboliser.symbol(number))).collect()
    };
    let Some((mut symbols, stack)) = after else {
        return backward_call;
    };
    let (node, after) = (
        gprec_symbols::node_name(&candidates.node_type),
        frames(&symbols),
    );
    if candidates.is_adjacent && autograd::can_have_made(&node, &after) {
        return Some((symbols, stack));
    }
    let depth = before.map_or(0, |(before, _)| {
        autograd::shared_depth(&frames(&before), &after)
    });
    let has_a_users_frame = after[..depth].iter().any(|frame| frame.is_user);
    symbols.truncate(depth);
    match backward_call {
        Some(call) if !has_a_users_frame => Some(call),
        _ => Some((symbols, stack)),
    }
}
