//! The folder that gets the tables. They are drafted beside their places and moved there once all
//! are whole, so a failed export leaves the one before it, and no stale partition adds to a sum.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::parquet;
use crate::input::Inputs;

pub(super) struct Folder<'a> {
    path: &'a Path,
    drafts: TempDir,
}

impl<'a> Folder<'a> {
    /// Refuses, before any work is done, to replace what no export has made.
    pub(super) fn prepare(path: &'a Path, names: &[String], inputs: &Inputs) -> Result<Self> {
        let shown = path.display();
        ensure!(
            path.is_dir() || !path.exists(),
            "{shown} is a file; tables go into a folder, so give -o another name"
        );
        for name in names {
            let place = path.join(name);
            let is_replaceable = match name.contains('.') {
                true => place.is_file() && !inputs.include(&place),
                false => parquet::is_a_table(&place),
            };
            ensure!(
                is_replaceable || !place.exists(),
                "{} is in the way, and is not an exported table; give -o another folder",
                place.display()
            );
        }
        let drafts = fs::create_dir_all(path)
            .and_then(|()| TempDir::with_prefix_in(".unfinished-", path))
            .with_context(|| format!("cannot write {shown}"))?;
        Ok(Self { path, drafts })
    }

    pub(super) fn draft(&self, name: &str) -> PathBuf {
        self.drafts.path().join(name)
    }

    pub(super) fn publish(self, names: &[String]) -> Result<()> {
        for name in names {
            let place = self.path.join(name);
            let cleared = match place.exists() {
                true => fs::rename(&place, self.draft(&format!("{name}.old"))),
                false => Ok(()),
            };
            (cleared.and_then(|()| fs::rename(self.draft(name), &place)))
                .with_context(|| format!("cannot write {}", place.display()))?;
        }
        Ok(())
    }
}
