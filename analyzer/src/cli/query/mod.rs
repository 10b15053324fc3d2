//! `ganalyze query`: SQL over the tables of any number of traces.

#[cfg(feature = "frames")]
mod answer;
#[cfg(feature = "frames")]
mod memory;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::options::{OutputOptions, Paths, SelectionOptions};

#[derive(Args)]
#[command(
    allow_missing_positional = true,
    after_help = "\
Tables: calls, commands, kernels, ranges, steps, blocks, stalls, counters, collectives, devices,
processes, anomalies.
`DESCRIBE kernels` lists a table's columns, and `SHOW FUNCTIONS` the functions.

Examples:
  ganalyze query trace.gpt 'SELECT name, sum(duration_ns) AS ns FROM kernels GROUP BY name'
  ganalyze query ranks/ 'SELECT rank, count(*) FROM calls GROUP BY rank' --format csv
  ganalyze query trace.gpt - --to parquet -o slow.parquet < slow.sql"
)]
pub(crate) struct Query {
    #[command(flatten)]
    paths: Paths,
    /// One SQL statement, or - to read it from standard input
    sql: String,
    #[command(flatten)]
    output: OutputOptions,
    /// Write the result with its types, for a dataframe library
    #[arg(long, value_enum, value_name = "FORMAT", conflicts_with = "format")]
    to: Option<Target>,
    #[command(flatten)]
    selection: SelectionOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    Parquet,
    Arrow,
}

impl Query {
    pub(super) fn run(&self) -> Result<()> {
        #[cfg(feature = "frames")]
        return answer::give(self);
        #[cfg(not(feature = "frames"))]
        Err(super::options::built_without("frames"))
    }
}
