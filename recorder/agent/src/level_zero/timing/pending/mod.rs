//! The commands that have not been seen to end, and what each queue waits for.
//!
//! A command is entered before its call is forwarded, since another thread may wait for its event
//! and reset it before that call has returned.

mod command;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::queues::Queue;
use super::resources::TimingEvent;
use crate::level_zero::driver::Context;
pub(super) use command::{PendingCommand, Source};

/// How many unfinished commands of a queue to look past. Engines keep nearly to a list's order.
const LOOK_AHEAD: usize = 16;

/// A queue's id, and a serial number. Serial numbers rise through the whole process.
pub(super) type Key = (u32, u64);

/// A range of one queue's entries, which have all finished once some event or fence is signalled.
#[derive(Clone, Copy)]
pub(super) struct Milestone {
    pub(super) queue: u32,
    first: u64,
    /// One past the last.
    end: u64,
}

impl Milestone {
    pub(super) fn all_of(queue: u32) -> Self {
        Self {
            queue,
            first: 0,
            end: u64::MAX,
        }
    }

    /// Also covers all that the queue got before.
    pub(super) fn and_earlier(self) -> Self {
        Self { first: 0, ..self }
    }

    /// Names the queue, and proves nothing.
    pub(super) fn emptied(self) -> Self {
        Self {
            first: self.end,
            ..self
        }
    }

    pub(super) fn is_empty(self) -> bool {
        self.first >= self.end
    }

    fn keys(self) -> std::ops::Range<Key> {
        (self.queue, self.first.min(self.end))..(self.queue, self.end)
    }
}

/// How the program has learnt that a milestone was reached. Times are ticks of the session's clock.
#[derive(Clone, Copy)]
pub(super) struct Proof {
    /// It covers only the entries whose calls had returned by this time.
    pub(super) submitted_by: u64,
    /// Those had finished by this time.
    pub(super) seen: u64,
    /// Whether the queue was idle, so that an event which is not signalled now never will be.
    pub(super) is_idle: bool,
}

impl Proof {
    pub(super) fn signal(seen: u64) -> Self {
        Self {
            submitted_by: u64::MAX,
            seen,
            is_idle: false,
        }
    }
}

struct Entry {
    context: Context,
    /// The tick at which its call returned; until then, [`UNSUBMITTED`].
    submitted: u64,
    step: Step,
}

const UNSUBMITTED: u64 = u64::MAX;

enum Step {
    Command(PendingCommand),
    /// The queue goes no further until another has reached this milestone.
    Wait(Milestone),
}

#[derive(Default)]
pub(super) struct Pending {
    entries: BTreeMap<Key, Entry>,
    next_serial: u64,
}

impl Pending {
    /// Marks the beginning of a milestone, which [`Self::since`] completes.
    pub(super) fn mark(&self) -> u64 {
        self.next_serial
    }

    /// Returns the milestone of all that a queue has got since a mark.
    pub(super) fn since(&self, mark: u64, queue: &Queue) -> Milestone {
        Milestone {
            queue: queue.id,
            first: mark,
            end: self.next_serial,
        }
    }

    fn add(&mut self, queue: &Queue, step: Step) -> Key {
        let key = (queue.id, self.next_serial);
        self.next_serial += 1;
        let entry = Entry {
            context: queue.engine.place.context,
            submitted: UNSUBMITTED,
            step,
        };
        self.entries.insert(key, entry);
        key
    }

    pub(super) fn add_command(&mut self, queue: &Queue, command: PendingCommand) -> Key {
        self.add(queue, Step::Command(command))
    }

    pub(super) fn add_wait(&mut self, queue: &Queue, milestone: Milestone) {
        let is_implied = queue.engine.in_order && milestone.queue == queue.id;
        if !is_implied && self.has_any(milestone) {
            self.add(queue, Step::Wait(milestone));
        }
    }

    pub(super) fn has_any(&self, milestone: Milestone) -> bool {
        self.entries.range(milestone.keys()).next().is_some()
    }

    pub(super) fn command(&mut self, key: Key) -> Option<&mut PendingCommand> {
        match &mut self.entries.get_mut(&key)?.step {
            Step::Command(command) => Some(command),
            Step::Wait(_) => None,
        }
    }

