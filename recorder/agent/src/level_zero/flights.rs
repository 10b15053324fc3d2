//! The commands that have not been seen to end, and the harvest of their times.
//!
//! A flight is entered before its call is forwarded, since another thread may wait for its event
//! and reset it before that call has returned.

use std::collections::BTreeMap;
use std::sync::Arc;

use gprec_ring::{Completion, Ending, Level};

use super::blocks::Counts;
use super::driver::{self, Callee};
use super::stock::{Place, Snapshot, Stocks};
use super::table::Id;
use crate::thread::Thread;

/// How many unfinished commands of a lane to look past. Engines keep nearly to a list's order.
const LOOK_AHEAD: usize = 16;

/// A lane's id, and a serial number.
pub(super) type Key = (u32, u64);

/// Where a command's timestamps will be.
#[derive(Clone)]
pub(super) enum Source {
    Event(usize),
    Saved(Arc<Snapshot>, usize),
    /// Read already, with a tick by which it had ended; or 0 for any tick from now on.
    Known(Ending, u64),
}

impl Source {
    pub(super) const LOST: Self = Self::Known(Ending::NoTimestamps, 0);
}

pub(super) struct Flight {
    pub(super) place: Place,
    pub(super) source: Source,
    /// An event of ours. Until it is signalled, the source's event may show an earlier use.
    pub(super) gate: Option<usize>,
    /// Until this is done, the source's event and the gate belong to an earlier execution.
    pub(super) after: Option<Arc<Snapshot>>,
    /// An event of ours that goes back to the stock.
    pub(super) lent: Option<usize>,
    /// Whether our event stands in for the program's, which a barrier then signals.
    pub(super) is_relayed: bool,
    pub(super) counts: Option<Box<Counts>>,
    /// Once the call has returned: the command's id, and the tick of that.
    launch: Option<(u64, u64)>,
}

/// What the program has just learnt of a lane.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    Nothing,
    /// All that was launched by the first tick had ended by the second.
    Idle(u64, u64),
    /// The same, and so had this flight; unless the fence or event was signalled from before.
    Signal(u64, u64, Option<Key>),
}

impl Flight {
    pub(super) fn new(place: Place, source: Source) -> Self {
        Self {
            place,
            source,
            gate: None,
            after: None,
            lent: None,
            is_relayed: false,
            counts: None,
            launch: None,
        }
    }

    pub(super) fn reads(&self, event: usize) -> bool {
        matches!(self.source, Source::Event(it) if it == event)
    }

    pub(super) fn is_lost(&self) -> bool {
        matches!(self.source, Source::Known(Ending::NoTimestamps, _))
    }

    fn has_begun(&self) -> bool {
        self.after
            .as_ref()
            .is_none_or(|it| driver::is_signalled(it.done))
    }

    /// `None` while the command has not ended.
    #[inline]
    fn ending(&self) -> Option<Ending> {
        match &self.source {
            Source::Known(ending, _) => Some(*ending),
            _ if !self.has_begun() => None,
            Source::Saved(snapshot, index) => snapshot.ending(*index),
            Source::Event(event) => match self.gate {
                None => driver::ending(*event),
                Some(gate) => driver::is_signalled(gate)
                    .then(|| driver::ending(*event).unwrap_or(Ending::NoTimestamps)),
            },
        }
    }

    /// Keeps the times if the command has ended, and says whether it has.
    pub(super) fn settle(&mut self) -> bool {
        self.keep(self.ending())
    }

    /// The same, when the program has shown that it takes the command for ended.
    pub(super) fn settle_on_trust(&mut self) -> bool {
        match self.source {
            Source::Event(event) if self.has_begun() => self.keep(driver::ending(event)),
            _ => self.settle(),
        }
    }

    fn keep(&mut self, ending: Option<Ending>) -> bool {
        if let Some(ending) = ending
            && !matches!(self.source, Source::Known(..))
        {
            self.source = Source::Known(ending, Thread::current().map_or(0, Thread::now));
        }
        ending.is_some()
    }

    /// Its event is about to be used again.
    pub(super) fn give_up(&mut self) {
        if !self.settle() {
            self.source = Source::LOST;
        }
    }

