//! `ganalyze export`: traces in the formats of other tools.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};

use super::options::{Paths, SelectionOptions};

#[derive(Args)]
#[command(after_help = "\
Examples:
  ganalyze export trace.gpt --to perfetto -o trace.pftrace
  ganalyze export ranks/ --to perfetto --start 2h --end 2h30s -o window.pftrace
  ganalyze export ranks/ --to parquet -o tables
  ganalyze export trace.gpt --to csv --tables kernels,devices -o tables")]
pub(crate) struct Export {
    #[command(flatten)]
    paths: Paths,
    /// The format to write
    #[arg(long, value_enum, value_name = "FORMAT")]
    to: Target,
    /// The file of a timeline, or the folder of tables
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// Write only these tables [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    tables: Vec<String>,
    #[command(flatten)]
    selection: SelectionOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    /// A timeline for https://ui.perfetto.dev
    Perfetto,
    /// A folder for each table, partitioned by rank
    Parquet,
    /// An Arrow IPC file for each table
    Arrow,
    /// A file for each table, safe to open in a spreadsheet
    Csv,
}

impl Export {
    pub(super) fn run(&self) -> Result<()> {
        match self.to {
            Target::Perfetto if !self.tables.is_empty() => {
                bail!("a timeline has no tables; --tables is for parquet, arrow and csv")
            }
            #[cfg(feature = "perfetto")]
            Target::Perfetto => {
                let (inputs, selection) = self.selection.open(&self.paths)?;
                crate::out::perfetto::export(&inputs, &selection, &self.output)
            }
            #[cfg(not(feature = "perfetto"))]
            Target::Perfetto => Err(super::options::built_without("perfetto")),
            #[cfg(feature = "frames")]
            target => {
                use crate::out::files::{self, Format};
                let format = match target {
                    Target::Parquet => Format::Parquet,
                    Target::Arrow => Format::Arrow,
                    _ => Format::Csv,
                };
                let (inputs, selection) = self.selection.open(&self.paths)?;
                files::export(&inputs, &selection, format, &self.tables, &self.output)
            }
            #[cfg(not(feature = "frames"))]
            _ => Err(super::options::built_without("frames")),
        }
    }
}
