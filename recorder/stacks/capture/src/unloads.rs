//! Counts the calls of `dlclose`, so that a thread need not ask at each launch whether the
//! libraries on its stack are still the same. Under PyTorch that took half of a capture's time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use gprec_ring::Clock;

/// A library that was loaded with `RTLD_DEEPBIND` calls the C library's `dlclose` directly. So a
/// period also ends after this many ticks, which are some tens of milliseconds.
const MAX_PERIOD_TICKS: u64 = 1 << 26;

static BEGUN: AtomicU64 = AtomicU64::new(0);
static ENDED: AtomicU64 = AtomicU64::new(0);

/// A stretch of time in which no library is unloaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Period(u64, u64);

impl Period {
    /// Returns `None` during a `dlclose`, and until one has shown that they pass through us.
    #[inline]
    pub(crate) fn current(clock: Clock) -> Option<Self> {
        let (ended, begun) = (ENDED.load(SeqCst), BEGUN.load(SeqCst));
        (ended != 0 && ended == begun).then(|| Self(ended, clock.now() / MAX_PERIOD_TICKS))
    }
}

/// Runs the real `dlclose`.
pub fn count_unload<R>(dlclose: impl FnOnce() -> R) -> R {
    BEGUN.fetch_add(1, SeqCst);
    let result = dlclose();
    ENDED.fetch_add(1, SeqCst);
    result
}

/// Says that from now on a library may be unloaded at any time without being counted.
pub fn expect_unseen_unloads() {
    BEGUN.fetch_add(1, SeqCst);
}
