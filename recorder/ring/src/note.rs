//! Rare messages of variable length: names, API tables and errors.

use gprec_blockmap::{Buffer, KernelMap, Uncounted};
use serde::{Deserialize, Serialize};

use crate::Geometry;

/// The agent cuts a name to this length.
pub const MAX_NAME_BYTES: usize = 1 << 20;

/// The largest source or binary that a trace takes.
pub const MAX_MODULE_BYTES: usize = 30 << 20;

/// What a process says when it attaches. It is all that the collector needs to read the rings,
/// even if the process is dead by then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub parent_pid: u32,
    pub rank: Option<u32>,
    pub name: String,
    pub command_line: Vec<String>,
    pub start_tick: u64,
    /// Function numbers count on from one table to the next.
    pub apis: Vec<ApiTable>,
    /// That of the region sent along. A process that sends none says why in `anomaly`.
    pub geometry: Option<Geometry>,
    pub anomaly: Option<Anomaly>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Api {
    OpenCl,
    LevelZero,
    Cuda,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiTable {
    pub api: Api,
    pub functions: Vec<FunctionNote>,
    /// A result that is not listed is an error, unless it is 0.
    pub results: Vec<ResultNote>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FunctionNote {
    pub name: String,
    /// Whether it enqueues, waits, allocates or builds.
    pub is_work: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResultNote {
    pub code: i32,
    pub name: String,
    pub failed: bool,
}

/// The type of the devices behind a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Backend {
    /// No device, or devices of several types.
    None,
    Cpu,
    Gpu,
    Accelerator,
}

impl Backend {
    #[inline(always)]
    pub fn from_bits(bits: u8) -> Self {
        match bits & 3 {
            0 => Self::None,
            1 => Self::Cpu,
            2 => Self::Gpu,
            _ => Self::Accelerator,
        }
    }
}

/// A note goes through a ring, before the records that depend on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Note {
    /// The records that follow in this ring are this thread's.
    Thread {
        tid: u32,
        name: String,
    },
    Queue {
        queue: u32,
        in_order: bool,
        device: DeviceNote,
    },
    Clock(ClockReading),
    Kernel {
        kernel: u64,
        name: String,
    },
    Counters(crate::CounterNote),
    Activity(crate::ActivityNote),
    Anomaly(Anomaly),
    BlockMap(Box<KernelMap>),
    Uncounted(Uncounted),
    BlockCounts {
        /// The launch that was counted, if the agent recorded it.
        command: Option<u64>,
        buffer: Buffer,
    },
    Stalls(crate::StallNote),
    Module {
        id: u64,
        bytes: Vec<u8>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceNote {
    /// The same in every process that uses the device, and differs between devices of one model.
    pub identity: u64,
    pub api: Api,
    pub backend: Backend,
    pub name: String,
    pub properties: Vec<(String, String)>,
    /// The nominal length of a tick of its timestamps.
    pub tick_ns: f64,
    /// Its timestamps wrap at this width, where the API says.
    pub valid_bits: Option<u8>,
}

/// What a device's clock showed, between two ticks of the session's clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockReading {
    /// Any queue of the device.
    pub queue: u32,
    pub device_tick: u64,
    pub before: u64,
    pub after: u64,
}

/// One occurrence of something that the agent could not do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anomaly {
    pub kind: String,
    pub message: String,
    /// Whether the trace lacks data because of it.
    pub loss: bool,
}

/// This process's rank, as its launcher set it. The innermost launcher comes first: torchrun runs
/// under MPI or Slurm, and MPI under Slurm. A job of one process has no ranks.
pub fn rank_from_environment() -> Option<u32> {
    let number = |name: &str| std::env::var(name).ok()?.parse::<u32>().ok();
    // `RANK` alone is too common a name, and Slurm gives a batch script the number 0 as well.
    let of_several =
        |size: &str, rank: &str| number(size).filter(|&size| size > 1).and(number(rank));
    let innermost = of_several("WORLD_SIZE", "RANK");
    if number("OMPI_COMM_WORLD_SIZE").or_else(|| number("PMI_SIZE")) == Some(1) {
        return innermost;
    }
    innermost
        .or_else(|| number("OMPI_COMM_WORLD_RANK"))
        .or_else(|| number("PMI_RANK"))
        .or_else(|| number("PMIX_RANK"))
        .or_else(|| number("PALS_RANKID"))
        .or_else(|| of_several("SLURM_NTASKS", "SLURM_PROCID"))
}
