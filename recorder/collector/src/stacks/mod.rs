//! The host's call stacks: joins each to its call or to a graph's node, and samples quiet threads.
//!
//! This thread gives a stack its number, and writes the events that use it. The `resolver` names
//! its frames later, on a thread of its own.

mod autograd;
mod definitions;
mod events;
mod graphs;
mod quiet;
mod resolver;
mod sampler;
mod tree;
mod workers;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use gprec_format::ProcessId;
use gprec_ring::{Activity, AutogradNode, Call, Captured, Cut, StackMessage, Subject};
use gprec_tables::StackSample;
use rustc_hash::FxHashMap;

use crate::sink::Sink;
use autograd::{Candidates, History};
use definitions::{Definitions, Unresolved};
use events::Events;
use graphs::GraphNodes;
use quiet::Quiet;
use resolver::Job;
use sampler::{Reply, Request, Target};
use tree::Numbers;
pub(crate) use workers::{Workers, finish, write_definitions};

/// Calls nest when a driver runs the program's callbacks, but not this deep.
const MAX_OPEN_CALLS: usize = 16;

/// A stack that comes again after this many others is defined again.
const MAX_KNOWN_STACKS: usize = 1 << 17;

pub(crate) struct StackLog {
    process: ProcessId,
    pid: u32,
    /// By the index of their ring.
    threads: Vec<ThreadStacks>,
    numbers: Numbers,
    /// The number of each stack, by its hash and that of its forward stacks.
    known: FxHashMap<(u64, Option<u64>), u32>,
    history: History,
    /// The backward stacks of this pass over the rings, and of the one before. The forward calls
    /// that they need are in another ring, and have all been read by the end of the next pass.
    unlinked: [Vec<(Backward, Use)>; 2],
    graph_nodes: GraphNodes,
    /// Commands of graphs, by the number of passes for which they have waited for their node. That
    /// is in another ring, so it is read by the next pass, and linked by the one after.
    waiting: [Vec<Activity>; 3],
    events: Events,
    /// The stacks that other logs have asked for, by their tickets.
    ticketed: FxHashMap<u64, u32>,
    /// `None` once it is known that the process cannot be sampled.
    target: Option<Arc<Target>>,
    replies: (Sender<Reply>, Receiver<Reply>),
}

#[derive(Default)]
struct ThreadStacks {
    tid: u32,
    definitions: Definitions,
    /// The stacks of the calls that have not returned, with the ticks at which those began.
    open_calls: Vec<(u64, Taken)>,
    quiet: Quiet,
    is_in_backward: bool,
}

#[derive(Clone)]
enum Taken {
    Numbered(u32),
    /// Its number depends on its forward stack too.
    Backward(Backward),
}

#[derive(Clone)]
struct Backward {
    stack: Arc<Unresolved>,
    node: AutogradNode,
    node_type: Arc<str>,
    time_ns: u64,
}

/// What a stack is needed for.
enum Use {
    Call { correlation: u64, start_ns: u64 },
    GraphNode(u64),
    Sample(StackSample),
    Ticket(u64),
}

impl StackLog {
    pub(crate) fn new(process: ProcessId, pid: u32) -> Self {
        Self {
            process,
            pid,
            threads: Vec::new(),
            numbers: Numbers::default(),
            known: FxHashMap::default(),
            history: History::default(),
            unlinked: Default::default(),
            graph_nodes: GraphNodes::default(),
            waiting: Default::default(),
            events: Events::new(process),
            ticketed: FxHashMap::default(),
            target: Some(Target::new(pid)),
            replies: mpsc::channel(),
        }
    }

    /// Must be called with the number of rings before any of their records is added.
    pub(crate) fn begin_pass(&mut self, rings: usize) {
        (self.threads).resize_with(rings.max(self.threads.len()), ThreadStacks::default);
    }

