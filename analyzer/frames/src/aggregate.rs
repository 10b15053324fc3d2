//! Splits an aggregate into a state for each piece of a table, a merge of states, and a finish.
//!
//! Counts, sums, extremes, means, variances and distinct values have such a state. Medians and
//! quantiles do not, so a node that has one is left whole.

use polars_core::prelude::*;
use polars_lazy::prelude::{Expr, IntoLazy, LazyFrame, NULL, col, len, lit, when};
use polars_plan::plans::expr_ir::{ExprIR, OutputName};
use polars_plan::plans::{
    AExpr, IR, IRAggExpr, IRFunctionExpr, IRPlan, all_elementwise, is_elementwise,
    is_elementwise_rec, is_row_separable_rec, is_scalar_ae, node_to_expr,
};
use polars_plan::prelude::ProjectionOptions;
use polars_utils::arena::{Arena, Node};

use crate::plan::Fold;
use crate::step::{self, Step};

pub(crate) struct Split {
    pub fold: Fold,
    pub finish: Finish,
}

/// Makes the node's own result from the merged states.
pub(crate) struct Finish {
    /// Each aggregate's value, from its state.
    values: Vec<Expr>,
    /// The node's keys and expressions, with a column in place of each aggregate.
    outputs: Vec<ExprIR>,
    schema: SchemaRef,
    slice: Option<(i64, usize)>,
}

/// `None` unless `node` is an aggregate that can be split.
pub(crate) fn split(plan: &mut IRPlan, node: &IR) -> PolarsResult<Option<Split>> {
    let (input, keys, outputs, schema, slice) = match node {
        IR::GroupBy {
            input,
            keys,
            aggs,
            schema,
            options,
            apply: None,
            ..
        } if all_elementwise(keys, &plan.expr_arena) => {
            (input, &keys[..], aggs, schema, options.slice)
        }
        IR::Select {
            input,
            expr,
            schema,
            ..
        } => (input, &[][..], expr, schema, None),
        _ => return Ok(None),
    };
    let nodes = &plan.lp_arena;
    let input_schema = nodes.get(*input).schema(nodes).into_owned();
    let mut states = States {
        arena: &mut plan.expr_arena,
        input_schema: &input_schema,
        firsts: Vec::new(),
        merges: Vec::new(),
        values: Vec::new(),
    };
    let mut replaced = Vec::new();
    for key in keys {
        let name = key.output_name().clone();
        replaced.push(ExprIR::from_column_name(name, states.arena));
    }
    for output in outputs {
        let Some(node) = states.replace(output.node()) else {
            return Ok(None);
        };
        let name = OutputName::Alias(output.output_name().clone());
        replaced.push(ExprIR::new(node, name));
    }
    if keys.is_empty() && states.values.is_empty() {
        return Ok(None);
    }

    let aggregate = |rows: LazyFrame, keys: Vec<Expr>, states: Vec<Expr>| match keys.is_empty() {
        true => rows.select(states),
        false => rows.group_by_stable(keys).agg(states),
    };
    let own_keys = keys.iter().map(|key| key.to_expr(states.arena)).collect();
    let first = Step::build(&input_schema, |it| aggregate(it, own_keys, states.firsts))?;
    let state = first.run(DataFrame::empty_with_schema(&input_schema))?;
    let key_columns = keys
        .iter()
        .map(|it| col(it.output_name().clone()))
        .collect();
    let merge = Step::build(state.schema(), |it| {
        aggregate(it, key_columns, states.merges)
    })?;
    Ok(Some(Split {
        fold: Fold {
            first: Some(first),
            merge: Some(merge),
            limit: None,
        },
        finish: Finish {
            values: states.values,
            outputs: replaced,
            schema: schema.clone(),
            slice,
        },
    }))
}

impl Finish {
    pub(crate) fn apply(self, plan: &mut IRPlan, merged: DataFrame) -> PolarsResult<IR> {
        let merged = match self.slice {
            Some((offset, rows)) => merged.slice(offset, rows),
            None => merged,
        };
        let values = merged.lazy().with_columns(self.values).to_alp()?;
        Ok(IR::Select {
            input: plan.lp_arena.add(step::literal(step::execute(values)?)),
            expr: self.outputs,
            schema: self.schema,
            options: ProjectionOptions::default(),
        })
    }
}

struct States<'a> {
    arena: &'a mut Arena<AExpr>,
    input_schema: &'a Schema,
    /// Each column of the state, from rows.
    firsts: Vec<Expr>,
    /// Each column of the state, from several states.
    merges: Vec<Expr>,
    values: Vec<Expr>,
}

