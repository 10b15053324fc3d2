//! The table `allocations`: each allocation of device memory with its free, and each that failed.

use std::ops::ControlFlow;

use anyhow::Result;
use gprec_analysis::base::Window;
use gprec_analysis::memory::ledger::{self, Action, Block};
use gprec_analysis::stacks::{Node, ROOT, Site};
use gprec_frames::Type::{Address, Bool, Int, Text};
use gprec_frames::{Cell, Request, Schema, Sink, Type};

use super::trace::Trace;
use super::{BATCH_ROWS, Dataset, Table, cell, schema, send_rows};

pub(super) struct AllocationsTable;

struct Row {
    block: Block,
    has_failed: bool,
    freed_ns: Option<u64>,
    free_stack: Option<u32>,
}

impl Row {
    fn node(&self, trace: &Trace, stack: Option<u32>) -> Node {
        (trace.stacks()).map_or(ROOT, |index| index.node(self.block.owner.0, stack))
    }

    fn line<'a>(&self, trace: &'a Trace, stack: Option<u32>) -> Option<&'a Site> {
        trace.stacks()?.tree.line(self.node(trace, stack))
    }
}

type MakeCell = fn(&Trace, &Row) -> Cell;

#[rustfmt::skip]
const COLUMNS: &[(&str, Type, MakeCell)] = &[
    ("rank", Int, |trace, row| cell(trace.input.directory.rank(row.block.owner.0))),
    ("pid", Int, |trace, row| cell(trace.input.directory.pid(row.block.owner.0))),
    ("process", Int, |trace, row| cell(trace.process(row.block.owner.0))),
    ("device", Int, |trace, row| cell(row.block.owner.1.and_then(|id| trace.device(id)))),
    ("kind", Text, |_, row| cell(&*row.block.kind)),
    ("address", Address, |_, row| row.block.address.map_or(Cell::Null, Cell::Address)),
    ("bytes", Int, |_, row| cell(Some(row.block.bytes).filter(|&bytes| bytes > 0))),
    ("allocated_ns", Int, |_, row| cell(row.block.time_ns)),
    ("freed_ns", Int, |_, row| cell(row.freed_ns)),
    ("failed", Bool, |_, row| cell(row.has_failed)),
    ("operator", Text, |trace, row| {
        let node = row.node(trace, row.block.stack);
        cell(trace.stacks().and_then(|index| index.tree.operators(node).next()))
    }),
    ("file", Text, |trace, row| cell(row.line(trace, row.block.stack).and_then(|site| site.file.as_deref()))),
    ("line", Int, |trace, row| cell(row.line(trace, row.block.stack).and_then(|site| site.line))),
    ("function", Text, |trace, row| cell(row.line(trace, row.block.stack).and_then(|site| site.function.as_deref()))),
    ("stack", Int, |_, row| cell(row.block.stack)),
    ("free_file", Text, |trace, row| cell(row.line(trace, row.free_stack).and_then(|site| site.file.as_deref()))),
    ("free_line", Int, |trace, row| cell(row.line(trace, row.free_stack).and_then(|site| site.line))),
];

/// Hands on each row once its block is freed, so that only the live ones are held.
fn scan(
    trace: &Trace,
    window: Window,
    request: &Request,
    sink: &mut Sink,
) -> Result<ControlFlow<()>> {
    let (mut rows, mut outcome) = (Vec::new(), Ok(ControlFlow::Continue(())));
    let mut send = |rows: &mut Vec<Row>| {
        rows.retain(|row| {
            let Block { owner, time_ns, .. } = row.block;
            let end_ns = if row.has_failed {
                time_ns
            } else {
                row.freed_ns
            };
            time_ns.is_none_or(|time_ns| time_ns < window.end_ns)
                && end_ns.is_none_or(|end_ns| end_ns >= window.start_ns)
                && !ledger::has_ended(&trace.input, owner.0, window.start_ns)
        });
        let rows = rows.drain(..);
        if let Ok(ControlFlow::Continue(())) = outcome {
            outcome = send_rows(rows, |row, at| COLUMNS[at].2(trace, row), request, sink);
        }
    };
    let held = ledger::replay(&trace.input, u64::MAX, |change| {
        let (has_failed, freed_ns, free_stack) = match change.action {
            Action::Allocated => return,
            Action::Freed(time_ns, stack) => (false, time_ns.or(Some(change.time_ns)), stack),
            Action::Failed => (true, None, None),
        };
        let block = change.block.clone();
        rows.push(Row {
            block,
            has_failed,
            freed_ns,
            free_stack,
        });
        if rows.len() == BATCH_ROWS {
            send(&mut rows);
        }
    });
    rows.extend(held.into_iter().map(|block| Row {
        block,
        has_failed: false,
        freed_ns: None,
        free_stack: None,
    }));
    send(&mut rows);
    outcome
}

impl Table for AllocationsTable {
    fn schema(&self) -> Schema {
        schema("allocations", COLUMNS)
    }

    fn scan(&self, data: &Dataset, request: &Request, sink: &mut Sink) -> Result<()> {
        data.visit(|traces| {
            for trace in traces {
                if scan(trace, data.selection.window, request, sink)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}
