//! `--counters`: hardware metrics over each chosen launch.

use gprec_cupti::{Context, CounterReader, Plan, Profiler, Reading, Result};
use gprec_ring::{CounterMessage, CounterValue, Message, Settings};

use super::mode::Meter;
use super::{KernelLaunch, times};
use crate::api::cuda::cupti::Cupti;
use crate::api::cuda::driver::ask;
use crate::core::thread::Thread;

struct Counters {
    cupti: &'static Cupti,
    reader: CounterReader<'static>,
    /// The time on CUPTI's clock just before the launch.
    began_ns: Option<u64>,
}

/// Sets the counters up in a context. Returns `None` if the GPU has none of them.
pub(super) fn open(
    cupti: &'static Cupti,
    profiler: &'static Profiler,
    context: Context,
    device: u32,
    settings: &Settings,
    thread: &Thread,
) -> Result<Option<Box<dyn Meter>>> {
    let reader = CounterReader::new(profiler, context, device, &settings.counters)?;
    let Plan {
        metrics,
        unknown,
        refused,
        passes,
        ..
    } = reader.plan();
    if !unknown.is_empty() {
        let message = format!(
            "this NVIDIA GPU has no counter named {}; see `gprec --counters list`",
            unknown.join(" or ")
        );
        thread.report("counters-unknown", message, true);
    }
    if !refused.is_empty() {
        let message = format!(
            "CUPTI cannot read {} together with the other counters; record again without those",
            refused.join(" or ")
        );
        thread.report("counters-refused", message, true);
    }
    if metrics.is_empty() {
        return Ok(None);
    }
    if *passes > 1 && settings.launches.is_none() {
        let message = format!(
            "these counters need {passes} runs of each CUDA launch, which is slow; `--launches \
             0:1` measures each kernel once"
        );
        thread.report("counters-replayed", message, false);
    }
    Ok(Some(Box::new(Counters {
        cupti,
        reader,
        began_ns: None,
    })))
}

impl Meter for Counters {
    fn begin(&mut self, launch: &KernelLaunch, _: &Thread) -> Result<()> {
        self.reader.start()?;
        times::expect(launch.command);
        // SAFETY: it takes a place for the answer.
        self.began_ns = ask(|time| unsafe { (self.cupti.call.timestamp)(time) });
        Ok(())
    }

    fn end(&mut self, launch: &KernelLaunch, succeeded: bool, thread: &Thread) -> Result<()> {
        let reading = self.reader.stop();
        if !succeeded {
            times::cancel(launch.command);
            return reading.map(drop);
        }
        let duration_ns = reading
            .as_ref()
            .ok()
            .and_then(|reading| reading.as_ref()?.duration_ns);
        let span = (self.began_ns.zip(duration_ns)).map(|(start, length)| [start, start + length]);
        if let Some(record) = times::supply(launch.command, span.unwrap_or_default()) {
            thread.push(record.words());
        }
        match reading? {
            Some(reading) => _ = thread.send(&self.message(launch.command, reading)),
            None => {
                let message = "a CUDA launch has no counters: it failed, or a graph ran beside it";
                thread.report("counters-lost", message.into(), true);
            }
        }
        Ok(())
    }
}

impl Counters {
    fn message(&self, command: u64, reading: Reading) -> Message {
        let plan = self.reader.plan();
        let values = plan.metrics.iter().zip(reading.values);
        let values = values.map(|(metric, value)| CounterValue {
            name: metric.name.clone(),
            unit: metric.unit.clone(),
            ratio: !metric.is_sum,
            value,
        });
        Message::Counters(CounterMessage {
            command,
            passes: plan.passes,
            values: values.collect(),
        })
    }
}
