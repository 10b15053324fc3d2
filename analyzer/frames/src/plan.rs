//! Runs a plan without holding its tables whole.
//!
//! The streaming engine of polars takes no source but files. So each table in a plan is a
//! placeholder, and what stands on it runs here, a piece at a time: first the nodes that treat
//! each row alone, and then one that can be folded, such as an aggregate or the top of a sort. The
//! result replaces those nodes, and polars runs the rest in memory.

use std::any::Any;
use std::ops::ControlFlow;

use anyhow::Result;
use polars_core::prelude::*;
use polars_core::runtime::RAYON;
use polars_core::utils::accumulate_dataframes_vertical;
use polars_lazy::prelude::{LazyFrame, ScanArgsAnonymous};
use polars_plan::dsl::FileScanIR;
use polars_plan::plans::{
    AnonymousScan, AnonymousScanArgs, FunctionIR, IR, IRPlan, all_elementwise, is_elementwise_rec,
};
use polars_utils::arena::Node;
use rayon::prelude::*;

use crate::step::{self, Step};
use crate::{Request, Source, aggregate, batch, bounds};

/// Folded rows are merged once there are so many, and twice as many as the last merge left.
const MERGE_ROWS: usize = 1 << 14;

/// A dataframe takes about as much memory for itself as for so many rows.
const PART_ROWS: usize = 256;

/// The table with this index.
struct Placeholder(usize);

impl AnonymousScan for Placeholder {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn scan(&self, _: AnonymousScanArgs) -> PolarsResult<DataFrame> {
        polars_bail!(ComputeError: "a table cannot be read in this place")
    }

    fn allows_projection_pushdown(&self) -> bool {
        true
    }
}

pub(crate) fn placeholder(index: usize, table: &crate::Schema) -> PolarsResult<LazyFrame> {
    let arguments = ScanArgsAnonymous {
        schema: Some(Arc::new(batch::schema(&table.fields))),
        name: table.name,
        ..ScanArgsAnonymous::default()
    };
    LazyFrame::anonymous_scan(Arc::new(Placeholder(index)), arguments)
}

/// Shrinks the rows of a stream to what the node on top of it needs.
#[derive(Default)]
pub(crate) struct Fold {
    /// Runs on each piece.
    pub first: Option<Step>,
    /// Makes one result of several results of `first`, or of itself.
    pub merge: Option<Step>,
    /// No more rows are needed than these.
    pub limit: Option<usize>,
}

/// A table, under nodes that treat each row alone.
struct Stream {
    table: usize,
    scan: Node,
    top: Node,
}

pub(crate) struct Runner<'a> {
    pub plan: IRPlan,
    pub tables: &'a [crate::Schema],
    pub source: &'a dyn Source,
}

