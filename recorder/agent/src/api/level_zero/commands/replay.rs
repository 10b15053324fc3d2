//! The executions of a regular list, and how each keeps its own times.
//!
//! Every execution signals the same events. So before the next one begins, the times of the last
//! must be saved, and our events reset. If the last is over, the host does that. If it is not, we
//! do not wait: a *prologue*, a small list of ours, goes ahead of the new execution and does both
//! on the device. It copies the timestamps to a readback, resets our events, and then signals the
//! readback's event. Until that signal, the list's events are those of the earlier execution.
//!
//! A prologue must run on the same queue as the execution before it, and its copy is a kernel. So
//! an execution that overlaps another on a second queue, or on a copy engine, loses its times.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::events::Change;
use super::lists::{RegularList, Step};
use super::pending::{Key, Milestone};
use super::pending_command::{PendingCommand, Source};
use super::queues::Queue;
use super::resources::{Readback, Resources};
use super::state::State;
use super::work::Command;
use crate::core::thread::explain;
use crate::intel::driver::{CommandList, Event};

/// How many executions of one list can be in flight and timed. Each prologue costs the driver a
/// megabyte or so.
const MAX_PROLOGUES: usize = 256;

const OVERLAP: &str = "a Level Zero list was executed again while it was still running, on a copy \
    engine, on another queue or over 256 times, so some of its commands are not timed";

pub(super) struct Execution {
    /// The queue's handle and id.
    pub(super) queue: (usize, u32),
    /// Each command's step, and its entry.
    pub(super) commands: Vec<(usize, Key)>,
    pub(super) prologue: Option<Arc<Readback>>,
    /// The tick at which its call returned.
    submitted: u64,
    /// Whether the list's events may show another execution than this.
    is_ambiguous: bool,
}

impl RegularList {
    /// The events of ours that an execution signals.
    fn own_events(&self) -> impl Iterator<Item = Event> {
        (self.signalled.iter().map(|event| event.handle))
            .chain(self.readbacks.iter().map(|readback| readback.done()))
    }

    pub(super) fn is_over(&self, execution: &Execution, queues: &FxHashMap<usize, Queue>) -> bool {
        let (handle, id) = execution.queue;
        let queue = queues.get(&handle).filter(|queue| queue.id == id);
        let has_ended = || {
            (execution.prologue.as_ref()).is_none_or(|prologue| prologue.is_done())
                && self.end.is_some_and(Event::is_signalled)
        };
        queue.is_none_or(|queue| queue.idle_at >= execution.submitted)
            || !execution.is_ambiguous && has_ended()
    }

    /// Returns each step whose timestamps a prologue copies, with its event, in the copy's order.
    fn copied_steps(&self) -> Vec<(usize, Event)> {
        let copied = |(index, step): (usize, &Step)| match step.command {
            Some((_, Source::Event(event))) if self.engine.computes => Some((index, event)),
            _ => None,
        };
        self.steps.iter().enumerate().filter_map(copied).collect()
    }

    /// Returns a prologue that is not in use, which copies these events.
    fn prologue(
        &mut self,
        events: &[Event],
        resources: &mut Resources,
    ) -> Option<(CommandList, Arc<Readback>)> {
        let is_free = |(_, readback): &(_, Arc<Readback>)| {
            Arc::strong_count(readback) == 1
                && readback.is_done()
                && readback.done().reset().is_ok()
        };
        if self.prologues.front().is_some_and(is_free) {
            self.prologues.rotate_left(1);
            return self.prologues.back().cloned();
        }
        if self.prologues.len() == MAX_PROLOGUES {
            return None;
        }
        let place = self.engine.place;
        let readback = resources.timestamp_readback(place, events.len())?;
        let list = place
            .context
            .create_list(place.device, place.ordinal)
            .ok()?;
        let fill = || {
            if !events.is_empty() {
                readback.append_timestamp_copy(list, events)?;
            }
            list.append_barrier(None)?;
            self.own_events()
                .try_for_each(|event| list.append_reset(event))?;
            list.append_barrier(Some(readback.done()))?;
            list.close()
        };
        if fill().is_err() {
            list.destroy();
            return None;
        }
        self.prologues.push_back((list, readback));
        self.prologues.back().cloned()
    }

