//! What we know of the program's lists and events, behind one lock.
//!
//! The lock is never held across a call of the program's, nor across a query that could block.

use std::cell::Cell;
use std::sync::MutexGuard;

use rustc_hash::FxHashMap;

use super::blocks::Instrumented;
use super::captures::Captures;
use super::events::{Pool, ProgramEvent};
use super::lists::RegularList;
use super::pending::{Milestone, Pending};
use super::queues::Queue;
use super::resources::Resources;
use crate::core::overhead::lock_as_overhead;
use crate::core::per_process::PerProcess;
use crate::core::thread::Thread;
use crate::intel::driver::{CommandList, Event, EventPool, Fence};
use crate::sys::threads::lock_briefly;

static STATE: PerProcess<State> = PerProcess::new();

thread_local! {
    static IS_IN_AGENT: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(super) struct State {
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
    pub(super) captures: Captures,
    pub(super) resources: Resources,
    pub(super) instrumented: Instrumented,
}

/// Locks the state on a thread of the program's. Returns `None` after a panic of ours, and inside
/// [`as_agent`].
#[inline]
pub(super) fn with<R>(work: impl FnOnce(&mut State) -> R) -> Option<R> {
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

/// Locks the state for the harvester or the exit, without a long wait. Call it inside [`as_agent`].
pub(super) fn lock_if_in_use() -> Option<MutexGuard<'static, State>> {
    lock_briefly(STATE.existing()?)
}

/// Returns a tick of the session's clock, or 0 if the process is not recorded.
#[inline]
pub(super) fn now() -> u64 {
    Thread::current().map_or(0, Thread::now)
}

/// Drops the state in a forked child, in which another thread may have held the lock.
pub(in crate::api::level_zero) fn forget() {
    STATE.forget();
}
