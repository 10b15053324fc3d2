//! The table `collectives`: each collective kernel, with its call and its match on other ranks.

use anyhow::Result;
use gprec_analysis::collectives::{Collectives, Launch, Participant};
use gprec_frames::Type::{Address, Float, Int, Text};
use gprec_frames::{Cell, Request, Schema, Sink, Type};

use super::{Dataset, Table, cell, schema, send_rows};

pub(super) struct CollectivesTable;

type MakeCell = fn(&Participant, &Launch) -> Cell;

const COLUMNS: &[(&str, Type, MakeCell)] = &[
    ("rank", Int, |own, _| cell(own.who.rank)),
    ("pid", Int, |own, _| cell(own.who.pid)),
    ("tid", Int, |_, launch| cell(launch.tid)),
    ("collective", Int, |_, launch| {
        cell(launch.matched.map(|matched| matched.id))
    }),
    ("operation", Text, |_, launch| cell(launch.kind.name())),
    ("name", Text, |_, launch| cell(launch.kernel.name.text())),
    ("communicator", Address, |_, launch| {
        launch.communicator.map_or(Cell::Null, Cell::Address)
    }),
    ("group_name", Text, |own, launch| {
        cell(
            own.communicator(launch)
                .and_then(|known| known.name.as_deref()),
        )
    }),
    ("size", Int, |own, launch| cell(own.size(launch))),
    ("member", Int, |own, launch| {
        cell(own.communicator(launch).and_then(|known| known.member))
    }),
    ("peer", Int, |_, launch| cell(launch.peer)),
    ("bytes", Int, |own, launch| cell(own.bytes(launch))),
    ("queued_ns", Int, |_, launch| cell(launch.launch_ns)),
    ("start_ns", Int, |_, launch| {
        cell(launch.is_timed().then_some(launch.start_ns))
    }),
    ("duration_ns", Int, |_, launch| {
        cell(launch.is_timed().then_some(launch.duration_ns))
    }),
    ("true_ns", Int, |_, launch| cell(launch.true_ns())),
    ("waiting_ns", Int, |_, launch| cell(launch.waiting_ns())),
    ("hidden_ns", Int, |_, launch| {
        cell(launch.is_timed().then_some(launch.hidden_ns))
    }),
    ("bus_bytes_per_second", Float, |own, launch| {
        let both = own
            .bus_bytes(launch)
            .zip(launch.true_ns().filter(|&ns| ns > 0));
        cell(both.map(|(bytes, true_ns)| bytes * 1e9 / true_ns as f64))
    }),
    ("outcome", Text, |_, launch| cell(launch.outcome.name())),
    ("correlation", Int, |_, launch| {
        cell(Some(launch.correlation).filter(|&id| id != 0))
    }),
];

impl Table for CollectivesTable {
    fn schema(&self) -> Schema {
        schema("collectives", COLUMNS)
    }

    fn scan(&self, data: &Dataset, request: &Request, sink: &mut Sink) -> Result<()> {
        let collectives = Collectives::all(data.inputs, data.selection.window)?;
        let rows = (collectives.participants.iter())
            .flat_map(|own| own.launches.iter().map(move |launch| (own, launch)))
            .filter(|(_, launch)| data.selection.keeps_kernel(&launch.kernel.name));
        _ = send_rows(
            rows,
            |&(own, launch), at| COLUMNS[at].2(own, launch),
            request,
            sink,
        )?;
        // This collects what each trace lacks, as a scan of any other table does.
        data.visit(|_| Ok(std::ops::ControlFlow::Continue(())))
    }
}
