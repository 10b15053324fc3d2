//! An exported timeline, as Perfetto's own trace processor reads it.

use std::path::PathBuf;

use tempfile::TempDir;

use crate::{Job, Trace, paths};

const IMPORT_ERRORS: &str =
    "select name, value from stats where severity in ('error', 'data_loss') and value > 0";

pub struct Timeline {
    path: PathBuf,
    _folder: TempDir,
}

impl Trace {
    /// Exports the trace, with these further options.
    #[track_caller]
    pub fn timeline(&self, options: &[&str]) -> Timeline {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("timeline.pftrace");
        self.text(
            &[
                &["export", "--to", "perfetto", "-o", path.to_str().unwrap()],
                options,
            ]
            .concat(),
        );
        Timeline {
            path,
            _folder: folder,
        }
    }
}

impl Timeline {
    /// The rows of each query, as tab-separated text. Asserts that the import had no error.
    #[track_caller]
    pub fn rows<const N: usize>(&self, queries: [&str; N]) -> [Vec<String>; N] {
        let outcome = Job::new(paths::source("tools/perfetto-sql"))
            .env("PERFETTO_DIST", paths::dev_cache("perfetto"))
            .arg(&self.path)
            .args(queries)
            .arg(IMPORT_ERRORS)
            .run();
        let rows = |table: &str| table.lines().skip(1).map(String::from).collect();
        let mut tables: Vec<Vec<_>> = outcome
            .assert_success()
            .stdout
            .split("\n\n")
            .map(rows)
            .collect();
        assert_eq!(tables.pop(), Some(Vec::new()), "Perfetto met errors");
        tables.try_into().unwrap()
    }

    /// The results of queries that each give one integer.
    #[track_caller]
    pub fn numbers<const N: usize>(&self, queries: [&str; N]) -> [i64; N] {
        self.rows(queries)
            .map(|rows| rows.concat().parse().unwrap_or_else(|_| panic!("{rows:?}")))
    }
}
