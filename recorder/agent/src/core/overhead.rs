//! The agent's longer work on the program's threads, for the estimate of what recording has cost.

use std::sync::{Mutex, MutexGuard, TryLockError};

use crate::core::thread::Thread;

/// Runs `work`, and adds its time to the estimate.
#[inline]
pub(crate) fn as_overhead<T>(thread: &Thread, work: impl FnOnce() -> T) -> T {
    let began = thread.now();
    let done = work();
    count_since(began, thread);
    done
}

#[inline]
pub(crate) fn count_since(tick: u64, thread: &Thread) {
    let ticks = thread.now().wrapping_sub(tick);
    thread.producer().count_overhead(ticks);
}

/// Takes a lock for a thread of the program's, and adds any wait to the estimate. Returns `None` if
/// a holder has panicked.
#[inline]
pub(crate) fn lock_as_overhead<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    match (mutex.try_lock(), Thread::if_claimed()) {
        (Ok(guard), _) => Some(guard),
        (Err(TryLockError::WouldBlock), Some(thread)) => as_overhead(thread, || mutex.lock().ok()),
        (Err(TryLockError::WouldBlock), None) => mutex.lock().ok(),
        (Err(TryLockError::Poisoned(_)), _) => None,
    }
}
