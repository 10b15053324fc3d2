//! What traces hold: a few lines on each, and tables of their processes, devices and chunks.

use gprec_analysis::base::units::{self, counted};
use gprec_analysis::contents::{Chunks, Contents};
use gprec_analysis::summary::calls_kept_name;
use gprec_format::{Device, Kind, Process, Run};

use super::exit;
use crate::doc::{Document, Layout, Part, Value};

pub(crate) fn document(all: &[Contents]) -> Document<'_> {
    let descriptions = all.iter().map(describe).map(Part::Prose);
    let tables = [traces(all), processes(all), devices(all), chunks(all)];
    descriptions.chain(tables).collect()
}

fn describe(contents: &Contents) -> Vec<String> {
    let (trace, version, state) = (&contents.trace, contents.version, contents.state);
    let size = units::bytes(contents.bytes as f64);
    let calls = counted(contents.rows(Kind::CALLS), "call");
    let commands = counted(contents.rows(Kind::COMMANDS), "command");
    let mut lines = vec![
        format!("{trace}: {size}, format version {version}, {state}"),
        format!("- Holds: {calls}, {commands}"),
    ];
    if let Some(run) = &contents.run {
        let rank = run
            .rank
            .map_or(String::new(), |rank| format!(", rank {rank}"));
        let kept = calls_kept_name(run.calls_kept);
        if !run.command_line.is_empty() {
            lines.push(format!("- Program: {}", run.command_line.join(" ")));
        }
        let host = if run.host.is_empty() {
            "unknown"
        } else {
            &run.host
        };
        lines.push(format!("- Host: {host}{rank}"));
        lines.push(match run.property("imported_from") {
            Some(_) => format!("- Imported by: {}", run.producer),
            None => format!("- Recorded by: {}, with calls kept: {kept}", run.producer),
        });
        lines.extend(
            run.properties
                .iter()
                .map(|(key, value)| format!("- {key}: {value}")),
        );
        lines.extend(
            run.start_unix_ns
                .map(|ns| format!("- Started: {}", units::date(ns))),
        );
    }
    let (length, ending) = (
        contents.wall_ns.map(units::duration),
        contents.exit.map(exit::describe),
    );
    lines.extend(length.map(|length| format!("- Length: {length}")));
    lines.extend(ending.map(|ending| format!("- Ended: {ending}")));
    lines
}

fn words(words: &[String]) -> Value {
    Value::List(words.iter().map(Value::text).collect())
}

fn properties(pairs: &[(String, String)]) -> Value {
    let pair = |(key, value): &(String, String)| Value::Text(format!("{key}={value}"));
    Value::List(pairs.iter().map(pair).collect())
}

fn traces(all: &[Contents]) -> Part<'_> {
    let run =
        |value: fn(&Run) -> Option<Value>| move |trace: &&Contents| value(trace.run.as_ref()?);
    Layout::<&Contents>::new("traces")
        .data("trace", |trace| Value::text(&trace.trace))
        .data("bytes", |trace| Value::bytes(trace.bytes))
        .data("format_version", |trace| Value::id(trace.version))
        .data("state", |trace| Value::text(trace.state))
        .data("calls", |trace| Value::count(trace.rows(Kind::CALLS)))
        .data("commands", |trace| Value::count(trace.rows(Kind::COMMANDS)))
        .data("wall_ns", |trace| trace.wall_ns.map(Value::duration))
        .data("exit_code", |trace| exit::code(trace.exit))
        .data("signal", |trace| exit::signal(trace.exit))
        .data("producer", run(|run| Some(Value::text(&run.producer))))
        .data(
            "host",
            run(|run| (!run.host.is_empty()).then(|| Value::text(&run.host))),
        )
        .data("rank", run(|run| run.rank.map(Value::id)))
        .data("command_line", run(|run| Some(words(&run.command_line))))
        .data("start_unix_ns", run(|run| run.start_unix_ns.map(Value::id)))
        .data(
            "calls_kept",
            run(|run| Some(Value::text(calls_kept_name(run.calls_kept)))),
        )
        .data("properties", run(|run| Some(properties(&run.properties))))
        .rows("", all)
}

/// Begins a table with a row for each item of each trace, such as its devices.
fn listing<'a, Item>(key: &'static str, all: &[Contents]) -> Layout<'a, (&'a Contents, &'a Item)> {
    Layout::<(&Contents, &Item)>::new(key)
        .column("trace", "Trace", |(contents, _)| {
            Value::text(&contents.trace)
        })
        .shown_if(all.len() > 1)
}

fn items<'a, Item: 'a>(
    all: &'a [Contents],
    list: fn(&Contents) -> &[Item],
) -> impl Iterator<Item = (&'a Contents, &'a Item)> {
    (all.iter()).flat_map(move |contents| list(contents).iter().map(move |item| (contents, item)))
}

fn processes(all: &[Contents]) -> Part<'_> {
    listing::<Process>("processes", all)
        .column("pid", "PID", |(_, process)| Value::id(process.pid))
        .column("parent_pid", "Parent", |(_, process)| {
            process.parent_pid.map(Value::id)
        })
        .column("rank", "Rank", |(_, process)| process.rank.map(Value::id))
        .column("start_ns", "Start", |(_, process)| {
            Value::duration(process.start_ns)
        })
        .column("end_ns", "End", |(_, process)| {
            process.end_ns.map(Value::duration)
        })
        .data("exit_code", |(_, process)| exit::code(process.exit))
        .data("signal", |(_, process)| exit::signal(process.exit))
        .display("Ended", |(_, process)| {
            process.exit.map(exit::describe).map(Value::Text)
        })
        .column("name", "Name", |(_, process)| Value::text(&process.name))
        .data("command_line", |(_, process)| words(&process.command_line))
        .rows("Processes", items(all, |contents| &contents.processes))
}

fn devices(all: &[Contents]) -> Part<'_> {
    listing::<Device>("devices", all)
        .column("id", "Id", |(_, device)| Value::id(device.id.0))
        .column("api", "API", |(_, device)| Value::text(device.api.name()))
        .column("type", "Type", |(_, device)| {
            Value::text(device.device_type.name())
        })
        .column("name", "Name", |(_, device)| Value::text(&device.name))
        .data("properties", |(_, device)| properties(&device.properties))
        .rows("Devices", items(all, |contents| &contents.devices))
}

fn chunks(all: &[Contents]) -> Part<'_> {
    listing::<Chunks>("chunks", all)
        .column("kind", "Kind", |(_, chunks)| Value::text(&chunks.name))
        .column("chunks", "Chunks", |(_, chunks)| Value::count(chunks.count))
        .column("rows", "Rows", |(_, chunks)| Value::count(chunks.rows))
        .column("bytes", "Compressed", |(_, chunks)| {
            Value::bytes(chunks.bytes)
        })
        .display("Bytes a row", |(_, chunks)| {
            let bytes = chunks.bytes as f64 / chunks.rows as f64;
            (chunks.rows > 0).then(|| Value::Text(format!("{bytes:.1}")))
        })
        .rows("Chunks", items(all, |contents| &contents.chunks))
}
