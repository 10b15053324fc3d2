//! The table of counters, with a group of rows for each kernel.

use std::sync::Arc;

use gprec_format::Counter;
use rustc_hash::FxHashMap;

use super::tally::{Kernel, Values};
use crate::render::units::counted;
use crate::table::{Document, Group, Layout, Part, Value};

const TITLE_COLUMNS: usize = 70;

struct Row<'a> {
    kernel: &'a Kernel,
    counter: &'a Counter,
    values: Values,
}

pub(super) fn document(kernels: &[Kernel], top: usize) -> Document<'_> {
    let (shown, omitted) = kernels.split_at(top.min(kernels.len()));
    let groups = shown.iter().zip(titles(shown)).map(|(kernel, title)| {
        let rows = kernel.counters.iter().map(move |(counter, values)| Row {
            kernel,
            counter,
            values: *values,
        });
        Group::new(title, rows)
    });
    let table = Layout::<Row>::new("counters")
        .data("kernel", |it| Value::Name(Arc::clone(&it.kernel.name)))
        .identity(|it| &it.kernel.name)
        .column("counter", "Counter", |it| Value::text(&it.counter.name))
        .column("unit", "Unit", |it| {
            it.counter.unit.clone().map(Value::Text)
        })
        .column("launches", "Launches", |it| {
            Value::count(it.values.launches)
        })
        .column("total", "Total", |it| {
            let adds_up = !it.counter.ratio && it.values.launches > 0;
            adds_up.then(|| amount(it.values.sum))
        })
        .column("mean", "Mean", |Row { values, .. }| {
            (values.launches > 0).then(|| Value::Number(values.sum / values.launches as f64))
        })
        .column("min", "Min", |it| it.values.range.map(|it| amount(it.0)))
        .column("max", "Max", |it| it.values.range.map(|it| amount(it.1)))
        .data("serialised", |it| Value::Bool(it.kernel.serialised))
        .data("passes", |it| Value::count(it.kernel.passes))
        .groups(groups);
    vec![table, Part::Prose(notes(shown, omitted.len()))]
}

/// A whole number is written as one.
fn amount(value: f64) -> Value {
    match value as u64 {
        whole if whole as f64 == value => Value::count(whole),
        _ => Value::Number(value),
    }
}

/// Different kernels that would look the same get a tag, as in the report.
fn titles(kernels: &[Kernel]) -> impl Iterator<Item = String> {
    let short = |kernel: &Kernel| kernel.name.short(TITLE_COLUMNS);
    let mut namesakes = FxHashMap::<String, usize>::default();
    for kernel in kernels {
        *namesakes.entry(short(kernel)).or_default() += 1;
    }
    kernels
        .iter()
        .map(move |kernel| match (short(kernel), kernel.name.hex_id()) {
            (title, Some(id)) if namesakes[&title] > 1 => format!("{title} #{}", &id[8..]),
            (title, _) => title,
        })
}

fn notes(kernels: &[Kernel], omitted: usize) -> Vec<String> {
    let passes = kernels
        .iter()
        .map(|kernel| kernel.passes)
        .max()
        .unwrap_or(0);
    let notes = [
        (omitted > 0).then(|| {
            let more = counted(omitted as u64, "more kernel");
            format!("Not shown: {more}; --top N shows N.")
        }),
        kernels.iter().any(|kernel| kernel.serialised).then(|| {
            "These launches were serialised: each ran alone, so the trace's times are not those \
             of a normal run."
                .into()
        }),
        (passes > 1).then(|| {
            format!(
                "Kernels were replayed, in up to {passes} passes, so a launch's counters come \
                 from different runs of it."
            )
        }),
    ];
    notes.into_iter().flatten().collect()
}
