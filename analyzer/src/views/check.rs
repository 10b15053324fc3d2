//! Whether each trace is whole, and where it is damaged.

use gprec_analysis::base::units::counted;
use gprec_analysis::contents::Integrity;
use gprec_format::Damage;

use crate::doc::{Document, Layout, Part, Value};

pub(crate) fn document(integrity: &[Integrity], whole: bool) -> Document<'_> {
    let lines = integrity.iter().map(|trace| match &trace.fault {
        Some(fault) => format!("{}: {fault}", trace.trace),
        None => format!("{}: whole, {}", trace.trace, counted(trace.chunks, "chunk")),
    });
    let traces = Layout::<&Integrity>::new("traces")
        .data("trace", |trace| Value::text(&trace.trace))
        .data("whole", |trace| Value::Bool(trace.fault.is_none()))
        .data("live", |trace| Value::Bool(trace.live))
        .data("cut", |trace| Value::Bool(trace.losses.cut))
        .data("chunks", |trace| Value::count(trace.chunks))
        .data("calls_lost", |trace| Value::Count(trace.losses.calls))
        .data("commands_lost", |trace| Value::Count(trace.losses.commands));
    let damage = Layout::<(&Integrity, &Damage)>::new("damage")
        .column("trace", "Trace", |(trace, _)| Value::text(&trace.trace))
        .column("offset", "Offset", |(_, damage)| Value::id(damage.offset))
        .column("bytes", "Bytes", |(_, damage)| Value::bytes(damage.bytes))
        .column("cause", "Cause", |(_, damage)| Value::text(&damage.cause));
    let places = (integrity.iter())
        .flat_map(|trace| trace.losses.damage.iter().map(move |place| (trace, place)));
    vec![
        Part::Prose(lines.collect()),
        Part::Field("whole", Value::Bool(whole)),
        traces.rows("", integrity),
        damage.rows("Damage", places),
    ]
}
