//! Compares our answers with DuckDB's, many queries to a process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use gprec_frames::Cell;
use serde_json::{Value, json};

use crate::tables::Tables;

pub(crate) struct Case {
    pub sql: String,
    /// Whether the query fixes the order of its rows.
    pub is_ordered: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Right,
    /// DuckDB gave this error, and we refused too.
    BothRefuse(String),
    /// DuckDB answered, and we gave this error.
    Refused(String),
    /// We answered, and DuckDB gave this error.
    Unchecked(String),
    Wrong(String),
}

pub(crate) fn judge(tables: &Tables, cases: &[Case]) -> Vec<Verdict> {
    let folder = tempfile::tempdir().unwrap();
    tables.export(folder.path());
    let ours: Vec<_> = cases
        .iter()
        .map(|case| our_answer(tables, &case.sql))
        .collect();
    let verdicts = |indices: &[usize], options: &[&str]| -> Vec<Verdict> {
        let queries: Vec<_> = indices.iter().map(|&at| &*cases[at].sql).collect();
        let theirs = indices.iter().zip(duckdb(folder.path(), &queries, options));
        theirs
            .map(|(&at, theirs)| verdict(&ours[at], &theirs, cases[at].is_ordered))
            .collect()
    };
    let mut all = verdicts(&Vec::from_iter(0..cases.len()), &[]);
    // DuckDB's optimiser has faults of its own, so a difference is put to DuckDB again without it.
    let differing: Vec<_> = (0..all.len())
        .filter(|&at| matches!(all[at], Verdict::Wrong(_)))
        .collect();
    if !differing.is_empty() {
        for (&at, second) in differing.iter().zip(verdicts(&differing, &["--plain"])) {
            if second == Verdict::Right {
                println!(
                    "DuckDB agrees only without its optimiser: {}",
                    cases[at].sql
                );
                all[at] = second;
            }
        }
    }
    all
}

/// The rows, or the text of the error.
pub(crate) fn our_answer(tables: &Tables, sql: &str) -> Value {
    fn value(cell: Cell) -> Value {
        match cell {
            Cell::Null => Value::Null,
            Cell::Bool(truth) => json!(truth),
            Cell::Int(number) => json!(number),
            Cell::Address(number) => json!(number),
            Cell::Float(number) if number.is_finite() => json!(number),
            Cell::Float(number) => json!({"float": number.to_string().to_lowercase()}),
            Cell::Text(text) => json!(text),
            Cell::List(items) => items.into_iter().map(value).collect(),
        }
    }
    match tables.answer(sql) {
        Ok(answer) => answer.rows().map(|row| value(Cell::List(row))).collect(),
        Err(error) => json!(error.to_string()),
    }
}

fn duckdb(folder: &Path, queries: &[&str], options: &[&str]) -> Vec<Value> {
    let cache = std::env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty());
    let cache = cache.map_or_else(
        || std::env::home_dir().unwrap().join(".cache"),
        PathBuf::from,
    );
    let python = cache.join("gprec-dev/venv/bin/python");
    assert!(python.exists(), "no {python:?}: run `tests/setup test`");
    let input = folder.join("queries.json");
    fs::write(&input, json!(queries).to_string()).unwrap();
    let mut command = Command::new(python);
    command
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql/duck.py"))
        .args(options);
    let output = command
        .current_dir(folder)
        .stdin(File::open(input).unwrap())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    let answers: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(answers.len(), queries.len());
    answers
}

fn verdict(ours: &Value, theirs: &Value, is_ordered: bool) -> Verdict {
    let (ours, theirs) = match (ours, theirs) {
        (Value::Array(ours), Value::Array(theirs)) => (ours, theirs),
        (Value::String(error), _) if error.contains("a fault in ganalyze") => {
            return Verdict::Wrong(error.clone());
        }
        (Value::String(_), Value::String(error)) => return Verdict::BothRefuse(error.clone()),
        (Value::String(error), _) => return Verdict::Refused(error.clone()),
        (_, error) => return Verdict::Unchecked(error.to_string()),
    };
    let sorted = |rows: &[Value]| {
        let mut rows = rows.to_vec();
        if !is_ordered {
            rows.sort_by_cached_key(Value::to_string);
        }
        rows
    };
    // Sorting only brings most partners together: floats that are close may sort apart.
    let (mut unmatched, counts) = (
        std::collections::VecDeque::from(sorted(theirs)),
        (ours.len(), theirs.len()),
    );
    for row in sorted(ours) {
        let candidates = if is_ordered { 1 } else { unmatched.len() };
        match unmatched
            .iter()
            .take(candidates)
            .position(|other| is_close(&row, other))
        {
            Some(at) => drop(unmatched.remove(at)),
            None => {
                return Verdict::Wrong(format!(
                    "rows {counts:?}; we have {row}, and DuckDB {}",
                    json!(unmatched.front())
                ));
            }
        }
    }
    match unmatched.front() {
        Some(row) => Verdict::Wrong(format!("rows {counts:?}; we lack {row}")),
        None => Verdict::Right,
    }
}

/// Integers must be equal, and an integer is never close to a float.
fn is_close(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len()
                && ours
                    .iter()
                    .zip(theirs)
                    .all(|(ours, theirs)| is_close(ours, theirs))
        }
        (Value::Number(ours), Value::Number(theirs)) if ours.is_f64() && theirs.is_f64() => {
            let (ours, theirs) = (ours.as_f64().unwrap(), theirs.as_f64().unwrap());
            (ours - theirs).abs() <= 1e-10 * theirs.abs().max(1.0)
        }
        _ => ours == theirs,
    }
}
