//! A first look at a trace: its run, and what tells this file from another that takes its name.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use gprec_format::{Catalog, Kind, Run, Trace};

/// A trace begins with its run's catalog, which ends within this unless the command line is long.
const HEAD_BYTES: u64 = 4096;

pub(super) struct Peeked {
    /// The run, without its command line. Damage can have taken it away.
    pub run: Option<Run>,
    pub metadata: Metadata,
}

pub(super) fn open(path: &Path) -> Result<Trace> {
    Trace::open(path).map_err(|error| anyhow!("{} {error}", path.display()))
}

pub(super) fn run_of(trace: &Trace) -> Option<Run> {
    let mut catalogs = trace
        .frames()
        .iter()
        .filter(|frame| frame.kind == Kind::CATALOG);
    let run = catalogs.find_map(|frame| trace.read::<Catalog>(frame).ok()?.run)?;
    Some(Run {
        command_line: Vec::new(),
        ..run
    })
}

/// Finds a trace's run. The file's first bytes nearly always have it, and are cheaper than a
/// mapping.
pub(super) fn peek(path: &Path) -> Result<Peeked> {
    let metadata =
        fs::metadata(path).with_context(|| format!("{} cannot be read", path.display()))?;
    let glance = || {
        let mut head = vec![0; metadata.len().min(HEAD_BYTES) as usize];
        File::open(path).ok()?.read_exact(&mut head).ok()?;
        run_of(&Trace::from_bytes(head).ok()?)
    };
    let run = match metadata.is_file().then(glance).flatten() {
        Some(run) => Some(run),
        None => run_of(&open(path)?),
    };
    Ok(Peeked { run, metadata })
}
