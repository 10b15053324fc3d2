//! Gathers one process's block maps and counter buffers into chunks.

use gprec_format::blockmap::{Buffer, KernelMap, MAX_COUNTS, Uncounted};
use gprec_format::{BlockCounts, BlockMap, Invocation, ProcessId};

use crate::commands::CommandLog;
use crate::sink::{CHUNK_ROWS, Sink};

/// Few enough that compressing them does not keep the collector from the rings.
const CHUNK_COUNTS: usize = MAX_COUNTS / 8;

#[derive(Default)]
pub(crate) struct BlockLog {
    process: ProcessId,
    rows: Vec<Invocation>,
    counts: usize,
}

impl BlockLog {
    pub(crate) fn add(
        &mut self,
        command: Option<u64>,
        buffer: Buffer,
        commands: &CommandLog,
        sink: &mut Sink,
    ) {
        if let Err(fault) = buffer.validate() {
            return refuse(&fault, sink);
        }
        let cause = command.and_then(|command| commands.correlation_of(command));
        self.process = commands.process();
        self.counts += buffer.counts.len();
        self.rows.push(Invocation {
            correlation: cause.as_ref().map(|it| it.correlation),
            launch_ns: cause.map(|it| it.launch_ns),
            buffer,
        });
        if self.counts >= CHUNK_COUNTS || self.rows.len() == CHUNK_ROWS {
            self.flush(sink);
        }
    }

    pub(crate) fn flush(&mut self, sink: &mut Sink) {
        self.counts = 0;
        for chunk in BlockCounts::pack(self.process, self.rows.drain(..)) {
            sink.write(&chunk);
        }
    }
}

pub(crate) fn write_map(map: Box<KernelMap>, sink: &mut Sink) {
    match map.validate() {
        Ok(()) => sink.write(&BlockMap::Counted(map)),
        Err(fault) => refuse(&fault, sink),
    }
}

pub(crate) fn write_uncounted(kernel: Uncounted, sink: &mut Sink) {
    sink.write(&BlockMap::Uncounted(kernel.bounded()));
}

/// The writer would refuse it too, and that would end the trace.
fn refuse(fault: &str, sink: &mut Sink) {
    sink.report("block-counts-lost", true, || {
        format!("a kernel's block counts are lost: {fault}")
    });
}
