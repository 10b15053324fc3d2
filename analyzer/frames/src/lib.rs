//! SQL, Parquet and Arrow over tables that arrive a batch at a time.
//!
//! No type of polars, and nothing generic, crosses this interface, so code that uses it compiles
//! as quickly as any other. Nothing here knows what a trace is.

mod batch;
mod file;
mod sql;

use std::ops::{ControlFlow, RangeInclusive};

use anyhow::Result;

pub use batch::{Batch, Cell, Column, Field, Type};
pub use file::{FileFormat, TableFile};
pub use sql::{Answer, Query};

/// A table's name and columns.
#[derive(Clone, Debug)]
pub struct Schema {
    pub name: &'static str,
    pub fields: Vec<Field>,
}

/// What a reader needs of a table.
#[derive(Clone, Debug)]
pub struct Request {
    /// An index into the schemas.
    pub table: usize,
    /// Indices into the table's fields, in the order in which batches must have them.
    pub columns: Vec<usize>,
    /// Rows with a value outside its column's range, or with none, may be left out.
    pub bounds: Vec<(&'static str, RangeInclusive<i64>)>,
}

/// Some rows that have not been read yet. Pieces are read in parallel.
pub type Piece<'a> = Box<dyn FnOnce() -> Vec<Batch> + Send + 'a>;

/// Takes the next pieces of a table, and says whether it wants more.
pub type Sink<'a> = dyn FnMut(Vec<Piece>) -> Result<ControlFlow<()>> + 'a;

pub trait Source: Sync {
    /// Hands on a table's rows in order, a few pieces for each core at a time.
    fn scan(&self, request: &Request, sink: &mut Sink) -> Result<()>;
}
