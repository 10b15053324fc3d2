//! Where a result goes, and in which format. `gprec_output` has the rules for files.

mod recognise;

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Once;

use anyhow::{Context, Result, anyhow, ensure};
use gprec_output::{Draft, Kind};

use crate::console::{hide_progress, say};
use crate::doc::{Document, Format};

/// The kind of every output that is not a trace.
pub(crate) const DERIVED: Kind = Kind::Derived(recognise::is_output);

/// Begins a draft for `path` with `begin`, and words a refusal.
pub(crate) fn draft<T>(path: &Path, begin: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
    static CLEAN_UP: Once = Once::new();
    // Without the handlers, the next run clears away what a signal has left.
    CLEAN_UP.call_once(|| drop(gprec_output::clean_up_on_signals()));
    begin(path).map_err(|error| {
        let path = path.display();
        anyhow!("cannot write {path}: {error}; give -o another name")
    })
}

/// Puts whole drafts in their places, and says which files were kept. `name` stands for them all.
pub(crate) fn publish(drafts: Vec<Draft>, name: &Path) -> Result<()> {
    let published = gprec_output::publish(drafts);
    let published = published.with_context(|| format!("cannot write {}", name.display()))?;
    let mut kept = published.iter().filter_map(|output| output.kept());
    if let Some(first) = kept.next().map(Path::display) {
        match kept.count() {
            0 => say(format_args!("the file that was there is kept as {first}")),
            more => say(format_args!(
                "the files that were there are kept as {first} and {more} more"
            )),
        }
    }
    Ok(())
}

pub(crate) struct Output {
    name: String,
    writer: BufWriter<Box<dyn Write>>,
    /// A stream has no draft.
    draft: Option<Draft>,
}

impl Output {
    pub(crate) fn stdout() -> Self {
        Self::new("standard output".into(), io::stdout().lock(), None)
    }

    /// `is_input` says that the command also reads this file, which is then refused.
    pub(crate) fn create(path: &Path, is_input: bool) -> Result<Self> {
        let name = path.display().to_string();
        ensure!(
            !is_input,
            "{name} is one of the traces to read; give -o another name"
        );
        if gprec_output::is_stream(path) {
            let stream = gprec_output::open_stream(path);
            let stream = stream.with_context(|| format!("cannot write {name}"))?;
            return Ok(Self::new(name, stream, None));
        }
        let (draft, file) = draft(path, |path| Draft::file(path, DERIVED))?;
        Ok(Self::new(name, file, Some(draft)))
    }

    fn new(name: String, writer: impl Write + 'static, draft: Option<Draft>) -> Self {
        Self {
            name,
            writer: BufWriter::with_capacity(1 << 16, Box::new(writer)),
            draft,
        }
    }

    pub(crate) fn print(self, document: Document, format: Format) -> Result<()> {
        self.write(|writer| Ok(format.write(document, writer)?))
    }

    /// A reader that leaves early, as `head` does, is no error.
    pub(crate) fn write(mut self, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        // A stream may be the terminal, or a pager on it.
        if self.draft.is_none() {
            hide_progress();
        }
        let written = fill(&mut self.writer).and_then(|()| Ok(self.writer.flush()?));
        written.or_else(|error| match error.downcast_ref().map(io::Error::kind) {
            Some(io::ErrorKind::BrokenPipe) => Ok(()),
            Some(_) => Err(error.context(format!("cannot write {}", self.name))),
            None => Err(error),
        })?;
        drop(self.writer);
        (self.draft).map_or(Ok(()), |draft| publish(vec![draft], self.name.as_ref()))
    }
}
