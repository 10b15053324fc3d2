//! Regular command lists, whose commands signal the same events at every execution.
//!
//! If the last execution is over, the host reads those events and resets ours. If it is not, we
//! do not wait: a *prologue*, a list of ours, goes ahead of the new execution and does both on the
//! device.

use std::sync::Arc;

use gprec_ring::{Work, WorkKind};
use rustc_hash::FxHashMap;

use super::driver::{self, Callee, Typed, at};
use super::execute::Batch;
use super::flights::{Flight, Key, Source};
use super::objects::Engine;
use super::state::{State, explain};
use super::stock::{Place, Snapshot, Stocks};
use super::table::Id;
use super::work::Command;

const LIST_DESCRIPTION: u32 = 0xf;
/// How many executions of one list can be in flight and timed. Each prologue costs the driver a
/// megabyte or so.
const MAX_PROLOGUES: usize = 256;
const END_PATIENCE_NS: usize = 1_000_000_000;

pub(super) struct Item {
    pub(super) command: Command,
    pub(super) source: Source,
    /// The program's event, or 0.
    pub(super) signal: usize,
}

impl Item {
    fn shares_its_event(&self) -> bool {
        matches!(self.source, Source::Event(event) if event == self.signal)
    }
}

/// What a regular list holds.
pub(super) struct Recording {
    pub(super) place: Place,
    pub(super) engine: Engine,
    /// We add nothing to such a list, and an execution is one untimed command.
    pub(super) is_opaque: bool,
    /// Signalled by the list's last command.
    pub(super) end: Option<usize>,
    items: Vec<Item>,
    borrowed: Vec<usize>,
    /// Those that the list itself takes.
    snapshots: Vec<Arc<Snapshot>>,
    /// The program's events that the list changes, each with the item that signals it last.
    touched: FxHashMap<usize, Option<usize>>,
    prologues: Vec<(usize, Arc<Snapshot>)>,
    last: Option<Run>,
}

/// One execution.
struct Run {
    lane: usize,
    lane_id: u32,
    /// One for each item.
    flights: Vec<Key>,
    prologue: Option<Arc<Snapshot>>,
    /// The tick at which its call returned.
    submitted: u64,
    /// Whether the list's events may show another execution than this.
    is_muddled: bool,
}

impl Recording {
    pub(super) fn new(place: Place, engine: Engine, is_opaque: bool) -> Self {
        Self {
            place,
            engine,
            is_opaque,
            end: None,
            items: Vec::new(),
            borrowed: Vec::new(),
            snapshots: Vec::new(),
            touched: FxHashMap::default(),
            prologues: Vec::new(),
            last: None,
        }
    }

    pub(super) fn emptied(&self) -> Self {
        Self::new(self.place, self.engine, self.is_opaque)
    }

    pub(super) fn needs_an_end(&self) -> bool {
        !self.items.is_empty() && self.end.is_none()
    }

    pub(super) fn borrow_event(&mut self, stocks: &mut Stocks) -> Option<usize> {
        self.borrowed.push(stocks.event(self.place)?);
        self.borrowed.last().copied()
    }

    pub(super) fn add(&mut self, item: Item, borrowed: Option<usize>) {
        if let Some(last) = self.touched.get_mut(&item.signal) {
            *last = Some(self.items.len());
        }
        self.borrowed.extend(borrowed);
        self.snapshots
            .extend(item.command.counters().map(|it| it.copy.clone()));
        self.items.push(item);
    }

    /// The list is about to get a command that changes one of the program's events. Returns a
    /// snapshot that must take the times of an earlier item first.
    pub(super) fn overwrite(&mut self, event: usize, stocks: &mut Stocks) -> Option<Arc<Snapshot>> {
        let earlier = self.touched.insert(event, None)??;
        let item = self
            .items
            .get_mut(earlier)
            .filter(|it| it.shares_its_event())?;
        item.source = Source::LOST;
        let snapshot = self
            .engine
            .computes
            .then(|| stocks.snapshot(self.place, 1))??;
        item.source = Source::Saved(snapshot.clone(), 0);
        self.snapshots.push(snapshot.clone());
        Some(snapshot)
    }

