//! The differences between two runs with steps that the gate cannot judge, and so warns of.

use super::basis::Basis;
use super::change::Change;
use super::gate::{Gate, Measure, Quantity};
use super::pairs::Pair;
use super::run::{Entry, Steps, Subject};
use super::shift::{FEW_CALLS, Floor};

/// A mean step that has grown by this much more than the measures of a step show gets a warning.
const OVERLOOKED: f64 = 0.1;

const NAME_COLUMNS: usize = 60;

impl Gate<'_> {
    /// Says so if the runs differ in a way that no measure has judged.
    pub(super) fn overlooked(&self, measures: &[Measure], changes: &[Change]) -> Option<String> {
        let (Basis::Steps(base, new), false) = (self.basis, self.names_kernels) else {
            return None;
        };
        if let Some(outer) = self.of_an_outer_loop(base, new, changes) {
            return Some(format!(
                "both runs launch {} as often, with different numbers of steps in between, and \
                 only the time of a step is judged; if steps are a solver's iterations, put a \
                 range named step around the outer loop",
                outer.name.short(NAME_COLUMNS)
            ));
        }
        let change = new.mean?.step_ns as f64 / base.mean?.step_ns.max(1) as f64 - 1.0;
        let of_steps = measures.iter().filter(|own| own.quantity != Quantity::Run);
        let judged = of_steps.map(|measure| measure.shift.change);
        (change - judged.fold(0.0, f64::max) > OVERLOOKED).then(|| {
            format!(
                "the new run's mean step is {:.0}% longer, but its slow steps are too few, or too \
                 close together, to be told from noise; `ganalyze steps` lists them",
                100.0 * change
            )
        })
    }

    /// Returns the chief kernel that runs between the steps, if it does so as often in both runs
    /// although their numbers of steps differ. The mean step then has more of it in the shorter run.
    pub(super) fn of_an_outer_loop<'a>(
        &self,
        base: Steps,
        new: Steps,
        changes: &[Change<'a>],
    ) -> Option<&'a Entry> {
        let fixed = changes.iter().filter_map(|change| match change.pair {
            Pair::Both(old, young)
                if old.subject == Subject::Kernel
                    && old.row.calls == young.row.calls
                    && old.row.calls >= FEW_CALLS
                    && self.basis.is_outside_steps(change.pair) =>
            {
                Some((old.row.total_ns? as f64, old))
            }
            _ => None,
        });
        let between_ns = base.mean?.step_ns as f64 * base.count as f64 - base.total_ns();
        let is_outer = base.count.abs_diff(new.count) > base.count / 10
            && between_ns > Floor::DEVICE.under(base.total_ns())
            && fixed.clone().map(|(ns, _)| ns).sum::<f64>() > between_ns / 2.0;
        let chief = fixed.max_by(|one, other| one.0.total_cmp(&other.0));
        chief.filter(|_| is_outer).map(|(_, entry)| entry)
    }
}
