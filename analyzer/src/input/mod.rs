//! The traces that a command was given, on one time base. They are opened one by one, on demand.

mod directory;
mod merge;
pub(crate) mod records;
mod trace;

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use gprec_format::{Catalog, Kind, Trace};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

pub(crate) use directory::Directory;
pub(crate) use trace::{Input, Losses};

use crate::console::{Progress, warn};

/// A trace begins with its run's catalog, which ends within this unless the command line is long.
const HEAD_BYTES: u64 = 4096;

#[derive(Args)]
pub(crate) struct Paths {
    /// Traces, or folders that hold them
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
}

impl From<PathBuf> for Paths {
    fn from(path: PathBuf) -> Self {
        Self { traces: vec![path] }
    }
}

pub(crate) struct Inputs {
    sources: Vec<Source>,
    identities: FxHashSet<(u64, u64)>,
    pub progress: Progress,
}

/// A file that is known to be a trace.
pub(crate) struct Source {
    pub path: PathBuf,
    /// How much later than the earliest trace it starts.
    pub offset_ns: u64,
}

impl Inputs {
    /// Fails if any path is not a trace, so that bad input is found before any work is done.
    pub(crate) fn find(paths: &Paths) -> Result<Self> {
        let mut files = Vec::new();
        for path in &paths.traces {
            if path.is_dir() {
                files.extend(traces_in(path)?);
            } else {
                files.push(path.clone());
            }
        }
        // A file that is named twice counts once. One that is missing fails below.
        let mut identities = FxHashSet::default();
        files.retain(|path| fs::metadata(path).map_or(true, |it| identities.insert(identity(&it))));

        let peeked: Vec<_> = files.par_iter().map(|path| peek(path)).collect();
        let peeked = peeked.into_iter().collect::<Result<Vec<_>>>()?;
        let earliest = peeked.iter().filter_map(|(start, _)| *start).min();
        let mut undated = files.iter().zip(&peeked).filter(|(_, it)| it.0.is_none());
        if let Some((first, _)) = undated.next().filter(|_| files.len() > 1) {
            let (first, count, all) = (first.display(), 1 + undated.count(), files.len());
            warn(format!(
                "traces with no start time are placed at time 0: {count} of {all}, such as {first}"
            ));
        }
        let sources = files.into_iter().zip(&peeked).map(|(path, (start, _))| {
            let offset_ns = start.zip(earliest).map_or(0, |(own, first)| own - first);
            Source { path, offset_ns }
        });
        Ok(Self {
            sources: sources.collect(),
            identities,
            progress: Progress::new(peeked.iter().map(|(_, bytes)| bytes).sum()),
        })
    }

    pub(crate) fn sources(&self) -> &[Source] {
        &self.sources
    }

    pub(crate) fn open<'a>(&'a self, source: &'a Source) -> Result<Input<'a>> {
        Ok(Input::new(open(&source.path)?, source, &self.progress))
    }

    /// For a merge over all of them. Otherwise `analyze` takes less memory.
    pub(crate) fn open_all(&self) -> Result<Vec<Input<'_>>> {
        self.sources().iter().map(|it| self.open(it)).collect()
    }

    /// Analyses the traces in parallel, a few at a time, and hands on the results in order.
    pub(crate) fn analyze<T: Send>(
        &self,
        analysis: impl Fn(&Input) -> T + Sync,
        mut collect: impl FnMut(T),
    ) -> Result<()> {
        for batch in self.sources.chunks(rayon::current_num_threads() * 64) {
            let results = batch.par_iter().map(|it| Ok(analysis(&self.open(it)?)));
            let results = results.collect::<Result<Vec<T>>>()?;
            results.into_iter().for_each(&mut collect);
        }
        self.progress.hide();
        Ok(())
    }

    /// Whether `path` is one of the traces, under any name.
    pub(crate) fn include(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|file| self.identities.contains(&identity(&file)))
    }
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

fn open(path: &Path) -> Result<Trace> {
    Trace::open(path).map_err(|error| anyhow!("{} {error}", path.display()))
}

/// A trace's Unix start time and its size. Its first bytes nearly always tell, and reading those
/// costs a fraction of mapping the file.
fn peek(path: &Path) -> Result<(Option<u64>, u64)> {
    let start_of = |trace: &Trace| {
        let mut catalogs = trace.frames().iter().filter(|it| it.kind == Kind::CATALOG);
        catalogs.find_map(|frame| trace.read::<Catalog>(frame).ok()?.run?.start_unix_ns)
    };
    let glance = || {
        let file_bytes = fs::metadata(path).ok().filter(Metadata::is_file)?.len();
        let mut head = vec![0; file_bytes.min(HEAD_BYTES) as usize];
        File::open(path).ok()?.read_exact(&mut head).ok()?;
        Some((Some(start_of(&Trace::from_bytes(head).ok()?)?), file_bytes))
    };
    match glance() {
        Some(seen) => Ok(seen),
        None => open(path).map(|trace| (start_of(&trace), trace.file_bytes())),
    }
}

fn traces_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let name = folder.display();
    let mut paths: Vec<PathBuf> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .with_context(|| format!("{name} cannot be read"))?;
    paths.retain(|path| path.extension().is_some_and(|it| it == "gpt") && !path.is_dir());
    ensure!(!paths.is_empty(), "the folder {name} holds no .gpt files");
    // Shorter names first, so that rank 2 comes before rank 10.
    paths.sort_by_cached_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(paths)
}
