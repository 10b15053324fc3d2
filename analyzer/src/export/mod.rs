//! `ganalyze export`: traces in the formats of other tools.

#[cfg(feature = "perfetto")]
mod perfetto;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::input::Paths;
use crate::selection::Selection;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ganalyze export trace.gpt --to perfetto -o trace.pftrace
  ganalyze export ranks/ --to perfetto --start 2h --end 2h30s -o window.pftrace")]
pub(crate) struct Export {
    #[command(flatten)]
    paths: Paths,
    /// The format to write
    #[arg(long, value_enum, value_name = "FORMAT")]
    to: Target,
    /// Where to write it
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    /// A timeline for https://ui.perfetto.dev
    Perfetto,
}

impl Export {
    pub(crate) fn run(&self) -> Result<()> {
        match self.to {
            #[cfg(feature = "perfetto")]
            Target::Perfetto => perfetto::export(&self.paths, &self.selection, &self.output),
            #[cfg(not(feature = "perfetto"))]
            Target::Perfetto => anyhow::bail!(
                "this ganalyze was built without the feature `perfetto`; \
                 `cargo build --release` or `make install` in gprec's source gives one with it"
            ),
        }
    }
}
