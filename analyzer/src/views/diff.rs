//! A comparison as a verdict in words, and a table of changes for each subject.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gprec_analysis::base::units::{count, duration};
use gprec_analysis::diff::{Change, Comparison, Row, Run, Subject, Verdict};

use crate::doc::{Document, Group, Layout, Part, Value};

const NAME_COLUMNS: usize = 60;

pub(crate) struct View<'a> {
    pub comparison: &'a Comparison<'a>,
    pub top: usize,
    pub shows_same: bool,
}

/// Puts failures first, and then orders by the time at stake.
fn order(change: &Change) -> impl Ord + use<> {
    let [base, new] = (change.rows()).map(|row| row.and_then(|row| row.total_ns).unwrap_or(0));
    (!change.fails, change.verdict, Reverse(base.abs_diff(new)))
}

impl<'a> View<'a> {
    pub(crate) fn document(&self) -> Document<'a> {
        let comparison = self.comparison;
        let warnings = comparison
            .warnings
            .iter()
            .map(|warning| format!("Warning: {warning}"));
        let lines = self.gate().into_iter().chain(self.summary());
        let failed = comparison
            .fail_above
            .map(|_| Value::Bool(comparison.fails()));
        let wall = |run: &Run| run.wall_ns.map(Value::duration).into();
        vec![
            Part::Prose(lines.chain(warnings).collect()),
            Part::Field("failed", failed.into()),
            Part::Field(
                "warnings",
                Value::List(comparison.warnings.iter().map(Value::text).collect()),
            ),
            Part::Field("base_wall_ns", wall(comparison.base)),
            Part::Field("new_wall_ns", wall(comparison.new)),
            self.table(Subject::Kernel, ["kernels", "Kernels", "Kernel"]),
            self.table(Subject::Batch, ["batches", "Command buffers", "Name"]),
            self.table(Subject::Transfer, ["transfers", "Transfers", "Kind"]),
            self.table(Subject::Function, ["api", "API functions", "Function"]),
        ]
    }

    fn gate(&self) -> Option<String> {
        let percent = self.comparison.fail_above?;
        let failures = || self.comparison.changes.iter().filter(|change| change.fails);
        let Some(worst) = failures().min_by_key(|change| order(change)) else {
            return Some(format!(
                "PASSED: no kernel or transfer with 1% of its device's time got more than \
                 {percent}% slower"
            ));
        };
        let name = worst.entry().name.short(NAME_COLUMNS);
        Some(match failures().count() - 1 {
            0 => format!("FAILED: {name} got more than {percent}% slower"),
            more => format!("FAILED: {name} and {more} more got more than {percent}% slower"),
        })
    }

    fn summary(&self) -> [String; 2] {
        let Comparison {
            base, new, changes, ..
        } = self.comparison;
        let describe = |run: &Run| match run.wall_ns {
            Some(wall_ns) => format!("{} ({})", run.name, duration(wall_ns)),
            None => run.name.clone(),
        };
        let mut verdicts = BTreeMap::<Verdict, u64>::new();
        for change in changes {
            *verdicts.entry(change.verdict).or_default() += 1;
        }
        let verdicts = verdicts.iter();
        let verdicts: Vec<_> = verdicts
            .map(|(verdict, &number)| format!("{} {}", count(number), verdict.name()))
            .collect();
        [
            format!("From {} to {}", describe(base), describe(new)),
            if verdicts.is_empty() {
                "There is nothing to compare".into()
            } else {
                format!("By the median time of a call: {}", verdicts.join(", "))
            },
        ]
    }

    fn table(&self, subject: Subject, [key, title, heading]: [&'static str; 3]) -> Part<'a> {
        let mut changes: Vec<_> = (self.comparison.changes.iter())
            .filter(|change| change.entry().subject == subject)
            .collect();
        let rows = || changes.iter().map(|change| &change.entry().row);
        let has_devices = BTreeSet::from_iter(rows().map(|row| row.device)).len() > 1;
        let has_device_types = BTreeSet::from_iter(rows().map(|row| &row.device_type)).len() > 1;
        changes.retain(|change| self.shows_same || change.verdict != Verdict::Same);
        changes.sort_by_key(|change| order(change));

        let side = |at: usize, cell: fn(&Row) -> Option<Value>| {
            move |change: &&Change| change.rows()[at].and_then(cell)
        };
        let calls = |row: &Row| Some(Value::Count(row.calls));
        let median = |row: &Row| row.p50_ns.map(Value::duration);
        let total = |row: &Row| row.total_ns.map(Value::Duration);
        let name_key = match subject {
            Subject::Transfer => "kind",
            _ => "name",
        };
        let mut layout = Layout::<&Change>::new(key).column(name_key, heading, |change| {
            Value::name(&change.entry().name)
        });
        if matches!(subject, Subject::Kernel | Subject::Batch) {
            layout = layout.identity(|change| &change.entry().name);
        }
        layout = match subject {
            Subject::Function => layout
                .column("backend", "Backend", |change| {
                    change.entry().row.device_type.as_ref().map(Value::text)
                })
                .shown_if(has_device_types),
            _ => layout
                .column("device", "Device", |change| {
                    change.entry().row.device.map(Value::id)
                })
                .shown_if(has_devices),
        };
        layout
            .data("verdict", |change| Value::text(change.verdict.name()))
            .data("fails", |change| Value::Bool(change.fails))
            .display("Verdict", |change| {
                Value::text(if change.fails {
                    "FAILS"
                } else {
                    change.verdict.name()
                })
            })
            .column("change", "Change", |change| {
                change.shift.map(|shift| Value::Change(shift.change))
            })
            .column("noise", "Noise", |change| {
                change.shift.map(|shift| Value::Share(shift.noise))
            })
            .column("base_p50_ns", "p50", side(0, median))
            .column("new_p50_ns", "now", side(1, median))
            .column("base_calls", "Calls", side(0, calls))
            .column("new_calls", "now", side(1, calls))
            .column("base_total_ns", "Total", side(0, total))
            .column("new_total_ns", "now", side(1, total))
            .groups([Group::top(title, changes, self.top)])
    }
}
