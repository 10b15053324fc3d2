//! `ganalyze info`: what traces hold, from their frames and catalogs alone.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use clap::Args;
use gprec_format::{Device, Exit, Kind, Process, Run};

use crate::console::warn;
use crate::input::{Input, Inputs, Paths};
use crate::output::OutputOptions;
use crate::render::units::{self, counted};
use crate::report::{calls_kept_name, describe_exit};
use crate::table::{Layout, Part, Value};

#[derive(Args)]
#[command(after_help = "\
Examples:
  ganalyze info trace.gpt
  ganalyze info ranks/ --format json")]
pub(crate) struct Info {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    output: OutputOptions,
}

struct Contents {
    trace: String,
    bytes: u64,
    version: u32,
    state: &'static str,
    wall_ns: Option<u64>,
    exit: Option<Exit>,
    run: Option<Run>,
    processes: Vec<Process>,
    devices: Vec<Device>,
    chunks: Vec<Chunks>,
    warning: Option<String>,
}

/// All the chunks of one kind.
struct Chunks {
    kind: Kind,
    count: u64,
    rows: u64,
    bytes: u64,
}

impl Info {
    pub(crate) fn run(&self) -> Result<()> {
        let inputs = Inputs::find_unrelated(&self.paths)?;
        let output = self.output.open(&inputs)?;
        let mut all = Vec::new();
        inputs.analyze(Contents::of, |contents| all.push(contents))?;
        all.iter().flat_map(|it| &it.warning).for_each(warn);
        let mut document = Vec::from_iter(all.iter().map(|it| Part::Prose(it.describe())));
        document.extend([traces(&all), processes(&all), devices(&all), chunks(&all)]);
        output.print(document, self.output.format)
    }
}

impl Contents {
    fn of(input: &Input) -> Self {
        let mut chunks = BTreeMap::new();
        for frame in input.trace.frames() {
            let kind = frame.kind;
            let chunks = chunks.entry(kind).or_insert(Chunks {
                kind,
                count: 0,
                rows: 0,
                bytes: 0,
            });
            chunks.count += 1;
            chunks.rows += u64::from(frame.rows);
            chunks.bytes += u64::from(frame.packed_bytes);
        }
        Self {
            trace: input.name(),
            bytes: input.trace.file_bytes(),
            version: input.trace.version(),
            state: match (input.trace.is_closed(), input.trace.is_live()) {
                (true, _) => "closed",
                (_, true) => "live",
                _ => "unfinished",
            },
            wall_ns: input.wall_ns(),
            exit: input.status.as_ref().and_then(|status| status.exit),
            run: input.directory.run.clone(),
            processes: input.directory.processes.values().cloned().collect(),
            devices: input.directory.devices.values().cloned().collect(),
            chunks: chunks.into_values().collect(),
            warning: input.warning(),
        }
    }

    fn rows(&self, kind: Kind) -> u64 {
        let chunks = self.chunks.iter().find(|chunks| chunks.kind == kind);
        chunks.map_or(0, |chunks| chunks.rows)
    }

    fn describe(&self) -> Vec<String> {
        let Self {
            trace,
            version,
            state,
            ..
        } = self;
        let size = units::bytes(self.bytes as f64);
        let calls = counted(self.rows(Kind::CALLS), "call");
        let commands = counted(self.rows(Kind::COMMANDS), "command");
        let mut lines = vec![
            format!("{trace}: {size}, format version {version}, {state}"),
            format!("- Holds: {calls}, {commands}"),
        ];
        if let Some(run) = &self.run {
            let rank = run.rank.map_or(String::new(), |it| format!(", rank {it}"));
            let kept = calls_kept_name(run.calls_kept);
            lines.push(format!("- Program: {}", run.command_line.join(" ")));
            lines.push(format!("- Host: {}{rank}", run.host));
            lines.push(format!(
                "- Recorded by: {}, with calls kept: {kept}",
                run.producer
            ));
            lines.extend(
                run.properties
                    .iter()
                    .map(|(key, value)| format!("- {key}: {value}")),
            );
            lines.extend(run.start_unix_ns.map(|ns| {
                let time = UNIX_EPOCH + Duration::from_nanos(ns);
                format!("- Started: {}", humantime::format_rfc3339_seconds(time))
            }));
        }
        lines.extend(
            self.wall_ns
                .map(|ns| format!("- Length: {}", units::duration(ns))),
        );
        lines.extend(
            self.exit
                .map(|it| format!("- Ended: {}", describe_exit(it))),
        );
        lines
    }
}

fn exit_code(exit: Option<Exit>) -> Option<Value> {
    match exit? {
        Exit::Code(code) => Some(Value::id(code)),
        Exit::Signal(_) => None,
    }
}

fn signal(exit: Option<Exit>) -> Option<Value> {
    match exit? {
        Exit::Code(_) => None,
        Exit::Signal(signal) => Some(Value::id(signal)),
    }
}

