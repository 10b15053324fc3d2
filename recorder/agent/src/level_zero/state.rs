//! What we know of the program's lists and events, behind one lock.
//!
//! The lock is never held across a call of the program's, nor while we wait for its
//! work: only for commands of ours that follow work which has ended.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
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
use crate::thread::Thread;

/// The background thread lets go of the lock after this many commands.
const BATCH: usize = 256;

static STATE: AtomicPtr<Mutex<State>> = AtomicPtr::new(ptr::null_mut());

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

fn existing() -> Option<&'static Mutex<State>> {
    // SAFETY: the pointer is null or leaked by `with`.
    unsafe { STATE.load(Acquire).as_ref() }
}

/// `None` once we have failed, and for a call from inside one of our own.
pub(super) fn with<R>(work: impl FnOnce(&mut State) -> R) -> Option<R> {
    if existing().is_none() {
        let new = Box::into_raw(Box::default());
        let _ = STATE.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire);
    }
    locked(|state| state.lock().ok(), work)
}

fn locked<R>(
    lock: impl FnOnce(&Mutex<State>) -> Option<MutexGuard<State>>,
    work: impl FnOnce(&mut State) -> R,
) -> Option<R> {
    let state = existing()?;
    if IS_INSIDE.replace(true) {
        return None;
    }
    let outcome = lock(state).map(|mut state| work(&mut state));
    IS_INSIDE.set(false);
    outcome
}

/// Whether commands are being recorded, or may be later.
pub(super) fn is_session_open() -> bool {
    Thread::current().is_some_and(|thread| thread.records(Level::Paused))
}

/// Says why commands will have no times, or be missing.
pub(super) fn explain(kind: &str, message: &str, loss: bool) {
    if let Some(thread) = Thread::current().filter(|thread| thread.records(Level::Work)) {
        thread.report(kind, message.into(), loss);
    }
}

pub(crate) fn harvest_everything() {
    for lane in locked(lock_briefly, |state| state.flights.busy_lanes()).unwrap_or_default() {
        let batch = |state: &mut State| {
            state
                .flights
                .harvest(lane, Wait::Nothing, BATCH, &mut state.stocks)
        };
        while locked(lock_briefly, batch) == Some(BATCH) {}
    }
}

/// For a forked child, in which another thread may have held the lock.
pub(crate) fn forget_commands() {
    STATE.store(ptr::null_mut(), Relaxed);
    super::stalls::forget_sampler();
}
