//! One command that has not been seen to end, and the reading of its times.

use std::sync::Arc;

use gprec_ring::{Completion, Ending, Level};

use super::block_counts::Counts;
use super::pending::Proof;
use super::queues::Queue;
use super::resources::{Readback, TimingEvent, ending_of};
use super::state::now;
use crate::core::thread::Thread;
use crate::intel::driver::{Device, Event};

/// Where a command's timestamps will be.
#[derive(Clone)]
pub(super) enum Source {
    /// An event of ours that serves this command alone.
    Timing(Arc<TimingEvent>),
    /// A shared event of the program's, or one of ours that a regular list owns.
    Event(Event),
    /// The device copies them to this index of a readback.
    Copied(Arc<Readback>, usize),
    /// They have been read, at this tick if that is known.
    Known(Ending, Option<u64>),
}

impl Source {
    pub(super) const LOST: Self = Self::Known(Ending::NoTimestamps, None);
}

pub(super) struct PendingCommand {
    pub(super) source: Source,
    /// An event of ours. Until it is signalled, the source's event may show an earlier use.
    pub(super) gate: Option<Event>,
    /// Until this is done, the source's event and the gate belong to an earlier execution.
    pub(super) prologue: Option<Arc<Readback>>,
    pub(super) counts: Option<Box<Counts>>,
    /// Events of ours that the command reads on the device.
    pub(super) inputs: Vec<Arc<TimingEvent>>,
    /// The collector's id for it, if its launch is recorded.
    pub(super) id: Option<u64>,
    pub(super) device: Device,
    /// Whether it is on an in-order immediate list, where a query of its event might block.
    pub(super) may_block: bool,
    /// Set if the program saw it finish before its own call had returned.
    pub(super) early_proof: Option<Proof>,
}

impl PendingCommand {
    pub(super) fn new(queue: &Queue, source: Source) -> Self {
        Self {
            source,
            gate: None,
            prologue: None,
            counts: None,
            inputs: Vec::new(),
            id: None,
            device: queue.engine.place.device,
            may_block: queue.engine.in_order,
            early_proof: None,
        }
    }

    pub(super) fn reads(&self, event: Event) -> bool {
        matches!(self.source, Source::Event(own) if own == event)
    }

    pub(super) fn is_lost(&self) -> bool {
        matches!(self.source, Source::Known(Ending::NoTimestamps, _))
    }

    fn has_begun(&self) -> bool {
        (self.prologue.as_ref()).is_none_or(|prologue| prologue.is_done())
    }

    /// Returns `None` while the command has not ended, or cannot safely be asked.
    #[inline]
    fn ending(&self, is_finished: bool) -> Option<Ending> {
        match &self.source {
            Source::Known(ending, _) => Some(*ending),
            Source::Timing(event) if self.may_block && !is_finished => event.last_read(),
            Source::Timing(event) => event.read(),
            _ if !self.has_begun() => None,
            Source::Copied(readback, index) => readback.ending(*index),
            &Source::Event(event) => match self.gate {
                None => ending_of(event),
                Some(gate) => {
                    (gate.is_signalled()).then(|| ending_of(event).unwrap_or(Ending::NoTimestamps))
                }
            },
        }
    }

    /// Keeps the times if the command has ended, and says whether it has.
    pub(super) fn settle(&mut self) -> bool {
        self.keep(self.ending(false))
    }

    /// Does the same without the gate, when the program has shown that it takes the event for
    /// signalled.
    pub(super) fn settle_on_trust(&mut self) -> bool {
        match self.source {
            Source::Event(event) if self.has_begun() => self.keep(ending_of(event)),
            _ => self.settle(),
        }
    }

    fn keep(&mut self, ending: Option<Ending>) -> bool {
        if let Some(ending) = ending
            && !matches!(self.source, Source::Known(..))
        {
            self.source = Source::Known(ending, Some(now()));
        }
        ending.is_some()
    }

    /// Reads its event for the last time, since that is about to be used again.
    pub(super) fn settle_or_lose(&mut self) {
        if !self.settle() {
            self.source = Source::LOST;
        }
    }

    /// Lets go of its event, which the program is about to destroy, and so takes for signalled.
    pub(super) fn detach(&mut self) {
        if !self.settle_on_trust() && matches!(self.source, Source::Event(_)) {
            self.source = Source::LOST;
        }
    }

    /// Reads its counts now, if it has any and has ended, as their memory is about to be reused.
    pub(super) fn secure_counts(&mut self, has_ended: bool) {
        match &mut self.counts {
            Some(counts) if has_ended => counts.take(),
            Some(counts) => counts.lose(),
            None => {}
        }
    }

    /// Call this before dropping a command that has not ended, as `poll` may still have its event.
    pub(super) fn stop_reading(&self) {
        if let Source::Timing(event) = &self.source {
            event.stop_reading();
        }
    }

    /// Returns how it ended and by when, if it has.
    #[inline]
    pub(super) fn completion(&mut self, proof: Option<Proof>) -> Option<(Ending, u64)> {
        let ending = match (self.ending(proof.is_some()), proof) {
            (Some(ending), Some(_)) => ending,
            (Some(ending), None) if self.counts.as_deref().is_none_or(Counts::have_arrived) => {
                ending
            }
            (None, Some(Proof { is_idle: true, .. })) => {
                self.secure_counts(false);
                self.stop_reading();
                Ending::NoTimestamps
            }
            _ => return None,
        };
        let read_at = match self.source {
            Source::Known(_, tick) => tick,
            _ => None,
        };
        let bounds = proof.map(|proof| proof.seen).into_iter().chain(read_at);
        Some((ending, bounds.min().unwrap_or_else(now)))
    }

    pub(super) fn record(self, ending: Ending, seen: u64) {
        let (Some(command), Some(thread)) = (self.id, Thread::current()) else {
            return;
        };
        // The counts go first, while the collector still knows their launch.
        if let Some(counts) = self.counts {
            counts.send(command, thread);
        }
        if thread.records(Level::Paused) {
            thread.push(
                Completion {
                    command,
                    seen,
                    ending,
                }
                .words(),
            );
        }
    }
}
