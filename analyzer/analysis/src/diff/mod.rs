//! What got slower or faster between two runs, beyond their own noise.

mod judge;
mod pairs;
mod run;
mod saved;

pub use judge::{Change, Shift, Verdict};
pub use run::{Entry, Row, Run, Subject};
pub use saved::is_saved_report;

pub struct Comparison<'a> {
    pub base: &'a Run,
    pub new: &'a Run,
    /// A change for each entry of either run.
    pub changes: Vec<Change<'a>>,
    /// The reasons not to trust the comparison.
    pub warnings: Vec<String>,
    /// A kernel or a transfer that gets slower by more than this percentage fails the new run.
    pub fail_above: Option<f64>,
}

impl<'a> Comparison<'a> {
    pub fn new(base: &'a Run, new: &'a Run, fail_above: Option<f64>) -> Self {
        let device_ns = new.device_ns();
        let pairs = pairs::pair(&base.entries, &new.entries).into_iter();
        let changes = pairs.map(|pair| Change::judge(pair, fail_above, &device_ns));
        Self {
            base,
            new,
            changes: changes.collect(),
            warnings: run::doubts(base, new),
            fail_above,
        }
    }

    pub fn fails(&self) -> bool {
        self.changes.iter().any(|change| change.fails)
    }

    /// Whether the runs have a timed command in common, without which nothing can fail.
    pub fn can_fail(&self) -> bool {
        let mut judged = self.changes.iter().filter(|change| change.shift.is_some());
        judged.any(|change| change.entry().subject != Subject::Function)
    }
}