    /// The call that added these entries has returned at this tick.
    #[inline]
    pub(super) fn submitted(&mut self, added: Milestone, tick: u64) {
        let mut early_proof = None;
        for (_, entry) in self.entries.range_mut(added.keys()) {
            entry.submitted = tick.min(UNSUBMITTED - 1);
            if let Step::Command(command) = &mut entry.step
                && let Some(proof) = command.early_proof
            {
                early_proof = Some(proof);
            }
        }
        if early_proof.is_some() {
            self.walk(added, None, usize::MAX, &mut Vec::new());
        }
    }

    /// Drops these entries, whose call has failed or whose queue is going.
    pub(super) fn cancel(&mut self, entries: Milestone) {
        while let Some((&key, _)) = self.entries.range(entries.keys()).next() {
            if let Some(command) = self.command(key) {
                command.stop_reading();
            }
            self.entries.remove(&key);
        }
    }

    /// Returns each queue that has entries, with its context.
    pub(super) fn busy_queues(&self) -> Vec<(u32, Context)> {
        let first_from = |queue| {
            let (&(queue, _), entry) = self.entries.range((queue, 0)..).next()?;
            Some((queue, entry.context))
        };
        let next = |&(queue, _): &(u32, Context)| first_from(queue.checked_add(1)?);
        std::iter::successors(first_from(0), next).collect()
    }

    /// Returns the events of a queue's first commands that only a thread of ours may ask about,
    /// among so many entries.
    pub(super) fn blocking_events(&self, queue: u32, most: usize) -> Vec<Arc<TimingEvent>> {
        let entries = self.entries.range(Milestone::all_of(queue).keys());
        let submitted = entries.take(most).map(|(_, entry)| entry);
        let submitted = submitted.take_while(|entry| entry.submitted != UNSUBMITTED);
        let event = |entry: &Entry| match &entry.step {
            Step::Command(PendingCommand {
                source: Source::Timing(event),
                may_block: true,
                ..
            }) => Some(event.clone()),
            _ => None,
        };
        submitted.filter_map(event).collect()
    }

    /// Records the commands of a milestone, and of all that it had to wait for.
    pub(super) fn reach(&mut self, milestone: Milestone, proof: Proof) {
        let mut awaited = Vec::new();
        self.walk(milestone, Some(proof), usize::MAX, &mut awaited);
        while let Some(milestone) = awaited.pop() {
            self.walk(
                milestone,
                Some(Proof::signal(proof.seen)),
                usize::MAX,
                &mut awaited,
            );
        }
    }

    /// Records those of a queue's first commands that are found to have ended, with no query that
    /// could block. It removes `most` entries or fewer, and returns how many.
    pub(super) fn collect(&mut self, queue: u32, most: usize) -> usize {
        self.walk(Milestone::all_of(queue), None, most, &mut Vec::new())
    }

    /// Removes what has ended from a range of entries. Given a proof, it adds to `awaited` the
    /// milestones that the range has waited for.
    fn walk(
        &mut self,
        mut range: Milestone,
        proof: Option<Proof>,
        most: usize,
        awaited: &mut Vec<Milestone>,
    ) -> usize {
        let (mut removed, mut kept) = (0, 0);
        while removed < most
            && kept < LOOK_AHEAD
            && let Some((&key, entry)) = self.entries.range_mut(range.keys()).next()
            && proof.is_none_or(|proof| entry.submitted <= proof.submitted_by)
        {
            range.first = key.1 + 1;
            let (is_over, completion) = match &mut entry.step {
                &mut Step::Wait(milestone) if proof.is_some() => {
                    awaited.push(milestone);
                    (true, None)
                }
                &mut Step::Wait(milestone) => (!self.has_any(milestone), None),
                Step::Command(command) if entry.submitted == UNSUBMITTED => {
                    command.early_proof = command.early_proof.or(proof);
                    (false, None)
                }
                Step::Command(command) => {
                    let completion = command.completion(command.early_proof.or(proof));
                    (completion.is_some(), completion)
                }
            };
            if !is_over {
                kept += 1;
                continue;
            }
            removed += 1;
            if let Some(Step::Command(command)) = self.entries.remove(&key).map(|entry| entry.step)
                && let Some((ending, seen)) = completion
            {
                command.record(ending, seen);
            }
        }
        removed
    }
}
