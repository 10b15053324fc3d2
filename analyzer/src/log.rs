//! `ganalyze log`: every call, or every command, in time order.

use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use gprec_format::{CommandKind, Kind};

use crate::console::{say, warn};
use crate::input::records::{self, CallRow, CommandRow};
use crate::input::{Input, Inputs, Paths};
use crate::marks;
use crate::output::OutputOptions;
use crate::render::units;
use crate::selection::Selection;
use crate::table::{Layout, Value};

#[derive(Args)]
#[command(
    mut_arg("kernels", |arg| arg.requires("commands").help("List only the kernels whose name matches")),
    after_help = "\
Examples:
  ganalyze log trace.gpt | less
  ganalyze log trace.gpt --start 1.5s --end 1.6s
  ganalyze log trace.gpt --commands --kernels gemm --format csv -o gemm.csv"
)]
pub(crate) struct Log {
    #[command(flatten)]
    paths: Paths,
    /// List the devices' commands, and not the host's calls
    #[arg(long)]
    commands: bool,
    #[command(flatten)]
    output: OutputOptions,
    /// Stop after N rows
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    selection: Selection,
}

impl Log {
    pub(crate) fn run(&self) -> Result<()> {
        let window = self.selection.window()?;
        let inputs = Inputs::find(&self.paths)?;
        let output = self.output.open(&inputs)?;
        // Rows reach a terminal or a pager as they are read, and a bar would be drawn over them.
        if !self.output.is_file() {
            inputs.progress.hide();
        }
        let traces = inputs.open_all()?;
        let top = self.top.unwrap_or(usize::MAX);
        let has_ranks = traces.iter().any(|trace| {
            let mut processes = trace.directory.processes.keys();
            processes.any(|&process| trace.directory.rank(process).is_some())
        });

        let (kind, table) = if self.commands {
            let only_kernels = self.selection.names_kernels();
            let rows = records::commands(&traces, window, &self.selection, |it| it.start_ns)
                .filter(move |it| window.contains(it.common(it.record.start_ns)))
                .filter(move |it| !only_kernels || it.operation().kind == CommandKind::Kernel);
            (Kind::COMMANDS, commands(has_ranks).rows("", rows.take(top)))
        } else {
            let rows = records::calls(&traces, window)
                .filter(move |it| window.contains(it.common(it.record.start_ns)));
            (Kind::CALLS, calls(has_ranks).rows("", rows.take(top)))
        };
        output.print(vec![table], self.output.format)?;

        inputs.progress.hide();
        traces.iter().flat_map(Input::gaps).for_each(warn);
        if !self.commands {
            traces.iter().filter_map(unreturned).for_each(warn);
        }
        if traces
            .iter()
            .all(|trace| trace.frames(kind).next().is_none())
        {
            let records = kind.name().unwrap_or_default();
            say(format!(
                "no {records} were recorded; `ganalyze report` says more"
            ));
        }
        Ok(())
    }
}

/// The call in which a program crashed or hangs has no row, and is what a reader looks for.
fn unreturned(trace: &Input) -> Option<String> {
    let calls = &trace.status.as_ref()?.calls_in_flight;
    let last = calls.iter().max_by_key(|call| call.start_ns)?;
    Some(format!(
        "{}: calls that had not returned are not listed: {}, the last {} in thread {}",
        trace.name(),
        calls.len(),
        last.name,
        last.tid
    ))
}

fn calls<'a>(has_ranks: bool) -> Layout<'a, CallRow<'a>> {
    Layout::<CallRow>::new("calls")
        .column("start_ns", "Start (s)", |it| {
            Value::Time(it.common(it.record.start_ns))
        })
        .column("duration_ns", "Duration", |it| {
            Value::duration(it.record.duration_ns)
        })
        .column("rank", "Rank", |it| it.rank().map(Value::id))
        .shown_if(has_ranks)
        .column("pid", "PID", |it| it.pid().map(Value::id))
        .column("tid", "TID", |it| Value::id(it.record.tid))
        .data("api", |it| Value::text(it.function().api.name()))
        .column("name", "Function", |it| Value::text(&it.function().name))
        .data("result", |it| it.function().result.map(Value::id))
        .data("result_name", |it| {
            it.function().result_name.clone().map(Value::Text)
        })
        .display("Result", |it| {
            let function = it.function();
            let number = || function.result.map(|result| result.to_string());
            Value::Text(
                function
                    .result_name
                    .clone()
                    .or_else(number)
                    .unwrap_or("-".into()),
            )
        })
        .data("correlation", |it| Value::id(it.record.correlation))
}

fn commands<'a>(has_ranks: bool) -> Layout<'a, CommandRow<'a>> {
    let list = |size: Option<[u64; 3]>| size.map(|it| Value::List(it.map(Value::count).into()));
    Layout::<CommandRow>::new("commands")
        .column("launch_ns", "Launch (s)", |it| {
            Value::Time(it.common(it.record.launch_ns))
        })
        .column("start_ns", "Start (s)", |it| {
            (it.record.is_timed()).then(|| Value::Time(it.common(it.record.start_ns)))
        })
        .column("duration_ns", "Duration", |it| {
            (it.record.is_timed()).then(|| Value::duration(it.record.duration_ns))
        })
        .data("outcome", |it| Value::text(it.record.outcome.name()))
        .display("Outcome", |it| {
            let mark = marks::names(it.operation()).find(|_| it.record.is_timed());
            Value::text(mark.unwrap_or(it.record.outcome.name()))
        })
        .column("rank", "Rank", |it| it.rank().map(Value::id))
        .shown_if(has_ranks)
        .column("pid", "PID", |it| it.pid().map(Value::id))
        .data("tid", |it| Value::id(it.record.tid))
        .data("device", |it| Value::id(it.operation().device.0))
        .column("queue", "Queue", |it| Value::id(it.operation().queue.0))
        .column("correlation", "Corr.", |it| {
            Value::id(it.record.correlation)
        })
        .data("kind", |it| Value::text(it.operation().kind.name()))
        .display("Size", |it| Value::Text(size(it)))
        .column("name", "Name", |it| Value::Name(Arc::clone(it.name())))
        .identity(|it| it.name())
        .data("bytes", |it| {
            (it.record.bytes > 0).then(|| Value::bytes(it.record.bytes))
        })
        .data("global_size", move |it| list(it.operation().global_size))
        .data("local_size", move |it| list(it.operation().local_size))
        .data("marks", |it| {
            Value::List(marks::names(it.operation()).map(Value::text).collect())
        })
}

/// A kernel's global and local size, or else the bytes moved.
fn size(row: &CommandRow) -> String {
    let operation = row.operation();
    match (operation.global_size.map(units::size), operation.local_size) {
        (Some(global), Some(local)) => format!("{global}/{}", units::size(local)),
        (Some(global), None) => global,
        (None, _) if row.record.bytes > 0 => units::bytes(row.record.bytes as f64),
        (None, _) => "-".into(),
    }
}
