//! `ganalyze check`: whether traces are whole, found by decoding every chunk.

use anyhow::Result;
use clap::Args;
use gprec_format::Damage;
use rayon::prelude::*;

use crate::input::{Input, Inputs, Losses, Paths};
use crate::output::OutputOptions;
use crate::render::units::counted;
use crate::table::{Layout, Part, Value};

#[derive(Args)]
#[command(after_help = "\
The exit status is 1 if a trace is damaged, cut short or still being written. Whether the
recording itself missed anything is for `ganalyze report` to say.

Example:
  ganalyze check ranks/ && rsync -a ranks/ archive/")]
pub(crate) struct Check {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    output: OutputOptions,
}

struct Verdict {
    trace: String,
    chunks: u64,
    live: bool,
    losses: Losses,
    /// `None` if the trace is whole.
    fault: Option<String>,
}

impl Check {
    /// Returns whether every trace is whole.
    pub(crate) fn run(&self) -> Result<bool> {
        let inputs = Inputs::find_unrelated(&self.paths)?;
        let output = self.output.open(&inputs)?;
        let mut verdicts = Vec::new();
        inputs.analyze(examine, |verdict| verdicts.push(verdict))?;
        let whole = verdicts.iter().all(|verdict| verdict.fault.is_none());

        let lines = verdicts.iter().map(|it| match &it.fault {
            Some(fault) => format!("{}: {fault}", it.trace),
            None => format!("{}: whole, {}", it.trace, counted(it.chunks, "chunk")),
        });
        let traces = Layout::<&Verdict>::new("traces")
            .data("trace", |it| Value::text(&it.trace))
            .data("whole", |it| Value::Bool(it.fault.is_none()))
            .data("live", |it| Value::Bool(it.live))
            .data("cut", |it| Value::Bool(it.losses.cut))
            .data("chunks", |it| Value::count(it.chunks))
            .data("calls_lost", |it| Value::Count(it.losses.calls))
            .data("commands_lost", |it| Value::Count(it.losses.commands));
        let damage = Layout::<(&Verdict, &Damage)>::new("damage")
            .column("trace", "Trace", |(it, _)| Value::text(&it.trace))
            .column("offset", "Offset", |(_, it)| Value::id(it.offset))
            .column("bytes", "Bytes", |(_, it)| Value::bytes(it.bytes))
            .column("cause", "Cause", |(_, it)| Value::text(&it.cause));
        let places =
            (verdicts.iter()).flat_map(|it| it.losses.damage.iter().map(move |place| (it, place)));
        let document = vec![
            Part::Prose(lines.collect()),
            Part::Field("whole", Value::Bool(whole)),
            traces.rows("", &verdicts),
            damage.rows("Damage", places),
        ];
        output.print(document, self.output.format)?;
        Ok(whole)
    }
}

fn examine(input: &Input) -> Verdict {
    let frames = input.trace.frames();
    frames.par_iter().for_each(|frame| input.verify(frame));
    let (losses, live) = (input.losses(), input.trace.is_live());
    let unfinished = live.then(|| "the trace is unfinished: it is still being written".into());
    Verdict {
        trace: input.name(),
        chunks: frames.len() as u64,
        live,
        fault: losses.describe().or(unfinished),
        losses,
    }
}
