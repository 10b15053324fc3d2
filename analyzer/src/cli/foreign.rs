//! Lets every command read another tool's files, through a trace that has no name.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gprec_analysis::input::Imported;
use gprec_format::{OpenError, Trace};
use gprec_import::{Options, Source};

fn is_a_trace_by_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gpt")
}

/// Whether a file is no trace, or a folder holds none. What cannot be read passes for a trace, and
/// is refused as one.
pub(super) fn is_foreign(path: &Path) -> bool {
    if let Ok(entries) = fs::read_dir(path) {
        let mut entries = entries.flatten().map(|entry| entry.path()).peekable();
        return entries.peek().is_some()
            && !entries.any(|own| is_a_trace_by_name(&own) && !own.is_dir());
    }
    // Opening a trace costs far more than reading its first byte.
    let mut first = [0];
    path.is_file()
        && File::open(path).is_ok_and(|mut file| file.read_exact(&mut first).is_ok())
        && first != [0x89]
        && matches!(Trace::open(path), Err(OpenError::Foreign))
}

/// Whether a file is a timeline that can be imported.
pub(super) fn is_importable(path: &Path) -> bool {
    let sources = path.is_file().then(|| Source::find(path.into()));
    (sources.into_iter().flatten().flatten()).any(|source| gprec_import::recognises(&source))
}

/// Makes one trace of all these files. It vanishes with the command, however that ends.
pub(super) fn import(paths: &[PathBuf]) -> Result<Imported> {
    let mut sources = Vec::new();
    for path in paths {
        sources.extend(Source::find(path.clone())?);
    }
    let unwritable = "a temporary file cannot be written; set TMPDIR to a folder with room";
    let file = tempfile::tempfile().context(unwritable)?;
    // What it has to warn of is in the trace, where each command finds it.
    let imported = gprec_import::import(&sources, &Options::default(), file.try_clone()?);
    match paths {
        [folder] if folder.is_dir() => imported
            .with_context(|| format!("the folder {} holds no .gpt files", folder.display()))?,
        _ => imported?,
    };
    let mut name = paths[0].clone();
    if paths.len() > 1 {
        name.as_mut_os_string()
            .push(format!(" and {} more", paths.len() - 1));
    }
    Ok(Imported {
        name,
        file,
        originals: sources.into_iter().map(|source| source.path).collect(),
    })
}
