//! The profile for the HTML page, which has room to show the samples beside the source.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::profile::{Counts, Kernel};
use super::reasons::Vendor;
use super::sites::keep_top;
use super::view::{Row, View, reasons};
use super::{Sort, gather, place};
use crate::binary::{excerpt, read_source};
use crate::html;
use crate::input::Inputs;
use crate::selection::Selection;
use crate::table::{Group, Inside, Layout, Part, Value};

/// Shows the profile to the page, if the traces have one.
pub(crate) fn for_page<T>(
    inputs: &Inputs,
    selection: &Selection,
    show: impl FnOnce(Inside) -> T,
) -> Result<Option<T>> {
    let mut profile = gather::gather(inputs, selection.window()?)?;
    let mut kernels = profile.take_kernels(selection);
    if kernels.is_empty() {
        return Ok(None);
    }
    let named = kernels.iter_mut().filter(|it| it.name.is_some());
    let hints = place::fill_in(named.take(html::DETAILED_KERNELS).collect(), inputs)?;
    let view = View {
        kernels: &kernels,
        rows: html::DETAILED_ROWS,
        detailed: html::DETAILED_KERNELS,
        sort: Sort::Samples,
    };
    // The warnings tell of an overflow.
    let (mut overview, detailed) = view.overview(false, hints);
    overview.insert(0, Part::Prose(profile.warnings()));
    overview.push(legend(view.sampled_reasons()));
    let kernels = detailed.into_iter().map(|kernel| {
        let parts = vec![source(kernel), reasons(kernel), view.code(kernel)];
        (Row::of_kernel(kernel).label, parts)
    });
    let kernels = kernels.collect();
    Ok(Some(show(Inside { overview, kernels })))
}

fn legend(reasons: Vec<(Vendor, &str)>) -> Part<'_> {
    Layout::<(Vendor, &str)>::new("legend")
        .figure("reason", |it| Value::text(it.1))
        .figure("meaning", |it| Value::text(it.0.explain(it.1)))
        .figure("stall", |it| Value::Bool(it.0.is_stall(it.1)))
        .rows("", reasons)
}

/// The lines with most samples and their surroundings, a group for each file.
fn source<'a>(kernel: &'a Kernel) -> Part<'a> {
    let mut sums = BTreeMap::<(&str, u32), Counts>::new();
    for (place, counts) in kernel.sites.iter().filter(|it| it.1.total() > 0) {
        if let Some(line) = place.line {
            let file = place.file.as_deref().unwrap_or("?");
            sums.entry((file, line)).or_default().merge(counts);
        }
    }
    let mut chosen: Vec<_> = sums.iter().collect();
    let omitted = keep_top(
        &mut chosen,
        |it| it.1.total(),
        html::DETAILED_ROWS,
        Sort::Address,
    );
    let files = chosen.chunk_by(|a, b| a.0.0 == b.0.0).map(|lines| {
        let file = lines[0].0.0;
        let text = read_source(Path::new(file));
        let numbers = lines.iter().map(|it| it.0.1);
        let rows = excerpt(text.as_deref(), numbers, html::MARGINS).into_iter();
        let rows = rows.map(|(line, text)| Row {
            kernel,
            label: text.map(Value::Text).into(),
            line,
            counts: (line.and_then(|line| sums.get(&(file, line))).cloned()).unwrap_or_default(),
        });
        let absent = text.map_or(", whose text is not at hand", |_| "");
        Group::new(format!("Lines of {file}{absent}"), rows.collect::<Vec<_>>())
    });
    let mut files: Vec<_> = files.collect();
    if let Some(last) = files.last_mut() {
        last.omitted = omitted;
    }
    let whole = kernel.counts.total();
    let samples = |row: &Row| Some(row.counts.total()).filter(|&samples| samples > 0);
    Layout::<Row>::new("source")
        .display("Line", |row| row.line.map(Value::id))
        .display("Samples", move |row| samples(row).map(Value::Count))
        .display("Share", move |row| Some(Value::share(samples(row)?, whole)))
        .display("", move |row| Value::bar(row.counts.total(), whole, 0))
        .figure("reasons", Row::by_reason)
        .display("Main stall", Row::main_stall)
        .display("Source", |row| row.label.clone())
        .groups(files)
}
