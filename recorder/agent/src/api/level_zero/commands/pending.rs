//! The commands that have not been seen to end, and what each queue waits for.
//!
//! A command is entered before its call is forwarded, since another thread may wait for its event
//! and reset it before that call has returned.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::pending_command::{PendingCommand, Source};
use super::queues::Queue;
use super::resources::TimingEvent;
use crate::intel::driver::Context;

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
    serial: u64,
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

/// One queue's entries, in the order of their serial numbers. They are added at the back, and leave
/// at or near the front, so nothing here takes longer as the backlog grows.
struct Backlog {
    context: Context,
    entries: VecDeque<Entry>,
}

impl Backlog {
    /// Returns the index of the first entry with this serial number or a later one.
    #[inline]
    fn index_of(&self, serial: u64) -> usize {
        match self.entries.back() {
            _ if serial == 0 => 0,
            Some(last) if last.serial == serial => self.entries.len() - 1,
            Some(last) if last.serial > serial => {
                (self.entries).partition_point(|entry| entry.serial < serial)
            }
            _ => self.entries.len(),
        }
    }

    #[inline]
    fn indices_of(&self, milestone: Milestone) -> Range<usize> {
        self.index_of(milestone.first)..self.index_of(milestone.end)
    }
}

#[derive(Default)]
pub(super) struct Pending {
    /// The key is a queue's id. A backlog may outlive its queue.
    backlogs: FxHashMap<u32, Backlog>,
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

    #[inline]
    fn add(&mut self, queue: &Queue, step: Step) -> Key {
        let serial = self.next_serial;
        self.next_serial += 1;
        let backlog = self.backlogs.entry(queue.id).or_insert_with(|| Backlog {
            context: queue.engine.place.context,
            entries: VecDeque::new(),
        });
        backlog.entries.push_back(Entry {
            serial,
            submitted: UNSUBMITTED,
            step,
        });
        (queue.id, serial)
    }

    #[inline]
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
        let backlog = self.backlogs.get(&milestone.queue);
        backlog.is_some_and(|backlog| !backlog.indices_of(milestone).is_empty())
    }

    #[inline]
    pub(super) fn command(&mut self, (queue, serial): Key) -> Option<&mut PendingCommand> {
        let backlog = self.backlogs.get_mut(&queue)?;
        let index = backlog.index_of(serial);
        match backlog.entries.get_mut(index)? {
            Entry {
                step: Step::Command(command),
                serial: found,
                ..
            } if *found == serial => Some(command),
            _ => None,
        }
    }

    /// The call that added these entries has returned at this tick.
    #[inline]
    pub(super) fn submitted(&mut self, added: Milestone, tick: u64) {
        let Some(backlog) = self.backlogs.get_mut(&added.queue) else {
            return;
        };
        let mut has_early_proof = false;
        for entry in backlog.entries.range_mut(backlog.indices_of(added)) {
            entry.submitted = tick.min(UNSUBMITTED - 1);
            has_early_proof |=
                matches!(&entry.step, Step::Command(command) if command.early_proof.is_some());
        }
        if has_early_proof {
            self.walk(added, None, usize::MAX, &mut Vec::new());
        }
    }

    /// Drops these entries, whose call has failed or whose queue is going.
    pub(super) fn cancel(&mut self, entries: Milestone) {
        let Some(backlog) = self.backlogs.get_mut(&entries.queue) else {
            return;
        };
        for entry in backlog.entries.drain(backlog.indices_of(entries)) {
            if let Step::Command(command) = entry.step {
                command.stop_reading();
            }
        }
    }

    /// Returns each queue that has entries, with its context, and forgets the others.
    pub(super) fn busy_queues(&mut self) -> Vec<(u32, Context)> {
        (self.backlogs).retain(|_, backlog| !backlog.entries.is_empty());
        let with_context = |(&queue, backlog): (&u32, &Backlog)| (queue, backlog.context);
        self.backlogs.iter().map(with_context).collect()
    }

    /// Returns the events of a queue's first commands that only a thread of ours may ask about,
    /// among so many entries.
    pub(super) fn blocking_events(&self, queue: u32, most: usize) -> Vec<Arc<TimingEvent>> {
        let entries = self
            .backlogs
            .get(&queue)
            .into_iter()
            .flat_map(|backlog| &backlog.entries);
        let submitted = entries
            .take(most)
            .take_while(|entry| entry.submitted != UNSUBMITTED);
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
        range: Milestone,
        proof: Option<Proof>,
        most: usize,
        awaited: &mut Vec<Milestone>,
    ) -> usize {
        // The backlog is taken out meanwhile, since a wait in it asks about other backlogs.
        let Some(mut backlog) = self.backlogs.remove(&range.queue) else {
            return 0;
        };
        let (first, mut removed, mut kept) = (backlog.index_of(range.first), 0, 0);
        while removed < most
            && kept < LOOK_AHEAD
            && let Some(entry) = backlog.entries.get_mut(first + kept)
            && entry.serial < range.end
            && proof.is_none_or(|proof| entry.submitted <= proof.submitted_by)
        {
            let (is_over, completion) = match &mut entry.step {
                &mut Step::Wait(milestone) if proof.is_some() => {
                    awaited.push(milestone);
                    (true, None)
                }
                &mut Step::Wait(milestone) if milestone.queue == range.queue => {
                    (backlog.indices_of(milestone).is_empty(), None)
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
            if let Some(Entry {
                step: Step::Command(command),
                ..
            }) = backlog.entries.remove(first + kept)
                && let Some((ending, seen)) = completion
            {
                command.record(ending, seen);
            }
        }
        self.backlogs.insert(range.queue, backlog);
        removed
    }
}
