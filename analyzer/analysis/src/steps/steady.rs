//! Sets the warm-up apart from the steady steps, and describes those.

use super::{Account, Step};
use crate::base::Window;

/// The first steps are warm-up for as long as each takes this many times the median.
const WARM_UP_FACTOR: f64 = 1.25;

/// Warm-up is at most this many steps, or a tenth of all. What lasts longer is a phase of the job.
const MAX_WARM_UP: usize = 3;

/// Slow steps are a part of the job's pattern if one step in so many is slow.
const REGULAR: usize = 10;

/// A slow step takes this many times the median, and lies this many interquartile ranges over the
/// upper quartile, so that a job whose steps always vary has none.
pub(super) const SLOW_FACTOR: f64 = 1.5;
const SLOW_SPREADS: u64 = 3;

/// The error of the mean step is taken from the means of so many consecutive parts, of two steps or
/// more. What disturbs a run comes in spells, and what a program does now and then is in most parts.
const PARTS: usize = 5;

/// A slowdown has lasted if it holds in so many parts at the end.
const MIN_LASTING_PARTS: usize = 2;

/// The steps after the warm-up that have an account, or else those that were only watched.
pub struct Steady {
    /// If so, only the lengths and the launches are known, and the accounts are empty.
    pub is_watched: bool,
    pub steps: u64,
    pub warm_up_steps: u64,
    /// From the start of the first to the end of the last.
    pub window: Window,
    /// The medians of their length, of their busy time and of their launches.
    pub step_ns: u64,
    pub busy_ns: u64,
    pub launches: u64,
    pub min_ns: u64,
    pub p10_ns: u64,
    pub p25_ns: u64,
    pub p90_ns: u64,
    pub max_ns: u64,
    /// The mean of their lengths and its standard error, unless they are too few.
    pub mean: Option<Mean>,
    /// The sum of their accounts.
    pub total: Account,
    /// The same without the slow steps, if those are exceptions. This says what bounds a step.
    pub usual: Account,
    /// A step that is longer than this is slow.
    pub slow_above_ns: u64,
    /// The number of slow steps, and what they took beyond the median.
    pub slow_steps: u64,
    pub slow_excess_ns: u64,
}

#[derive(Clone, Copy)]
pub struct Mean {
    pub step_ns: u64,
    pub error_ns: u64,
}

impl Mean {
    fn of(steps: &[&Step]) -> Option<Self> {
        let mean = |steps: &[&Step]| {
            steps
                .iter()
                .map(|step| step.duration_ns as f64)
                .sum::<f64>()
                / steps.len() as f64
        };
        (steps.len() >= 2 * PARTS).then(|| {
            let (all, edge) = (mean(steps), |part| part * steps.len() / PARTS);
            let parts = (0..PARTS).map(|part| mean(&steps[edge(part)..edge(part + 1)]));
            let parts = Vec::from_iter(parts);
            // Steps that get slower for good are the program's doing, and no spell of noise.
            let splits = (1..=PARTS - MIN_LASTING_PARTS).map(|at| parts.split_at(at));
            let is_rise = |(early, late): &(&[f64], &[f64])| {
                early
                    .iter()
                    .all(|early| late.iter().all(|late| early < late))
            };
            let variances = (splits.filter(is_rise))
                .map(|(early, late)| (squares(early) + squares(late)) / (PARTS - 2) as f64);
            let variance = variances.fold(squares(&parts) / (PARTS - 1) as f64, f64::min);
            Self {
                step_ns: all as u64,
                error_ns: (variance / PARTS as f64).sqrt() as u64,
            }
        })
    }
}

/// Returns the sum of the squared distances from the mean.
fn squares(values: &[f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| (value - mean).powi(2)).sum()
}

pub(super) fn sorted(values: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut values: Vec<u64> = values.collect();
    values.sort_unstable();
    values
}

/// Returns a nearest-rank quantile of sorted values, of which there is at least one.
pub(super) fn quantile(values: &[u64], percent: usize) -> u64 {
    values[(values.len() * percent).div_ceil(100).max(1) - 1]
}

/// Takes the lengths of a run's steps from the first on, of which there is at least one. Returns how
/// many are warm-up, and the median of all.
pub(super) fn warm_up(lengths_ns: &[u64]) -> (usize, u64) {
    let median_ns = quantile(&sorted(lengths_ns.iter().copied()), 50);
    let is_warming = |&&ns: &&u64| ns as f64 > WARM_UP_FACTOR * median_ns as f64;
    let count = lengths_ns.iter().take_while(is_warming).count();
    (count.min(MAX_WARM_UP.max(lengths_ns.len() / 10)), median_ns)
}

fn is_of_kind(step: &Step, is_watched: bool) -> bool {
    match is_watched {
        true => step.is_watched,
        false => step.account.is_some(),
    }
}

impl Steady {
    pub(super) fn of(steps: &[Step], is_watched: bool) -> Option<Self> {
        let known = Vec::from_iter(steps.iter().filter(|step| is_of_kind(step, is_watched)));
        let first = known.first()?;
        let warm_up = match first.number {
            0 => warm_up(&Vec::from_iter(known.iter().map(|step| step.duration_ns))).0,
            _ => 0,
        };
        let steady = &known[warm_up..];
        let accounts = || steady.iter().map(|step| step.account.unwrap_or_default());
        let lengths = sorted(steady.iter().map(|step| step.duration_ns));
        let [min_ns, p10_ns, p25_ns, step_ns, p75_ns, p90_ns, max_ns] =
            [0, 10, 25, 50, 75, 90, 100].map(|percent| quantile(&lengths, percent));
        let fence_ns = p75_ns.saturating_add(SLOW_SPREADS.saturating_mul(p75_ns - p25_ns));
        let slow_above_ns = fence_ns.max((SLOW_FACTOR * step_ns as f64) as u64);
        let slow = &lengths[lengths.partition_point(|&length| length <= slow_above_ns)..];
        let mut total = Account::default();
        accounts().for_each(|account| total += account);
        let is_usual = |account: &Account| {
            account.total_ns() <= slow_above_ns
                || (slow.len() > 1 && REGULAR * slow.len() >= steady.len())
        };
        let mut usual = Account::default();
        accounts()
            .filter(is_usual)
            .for_each(|account| usual += account);
        Some(Self {
            is_watched,
            usual,
            steps: steady.len() as u64,
            warm_up_steps: warm_up as u64,
            window: Window {
                start_ns: steady[0].start_ns,
                end_ns: steady[steady.len() - 1].end_ns(),
            },
            step_ns,
            busy_ns: quantile(&sorted(accounts().map(|account| account.busy_ns())), 50),
            launches: quantile(&sorted(steady.iter().map(|step| step.launches.into())), 50),
            min_ns,
            p10_ns,
            p25_ns,
            p90_ns,
            max_ns,
            mean: Mean::of(steady),
            total,
            slow_above_ns,
            slow_steps: slow.len() as u64,
            slow_excess_ns: slow.iter().map(|length| length - step_ns).sum(),
        })
    }

    pub fn is_warm_up(&self, step: &Step) -> bool {
        is_of_kind(step, self.is_watched) && step.start_ns < self.window.start_ns
    }

    /// Whether the step is one of these.
    pub fn holds(&self, step: &Step) -> bool {
        is_of_kind(step, self.is_watched) && !self.is_warm_up(step)
    }

    pub fn is_slow(&self, step: &Step) -> bool {
        self.holds(step) && step.duration_ns > self.slow_above_ns
    }
}