impl States<'_> {
    /// A copy of an expression with a column for each aggregate, if all of them can be split.
    fn replace(&mut self, node: Node) -> Option<Node> {
        let expression = self.arena.get(node).clone();
        let value = match &expression {
            AExpr::Len => self.count(len()),
            AExpr::Agg(aggregate) => self.value_of(aggregate)?,
            AExpr::Function {
                input,
                function: IRFunctionExpr::NullCount,
                ..
            } => self.count(self.rows(input[0].node())?.null_count()),
            AExpr::Column(_) | AExpr::Eval { .. } | AExpr::StructEval { .. } => return None,
            other if is_elementwise(&mut Default::default(), other, self.arena) => {
                let mut inputs = Vec::new();
                other.inputs(&mut inputs);
                // `inputs` gives the condition first, and `replace_inputs` takes it last.
                if matches!(other, AExpr::Ternary { .. }) {
                    inputs.rotate_left(1);
                }
                let inputs = inputs.into_iter().map(|input| self.replace(input));
                let inputs = inputs.collect::<Option<Vec<_>>>()?;
                return Some(self.arena.add(expression.replace_inputs(&inputs)));
            }
            _ => return None,
        };
        let name = PlSmallStr::from(format!("\0value {}", self.values.len()));
        self.values.push(value.alias(name.clone()));
        Some(self.arena.add(AExpr::Column(name)))
    }

    /// An aggregate's argument, if it is the same whether it sees all rows at once or not.
    fn rows(&self, node: Node) -> Option<Expr> {
        let is_constant = is_scalar_ae(node, self.arena);
        (is_row_separable_rec(node, self.arena) && !is_constant)
            .then(|| node_to_expr(node, self.arena))
    }

    fn type_of(&self, node: Node) -> Option<DataType> {
        let argument = ExprIR::new(node, OutputName::Alias(PlSmallStr::EMPTY));
        argument.dtype(self.input_schema, self.arena).ok().cloned()
    }

    /// Adds a column to the state, unless it has it, and returns that column.
    fn state(&mut self, first: Expr, merge: impl FnOnce(Expr) -> Expr) -> Expr {
        let name = |index: usize| PlSmallStr::from(format!("\0state {index}"));
        let mut firsts = self.firsts.iter();
        let known = firsts.position(|it| matches!(it, Expr::Alias(it, _) if **it == first));
        let index = known.unwrap_or(self.firsts.len());
        if known.is_none() {
            self.firsts.push(first.alias(name(index)));
            self.merges.push(merge(col(name(index))).alias(name(index)));
        }
        col(name(index))
    }

    /// Polars counts in 32 bits, which is enough for a piece but not for a table.
    fn count(&mut self, count: Expr) -> Expr {
        self.state(count.cast(DataType::Int64), Expr::sum)
    }

    fn value_of(&mut self, aggregate: &IRAggExpr) -> Option<Expr> {
        Some(match *aggregate {
            IRAggExpr::Count {
                input,
                include_nulls: true,
            } => self.count(self.rows(input)?.len()),
            IRAggExpr::Count { input, .. } => self.count(self.rows(input)?.count()),
            IRAggExpr::Sum(input) if self.type_of(input)?.is_bool() => {
                self.count(self.rows(input)?.sum())
            }
            IRAggExpr::Sum(input) => self.state(self.rows(input)?.sum(), Expr::sum),
            IRAggExpr::Min { input, .. } => self.state(self.rows(input)?.min(), Expr::min),
            IRAggExpr::Max { input, .. } => self.state(self.rows(input)?.max(), Expr::max),
            // With a FILTER, a piece may have no first value, which would read as a null one.
            IRAggExpr::First(input) if is_elementwise_rec(input, self.arena) => {
                self.state(self.rows(input)?.first(), Expr::first)
            }
            IRAggExpr::Last(input) if is_elementwise_rec(input, self.arena) => {
                self.state(self.rows(input)?.last(), Expr::last)
            }
            IRAggExpr::NUnique(input) => {
                let set = |values: Expr| values.unique().implode(false);
                let options = ExplodeOptions {
                    empty_as_null: false,
                    keep_nulls: false,
                };
                let sets = self.state(set(self.rows(input)?), |it| set(it.explode(options)));
                sets.list().len()
            }
            IRAggExpr::Mean(input) => {
                let (_, count, sum) = self.moments(input)?;
                when_over(&count, 0, sum / count.clone())
            }
            IRAggExpr::Var(input, lost) => self.variance(input, lost)?,
            IRAggExpr::Std(input, lost) => self.variance(input, lost)?.sqrt(),
            _ => return None,
        })
    }

    /// The argument as floats, and the states of its count and its sum.
    fn moments(&mut self, input: Node) -> Option<(Expr, Expr, Expr)> {
        let of = self.type_of(input)?;
        let values = self.rows(input)?;
        (of.is_integer() || of.is_bool() || of == DataType::Float64).then(|| {
            let count = self.count(values.clone().count());
            let values = values.cast(DataType::Float64);
            (values.clone(), count, self.state(values.sum(), Expr::sum))
        })
    }

    /// The state is the sum of squared distances from the mean, merged by Chan's formula. A sum of
    /// plain squares would lose the spread of large numbers, such as times.
    fn variance(&mut self, input: Node, lost_degrees: u8) -> Option<Expr> {
        let (values, count, sum) = self.moments(input)?;
        let first = values.clone().var(0) * values.count().cast(DataType::Float64);
        let squares = self.state(first, |squares| {
            let mean_of_all = sum.clone().sum() / count.clone().sum();
            let shift = sum / count.clone() - mean_of_all;
            let moved = squares + shift.clone() * shift * count.clone();
            when_over(&count, 0, moved).sum()
        });
        let degrees = count.clone() - lit(i64::from(lost_degrees));
        Some(when_over(&count, lost_degrees, squares / degrees))
    }
}

fn when_over(count: &Expr, least: u8, value: Expr) -> Expr {
    when(count.clone().gt(lit(i64::from(least))))
        .then(value)
        .otherwise(lit(NULL))
}
