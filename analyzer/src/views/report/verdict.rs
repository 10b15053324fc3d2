//! The verdict, as the report's first sentences and as an object for programs.

use crate::advice::Verdict;
use crate::doc::{Part, Value};

pub(super) fn prose(verdict: &Verdict) -> Part<'static> {
    Part::Prose(vec![format!("Verdict: {}", verdict.text)])
}

pub(super) fn object(verdict: &Verdict) -> Part<'static> {
    let time = |time_ns: Option<u64>| time_ns.map(Value::duration).into();
    let fields = vec![
        Part::Field("bound", verdict.bound.map(Value::text).into()),
        Part::Field("steps", Value::count(verdict.steps)),
        Part::Field("step_ns", time(verdict.step_ns)),
        Part::Field("busy_ns", time(verdict.busy_ns)),
        Part::Field("step_p10_ns", time(verdict.step_p10_ns)),
        Part::Field("step_p25_ns", time(verdict.step_p25_ns)),
        Part::Field("step_mean_ns", time(verdict.mean.map(|mean| mean.step_ns))),
        Part::Field(
            "step_mean_error_ns",
            time(verdict.mean.map(|mean| mean.error_ns)),
        ),
        Part::Field("startup_ns", time(verdict.startup_ns)),
        Part::Field("after_steps_ns", time(verdict.after_steps_ns)),
        Part::Field("estimated", Value::Bool(verdict.is_estimate)),
        Part::Field("text", Value::text(&verdict.text)),
    ];
    Part::Object("verdict", fields)
}
