//! Calls of functions, aggregates and window functions, with their clauses.

use anyhow::{Context, Result, anyhow, bail, ensure};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, NullTreatment};

use super::from::plain_name;
use super::windows::WINDOW_FUNCTIONS;
use super::{Binder, Origin, refuse_any};
use crate::sql::functions::{self, AGGREGATES, Reduction, Usage, condition, find};
use crate::sql::typed::{Slot, Typed};
use crate::sql::{excerpt, unsupported};

/// A call, with its syntax checked and nothing bound yet.
struct Call<'a> {
    name: String,
    args: Vec<&'a ast::Expr>,
    is_distinct: bool,
    order: &'a [ast::OrderByExpr],
    within_group: &'a [ast::OrderByExpr],
    filter: Option<&'a ast::Expr>,
    nulls: Option<NullTreatment>,
    over: Option<&'a ast::WindowType>,
}

impl<'a> Call<'a> {
    fn new(function: &'a ast::Function) -> Result<Self> {
        let ast::Function {
            name,
            uses_odbc_syntax,
            parameters,
            args,
            filter,
            null_treatment,
            over,
            within_group,
        } = function;
        let name = plain_name(name)?.to_lowercase();
        let (ast::FunctionArguments::List(list), ast::FunctionArguments::None, false) =
            (args, parameters, uses_odbc_syntax)
        else {
            return Err(unsupported(function, "SHOW FUNCTIONS lists the functions"));
        };
        let ast::FunctionArgumentList {
            duplicate_treatment,
            args,
            clauses,
        } = list;
        let is_distinct = *duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        let args = match args[..] {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name == "count" => Vec::new(),
            _ => args.iter().map(plain_argument).collect::<Result<_>>()?,
        };
        ensure!(
            !is_distinct || !args.is_empty(),
            "DISTINCT in {name} needs a column"
        );
        let (mut order, nulls) = (&[][..], *null_treatment);
        for clause in clauses {
            match clause {
                FunctionArgumentClause::OrderBy(keys) => order = keys,
                other => return Err(unsupported(format!("{other} in {name}"), "leave it out")),
            }
        }
        let (filter, over) = (filter.as_deref(), over.as_ref());
        Ok(Self {
            name,
            args,
            is_distinct,
            order,
            within_group,
            filter,
            nulls,
            over,
        })
    }

    /// Returns an aggregate's arguments with that of `WITHIN GROUP` first, and whether that has `DESC`.
    fn inputs(&self) -> Result<(Vec<&'a ast::Expr>, bool)> {
        let name = &self.name;
        match (self.within_group, name.starts_with("percentile_")) {
            ([], false) => Ok((self.args.clone(), false)),
            ([], true) => {
                bail!("{name} needs WITHIN GROUP (ORDER BY …); or use quantile_cont(x, 0.5)")
            }
            (
                [
                    ast::OrderByExpr {
                        expr,
                        options,
                        with_fill: None,
                    },
                ],
                true,
            ) => Ok((
                [&[expr], &self.args[..]].concat(),
                options.asc == Some(false),
            )),
            _ => Err(unsupported(
                format!("this WITHIN GROUP after {name}"),
                "put ORDER BY inside the call",
            )),
        }
    }

    /// Refuses the clauses that only an aggregate takes.
    fn check_is_plain(&self) -> Result<()> {
        let clause = |clause: &str| format!("{clause} in {}", self.name);
        refuse_any(&[
            (self.is_distinct, &clause("DISTINCT")),
            (
                !self.order.is_empty() || !self.within_group.is_empty(),
                &clause("ORDER BY"),
            ),
            (self.filter.is_some(), &clause("FILTER")),
        ])
    }
}

fn plain_argument(arg: &FunctionArg) -> Result<&ast::Expr> {
    match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        other => Err(unsupported(
            format!("the argument {other}"),
            "give a column or an expression",
        )),
    }
}

impl<'a> Binder<'a> {
    pub(super) fn function(&mut self, function: &'a ast::Function) -> Result<Typed> {
        let call = Call::new(function)?;
        let (name, text) = (&*call.name, excerpt(function));
        let within = |cause| anyhow!("in {name}, {cause}");
        if let Some(make) = find(WINDOW_FUNCTIONS, name, call.args.len())? {
            call.check_is_plain()?;
            let over = call
                .over
                .with_context(|| format!("{name} needs OVER (…) after it"))?;
            let args = self.operands(call.args)?;
            let mut over = self.over(over, text)?;
            over.skips_nulls = call.nulls == Some(NullTreatment::IgnoreNulls);
            return make(&mut over, args).map_err(within);
        }
        refuse_any(&[(
            call.nulls.is_some(),
            &format!("IGNORE or RESPECT NULLS in {name}"),
        )])?;
        let arguments = call.args.len() + usize::from(!call.within_group.is_empty());
        let Some(make) = find(AGGREGATES, name, arguments)? else {
            // An unknown function is worth more to hear of than its odd arguments.
            ensure!(
                functions::scalar_names().any(|known| known == name),
                functions::unknown_function(name)
            );
            call.check_is_plain()?;
            refuse_any(&[(call.over.is_some(), &format!("OVER after {name}"))])?;
            return functions::call(name, self.operands(call.args)?);
        };

        let having_keys = self.level().having_keys.take();
        let (args, from_the_top) = call.inputs()?;
        let args = self.operands(args)?;
        let order = self.keys(call.order, Self::operand)?;
        let filter = call
            .filter
            .map(|filter| condition(self.operand(filter)?))
            .transpose()?;
        self.level().having_keys = having_keys;
        let exprs = Vec::from_iter(args.iter().map(|arg| arg.expr.clone()));
        ensure!(
            !call.is_distinct || order.iter().all(|(key, _)| exprs.contains(key)),
            "with DISTINCT, {name} can only be ordered by its argument"
        );
        let (is_distinct, is_window) = (call.is_distinct, call.over.is_some());
        let aggregate = |define: &mut dyn FnMut(Reduction) -> Slot| {
            let mut usage = Usage {
                is_distinct,
                is_window,
                filter,
                order: order.clone(),
                from_the_top,
                define,
            };
            make(&mut usage, args).map_err(within)
        };
        if let Some(over) = call.over {
            let mut over = self.over(over, text)?;
            return aggregate(&mut |reduction| over.define(over.frame, reduction));
        }
        // SQL makes such an aggregate one of the outer query.
        ensure!(
            !self.level().reads_only_outer(&exprs),
            unsupported(
                "an aggregate of only an outer query's columns",
                "compute it in a WITH query"
            )
        );
        aggregate(&mut |reduction| {
            let mut known = self.level().reductions.iter();
            let known = known
                .find(|(_, known)| known.is_same(&reduction))
                .map(|known| known.0);
            known.unwrap_or_else(|| {
                let slot = self.slot(Origin::Aggregate(text.clone()));
                self.level().reductions.push((slot, reduction));
                slot
            })
        })
    }
}
