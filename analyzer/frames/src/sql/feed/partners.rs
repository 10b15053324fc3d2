//! Finds the rows of one side of a join that can match each row of the other, without making a pair.
//!
//! Polars would join on the equalities first, and filter those pairs whole: a million kernels and a
//! million ranges of one thread make 10¹² of them. So it joins each row to a *group* of held rows
//! with its keys. Within a group the rows are in the order of what an inequality bounds from above,
//! which cuts off its end. The running maximum of what another bounds from below cuts off its start.
//! For `time BETWEEN start AND end` that leaves the matches alone, and the join tests what is left.

use std::ops::Range;

use polars_core::prelude::{
    Column, DataFrame, DataType, IdxCa, IdxSize, IntoColumn, PlSmallStr, PolarsResult,
};
use polars_lazy::prelude::{Expr, Operator};
use polars_ops::prelude::{DataFrameJoinOps, JoinArgs, JoinType, MaintainOrderJoin};

use super::groups::{groups_of, hashable, keys_of, members};
use crate::sql::plan::Plan;
use crate::sql::step::{Step, unflagged};
use crate::sql::typed::reads;

const GROUP: &str = "group";

/// What a condition compares: an expression of the left side, and one of the right.
type Link = [Step; 2];

/// The conditions of a join, by how they are used.
pub(super) struct Conditions {
    /// The equalities, each with whether two nulls are equal in it.
    keys: Vec<(Link, bool)>,
    /// For each side, an inequality in which it is the lesser.
    lesser: [Option<Link>; 2],
    /// All but the equalities.
    pub others: Vec<Expr>,
}

impl Conditions {
    pub(super) fn new(on: &[Expr], sides: &[Plan]) -> Self {
        let is_of = |expr: &Expr, side: usize| reads([expr]).is_subset(&sides[side].outputs);
        let oriented = |condition: &Expr| {
            let Expr::BinaryExpr { left, op, right } = condition else {
                return None;
            };
            let (left, right) = ((**left).clone(), (**right).clone());
            match () {
                _ if reads([&left]).is_empty() || reads([&right]).is_empty() => None,
                _ if is_of(&left, 0) && is_of(&right, 1) => Some(([left, right], *op)),
                _ if is_of(&left, 1) && is_of(&right, 0) => {
                    Some(([right, left], op.swap_operands()?))
                }
                _ => None,
            }
        };
        let (mut keys, mut lesser, mut others) = (Vec::new(), [Vec::new(), Vec::new()], Vec::new());
        for condition in on {
            match oriented(condition) {
                Some((link, op @ (Operator::Eq | Operator::EqValidity))) => {
                    keys.push((link.map(Step::new), op == Operator::EqValidity));
                    continue;
                }
                Some((link, Operator::Lt | Operator::LtEq)) => lesser[0].push(link),
                Some((link, Operator::Gt | Operator::GtEq)) => lesser[1].push(link),
                _ => {}
            }
            others.push(condition.clone());
        }
        // Two bounds of one value go before any others.
        let best = |side: usize| {
            let has_twin = |link: &&[Expr; 2]| {
                (lesser[1 - side].iter()).any(|other| other[0] == link[0] || other[1] == link[1])
            };
            let link = lesser[side].iter().find(has_twin).or(lesser[side].first());
            link.map(|link| link.clone().map(Step::new))
        };
        let lesser = [best(0), best(1)];
        Self {
            keys,
            lesser,
            others,
        }
    }

    /// Whether it matters which side is held.
    pub(super) fn are_of_intervals(&self) -> bool {
        self.lesser.iter().all(Option::is_some)
    }

    fn keys(&self, rows: &DataFrame, side: usize) -> PolarsResult<Vec<Column>> {
        let key = |(at, (link, _)): (usize, &(Link, bool))| {
            Ok(link[side].of_rows(rows)?.with_name(at.to_string().into()))
        };
        self.keys
            .iter()
            .enumerate()
            .map(key)
            .collect::<PolarsResult<_>>()
            .map(hashable)
    }

    /// Returns one side's values in the inequality whose lesser side is `lesser`, if they are numbers.
    /// Rounding keeps their order, and a null becomes what matches least.
    fn bound(
        &self,
        rows: &DataFrame,
        side: usize,
        lesser: usize,
    ) -> PolarsResult<Option<Vec<f64>>> {
        let Some(link) = &self.lesser[lesser] else {
            return Ok(None);
        };
        let values = link[side].of_rows(rows)?;
        if !values.dtype().is_primitive_numeric() {
            return Ok(None);
        }
        let null = f64::INFINITY * if side == lesser { 1.0 } else { -1.0 };
        let values = values.cast(&DataType::Float64)?;
        // NaN is greater than any number, and `min` makes it infinity.
        let place = |value: Option<f64>| value.map_or(null, |value| value.min(f64::INFINITY));
        Ok(Some(values.f64()?.iter().map(place).collect()))
    }
}

