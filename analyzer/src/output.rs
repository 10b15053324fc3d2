//! Where a result goes, and in which format.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use crate::input::Inputs;
use crate::render::{self, Format};
use crate::table::Document;

#[derive(Args)]
pub(crate) struct OutputOptions<F: ValueEnum + Default + Send + Sync + 'static = Format> {
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    pub format: F,
    /// Write to this file, and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl<F: ValueEnum + Default + Send + Sync + 'static> OutputOptions<F> {
    pub(crate) fn is_file(&self) -> bool {
        self.output.is_some()
    }

    /// Call this before the work, so that an output that cannot be written is refused early.
    pub(crate) fn open(&self, inputs: &Inputs) -> Result<Output> {
        self.open_unless(|path| inputs.include(path))
    }

    pub(crate) fn open_unless(&self, is_input: impl Fn(&Path) -> bool) -> Result<Output> {
        match &self.output {
            Some(path) => Output::create_unless(path, is_input(path)),
            None => Ok(Output::stdout()),
        }
    }
}

pub(crate) struct Output {
    name: String,
    writer: BufWriter<Box<dyn Write>>,
}

impl Output {
    pub(crate) fn stdout() -> Self {
        Self::new("standard output".into(), io::stdout().lock())
    }

    #[cfg(feature = "perfetto")]
    pub(crate) fn create(path: &Path, inputs: &Inputs) -> Result<Self> {
        Self::create_unless(path, inputs.include(path))
    }

    fn create_unless(path: &Path, is_input: bool) -> Result<Self> {
        let name = path.display().to_string();
        ensure!(
            !is_input,
            "{name} is one of the traces to read; give -o another name"
        );
        let file = File::create(path).with_context(|| format!("cannot write {name}"))?;
        Ok(Self::new(name, file))
    }

    fn new(name: String, writer: impl Write + 'static) -> Self {
        Self {
            name,
            writer: BufWriter::with_capacity(1 << 16, Box::new(writer)),
        }
    }

    pub(crate) fn print(self, document: Document, format: Format) -> Result<()> {
        self.write(|writer| Ok(render::document(document, format, writer)?))
    }

    /// A reader that leaves early, as `head` does, is no error.
    pub(crate) fn write(mut self, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let written = fill(&mut self.writer).and_then(|()| Ok(self.writer.flush()?));
        written.or_else(|error| match error.downcast_ref().map(io::Error::kind) {
            Some(io::ErrorKind::BrokenPipe) => Ok(()),
            Some(_) => Err(error.context(format!("cannot write {}", self.name))),
            None => Err(error),
        })
    }
}
