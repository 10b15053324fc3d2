//! The agent's longer work on the program's threads, for the estimate of what recording has cost.

use crate::thread::Thread;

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
