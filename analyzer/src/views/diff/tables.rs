//! The tables of a comparison.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use gprec_analysis::diff::{Change, Measure, Row, Subject, Verdict};

use super::View;
use crate::doc::{Group, Layout, Part, Value};

type Changes<'a> = Layout<'a, &'a Change<'a>>;

impl<'a> View<'a> {
    fn changes(&self, subject: Subject) -> impl Iterator<Item = &'a Change<'a>> {
        (self.comparison.changes.iter()).filter(move |change| change.entry().subject == subject)
    }

    /// Puts the causes of a failure first, and then orders by the time at stake. Also returns whether
    /// the base has any of these rows: otherwise its columns are left out, and "now" needs a noun.
    fn group(&self, title: &str, subject: Subject) -> (Group<'a, &'a Change<'a>>, bool) {
        let is_shown = |change: &&Change| self.shows_same || change.verdict != Verdict::Same;
        let mut changes: Vec<_> = self.changes(subject).filter(is_shown).collect();
        changes.sort_by_key(|change| {
            let stake = Reverse(change.added_ns().abs() as u128);
            (
                !change.fails,
                change.verdict == Verdict::Same,
                stake,
                change.verdict,
            )
        });
        let has_base = (changes.iter().take(self.top)).any(|change| change.rows()[0].is_some());
        (Group::top(title, changes, self.top), has_base)
    }

    pub(super) fn calls(
        &self,
        subject: Subject,
        [key, title, heading]: [&'static str; 3],
    ) -> Part<'a> {
        let rows = || self.changes(subject).map(|change| &change.entry().row);
        let has_devices = BTreeSet::from_iter(rows().map(|row| row.device)).len() > 1;
        let has_device_types = BTreeSet::from_iter(rows().map(|row| &row.device_type)).len() > 1;
        let name_key = match subject {
            Subject::Transfer => "kind",
            _ => "name",
        };
        let mut layout = Changes::new(key).column(name_key, heading, name);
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
        let median = |row: &Row| row.p50_ns.map(Value::duration);
        let (group, has_base) = self.group(title, subject);
        let now = |alone| if has_base { "now" } else { alone };
        verdicts(layout)
            .column("base_p50_ns", "p50", side(0, median))
            .column("new_p50_ns", now("p50 now"), side(1, median))
            .column("base_calls", "Calls", side(0, calls))
            .column("new_calls", now("Calls now"), side(1, calls))
            .column("base_total_ns", "Total", side(0, total))
            .column("new_total_ns", now("Total now"), side(1, total))
            .data("impact", impact)
            .groups([group])
    }

    pub(super) fn ranges(&self) -> Part<'a> {
        let launched = |row: &Row| row.launched_ns().map(Value::Duration);
        let (group, has_base) = self.group("Ranges", Subject::Range);
        let now = |alone| if has_base { "now" } else { alone };
        verdicts(Changes::new("ranges").column("name", "Range", name))
            .column("base_calls", "Calls", side(0, calls))
            .column("new_calls", now("Calls now"), side(1, calls))
            .column("base_total_ns", "Host", side(0, total))
            .column("new_total_ns", now("Host now"), side(1, total))
            .column("base_device_ns", "Device", side(0, launched))
            .column("new_device_ns", now("Device now"), side(1, launched))
            .data("impact", impact)
            .groups([group])
    }

    /// People get the same in sentences.
    pub(super) fn measures(&self) -> Part<'a> {
        Layout::<&Measure>::new("measures")
            .data("name", |measure| Value::text(measure.quantity.name()))
            .data("verdict", |measure| Value::text(measure.verdict.name()))
            .data("fails", |measure| Value::Bool(measure.fails))
            .data("change", |measure| Value::Change(measure.shift.change))
            .data("noise", |measure| Value::Share(measure.shift.noise))
            .data("base_ns", |measure| Value::duration(measure.base_ns))
            .data("new_ns", |measure| Value::duration(measure.new_ns))
            .rows("", &self.comparison.measures)
    }
}

fn verdicts(layout: Changes) -> Changes {
    layout
        .data("verdict", |change| Value::text(change.verdict.name()))
        .data("fails", |change| Value::Bool(change.fails))
        .display("Verdict", |change| match change.fails {
            true => Value::text("FAILS"),
            false => Value::text(change.verdict.name()),
        })
        .display("Impact", impact)
        .column("change", "A call", |change| {
            change.shift.map(|shift| Value::Change(shift.change))
        })
        .data("noise", |change| {
            change.shift.map(|shift| Value::Share(shift.noise))
        })
}

fn side(at: usize, cell: fn(&Row) -> Option<Value>) -> impl Fn(&&Change) -> Option<Value> {
    move |change| change.rows()[at].and_then(cell)
}

fn name(change: &&Change) -> Value {
    Value::name(&change.entry().name)
}

fn impact(change: &&Change) -> Option<Value> {
    change.impact.map(Value::Change)
}

fn calls(row: &Row) -> Option<Value> {
    Some(Value::Count(row.calls))
}

fn total(row: &Row) -> Option<Value> {
    row.total_ns.map(Value::Duration)
}
