//! `ganalyze import`: a trace from another tool's files. It takes its place only once it is whole.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use gprec_import::{Options, Source};

use crate::console::{say, warn};

#[derive(Args)]
#[command(after_help = "\
Examples:
  ganalyze import rank0.pt.trace.json.gz -o trace.gpt && ganalyze report trace.gpt
  ganalyze import rocprofv3-folder -o trace.gpt
  instcount ./app 2> counts.txt
  ganalyze import counts.txt -o trace.gpt && ganalyze blocks trace.gpt")]
pub(crate) struct Import {
    /// Files of one tool, or folders that hold them; they may be compressed with gzip
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The trace to write; an existing one becomes TRACE.old
    #[arg(short, long, value_name = "TRACE")]
    output: PathBuf,
    #[command(flatten)]
    options: Options,
}

impl Import {
    pub(crate) fn run(&self) -> Result<()> {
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

        let unwritable = || format!("cannot write {name}");
        let draft = tempfile::Builder::new()
            .prefix(".ganalyze-import")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(self.output.parent().unwrap_or(Path::new("")))
            .with_context(unwritable)?;
        let file = draft.as_file().try_clone().with_context(unwritable)?;
        let summary = gprec_import::import(&sources, &self.options, file)?;
        if existing.is_some() {
            let old = self.output.with_added_extension("old");
            fs::rename(&self.output, old).with_context(unwritable)?;
        }
        draft.persist(&self.output).with_context(unwritable)?;
        summary.warnings.iter().for_each(warn);
        say(format_args!("wrote {name}: {}", summary.imported));
        Ok(())
    }
}
