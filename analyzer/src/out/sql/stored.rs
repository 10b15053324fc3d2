//! Scans any table that the traces store in self-describing chunks.

use std::ops::{ControlFlow, Range};

use anyhow::Result;
use gprec_format::tables::ColumnType;
use gprec_format::{DeviceId, Frame, Kind, Table as Chunk, TableColumn};
use gprec_frames::{Batch, Cell, Column, Field, Piece, Request, Schema, Sink, Type};
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::chunks::{OWNER, PIECE_BYTES, group, owner, send, wanted_chunks};
use super::trace::Trace;
use super::{Dataset, Table, pieces_at_once};

pub(super) struct Stored {
    /// The table's name and columns as the traces have them.
    name: String,
    columns: IndexMap<String, ColumnType>,
    /// The same as users see them, after the columns of `OWNER`.
    schema: Schema,
}

/// Gives a name that is `taken` an underscore at its end. A name that differs from a taken one only
/// by such underscores gets one too, so two names never become the same.
fn free_name(name: &str, taken: &[&str]) -> &'static str {
    let is_taken = taken.contains(&name.trim_end_matches('_'));
    // A process finds its tables once, and their number is bounded, so their names may stay for
    // good.
    [name, if is_taken { "_" } else { "" }].concat().leak()
}

fn type_of(column_type: ColumnType) -> Type {
    match column_type {
        ColumnType::Integer | ColumnType::Time | ColumnType::Duration | ColumnType::Device => {
            Type::Int
        }
        ColumnType::Id => Type::Address,
        ColumnType::Float => Type::Float,
        ColumnType::Boolean => Type::Bool,
        ColumnType::Text => Type::Text,
    }
}

impl Stored {
    pub(super) fn new(
        name: String,
        columns: IndexMap<String, ColumnType>,
        built_in: &[&str],
    ) -> Self {
        let own = columns.iter().map(|(name, &column_type)| Field {
            name: free_name(name, &OWNER),
            of: type_of(column_type),
        });
        let of_the_owner = OWNER.map(|name| Field {
            name,
            of: Type::Int,
        });
        let schema = Schema {
            name: free_name(&name, built_in),
            fields: of_the_owner.into_iter().chain(own).collect(),
        };
        Self {
            name,
            columns,
            schema,
        }
    }

