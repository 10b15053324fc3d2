//! Whether each trace is whole, and where it is damaged.

use gprec_analysis::base::units::counted;
use gprec_analysis::contents::Integrity;
use gprec_format::Damage;

use crate::doc::{Document, Layout, Part, Value};

pub(crate) fn document(verdicts: &[Integrity], whole: bool) -> Document<'_> {
    let lines = verdicts.iter().map(|it| match &it.fault {
        Some(fault) => format!("{}: {fault}", it.trace),
        None => format!("{}: whole, {}", it.trace, counted(it.chunks, "chunk")),
    });
    let traces = Layout::<&Integrity>::new("traces")
        .data("trace", |it| Value::text(&it.trace))
        .data("whole", |it| Value::Bool(it.fault.is_none()))
        .data("live", |it| Value::Bool(it.live))
        .data("cut", |it| Value::Bool(it.losses.cut))
        .data("chunks", |it| Value::count(it.chunks))
        .data("calls_lost", |it| Value::Count(it.losses.calls))
        .data("commands_lost", |it| Value::Count(it.losses.commands));
    let damage = Layout::<(&Integrity, &Damage)>::new("damage")
        .column("trace", "Trace", |(it, _)| Value::text(&it.trace))
        .column("offset", "Offset", |(_, it)| Value::id(it.offset))
        .column("bytes", "Bytes", |(_, it)| Value::bytes(it.bytes))
        .column("cause", "Cause", |(_, it)| Value::text(&it.cause));
    let places =
        (verdicts.iter()).flat_map(|it| it.losses.damage.iter().map(move |place| (it, place)));
    vec![
        Part::Prose(lines.collect()),
        Part::Field("whole", Value::Bool(whole)),
        traces.rows("", verdicts),
        damage.rows("Damage", places),
    ]
}
