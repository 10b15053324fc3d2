//! The tables whose rows are the result of an analysis, and so are summed over the traces.

use std::rc::Rc;

use anyhow::Result;
use gprec_analysis::base::{Name, lock};
use gprec_analysis::blocks::{self, Block, Profile};
use gprec_analysis::counters::{Counters, Kernel, Row};
use gprec_analysis::stalls::{Site, Stalls};
use gprec_analysis::steps::{Job, Run, Step};
use gprec_frames::Type::{Address, Bool, Float, Int, Text};
use gprec_frames::{Cell, Request, Schema, Sink, Type};

use super::{Dataset, Table, cell, schema, send_rows};

/// A column's name and type, and how its cell is made from a row.
type Definition<MakeCell> = (&'static str, Type, MakeCell);

pub(super) struct Analysis<MakeCell: 'static> {
    name: &'static str,
    columns: &'static [Definition<MakeCell>],
    /// This runs the analysis, hands on its rows, and returns its warnings.
    scan: fn(&Self, &Dataset, &Request, &mut Sink) -> Result<Vec<String>>,
}

pub(super) const BLOCKS: Analysis<fn(&Profile, &Block) -> Cell> = Analysis {
    name: "blocks",
    columns: &[
        ("kernel", Text, |profile, _| {
            cell(profile.kernel.name.text())
        }),
        ("kernel_id", Text, |profile, _| {
            cell(profile.kernel.name.hex_id())
        }),
        ("symbol", Text, |profile, _| {
            cell(profile.kernel.name.mangled())
        }),
        ("launches", Int, |profile, _| cell(profile.sum.launches)),
        ("level", Text, |profile, _| cell(profile.level().name())),
        ("unit", Text, |profile, _| cell(profile.level().unit())),
        ("averaged", Bool, |profile, _| cell(profile.is_averaged())),
        ("id", Int, |_, block| cell(block.id)),
        ("offset", Int, |_, block| cell(block.offset)),
        ("file", Text, |profile, block| {
            cell(block.place.map(|place| profile.file(place)))
        }),
        ("line", Int, |_, block| {
            cell(block.place.map(|place| place.line))
        }),
        ("function", Text, |_, block| cell(block.function)),
        ("count", Int, |_, block| cell(block.count)),
        ("share", Float, |profile, block| cell(profile.share(block))),
        ("size", Int, |_, block| cell(block.size)),
        ("active_lanes", Int, |_, block| cell(block.lanes)),
    ],
    scan: |table, data, request, sink| {
        let mut counts = blocks::gather(data.inputs, data.selection, false)?;
        counts.look_inside(data.inputs, usize::MAX, false)?;
        let make_cell = |(profile, block): &(Rc<Profile>, Block), at: usize| {
            table.columns[at].2(profile, block)
        };
        let rows = counts.profiles().map(Rc::new).flat_map(|profile| {
            let blocks = profile.blocks.clone().into_iter();
            blocks.map(move |block| (Rc::clone(&profile), block))
        });
        _ = send_rows(rows, make_cell, request, sink)?;
        let hints = counts.hints().into_iter().chain(&counts.warnings).cloned();
        Ok(hints.chain(counts.describe_uncounted()).collect())
    },
};

pub(super) const STALLS: Analysis<fn(Site, &str, u64) -> Cell> = Analysis {
    name: "stalls",
    columns: &[
        ("kernel", Text, |site, _, _| {
            cell(kernel(site).map(Name::text))
        }),
        ("kernel_id", Text, |site, _, _| {
            cell(kernel(site).and_then(Name::hex_id))
        }),
        ("symbol", Text, |site, _, _| {
            cell(kernel(site).and_then(Name::mangled))
        }),
        ("ip", Address, |site, _, _| {
            site.place.address.map_or(Cell::Null, Cell::Address)
        }),
        ("offset", Int, |site, _, _| cell(site.place.offset)),
        ("file", Text, |site, _, _| cell(site.place.file.as_deref())),
        ("line", Int, |site, _, _| cell(site.place.line)),
        ("instruction", Text, |site, _, _| {
            cell(site.place.instruction.as_deref())
        }),
        ("reason", Text, |_, reason, _| cell(reason)),
        ("samples", Int, |_, _, samples| cell(samples)),
    ],
    scan: |table, data, request, sink| {
        let mut stalls = Stalls::gather(data.inputs, data.selection)?;
        stalls.look_inside(data.inputs, usize::MAX)?;
        let make_cell =
            |&(site, reason, samples): &_, at: usize| table.columns[at].2(site, reason, samples);
        _ = send_rows(
            stalls.sites().flat_map(Site::by_reason),
            make_cell,
            request,
            sink,
        )?;
        Ok(stalls.warnings.into_iter().chain(stalls.hints).collect())
    },
};

