//! Traces as tables, which are the same for `query` and `export`.

mod catalog;
mod chunks;
mod events;
mod profiles;
mod trace;

use std::collections::BTreeSet;
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use gprec_frames::{Batch, Cell, Column, Field, Piece, Request, Schema, Sink, Source, Type};

pub(crate) use profiles::TakeDocument;

use crate::console::warn;
use crate::input::Inputs;
use crate::names::Names;
use crate::selection::{Selection, Window};
use trace::{Numbering, Trace};

/// With many ranks, the others' warnings are only counted.
const MAX_WARNINGS: usize = 10;

const TABLES: [&dyn Table; 10] = [
    &events::CALLS,
    &events::COMMANDS,
    &events::KERNELS,
    &events::RANGES,
    &profiles::BLOCKS,
    &profiles::STALLS,
    &profiles::COUNTERS,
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
    window: Window,
    names: Names,
    warnings: Mutex<BTreeSet<String>>,
}

impl<'a> Dataset<'a> {
    pub(crate) fn new(inputs: &'a Inputs, selection: &'a Selection) -> Result<Self> {
        Ok(Self {
            inputs,
            selection,
            window: selection.window()?,
            names: Names::default(),
            warnings: Mutex::default(),
        })
    }

    pub(crate) fn has_ranks(&self) -> Result<bool> {
        let mut found = false;
        self.visit(|traces| {
            found = traces.iter().any(|trace| trace.ranks().next().is_some());
            Ok(match found {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            })
        })?;
        Ok(found)
    }

    /// Says what the tables that were read lack.
    pub(crate) fn finish(self) {
        self.inputs.progress.hide();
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

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn pieces_at_once() -> usize {
    rayon::current_num_threads() * 2
}

fn schema(name: &'static str, fields: impl Iterator<Item = (&'static str, Type)>) -> Schema {
    let fields = fields.map(|(name, of)| Field { name, of }).collect();
    Schema { name, fields }
}

/// The values of a column that a request can use.
fn bounds(request: &Request, column: &str) -> Option<RangeInclusive<i64>> {
    let mut bounds = request.bounds.iter();
    Some(bounds.find(|it| it.0 == column)?.1.clone())
}

/// Hands on rows that share nothing, each with the request's columns.
fn send_rows(rows: Vec<Vec<Cell>>, sink: &mut Sink) -> Result<ControlFlow<()>> {
    let Some(first) = rows.first() else {
        return Ok(ControlFlow::Continue(()));
    };
    let (picks, mut columns) = ((0..rows.len() as u32).collect(), vec![vec![]; first.len()]);
    for row in rows {
        (columns.iter_mut().zip(row)).for_each(|(column, cell)| column.push(cell));
    }
    let columns = columns.into_iter().map(Column::Picked).collect();
    let piece: Piece = Box::new(move || vec![Batch { picks, columns }]);
    sink(vec![piece])
}

/// A number that does not fit is not known.
fn int(number: Option<impl TryInto<i64>>) -> Cell {
    let number = number.and_then(|it| it.try_into().ok());
    number.map_or(Cell::Null, Cell::Int)
}

fn text(text: Option<impl Into<String>>) -> Cell {
    text.map_or(Cell::Null, |text| Cell::Text(text.into()))
}
