//! Makes two queries of one that orders or windows its groups: one groups, and one does the rest.
//!
//! Polars refuses an aggregate in `ORDER BY`. A window beside `GROUP BY` it computes within each
//! group, where SQL has it run over the groups.

use std::mem;
use std::ops::ControlFlow;

use sqlparser::ast::{
    Expr, GroupByExpr, Ident, Query, SelectItem, SetExpr, Value, Visit, VisitMut, VisitorMut,
    visit_expressions,
};

use crate::nesting;

const AGGREGATES: &str = "array_agg avg corr count covar covar_pop covar_samp first group_concat \
    last listagg max median min quantile_cont quantile_disc stddev stddev_samp stdev stdev_samp \
    string_agg sum total var var_samp variance";

/// Each item of the projection must have a name already, or the query stays as it is.
pub(crate) fn split(query: &mut Query) {
    let SetExpr::Select(select) = &mut *query.body else {
        return;
    };
    let keys = match &select.group_by {
        GroupByExpr::Expressions(keys, _) if keys.is_empty() => return,
        GroupByExpr::Expressions(keys, _) => keys.clone(),
        GroupByExpr::All(_) => Vec::new(),
    };
    if !has(&select.projection, is_window) && !has(&query.order_by, is_aggregate) {
        return;
    }
    let Some(items) = select
        .projection
        .iter()
        .map(named)
        .collect::<Option<Vec<_>>>()
    else {
        return;
    };

    // A window leaves a gap, since `GROUP BY` may go by position.
    let columns = items
        .iter()
        .enumerate()
        .map(|(at, (expr, name))| match has(expr, is_window) {
            true => (Expr::value(Value::Null), hidden(at)),
            false => (expr.clone(), name.clone()),
        });
    let mut groups = Groups {
        columns: columns.collect(),
        keys,
        subqueries: 0,
    };
    let mut projection: Vec<_> = (items.into_iter())
        .map(|(expr, alias)| match has(&expr, is_window) {
            true => SelectItem::ExprWithAlias { expr, alias },
            false => SelectItem::UnnamedExpr(Expr::Identifier(alias)),
        })
        .collect();
    let (distinct, mut qualify) = (select.distinct.take(), select.qualify.take());
    let mut windows = mem::take(&mut select.named_window);
    let _ = VisitMut::visit(&mut projection, &mut groups);
    let _ = VisitMut::visit(&mut windows, &mut groups);
    let _ = VisitMut::visit(&mut qualify, &mut groups);
    let _ = VisitMut::visit(&mut query.order_by, &mut groups);
    select.projection = (groups.columns.into_iter())
        .map(|(expr, alias)| SelectItem::ExprWithAlias { expr, alias })
        .collect();

    nesting::nest(query);
    if let SetExpr::Select(outer) = &mut *query.body {
        (outer.projection, outer.distinct) = (projection, distinct);
        (outer.named_window, outer.qualify) = (windows, qualify);
    }
}

/// Moves what must be computed while grouping into the subquery's columns.
struct Groups {
    columns: Vec<(Expr, Ident)>,
    keys: Vec<Expr>,
    /// How many other queries the visit is inside of. Their aggregates are their own.
    subqueries: usize,
}

impl VisitorMut for Groups {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        let stays = match &*expr {
            Expr::Value(_) => true,
            Expr::Identifier(name) => self.columns.iter().any(|it| it.1.value == name.value),
            _ => false,
        };
        if stays || self.subqueries > 0 {
            return ControlFlow::Continue(());
        }
        if let Some((_, name)) = self.columns.iter().find(|it| it.0 == *expr) {
            *expr = Expr::Identifier(name.clone());
        } else if is_aggregate(expr) || self.keys.contains(expr) {
            let name = hidden(self.columns.len());
            let moved = mem::replace(expr, Expr::Identifier(name.clone()));
            self.columns.push((moved, name));
        }
        ControlFlow::Continue(())
    }
}

fn named(item: &SelectItem) -> Option<(Expr, Ident)> {
    let (expr, name) = match item {
        SelectItem::ExprWithAlias { expr, alias } => (expr, alias),
        SelectItem::UnnamedExpr(expr @ Expr::Identifier(name)) => (expr, name),
        SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(path)) => (expr, path.last()?),
        _ => return None,
    };
    Some((expr.clone(), name.clone()))
}

fn hidden(position: usize) -> Ident {
    Ident::with_quote('"', format!("column {position} of the groups"))
}

fn has(tree: &impl Visit, is_wanted: fn(&Expr) -> bool) -> bool {
    let look = |expr: &Expr| match is_wanted(expr) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    visit_expressions(tree, look).is_break()
}

fn is_window(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if call.over.is_some())
}

fn is_aggregate(expr: &Expr) -> bool {
    let Expr::Function(call) = expr else {
        return false;
    };
    let name = call.name.to_string().to_lowercase();
    call.over.is_none() && AGGREGATES.split(' ').any(|it| it == name)
}
