//! Whether a run got slower or faster than another, beyond their own noise, and through what.
//!
//! - `run` is one side, from a summary or from a `saved` report, and `pairs` matches their rows.
//! - `chosen` says which part of a run each side covers.
//! - `basis` chooses between comparing steps and comparing totals.
//! - `shift` tells a change of time from noise, and `cost` weighs it. Both make a row's `change`.
//! - `gate` judges the run as a whole, and allows for the `load` of other work on the machine.
//!   What it cannot judge is `overlooked`.

mod basis;
mod change;
mod chosen;
mod cost;
mod gate;
mod load;
mod overlooked;
mod pairs;
mod run;
mod saved;
mod shift;

pub use basis::Basis;
pub use change::{Change, Verdict};
pub use chosen::Chosen;
pub use gate::{Measure, Quantity};
pub use run::{Entry, Row, Run, Steps, Subject};
pub use saved::is_saved_report;
pub use shift::Shift;

use crate::base::Selection;

pub struct Comparison<'a> {
    pub base: &'a Run,
    pub new: &'a Run,
    pub basis: Basis,
    /// The times of the whole run that are judged. There are none unless both runs have timed work.
    pub measures: Vec<Measure>,
    /// A change for each entry of either run.
    pub changes: Vec<Change<'a>>,
    /// Says of each run that crashed or is incomplete that it did. Such a run fails the gate.
    pub faults: Vec<String>,
    /// Other reasons not to trust the comparison.
    pub warnings: Vec<String>,
    /// The share of the processors that other work took in each run, where that widens the noise.
    pub taken: [f64; 2],
    /// A run that gets slower by more than this percentage fails the gate.
    pub fail_above: Option<f64>,
}

impl<'a> Comparison<'a> {
    pub fn new(
        base: &'a Run,
        new: &'a Run,
        selection: &Selection,
        fail_above: Option<f64>,
    ) -> Self {
        let pairs = pairs::pair(&base.entries, &new.entries);
        let basis = Basis::choose(base.steps, new.steps, &pairs);
        let mut changes: Vec<_> = pairs
            .into_iter()
            .map(|pair| Change::of(pair, basis))
            .collect();
        let gate = gate::Gate {
            base,
            new,
            basis,
            names_kernels: selection.names_kernels(),
            fail_above,
        };
        let measures = match base.has_timed_work() && new.has_timed_work() {
            true => gate.judge(&mut changes),
            false => Vec::new(),
        };
        let mut faults: Vec<String> = [new, base].into_iter().filter_map(Run::fault).collect();
        faults.dedup();
        let mut warnings = run::doubts(base, new);
        warnings.extend(gate.overlooked(&measures, &changes));
        Self {
            base,
            new,
            basis,
            measures,
            changes,
            faults,
            warnings,
            taken: [base, new].map(|run| run.load.map_or(0.0, |load| load.taken(run.is_on_gpu()))),
            fail_above,
        }
    }

    pub fn fails(&self) -> bool {
        let is_slower = self.measures.iter().any(|measure| measure.fails);
        is_slower || self.fail_above.is_some() && !self.faults.is_empty()
    }
}
