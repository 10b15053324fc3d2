//! The folder that gets the tables. Each table is a draft until all are whole, so a failed export
//! leaves the one before it, and no stale partition adds to a sum.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gprec_output::Draft;

use crate::out::destination;

/// Two exports take turns to publish, which takes a moment. A lock that is held for longer than
/// this is someone else's, such as that of `flock` in a script, and is no reason to wait.
const LOCK_ATTEMPTS: u32 = 200;
const LOCK_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Folder {
    path: PathBuf,
    /// The folders that we made, from the innermost. They go again if the export fails.
    made: Vec<PathBuf>,
}

impl Folder {
    pub(super) fn create(given: &Path) -> Result<Self> {
        let shown = given.display();
        ensure!(
            given.is_dir() || !given.exists(),
            "{shown} is a file; tables go into a folder, so give -o another name"
        );
        let unwritable = || format!("cannot write {shown}");
        let path = gprec_output::follow_links(given).with_context(unwritable)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists());
        let made = missing.map(Path::to_owned).collect();
        let folder = Self { path, made };
        fs::create_dir_all(&folder.path).with_context(unwritable)?;
        Ok(folder)
    }

    pub(super) fn publish(self, tables: Vec<Draft>) -> Result<()> {
        let lock = File::open(&self.path).ok();
        let is_taken = |lock: &File| matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        for _ in (0..LOCK_ATTEMPTS).take_while(|_| lock.as_ref().is_some_and(is_taken)) {
            thread::sleep(LOCK_INTERVAL);
        }
        destination::publish(tables, &self.path)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Only an empty folder can be removed in this way.
        for folder in &self.made {
            let _ = fs::remove_dir(folder);
        }
    }
}