fn words(words: &[String]) -> Value {
    Value::List(words.iter().map(Value::text).collect())
}

fn properties(pairs: &[(String, String)]) -> Value {
    let pair = |(key, value): &(String, String)| Value::Text(format!("{key}={value}"));
    Value::List(pairs.iter().map(pair).collect())
}

fn traces(all: &[Contents]) -> Part<'_> {
    let run = |value: fn(&Run) -> Option<Value>| move |it: &&Contents| value(it.run.as_ref()?);
    Layout::<&Contents>::new("traces")
        .data("trace", |it| Value::text(&it.trace))
        .data("bytes", |it| Value::bytes(it.bytes))
        .data("format_version", |it| Value::id(it.version))
        .data("state", |it| Value::text(it.state))
        .data("calls", |it| Value::count(it.rows(Kind::CALLS)))
        .data("commands", |it| Value::count(it.rows(Kind::COMMANDS)))
        .data("wall_ns", |it| it.wall_ns.map(Value::duration))
        .data("exit_code", |it| exit_code(it.exit))
        .data("signal", |it| signal(it.exit))
        .data("producer", run(|it| Some(Value::text(&it.producer))))
        .data("host", run(|it| Some(Value::text(&it.host))))
        .data("rank", run(|it| it.rank.map(Value::id)))
        .data("command_line", run(|it| Some(words(&it.command_line))))
        .data("start_unix_ns", run(|it| it.start_unix_ns.map(Value::id)))
        .data(
            "calls_kept",
            run(|it| Some(Value::text(calls_kept_name(it.calls_kept)))),
        )
        .data("properties", run(|it| Some(properties(&it.properties))))
        .rows("", all)
}

/// A table of one of the lists that each trace has.
fn listing<'a, Item: 'a>(
    all: &'a [Contents],
    (key, title): (&'static str, &str),
    items: fn(&Contents) -> &[Item],
    columns: impl FnOnce(Layout<'a, (&'a Contents, &'a Item)>) -> Layout<'a, (&'a Contents, &'a Item)>,
) -> Part<'a> {
    let layout = Layout::<(&Contents, &Item)>::new(key)
        .column("trace", "Trace", |(it, _)| Value::text(&it.trace))
        .shown_if(all.len() > 1);
    let rows = (all.iter()).flat_map(move |it| items(it).iter().map(move |item| (it, item)));
    columns(layout).rows(title, rows)
}

fn processes(all: &[Contents]) -> Part<'_> {
    listing(
        all,
        ("processes", "Processes"),
        |it| &it.processes,
        |layout| {
            layout
                .column("pid", "PID", |(_, it)| Value::id(it.pid))
                .column("parent_pid", "Parent", |(_, it)| {
                    it.parent_pid.map(Value::id)
                })
                .column("rank", "Rank", |(_, it)| it.rank.map(Value::id))
                .column("start_ns", "Start", |(_, it)| Value::duration(it.start_ns))
                .column("end_ns", "End", |(_, it)| it.end_ns.map(Value::duration))
                .data("exit_code", |(_, it)| exit_code(it.exit))
                .data("signal", |(_, it)| signal(it.exit))
                .display("Ended", |(_, it)| {
                    it.exit.map(describe_exit).map(Value::Text)
                })
                .column("name", "Name", |(_, it)| Value::text(&it.name))
                .data("command_line", |(_, it)| words(&it.command_line))
        },
    )
}

fn devices(all: &[Contents]) -> Part<'_> {
    listing(
        all,
        ("devices", "Devices"),
        |it| &it.devices,
        |layout| {
            layout
                .column("id", "Id", |(_, it)| Value::id(it.id.0))
                .column("api", "API", |(_, it)| Value::text(it.api.name()))
                .column("type", "Type", |(_, it)| Value::text(it.device_type.name()))
                .column("name", "Name", |(_, it)| Value::text(&it.name))
                .data("properties", |(_, it)| properties(&it.properties))
        },
    )
}

fn chunks(all: &[Contents]) -> Part<'_> {
    listing(
        all,
        ("chunks", "Chunks"),
        |it| &it.chunks,
        |layout| {
            layout
                .column("kind", "Kind", |(_, it)| match it.kind.name() {
                    Some(name) => Value::text(name),
                    None => Value::Text(format!("unknown-{}", it.kind.0)),
                })
                .column("chunks", "Chunks", |(_, it)| Value::count(it.count))
                .column("rows", "Rows", |(_, it)| Value::count(it.rows))
                .column("bytes", "Compressed", |(_, it)| Value::bytes(it.bytes))
                .display("Bytes a row", |(_, it)| {
                    let bytes = it.bytes as f64 / it.rows as f64;
                    (it.rows > 0).then(|| Value::Text(format!("{bytes:.1}")))
                })
        },
    )
}