pub(super) const COUNTERS: Analysis<fn(&Row) -> Cell> = Analysis {
    name: "counters",
    columns: &[
        ("kernel", Text, |row| cell(row.kernel.name.text())),
        ("kernel_id", Text, |row| cell(row.kernel.name.hex_id())),
        ("symbol", Text, |row| cell(row.kernel.name.mangled())),
        ("counter", Text, |row| cell(&row.counter.name)),
        ("unit", Text, |row| cell(row.counter.unit.as_ref())),
        ("launches", Int, |row| cell(row.launches)),
        ("total", Float, |row| cell(row.total)),
        ("mean", Float, |row| cell(row.mean)),
        ("min", Float, |row| cell(row.min)),
        ("max", Float, |row| cell(row.max)),
        ("serialised", Bool, |row| cell(row.kernel.serialised)),
        ("passes", Int, |row| cell(row.kernel.passes)),
    ],
    scan: |table, data, request, sink| {
        let counters = Counters::gather(data.inputs, data.selection)?;
        let rows = counters.kernels.iter().flat_map(Kernel::rows);
        _ = send_rows(rows, |row, at| table.columns[at].2(row), request, sink)?;
        Ok(counters.warnings)
    },
};

pub(super) const STEPS: Analysis<fn(&Run, &Step) -> Cell> = Analysis {
    name: "steps",
    columns: &[
        ("rank", Int, |run, _| cell(run.rank)),
        ("pid", Int, |run, _| cell(run.pid)),
        ("step", Int, |_, step| cell(step.number)),
        ("start_ns", Int, |_, step| cell(step.start_ns)),
        ("duration_ns", Int, |_, step| cell(step.duration_ns)),
        ("launches", Int, |_, step| cell(step.launches)),
        ("kernels", Int, |_, step| cell(step.kernels)),
        ("compute_ns", Int, |_, step| {
            cell(step.account.map(|account| account.compute_ns))
        }),
        ("communication_ns", Int, |_, step| {
            cell(step.account.map(|account| account.communication_ns))
        }),
        ("transfer_ns", Int, |_, step| {
            cell(step.account.map(|account| account.transfer_ns))
        }),
        ("idle_ns", Int, |_, step| {
            cell(step.account.map(|account| account.idle_ns))
        }),
        ("remark", Text, |run, step| cell(run.remark(step))),
    ],
    scan: |table, data, request, sink| {
        let job = Job::whole(data.inputs, data.selection)?;
        let rows = job
            .runs
            .iter()
            .flat_map(|run| run.steps.iter().map(move |step| (run, step)));
        _ = send_rows(
            rows,
            |&(run, step), at| table.columns[at].2(run, step),
            request,
            sink,
        )?;
        Ok(job.warnings)
    },
};

fn kernel(site: Site<'_>) -> Option<&Name> {
    site.kernel.name.as_deref()
}

impl<MakeCell> Table for Analysis<MakeCell> {
    fn schema(&self) -> Schema {
        schema(self.name, self.columns)
    }

    fn scan(&self, data: &Dataset, request: &Request, sink: &mut Sink) -> Result<()> {
        let warnings = (self.scan)(self, data, request, sink)?;
        lock(&data.warnings).extend(warnings);
        Ok(())
    }
}