impl Runner<'_> {
    pub(crate) fn run(mut self) -> Result<DataFrame> {
        // The results go in last, or each step would copy the arena that holds them.
        let mut results = Vec::new();
        let mut pending = vec![self.plan.lp_top];
        let mut seen = PlHashSet::new();
        while let Some(node) = pending.pop() {
            if seen.insert(node) {
                match self.read(node)? {
                    Some(result) => results.push((node, result)),
                    None => pending.extend(self.plan.lp_arena.get(node).inputs()),
                }
            }
        }
        for (node, result) in results {
            self.plan.lp_arena.replace(node, result);
        }
        Ok(step::execute(self.plan)?)
    }

    /// If `node` is a stream or folds one, reads the stream and returns what replaces the node.
    fn read(&mut self, node: Node) -> Result<Option<IR>> {
        if let Some(stream) = self.stream(node) {
            return Ok(Some(step::literal(self.fold(&stream, Fold::default())?)));
        }
        let ir = self.plan.lp_arena.get(node).clone();
        let &[input] = &ir.get_inputs()[..] else {
            return Ok(None);
        };
        let Some(stream) = self.stream(input) else {
            return Ok(None);
        };
        if let Some(split) = aggregate::split(&mut self.plan, &ir)? {
            let merged = self.fold(&stream, split.fold)?;
            return Ok(Some(split.finish.apply(&mut self.plan, merged)?));
        }
        let Some(fold) = self.shrinking(&ir) else {
            return Ok(None);
        };
        let rows = step::literal(self.fold(&stream, fold)?);
        Ok(Some(ir.with_inputs([self.plan.lp_arena.add(rows)])))
    }

    /// The fold for a node that keeps some of its input's rows as they are.
    fn shrinking(&self, node: &IR) -> Option<Fold> {
        let end = |offset: i64, rows: usize| usize::try_from(offset).ok()?.checked_add(rows);
        let mut partial = node.clone();
        match &mut partial {
            IR::Slice { offset, len, .. } => {
                return Some(Fold {
                    limit: Some(end(*offset, *len as usize)?),
                    ..Fold::default()
                });
            }
            IR::Sort {
                by_column,
                slice: Some((offset, rows, _)),
                ..
            } if all_elementwise(by_column, &self.plan.expr_arena) => {
                (*offset, *rows) = (0, end(*offset, *rows)?);
            }
            IR::Distinct { options, .. }
                if matches!(
                    options.keep_strategy,
                    UniqueKeepStrategy::First | UniqueKeepStrategy::Any
                ) =>
            {
                options.slice = None;
            }
            _ => return None,
        }
        Some(Fold {
            first: Some(Step::of_node(&self.plan, partial.clone())),
            merge: Some(Step::of_node(&self.plan, partial)),
            limit: None,
        })
    }

    fn stream(&self, top: Node) -> Option<Stream> {
        let expressions = &self.plan.expr_arena;
        let mut node = top;
        loop {
            node = match self.plan.lp_arena.get(node) {
                IR::Scan { scan_type, .. } => {
                    let FileScanIR::Anonymous { function, .. } = &**scan_type else {
                        return None;
                    };
                    let &Placeholder(table) = function.as_any().downcast_ref()?;
                    let scan = node;
                    return Some(Stream { table, scan, top });
                }
                IR::Filter { input, predicate }
                    if is_elementwise_rec(predicate.node(), expressions) =>
                {
                    *input
                }
                IR::Select { input, expr, .. }
                    if all_elementwise(expr, expressions)
                        && expr.iter().any(|it| !it.is_scalar(expressions)) =>
                {
                    *input
                }
                IR::HStack { input, exprs, .. } if all_elementwise(exprs, expressions) => *input,
                IR::SimpleProjection { input, .. }
                | IR::MapFunction {
                    input,
                    function: FunctionIR::Rechunk,
                } => *input,
                _ => return None,
            };
        }
    }

    /// What to ask of the source, and how many of its rows the plan takes at most.
    fn request(&self, stream: &Stream) -> (Request, Option<usize>) {
        let (nodes, fields) = (&self.plan.lp_arena, &self.tables[stream.table].fields);
        let scan = nodes.get(stream.scan);
        let limit = match scan {
            IR::Scan {
                unified_scan_args, ..
            } => unified_scan_args.pre_slice.as_ref().map(|it| it.len()),
            _ => None,
        };
        // Only the filters under any node that computes a column speak of the table's own.
        let mut filters = Vec::new();
        for (_, ir) in polars_plan::plans::ArenaLpIter::iter(nodes, stream.top) {
            match ir {
                IR::Filter { predicate, .. } if limit.is_none() => filters.push(predicate.node()),
                IR::Select { .. } | IR::HStack { .. } => filters.clear(),
                _ => {}
            }
        }
        let place = |name: &PlSmallStr| fields.iter().position(|it| it.name == name.as_str());
        let request = Request {
            table: stream.table,
            columns: scan.schema(nodes).iter_names().filter_map(place).collect(),
            bounds: bounds::of(&filters, fields, &self.plan.expr_arena),
        };
        (request, limit)
    }

    fn fold(&self, stream: &Stream, fold: Fold) -> Result<DataFrame> {
        let (request, mut unread) = self.request(stream);
        let table = &self.tables[stream.table];
        let fields: Vec<_> = request.columns.iter().map(|&at| table.fields[at]).collect();
        let rowwise = Step::between(&self.plan, stream.scan, stream.top);
        let apply = |step: &Option<Step>, rows| match step {
            Some(step) => step.run(rows),
            None => Ok(rows),
        };
        let shrink = |rows| {
            let rows = rowwise.run(rows)?;
            (rows.height() > 0)
                .then(|| apply(&fold.first, rows))
                .transpose()
        };

        let (mut parts, mut rows, mut merged_rows) = (Vec::new(), 0, 0);
        self.source.scan(&request, &mut |pieces| {
            let read = |piece: crate::Piece| batch::frame(&fields, piece());
            let results: PolarsResult<Vec<_>> = match &mut unread {
                None => RAYON.install(|| {
                    let pieces = pieces.into_par_iter();
                    pieces.map(|piece| shrink(read(piece)?)).collect()
                }),
                Some(unread) => (pieces.into_iter())
                    .map_while(|piece| {
                        let frame = (*unread > 0).then(|| read(piece))?;
                        Some(frame.and_then(|frame| {
                            let frame = frame.head(Some(*unread));
                            *unread -= frame.height();
                            shrink(frame)
                        }))
                    })
                    .collect(),
            };
            for part in results?.into_iter().flatten() {
                rows += part.height();
                parts.push(part);
            }
            let is_due = rows + parts.len() * PART_ROWS > MERGE_ROWS + 2 * merged_rows;
            if let Some(merge) = fold.merge.as_ref().filter(|_| is_due) {
                let merged = merge.run(accumulate_dataframes_vertical(parts.drain(..))?)?;
                (rows, merged_rows) = (merged.height(), merged.height());
                parts.push(merged);
            }
            let is_done = unread == Some(0) || fold.limit.is_some_and(|limit| rows >= limit);
            Ok(match is_done {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            })
        })?;
        if parts.is_empty() {
            let nothing = rowwise.run(batch::frame(&fields, Vec::new())?)?;
            parts.push(apply(&fold.first, nothing)?);
        }
        Ok(apply(&fold.merge, accumulate_dataframes_vertical(parts)?)?)
    }
}