    /// Finds a field of the schema in a chunk, unless the chunk lacks it or it is one of `OWNER`.
    fn find<'a>(&self, field: usize, chunk: &'a Chunk) -> Option<&'a TableColumn> {
        let (name, &column_type) = self.columns.get_index(field.checked_sub(OWNER.len())?)?;
        chunk.column(name, column_type)
    }

    /// Cuts a chunk into runs of rows, each with the bytes of its text. A chunk holds a text once,
    /// but a batch may have to hold it for each row, so one batch could take any amount of memory.
    fn cut(&self, chunk: &Chunk, request: &Request) -> Vec<(Range<usize>, usize)> {
        let columns = request
            .columns
            .iter()
            .filter_map(|&field| self.find(field, chunk));
        let texts: Vec<_> = columns
            .filter(|column| column.column_type == ColumnType::Text)
            .collect();
        let (mut runs, mut start, mut bytes) = (Vec::new(), 0, 0);
        for row in 0..chunk.rows {
            let indices = texts.iter().filter_map(|column| column.values[row]);
            bytes += indices
                .map(|index| chunk.strings[index as usize].len())
                .sum::<usize>();
            if bytes >= PIECE_BYTES || row + 1 == chunk.rows {
                runs.push((start..row + 1, bytes));
                (start, bytes) = (row + 1, 0);
            }
        }
        runs
    }

    /// A batch has a value for each row only in its columns of integers. In the others it has one
    /// for each entry, so the rows that agree in all of those share an entry, and its text.
    fn batch(&self, trace: &Trace, chunk: &Chunk, rows: Range<usize>, request: &Request) -> Batch {
        let columns: Vec<_> = request
            .columns
            .iter()
            .map(|&field| self.find(field, chunk))
            .collect();
        let picked = columns
            .iter()
            .flatten()
            .filter(|column| type_of(column.column_type) != Type::Int);
        let picked: Vec<_> = picked.collect();
        let (mut entries, mut key) = (IndexMap::with_hasher(FxBuildHasher), Vec::new());
        let picks = rows.clone().map(|row| {
            key.clear();
            key.extend(picked.iter().map(|column| column.values[row]));
            let known = entries.get_index_of(&key);
            known.unwrap_or_else(|| entries.insert_full(key.clone(), row).0) as u32
        });
        let picks = picks.collect();

        let make = |column: &TableColumn| {
            let ints = |int: &dyn Fn(u64) -> Option<i64>| {
                let values = column.values[rows.clone()].iter();
                Column::SomeInts(values.map(|bits| int((*bits)?)).collect())
            };
            let cells = |cell: &dyn Fn(u64) -> Cell| {
                let values = entries.values().map(|&row| column.values[row]);
                Column::Picked(values.map(|bits| bits.map_or(Cell::Null, cell)).collect())
            };
            match column.column_type {
                ColumnType::Integer | ColumnType::Duration => {
                    ints(&|bits| Some(bits.cast_signed()))
                }
                ColumnType::Time => ints(&|time_ns| Some(trace.time(time_ns))),
                ColumnType::Device => ints(&|id| Some(trace.device(DeviceId(id as u32))? as i64)),
                ColumnType::Id => cells(&Cell::Address),
                ColumnType::Float => cells(&|bits| Cell::Float(f64::from_bits(bits))),
                ColumnType::Boolean => cells(&|bits| Cell::Bool(bits != 0)),
                ColumnType::Text => {
                    cells(&|index| Cell::Text(chunk.strings[index as usize].to_string()))
                }
            }
        };
        let columns = (request.columns.iter().zip(columns)).map(|(&field, column)| match column {
            Some(column) => make(column),
            None if field < OWNER.len() => owner(field, trace, chunk.process),
            None => Column::Same(Cell::Null),
        });
        Batch {
            picks,
            columns: columns.collect(),
        }
    }

    /// Hands on the rows of some chunks that have been read.
    fn send(
        &self,
        chunks: &[(&Trace, Chunk)],
        request: &Request,
        sink: &mut Sink,
    ) -> Result<ControlFlow<()>> {
        let runs = chunks.iter().flat_map(|(trace, chunk)| {
            let runs = self.cut(chunk, request).into_iter();
            runs.map(move |(rows, bytes)| (*trace, chunk, rows, bytes))
        });
        let groups = group(runs, |(_, _, rows, bytes)| (rows.len(), *bytes));
        let pieces = groups.into_iter().map(|runs| -> Piece {
            let batch = move |(trace, chunk, rows, _)| self.batch(trace, chunk, rows, request);
            Box::new(move || runs.into_iter().map(batch).collect())
        });
        send(pieces, sink)
    }
}

impl Table for Stored {
    fn schema(&self) -> Schema {
        self.schema.clone()
    }

    fn is_of_events(&self) -> bool {
        true
    }

    fn scan(&self, data: &Dataset, request: &Request, sink: &mut Sink) -> Result<()> {
        let (kind, window) = (Kind::of_table(&self.name), data.selection.window);
        let fields = self.schema.fields[OWNER.len()..]
            .iter()
            .zip(self.columns.values());
        let times = fields.filter(|&(_, &column_type)| column_type == ColumnType::Time);
        let times: Vec<&str> = times.map(|(field, _)| field.name).collect();
        data.visit(|traces| {
            let groups = traces.iter().flat_map(|trace| {
                let groups = wanted_chunks(trace, kind, window, &times, request).into_iter();
                groups.map(move |frames| (trace, frames))
            });
            let groups: Vec<(&Trace, Vec<&Frame>)> = groups.collect();
            for groups in groups.chunks(pieces_at_once()) {
                let chunks = groups.par_iter().flat_map_iter(|&(trace, ref frames)| {
                    let chunks = (frames.iter())
                        .filter_map(move |frame| trace.input.read_table(&self.name, frame, window));
                    chunks.map(move |chunk| (trace, chunk))
                });
                if self
                    .send(&chunks.collect::<Vec<_>>(), request, sink)?
                    .is_break()
                {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}