    /// The events of ours that an execution signals.
    fn own_events(&self) -> impl Iterator<Item = usize> {
        self.borrowed
            .iter()
            .copied()
            .chain(self.snapshots.iter().map(|it| it.done))
    }

    /// The program resets or destroys the list, so its last command has ended. Ours behind that
    /// may be a moment later.
    pub(super) fn retire(self, state: &mut State) {
        if let (Some(run), Some(end)) = (&self.last, self.end)
            && !self.is_over(run, state)
        {
            let prologue = run.prologue.as_ref().map(|it| it.done);
            for event in prologue.into_iter().chain([end]) {
                let _ = Id::zeEventHostSynchronize.call([event, END_PATIENCE_NS]);
            }
        }
        for &key in self.last.iter().flat_map(|run| &run.flights) {
            if let Some(flight) = state.flights.get(key) {
                flight.orphan();
                flight.secure_counts(!flight.is_lost());
            }
        }
        self.snapshots.iter().for_each(|it| it.release());
        for (list, _) in self.prologues {
            let _ = Id::zeCommandListDestroy.call([list]);
        }
        for event in self.borrowed {
            state.stocks.give_back(self.place, event);
        }
    }

    fn is_over(&self, run: &Run, state: &State) -> bool {
        let lane = state.lanes.get(&run.lane).filter(|it| it.id == run.lane_id);
        lane.is_none_or(|lane| lane.idle_at >= run.submitted)
            || !run.is_muddled
                && run
                    .prologue
                    .as_ref()
                    .is_none_or(|it| driver::is_signalled(it.done))
                && self.end.is_some_and(driver::is_signalled)
    }

    /// Where a prologue puts each item's timestamps. A list with a counter-based event may not
    /// run twice at once, so the host can read those.
    fn slots(&self, state: &State) -> Vec<Option<(usize, usize)>> {
        let mut places = 0..;
        let slot = |item: &Item| match item.source {
            Source::Event(event) if self.engine.computes && !state.is_counter_based(event) => {
                Some((places.next()?, event))
            }
            _ => None,
        };
        self.items.iter().map(slot).collect()
    }

    fn prologue(
        &mut self,
        events: &mut [usize],
        stocks: &mut Stocks,
    ) -> Option<(usize, Arc<Snapshot>)> {
        // The stock has one reference to a snapshot, and this list another.
        let is_free = |(_, it): &&(usize, Arc<Snapshot>)| {
            Arc::strong_count(it) == 2 && driver::is_signalled(it.done) && driver::reset(it.done)
        };
        if let Some(free) = self.prologues.iter().find(is_free) {
            return Some(free.clone());
        }
        if self.prologues.len() == MAX_PROLOGUES {
            return None;
        }
        let snapshot = stocks.snapshot(self.place, events.len())?;
        let list = new_list(self.place, self.engine.ordinal)?;
        let mut fill = || {
            if !events.is_empty() {
                snapshot.append(list, events)?;
            }
            driver::barrier(list, 0)?;
            for event in self.own_events() {
                Id::zeCommandListAppendEventReset.call([list, event])?;
            }
            driver::barrier(list, snapshot.done)?;
            Id::zeCommandListClose.call([list])
        };
        if fill().is_err() {
            let _ = Id::zeCommandListDestroy.call([list]);
            return None;
        }
        self.prologues.push((list, snapshot));
        self.prologues.last().cloned()
    }

