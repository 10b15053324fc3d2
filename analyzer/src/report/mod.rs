//! `ganalyze report`: health, where the time went, and what to fix.

mod busy;
mod fold;
mod form;
mod health;
mod narrative;
mod ranges;
mod ranks;
mod ranks_view;
mod short_calls;
mod summary;
mod tables;
mod tally;

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::Args;

#[cfg(feature = "frames")]
pub(crate) use health::anomalies;
pub(crate) use health::{Health, calls_kept_name};
pub(crate) use narrative::describe_exit;
pub(crate) use ranks::is_collective;
pub(crate) use summary::{FunctionSummary, Summary};

use crate::console::warn;
use crate::findings::Findings;
use crate::html::{self, Served};
use crate::input::{Inputs, Paths};
use crate::output::OutputOptions;
use crate::render::{self, Format};
use crate::selection::{Selection, Window};
use crate::table::{Document, Part, Value};
use form::Form;
use tables::{Sort, View};

/// How many rows of a table, and how many devices, people see unless they ask for more.
pub(crate) const DEFAULT_TOP: usize = 15;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ganalyze report trace.gpt
  ganalyze report trace.gpt --kernels gemm --sort p99 --top 5
  ganalyze report trace.gpt --start 10s --end 1m
  ganalyze report trace.gpt --format html -o report.html
  ganalyze report ranks/ --format json -o report.json")]
pub(crate) struct Report {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    output: OutputOptions<Form>,
    /// Keep N rows for each device and backend [default: 15; all in JSON and CSV; what fits in
    /// HTML]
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
        self.selection.window()?;
        let inputs = Inputs::find(&self.paths)?;
        let output = self.output.open(&inputs)?;
        let request = Request {
            inputs: &inputs,
            selection: &self.selection,
            form: self.output.format,
            sort: self.sort,
            top: self.top,
        };
        request.answer(|document| match request.form {
            Form::Plain(format) => output.print(document, format),
            Form::Page => {
                let page = html::page(document, &inputs, &self.selection, None)?;
                output.write(|out| Ok(out.write_all(page.as_bytes())?))
            }
        })
    }
}

/// The page that `ganalyze view` serves.
pub(crate) fn page(inputs: &Inputs, selection: &Selection, served: &Served) -> Result<String> {
    let request = Request {
        inputs,
        selection,
        form: Form::Page,
        sort: Sort::default(),
        top: None,
    };
    request.answer(|document| html::page(document, inputs, selection, Some(served)))
}

struct Request<'a> {
    inputs: &'a Inputs,
    selection: &'a Selection,
    form: Form,
    sort: Sort,
    top: Option<NonZeroUsize>,
}

impl Request<'_> {
    fn answer<T>(&self, show: impl FnOnce(Document) -> Result<T>) -> Result<T> {
        let bins = (self.form == Form::Page).then_some(html::HISTOGRAM_BINS);
        let summary = Summary::gather(self.inputs, self.selection.window()?, bins)?;
        let findings = Findings::of(self.inputs, &summary, self.selection)?;

        let health = narrative::health(&summary);
        (summary.health.iter().flat_map(|trace| &trace.warning)).for_each(warn);
        // CSV has no place for health, and a gap must not pass unseen.
        if self.form == Form::Plain(Format::Csv)
            && !summary.health.iter().all(|it| it.is_complete())
        {
            health.iter().for_each(warn);
        }
        let limit = match self.form {
            Form::Plain(format) if format.is_for_people() => DEFAULT_TOP,
            _ => usize::MAX,
        };
        let top = self.top.map_or(limit, NonZeroUsize::get);
        let view = View {
            summary: &summary,
            selection: self.selection,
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
        if self.form.is_for_people() {
            document.extend(view.imbalance().into_iter().chain(view.tables()));
        } else {
            document.extend(view.tables().into_iter().chain(view.imbalance()));
        }
        document.push(summary.ranges.table(top));
        document.extend(findings.parts());
        show(document)
    }
}

/// The health and every row of every table, as `--format json` gives them.
pub(crate) fn whole_json(inputs: &Inputs, window: Window) -> Result<Vec<u8>> {
    let summary = Summary::gather(inputs, window, None)?;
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
