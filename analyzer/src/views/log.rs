//! The columns of the log, which has a row for each call or each command.

use gprec_analysis::base::{mark_names, units};
use gprec_analysis::input::records::{CallRow, CommandRow};

use crate::doc::{Layout, Value};

pub(crate) fn calls<'a>(has_ranks: bool) -> Layout<'a, CallRow<'a>> {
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

pub(crate) fn commands<'a>(has_ranks: bool) -> Layout<'a, CommandRow<'a>> {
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
            let mark = mark_names(it.operation()).find(|_| it.record.is_timed());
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
        .column("name", "Name", |it| Value::name(it.name()))
        .identity(|it| it.name())
        .data("bytes", |it| {
            (it.record.bytes > 0).then(|| Value::bytes(it.record.bytes))
        })
        .data("global_size", move |it| list(it.operation().global_size))
        .data("local_size", move |it| list(it.operation().local_size))
        .data("marks", |it| {
            Value::List(mark_names(it.operation()).map(Value::text).collect())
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
