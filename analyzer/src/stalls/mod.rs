//! `ganalyze stalls`: why threads waited, by kernel, source line and instruction, for any vendor.

mod absence;
mod gather;
mod hotspots;
mod intel;
mod page;
mod place;
mod profile;
mod ranges;
mod reasons;
mod sites;
mod sums;
mod view;

use std::num::NonZeroUsize;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};

pub(crate) use hotspots::{Hotspot, hotspots};
pub(crate) use page::for_page;

use crate::console::warn;
use crate::input::{Inputs, Paths};
use crate::output::OutputOptions;
use crate::render::Format;
use crate::selection::{Selection, Window};
use view::View;

/// How many rows of a table people see, and of how many kernels the inside, unless they ask.
const DEFAULT_ROWS: usize = 10;
const DEFAULT_KERNELS: usize = 3;

#[derive(Args)]
#[command(after_help = "\
Examples:
  gprec --stalls -- ./app
  ganalyze stalls trace.gpt
  ganalyze stalls trace.gpt --kernels gemm --top 40 --sort address")]
pub(crate) struct Stalls {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    output: OutputOptions,
    /// Keep the N rows with most samples, and look inside N kernels [default: 10 and 3; all in
    /// JSON and CSV]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Order lines and instructions by this
    #[arg(long, value_enum, value_name = "COLUMN", default_value_t)]
    sort: Sort,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Sort {
    #[default]
    Samples,
    /// As they lie in the source or the kernel
    Address,
}

impl Stalls {
    pub(crate) fn run(&self) -> Result<()> {
        let (window, format) = (self.selection.window()?, self.output.format);
        let inputs = Inputs::find(&self.paths)?;
        let output = self.output.open(&inputs)?;
        let mut profile = gather::gather(&inputs, window)?;
        if profile.is_empty() && window == Window::ALL {
            bail!(absence::explain(&inputs, &profile)?);
        }
        let mut kernels = profile.take_kernels(&self.selection);

        let top = |default| match self.top {
            Some(top) => top.get(),
            None if format.is_for_people() => default,
            None => usize::MAX,
        };
        // Disassembly is slow, so it is done only for the kernels that are shown.
        let detailed = match format.is_for_people() {
            true => top(DEFAULT_KERNELS),
            false => usize::MAX,
        };
        let named = kernels.iter_mut().filter(|it| it.name.is_some());
        let hints = place::fill_in(named.take(detailed).collect(), &inputs)?;
        inputs.progress.hide();

        profile.warnings().iter().for_each(warn);
        if kernels.is_empty() {
            warn("--kernels, --start and --end leave no sample");
        }
        let (rows, sort) = (top(DEFAULT_ROWS), self.sort);
        let document = if format.is_for_people() {
            let view = View {
                kernels: &kernels,
                rows,
                detailed,
                sort,
            };
            view.document(profile.overflowed, hints)
        } else {
            hints.iter().for_each(warn);
            let is_flat = format == Format::Csv;
            sites::document(&kernels, profile.overflowed, rows, sort, is_flat)
        };
        output.print(document, format)
    }
}

/// Hands `take` a row for each sampled instruction and reason, and returns the warnings.
#[cfg(feature = "frames")]
pub(crate) fn flat(
    inputs: &Inputs,
    selection: &Selection,
    take: &mut crate::data::TakeDocument,
) -> Result<Vec<String>> {
    let mut profile = gather::gather(inputs, selection.window()?)?;
    let mut kernels = profile.take_kernels(selection);
    let named = kernels.iter_mut().filter(|it| it.name.is_some());
    let hints = place::fill_in(named.collect(), inputs)?;
    let (overflowed, sort) = (profile.overflowed, Sort::Address);
    take(sites::document(
        &kernels,
        overflowed,
        usize::MAX,
        sort,
        true,
    ))?;
    Ok(profile.warnings().into_iter().chain(hints).collect())
}
