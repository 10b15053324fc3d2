//! How the length of a step changes over a run.

use super::steady::{quantile, sorted};
use super::{Run, Step};

/// The steady steps are cut into at most so many parts, each of at least so many steps.
const MAX_PARTS: usize = 10;
const MIN_STEPS_OF_A_PART: usize = 8;

/// A part stands out if its median step differs from that of the first by this factor.
const CHANGE: f64 = 1.1;

/// Some consecutive steps.
#[derive(Clone, Copy)]
pub struct Part {
    pub start_ns: u64,
    pub end_ns: u64,
    pub steps: u64,
    /// The median of their lengths.
    pub step_ns: u64,
}

/// The first steps of a run, and the later ones that differ most from them.
pub struct Change {
    pub first: Part,
    pub changed: Part,
    /// The start of the consecutive parts that differ, and their end unless it is the run's.
    pub start_ns: u64,
    pub end_ns: Option<u64>,
}

impl Part {
    fn of(steps: &[&Step]) -> Option<Self> {
        Some(Self {
            start_ns: steps.first()?.start_ns,
            end_ns: steps.last()?.end_ns(),
            steps: steps.len() as u64,
            step_ns: quantile(&sorted(steps.iter().map(|step| step.duration_ns)), 50),
        })
    }
}

impl Run {
    /// Returns the steady steps in parts of equal counts, or nothing if they are too few for two.
    pub fn trend(&self) -> Vec<Part> {
        let steps = self.paced().map_or(Vec::new(), |steady| {
            Vec::from_iter(self.steps.iter().filter(|step| steady.holds(step)))
        });
        let count = (steps.len() / MIN_STEPS_OF_A_PART).min(MAX_PARTS);
        let edge = |part: usize| part * steps.len() / count;
        let parts = (0..count).filter(|_| count > 1);
        (parts.filter_map(|part| Part::of(&steps[edge(part)..edge(part + 1)]))).collect()
    }

    /// Returns the worst slowdown, or if there is none, a speed-up that lasts to the end.
    pub fn change(&self) -> Option<Change> {
        let parts = self.trend();
        let first = *parts.first().filter(|first| first.step_ns > 0)?;
        let ratio = |part: &Part| part.step_ns as f64 / first.step_ns as f64;
        let slowest = (0..parts.len()).max_by_key(|&at| parts[at].step_ns)?;
        let is_slower = ratio(&parts[slowest]) >= CHANGE;
        let differs = |part: &Part| match is_slower {
            true => ratio(part) >= CHANGE,
            false => ratio(part) <= 1.0 / CHANGE,
        };
        let at = if is_slower { slowest } else { parts.len() - 1 };
        let from = parts[..at].iter().rposition(|part| !differs(part))? + 1;
        let after = parts[at..].iter().find(|part| !differs(part));
        differs(&parts[at]).then(|| Change {
            first,
            changed: parts[at],
            start_ns: parts[from].start_ns,
            end_ns: after.map(|part| part.start_ns),
        })
    }

    /// Returns the watched steps before the first that was timed, and those after the last. They
    /// differ by what timing goes on costing.
    pub fn around_the_timed_steps(&self) -> Option<[Part; 2]> {
        let watched = self.watched.as_ref()?;
        let is_timed = |step: &Step| step.account.is_some();
        let before = &self.steps[..self.steps.iter().position(is_timed)?];
        let after = &self.steps[self.steps.iter().rposition(is_timed)?..];
        let part = |steps: &[Step]| {
            let steps = Vec::from_iter(steps.iter().filter(|step| watched.holds(step)));
            Part::of(&steps).filter(|_| steps.len() >= MIN_STEPS_OF_A_PART)
        };
        Some([part(before)?, part(after)?])
    }
}
