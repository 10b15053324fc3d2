//! `ganalyze import`: a trace from another tool's files. It takes its place only once it is whole.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use gprec_import::{Options, Source};
use gprec_output::{Draft, Kind};

use crate::console::{say, warn};
use crate::out::destination;

#[derive(Args)]
#[command(after_help = "\
Examples:
  ganalyze import rank*.pt.trace.json.gz -o trace.gpt && ganalyze report
  ganalyze import report1.sqlite -o trace.gpt
  ganalyze import rocprofv3-folder -o trace.gpt

Every other command also takes these files as they are.")]
pub(crate) struct Import {
    /// Files of one tool, or folders that hold them; they may be compressed with gzip
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The trace to write; an existing one becomes TRACE.old, and any other file is refused
    #[arg(short, long, value_name = "TRACE")]
    output: PathBuf,
    #[command(flatten)]
    options: Options,
}

impl Import {
    pub(super) fn run(&self) -> Result<()> {
        let name = self.output.display();
        let existing = fs::canonicalize(&self.output).ok();
        ensure!(
            !self.output.exists() || self.output.is_file(),
            "{name} is not a regular file; give -o the name of the trace to write"
        );
        let is_output = |path: &Path| existing.is_some() && fs::canonicalize(path).ok() == existing;
        let mut sources = Vec::new();
        for path in &self.files {
            sources.extend(Source::find(path.clone())?);
        }
        ensure!(
            !sources.iter().any(|source| is_output(&source.path)),
            "{name} is one of the files to import; give -o another name"
        );

        let (draft, file) =
            destination::draft(&self.output, |path| Draft::file(path, Kind::Trace))?;
        let summary = gprec_import::import(&sources, &self.options, file)?;
        destination::publish(vec![draft], &self.output)?;
        summary.warnings.iter().for_each(warn);
        say(format_args!("wrote {name}: {}", summary.imported));
        Ok(())
    }
}
