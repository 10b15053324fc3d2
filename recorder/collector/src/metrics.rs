//! Takes the readings of devices' sensors, which `gprec` makes outside the program.

use gprec_format::TableBuilder;
use gprec_format::tables::{Metrics, Row};

use crate::sink::Sink;

pub(crate) struct MetricsLog(TableBuilder);

impl MetricsLog {
    pub(crate) fn new() -> Self {
        Self(TableBuilder::of::<Metrics>(None))
    }

    /// Keeps a reading if recording was on at its tick.
    pub(crate) fn add(&mut self, tick: u64, reading: Metrics, sink: &mut Sink) {
        let time_ns = sink.timebase.time_ns(tick);
        if sink.windows.contain(time_ns) {
            self.0.push(Metrics { time_ns, ..reading }.cells());
        }
        if self.0.is_full() {
            self.flush(sink);
        }
    }

    pub(crate) fn flush(&mut self, sink: &mut Sink) {
        self.0.take().inspect(|table| sink.write(table));
    }
}