    /// Makes the list's events ready for `run`, and keeps the times of the execution before it.
    /// Returns the prologue to execute first, if there is one.
    fn rearm(&mut self, run: &mut Run, state: &mut State) -> Option<usize> {
        let last = self.last.take()?;
        let is_over = self.is_over(&last, state);
        let slots = if is_over {
            Vec::new()
        } else {
            self.slots(state)
        };
        let prologue = (!is_over && last.lane_id == run.lane_id).then(|| {
            let mut events: Vec<usize> = slots.iter().flatten().map(|slot| slot.1).collect();
            self.prologue(&mut events, &mut state.stocks)
        });
        let (list, snapshot) = prologue.flatten().unzip();
        for (index, (&key, item)) in last.flights.iter().zip(&self.items).enumerate() {
            let Some(flight) = state.flights.get(key) else {
                continue;
            };
            flight.secure_counts(is_over);
            if flight.settle() {
                continue;
            }
            match (slots.get(index).copied().flatten(), &snapshot) {
                (Some((slot, event)), Some(snapshot)) if flight.reads(event) => {
                    flight.source = Source::Saved(snapshot.clone(), slot);
                }
                // An immediate list is saving it already.
                _ if matches!(
                    (&flight.source, &item.source),
                    (Source::Saved(..), Source::Event(_))
                ) => {}
                _ => {
                    flight.give_up();
                    if flight.is_lost() {
                        explain("list-executed-again", OVERLAP, false);
                    }
                }
            }
        }
        if is_over {
            run.is_muddled = !self.own_events().all(driver::reset);
        } else if list.is_none() {
            run.is_muddled = true;
            explain("list-executed-again", OVERLAP, false);
        }
        run.prologue = snapshot;
        list
    }

    /// The call that submitted the last execution has returned.
    pub(super) fn submitted(&mut self, tick: u64, is_whole: bool) {
        if let Some(run) = &mut self.last {
            run.submitted = tick;
            run.is_muddled |= !is_whole;
        }
    }

    /// The event that ends the last execution, if that has counts to bring and overlaps no other.
    pub(super) fn end_of_counting(&self) -> Option<usize> {
        let is_counted = self.items.iter().any(|it| it.command.counters().is_some());
        let is_alone = |run: &Run| run.prologue.is_none() && !run.is_muddled;
        self.end
            .filter(|_| is_counted && self.last.as_ref().is_some_and(is_alone))
    }

    /// Enters the flights of an execution, and adds what the driver must get to `batch`.
    pub(super) fn execute(&mut self, list: usize, batch: &mut Batch, state: &mut State) {
        let Batch { handle, lane, .. } = *batch;
        let mut run = Run {
            lane: handle,
            lane_id: lane.id,
            flights: Vec::with_capacity(self.items.len()),
            prologue: None,
            submitted: u64::MAX,
            is_muddled: false,
        };
        batch.lists.extend(self.rearm(&mut run, state));
        for item in &self.items {
            let source = if run.is_muddled {
                Source::LOST
            } else {
                item.source.clone()
            };
            let mut flight = Flight::new(self.place, source);
            // An execution starts its counter-based events afresh.
            let may_be_stale = item.shares_its_event() && !state.is_counter_based(item.signal);
            flight.gate = self.end.filter(|_| may_be_stale);
            flight.after = run.prologue.clone();
            if batch.is_recorded {
                flight.counts = item.command.expect_counts();
            }
            if run.is_muddled {
                flight.secure_counts(false);
            }
            let key = state.flights.add(lane.id, flight);
            run.flights.push(key);
            batch.commands.push((key, item.command.clone()));
        }
        for (&event, &item) in &self.touched {
            if let Some(earlier) = state.reader(event) {
                earlier.give_up();
            }
            if let Some(event) = state.events.get_mut(&event) {
                event.follows = None;
                event.flight = item.map(|item| run.flights[item]);
            }
        }
        if self.is_opaque {
            let message = "the commands of mutable and cloneable Level Zero lists are not timed; \
                           each execution is listed as one command";
            explain("list-not-timed", message, false);
            let key = state
                .flights
                .add(lane.id, Flight::new(self.place, Source::LOST));
            batch.commands.push((
                key,
                Command::new(batch.function, Work::new(WorkKind::Batch, 0)),
            ));
        } else if !self.items.is_empty() {
            self.last = Some(run);
            batch.recordings.push(list);
        }
    }
}

pub(super) fn new_list(Place { context, device }: Place, ordinal: u32) -> Option<usize> {
    let mut description = Typed::new(LIST_DESCRIPTION, [ordinal, 0]);
    Id::zeCommandListCreate
        .create([context, device, at(&mut description), 0])
        .ok()
}

const OVERLAP: &str = "a Level Zero list was executed again while it was still running, on a copy \
    engine, on another queue or over 256 times, so some of its commands are not timed";
