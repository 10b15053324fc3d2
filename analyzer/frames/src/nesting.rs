//! Puts a part of a query into a query of its own.

use std::mem;

use sqlparser::ast::{Query, SetExpr, TableFactor};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;

/// Makes the body `SELECT * FROM (body)`. The order and the limit stay outside.
pub(crate) fn nest(query: &mut Query) {
    let mut outer = parse("SELECT * FROM (SELECT 0) AS nested").body;
    if let SetExpr::Select(select) = &mut *outer
        && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
    {
        mem::swap(&mut subquery.body, &mut query.body);
    }
    query.body = outer;
}

/// Makes it `(body)`.
pub(crate) fn bracket(body: &mut SetExpr) {
    let mut inner = Box::new(parse("SELECT 0"));
    mem::swap(&mut *inner.body, body);
    *body = SetExpr::Query(inner);
}

fn parse(template: &str) -> Query {
    *Parser::new(&GenericDialect)
        .try_with_sql(template)
        .and_then(|mut parser| parser.parse_query())
        .expect("a template is valid SQL")
}
