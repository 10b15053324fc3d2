//! What we know of the program's lists and events, behind one lock.
//!
//! The lock is never held across a call of the program's, nor across a query that could block.

use std::cell::Cell;
use std::sync::MutexGuard;

use gprec_ring::Level;
use rustc_hash::FxHashMap;

use super::captures::Captures;
use super::events::{Pool, ProgramEvent};
use super::lists::RegularList;
use super::pending::{Milestone, Pending};
use super::queues::Queue;
use super::resources::Resources;
use crate::harvester::lock_briefly;
use crate::level_zero::blocks::Instrumented;
use crate::level_zero::driver::{CommandList, Event, EventPool, Fence};
use crate::overhead::lock_as_overhead;
use crate::per_process::PerProcess;
use crate::thread::Thread;

static STATE: PerProcess<State> = PerProcess::new();

thread_local! {
    static IS_IN_AGENT: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(in crate::level_zero) struct State {
    pub(super) pools: FxHashMap<EventPool, Pool>,
    pub(super) events: FxHashMap<Event, ProgramEvent>,
    /// The key is the handle of a command queue or of an immediate list.
    pub(super) queues: FxHashMap<usize, Queue>,
    pub(super) lists: FxHashMap<CommandList, RegularList>,
    /// What the signal of each fence will prove.
    pub(super) fences: FxHashMap<Fence, Milestone>,
    pub(super) pending: Pending,
    /// How often an immediate list has had to copy the timestamps of a shared event.
    pub(super) rescues: u32,
    pub(in crate::level_zero) captures: Captures,
    pub(in crate::level_zero) resources: Resources,
    pub(in crate::level_zero) instrumented: Instrumented,
}

/// For the program's threads. Returns `None` after a panic of ours, and inside [`as_agent`].
#[inline]
pub(in crate::level_zero) fn with<R>(work: impl FnOnce(&mut State) -> R) -> Option<R> {
    as_agent(|| lock_as_overhead(STATE.get()).map(|mut state| work(&mut state)))?
}

/// Runs calls of the agent's own. A tool in the loader's tracing layer may answer them with calls
/// of its own, which reach our hooks; those must not take our locks again, and get `None`.
#[inline]
pub(super) fn as_agent<R>(work: impl FnOnce() -> R) -> Option<R> {
    if IS_IN_AGENT.replace(true) {
        return None;
    }
    let outcome = work();
    IS_IN_AGENT.set(false);
    Some(outcome)
}

/// For the background thread and the exit, inside [`as_agent`]. It does not wait long.
pub(super) fn lock_if_in_use() -> Option<MutexGuard<'static, State>> {
    lock_briefly(STATE.existing()?)
}

/// Says why commands will have no times, or will be missing.
pub(super) fn explain(kind: &str, message: &str, loss: bool) {
    if let Some(thread) = Thread::current().filter(|thread| thread.records(Level::Work)) {
        thread.report(kind, message.into(), loss);
    }
}

/// Returns a tick of the session's clock, or 0 if the process is not recorded.
#[inline]
pub(super) fn now() -> u64 {
    Thread::current().map_or(0, Thread::now)
}

/// For a forked child, in which another thread may have held the lock.
pub(in crate::level_zero) fn forget() {
    STATE.forget();
}
