//! A mergeable summary of durations: exact count, total, minimum and maximum, and quantiles that
//! are off by at most 1/128.

use std::collections::BTreeMap;

/// Each power of two has 2^6 buckets, and a quantile is the middle of its bucket.
const PRECISION_BITS: u32 = 6;
const OCTAVE: usize = 1 << PRECISION_BITS;

/// A histogram of durations. It takes 128 bytes for each power of two between its minimum and its
/// maximum, which is small enough for a trace with tens of thousands of kernels.
pub(crate) struct Histogram {
    count: u64,
    total: u128,
    min: u64,
    max: u64,
    /// The low 16 bits of the counts of the buckets from `first` on, in whole octaves.
    counts: Vec<u16>,
    first: usize,
    /// The rest of the counts that have outgrown those, by bucket.
    carries: BTreeMap<usize, u64>,
}

impl Default for Histogram {
    fn default() -> Self {
        Self {
            count: 0,
            total: 0,
            min: u64::MAX,
            max: 0,
            counts: Vec::new(),
            first: 0,
            carries: BTreeMap::new(),
        }
    }
}

/// What a histogram says of one or more durations.
#[derive(Clone, Copy)]
pub struct Distribution {
    pub count: u64,
    pub total: u128,
    pub mean: u64,
    pub min: u64,
    pub p25: u64,
    pub p50: u64,
    pub p99: u64,
    pub max: u64,
}

#[inline]
fn bucket_of(value: u64) -> usize {
    let shift = (value | 1 << PRECISION_BITS).ilog2() - PRECISION_BITS;
    ((shift as usize) << PRECISION_BITS) + (value >> shift) as usize
}

/// How often each of a few consecutive durations occurred.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    /// The first duration, a multiple of 64.
    pub first: u64,
    /// The counts add up to less than 2^26, so that `total` can work in 32 bits.
    pub counts: &'a [u32; OCTAVE],
}

impl Line<'_> {
    pub(crate) fn count(self) -> u64 {
        self.counts.iter().sum::<u32>().into()
    }

    pub(crate) fn total(self) -> u128 {
        let beyond_first = self
            .counts
            .iter()
            .zip(0..)
            .map(|(count, step)| count * step);
        u128::from(self.first) * u128::from(self.count()) + u128::from(beyond_first.sum::<u32>())
    }
}

/// The durations from `from` to `to`, both included, and how many there were.
pub struct Bin {
    pub from: u64,
    pub to: u64,
    pub count: u64,
}

/// Returns a bucket's lowest value, and how many it holds.
fn extent_of(bucket: usize) -> (u64, u64) {
    let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
    let lowest = ((bucket - (shift << PRECISION_BITS)) as u64) << shift;
    (lowest, 1 << shift)
}

fn middle_of(bucket: usize) -> u64 {
    let (lowest, width) = extent_of(bucket);
    lowest + width / 2
}

impl Histogram {
    #[inline]
    pub(crate) fn add(&mut self, value: u64) {
        self.count += 1;
        self.total += u128::from(value);
        if value < self.min || value > self.max {
            self.reach(value, value);
        }
        let bucket = bucket_of(value);
        match self.counts.get_mut(bucket.wrapping_sub(self.first)) {
            Some(count) if *count < u16::MAX => *count += 1,
            _ => self.add_with_carry(bucket, 1),
        }
    }

    pub(crate) fn add_line(&mut self, line: Line) {
        let Line { first, counts } = line;
        let has_any = |count: &u32| *count > 0;
        if first < self.min || first + OCTAVE as u64 > self.max {
            let (Some(min), Some(max)) = (
                counts.iter().position(has_any),
                counts.iter().rposition(has_any),
            ) else {
                return;
            };
            self.reach(first + min as u64, first + max as u64);
        }
        self.count += line.count();
        self.total += line.total();
        let bucket = bucket_of(first);
        let width = OCTAVE.min(extent_of(bucket).1 as usize);
        for (bucket, counts) in (bucket..).zip(counts.chunks(width)) {
            self.add_to_bucket(bucket, counts.iter().sum());
        }
    }

    #[inline]
    fn add_to_bucket(&mut self, bucket: usize, count: u32) {
        let low = &mut self.counts[bucket - self.first];
        match u16::try_from(u32::from(*low) + count) {
            Ok(sum) => *low = sum,
            Err(_) => self.add_with_carry(bucket, count),
        }
    }

    #[cold]
    fn add_with_carry(&mut self, bucket: usize, count: u32) {
        let low = &mut self.counts[bucket - self.first];
        let sum = u32::from(*low) + count;
        *low = sum as u16;
        *self.carries.entry(bucket).or_default() += u64::from(sum - u32::from(*low));
    }

