//! Blocks, stalls and counters: the rows that their own commands give, summed over the traces.

use anyhow::{Context, Result};
use gprec_frames::Type::{Address, Bool, Float, Int, Text};
use gprec_frames::{Cell, Request, Schema, Sink, Type};

use super::{Dataset, Table, int, lock, send_rows};
use crate::input::Inputs;
use crate::selection::Selection;
use crate::table::{Document, Part, Value};

const BATCH_ROWS: usize = 1 << 14;

/// Takes a document that borrows from its analysis.
pub(crate) type TakeDocument<'a> = dyn FnMut(Document) -> Result<()> + 'a;

pub(super) struct Profile {
    name: &'static str,
    analysis: fn(&Inputs, &Selection, &mut TakeDocument) -> Result<Vec<String>>,
    /// Keys of the analysis's table.
    columns: &'static [(&'static str, Type)],
}

pub(super) const BLOCKS: Profile = Profile {
    name: "blocks",
    analysis: crate::blocks::flat,
    columns: &[
        ("kernel", Text),
        ("kernel_id", Text),
        ("symbol", Text),
        ("launches", Int),
        ("level", Text),
        ("unit", Text),
        ("averaged", Bool),
        ("id", Int),
        ("offset", Int),
        ("file", Text),
        ("line", Int),
        ("function", Text),
        ("count", Int),
        ("share", Float),
        ("size", Int),
        ("active_lanes", Int),
    ],
};

pub(super) const STALLS: Profile = Profile {
    name: "stalls",
    analysis: crate::stalls::flat,
    columns: &[
        ("kernel", Text),
        ("kernel_id", Text),
        ("symbol", Text),
        ("ip", Address),
        ("offset", Int),
        ("file", Text),
        ("line", Int),
        ("instruction", Text),
        ("reason", Text),
        ("samples", Int),
    ],
};

pub(super) const COUNTERS: Profile = Profile {
    name: "counters",
    analysis: crate::counters::flat,
    columns: &[
        ("kernel", Text),
        ("kernel_id", Text),
        ("symbol", Text),
        ("counter", Text),
        ("unit", Text),
        ("launches", Int),
        ("total", Float),
        ("mean", Float),
        ("min", Float),
        ("max", Float),
        ("serialised", Bool),
        ("passes", Int),
    ],
};

impl Table for Profile {
    fn schema(&self) -> Schema {
        super::schema(self.name, self.columns.iter().copied())
    }

    fn scan(&self, data: &Dataset, request: &Request, sink: &mut Sink) -> Result<()> {
        let warnings = (self.analysis)(data.inputs, data.selection, &mut |document| {
            for part in document {
                let Part::Table(table) = part else { continue };
                let places = request.columns.iter().map(|&at| {
                    let (key, of) = self.columns[at];
                    let place = table.columns.iter().position(|it| it.key == Some(key));
                    Ok((place.with_context(|| format!("no column {key}"))?, of))
                });
                let places = places.collect::<Result<Vec<_>>>()?;
                let cells = |row: Vec<Value>| -> Vec<Cell> {
                    places.iter().map(|&(at, of)| cell(&row[at], of)).collect()
                };
                let rows = table.groups.into_iter().flat_map(|group| group.rows);
                let mut rows = rows.map(cells).peekable();
                while rows.peek().is_some() {
                    if send_rows(rows.by_ref().take(BATCH_ROWS).collect(), sink)?.is_break() {
                        break;
                    }
                }
            }
            Ok(())
        })?;
        lock(&data.warnings).extend(warnings);
        Ok(())
    }
}

fn cell(value: &Value, of: Type) -> Cell {
    match (value, of) {
        (Value::Bool(truth), _) => Cell::Bool(*truth),
        (Value::Text(text), _) => Cell::Text(text.clone()),
        (Value::Name(name), _) => Cell::Text(name.text().into()),
        (Value::Number(number) | Value::Share(number), _) => Cell::Float(*number),
        (Value::Count(count), Float) => Cell::Float(*count as f64),
        (Value::Count(count), _) => int(Some(*count)),
        (Value::Id(id), Address) => u64::try_from(*id).map_or(Cell::Null, Cell::Address),
        (Value::Id(id), _) => int(Some(*id)),
        _ => Cell::Null,
    }
}
