//! The report as one HTML page, which needs nothing else and is under 2 MB.
//!
//! It shows the documents that the other formats print, with their cells as text has them. The
//! page carries them as JSON, from which the script in `assets/` builds it.

mod node;
mod parts;
mod shell;
mod timeline;

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use serde_json::json;

use crate::binary::Margins;
use crate::input::Inputs;
use crate::selection::Selection;
use crate::table::{Document, Inside, Part};
use crate::{blocks, counters, stalls};
use node::Node;
use parts::text;

const MAX_PAGE_BYTES: usize = 2_000_000;

pub(crate) const HISTOGRAM_BINS: usize = 32;
/// The page looks inside so many kernels, and gives each of their tables so many rows.
pub(crate) const DETAILED_KERNELS: usize = 12;
pub(crate) const DETAILED_ROWS: usize = 100;
pub(crate) const MARGINS: Margins = Margins {
    lines: 6,
    columns: 200,
};

/// What a page can do only with `ganalyze view` behind it.
pub(crate) struct Served {
    /// Where Perfetto's UI is, if this build can make a timeline for it.
    pub perfetto_ui: Option<String>,
}

/// Takes the report's document, and adds what else the traces hold.
pub(crate) fn page(
    report: Document,
    inputs: &Inputs,
    selection: &Selection,
    served: Option<&Served>,
) -> Result<String> {
    let mut sections = sections_of(report);
    sections.extend(timeline::section(inputs, selection.window()?)?);
    sections.extend(blocks::for_page(inputs, selection, |it| {
        inside("blocks", it)
    })?);
    sections.extend(stalls::for_page(inputs, selection, |it| {
        inside("stalls", it)
    })?);
    sections.extend(counters::for_page(inputs, selection, |it| {
        section("counters", parts::nodes(it))
    })?);

    let about = node::embed(&about(inputs, served)?);
    let around = |sections: &str| {
        let data = format!(r#"{{"about":{about},"sections":{sections}}}"#);
        shell::wrap(&data, served.is_some())
    };
    let room = (MAX_PAGE_BYTES - 1).saturating_sub(around("").len());
    Ok(around(&node::fit(&sections, room)))
}

fn section(key: &str, parts: Vec<Node>) -> Node {
    Node::new(&json!({ "key": key }), parts)
}

/// The opening and the single values make the overview. Later prose introduces the next table.
fn sections_of(report: Document) -> Vec<Node> {
    let mut sections: Vec<(&str, Vec<Node>)> = vec![("overview", Vec::new())];
    let (mut waiting, mut is_opening) = (Vec::new(), true);
    for part in report {
        is_opening &= matches!(part, Part::Prose(_));
        let key = match &part {
            Part::Table(table) if table.key == "imbalance" => "ranks",
            Part::Table(table) => table.key,
            Part::Prose(_) if !is_opening => {
                waiting.extend(parts::node(part));
                continue;
            }
            _ => {
                sections[0].1.extend(parts::node(part));
                continue;
            }
        };
        waiting.extend(parts::node(part));
        match sections.iter_mut().find(|section| section.0 == key) {
            Some((_, parts)) => parts.append(&mut waiting),
            None => sections.push((key, std::mem::take(&mut waiting))),
        }
    }
    sections
        .last_mut()
        .expect("there is the overview")
        .1
        .append(&mut waiting);
    sections.retain(|(_, parts)| !parts.is_empty());
    (sections.into_iter())
        .map(|(key, parts)| section(key, parts))
        .collect()
}

fn inside(key: &str, Inside { overview, kernels }: Inside) -> Node {
    let mut parts = parts::nodes(overview);
    parts.extend(parts::panels(kernels));
    section(key, parts)
}

/// The first trace stands for all.
fn about(inputs: &Inputs, served: Option<&Served>) -> Result<serde_json::Value> {
    let first = inputs.open(&inputs.sources()[0])?;
    let run = first.directory.run.as_ref();
    let started = run.and_then(|run| run.start_unix_ns).map(|ns| {
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(ns)).to_string()
    });
    let file = first.source.path.file_name().unwrap_or_default();
    Ok(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "trace": text(&file.to_string_lossy()),
        "traces": inputs.sources().len(),
        "command": run.map(|run| text(&run.command_line.join(" "))),
        "host": run.map(|run| text(&run.host)),
        "started": started,
        "perfetto_ui": served.and_then(|it| it.perfetto_ui.as_ref()),
    }))
}
