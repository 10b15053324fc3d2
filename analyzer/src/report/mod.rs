//! `ganalyze report`: health, where the time went, and what to fix.

mod busy;
mod fold;
mod health;
mod narrative;
mod ranges;
mod ranks;
mod ranks_view;
mod summary;
mod tables;

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::Args;

#[cfg(feature = "frames")]
pub(crate) use health::anomalies;
pub(crate) use health::{Health, calls_kept_name};
pub(crate) use narrative::describe_exit;
pub(crate) use summary::{FunctionSummary, Summary};

use crate::console::warn;
use crate::findings::Findings;
use crate::input::{Inputs, Paths};
use crate::output::OutputOptions;
use crate::render::{self, Format};
use crate::selection::{Selection, Window};
use crate::table::{Part, Value};
use tables::{Sort, View};

/// How many rows of a table, and how many devices, people see unless they ask for more.
pub(crate) const DEFAULT_TOP: usize = 15;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ganalyze report trace.gpt
  ganalyze report trace.gpt --kernels gemm --sort p99 --top 5
  ganalyze report trace.gpt --start 10s --end 1m
  ganalyze report ranks/ --format json -o report.json")]
pub(crate) struct Report {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    output: OutputOptions,
    /// Keep N rows for each device and backend [default: 15; all in JSON and CSV]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Order rows by this column
    #[arg(long, value_enum, value_name = "COLUMN", default_value_t)]
    sort: Sort,
    #[command(flatten)]
    selection: Selection,
}

impl Report {
    pub(crate) fn run(&self) -> Result<()> {
        let (window, format) = (self.selection.window()?, self.output.format);
        let inputs = Inputs::find(&self.paths)?;
        let output = self.output.open(&inputs)?;
        let summary = Summary::gather(&inputs, window)?;
        let findings = Findings::of(&inputs, &summary, &self.selection)?;

        let health = narrative::health(&summary);
        (summary.health.iter().flat_map(|trace| &trace.warning)).for_each(warn);
        // CSV has no place for health, and a gap must not pass unseen.
        if format == Format::Csv && !summary.health.iter().all(|it| it.is_complete()) {
            health.iter().for_each(warn);
        }
        let limit = if format.is_for_people() {
            DEFAULT_TOP
        } else {
            usize::MAX
        };
        let top = self.top.map_or(limit, NonZeroUsize::get);
        let view = View {
            summary: &summary,
            selection: &self.selection,
            sort: self.sort,
            top,
            max_devices: top.max(limit),
        };
        let mut document = vec![
            Part::Prose(health),
            Part::Prose(narrative::scope(&summary)),
            Part::Field("wall_ns", summary.wall_ns.map(Value::duration).into()),
            health::object(&summary.health),
        ];
        // People need it before the tables of many devices, and CSV keeps their columns first.
        if format.is_for_people() {
            document.extend(view.imbalance().into_iter().chain(view.tables()));
        } else {
            document.extend(view.tables().into_iter().chain(view.imbalance()));
        }
        document.push(summary.ranges.table(top));
        document.extend(findings.parts());
        output.print(document, format)
    }
}

/// The health and every row of every table, as `--format json` gives them.
pub(crate) fn whole_json(inputs: &Inputs, window: Window) -> Result<Vec<u8>> {
    let summary = Summary::gather(inputs, window)?;
    let view = View {
        summary: &summary,
        selection: &Selection::default(),
        sort: Sort::Total,
        top: usize::MAX,
        max_devices: usize::MAX,
    };
    let mut document = vec![
        Part::Field("wall_ns", summary.wall_ns.map(Value::duration).into()),
        health::object(&summary.health),
    ];
    document.extend(view.tables());
    let mut json = Vec::new();
    render::document(document, Format::Json, &mut json)?;
    Ok(json)
}
