//! The small tables: devices, processes and anomalies.

use anyhow::Result;
use gprec_analysis::base::Window;
use gprec_analysis::summary;
use gprec_format::{Anomaly, Device, Exit, Process, Run};
use gprec_frames::Type::{Bool, Int, Text};
use gprec_frames::{Cell, Request, Schema, Sink, Type};

use super::trace::Trace;
use super::{Dataset, Table, cell, send_rows};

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
        ("id", Int, |trace, device| cell(trace.device(device.id))),
        ("name", Text, |_, device| cell(&device.name)),
        ("api", Text, |_, device| cell(device.api.name())),
        ("type", Text, |_, device| cell(device.device_type.name())),
        ("rank", Int, rank),
        ("host", Text, host),
        ("trace", Text, path),
    ],
};

pub(super) const PROCESSES: Listing<Process> = Listing {
    name: "processes",
    rows: |trace| trace.input.directory.processes.values().cloned().collect(),
    columns: &[
        ("id", Int, |trace, process| cell(trace.process(process.id))),
        ("rank", Int, |trace, process| {
            cell(trace.input.directory.rank(process.id))
        }),
        ("pid", Int, |_, process| cell(process.pid)),
        ("parent_pid", Int, |_, process| cell(process.parent_pid)),
        ("name", Text, |_, process| cell(&process.name)),
        ("command_line", Text, |_, process| {
            cell((!process.command_line.is_empty()).then(|| process.command_line.join(" ")))
        }),
        ("host", Text, host),
        ("start_ns", Int, |trace, process| {
            cell(trace.time(process.start_ns))
        }),
        ("start_unix_ns", Int, |trace, process| {
            cell(run(trace).and_then(|run| Some(run.start_unix_ns? + process.start_ns)))
        }),
        ("end_ns", Int, |trace, process| {
            cell(process.end_ns.map(|end_ns| trace.time(end_ns)))
        }),
        ("exit_code", Int, |_, process| match process.exit {
            Some(Exit::Code(code)) => cell(code),
            _ => Cell::Null,
        }),
        ("signal", Int, |_, process| match process.exit {
            Some(Exit::Signal(signal)) => cell(signal),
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
        ("kind", Text, |_, anomaly| cell(&anomaly.kind)),
        ("count", Int, |_, anomaly| cell(anomaly.count)),
        ("message", Text, |_, anomaly| cell(&anomaly.message)),
        ("loss", Bool, |_, anomaly| cell(anomaly.loss)),
        ("rank", Int, rank),
        ("trace", Text, path),
    ],
};

fn run<'a>(trace: &'a Trace) -> Option<&'a Run> {
    trace.input.directory.run.as_ref()
}

fn rank<Row>(trace: &Trace, _: &Row) -> Cell {
    cell(trace.input.directory.run_rank())
}

fn host<Row>(trace: &Trace, _: &Row) -> Cell {
    cell(
        run(trace)
            .map(|run| &run.host)
            .filter(|host| !host.is_empty()),
    )
}

fn path<Row>(trace: &Trace, _: &Row) -> Cell {
    cell(trace.input.name())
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
