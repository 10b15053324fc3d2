//! The tables whose rows are the result of an analysis, and so are summed over the traces.

use std::rc::Rc;

use anyhow::Result;
use gprec_analysis::base::{Name, lock};
use gprec_analysis::blocks::{self, Block, Profile};
use gprec_analysis::counters::{Counters, Kernel, Row};
use gprec_analysis::stalls::{Site, Stalls};
use gprec_frames::Type::{Address, Bool, Float, Int, Text};
use gprec_frames::{Cell, Request, Schema, Sink, Type};

use super::{Dataset, Table, int, schema, send_rows, text};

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
            text(Some(profile.kernel.name.text()))
        }),
        ("kernel_id", Text, |profile, _| {
            text(profile.kernel.name.hex_id())
        }),
        ("symbol", Text, |profile, _| {
            text(profile.kernel.name.mangled())
        }),
        ("launches", Int, |profile, _| {
            int(Some(profile.sum.launches))
        }),
        ("level", Text, |profile, _| {
            text(Some(profile.level().name()))
        }),
        ("unit", Text, |profile, _| {
            text(Some(profile.level().unit()))
        }),
        ("averaged", Bool, |profile, _| {
            Cell::Bool(profile.is_averaged())
        }),
        ("id", Int, |_, block| int(Some(block.id))),
        ("offset", Int, |_, block| int(block.offset)),
        ("file", Text, |profile, block| {
            text(block.place.map(|place| profile.file(place)))
        }),
        ("line", Int, |_, block| {
            int(block.place.map(|place| place.line))
        }),
        ("function", Text, |_, block| text(block.function)),
        ("count", Int, |_, block| int(Some(block.count))),
        ("share", Float, |profile, block| float(profile.share(block))),
        ("size", Int, |_, block| int(block.size)),
        ("active_lanes", Int, |_, block| int(block.lanes)),
    ],
    scan: |table, data, request, sink| {
        let mut counts = blocks::gather(data.inputs, data.selection, false)?;
        counts.look_inside(data.inputs, usize::MAX, false)?;
        let cell = |(profile, block): &(Rc<Profile>, Block), at: usize| {
            table.columns[at].2(profile, block)
        };
        let rows = counts.profiles().map(Rc::new).flat_map(|profile| {
            let blocks = profile.blocks.clone().into_iter();
            blocks.map(move |block| (Rc::clone(&profile), block))
        });
        _ = send_rows(rows, cell, request, sink)?;
        let hints = counts.hints().into_iter().chain(&counts.warnings).cloned();
        Ok(hints.chain(counts.describe_uncounted()).collect())
    },
};

pub(super) const STALLS: Analysis<fn(Site, &str, u64) -> Cell> = Analysis {
    name: "stalls",
    columns: &[
        ("kernel", Text, |site, _, _| {
            text(kernel(site).map(Name::text))
        }),
        ("kernel_id", Text, |site, _, _| {
            text(kernel(site).and_then(Name::hex_id))
        }),
        ("symbol", Text, |site, _, _| {
            text(kernel(site).and_then(Name::mangled))
        }),
        ("ip", Address, |site, _, _| {
            site.place.address.map_or(Cell::Null, Cell::Address)
        }),
        ("offset", Int, |site, _, _| int(site.place.offset)),
        ("file", Text, |site, _, _| text(site.place.file.as_deref())),
        ("line", Int, |site, _, _| int(site.place.line)),
        ("instruction", Text, |site, _, _| {
            text(site.place.instruction.as_deref())
        }),
        ("reason", Text, |_, reason, _| text(Some(reason))),
        ("samples", Int, |_, _, samples| int(Some(samples))),
    ],
    scan: |table, data, request, sink| {
        let mut stalls = Stalls::gather(data.inputs, data.selection)?;
        stalls.look_inside(data.inputs, usize::MAX)?;
        let cell =
            |&(site, reason, samples): &_, at: usize| table.columns[at].2(site, reason, samples);
        _ = send_rows(
            stalls.sites().flat_map(Site::by_reason),
            cell,
            request,
            sink,
        )?;
        Ok(stalls.warnings.into_iter().chain(stalls.hints).collect())
    },
};

pub(super) const COUNTERS: Analysis<fn(&Row) -> Cell> = Analysis {
    name: "counters",
    columns: &[
        ("kernel", Text, |row| text(Some(row.kernel.name.text()))),
        ("kernel_id", Text, |row| text(row.kernel.name.hex_id())),
        ("symbol", Text, |row| text(row.kernel.name.mangled())),
        ("counter", Text, |row| text(Some(&row.counter.name))),
        ("unit", Text, |row| text(row.counter.unit.as_ref())),
        ("launches", Int, |row| int(Some(row.launches))),
        ("total", Float, |row| float(row.total)),
        ("mean", Float, |row| float(row.mean)),
        ("min", Float, |row| float(row.min)),
        ("max", Float, |row| float(row.max)),
        ("serialised", Bool, |row| Cell::Bool(row.kernel.serialised)),
        ("passes", Int, |row| int(Some(row.kernel.passes))),
    ],
    scan: |table, data, request, sink| {
        let counters = Counters::gather(data.inputs, data.selection)?;
        let rows = counters.kernels.iter().flat_map(Kernel::rows);
        _ = send_rows(rows, |row, at| table.columns[at].2(row), request, sink)?;
        Ok(counters.warnings)
    },
};

fn kernel(site: Site<'_>) -> Option<&Name> {
    site.kernel.name.as_deref()
}

fn float(number: Option<f64>) -> Cell {
    number.map_or(Cell::Null, Cell::Float)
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
