//! What `ganalyze memory` gives to programs: flat tables, each with the owner's columns.

use gprec_analysis::memory::{Failure, Holder, Memory, Place, Usage};
use gprec_analysis::stacks::Site;

use super::{owner, table};
use crate::doc::{Document, Layout, Value};

/// Adds the columns that name a place to programs.
fn place<'a, Row: 'a>(
    layout: Layout<'a, Row>,
    place: impl Fn(&Row) -> &Place + Copy + 'a,
) -> Layout<'a, Row> {
    let file = |site: &Option<Site>| site.as_ref()?.file.as_deref().map(Value::text);
    let line = |site: &Option<Site>| site.as_ref()?.line.map(Value::id);
    let function = |site: &Option<Site>| site.as_ref()?.function.as_deref().map(Value::text);
    layout
        .data("file", move |row| file(&place(row).line))
        .data("line", move |row| line(&place(row).line))
        .data("function", move |row| function(&place(row).line))
        .data("caller_file", move |row| file(&place(row).caller))
        .data("caller_line", move |row| line(&place(row).caller))
        .data("caller_function", move |row| function(&place(row).caller))
        .data("pool", move |row| {
            place(row).pool.map(|pool| Value::text(pool.name()))
        })
}

pub(crate) fn for_programs(memory: &Memory, top: usize) -> Document<'_> {
    let usages = memory.usages.iter();
    let holders = usages.clone().flat_map(move |usage| {
        let moments = [
            ("peak", Some(&usage.at_peak.holders)),
            (
                "failure",
                usage
                    .last_failure
                    .as_ref()
                    .map(|failure| &failure.held.holders),
            ),
            ("growth", usage.growth().map(|growth| &growth.holders)),
        ];
        moments.into_iter().flat_map(move |(moment, holders)| {
            (holders.into_iter().flatten().take(top)).map(move |holder| (usage, moment, holder))
        })
    });
    let layout = owner(Layout::<(&Usage, &str, &Holder)>::new("holders"), |row| {
        row.0
    })
    .data("at", |row| Value::text(row.1));
    let holders = place(layout, |row| &row.2.place)
        .data("operator", |row| row.2.operator.as_deref().map(Value::text))
        .data("bytes", |row| Value::bytes(row.2.bytes))
        .data("blocks", |row| Value::count(row.2.blocks))
        .rows("", holders);

    let failures = (usages.clone()).filter_map(|usage| Some((usage, usage.last_failure.as_ref()?)));
    let layout = owner(Layout::<(&Usage, &Failure)>::new("last_failures"), |row| {
        row.0
    });
    let failures = place(layout, |row| &row.1.place)
        .data("time_ns", |row| Value::Time(row.1.held.time_ns))
        .data("bytes", |row| row.1.bytes.map(Value::bytes))
        .data("held_bytes", |row| Value::bytes(row.1.level.held_bytes))
        .data("retried", |row| Value::Bool(row.1.was_retried))
        .rows("", failures);

    let levels = usages.flat_map(|usage| {
        let curves = [("held", &usage.held), ("allocated", &usage.allocated)].into_iter();
        curves.flat_map(move |(name, curve)| {
            curve
                .points()
                .iter()
                .map(move |&point| (usage, name, point))
        })
    });
    let levels = owner(Layout::<(&Usage, &str, (u64, f64))>::new("levels"), |row| {
        row.0
    })
    .data("level", |row| Value::text(row.1))
    .data("time_ns", |row| Value::Time(row.2.0))
    .data("bytes", |row| Value::bytes(row.2.1 as u64))
    .rows("", levels);
    vec![table(memory, usize::MAX), holders, failures, levels]
}
