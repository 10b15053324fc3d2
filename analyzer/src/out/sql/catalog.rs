//! The small tables: devices, processes and anomalies.

use anyhow::Result;
use gprec_analysis::base::Window;
use gprec_analysis::summary;
use gprec_format::{Anomaly, Device, Exit, Process, Run};
use gprec_frames::Type::{Bool, Int, Text};
use gprec_frames::{Cell, Request, Schema, Sink, Type};

use super::trace::Trace;
use super::{Dataset, Table, int, send_rows, text};

type Definition<Row> = (&'static str, Type, fn(&Trace, &Row) -> Cell);

pub(super) struct Listing<Row: 'static> {
    name: &'static str,
    rows: fn(&Trace) -> Vec<Row>,
    columns: &'static [Definition<Row>],
}

pub(super) const DEVICES: Listing<Device> = Listing {
    name: "devices",
    rows: |trace| trace.input.directory.devices.values().cloned().collect(),
    columns: &[
        ("id", Int, |trace, it| int(trace.device(it.id))),
        ("name", Text, |_, it| text(Some(&it.name))),
        ("api", Text, |_, it| text(Some(it.api.name()))),
        ("type", Text, |_, it| text(Some(it.device_type.name()))),
        ("rank", Int, rank),
        ("host", Text, host),
        ("trace", Text, path),
    ],
};

pub(super) const PROCESSES: Listing<Process> = Listing {
    name: "processes",
    rows: |trace| trace.input.directory.processes.values().cloned().collect(),
    columns: &[
        ("id", Int, |trace, it| int(trace.process(it.id))),
        ("rank", Int, |trace, it| {
            int(trace.input.directory.rank(it.id))
        }),
        ("pid", Int, |_, it| int(Some(it.pid))),
        ("parent_pid", Int, |_, it| int(it.parent_pid)),
        ("name", Text, |_, it| text(Some(&it.name))),
        ("command_line", Text, |_, it| {
            text((!it.command_line.is_empty()).then(|| it.command_line.join(" ")))
        }),
        ("host", Text, host),
        ("start_ns", Int, |trace, it| {
            Cell::Int(trace.time(it.start_ns))
        }),
        ("start_unix_ns", Int, |trace, it| {
            int(run(trace).and_then(|run| Some(run.start_unix_ns? + it.start_ns)))
        }),
        ("end_ns", Int, |trace, it| {
            int(it.end_ns.map(|end_ns| trace.time(end_ns)))
        }),
        ("exit_code", Int, |_, it| match it.exit {
            Some(Exit::Code(code)) => Cell::Int(code.into()),
            _ => Cell::Null,
        }),
        ("signal", Int, |_, it| match it.exit {
            Some(Exit::Signal(signal)) => Cell::Int(signal.into()),
            _ => Cell::Null,
        }),
        ("trace", Text, path),
    ],
};

pub(super) const ANOMALIES: Listing<Anomaly> = Listing {
    name: "anomalies",
    rows: |Trace { input, .. }| {
        // Damage is an anomaly, and is found only by reading what the report reads.
        input.verify_events(Window::ALL);
        summary::anomalies(input)
    },
    columns: &[
        ("kind", Text, |_, it| text(Some(&it.kind))),
        ("count", Int, |_, it| int(Some(it.count))),
        ("message", Text, |_, it| text(Some(&it.message))),
        ("loss", Bool, |_, it| Cell::Bool(it.loss)),
        ("rank", Int, rank),
        ("trace", Text, path),
    ],
};

fn run<'a>(trace: &'a Trace) -> Option<&'a Run> {
    trace.input.directory.run.as_ref()
}

fn rank<Row>(trace: &Trace, _: &Row) -> Cell {
    int(trace.input.directory.run_rank())
}

fn host<Row>(trace: &Trace, _: &Row) -> Cell {
    text(run(trace).map(|run| &run.host).filter(|it| !it.is_empty()))
}

fn path<Row>(trace: &Trace, _: &Row) -> Cell {
    Cell::Text(trace.input.name())
}

impl<Row> Table for Listing<Row> {
    fn schema(&self) -> Schema {
        super::schema(self.name, self.columns)
    }

    fn scan(&self, data: &Dataset, request: &Request, sink: &mut Sink) -> Result<()> {
        data.visit(|traces| {
            let rows = traces
                .iter()
                .flat_map(|trace| (self.rows)(trace).into_iter().map(move |row| (trace, row)));
            send_rows(
                rows,
                |(trace, row), at| self.columns[at].2(trace, row),
                request,
                sink,
            )
        })
    }
}
