//! A part of a plan that is made once, and run on many dataframes.

use polars_core::prelude::*;
use polars_expr::state::ExecutionState;
use polars_lazy::prelude::{IntoLazy, LazyFrame};
use polars_mem_engine::create_physical_plan;
use polars_plan::plans::{ArenaLpIter, IR, IRPlan};
use polars_utils::arena::Node;

pub(crate) struct Step {
    plan: IRPlan,
    /// Where the dataframe goes in.
    leaf: Node,
}

impl Step {
    /// What lies between `leaf` and `top` in `plan`.
    pub(crate) fn between(plan: &IRPlan, leaf: Node, top: Node) -> Self {
        let plan = IRPlan::new(top, plan.lp_arena.clone(), plan.expr_arena.clone());
        Self { plan, leaf }
    }

    /// One node with a single input, whose expressions are those of `plan`.
    pub(crate) fn of_node(plan: &IRPlan, node: IR) -> Self {
        let mut step = Self::between(plan, node.get_inputs()[0], plan.lp_top);
        step.plan.lp_top = step.plan.lp_arena.add(node);
        step
    }

    /// What `build` does to a dataframe with `schema`.
    pub(crate) fn build(
        schema: &Schema,
        build: impl FnOnce(LazyFrame) -> LazyFrame,
    ) -> PolarsResult<Self> {
        let plan = build(DataFrame::empty_with_schema(schema).lazy()).to_alp()?;
        let leaf = (plan.lp_arena.iter(plan.lp_top))
            .find_map(|(node, ir)| matches!(ir, IR::DataFrameScan { .. }).then_some(node));
        let leaf = leaf.ok_or_else(|| polars_err!(ComputeError: "a step has no input"))?;
        Ok(Self { plan, leaf })
    }

    pub(crate) fn run(&self, input: DataFrame) -> PolarsResult<DataFrame> {
        let (nodes, expressions) = (self.plan.lp_arena.clone(), self.plan.expr_arena.clone());
        let mut plan = IRPlan::new(self.plan.lp_top, nodes, expressions);
        plan.lp_arena.replace(self.leaf, literal(input));
        execute(plan)
    }
}

/// A node that yields `frame`.
pub(crate) fn literal(frame: DataFrame) -> IR {
    IR::DataFrameScan {
        schema: frame.schema().clone(),
        df: Arc::new(frame),
        output_schema: None,
    }
}

pub(crate) fn execute(mut plan: IRPlan) -> PolarsResult<DataFrame> {
    create_physical_plan(plan.lp_top, &mut plan.lp_arena, &mut plan.expr_arena, None)?
        .execute(&mut ExecutionState::new())
}
