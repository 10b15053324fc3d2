//! The calls that append to a command list. A command can signal only one event, so its times
//! come from the program's event where that can be trusted, and else from one of ours.

use std::sync::Arc;

use gprec_ring::Launch;

use super::blocks;
use super::call::Call;
use super::driver::{self, Callee};
use super::events::{Event, Stamps};
use super::flights::{Flight, Key, Source};
use super::objects::Lane;
use super::recording::Item;
use super::state::{self, State, explain};
use super::stock::{Place, Snapshot};
use super::table::Id;
use super::work::{Action, Command};
use crate::api::is_session_open;
use crate::guard::{guard, inject_fault};
use crate::harvester;
use crate::thread::Thread;

#[derive(Clone, Copy, Default, PartialEq)]
enum Method {
    #[default]
    Untimed,
    /// The command signals our event, as the program gave none.
    Own,
    /// It signals our event, and a barrier behind it signals the program's.
    Relayed,
    /// It keeps the program's event.
    Shared,
    /// The same, but the event may still show its last use: a barrier behind signals ours.
    Gated,
}

impl Method {
    fn choose(signal: usize, event: Option<&Event>, is_immediate: bool, in_order: bool) -> Self {
        let Some(event) = event else {
            return if signal == 0 {
                Self::Own
            } else {
                Self::Untimed
            };
        };
        let is_fresh = event.is_counter_based || !(event.is_used || event.is_volatile);
        match event.stamps {
            // The driver refuses this, and the program must get that refusal.
            _ if event.is_counter_based && !in_order => Self::Untimed,
            Stamps::Programs if is_immediate && !is_fresh => Self::Gated,
            Stamps::Programs => Self::Shared,
            Stamps::Ours if is_immediate && is_fresh => Self::Shared,
            Stamps::Ours | Stamps::None => Self::Relayed,
        }
    }
}

/// What a list does to one of the program's events.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    Signal,
    /// A signal that waits for all that is before it in the list.
    Barrier,
    Reset,
}

/// What is settled under the lock, before the call is forwarded.
#[derive(Default)]
struct Plan {
    method: Method,
    own: Option<(Place, usize)>,
    /// Takes the times that the program's event holds, or is about to get, from an earlier command.
    rescue: Option<Arc<Snapshot>>,
    target: Target,
}

#[derive(Default)]
enum Target {
    #[default]
    Nowhere,
    Lane(Lane, Key),
    Recording,
}

impl Plan {
    fn borrow_event(&mut self, place: Place, state: &mut State) {
        if !matches!(self.method, Method::Untimed | Method::Shared) {
            self.own = state.stocks.event(place).map(|event| (place, event));
            if self.own.is_none() {
                self.method = Method::Untimed;
            }
        }
    }

    fn source(&self, signal: usize) -> Source {
        match (self.method, self.own) {
            (Method::Shared | Method::Gated, _) => Source::Event(signal),
            (Method::Own | Method::Relayed, Some((_, own))) => Source::Event(own),
            _ => Source::LOST,
        }
    }
}

impl State {
    /// Notes that a list is about to get a command that signals or resets one of the program's
    /// events. Returns a snapshot that must take the event's times first.
    fn overwrite(&mut self, list: usize, handle: usize, change: Change) -> Option<Arc<Snapshot>> {
        let event = self.events.get_mut(&handle)?;
        let resets = change == Change::Reset;
        event.is_used = true;
        if let Some(recording) = self.recordings.get_mut(&list) {
            event.is_volatile = true;
            return recording.overwrite(handle, &mut self.stocks);
        }
        event.is_volatile |= resets;
        let lane = self
            .lanes
            .get(&list)
            .copied()
            .filter(|_| self.capturing.is_empty());
        let earlier = event.flight.take();
        let is_last = |lane: &Lane| lane.engine.in_order || change == Change::Barrier;
        event.follows = lane
            .filter(is_last)
            .zip(Thread::if_claimed())
            .map(|(lane, thread)| (lane.id, thread.now()));
        let flight = self.flights.get(earlier?).filter(|it| it.reads(handle))?;
        if flight.settle() {
            return None;
        }
        // The program has put a reset behind the signal. Another signal is so only in its lane.
        let is_behind = |lane: &Lane| earlier.is_some_and(|key| resets || key.0 == lane.id);
        let lane =
            lane.filter(|it| it.engine.computes && it.place == flight.place && is_behind(it));
        let snapshot = lane.and_then(|lane| self.stocks.snapshot(lane.place, 1));
        match &snapshot {
            Some(snapshot) => flight.source = Source::Saved(snapshot.clone(), 0),
            None => flight.give_up(),
        }
        snapshot
    }

    fn plan(&mut self, list: usize, signal: usize, call: &Call) -> Plan {
        let event = self.events.get(&signal).copied();
        let mut plan = Plan {
            rescue: self.overwrite(list, signal, Change::Signal),
            ..Plan::default()
        };
        if let Some(recording) = self.recordings.get(&list) {
            if !recording.is_opaque && is_session_open() {
                plan.method =
                    Method::choose(signal, event.as_ref(), false, recording.engine.in_order);
                plan.borrow_event(recording.place, self);
                plan.target = Target::Recording;
            }
        } else if let Some((&lane, thread)) = self.lanes.get(&list).zip(call.thread) {
            if !self.may_run(list) {
                return plan;
            }
            self.announce(list, thread);
            plan.method = Method::choose(signal, event.as_ref(), true, lane.engine.in_order);
            plan.borrow_event(lane.place, self);
            let mut flight = Flight::new(lane.place, plan.source(signal));
            flight.lent = plan.own.map(|(_, own)| own);
            flight.gate = flight.lent.filter(|_| plan.method == Method::Gated);
            flight.is_relayed = plan.method == Method::Relayed;
            let key = self.flights.add(lane.id, flight);
            plan.target = Target::Lane(lane, key);
            if let Some(event) = self.events.get_mut(&signal) {
                event.flight = Some(key);
            }
        }
        plan
    }

