//! A value over time, in bounded memory.

/// A curve has at most about three times this many points.
const MAX_BINS: u64 = 1000;

/// The curves of many traces have fewer bins each, but no fewer than this.
const BINS_OF_ALL_TRACES: u64 = 32_000;
const MIN_BINS: u64 = 30;

/// A value that holds from each point until the next. A long curve keeps only the lowest, the
/// highest and the last point of each of some equal bins, so no peak or dip is lost.
#[derive(Clone, Debug, Default)]
pub struct Curve {
    points: Vec<(u64, f64)>,
}

impl Curve {
    /// Takes points in the order of time.
    pub(crate) fn push(&mut self, time_ns: u64, value: f64) {
        if self.points.len() as u64 >= 6 * MAX_BINS {
            self.thin(MAX_BINS);
        }
        self.points.push((time_ns, value));
    }

    /// Takes the number of traces whose curves will be held together.
    pub(crate) fn finish(mut self, traces: usize) -> Self {
        let bins = (BINS_OF_ALL_TRACES / traces.max(1) as u64).clamp(MIN_BINS, MAX_BINS);
        if self.points.len() as u64 > 3 * bins {
            self.thin(bins);
        }
        self.points.shrink_to_fit();
        self
    }

    /// Returns pairs of a time, on the common time base, and the value from then on.
    pub fn points(&self) -> &[(u64, f64)] {
        &self.points
    }

    fn thin(&mut self, bins: u64) {
        let times = || self.points.iter().map(|point| point.0);
        let (first_ns, last_ns) = (times().min().unwrap_or(0), times().max().unwrap_or(0));
        let bin_ns = (last_ns - first_ns) / bins + 1;
        let bin = |point: &(u64, f64)| (point.0 - first_ns) / bin_ns;
        // A damaged trace can have its times in any order.
        self.points.sort_by_key(|point| point.0);
        let bins = self.points.chunk_by(|one, next| bin(one) == bin(next));
        let kept = bins.flat_map(|points| {
            let by_value = |&a: &usize, &b: &usize| points[a].1.total_cmp(&points[b].1);
            let (all, last) = (0..points.len(), points.len() - 1);
            let marks = [all.clone().min_by(by_value), all.clone().max_by(by_value)];
            all.filter(move |&at| at == last || marks.contains(&Some(at)))
                .map(|at| points[at])
        });
        self.points = kept.collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_curve_keeps_its_peak_its_dip_and_its_end() {
        let mut curve = Curve::default();
        for time_ns in 0..100_000 {
            let value = match time_ns {
                777 => 900.0,
                31_337 => -5.0,
                _ => (time_ns % 7) as f64,
            };
            curve.push(time_ns, value);
        }
        let curve = curve.finish(1000);
        assert!(curve.points().len() <= 96);
        for point in [(777, 900.0), (31_337, -5.0), (99_999, 4.0)] {
            assert!(curve.points().contains(&point));
        }
    }
}
