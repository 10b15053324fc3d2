//! A launch's counters. They are in the device's memory, which alone is sure to have atomics, and
//! commands around the launch zero them and copy them to the host.

use std::sync::Arc;

use gprec_ring::Level;

use crate::blocks::{Counting, Invocation};
use crate::level_zero::driver::{self, Callee};
use crate::level_zero::stock::Snapshot;
use crate::level_zero::table::Id;
use crate::selection::Launches;
use crate::thread::Thread;

/// How long to wait for the copy behind a kernel that has ended.
const COPY_PATIENCE_NS: usize = 1_000_000_000;

pub(super) static LAUNCHES: Launches = Launches::new();

#[derive(Clone)]
pub(in crate::level_zero) struct Counters {
    pub(super) counting: Arc<Counting>,
    pub(super) on_device: usize,
    pub(in crate::level_zero) copy: Arc<Snapshot>,
    /// How many launches of the kernel came before. A regular list learns that as it is executed.
    pub(super) launch: Option<u64>,
}

impl Counters {
    pub(super) fn append_zeroing(&self, list: usize) -> Result<(), i32> {
        static ZERO: u8 = 0;
        let (zero, bytes) = (&raw const ZERO as usize, self.counting.buffer_bytes);
        Id::zeCommandListAppendMemoryFill.call([list, self.on_device, zero, 1, bytes, 0, 0, 0])?;
        driver::barrier(list, 0)
    }

    pub(super) fn append_copy(&self, list: usize) -> Result<(), i32> {
        let bytes = self.counting.buffer_bytes;
        driver::barrier(list, 0)?;
        Id::zeCommandListAppendMemoryCopy.call([
            list,
            self.copy.memory,
            self.on_device,
            bytes,
            0,
            0,
            0,
        ])?;
        driver::barrier(list, self.copy.done)
    }

    /// For one run of the launch. `None` if `--launches` does not choose it.
    pub(in crate::level_zero) fn expect(
        &self,
        kernel: u64,
        global_size: [u64; 3],
    ) -> Option<Box<Counts>> {
        Some(Box::new(Counts {
            launch: self.launch.or_else(|| LAUNCHES.choose(kernel))?,
            counters: self.clone(),
            global_size,
            taken: None,
        }))
    }
}

/// The counts that a flight is to bring.
pub(in crate::level_zero) struct Counts {
    counters: Counters,
    launch: u64,
    global_size: [u64; 3],
    taken: Option<Result<Vec<u64>, &'static str>>,
}

impl Counts {
    /// Reads the counts of a kernel that has ended, before their memory is reused.
    pub(in crate::level_zero) fn take(&mut self) {
        let Counters { counting, copy, .. } = &self.counters;
        self.taken.get_or_insert_with(|| {
            Id::zeEventHostSynchronize
                .call([copy.done, COPY_PATIENCE_NS])
                .map_err(|_| "the device did not deliver its counters; please report this")?;
            let length = counting.buffer_bytes / size_of::<u64>();
            // SAFETY: the copy has that room and is done, and its context is still there.
            Ok(unsafe { std::slice::from_raw_parts(copy.memory as *const u64, length) }.into())
        });
    }

    /// Their memory is about to be reused, and the kernel has not ended.
    pub(in crate::level_zero) fn lose(&mut self) {
        self.taken.get_or_insert(Err(
            "its list was executed again, or destroyed, before it had finished; wait for each \
             execution",
        ));
    }

    pub(in crate::level_zero) fn send(mut self, command: u64, thread: &Thread) {
        self.take();
        let Self {
            counters,
            launch,
            global_size,
            taken,
        } = self;
        match taken.filter(|_| thread.records(Level::Paused)) {
            Some(Ok(counts)) => counters.counting.send(
                Invocation {
                    command,
                    launch,
                    global_size,
                },
                counts,
                thread,
            ),
            Some(Err(reason)) => counters.counting.report(reason, thread),
            None => {}
        }
    }
}
