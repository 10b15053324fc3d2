//! Rewrites a query, so that polars answers it as a database would.

use std::ops::ControlFlow;

use anyhow::{Result, anyhow, bail, ensure};
use sqlparser::ast::{
    self, CastKind, DataType, Expr, Ident, SelectItem, SetExpr, SetOperator, Statement, Value,
    ValueWithSpan, VisitMut, VisitorMut,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError, ParserOptions};

use crate::{grouped, nesting};

/// Of operators and calls within each other: the time to plan them grows with its cube. The parser
/// also stops at 50 brackets or subqueries.
const MAX_DEPTH: usize = 200;

/// The statement as polars should get it, and the names of the tables in it.
pub(crate) fn translate(sql: &str) -> Result<(String, Vec<String>)> {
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

#[derive(Default)]
struct Rewriter {
    depth: usize,
    tables: Vec<String>,
}

impl VisitorMut for Rewriter {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<()> {
        match &mut *query.body {
            SetExpr::Select(select) => {
                select.projection.iter_mut().for_each(name_by_text);
                grouped::split(query);
            }
            // Polars would order each side too, by names that only the first one has.
            SetExpr::SetOperation { .. } if query.order_by.is_some() => nesting::nest(query),
            SetExpr::SetOperation { left, right, .. } => bracket_sides(vec![left, right]),
            _ => {}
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

/// Makes each side a query of its own. Polars takes an `EXCEPT` for an `INTERSECT` unless it is
/// the last operation of its query.
fn bracket_sides(mut sides: Vec<&mut SetExpr>) {
    while let Some(side) = sides.pop() {
        match side {
            SetExpr::SetOperation {
                op: SetOperator::Union,
                left,
                right,
                ..
            } => sides.extend([&mut **left, right]),
            _ => nesting::bracket(side),
        }
    }
}

/// Polars would name both `min(x)` and `max(x)` `x`, and refuse the two together.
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
