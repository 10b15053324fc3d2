//! Traces as tables, which are the same for `query` and `export`.

mod analyses;
mod catalog;
mod chunks;
mod events;
mod trace;

use std::collections::BTreeSet;
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::Mutex;

use anyhow::Result;
use gprec_analysis::base::{Names, Selection, lock};
use gprec_analysis::input::Inputs;
use gprec_frames::{Batch, Cell, Column, Field, Request, Schema, Sink, Source, Type};

use crate::console::warn;
use trace::{Numbering, Trace};

/// With many ranks, the others' warnings are only counted.
const MAX_WARNINGS: usize = 10;

const BATCH_ROWS: usize = 1 << 14;

const TABLES: [&dyn Table; 10] = [
    &events::CALLS,
    &events::COMMANDS,
    &events::KERNELS,
    &events::RANGES,
    &analyses::BLOCKS,
    &analyses::STALLS,
    &analyses::COUNTERS,
    &catalog::DEVICES,
    &catalog::PROCESSES,
    &catalog::ANOMALIES,
];

trait Table {
    fn schema(&self) -> Schema;
    fn scan(&self, data: &Dataset, request: &Request, sink: &mut Sink) -> Result<()>;

    /// Whether it has a row for each event. If so, a batch is of one rank, in its first column.
    fn is_of_events(&self) -> bool {
        false
    }
}

pub(crate) fn schemas() -> Vec<Schema> {
    TABLES.iter().map(|table| table.schema()).collect()
}

pub(crate) fn is_of_events(table: usize) -> bool {
    TABLES[table].is_of_events()
}

/// The tables of some traces. Nothing is read until a table is scanned.
pub(crate) struct Dataset<'a> {
    inputs: &'a Inputs,
    selection: &'a Selection,

    names: Names,
    warnings: Mutex<BTreeSet<String>>,
}

impl<'a> Dataset<'a> {
    pub(crate) fn new(inputs: &'a Inputs, selection: &'a Selection) -> Self {
        Self {
            inputs,
            selection,

            names: Names::default(),
            warnings: Mutex::default(),
        }
    }

    pub(crate) fn has_ranks(&self) -> Result<bool> {
        let mut found = false;
        self.visit(|traces| {
            found = traces
                .iter()
                .any(|trace| trace.input.directory.ranks().next().is_some());
            Ok(match found {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            })
        })?;
        Ok(found)
    }

    /// Says what the tables that were read lack.
    pub(crate) fn finish(self) {
        let warnings = lock(&self.warnings);
        warnings.iter().take(MAX_WARNINGS).for_each(warn);
        if let more @ 1.. = warnings.len().saturating_sub(MAX_WARNINGS) {
            warn(format!("and {more} more; `ganalyze report` has them all"));
        }
    }

    /// Opens the traces in order, a few at a time, until `visit` has had enough.
    fn visit(&self, mut visit: impl FnMut(&[Trace]) -> Result<ControlFlow<()>>) -> Result<()> {
        let mut numbering = Numbering::default();
        for sources in self.inputs.sources().chunks(pieces_at_once()) {
            let traces = sources.iter().map(|source| {
                let input = self.inputs.open(source)?;
                Ok(numbering.next(input))
            });
            let traces = traces.collect::<Result<Vec<_>>>()?;
            let flow = visit(&traces)?;
            lock(&self.warnings).extend(traces.iter().flat_map(Trace::warnings));
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }
}

impl Source for Dataset<'_> {
    fn scan(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        TABLES[request.table].scan(self, request, sink)
    }
}

fn pieces_at_once() -> usize {
    rayon::current_num_threads() * 2
}

fn schema<MakeCell>(name: &'static str, columns: &[(&'static str, Type, MakeCell)]) -> Schema {
    let fields = columns
        .iter()
        .map(|&(name, of, _)| Field { name, of })
        .collect();
    Schema { name, fields }
}

/// The values of a column that a request can use.
fn bounds(request: &Request, column: &str) -> Option<RangeInclusive<i64>> {
    let mut bounds = request.bounds.iter();
    Some(bounds.find(|it| it.0 == column)?.1.clone())
}

/// Hands on rows that share nothing, a batch at a time. `cell` makes a row's cell in a column.
fn send_rows<Row>(
    mut rows: impl Iterator<Item = Row>,
    cell: impl Fn(&Row, usize) -> Cell,
    request: &Request,
    sink: &mut Sink,
) -> Result<ControlFlow<()>> {
    loop {
        let rows: Vec<Row> = rows.by_ref().take(BATCH_ROWS).collect();
        if rows.is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        let column = |&at: &usize| Column::Picked(rows.iter().map(|row| cell(row, at)).collect());
        let batch = Batch {
            picks: (0..rows.len() as u32).collect(),
            columns: request.columns.iter().map(column).collect(),
        };
        if sink(vec![Box::new(move || vec![batch])])?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
}

/// A number that does not fit is not known.
fn int(number: Option<impl TryInto<i64>>) -> Cell {
    let number = number.and_then(|it| it.try_into().ok());
    number.map_or(Cell::Null, Cell::Int)
}

fn text(text: Option<impl Into<String>>) -> Cell {
    text.map_or(Cell::Null, |text| Cell::Text(text.into()))
}
