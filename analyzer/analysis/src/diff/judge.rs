//! Decides whether a difference is more than noise.
//!
//! Whatever else runs on a machine only ever adds time, and so disturbs the slow half of a kernel's
//! launches far more than the quick half. All that is judged here is in the quick half.

use super::pairs::Pair;
use super::run::{DeviceTimes, Entry, Row, Subject};

/// The standard error of the median of n normal values is this, times the distance from the lower
/// quartile to the median, over the root of n.
const ERROR_PER_QUARTILE: f64 = 1.2533 / 0.6745;
const STANDARD_ERRORS: f64 = 3.0;

/// The least noise, as a share of the median and in nanoseconds. The share covers the error of two
/// quantiles. Runs differ by more than their calls do, and more so on the host.
const DEVICE_FLOOR: (f64, f64) = (0.02, 200.0);
const HOST_FLOOR: (f64, f64) = (0.1, 200.0);

/// Fewer calls than this have no spread to go by.
const FEW_CALLS: u128 = 5;
const FEW_CALLS_FLOOR: (f64, f64) = (0.25, 1e6);

/// A command that takes less of its device's time than one part in so many fails no run.
const NEGLIGIBLE: u128 = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Slower,
    Faster,
    New,
    Gone,
    MoreCalls,
    FewerCalls,
    Untimed,
    Same,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::New => "new",
            Self::Gone => "gone",
            Self::MoreCalls => "more-calls",
            Self::FewerCalls => "fewer-calls",
            Self::Untimed => "untimed",
            Self::Same => "same",
        }
    }
}

/// How the median moved, and how far noise could move it, as shares of the base's.
#[derive(Clone, Copy)]
pub struct Shift {
    pub change: f64,
    pub noise: f64,
    is_real: bool,
}

pub struct Change<'a> {
    pair: Pair<'a>,
    pub verdict: Verdict,
    /// This is `None` unless both runs have times.
    pub shift: Option<Shift>,
    pub fails: bool,
}

/// Returns the median, the lower quartile, and the median's standard error.
fn spread(row: &Row) -> Option<(f64, f64, f64)> {
    let (median, quartile) = (row.p50_ns? as f64, row.p25_ns.or(row.min_ns)? as f64);
    let width = if row.timed() < FEW_CALLS {
        row.max_ns?.saturating_sub(row.min_ns?) as f64 / 2.0
    } else {
        median - quartile
    };
    let error = ERROR_PER_QUARTILE * width / (row.timed().max(1) as f64).sqrt();
    Some((median.max(1.0), quartile.max(1.0), error))
}

impl Shift {
    fn between(base: &Entry, new: &Entry) -> Option<Self> {
        let (base_median, base_quartile, base_error) = spread(&base.row)?;
        let (new_median, new_quartile, new_error) = spread(&new.row)?;
        let (share, least_ns) = match new.subject {
            _ if base.row.timed().min(new.row.timed()) < FEW_CALLS => FEW_CALLS_FLOOR,
            Subject::Function => HOST_FLOOR,
            _ => DEVICE_FLOOR,
        };
        let noise_ns = (STANDARD_ERRORS * base_error.hypot(new_error)).max(least_ns);
        let noise = (noise_ns / base_median).max(share);
        let change = (new_median - base_median) / base_median;
        // A median between two clusters of times leaps when a few calls change sides. The lower
        // quartile then stays, whereas a real change moves it too.
        let followed = (new_quartile - base_quartile) / base_quartile * change.signum();
        let is_real = change.abs() > noise && followed > (change.abs() / 2.0).min(0.1);
        Some(Self {
            change,
            noise,
            is_real,
        })
    }
}

impl<'a> Change<'a> {
    /// `device_ns` is the time of all commands on each device of the new run.
    pub(super) fn judge(pair: Pair<'a>, fail_above: Option<f64>, device_ns: &DeviceTimes) -> Self {
        let unjudged = |verdict| Self {
            pair,
            verdict,
            shift: None,
            fails: false,
        };
        let (base, new) = match pair {
            Pair::Both(base, new) => (base, new),
            Pair::Gone(_) => return unjudged(Verdict::Gone),
            Pair::New(_) => return unjudged(Verdict::New),
        };
        let Some(shift) = Shift::between(base, new) else {
            return unjudged(Verdict::Untimed);
        };
        let verdict = match () {
            () if shift.is_real && shift.change > 0.0 => Verdict::Slower,
            () if shift.is_real => Verdict::Faster,
            () if new.row.calls > base.row.calls => Verdict::MoreCalls,
            () if new.row.calls < base.row.calls => Verdict::FewerCalls,
            () => Verdict::Same,
        };
        let fails = verdict == Verdict::Slower
            && new.subject != Subject::Function
            && fail_above.is_some_and(|percent| shift.change > percent / 100.0);
        Self {
            pair,
            verdict,
            shift: Some(shift),
            fails: fails && new.row.total_ns >= Some(device_ns[&new.row.device] / NEGLIGIBLE),
        }
    }

    /// Returns the new run's entry, or the base's if the new run lacks it.
    pub fn entry(&self) -> &'a Entry {
        let (Pair::Both(_, entry) | Pair::Gone(entry) | Pair::New(entry)) = self.pair;
        entry
    }

    pub fn rows(&self) -> [Option<&'a Row>; 2] {
        match self.pair {
            Pair::Both(base, new) => [Some(&base.row), Some(&new.row)],
            Pair::Gone(base) => [Some(&base.row), None],
            Pair::New(new) => [None, Some(&new.row)],
        }
    }
}
