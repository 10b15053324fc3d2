//! From the text of a query to its answer, or to an error that says what would be right.

use std::io::Write;
use std::ops::ControlFlow;

use anyhow::{Result, anyhow, bail, ensure};
use polars_core::prelude::{AnyValue, DataFrame, PolarsError, PolarsResult};
use polars_plan::plans::IRPlan;
use polars_sql::SQLContext;
use sqlparser::ast::{
    self, CastKind, DataType, Expr, Ident, SelectItem, SetExpr, Statement, Value, ValueWithSpan,
    VisitMut, VisitorMut,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError, ParserOptions};

use crate::plan::{self, Runner};
use crate::{Cell, FileFormat, Schema, Source, batch, file};

/// Of operators and calls within each other. The parser also stops at 50 brackets or subqueries.
const MAX_DEPTH: usize = 1000;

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
            let (statement, named) = parse(sql)?;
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

/// The statement as polars should get it, and the names of the tables in it.
fn parse(sql: &str) -> Result<(String, Vec<String>)> {
    let options = ParserOptions::new()
        .with_trailing_commas(true)
        .with_unescape(false);
    let parser = Parser::new(&GenericDialect).with_options(options);
    let parsed = (parser.try_with_sql(sql)).and_then(|mut parser| parser.parse_statements());
    let mut statements = parsed.map_err(|error| match error {
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => {
            anyhow!("the query is not valid SQL: {cause}")
        }
        ParserError::RecursionLimitExceeded => {
            anyhow!("the query nests brackets or subqueries over the limit of 50")
        }
    })?;
    let [statement] = &mut statements[..] else {
        bail!("give one SQL statement; this text has {}", statements.len());
    };
    match statement {
        Statement::Query(_) | Statement::Explain { .. } | Statement::ShowTables { .. } => {}
        _ => bail!("the tables can only be read: use SELECT, EXPLAIN or SHOW TABLES"),
    }
    let mut visitor = Rewriter::default();
    ensure!(
        statement.visit(&mut visitor).is_continue(),
        "the query nests operators over the limit of {MAX_DEPTH}; `IN (…)` takes a longer list"
    );
    Ok((statement.to_string(), visitor.tables))
}

/// Makes polars' SQL behave as that of databases does.
#[derive(Default)]
struct Rewriter {
    depth: usize,
    tables: Vec<String>,
}

impl VisitorMut for Rewriter {
    type Break = ();

    /// Polars would name both `min(x)` and `max(x)` `x`, and refuse the two together.
    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<()> {
        let mut bodies = vec![&mut *query.body];
        while let Some(body) = bodies.pop() {
            match body {
                SetExpr::SetOperation { left, right, .. } => bodies.extend([&mut **left, right]),
                SetExpr::Select(select) => select.projection.iter_mut().for_each(name_by_text),
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, table: &mut ast::ObjectName) -> ControlFlow<()> {
        let parts = table.0.iter().filter_map(|part| part.as_ident());
        self.tables.extend(parts.map(|part| part.value.clone()));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<()> {
        self.depth += 1;
        match self.depth > MAX_DEPTH {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    /// Polars takes a number with no point, such as `1e9`, for an integer, and fails to read it.
    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<()> {
        if let Value::Number(number, _) = &mut value.value
            && let Some(exponent) = number.find(['e', 'E'])
            && !number.contains('.')
        {
            number.insert_str(exponent, ".0");
        }
        ControlFlow::Continue(())
    }

    /// Polars counts in unsigned 32 bits, in which products and differences wrap.
    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<()> {
        self.depth -= 1;
        if ["count", "rank", "dense_rank", "row_number"]
            .iter()
            .any(|name| is_call_of(expression, name))
        {
            *expression = Expr::Cast {
                kind: CastKind::Cast,
                expr: Box::new(expression.clone()),
                data_type: DataType::BigInt(None),
                array: false,
                format: None,
            };
        }
        ControlFlow::Continue(())
    }
}

fn is_call_of(expression: &Expr, name: &str) -> bool {
    matches!(expression, Expr::Function(it) if it.name.to_string().eq_ignore_ascii_case(name))
}

fn name_by_text(item: &mut SelectItem) {
    if let SelectItem::UnnamedExpr(expr) = item
        && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        && !is_call_of(expr, "columns")
    {
        let alias = Ident::with_quote('"', expr.to_string().replace('"', ""));
        let expr = expr.clone();
        *item = SelectItem::ExprWithAlias { expr, alias };
    }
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
