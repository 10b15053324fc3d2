//! The profile for programs: a row for each sampled instruction.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Sort;
use super::profile::{Counts, Kernel, Place};
use crate::table::{Document, Layout, Part, Value};

#[derive(Clone, Copy)]
struct Row<'a> {
    kernel: &'a Kernel,
    place: &'a Place,
    counts: &'a Counts,
    /// In a flat table, a site has a row for each reason.
    reason: (&'a str, u64),
}

/// Keeps the `top` rows with most samples, of `rows` in the order of the code. Returns how many
/// it has left out.
pub(super) fn keep_top<T>(
    rows: &mut Vec<T>,
    samples: impl Fn(&T) -> u128,
    top: usize,
    sort: Sort,
) -> usize {
    let omitted = rows.len().saturating_sub(top);
    let mut ranked: Vec<_> = rows.drain(..).enumerate().collect();
    ranked.sort_by_cached_key(|(_, row)| Reverse(samples(row)));
    ranked.truncate(top);
    if sort == Sort::Address {
        ranked.sort_unstable_by_key(|(position, _)| *position);
    }
    rows.extend(ranked.into_iter().map(|(_, row)| row));
    omitted
}

pub(super) fn document(
    kernels: &[Kernel],
    overflowed: bool,
    top: usize,
    sort: Sort,
    is_flat: bool,
) -> Document<'_> {
    let rows = kernels.iter().flat_map(|kernel| {
        kernel.sites.iter().map(move |(place, counts)| Row {
            kernel,
            place,
            counts,
            reason: ("", 0),
        })
    });
    let mut rows: Vec<Row> = rows.collect();
    keep_top(&mut rows, |row| row.counts.total(), top, sort);

    let text = |text: &Option<Arc<str>>| text.as_deref().map(Value::text);
    let name = |row: &Row| row.kernel.name.clone();
    let layout = Layout::<Row>::new("sites")
        .data("kernel", move |it| name(it).map(Value::Name))
        .data("kernel_id", move |it| name(it)?.hex_id().map(Value::Text))
        .data("symbol", move |it| name(it)?.mangled().map(Value::text))
        .data("ip", |it| it.place.address.map(Value::id))
        .data("offset", |it| it.place.offset.map(Value::id))
        .data("file", move |it| text(&it.place.file))
        .data("line", |it| it.place.line.map(Value::id))
        .data("instruction", move |it| text(&it.place.instruction));
    let table = if is_flat {
        let rows = rows.into_iter().flat_map(|row| {
            let sampled = row.kernel.named(row.counts).filter(|it| it.1 > 0);
            sampled.map(move |(reason, samples)| Row {
                reason: (reason, samples),
                ..row
            })
        });
        layout
            .data("reason", |it| Value::text(it.reason.0))
            .data("samples", |it| Value::count(it.reason.1))
            .rows("", rows)
    } else {
        let reasons = |row: &Row| {
            let reasons = row.kernel.named(row.counts);
            let reasons = reasons.map(|(name, samples)| (name.clone(), Value::count(samples)));
            Value::Object(reasons.collect())
        };
        layout
            .data("samples", |it| Value::Count(it.counts.total()))
            .data("reasons", reasons)
            .rows("", rows)
    };
    let samples = kernels.iter().map(|kernel| kernel.counts.total()).sum();
    vec![
        Part::Field("samples", Value::Count(samples)),
        Part::Field("overflowed", Value::Bool(overflowed)),
        table,
    ]
}
