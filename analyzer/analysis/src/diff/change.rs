//! What became of one row.

use super::basis::Basis;
use super::cost::Cost;
use super::pairs::Pair;
use super::run::{Entry, Row};
use super::shift::Shift;

/// A row whose median stays is slower or faster only if its total moves by more than this share.
const LEAST_CHANGE_OF_TOTAL: f64 = 0.1;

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
    pub(super) fn of(shift: Shift) -> Self {
        match (shift.is_real(), shift.change > 0.0) {
            (true, true) => Self::Slower,
            (true, false) => Self::Faster,
            (false, _) => Self::Same,
        }
    }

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

pub struct Change<'a> {
    pub(super) pair: Pair<'a>,
    pub(super) cost: Cost,
    pub verdict: Verdict,
    /// How the time of a call moved. This is `None` unless both runs have times.
    pub shift: Option<Shift>,
    /// The time that this row adds, as a share of the time that is judged.
    pub impact: Option<f64>,
    /// Whether the run fails, and this row is a main cause.
    pub fails: bool,
}

impl<'a> Change<'a> {
    pub(super) fn of(pair: Pair<'a>, basis: Basis) -> Self {
        let shift = match pair {
            Pair::Both(base, new) => Shift::of_calls(base, new),
            Pair::Gone(_) | Pair::New(_) => None,
        };
        let scale = basis.scale(pair);
        let cost = Cost::of(pair, shift, scale);
        let verdict = match (pair, shift) {
            (Pair::Gone(_), _) => Verdict::Gone,
            (Pair::New(_), _) => Verdict::New,
            (Pair::Both(..), None) => Verdict::Untimed,
            (Pair::Both(base, new), Some(shift)) => {
                let calls = [base.row.calls as f64, new.row.calls as f64 * scale];
                verdict(shift, cost, calls, scale != 1.0)
            }
        };
        Self {
            pair,
            cost,
            verdict,
            shift,
            impact: None,
            fails: false,
        }
    }

    /// Returns the new run's entry, or the base's if the new run lacks it.
    pub fn entry(&self) -> &'a Entry {
        self.pair.entry()
    }

    pub fn rows(&self) -> [Option<&'a Row>; 2] {
        self.pair.entries().map(|entry| Some(&entry?.row))
    }

    /// Returns the time that this row adds to a run as long as the base.
    pub fn added_ns(&self) -> f64 {
        self.cost.added_ns
    }
}

/// A verdict never points against the row's total: fewer and larger copies are not `slower`.
fn verdict(
    shift: Shift,
    cost: Cost,
    [base_calls, new_calls]: [f64; 2],
    is_scaled: bool,
) -> Verdict {
    // Between runs of different lengths, a step more or less is no change.
    let slack = if is_scaled { base_calls / 50.0 } else { 0.0 };
    let has_other_calls = (new_calls - base_calls).abs() > slack;
    let agrees = cost.is_real() && (cost.added_ns > 0.0) == (shift.change > 0.0);
    match Verdict::of(shift) {
        moved @ (Verdict::Slower | Verdict::Faster) if agrees || !has_other_calls => moved,
        _ if has_other_calls && new_calls > base_calls => Verdict::MoreCalls,
        _ if has_other_calls => Verdict::FewerCalls,
        // Only the slow calls have changed.
        _ => Verdict::of(Shift::new(
            cost.base_ns,
            cost.added_ns,
            cost.noise_ns.max(cost.base_ns * LEAST_CHANGE_OF_TOTAL),
        )),
    }
}
