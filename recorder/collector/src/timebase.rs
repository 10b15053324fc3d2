//! Turns the ticks that stamp records into the trace's nanoseconds.
//!
//! The rate is measured once and then fixed, so that the conversion keeps the order of any two
//! ticks. It is good to a few parts in a million.

use std::hint::black_box;
use std::time::{Duration, SystemTime};

use gprec_format::MAX_TIME_NS;
use gprec_ring::{Clock, monotonic_ns};

/// The least time over which the rate is measured.
const CALIBRATION: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Timebase {
    clock: Clock,
    origin_tick: u64,
    origin_ns: u64,
    /// Nanoseconds in a tick, with 32 bits after the point.
    rate: u64,
}

impl Timebase {
    /// Makes now the trace's time 0. A tick counts as a nanosecond until it is calibrated.
    pub fn start(clock: Clock) -> Self {
        let (origin_tick, origin_ns) = read_both(clock);
        Self {
            clock,
            origin_tick,
            origin_ns,
            rate: 1 << 32,
        }
    }

    /// Measures the rate. Call it once the program has been started, as it may sleep.
    pub fn calibrated(self) -> Self {
        if self.clock == Clock::Monotonic {
            return self;
        }
        let elapsed = Duration::from_nanos(monotonic_ns() - self.origin_ns);
        std::thread::sleep(CALIBRATION.saturating_sub(elapsed));
        let (tick, ns) = read_both(self.clock);
        let ticks = tick.saturating_sub(self.origin_tick).max(1);
        Self {
            rate: ((u128::from(ns - self.origin_ns) << 32) / u128::from(ticks)) as u64,
            ..self
        }
    }

    #[inline]
    pub(crate) fn time_ns(&self, tick: u64) -> u64 {
        self.length_ns(tick.saturating_sub(self.origin_tick))
    }

    #[inline]
    pub(crate) fn length_ns(&self, ticks: u64) -> u64 {
        ((u128::from(ticks) * u128::from(self.rate)) >> 32).min(MAX_TIME_NS.into()) as u64
    }

    pub(crate) fn now_ns(&self) -> u64 {
        self.time_ns(self.clock.now())
    }

    /// What recording a call costs: two readings of the clock, and a third for the stores.
    pub(crate) fn call_cost_ns(&self) -> u64 {
        const READINGS: u64 = 200;
        let attempt = |_| {
            let began = self.clock.now();
            (0..READINGS).for_each(|_| _ = black_box(self.clock.now()));
            self.clock.now().saturating_sub(began)
        };
        self.length_ns((0..5).map(attempt).min().unwrap_or(0) * 3 / READINGS)
    }
}

/// A tick and the system's time at the same moment: the tightest of several attempts.
fn read_both(clock: Clock) -> (u64, u64) {
    let attempt = |_| (clock.now(), monotonic_ns(), clock.now());
    let tightest = (0..16)
        .map(attempt)
        .min_by_key(|(before, _, after)| after.abs_diff(*before));
    tightest.map_or((0, 0), |(before, ns, after)| (before.midpoint(after), ns))
}

pub fn unix_ns() -> Option<u64> {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().ok()?;
    u64::try_from(since_epoch.as_nanos())
        .ok()
        .filter(|&ns| ns <= MAX_TIME_NS)
}
