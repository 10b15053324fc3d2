//! `ganalyze diff`: what got slower or faster between two runs, beyond their own noise.

mod judge;
mod pairs;
mod run;
mod view;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use crate::console::warn;
use crate::output::OutputOptions;
use crate::report::DEFAULT_TOP;
use crate::selection::Selection;
use judge::Change;
use run::{Origin, Subject};
use view::View;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ganalyze diff before.gpt after.gpt
  ganalyze report main.gpt --format json -o base.json
  ganalyze diff base.json branch.gpt --fail-above 10 --format md")]
pub(crate) struct Diff {
    /// The run to compare with: a trace, a folder of traces, or a saved JSON report
    base: PathBuf,
    /// The run to judge, in any of the same forms
    new: PathBuf,
    /// Exit with status 1 if a kernel or a transfer got slower by more than this
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent, allow_negative_numbers = true)]
    fail_above: Option<f64>,
    #[command(flatten)]
    output: OutputOptions,
    /// Keep N rows of each table [default: 15; all in JSON and CSV]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    #[command(flatten)]
    selection: Selection,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').trim().parse::<f64>().ok();
    (percent.filter(|it| it.is_finite() && *it >= 0.0)).ok_or("give a percentage such as 10 or 2.5")
}

impl Diff {
    /// Returns whether the new run passes.
    pub(crate) fn run(&self) -> Result<bool> {
        let format = self.output.format;
        let (base, new) = (Origin::find(&self.base)?, Origin::find(&self.new)?);
        let (base_run, new_run) = (base.read(&self.selection)?, new.read(&self.selection)?);
        let warnings = run::doubts(&base_run, &new_run);
        let device_ns = new_run.device_ns();
        let pairs = pairs::pair(&base_run.entries, &new_run.entries);
        let judge = |pair| Change::judge(pair, self.fail_above, &device_ns);
        let changes: Vec<Change> = pairs.into_iter().map(judge).collect();

        // On a terminal the text has them already.
        if !format.is_for_people() || self.output.is_file() {
            warnings.iter().for_each(warn);
        }
        let is_gated = |it: &Change| it.entry().subject != Subject::Function && it.shift.is_some();
        ensure!(
            self.fail_above.is_none() || changes.iter().any(is_gated),
            "{} and {} have no timed kernel or transfer in common, so --fail-above has nothing to \
             judge; without it, diff lists what each has",
            base_run.name,
            new_run.name
        );
        let limit = if format.is_for_people() {
            DEFAULT_TOP
        } else {
            usize::MAX
        };
        let view = View {
            base: &base_run,
            new: &new_run,
            changes: &changes,
            warnings: &warnings,
            fail_above: self.fail_above,
            top: self.top.map_or(limit, NonZeroUsize::get),
            shows_same: !format.is_for_people(),
        };
        let is_input = |path: &Path| base.includes(path) || new.includes(path);
        (self.output.open_unless(is_input)?).print(view.document(), format)?;
        Ok(!changes.iter().any(|change| change.fails))
    }
}
