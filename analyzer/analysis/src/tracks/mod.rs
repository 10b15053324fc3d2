//! What the page's timeline draws: each process's host and devices over time.
//!
//! `owners` lists the processes with what is known of them at any time: their devices and queues,
//! their unfinished work, and when they were not recorded. A window of time is then read in one of
//! two ways. `bins` sums it in equal parts, whatever its size, and `slices` has each single event,
//! unless there are too many.

mod bins;
mod owners;
mod slices;

use std::collections::BTreeMap;

use anyhow::Result;
use gprec_format::{CommandKind, DeviceId, ProcessId};
use rayon::prelude::*;

use crate::base::Name;
use crate::input::{Input, Inputs};

pub use bins::{Binned, Bins};
pub use owners::{Owner, Unfinished};
pub use slices::{Slice, Slices};

/// A process in one trace. Several captures of it are one, and have the id of the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnerId {
    /// The index of its trace among the inputs' sources.
    pub trace: usize,
    pub process: ProcessId,
}

/// One of a process's tracks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Ranges,
    Samples,
    Host,
    Device(DeviceId),
}

/// Which tracks of a process are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Devices,
    All,
}

/// The processes to read.
pub type Choice = BTreeMap<OwnerId, Extent>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activity {
    Compute,
    Communication,
    Transfer,
    /// A call that waits for a device, and any other call.
    Wait,
    Call,
    Range,
    /// The host was seen at a line of the user's code, outside any call.
    Sample,
}

impl Activity {
    /// Returns `None` for a command that keeps no device busy.
    fn of_command(kind: CommandKind, name: &Name) -> Option<Self> {
        match kind {
            CommandKind::Marker => None,
            CommandKind::Kernel if name.is_collective() => Some(Self::Communication),
            CommandKind::Kernel | CommandKind::Batch => Some(Self::Compute),
            _ => Some(Self::Transfer),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Communication => "communication",
            Self::Transfer => "transfer",
            Self::Wait => "wait",
            Self::Call => "call",
            Self::Range => "range",
            Self::Sample => "sample",
        }
    }
}

/// The chosen processes of one open trace.
struct Chosen<'a> {
    input: &'a Input<'a>,
    processes: BTreeMap<ProcessId, (OwnerId, Extent)>,
}

impl Chosen<'_> {
    /// Returns the owner of a process's track, if that track is to be read.
    fn owner(&self, process: ProcessId, place: Place) -> Option<OwnerId> {
        let &(owner, extent) = self.processes.get(&process)?;
        (extent == Extent::All || matches!(place, Place::Device(_))).then_some(owner)
    }

    fn has_hosts(&self) -> bool {
        (self.processes.values()).any(|&(_, extent)| extent == Extent::All)
    }
}

/// Reads each trace that has a chosen process, in parallel. An id that no trace has is ignored.
fn read_chosen<T: Send>(
    inputs: &Inputs,
    choice: &Choice,
    read: impl Fn(&Chosen) -> T + Sync,
) -> Result<Vec<T>> {
    let mut traces = Vec::from_iter(choice.keys().map(|owner| owner.trace));
    traces.dedup();
    let sources = (traces.par_iter()).filter_map(|&trace| inputs.sources().get(trace));
    let results = sources.map(|source| {
        let input = &inputs.open(source)?;
        let processes = owners::ids(input).into_iter();
        let processes = processes
            .filter_map(|(process, owner)| Some((process, (owner, *choice.get(&owner)?))))
            .collect();
        Ok(read(&Chosen { input, processes }))
    });
    results.collect()
}
