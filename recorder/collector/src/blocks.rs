//! Gathers one process's block maps and counter buffers into chunks.

use gprec_format::blockmap::{Buffer, KernelMap, MAX_COUNTS, Uncounted};
use gprec_format::{
    BlockCounts, BlockMap, CommandKind, Commands, Invocation, Operation, Outcome, ProcessId,
};

use crate::commands::CommandLog;
use crate::sink::{CHUNK_ROWS, Sink};

/// Few enough that compressing them does not keep the collector from the rings.
const CHUNK_COUNTS: usize = MAX_COUNTS / 8;

/// What `--blocks` came to in a whole recording, from which `gprec` words its closing line.
#[derive(Default)]
pub struct BlockSummary {
    /// How many buffers of counts the trace holds. A counted launch has at least one.
    pub buffers: u64,
    /// The first kernel that was declined, with the reason.
    pub first_declined: Option<Uncounted>,
    /// The name of the first kernel that was launched, counted or not.
    pub first_launched: Option<String>,
    /// Whether an instrumented launch failed, or was not seen to end.
    pub has_unfinished: bool,
}

impl BlockSummary {
    /// Accounts for a chunk. Its rows are read only if it has an instrumented launch.
    pub(crate) fn add_commands(&mut self, chunk: &Commands) {
        let operations = &chunk.operations;
        if self.first_launched.is_none() {
            let kernel =
                (operations.iter()).find(|operation| operation.kind == CommandKind::Kernel);
            self.first_launched = kernel.map(|kernel| kernel.name.clone());
        }
        let is_instrumented = |operation: &Operation| {
            (operation.properties.iter()).any(|(name, _)| name == "instrumented")
        };
        self.has_unfinished |= operations.iter().any(is_instrumented)
            && chunk.rows.iter().any(|row| {
                matches!(row.outcome, Outcome::Unfinished | Outcome::Failed)
                    && is_instrumented(&operations[row.operation as usize])
            });
    }
}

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
        sink.blocks.buffers += 1;
        self.process = commands.process();
        self.counts += buffer.counts.len();
        self.rows.push(Invocation {
            correlation: cause.as_ref().map(|cause| cause.correlation),
            launch_ns: cause.map(|cause| cause.launch_ns),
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
    let kernel = kernel.bounded();
    (sink.blocks.first_declined).get_or_insert_with(|| kernel.clone());
    sink.write(&BlockMap::Uncounted(kernel));
}

/// The writer would refuse it too, and that would end the trace.
fn refuse(fault: &str, sink: &mut Sink) {
    sink.report("block-counts-lost", true, || {
        format!("a kernel's block counts are lost: {fault}")
    });
}