    /// Saves the times of the last execution, and makes the list's events ready for the next.
    /// Returns the prologue to execute first, if it takes one.
    fn rearm(&mut self, next: &mut Execution, state: &mut State) -> Option<CommandList> {
        let last = self.last.take()?;
        let is_over = self.is_over(&last, &state.queues);
        let copied = if is_over {
            Vec::new()
        } else {
            self.copied_steps()
        };
        let prologue = (!is_over && last.queue == next.queue).then(|| {
            let events: Vec<Event> = copied.iter().map(|&(_, event)| event).collect();
            self.prologue(&events, &mut state.resources)
        });
        let (list, readback) = prologue.flatten().unzip();
        let mut has_lost_times = !is_over && list.is_none();
        for (step, key) in last.commands {
            let Some(command) = state.pending.command(key) else {
                continue;
            };
            command.secure_counts(is_over);
            if command.settle() {
                continue;
            }
            let slot = copied.binary_search_by_key(&step, |&(step, _)| step);
            match (slot, &readback, &command.source, &self.steps[step].command) {
                (Ok(slot), Some(readback), Source::Event(_), _) => {
                    command.source = Source::Copied(readback.clone(), slot);
                }
                // An immediate list is copying them already.
                (.., Source::Copied(..), Some((_, Source::Event(_)))) => {}
                _ => {
                    command.settle_or_lose();
                    if command.is_lost() {
                        explain("list-executed-again", OVERLAP, false);
                    }
                }
            }
        }
        if has_lost_times {
            explain("list-executed-again", OVERLAP, false);
        } else if is_over {
            has_lost_times = !self.own_events().all(|event| event.reset().is_ok());
        }
        (next.is_ambiguous, next.prologue) = (has_lost_times, readback);
        list
    }

    /// Enters an execution on the queue with this handle, and adds its commands to `launched`.
    /// Returns the prologue to execute first, if it takes one.
    pub(super) fn execute(
        &mut self,
        (handle, queue): (usize, &Queue),
        is_recorded: bool,
        launched: &mut Vec<(Option<Key>, Command)>,
        state: &mut State,
    ) -> Option<CommandList> {
        let mut execution = Execution {
            queue: (handle, queue.id),
            commands: Vec::new(),
            prologue: None,
            submitted: u64::MAX,
            is_ambiguous: false,
        };
        let prologue = self.rearm(&mut execution, state);
        let first_mark = state.pending.mark();
        for (index, step) in self.steps.iter().enumerate() {
            let mark = state.pending.mark();
            for &(event, milestone) in &step.waits {
                if let Some(milestone) = milestone.or_else(|| state.milestone_of(event)) {
                    state.pending.add_wait(queue, milestone);
                }
            }
            let key = step.command.as_ref().and_then(|(command, source)| {
                let key = (!command.is_watched()).then(|| {
                    let pending = execution.command(queue, command, source, is_recorded);
                    state.pending.add_command(queue, pending)
                });
                execution.commands.extend(key.map(|key| (index, key)));
                launched.push((key, command.clone()));
                key
            });
            if let Some((event, change)) = step.change {
                let is_behind_all = self.engine.in_order || change == Change::Barrier;
                let milestone = state
                    .pending
                    .since(if is_behind_all { first_mark } else { mark }, queue);
                let milestone = if queue.engine.in_order && is_behind_all {
                    milestone.and_earlier()
                } else {
                    milestone
                };
                state.replay_change(event, change, milestone, key, self.end);
            }
        }
        self.last = Some(execution).filter(|execution| !execution.commands.is_empty());
        prologue
    }

    /// The call that submitted the last execution has returned. `is_whole` says whether the driver
    /// took the lists as we gave them.
    pub(super) fn submitted(&mut self, tick: u64, is_whole: bool) {
        if let Some(execution) = &mut self.last {
            execution.submitted = tick;
            execution.is_ambiguous |= !is_whole;
        }
    }

    /// Returns the event that ends the last execution, if that has block counts to bring and
    /// overlaps no other.
    pub(super) fn end_of_counting(&self) -> Option<Event> {
        let is_counted = |step: &Step| {
            (step.command.as_ref()).is_some_and(|(command, _)| command.counters().is_some())
        };
        let is_alone = |last: &Execution| last.prologue.is_none() && !last.is_ambiguous;
        (self.end).filter(|_| {
            self.last.as_ref().is_some_and(is_alone) && self.steps.iter().any(is_counted)
        })
    }
}

impl Execution {
    fn command(
        &self,
        queue: &Queue,
        command: &Command,
        source: &Source,
        is_recorded: bool,
    ) -> PendingCommand {
        let mut pending = PendingCommand::new(queue, source.clone());
        pending.prologue = self.prologue.clone();
        pending.counts = is_recorded.then(|| command.expect_counts()).flatten();
        if self.is_ambiguous {
            pending.source = Source::LOST;
            pending.secure_counts(false);
        }
        pending
    }
}

impl State {
    /// An execution is about to change one of the program's events, perhaps by this command.
    fn replay_change(
        &mut self,
        handle: Event,
        change: Change,
        milestone: Milestone,
        key: Option<Key>,
        end: Option<Event>,
    ) -> Option<()> {
        if let Some(earlier) = self.reader(handle) {
            earlier.settle_or_lose();
        }
        let event = self.events.get_mut(&handle)?;
        let sharer = key
            .and_then(|key| self.pending.command(key))
            .filter(|command| command.reads(handle));
        event.reader = key.filter(|_| sharer.is_some());
        if let Some(command) = sharer {
            command.gate = end.filter(|_| !event.is_fresh());
        }
        if !event.traits.is_counter_based() && change != Change::Reset {
            event.substitute = None;
        }
        event.will_change(change, milestone);
        Some(())
    }
}
