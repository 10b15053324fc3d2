//! From the text of a query to its answer, or to an error that says what would be right.

use std::io::Write;

use anyhow::{Result, anyhow, ensure};
use polars_core::prelude::{AnyValue, DataFrame, PolarsError, PolarsResult};
use polars_plan::plans::IRPlan;
use polars_sql::SQLContext;

use crate::plan::{self, Runner};
use crate::{Cell, FileFormat, Schema, Source, batch, dialect, file};

/// The parser's trees and polars' plans are walked by recursion.
const STACK_BYTES: usize = 256 << 20;

/// A query that names only what its tables have.
pub struct Query {
    plan: IRPlan,
    tables: Vec<Schema>,
}

pub struct Answer(DataFrame);

impl Query {
    pub const MAX_BYTES: usize = 1 << 20;

    pub fn new(sql: &str, tables: Vec<Schema>) -> Result<Self> {
        ensure!(
            sql.len() <= Self::MAX_BYTES,
            "the query is over the limit of {} bytes",
            Self::MAX_BYTES
        );
        let plan = guarded(|| {
            let (statement, named) = dialect::translate(sql)?;
            optimize(&statement, &tables).map_err(|error| explain(&error, &tables, &named))
        })?;
        Ok(Self { plan, tables })
    }

    pub fn run(self, source: &dyn Source) -> Result<Answer> {
        let Self { plan, tables } = self;
        let runner = Runner {
            plan,
            tables: &tables,
            source,
        };
        let answer = guarded(|| runner.run());
        answer.map(Answer).map_err(|error| match error.downcast() {
            Ok(error) => explain(&error, &tables, &[]),
            Err(error) => error,
        })
    }
}

impl Answer {
    /// Each column's name, and whether it has any value.
    pub fn columns(&self) -> Vec<(&str, bool)> {
        let columns = self.0.columns().iter();
        columns
            .map(|it| (it.name().as_str(), it.null_count() < it.len()))
            .collect()
    }

    pub fn row_count(&self) -> usize {
        self.0.height()
    }

    pub fn rows(&self) -> Box<dyn Iterator<Item = Vec<Cell>> + '_> {
        // Finding a row takes a search of the chunks, so each slice is made one chunk.
        const SLICE_ROWS: usize = 1 << 12;
        let starts = (0..self.0.height()).step_by(SLICE_ROWS);
        Box::new(starts.flat_map(|start| {
            let mut slice = self.0.slice(start as i64, SLICE_ROWS);
            slice.rechunk_mut();
            (0..slice.height()).map(move |row| {
                let values = slice.columns().iter().map(|column| column.get(row));
                let values = values.map(|value| value.unwrap_or(AnyValue::Null));
                values.map(batch::cell).collect()
            })
        }))
    }

    pub fn write(self, format: FileFormat, out: &mut dyn Write) -> Result<()> {
        file::write_whole(self.0, format, out)
    }
}

/// Runs `work` on a deep stack. Polars panics at some of the SQL that it does not support.
fn guarded<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
        let outcome = builder.spawn_scoped(scope, work)?.join();
        outcome.map_err(|_| anyhow!("polars cannot run this query; try writing it another way"))?
    })
}

fn optimize(statement: &str, tables: &[Schema]) -> PolarsResult<IRPlan> {
    let mut context = SQLContext::new();
    for (index, table) in tables.iter().enumerate() {
        context.register(table.name, plan::placeholder(index, table)?);
    }
    context.execute(statement)?.to_alp_optimized()
}

/// The cause without polars' listing of its plan, and the right names if one was wrong.
fn explain(error: &PolarsError, tables: &[Schema], named: &[String]) -> anyhow::Error {
    let cause = match error {
        PolarsError::Context { error, .. } | PolarsError::ExprContext { error, .. } => {
            return explain(error, tables, named);
        }
        other => other.to_string(),
    };
    let cause = cause.lines().next().unwrap_or_default();
    let cause = cause.split("; valid columns").next().unwrap_or_default();
    if let Some(rest) = cause.strip_prefix("relation '") {
        let name = rest.trim_end_matches("' was not found");
        let names: Vec<_> = tables.iter().map(|table| table.name).collect();
        return anyhow!("there is no table {name}; there are {}", names.join(", "));
    }
    let is_about_a_column = cause.contains("column named")
        || matches!(
            error,
            PolarsError::ColumnNotFound(_) | PolarsError::SchemaFieldNotFound(_)
        );
    let mut message = format!("the query cannot run: {cause}");
    let in_query = (tables.iter()).filter(|table| named.iter().any(|name| name == table.name));
    for table in in_query.filter(|_| is_about_a_column) {
        let names: Vec<_> = table.fields.iter().map(|field| field.name).collect();
        message += &format!("; {} has {}", table.name, names.join(", "));
    }
    anyhow!(message)
}
