//! A launch's counters. They are in the device's memory, which alone is sure to have atomics, and
//! commands around the launch zero them and copy them to the host.

use std::sync::Arc;
use std::time::Duration;

use gprec_ring::Level;

use super::resources::Readback;
use crate::core::thread::Thread;
use crate::services::blocks::{Counting, Invocation};
use crate::services::selection::Launches;

/// How long to wait for the copy behind a kernel that has ended.
const COPY_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) static LAUNCHES: Launches = Launches::new();

#[derive(Clone)]
pub(super) struct Counters {
    pub(super) counting: Arc<Counting>,
    pub(super) readback: Arc<Readback>,
    /// How many launches of the kernel came before. A regular list learns that as it is executed.
    pub(super) launch: Option<u64>,
}

impl Counters {
    /// Returns what one run of the launch is to bring, or `None` if `--launches` leaves it out.
    pub(super) fn expect(&self, kernel: u64, global_size: [u64; 3]) -> Option<Box<Counts>> {
        Some(Box::new(Counts {
            launch: self.launch.or_else(|| LAUNCHES.choose(kernel))?,
            counters: self.clone(),
            global_size,
            taken: None,
        }))
    }
}

/// The counts that a pending command is to bring.
pub(super) struct Counts {
    counters: Counters,
    launch: u64,
    global_size: [u64; 3],
    taken: Option<Result<Vec<u64>, &'static str>>,
}

impl Counts {
    /// Whether [`Self::take`] would not have to wait.
    pub(super) fn have_arrived(&self) -> bool {
        self.taken.is_some() || self.counters.readback.is_done()
    }

    /// Reads the counts of a kernel that has ended, before their memory is reused.
    pub(super) fn take(&mut self) {
        let Counters {
            counting, readback, ..
        } = &self.counters;
        self.taken.get_or_insert_with(|| {
            (readback.read_counters(counting.buffer_bytes / size_of::<u64>(), COPY_TIMEOUT))
                .ok_or("the device did not deliver its counters; please report this")
        });
    }

    /// Their memory is about to be reused, and the kernel has not ended.
    pub(super) fn lose(&mut self) {
        self.taken.get_or_insert(Err(
            "its list was executed again, or destroyed, before it had finished; wait for each \
             execution",
        ));
    }

    pub(super) fn send(mut self, command: u64, thread: &Thread) {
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
