//! A comparison as a verdict in words, and a table of changes for each subject.

mod narrative;
mod tables;

use gprec_analysis::diff::{Comparison, Run, Subject};

use crate::doc::{Document, Part, Value};

pub(crate) struct View<'a> {
    pub comparison: &'a Comparison<'a>,
    pub top: usize,
    pub shows_same: bool,
}

impl<'a> View<'a> {
    pub(crate) fn document(&self) -> Document<'a> {
        let comparison = self.comparison;
        let failed = (comparison.fail_above).map(|_| Value::Bool(comparison.fails()));
        let warnings = comparison.faults.iter().chain(&comparison.warnings);
        let wall = |run: &Run| run.wall_ns.map(Value::duration).into();
        let steps = |run: &Run| run.steps.map(|steps| Value::count(steps.count)).into();
        vec![
            Part::Prose(narrative::sentences(comparison)),
            Part::Field("failed", failed.into()),
            Part::Field("warnings", Value::List(warnings.map(Value::text).collect())),
            Part::Field(
                "faults",
                Value::List(comparison.faults.iter().map(Value::text).collect()),
            ),
            Part::Field("base_wall_ns", wall(comparison.base)),
            Part::Field("new_wall_ns", wall(comparison.new)),
            Part::Field("base_steps", steps(comparison.base)),
            Part::Field("new_steps", steps(comparison.new)),
            self.calls(Subject::Kernel, ["kernels", "Kernels", "Kernel"]),
            self.calls(Subject::Batch, ["batches", "Command buffers", "Name"]),
            self.calls(Subject::Transfer, ["transfers", "Transfers", "Kind"]),
            self.calls(Subject::Function, ["api", "API functions", "Function"]),
            self.ranges(),
            self.measures(),
        ]
    }
}