    /// A ring's next thread goes on with the definitions of the one before.
    pub(crate) fn change_thread(&mut self, ring: usize, tid: u32, sink: &Sink) {
        let (thread, now_ns) = (&mut self.threads[ring], sink.timebase.now_ns());
        self.history.follow_thread(thread.tid, now_ns, None);
        (thread.tid, thread.is_in_backward) = (tid, false);
        thread.open_calls.clear();
        thread.quiet.python_thread = None;
        thread.quiet.restart(now_ns);
    }

    pub(crate) fn add_message(&mut self, ring: usize, message: StackMessage, sink: &mut Sink) {
        let ThreadStacks {
            definitions, quiet, ..
        } = &mut self.threads[ring];
        match message {
            StackMessage::Library(number, file) => definitions.define_library(number, file),
            StackMessage::PythonFrame(number, frame) => definitions.define_python_frame(number, frame),
            StackMessage::NodeType(number, name) => definitions.define_node_type(number, name),
            StackMessage::Stack(number, stack) => {
                report_cut(stack.cut, sink);
                definitions.define_stack(number, stack);
            }
            StackMessage::PythonThread(thread) => quiet.python_thread = Some(thread),
            StackMessage::ThreadEnded => self.change_thread(ring, 0, sink),
            StackMessage::NodeCloned { node, original } => self.graph_nodes.copied(node, original),
            StackMessage::UnknownInterpreter(name) => sink.report("unknown-python", false, || {
                format!(
                    "stacks have no Python frames of {name}; gprec reads those of CPython 3.9 to 3.14"
                )
            }),
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, ring: usize, subject: Subject, stack: Captured, sink: &mut Sink) {
        let time_ns = match subject {
            Subject::Call { start } => sink.timebase.time_ns(start),
            Subject::GraphNode(_) => self.threads[ring].quiet.since_ns(),
        };
        match (subject, self.take(ring, stack, time_ns, sink)) {
            (_, None) => {}
            (Subject::GraphNode(node), Some(taken)) => {
                self.apply(taken, Use::GraphNode(node), sink)
            }
            (Subject::Call { start }, Some(taken)) => {
                let thread = &mut self.threads[ring];
                thread.quiet.restart(time_ns);
                if thread.open_calls.len() == MAX_OPEN_CALLS {
                    thread.open_calls.remove(0);
                }
                thread.open_calls.push((start, taken));
            }
        }
    }

    /// Takes a stack that a message carries. Its number is known by the end of the next pass.
    pub(crate) fn add_for_ticket(
        &mut self,
        ring: usize,
        stack: Captured,
        (ticket, tick): (u64, u64),
        sink: &mut Sink,
    ) {
        if let Some(taken) = self.take(ring, stack, sink.timebase.time_ns(tick), sink) {
            self.apply(taken, Use::Ticket(ticket), sink);
        }
    }

    pub(crate) fn redeem(&mut self, ticket: u64) -> Option<u32> {
        self.ticketed.remove(&ticket)
    }

    /// Returns the starting tick of the call that the ring's last stack is waiting for.
    #[inline]
    pub(crate) fn awaited_call(&self, ring: usize) -> Option<u64> {
        Some(self.threads[ring].open_calls.last()?.0)
    }

    /// Takes any call that has returned. It has no correlation id if recording was off.
    #[inline]
    pub(crate) fn join(&mut self, ring: usize, call: &Call, id: Option<u64>, sink: &mut Sink) {
        let thread = &mut self.threads[ring];
        let Some((_, taken)) = thread.open_calls.pop_if(|(start, _)| *start == call.start) else {
            return;
        };
        thread.quiet.restart(sink.timebase.time_ns(call.end));
        if let Some(correlation) = id {
            let start_ns = sink.timebase.time_ns(call.start);
            let purpose = Use::Call {
                correlation,
                start_ns,
            };
            self.apply(taken, purpose, sink);
        }
    }

    /// Returns the stack at which a command of a graph was captured, if it has one. Returns `None`
    /// if that may not be known yet, and keeps the command for [`Self::take_waiting_activities`].
    #[inline]
    pub(crate) fn capture_stack_or_wait(&mut self, activity: &Activity) -> Option<Option<u32>> {
        if activity.graph_node == 0 {
            return Some(None);
        }
        let stack = self.capture_stack(activity.graph_node);
        self.waiting[0].extend(stack.is_none().then_some(*activity));
        stack.map(Some)
    }

    /// Call once after each pass.
    pub(crate) fn take_waiting_activities(&mut self) -> Vec<Activity> {
        self.waiting.rotate_right(1);
        std::mem::take(&mut self.waiting[0])
    }

    pub(crate) fn capture_stack(&mut self, node: u64) -> Option<u32> {
        self.graph_nodes.stack(node)
    }

    #[inline]
    fn take(
        &mut self,
        ring: usize,
        Captured { stack, autograd }: Captured,
        time_ns: u64,
        sink: &mut Sink,
    ) -> Option<Taken> {
        let thread = &mut self.threads[ring];
        let defined = thread.definitions.stacks.get(stack as usize)?;
        if let Some(autograd) = autograd {
            let backward_call = defined.backward_call.as_ref();
            let was_in_backward =
                std::mem::replace(&mut thread.is_in_backward, backward_call.is_some());
            if was_in_backward || backward_call.is_some() {
                (self.history).follow_thread(thread.tid, time_ns, backward_call);
            }
            let (number, next_sequence) = (autograd.thread, autograd.next_sequence);
            (self.history).add_call(number, next_sequence, time_ns, &defined.stack);
            if let Some(node) = autograd.node {
                return Some(Taken::Backward(Backward {
                    stack: defined.stack.clone(),
                    node,
                    node_type: (thread.definitions.node_types.get(node.node_type as usize))?
                        .clone(),
                    time_ns,
                }));
            }
        }
        if let Some(number) = defined.number {
            return Some(Taken::Numbered(number));
        }
        let unresolved = defined.stack.clone();
        if unresolved.locations.is_empty() && unresolved.cut.is_none() {
            return None;
        }
        let number = self.number(unresolved, None, sink);
        self.threads[ring].definitions.stacks[stack as usize].number = number;
        number.map(Taken::Numbered)
    }

    /// Returns a stack's number, and has the stack defined if it is new.
    fn number(
        &mut self,
        stack: Arc<Unresolved>,
        forward: Option<Candidates>,
        sink: &mut Sink,
    ) -> Option<u32> {
        let key = (stack.hash, forward.as_ref().map(Candidates::hash));
        if let Some(&number) = self.known.get(&key) {
            return Some(number);
        }
        if self.known.len() == MAX_KNOWN_STACKS {
            self.known.clear();
        }
        let number = self.numbers.next();
        let job = Job {
            process: self.process,
            pid: self.pid,
            numbers: self.numbers.clone(),
            number,
            stack,
            forward,
        };
        workers::define(job, sink).then(|| *self.known.entry(key).or_insert(number))
    }

    #[inline]
    fn apply(&mut self, taken: Taken, purpose: Use, sink: &mut Sink) {
        match (taken, purpose) {
            (Taken::Backward(backward), purpose) => self.unlinked[0].push((backward, purpose)),
            (Taken::Numbered(stack), Use::GraphNode(node)) => self.graph_nodes.made(node, stack),
            (Taken::Numbered(stack), Use::Ticket(ticket)) => {
                _ = self.ticketed.insert(ticket, stack)
            }
            (Taken::Numbered(stack), Use::Sample(sample)) => {
                (self.events).add_sample(StackSample { stack, ..sample }, sink);
            }
            (
                Taken::Numbered(stack),
                Use::Call {
                    correlation,
                    start_ns,
                },
            ) => self.events.add_call(correlation, stack, start_ns, sink),
        }
    }

    pub(crate) fn end_pass(&mut self, sink: &mut Sink) {
        while let Ok(reply) = self.replies.1.try_recv() {
            self.take_reply(reply, sink);
        }
        self.unlinked.swap(0, 1);
        for (backward, purpose) in std::mem::take(&mut self.unlinked[0]) {
            let forward =
                (self.history).candidates(backward.node, backward.node_type, backward.time_ns);
            if let Some(number) = self.number(backward.stack, Some(forward), sink) {
                self.apply(Taken::Numbered(number), purpose, sink);
            }
        }
    }

    /// Samples a ring's thread if it is due, or if this is the last chance and it is in a call.
    /// `in_call_since` is the starting tick of the call that it is in.
    pub(crate) fn watch(
        &mut self,
        ring: usize,
        in_call_since: Option<u64>,
        (now_ns, is_last): (u64, bool),
        sink: &mut Sink,
    ) {
        let Some(thread) = self.threads.get_mut(ring) else {
            return;
        };
        if !sink.windows.contain(now_ns) {
            return thread.quiet.skip_to(now_ns);
        }
        if !is_last && !thread.quiet.is_due(now_ns) {
            return;
        }
        let open_call = thread.open_calls.last();
        if let Some((_, taken)) =
            open_call.filter(|(start, _)| in_call_since.is_some_and(|since| since <= *start))
        {
            let taken = taken.clone();
            let sample = StackSample {
                time_ns: now_ns,
                duration_ns: thread.quiet.sample(now_ns),
                tid: thread.tid,
                stack: 0,
                in_call: true,
            };
            self.apply(taken, Use::Sample(sample), sink);
        } else if let (Some(python_thread), Some(target), false) =
            (thread.quiet.python_thread, &self.target, is_last)
        {
            let request = Request {
                target: target.clone(),
                thread: python_thread,
                ring,
                replies: self.replies.0.clone(),
            };
            if workers::sample(request, sink) {
                thread.quiet.request();
            }
        }
    }

    fn take_reply(&mut self, reply: Reply, sink: &mut Sink) {
        if let Some(target) = self.target.take_if(|target| target.refusal().is_some()) {
            sink.report("threads-not-sampled", false, || {
                format!(
                    "gprec may not read the memory of pid {}, so it cannot show where Python was \
                     between GPU calls ({}); that needs kernel.yama.ptrace_scope at 0 or 1, and a \
                     process that has not made itself undumpable",
                    self.pid,
                    target
                        .refusal()
                        .map(ToString::to_string)
                        .unwrap_or_default()
                )
            });
        }
        let thread = &mut self.threads[reply.ring];
        let (Some(start_ns), Some(stack)) = (thread.quiet.answer(reply.time_ns), reply.stack)
        else {
            return;
        };
        let tid = thread.tid;
        // A pass that is given its gradients launches nothing on the thread that called it.
        if !thread.is_in_backward
            && thread.quiet.since_ns() <= start_ns
            && let Some(call) = autograd::backward_call(&stack)
        {
            thread.is_in_backward = true;
            self.history.follow_thread(tid, start_ns, Some(&call));
        }
        if let Some(stack) = self.number(stack, None, sink) {
            let sample = StackSample {
                time_ns: reply.time_ns,
                duration_ns: reply.time_ns - start_ns,
                tid,
                stack,
                in_call: false,
            };
            self.events.add_sample(sample, sink);
        }
    }

    pub(crate) fn flush(&mut self, sink: &mut Sink) {
        self.events.flush(sink);
        workers::flush(self.process, false, sink);
    }

    /// Lets the resolver forget the process.
    pub(crate) fn end(&self, sink: &Sink) {
        workers::flush(self.process, true, sink);
    }
}

/// The other cuts are where a stack naturally ends, and only its row says so.
fn report_cut(cut: Option<Cut>, sink: &mut Sink) {
    let place = match cut {
        Some(Cut::GeneratedCode) => "code that was generated at run time",
        Some(Cut::UnwindData) => "a function that has no usable unwind data",
        _ => return,
    };
    sink.report("stacks-cut", false, || {
        format!("some stacks end at {place}, and lack its native callers")
    });
}
