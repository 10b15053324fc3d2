//! `ganalyze blocks`: how often each basic block ran, at any level from source to machine code.

mod assembly;
mod divergence;
mod flow;
mod gather;
mod listing;
mod machine;
mod modules;
mod profile;
mod rows;
mod uncounted;
mod view;

use std::num::NonZeroUsize;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};

pub(crate) use divergence::{Divergence, Sign, divergences};
pub(crate) use uncounted::anomalies;

use crate::binary::Margins;
use crate::console::warn;
use crate::html;
use crate::input::{Inputs, Paths};
use crate::output::OutputOptions;
use crate::render::Format;
use crate::selection::Selection;
use crate::table::{Inside, Part};
use view::View;

/// How many rows of a table people see, and of how many kernels the inside, unless they ask.
const DEFAULT_ROWS: usize = 10;
const DEFAULT_KERNELS: usize = 5;

const MARGINS: Margins = Margins {
    lines: 2,
    columns: 80,
};

#[derive(Args)]
#[command(after_help = "\
Examples:
  gprec --blocks -- ./app
  ganalyze blocks trace.gpt
  ganalyze blocks trace.gpt --kernels gemm --full
  ganalyze blocks trace.gpt --per-launch --format json")]
pub(crate) struct Blocks {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    output: OutputOptions,
    /// Keep the N hottest rows of each table, and look inside N kernels [default: 10 and 5; all in
    /// JSON and CSV]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Order blocks by this [default: share; address in JSON and CSV]
    #[arg(long, value_enum, value_name = "COLUMN")]
    sort: Option<Sort>,
    /// Keep each kernel's launches apart
    #[arg(long)]
    per_launch: bool,
    /// Leave nothing out: every kernel and row, and all of the source and assembly
    #[arg(long, conflicts_with = "top")]
    full: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, ValueEnum)]
enum Sort {
    /// Of the instructions executed, or in source of the blocks
    Share,
    Count,
    /// As they lie in the kernel
    Address,
}

impl Blocks {
    pub(crate) fn run(&self) -> Result<()> {
        let format = self.output.format;
        let inputs = Inputs::find(&self.paths)?;
        let output = self.output.open(&inputs)?;
        let mut counts = gather::gather(&inputs, &self.selection, self.per_launch)?;
        counts.warnings.iter().for_each(warn);
        if !counts.has_any {
            bail!(uncounted::explain_absence(&inputs)?);
        }
        if counts.kernels.is_empty() && counts.uncounted.is_empty() {
            warn("--kernels, --start and --end leave no counted launch");
        }

        let for_people = format.is_for_people();
        let top = |default| match self.top {
            Some(top) => top.get(),
            None if for_people && !self.full => default,
            None => usize::MAX,
        };
        // Disassembly is slow, so it is done only for the kernels that are shown.
        let detailed = if for_people {
            top(DEFAULT_KERNELS)
        } else {
            usize::MAX
        };
        let shown = detailed.min(counts.kernels.len());
        modules::fill_in(&mut counts.kernels[..shown], &inputs, for_people)?;
        inputs.progress.hide();

        let rows = top(DEFAULT_ROWS);
        let document = if for_people {
            let view = View {
                counts: &counts,
                rows,
                detailed,
                sort: self.sort.unwrap_or(Sort::Share),
                full: self.full,
                margins: Margins {
                    lines: if self.full { u32::MAX } else { MARGINS.lines },
                    ..MARGINS
                },
            };
            view.document()
        } else {
            counts.hints().iter().for_each(warn);
            let sort = self.sort.unwrap_or(Sort::Address);
            if format == Format::Csv {
                uncounted::sentences(&counts.uncounted, usize::MAX).for_each(warn);
                vec![rows::flat(&counts, rows, sort)]
            } else {
                rows::nested(&counts, rows, sort)
            }
        };
        output.print(document, format)
    }
}

/// Hands `take` a row for each block, and returns the warnings.
#[cfg(feature = "frames")]
pub(crate) fn flat(
    inputs: &Inputs,
    selection: &Selection,
    take: &mut crate::data::TakeDocument,
) -> Result<Vec<String>> {
    let mut counts = gather::gather(inputs, selection, false)?;
    modules::fill_in(&mut counts.kernels, inputs, false)?;
    take(vec![rows::flat(&counts, usize::MAX, Sort::Address)])?;
    let hints = counts.hints().into_iter().chain(&counts.warnings).cloned();
    let uncounted = uncounted::sentences(&counts.uncounted, usize::MAX);
    Ok(hints.chain(uncounted).collect())
}

/// Shows the counts to the HTML page, if the traces have any.
pub(crate) fn for_page<T>(
    inputs: &Inputs,
    selection: &Selection,
    show: impl FnOnce(Inside) -> T,
) -> Result<Option<T>> {
    let mut counts = gather::gather(inputs, selection, false)?;
    if counts.kernels.is_empty() && counts.uncounted.is_empty() {
        return Ok(None);
    }
    let detailed = html::DETAILED_KERNELS.min(counts.kernels.len());
    modules::fill_in(&mut counts.kernels[..detailed], inputs, true)?;
    let view = View {
        counts: &counts,
        rows: html::DETAILED_ROWS,
        detailed,
        sort: Sort::Share,
        full: false,
        margins: html::MARGINS,
    };
    let mut inside = view.inside();
    inside
        .overview
        .insert(0, Part::Prose(counts.warnings.clone()));
    Ok(Some(show(inside)))
}