    /// The program destroys its event, list or context, and so takes it for ended.
    pub(super) fn orphan(&mut self) {
        self.settle_on_trust();
        self.give_up();
    }

    /// Reads its counts now, if it has any and has ended, as their memory is about to go.
    pub(super) fn secure_counts(&mut self, has_ended: bool) {
        match &mut self.counts {
            Some(counts) if has_ended => counts.take(),
            Some(counts) => counts.lose(),
            None => {}
        }
    }

    fn completion(&self, key: Key, wait: Wait, thread: &Thread) -> Option<Completion> {
        let (command, launched) = self.launch?;
        let ending = match (self.ending(), wait) {
            (Some(ending), _) => ending,
            (None, Wait::Idle(start, _)) if launched <= start => Ending::NoTimestamps,
            (None, _) => return None,
        };
        let seen = match (wait, &self.source) {
            (Wait::Idle(start, end) | Wait::Signal(start, end, _), _) if launched <= start => end,
            (Wait::Signal(_, end, waited), _) if waited == Some(key) => end,
            (_, &Source::Known(_, seen @ 1..)) => seen,
            _ => thread.now(),
        };
        Some(Completion {
            command,
            seen,
            ending,
        })
    }

    fn land(self, stocks: &mut Stocks) {
        let Some(event) = self.lent else { return };
        if self.is_relayed {
            // Intel's driver prints a kernel's `printf` when its own event is waited for.
            let _ = Id::zeEventHostSynchronize.call([event, 0]);
        }
        if driver::is_signalled(event) {
            stocks.give_back(self.place, event);
        } else {
            stocks.abandon(self.place, event);
        }
    }
}

#[derive(Default)]
pub(super) struct Flights {
    all: BTreeMap<Key, Flight>,
    serials: u64,
}

impl Flights {
    pub(super) fn add(&mut self, lane: u32, flight: Flight) -> Key {
        self.serials += 1;
        self.all.insert((lane, self.serials), flight);
        (lane, self.serials)
    }

    pub(super) fn get(&mut self, key: Key) -> Option<&mut Flight> {
        self.all.get_mut(&key)
    }

    /// The flight's call has returned at this tick.
    pub(super) fn launched(&mut self, key: Key, command: u64, tick: u64) {
        if let Some(flight) = self.get(key) {
            flight.launch = Some((command, tick));
        }
    }

    /// The flight's call has failed.
    pub(super) fn cancel(&mut self, key: Key) {
        self.all.remove(&key);
    }

    pub(super) fn busy_lanes(&self) -> Vec<u32> {
        let first_from = |lane| self.all.range((lane, 0)..).next().map(|(key, _)| key.0);
        std::iter::successors(first_from(0), |lane| first_from(lane.checked_add(1)?)).collect()
    }

    pub(super) fn give_up_context(&mut self, context: usize) {
        for flight in self
            .all
            .values_mut()
            .filter(|it| it.place.context == context)
        {
            flight.orphan();
            flight.secure_counts(!flight.is_lost());
            flight.lent = None;
        }
    }

    /// Records the end of a lane's finished commands, of `most` at most. Returns how many.
    pub(super) fn harvest(
        &mut self,
        lane: u32,
        wait: Wait,
        most: usize,
        stocks: &mut Stocks,
    ) -> usize {
        let Some(thread) = Thread::current() else {
            return 0;
        };
        let (mut from, mut ended, mut unfinished) = ((lane, 0), 0, 0);
        while let Some((&key, flight)) = self.all.range(from..=(lane, u64::MAX)).next()
            && ended < most
            && unfinished < LOOK_AHEAD
        {
            from = (lane, key.1 + 1);
            let Some(completion) = flight.completion(key, wait, thread) else {
                unfinished += 1;
                continue;
            };
            if let Some(mut flight) = self.all.remove(&key) {
                // The counts go first, while the collector still knows their launch.
                if let Some(counts) = flight.counts.take() {
                    counts.send(completion.command, thread);
                }
                flight.land(stocks);
            }
            if thread.records(Level::Paused) {
                thread.push(completion.words());
            }
            ended += 1;
        }
        ended
    }
}