    /// A capture spreads to other lists by events, so while one lasts we leave them all alone.
    pub(super) fn may_run(&self, list: usize) -> bool {
        if !self.capturing.is_empty() && !self.capturing.contains(&list) {
            let message = "commands that other lists got while a graph was being captured are \
                           not in the trace, unless they are part of that graph";
            explain("commands-during-capture", message, false);
        }
        self.capturing.is_empty()
    }

    /// The driver has refused the command.
    fn undo(&mut self, plan: &Plan) {
        if let Target::Lane(_, key) = plan.target {
            self.flights.cancel(key);
        }
        if let Some((place, own)) = plan.own {
            self.stocks.give_back(place, own);
        }
    }
}

pub(super) fn command(call: &mut Call, action: Action) {
    let (list, position) = (call.arguments[0], call.signal_position());
    let signal = call.arguments[position];
    let plan = guard(|| state::with(|state| state.plan(list, signal, call)));
    let plan = plan.flatten().unwrap_or_default();
    if let Some(snapshot) = &plan.rescue {
        guard(|| snapshot.save(list, signal));
    }
    let own = plan.own.map_or(0, |(_, own)| own);
    if matches!(plan.method, Method::Own | Method::Relayed) {
        call.arguments[position] = own;
    }
    let counters = blocks::forward(call, action, !matches!(plan.target, Target::Nowhere));
    if !call.succeeded() {
        guard(|| state::with(|state| state.undo(&plan)));
        return;
    }
    // Nothing waits for our events on the device, so we may reset one as soon as it is signalled.
    let follow = |event| {
        let signal = |_| Id::zeCommandListAppendSignalEvent.call([list, event]);
        guard(|| driver::barrier(list, event).or_else(signal))
    };
    match plan.method {
        Method::Relayed => call.record.result = follow(signal).and_then(Result::err).unwrap_or(0),
        Method::Gated => drop(follow(own)),
        _ => {}
    }
    guard(|| match plan.target {
        Target::Nowhere => report_if_unknown(list),
        _ => record(
            call,
            Command::of(call, action).counted_by(counters),
            &plan,
            signal,
        ),
    });
}

fn record(call: &mut Call, command: Command, plan: &Plan, signal: usize) {
    let list = call.arguments[0];
    match plan.target {
        Target::Lane(lane, key) => {
            if command.is_kernel() {
                inject_fault();
            }
            // The launch is this call's record.
            let Some(thread) = call.thread.take() else {
                return;
            };
            call.record.backend = lane.backend;
            let launch = Launch {
                call: call.record,
                command: thread.new_command_id(),
                queue: lane.id,
                work: command.announced(thread),
            };
            thread.push(launch.words());
            state::with(|state| {
                state.flights.get(key)?.counts = command.expect_counts();
                state.flights.launched(key, launch.command, call.record.end);
                Some(())
            });
            harvester::watch();
        }
        Target::Recording => {
            let item = Item {
                command,
                source: plan.source(signal),
                signal,
            };
            let own = plan.own.map(|(_, own)| own);
            state::with(|state| state.recordings.get_mut(&list).map(|it| it.add(item, own)));
        }
        Target::Nowhere => {}
    }
}

pub(super) fn report_if_unknown(list: usize) {
    let is_known =
        |state: &mut State| state.lanes.contains_key(&list) || state.recordings.contains_key(&list);
    if state::with(is_known) == Some(false) {
        let message = "commands went to a Level Zero list or queue that gprec did not see being \
                       made, such as one from before a fork; they are not in the trace";
        explain("unknown-command-list", message, true);
    }
}

fn before_overwriting(list: usize, event: usize, change: Change) {
    if event != 0
        && let Some(Some(snapshot)) = state::with(|state| state.overwrite(list, event, change))
    {
        snapshot.save(list, event);
    }
}

/// Hooks the appends that may signal an event, but give the device no work to time.
pub(super) fn signalling(call: &mut Call) {
    before_overwriting(
        call.arguments[0],
        call.arguments[call.signal_position()],
        Change::Signal,
    );
}

/// Hooks `zeCommandListAppendBarrier`. Given events, it need wait for those alone.
pub(super) fn barrier(call: &mut Call) {
    let change = if call.int(2) == 0 {
        Change::Barrier
    } else {
        Change::Signal
    };
    before_overwriting(call.arguments[0], call.arguments[1], change);
}

/// Hooks `zeCommandListAppendSignalEvent`.
pub(super) fn signalling_only(call: &mut Call) {
    before_overwriting(call.arguments[0], call.arguments[1], Change::Signal);
}

/// Hooks `zeCommandListAppendEventReset`.
pub(super) fn resetting(call: &mut Call) {
    before_overwriting(call.arguments[0], call.arguments[1], Change::Reset);
}
