//! From a device's clock to the host's and back. The file depends on every bit of these results.

use rkyv::{Archive, Deserialize, Serialize};

use crate::column::zigzag;

/// A line that ties a device's clock to the host's.
#[derive(Clone, Copy, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct ClockMap {
    pub tick: u64,
    /// The host's time at `tick`.
    pub host_ns: u64,
    /// The nominal length of a tick, which gives durations.
    pub tick_ns: f64,
    /// Host nanoseconds that really pass in a tick, which gives start times.
    pub host_ns_per_tick: f64,
}

impl ClockMap {
    /// The map for timestamps that are on the host's clock already.
    pub const IDENTITY: Self = Self {
        tick: 0,
        host_ns: 0,
        tick_ns: 1.0,
        host_ns_per_tick: 1.0,
    };

    /// The host's time at a tick. It wraps for a tick that is far from the line.
    #[inline]
    pub fn to_host(&self, tick: u64) -> u64 {
        self.host_ns
            .wrapping_add(scale(tick.wrapping_sub(self.tick), self.host_ns_per_tick))
    }

    /// The device's tick at a time of the host's.
    #[inline]
    pub fn to_device(self, host_ns: u64) -> u64 {
        let elapsed = host_ns.wrapping_sub(self.host_ns);
        self.tick
            .wrapping_add(scale(elapsed, self.host_ns_per_tick.recip()))
    }

    #[inline]
    pub(super) fn duration_ns(&self, ticks: u64) -> u64 {
        scale(ticks, self.tick_ns)
    }

    #[inline(always)]
    pub(super) fn all_to_host(&self, ticks: &[u64], host_ns: &mut [u64]) {
        convert(
            ticks,
            self.tick,
            self.host_ns_per_tick,
            self.host_ns,
            host_ns,
        );
    }

    #[inline(always)]
    pub(super) fn all_to_device(&self, host_ns: &[u64], ticks: &mut [u64]) {
        let factor = self.host_ns_per_tick.recip();
        convert(host_ns, self.host_ns, factor, self.tick, ticks);
    }

    #[inline(always)]
    pub(super) fn all_durations_ns(&self, ticks: &[u64], durations_ns: &mut [u64]) {
        convert(ticks, 0, self.tick_ns, 0, durations_ns);
    }
}

/// Multiplies a wrapping difference, rounding towards zero.
#[inline]
fn scale(difference: u64, factor: f64) -> u64 {
    (difference as i64 as f64 * factor) as i64 as u64
}

/// Moves `values` from one origin and unit to another, exactly as [`scale`] does.
///
/// Casts between floats and 64-bit integers do not vectorise. But the floats around `PIVOT` are the
/// integers, so within `REACH` of zero a cast is an addition to its bits.
#[inline(always)]
fn convert(values: &[u64], from: u64, factor: f64, to: u64, results: &mut [u64]) {
    const REACH: f64 = (1_u64 << 51) as f64;
    const PIVOT: f64 = 3.0 * REACH;
    let mut reach = 0;
    for (result, value) in results.iter_mut().zip(values) {
        let difference = value.wrapping_sub(from);
        reach |= zigzag(difference);
        let float = f64::from_bits(PIVOT.to_bits().wrapping_add(difference)) - PIVOT;
        let scaled = ((float * factor).trunc() + PIVOT).to_bits();
        *result = to.wrapping_add(scaled.wrapping_sub(PIVOT.to_bits()));
    }
    if (reach as f64) < REACH && reach as f64 * factor.abs() < REACH {
        return;
    }
    for (result, value) in results.iter_mut().zip(values) {
        *result = to.wrapping_add(scale(value.wrapping_sub(from), factor));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_values_convert_as_single_ones_do() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let odd = [0.0, -1.0, 1e-300, 1e300, f64::NAN, f64::INFINITY];
            let factor = match random.u32(..4) {
                0 => odd[random.usize(..odd.len())],
                1 => 1.0,
                _ => (random.f64() * 16.0 - 8.0).exp2(),
            };
            let (from, to, shift) = (random.u64(..), random.u64(..), random.u32(..64));
            let differences = [(); 9].map(|()| (random.i64(..) >> shift) as u64);
            let mut results = [0; 9];
            let values = differences.map(|difference| from.wrapping_add(difference));
            convert(&values, from, factor, to, &mut results);
            let expected = differences.map(|difference| to.wrapping_add(scale(difference, factor)));
            assert_eq!(results, expected, "{factor} times {differences:?}");
        }
    }
}
