//! A trace file, as seen through `ganalyze`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use gprec_format::tables::Row;
use gprec_format::{Catalog, Table};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::{Outcome, Report, eventually, ganalyze};

#[derive(Clone)]
pub struct Trace {
    pub path: PathBuf,
    _folder: Arc<TempDir>,
}

/// A row of `ganalyze log`.
#[derive(Debug, Deserialize)]
pub struct Call {
    pub pid: i64,
    pub tid: i64,
    pub name: String,
    pub start_ns: i64,
    pub duration_ns: Option<i64>,
    pub correlation: Option<i64>,
}

/// A row of `ganalyze log --commands`.
#[derive(Debug, Deserialize)]
pub struct Command {
    pub pid: i64,
    pub kind: String,
    pub name: String,
    pub start_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    pub correlation: i64,
}

impl Trace {
    pub(crate) fn new(path: PathBuf, folder: Arc<TempDir>) -> Self {
        Self {
            path,
            _folder: folder,
        }
    }

    /// Runs a command of `ganalyze` on this trace.
    pub fn run(&self, args: &[&str]) -> Outcome {
        ganalyze(args).arg(&self.path).run()
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn text(&self, args: &[&str]) -> String {
        let outcome = self.run(args);
        outcome.assert_success();
        outcome.stdout
    }

    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self, args: &[&str]) -> T {
        let text = self.text(&[args, &["--format", "json"]].concat());
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in:\n{text:.4000}"))
    }

    #[track_caller]
    pub fn report(&self) -> Report {
        self.json(&["report"])
    }

    /// The first report of a growing trace that meets a condition.
    #[track_caller]
    pub fn report_once(&self, condition: impl Fn(&Report) -> bool) -> Report {
        // `gprec` may not have made the file yet.
        let report = || self.path.exists().then(|| self.report());
        eventually("the live report", || report().filter(&condition))
    }

    #[track_caller]
    pub fn calls(&self) -> Vec<Call> {
        self.log(&[], "calls")
    }

    #[track_caller]
    pub fn commands(&self) -> Vec<Command> {
        self.log(&["--commands"], "commands")
    }

    /// The rows of a table of `ganalyze log`.
    #[track_caller]
    pub fn log<T: DeserializeOwned>(&self, options: &[&str], table: &str) -> Vec<T> {
        let mut document: serde_json::Value = self.json(&[&["log"], options].concat());
        serde_json::from_value(document[table].take()).unwrap()
    }

    /// The rows of a stored table, read from the file itself, each with its process's rank.
    pub fn stored<R: Row>(&self) -> Vec<(Option<u32>, R)> {
        let trace = gprec_format::Trace::open(&self.path).unwrap();
        let (mut ranks, mut rows) = (HashMap::new(), Vec::new());
        for frame in trace.frames() {
            if let Ok(Catalog { processes, .. }) = trace.read(frame) {
                ranks.extend(processes.iter().map(|process| (process.id, process.rank)));
            } else if let Ok(table) = trace.read::<Table>(frame) {
                let rank = table.process.and_then(|process| ranks[&process]);
                rows.extend(table.rows().map(|row| (rank, row)));
            }
        }
        rows
    }

    /// Asserts that each of so many commands starts after the call that launched it began, and ends
    /// before the next call of `wait` by the same thread returned.
    #[track_caller]
    pub fn assert_causal(&self, commands: usize, wait: &str) {
        let mut next_wait_end = HashMap::new();
        let mut bounds = HashMap::new();
        for call in self.calls().iter().rev() {
            if call.name == wait {
                next_wait_end.insert(call.tid, call.start_ns + call.duration_ns.unwrap());
            }
            if let (Some(correlation), Some(&end)) =
                (call.correlation, next_wait_end.get(&call.tid))
            {
                bounds.insert((call.pid, correlation), (call.start_ns, end));
            }
        }
        let timed: Vec<_> = self
            .commands()
            .into_iter()
            .filter(|c| c.start_ns.is_some())
            .collect();
        assert_eq!(timed.len(), commands);
        for command in timed {
            let (launched, waited) = bounds[&(command.pid, command.correlation)];
            let start = command.start_ns.unwrap();
            assert!(
                launched <= start && start + command.duration_ns.unwrap() <= waited,
                "{command:?} lies outside {launched}..{waited}"
            );
        }
    }
}
