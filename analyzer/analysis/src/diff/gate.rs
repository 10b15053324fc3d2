//! The times of a whole run that are judged, and the rows that are to blame for them.

use super::basis::Basis;
use super::change::{Change, Verdict};
use super::cost::Cost;
use super::load::Loads;
use super::pairs::Pair;
use super::run::{Run, Steps};
use super::shift::{Floor, Shift};

/// A span is one measurement, and holds all that the host did meanwhile.
const SPAN_FLOOR: Floor = Floor(0.25, 250e6);

/// What follows the steps may be no more than a checkpoint, whose time depends on the disk.
const AFTER_STEPS_FLOOR: Floor = Floor(1.0, 250e6);

/// Device time that is less than this share of the whole run is no change to anyone.
const NEGLIGIBLE: f64 = 0.001;

/// A row is a main cause of a failure if it adds this share of all that was added.
const MAIN_CAUSE: f64 = 0.1;

#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    /// The median time of a step.
    Step,
    /// The mean time of a step, where that has moved and the quick steps have not moved as far.
    MeanStep,
    /// All steps at that time, and the devices' work outside them or the time after them.
    Run,
    /// The time of all kernels, command buffers and transfers.
    DeviceTime,
    /// The time from the first command to the last.
    Span,
    /// The time of the kernels that the user has named.
    Kernels,
}

impl Quantity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Step => "step",
            Self::MeanStep => "mean-step",
            Self::Run => "run",
            Self::DeviceTime => "device-time",
            Self::Span => "span",
            Self::Kernels => "kernels",
        }
    }
}

pub struct Measure {
    pub quantity: Quantity,
    pub base_ns: u64,
    pub new_ns: u64,
    pub shift: Shift,
    pub verdict: Verdict,
    pub fails: bool,
}

/// Two runs, and what a user asks of them.
pub(super) struct Gate<'a> {
    pub(super) base: &'a Run,
    pub(super) new: &'a Run,
    pub(super) basis: Basis,
    pub(super) names_kernels: bool,
    pub(super) fail_above: Option<f64>,
}

