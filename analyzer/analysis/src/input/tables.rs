//! The tables that traces store in self-describing chunks. Nothing here knows any one of them.
//!
//! A trace has no list of its tables. Each chunk names its own table and columns, and the chunks of
//! one table may differ in their columns, as when two releases wrote them. So one chunk is enough
//! to learn a table's name, but all of them have to be decompressed to learn its columns. A frame's
//! kind is a hash of the table's name, which lets a caller spare the tables that it will not read.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use gprec_format::tables::{ColumnType, Row};
use gprec_format::{Frame, Kind, ProcessId, Table, Trace};
use indexmap::IndexMap;
use rayon::prelude::*;

use super::{Input, Inputs, Source};
use crate::base::{Roles, Window};

/// The most tables that are read from some traces, and the most columns that one table gets from
/// all of its chunks together.
const MAX_TABLES: usize = 256;
const MAX_COLUMNS: usize = 256;

/// So many traces are open, and so many chunks' columns are held, at a time.
const AT_ONCE: usize = 256;

impl Input<'_> {
    /// Returns the rows of `R`'s table that lie in `window`, each with the process that it is
    /// about. Like all that an `Input` reads, they have the trace's own clock and device ids.
    pub fn rows<R: Row>(&self, window: Window) -> impl Iterator<Item = (Option<ProcessId>, R)> {
        let frames = self.frames_in(Kind::of_table(R::TABLE), window).into_iter();
        let chunks = frames.filter_map(move |frame| self.read_table(R::TABLE, frame, window));
        chunks.flat_map(|chunk| Vec::from_iter(chunk.rows().map(|row| (chunk.process, row))))
    }

    /// Returns the role of each function, as the trace stores it or else as its name suggests.
    pub fn roles(&self) -> Roles {
        self.rows(Window::ALL).map(|(_, row)| row).collect()
    }

    /// Reads one chunk of a table, and keeps the rows whose earliest time lies in `window`. A chunk
    /// that has no column of times applies to the whole run, and keeps all its rows.
    pub fn read_table(&self, name: &str, frame: &Frame, window: Window) -> Option<Table> {
        // Two names can have the same hash, and so the same kind.
        let mut chunk = self
            .read::<Table>(frame)
            .filter(|chunk| chunk.name == name)?;
        let times = (chunk.columns.iter()).filter(|column| column.column_type == ColumnType::Time);
        let times: Vec<_> = times.collect();
        if window == Window::ALL || times.is_empty() {
            return Some(chunk);
        }
        let window = self.own(window);
        let earliest = |row: usize| times.iter().filter_map(|column| column.values[row]).min();
        let is_kept = |&row: &usize| earliest(row).is_some_and(|time_ns| window.contains(time_ns));
        let kept: Vec<usize> = (0..chunk.rows).filter(is_kept).collect();
        for column in &mut chunk.columns {
            column.values = kept.iter().map(|&row| column.values[row]).collect();
        }
        chunk.rows = kept.len();
        Some(chunk)
    }
}

/// Names the kinds of one trace's chunks, such as `calls` and `table allocations`.
pub(crate) struct KindNames(BTreeMap<Kind, String>);

impl KindNames {
    pub(crate) fn of(trace: &Trace) -> Self {
        let mut tables = BTreeMap::new();
        for frame in trace.frames().iter().filter(|frame| frame.kind.is_table()) {
            if !tables.contains_key(&frame.kind)
                && tables.len() < MAX_TABLES
                && let Ok((name, _)) = trace.table_schema(frame)
            {
                tables.insert(frame.kind, name);
            }
        }
        Self(tables)
    }

    pub(crate) fn get(&self, kind: Kind) -> String {
        match (self.0.get(&kind), kind.name()) {
            (Some(table), _) => format!("table {table}"),
            _ if kind.is_table() => "an unknown table".into(),
            (None, Some(name)) => name.into(),
            (None, None) => format!("unknown-{}", kind.0),
        }
    }
}

/// The tables that some traces store.
#[derive(Default)]
pub struct StoredTables {
    /// Each table's columns, in the order in which the traces first have them, by the table's name.
    pub tables: BTreeMap<String, IndexMap<String, ColumnType>>,
    /// What had to be left out.
    pub warnings: BTreeSet<String>,
}

impl StoredTables {
    /// Finds every table. Only those whose kind `is_needed` are sure to get all their columns.
    pub fn find(inputs: &Inputs, is_needed: impl Fn(Kind) -> bool) -> Result<Self> {
        let mut found = Self::default();
        // For each kind that has been met, whether any of its chunks could be read.
        let mut is_readable = BTreeMap::<Kind, bool>::new();
        for sources in inputs.sources().chunks(AT_ONCE) {
            let traces: Vec<_> = sources
                .par_iter()
                .map(Source::open)
                .collect::<Result<_>>()?;
            let mut needed = Vec::new();
            for trace in &traces {
                for frame in trace.frames().iter().filter(|frame| frame.kind.is_table()) {
                    let is_readable = is_readable.entry(frame.kind).or_default();
                    if !*is_readable && let Ok((name, columns)) = trace.table_schema(frame) {
                        *is_readable = true;
                        found.add(name, columns);
                    } else if is_needed(frame.kind) {
                        needed.push((trace, frame));
                    }
                }
            }
            for chunks in needed.chunks(AT_ONCE) {
                let schemas =
                    (chunks.par_iter()).filter_map(|(trace, frame)| trace.table_schema(frame).ok());
                for (name, columns) in schemas.collect::<Vec<_>>() {
                    found.add(name, columns);
                }
            }
        }
        if (is_readable.into_iter()).any(|(kind, is_readable)| !is_readable && is_needed(kind)) {
            let warning =
                "a table is left out, as all of its chunks are damaged; see `ganalyze check`";
            found.warnings.insert(warning.into());
        }
        Ok(found)
    }

    /// Adds a table with all of its columns, whether or not any trace has rows of it.
    pub fn declare<R: Row>(&mut self) {
        let columns = R::COLUMNS.iter().map(|&(name, of)| (name.into(), of));
        self.add(R::TABLE.into(), columns.collect());
    }

    fn add(&mut self, table: String, columns: Vec<(String, ColumnType)>) {
        if self.tables.len() == MAX_TABLES && !self.tables.contains_key(&table) {
            let warning =
                format!("the traces store over {MAX_TABLES} tables, and the rest are left out");
            self.warnings.insert(warning);
            return;
        }
        let known = self.tables.entry(table.clone()).or_default();
        for (column, column_type) in columns {
            let fault = match known.get(&column) {
                Some(&first) if first == column_type => continue,
                Some(first) => format!(
                    "the column {column} changes its type, and is null wherever that is not {first:?}"
                ),
                None if known.len() == MAX_COLUMNS => {
                    format!("there are over {MAX_COLUMNS} columns, and the rest are left out")
                }
                None => {
                    known.insert(column, column_type);
                    continue;
                }
            };
            self.warnings
                .insert(format!("in the table {table}, {fault}"));
        }
    }
}
