//! The report as one HTML page, which needs nothing else and is under 2 MB.
//!
//! It shows the documents that the other formats print, with their cells as text has them. The
//! page carries them as JSON, from which the script in `assets/` builds it.

mod node;
mod parts;
mod shell;
mod timeline;

use anyhow::Result;
use gprec_analysis::base::{Selection, units};
use gprec_analysis::binary::Margins;
use gprec_analysis::counters::Counters;
use gprec_analysis::input::Inputs;
use gprec_analysis::stalls::Stalls;
use gprec_analysis::summary::Summary;
use gprec_analysis::{blocks, utilisation};
use serde_json::json;

use crate::advice::Findings;
use crate::console::warn;
use crate::doc::{Inside, Part};
use crate::views::{self, report};
use node::Node;
use parts::text;

const MAX_PAGE_BYTES: usize = 2_000_000;
const HISTOGRAM_BINS: usize = 32;

/// The page looks inside so many kernels, and gives each of their tables so many rows.
const DETAILED_KERNELS: usize = 12;
const DETAILED_ROWS: usize = 100;
const MARGINS: Margins = Margins {
    lines: 6,
    columns: 200,
};

/// What a page can do only with `ganalyze view` behind it.
pub(crate) struct Served {
    /// Where Perfetto's UI is, if this build can make a timeline for it.
    pub perfetto_ui: Option<String>,
}

/// Runs the report and every other analysis for which the traces hold anything, and returns the
/// page.
pub(crate) fn build(
    inputs: &Inputs,
    selection: &Selection,
    sort: report::Sort,
    top: usize,
    served: Option<&Served>,
) -> Result<String> {
    let summary = Summary::gather(inputs, selection, Some(HISTOGRAM_BINS))?;
    summary.warnings().for_each(warn);
    let report = report::View {
        summary: &summary,
        findings: &Findings::of(inputs, &summary, selection)?,
        selection,
        sort,
        top,
        max_devices: usize::MAX,
    };
    let sections = report
        .sections()
        .map(|(key, document)| section(key, parts::nodes(document)));
    let mut sections: Vec<Node> = sections.into_iter().flatten().collect();
    sections.extend(utilisation::gather(inputs, selection)?.map(timeline::section));
    sections.extend(blocks(inputs, selection)?);
    sections.extend(stalls(inputs, selection)?);
    sections.extend(counters(inputs, selection)?);

    let about = node::embed(&about(inputs, served)?);
    let around = |sections: &str| {
        let data = format!(r#"{{"about":{about},"sections":{sections}}}"#);
        shell::wrap(&data, served.is_some())
    };
    let room = (MAX_PAGE_BYTES - 1).saturating_sub(around("").len());
    Ok(around(&node::fit(&sections, room)))
}

fn section(key: &str, parts: Vec<Node>) -> Option<Node> {
    (!parts.is_empty()).then(|| Node::new(&json!({ "key": key }), parts))
}

fn blocks(inputs: &Inputs, selection: &Selection) -> Result<Option<Node>> {
    let mut counts = blocks::gather(inputs, selection, false)?;
    if counts.is_empty() {
        return Ok(None);
    }
    counts.look_inside(inputs, DETAILED_KERNELS, true)?;
    let view = views::blocks::View {
        counts: &counts,
        rows: DETAILED_ROWS,
        detailed: DETAILED_KERNELS.min(counts.kernels.len()),
        sort: views::blocks::Sort::Share,
        full: false,
        margins: MARGINS,
    };
    Ok(inside("blocks", &counts.warnings, view.inside()))
}

fn stalls(inputs: &Inputs, selection: &Selection) -> Result<Option<Node>> {
    let mut stalls = Stalls::gather(inputs, selection)?;
    if stalls.kernels.is_empty() {
        return Ok(None);
    }
    stalls.look_inside(inputs, DETAILED_KERNELS)?;
    let view = views::stalls::View {
        stalls: &stalls,
        rows: DETAILED_ROWS,
        detailed: DETAILED_KERNELS,
        sort: views::stalls::Sort::Samples,
    };
    Ok(inside("stalls", &stalls.warnings, view.inside(MARGINS)))
}

fn counters(inputs: &Inputs, selection: &Selection) -> Result<Option<Node>> {
    let counters = Counters::gather(inputs, selection)?;
    let view = Inside {
        overview: views::counters::document(&counters, Default::default(), usize::MAX),
        kernels: Vec::new(),
    };
    Ok(inside("counters", &counters.warnings, view).filter(|_| !counters.kernels.is_empty()))
}

fn inside(key: &str, warnings: &[String], mut view: Inside) -> Option<Node> {
    view.overview.insert(0, Part::Prose(warnings.to_vec()));
    let mut parts = parts::nodes(view.overview);
    parts.extend(parts::panels(view.kernels));
    section(key, parts)
}

/// Describes the recording. The first trace stands for all.
fn about(inputs: &Inputs, served: Option<&Served>) -> Result<serde_json::Value> {
    let first = inputs.first()?;
    let run = first.directory.run.as_ref();
    let file = first.source.path.file_name().unwrap_or_default();
    Ok(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "trace": text(&file.to_string_lossy()),
        "traces": inputs.sources().len(),
        "command": run.map(|run| text(&run.command_line.join(" "))),
        "host": run.map(|run| text(&run.host)),
        "started": run.and_then(|run| run.start_unix_ns).map(units::date),
        "perfetto_ui": served.and_then(|served| served.perfetto_ui.as_ref()),
    }))
}