/// The side of a join that is held in memory.
pub(super) struct Partners<'a> {
    conditions: &'a Conditions,
    /// 0 for the left side, and 1 for the right.
    pub side: usize,
    pub rows: DataFrame,
    /// The numbers of the rows, a group after another.
    pub order: Vec<IdxSize>,
    /// Where each group begins in `order`, and the last ends.
    edges: Vec<usize>,
    /// The keys and the number of each group.
    groups: DataFrame,
    /// In `order`, the values that must be low enough, and the running maximum of those that must be
    /// high enough.
    lows: Vec<f64>,
    reaches: Vec<f64>,
}

impl<'a> Partners<'a> {
    pub(super) fn new(
        conditions: &'a Conditions,
        side: usize,
        rows: DataFrame,
    ) -> PolarsResult<Self> {
        let keys = conditions.keys(&rows, side)?;
        let groups = groups_of(&keys, rows.height())?;
        let (mut order, edges) = members(&groups);
        let numbers = IdxCa::from_vec(GROUP.into(), (0..groups.len() as IdxSize).collect());
        let columns = [keys_of(&keys, &groups)?, vec![numbers.into_column()]].concat();
        let mut groups =
            DataFrame::new(groups.len(), columns.into_iter().map(unflagged).collect())?;
        for (at, _) in (conditions.keys.iter().enumerate()).filter(|(_, key)| !key.1) {
            groups = groups.filter(&groups.columns()[at].is_not_null())?;
        }

        let lows = conditions.bound(&rows, side, side)?;
        let highs = conditions.bound(&rows, side, 1 - side)?;
        let mut reaches = Vec::new();
        for group in edges.windows(2) {
            let group = &mut order[group[0]..group[1]];
            if let Some(values) = lows.as_ref().or(highs.as_ref()) {
                group.sort_by(|&a, &b| values[a as usize].total_cmp(&values[b as usize]));
            }
            if let Some(highs) = &highs {
                reaches.extend(group.iter().scan(f64::NEG_INFINITY, |reach, &row| {
                    *reach = reach.max(highs[row as usize]);
                    Some(*reach)
                }));
            }
        }
        let in_order = |lows: Vec<f64>| order.iter().map(|&row| lows[row as usize]).collect();
        let lows = lows.map(in_order).unwrap_or_default();
        Ok(Self {
            conditions,
            side,
            rows,
            order,
            edges,
            groups,
            lows,
            reaches,
        })
    }

    /// Each search hashes the groups anew, so it should be for at least so many rows.
    pub(super) fn group_count(&self) -> usize {
        self.groups.height()
    }

    /// Returns the part of `order` in which each row of the other side may have partners.
    pub(super) fn search(&self, rows: &DataFrame) -> PolarsResult<Vec<Range<usize>>> {
        let (conditions, side) = (self.conditions, 1 - self.side);
        let group = |number: usize| self.edges[number]..self.edges[number + 1];
        let keys = conditions.keys(rows, side)?;
        let mut spans: Vec<_> = if keys.is_empty() {
            vec![group(0); rows.height()]
        } else {
            let names: Vec<PlSmallStr> = keys.iter().map(|key| key.name().clone()).collect();
            let args = JoinArgs {
                nulls_equal: true,
                maintain_order: MaintainOrderJoin::Left,
                ..JoinArgs::new(JoinType::Left)
            };
            let keys = DataFrame::new(rows.height(), keys.into_iter().map(unflagged).collect())?;
            let joined = keys.join(&self.groups, &names, &names, args, None)?;
            let numbers = joined.column(GROUP)?.idx()?.iter();
            (numbers.map(|number| number.map_or(0..0, |number| group(number as usize)))).collect()
        };
        let mosts = conditions.bound(rows, side, self.side)?.unwrap_or_default();
        for (span, most) in spans.iter_mut().zip(mosts) {
            span.end = span.start + self.lows[span.clone()].partition_point(|&low| low <= most);
        }
        let leasts = conditions.bound(rows, side, side)?.unwrap_or_default();
        for (span, least) in spans.iter_mut().zip(leasts) {
            span.start += self.reaches[span.clone()].partition_point(|&reach| reach < least);
        }
        Ok(spans)
    }
}
