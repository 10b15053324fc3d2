//! The table of counters, with a group of rows for each kernel.

use std::cmp::Reverse;

use clap::ValueEnum;
use gprec_analysis::base::ShortNames;
use gprec_analysis::base::units::counted;
use gprec_analysis::counters::{Counters, Kernel, Row};

use crate::doc::{Document, Group, Layout, Part, Value};

const TITLE_COLUMNS: usize = 70;

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum Sort {
    #[default]
    Launches,
    Name,
}

pub(crate) fn document(counters: &Counters, sort: Sort, top: usize) -> Document<'_> {
    let mut kernels: Vec<&Kernel> = counters.kernels.iter().collect();
    if let Sort::Launches = sort {
        kernels.sort_by_key(|kernel| Reverse(kernel.launches));
    }
    let (shown, omitted) = kernels.split_at(top.min(kernels.len()));
    let mut titles = ShortNames::new(TITLE_COLUMNS, shown.iter().map(|kernel| &kernel.name));
    let groups = (shown.iter()).map(|kernel| Group::new(titles.label(&kernel.name), kernel.rows()));
    let table = Layout::<Row>::new("counters")
        .data("kernel", |row| Value::name(&row.kernel.name))
        .identity(|row| &row.kernel.name)
        .column("counter", "Counter", |row| Value::text(&row.counter.name))
        .column("unit", "Unit", |row| {
            row.counter.unit.clone().map(Value::Text)
        })
        .column("launches", "Launches", |row| Value::count(row.launches))
        .column("total", "Total", |row| row.total.map(amount))
        .column("mean", "Mean", |row| row.mean.map(Value::Number))
        .column("min", "Min", |row| row.min.map(amount))
        .column("max", "Max", |row| row.max.map(amount))
        .data("serialised", |row| Value::Bool(row.kernel.serialised))
        .data("passes", |row| Value::count(row.kernel.passes))
        .groups(groups);
    vec![table, Part::Prose(remarks(shown, omitted.len()))]
}

/// A whole number is written as one.
fn amount(value: f64) -> Value {
    match value as u64 {
        whole if whole as f64 == value => Value::count(whole),
        _ => Value::Number(value),
    }
}

fn remarks(kernels: &[&Kernel], omitted: usize) -> Vec<String> {
    let passes = kernels
        .iter()
        .map(|kernel| kernel.passes)
        .max()
        .unwrap_or(0);
    let remarks = [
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
    remarks.into_iter().flatten().collect()
}
