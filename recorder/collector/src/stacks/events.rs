//! The rows that say which call had which stack, and where quiet threads were.

use gprec_format::{ProcessId, TableBuilder};
use gprec_tables::{CallStack, Row, StackSample};

use crate::sink::Sink;

pub(super) struct Events {
    calls: Vec<CallStack>,
    call_rows: TableBuilder,
    sample_rows: TableBuilder,
}

impl Events {
    pub(super) fn new(process: ProcessId) -> Self {
        Self {
            calls: Vec::new(),
            call_rows: TableBuilder::of::<CallStack>(Some(process)),
            sample_rows: TableBuilder::of::<StackSample>(Some(process)),
        }
    }

    #[inline]
    pub(super) fn add_call(&mut self, correlation: u64, stack: u32, time_ns: u64, sink: &mut Sink) {
        self.calls.push(CallStack {
            correlation,
            stack,
            time_ns: Some(time_ns),
        });
        if self.calls.len() == sink.chunk_rows {
            self.flush(sink);
        }
    }

    pub(super) fn add_sample(&mut self, sample: StackSample, sink: &mut Sink) {
        self.sample_rows.push(sample.cells());
        if self.sample_rows.is_full() {
            self.flush(sink);
        }
    }

    /// Rising correlation ids and a repeating pattern of stacks compress to almost nothing. A time
    /// for every row would cost more than both, so only the chunk's two bounds keep theirs.
    pub(super) fn flush(&mut self, sink: &mut Sink) {
        self.calls.sort_by_key(|call| call.correlation);
        let times = || self.calls.iter().filter_map(|call| call.time_ns);
        let bounds = [times().min(), times().max()];
        for mut call in self.calls.drain(..) {
            call.time_ns.take_if(|time| !bounds.contains(&Some(*time)));
            self.call_rows.push(call.cells());
        }
        for rows in [&mut self.call_rows, &mut self.sample_rows] {
            rows.take().inspect(|table| sink.write(table));
        }
    }
}
