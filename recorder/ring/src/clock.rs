//! The clock that stamps records. Only the collector turns its ticks into nanoseconds.

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("the recorder runs on x86-64 Linux only");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Clock {
    /// The processor's time-stamp counter.
    Tsc,
    /// `CLOCK_MONOTONIC_RAW`, for machines whose counter does not keep time.
    Monotonic,
}

impl Clock {
    #[inline(always)]
    pub fn now(self) -> u64 {
        match self {
            // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
            Self::Tsc => unsafe { std::arch::x86_64::_rdtsc() },
            Self::Monotonic => monotonic_ns(),
        }
    }
}

#[cold]
pub fn monotonic_ns() -> u64 {
    let time = clock_gettime(ClockId::MonotonicRaw);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
