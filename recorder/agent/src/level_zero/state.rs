//! What we know of the program's lists and events, behind one lock.
//!
//! The lock is never held across a call of the program's, nor while we wait for its
//! work: only for commands of ours that follow work which has ended.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard};

use gprec_ring::Level;
use rustc_hash::FxHashMap;

use super::blocks::Shadows;
use super::events::{Event, Pool};
use super::flights::{Flights, Wait};
use super::objects::Lane;
use super::recording::Recording;
use super::stock::Stocks;
use crate::harvester::lock_briefly;
use crate::per_process::PerProcess;
use crate::thread::Thread;

/// The background thread lets go of the lock after this many commands.
const BATCH: usize = 256;

static STATE: PerProcess<State> = PerProcess::new();

thread_local! {
    /// A tool in the loader's tracing layer may answer our calls with calls of its own.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Each map is by handle.
#[derive(Default)]
pub(super) struct State {
    pub(super) pools: FxHashMap<usize, Pool>,
    pub(super) events: FxHashMap<usize, Event>,
    pub(super) lanes: FxHashMap<usize, Lane>,
    pub(super) recordings: FxHashMap<usize, Recording>,
    /// Each fence's queue, and the tick at which its last execution was submitted.
    pub(super) fences: FxHashMap<usize, (usize, u64)>,
    /// The lists whose commands go into a graph instead of running.
    pub(super) capturing: Vec<usize>,
    pub(super) flights: Flights,
    pub(super) stocks: Stocks,
    pub(super) shadows: Shadows,
}

/// `None` once we have failed, and for a call from inside one of our own.
pub(super) fn with<R>(work: impl FnOnce(&mut State) -> R) -> Option<R> {
    locked(STATE.get(), |state| state.lock().ok(), work)
}

fn locked<R>(
    state: &Mutex<State>,
    lock: impl FnOnce(&Mutex<State>) -> Option<MutexGuard<State>>,
    work: impl FnOnce(&mut State) -> R,
) -> Option<R> {
    if IS_INSIDE.replace(true) {
        return None;
    }
    let outcome = lock(state).map(|mut state| work(&mut state));
    IS_INSIDE.set(false);
    outcome
}

/// Says why commands will have no times, or be missing.
pub(super) fn explain(kind: &str, message: &str, loss: bool) {
    if let Some(thread) = Thread::current().filter(|thread| thread.records(Level::Work)) {
        thread.report(kind, message.into(), loss);
    }
}

pub(crate) fn harvest_everything() {
    let Some(state) = STATE.existing() else {
        return;
    };
    let lanes = locked(state, lock_briefly, |state| state.flights.busy_lanes());
    for lane in lanes.unwrap_or_default() {
        let batch = |state: &mut State| {
            state
                .flights
                .harvest(lane, Wait::Nothing, BATCH, &mut state.stocks)
        };
        while locked(state, lock_briefly, batch) == Some(BATCH) {}
    }
}

/// For a forked child, in which another thread may have held the lock.
pub(crate) fn forget_commands() {
    STATE.forget();
    super::stalls::forget_sampler();
}