impl Gate<'_> {
    /// Returns the measures, of which the first is the main one, and weighs each change against it.
    pub(super) fn judge(&self, changes: &mut [Change]) -> Vec<Measure> {
        let work = match self.basis {
            Basis::Steps(..) => self.device_cost(changes.iter()),
            _ => self.under_load(self.device_cost(changes.iter())),
        };
        let (measures, whole) = match self.basis {
            _ if self.names_kernels => (vec![self.measure(Quantity::Kernels, work)], work),
            Basis::Steps(base, new) => self.judge_steps(base, new, changes),
            Basis::Regrouped(..) | Basis::Totals => (self.judge_totals(work), work),
        };
        let fails = measures.iter().any(|measure| measure.fails);
        let by_steps = matches!(self.basis, Basis::Steps(..)) && !self.names_kernels;
        for change in changes.iter_mut().filter(|_| whole.base_ns > 0.0) {
            let is_command = change.entry().subject.is_command();
            let is_part = is_command || by_steps && !self.basis.is_outside_steps(change.pair);
            // Each rank has a row for its own device, but all ranks share one for a function.
            let sharers = if by_steps && !is_command {
                self.base.ranks()
            } else {
                1.0
            };
            let impact = change.cost.added_ns / sharers / whole.base_ns;
            change.impact = (is_part && change.verdict != Verdict::Untimed).then_some(impact);
            change.fails = fails
                && is_command
                && whole.added_ns > whole.noise_ns
                && change.verdict != Verdict::Same
                && change.cost.added_ns > change.cost.noise_ns.max(whole.added_ns * MAIN_CAUSE);
        }
        measures
    }

    /// Also returns the cost of the whole run.
    fn judge_steps(&self, base: Steps, new: Steps, changes: &[Change]) -> (Vec<Measure>, Cost) {
        let shift = Shift::of_steps(&base, &new);
        let mut measures = vec![self.verdict(Quantity::Step, [base.p50_ns, new.p50_ns], shift)];
        // A collective of start-up lasts until the last rank has started, and so says nothing.
        let outside = changes.iter().filter(|change| {
            self.basis.is_outside_steps(change.pair) && !change.entry().name.is_collective()
        });
        let mut outside = self.under_load(self.device_cost(outside).times(1.0 / self.base.ranks()));
        let mut steps = Cost {
            base_ns: base.total_ns(),
            added_ns: base.total_ns() * shift.change,
            noise_ns: base.total_ns() * shift.noise,
        };
        let mean = base.mean_cost(new, self.base.load.and(self.new.load).is_some());
        let mean = mean.filter(|_| self.of_an_outer_loop(base, new, changes).is_none());
        let tells_more = |mean: &Cost| {
            let beyond_ns = mean.added_ns - mean.base_ns * shift.change;
            mean.is_real() && beyond_ns.abs() > Floor::DEVICE.under(mean.base_ns)
        };
        if let Some(mean) = mean.map(|mean| self.loads().widen(mean)).filter(tells_more) {
            measures.push(self.measure(Quantity::MeanStep, mean));
            steps = mean.times(base.count as f64);
            // Rare work between the steps, such as an evaluation, is already part of their mean.
            let beyond_ns = |mean_ns: f64, own: Steps| {
                ((mean_ns - own.p50_ns as f64) * base.count as f64).max(0.0)
            };
            let base_ns = (outside.base_ns - beyond_ns(mean.base_ns, base)).max(0.0);
            let new_ns = outside.base_ns + outside.added_ns;
            let new_ns = (new_ns - beyond_ns(mean.base_ns + mean.added_ns, new)).max(0.0);
            (outside.base_ns, outside.added_ns) = (base_ns, new_ns - base_ns);
        }
        // The time after the steps includes the device's work there, so only one of the two counts.
        let after = (base.after_ns.zip(new.after_ns))
            .map(|(base, new)| self.span_cost(base, new, AFTER_STEPS_FLOOR));
        let is_greater = |own: &Cost| own.is_real() && own.added_ns.abs() > outside.added_ns.abs();
        let outside = after.filter(is_greater).unwrap_or(outside);
        let run = steps.plus(outside);
        if outside
            .with_least_noise(Floor::DEVICE.under(run.base_ns))
            .is_real()
        {
            measures.push(self.measure(Quantity::Run, run));
            return (measures, run);
        }
        (measures, steps)
    }

    fn judge_totals(&self, work: Cost) -> Vec<Measure> {
        let mut measures = vec![self.measure(Quantity::DeviceTime, work)];
        if let (Some(base_ns), Some(new_ns)) = (self.base.span_ns, self.new.span_ns)
            && base_ns.max(new_ns) as f64 > SPAN_FLOOR.1
        {
            let span = self.measure(Quantity::Span, self.span_cost(base_ns, new_ns, SPAN_FLOOR));
            // Work that has moved from the host to the device is no loss.
            measures[0].fails &= span.verdict != Verdict::Faster;
            measures.push(span);
        }
        measures
    }

    fn span_cost(&self, base_ns: u64, new_ns: u64, floor: Floor) -> Cost {
        self.loads().widen(Cost {
            base_ns: base_ns as f64,
            added_ns: new_ns as f64 - base_ns as f64,
            noise_ns: floor.under(base_ns.min(new_ns) as f64),
        })
    }

    fn loads(&self) -> Loads {
        Loads {
            base: self.base.load,
            new: self.new.load,
            is_same_work: !matches!(self.basis, Basis::Steps(base, new) if base.count != new.count),
            is_on_gpu: self.base.is_on_gpu() && self.new.is_on_gpu(),
        }
    }

    /// Other work on the host slows only the kernels that run on its cores.
    fn under_load(&self, work: Cost) -> Cost {
        let loads = self.loads();
        if loads.is_on_gpu {
            work
        } else {
            loads.widen(work)
        }
    }

    fn device_cost<'a>(&self, changes: impl Iterator<Item = &'a Change<'a>>) -> Cost {
        let (mut cost, mut new_ns, mut gone_ns) = (Cost::default(), 0.0_f64, 0.0_f64);
        let mut shared_noise_ns = 0.0;
        for change in changes.filter(|change| change.entry().subject.is_command()) {
            cost = cost.plus(change.cost);
            // Other work on the host's cores slows all kernels there at once.
            if !change.entry().is_on_gpu {
                shared_noise_ns += change.cost.noise_ns;
            }
            match change.pair {
                Pair::New(_) => new_ns += change.cost.added_ns,
                Pair::Gone(_) => gone_ns -= change.cost.added_ns,
                Pair::Both(..) => {}
            }
        }
        // What a saved report has left out only looks new, or gone.
        let unlisted_ns = new_ns.min(self.base.unlisted_ns as f64);
        cost.base_ns += unlisted_ns;
        cost.added_ns += gone_ns.min(self.new.unlisted_ns as f64) - unlisted_ns;
        let wall_ns = self.base.covered_ns.filter(|_| !self.names_kernels);
        (cost.with_least_noise(Floor::DEVICE.under(cost.base_ns)))
            .with_least_noise(shared_noise_ns)
            .with_least_noise(wall_ns.unwrap_or(0) as f64 * NEGLIGIBLE)
    }

    fn measure(&self, quantity: Quantity, cost: Cost) -> Measure {
        let times_ns = [cost.base_ns, cost.base_ns + cost.added_ns].map(|ns| ns.round() as u64);
        let shift = Shift::new(cost.base_ns, cost.added_ns, cost.noise_ns);
        self.verdict(quantity, times_ns, shift)
    }

    fn verdict(&self, quantity: Quantity, [base_ns, new_ns]: [u64; 2], shift: Shift) -> Measure {
        let verdict = Verdict::of(shift);
        let is_over = |percent: f64| shift.change > percent / 100.0;
        Measure {
            quantity,
            base_ns,
            new_ns,
            shift,
            verdict,
            fails: verdict == Verdict::Slower && self.fail_above.is_some_and(is_over),
        }
    }
}
