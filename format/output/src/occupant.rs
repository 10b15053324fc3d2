//! Judges what has an output's name already, by the table in the crate's introduction.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;

use rustix::fs::{Access, access};

use crate::{Kind, if_present, seal};

/// In rising order of care: a folder gets the highest verdict of the files in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Vacant,
    Replace,
    Keep,
}

/// What the new output is.
#[derive(Clone, Copy)]
pub(crate) struct Newcomer {
    pub kind: Kind,
    pub is_folder: bool,
}

const FOREIGN: &str = "it is not an output of ganalyze, so it is not replaced";

impl Newcomer {
    /// Judges the file or folder at `path`, as if it were called `name`. A refusal is an error.
    pub(crate) fn judge(self, path: &Path, name: &OsStr) -> io::Result<Verdict> {
        // Another run can take a file away at any moment.
        let verdict = fs::symlink_metadata(path).and_then(|metadata| {
            match (metadata.is_dir(), self.is_folder) {
                (true, false) => Err(io::Error::other("it is a folder")),
                (false, true) => Err(io::Error::other("it is not a folder")),
                _ => self.judge_entry(path, name, &metadata),
            }
        });
        Ok(if_present(verdict)?.unwrap_or(Verdict::Vacant))
    }

    fn judge_entry(self, path: &Path, name: &OsStr, metadata: &Metadata) -> io::Result<Verdict> {
        let verdict = if metadata.is_dir() {
            self.judge_folder(path)?
        } else if metadata.is_file() {
            self.judge_file(&File::open(path)?, name)?
        } else {
            return Err(io::Error::other("it is not a regular file"));
        };
        // Renaming asks only for the folder's permission, and would get round the file's own.
        let is_protected = metadata.permissions().readonly()
            || access(path, Access::WRITE_OK) == Err(rustix::io::Errno::ACCESS);
        let is_trace = matches!((self.kind, verdict), (Kind::Trace, Verdict::Keep));
        if is_protected && !is_trace {
            return Err(io::Error::other("it is read-only"));
        }
        Ok(verdict)
    }

    fn judge_folder(self, folder: &Path) -> io::Result<Verdict> {
        fs::read_dir(folder)?.try_fold(Verdict::Replace, |highest, entry| {
            let entry = entry?;
            let (name, metadata) = (entry.file_name(), entry.metadata()?);
            // We never write an empty file into a folder, so there its name is the user's.
            let verdict = if metadata.is_file() && metadata.len() == 0 {
                Err(io::Error::other(FOREIGN))
            } else {
                self.judge_entry(&entry.path(), &name, &metadata)
            };
            let blame = |error: io::Error| {
                let message = format!("{} is in the way: {error}", name.display());
                io::Error::new(error.kind(), message)
            };
            Ok(highest.max(verdict.map_err(blame)?))
        })
    }

    fn judge_file(self, file: &File, name: &OsStr) -> io::Result<Verdict> {
        let metadata = file.metadata()?;
        if metadata.len() == 0 {
            return Ok(Verdict::Replace);
        }
        match (self.kind, gprec_format::is_trace(file)?) {
            (Kind::Trace, true) => Ok(Verdict::Keep),
            (Kind::Trace, false) => {
                Err(io::Error::other("it is not a trace, so it is not replaced"))
            }
            (Kind::Derived(_), true) => Err(io::Error::other(
                "it is a trace, and a trace is never overwritten",
            )),
            (Kind::Derived(_), _) if seal::is_intact(file, name, &metadata) => Ok(Verdict::Replace),
            (Kind::Derived(is_recognised), _) if is_recognised(file) => Ok(Verdict::Keep),
            (Kind::Derived(_), _) => Err(io::Error::other(FOREIGN)),
        }
    }
}
