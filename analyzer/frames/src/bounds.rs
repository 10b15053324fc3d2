//! The range of a column that filters can let through, so that a source can skip the rest.

use std::ops::RangeInclusive;

use polars_core::prelude::{DataFrame, DataType};
use polars_lazy::prelude::{IntoLazy, Operator};
use polars_plan::plans::{AExpr, is_scalar_ae, node_to_expr};
use polars_utils::arena::{Arena, Node};

use crate::{Field, Type, step};

const ALL: RangeInclusive<i64> = i64::MIN..=i64::MAX;

/// A range for each integer column that the filters, taken together, bound.
pub(crate) fn of(
    filters: &[Node],
    fields: &[Field],
    arena: &Arena<AExpr>,
) -> Vec<(&'static str, RangeInclusive<i64>)> {
    let integers = fields.iter().filter(|field| field.of == Type::Int);
    let bounded = integers.filter_map(|field| {
        let ranges = filters.iter().map(|&it| passing(it, field.name, arena));
        let range = ranges.fold(ALL, intersection);
        (range != ALL).then_some((field.name, range))
    });
    bounded.collect()
}

fn intersection(a: RangeInclusive<i64>, b: RangeInclusive<i64>) -> RangeInclusive<i64> {
    *a.start().max(b.start())..=*a.end().min(b.end())
}

/// It may be too wide, but is never too narrow.
fn passing(filter: Node, column: &str, arena: &Arena<AExpr>) -> RangeInclusive<i64> {
    let &AExpr::BinaryExpr { left, op, right } = arena.get(filter) else {
        return ALL;
    };
    let sides = || [left, right].map(|side| passing(side, column, arena));
    match op {
        Operator::And | Operator::LogicalAnd => {
            let [a, b] = sides();
            intersection(a, b)
        }
        Operator::Or | Operator::LogicalOr => {
            let [a, b] = sides();
            *a.start().min(b.start())..=*a.end().max(b.end())
        }
        _ => compared(left, op, right, column, arena).unwrap_or(ALL),
    }
}

fn compared(
    left: Node,
    op: Operator,
    right: Node,
    column: &str,
    arena: &Arena<AExpr>,
) -> Option<RangeInclusive<i64>> {
    let (other, is_on_the_left) = match [left, right].map(|it| is_column(it, column, arena)) {
        [true, false] => (right, true),
        [false, true] => (left, false),
        _ => return None,
    };
    // Either side may have been rounded to a float.
    let value = constant(other, arena)?;
    let (low, high) = (value.next_down().ceil(), value.next_up().floor());
    let (low, high) = (low as i64, high as i64);
    match (op, is_on_the_left) {
        (Operator::Eq, _) => Some(low..=high),
        (Operator::Gt | Operator::GtEq, true) | (Operator::Lt | Operator::LtEq, false) => {
            Some(low..=i64::MAX)
        }
        (Operator::Lt | Operator::LtEq, true) | (Operator::Gt | Operator::GtEq, false) => {
            Some(i64::MIN..=high)
        }
        _ => None,
    }
}

fn is_column(node: Node, column: &str, arena: &Arena<AExpr>) -> bool {
    match arena.get(node) {
        AExpr::Column(name) => name == column,
        AExpr::Cast {
            expr,
            dtype: DataType::Float64 | DataType::Int64 | DataType::Int128,
            ..
        } => is_column(*expr, column, arena),
        _ => false,
    }
}

/// Filters here treat each row alone, so what is scalar in them refers to no column.
fn constant(node: Node, arena: &Arena<AExpr>) -> Option<f64> {
    if !is_scalar_ae(node, arena) {
        return None;
    }
    let value = node_to_expr(node, arena).cast(DataType::Float64);
    let plan = DataFrame::empty().lazy().select([value]).to_alp().ok()?;
    let value = step::execute(plan).ok()?[0].f64().ok()?.get(0)?;
    value.is_finite().then_some(value)
}
