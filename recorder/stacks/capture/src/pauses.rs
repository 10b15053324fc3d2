//! Some changes take so long that they cannot fit between two calls that come in quick succession:
//! rebuilding a library and loading it again, or ending an interpreter and starting another. The
//! checks for them are too slow for every call, so they are made only after a pause.

use gprec_ring::Clock;

/// A millisecond if a tick is a nanosecond, and less with the processor's counter.
const PAUSE_TICKS: u64 = 1 << 20;

pub(crate) struct Pauses {
    clock: Clock,
    last_tick: u64,
}

impl Pauses {
    pub(crate) fn new(clock: Clock) -> Self {
        Self {
            clock,
            last_tick: clock.now(),
        }
    }

    /// Whether it is a while since this was last asked.
    #[inline]
    pub(crate) fn has_paused(&mut self) -> bool {
        let now = self.clock.now();
        now.wrapping_sub(std::mem::replace(&mut self.last_tick, now)) > PAUSE_TICKS
    }
}
