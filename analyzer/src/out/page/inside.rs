//! The sections about the inside of kernels: block counts, stalls and counters.

use anyhow::Result;
use gprec_analysis::base::Selection;
use gprec_analysis::binary::Margins;
use gprec_analysis::blocks;
use gprec_analysis::counters::Counters;
use gprec_analysis::input::Inputs;
use gprec_analysis::stalls::Stalls;

use super::node::Node;
use super::parts::{self, section};
use crate::doc::{Inside, Part};
use crate::views;

/// The page looks inside so many kernels, and gives each of their tables so many rows.
const DETAILED_KERNELS: usize = 12;
const DETAILED_ROWS: usize = 100;
const MARGINS: Margins = Margins {
    lines: 6,
    columns: 200,
};

pub(super) fn sections(inputs: &Inputs, selection: &Selection) -> Result<Vec<Node>> {
    let sections = [
        blocks(inputs, selection)?,
        stalls(inputs, selection)?,
        counters(inputs, selection)?,
    ];
    Ok(sections.into_iter().flatten().collect())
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