    /// Takes in new extremes, and makes `counts` cover every bucket between them.
    #[cold]
    fn reach(&mut self, min: u64, max: u64) {
        (self.min, self.max) = (self.min.min(min), self.max.max(max));
        let first = bucket_of(self.min) / OCTAVE * OCTAVE;
        let length = (bucket_of(self.max) + 1).next_multiple_of(OCTAVE) - first;
        if length > self.counts.len() {
            let mut counts = vec![0; length];
            if !self.counts.is_empty() {
                counts[self.first - first..][..self.counts.len()].copy_from_slice(&self.counts);
            }
            (self.first, self.counts) = (first, counts);
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    /// Returns `None` if it is empty.
    pub(crate) fn total(&self) -> Option<u128> {
        (self.count > 0).then_some(self.total)
    }

    /// Returns how many durations lie in the buckets from `first` on, whose low bits these are.
    fn count_in(&self, first: usize, lows: &[u16]) -> u64 {
        let low: u32 = lows.iter().copied().map(u32::from).sum();
        if self.carries.is_empty() {
            return low.into();
        }
        let carries = self.carries.range(first..first + lows.len());
        u64::from(low) + carries.map(|(_, carry)| carry).sum::<u64>()
    }

    pub(crate) fn merge(&mut self, other: Self) {
        if other.count == 0 {
            return;
        }
        self.count += other.count;
        self.total += other.total;
        self.reach(other.min, other.max);
        for (bucket, count) in (other.first..).zip(other.counts) {
            self.add_to_bucket(bucket, count.into());
        }
        for (bucket, carried) in other.carries {
            *self.carries.entry(bucket).or_default() += carried;
        }
    }

    /// Returns the buckets, joined into at most `most` bins, without the empty ones.
    pub(crate) fn bins(&self, most: usize) -> Vec<Bin> {
        let step = self.counts.len().div_ceil(most).max(1);
        let groups = (self.first..).step_by(step).zip(self.counts.chunks(step));
        let bins = groups.map(|(first, lows)| {
            let last = first + lows.len() - 1;
            let (lowest, width) = extent_of(last);
            let carried: u64 = self
                .carries
                .range(first..=last)
                .map(|(_, carry)| carry)
                .sum();
            Bin {
                from: extent_of(first).0.max(self.min),
                to: (lowest + (width - 1)).min(self.max),
                count: carried + lows.iter().copied().map(u64::from).sum::<u64>(),
            }
        });
        bins.filter(|bin| bin.count > 0).collect()
    }

    pub(crate) fn finish(self) -> Option<Distribution> {
        if self.count == 0 {
            return None;
        }
        let count = u128::from(self.count);
        Some(Distribution {
            count: self.count,
            total: self.total,
            mean: ((self.total + count / 2) / count) as u64,
            min: self.min,
            p25: self.percentile(25),
            p50: self.percentile(50),
            p99: self.percentile(99),
            max: self.max,
        })
    }

    /// Returns the smallest duration that `percent` of all do not exceed, which is the nearest
    /// rank.
    fn percentile(&self, percent: u128) -> u64 {
        let rank = (u128::from(self.count) * percent).div_ceil(100) as u64;
        if rank == self.count {
            return self.max;
        }
        // The search takes ever smaller steps over the buckets that lie wholly below the rank.
        let (mut passed, mut seen) = (0_usize, 0_u64);
        for step in [OCTAVE, 8, 1] {
            for lows in self.counts[passed..].chunks_exact(step) {
                let more = self.count_in(self.first + passed, lows);
                if seen + more >= rank {
                    break;
                }
                (passed, seen) = (passed + step, seen + more);
            }
        }
        middle_of(self.first + passed).clamp(self.min, self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_carry_past_16_bits() {
        let mut whole = Histogram::default();
        for (value, count) in [
            (10, 40_000),
            (10, 70_000),
            (10, 40_000),
            (20, 147_000),
            (30, 3000),
        ] {
            let mut part = Histogram::default();
            (0..count).for_each(|_| part.add(value));
            whole.merge(part);
        }
        let percentiles = [50, 51, 99].map(|percent| whole.percentile(percent));
        assert_eq!(percentiles, [10, 20, 20]);
    }

    #[test]
    fn merged_parts_match_the_sorted_values() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut whole, mut values) = (Histogram::default(), Vec::new());
            for size in [1, 0, 40, 600, 3000].map(|most| random.usize(most.min(1)..=most)) {
                let mut part = Histogram::default();
                let shift = random.u32(0..60);
                for _ in 0..size {
                    let value = random.u64(..) >> shift >> random.u32(0..4);
                    part.add(value);
                    values.push(value);
                }
                whole.merge(part);
            }
            values.sort_unstable();
            let bins = whole.bins(32);
            for bin in &bins {
                let within = values
                    .iter()
                    .filter(|value| (bin.from..=bin.to).contains(value));
                assert_eq!(bin.count, within.count() as u64);
            }
            let binned: u64 = bins.iter().map(|bin| bin.count).sum();
            assert!(binned == values.len() as u64 && bins.len() <= 32);
            let found = whole.finish().unwrap();
            assert_eq!(found.count, values.len() as u64);
            assert_eq!(
                found.total,
                values.iter().map(|&value| u128::from(value)).sum::<u128>()
            );
            assert_eq!(
                [found.min, found.max],
                [values[0], values[values.len() - 1]]
            );
            for (percent, estimate) in [(50, found.p50), (99, found.p99)] {
                let exact = values[(values.len() * percent).div_ceil(100) - 1];
                assert!(
                    estimate.abs_diff(exact) <= exact / 128,
                    "{estimate} {exact}"
                );
            }
        }
    }
}
