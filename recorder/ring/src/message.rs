//! Rare messages of variable length: names, API tables and errors.

use gprec_blockmap::{Buffer, KernelMap, Uncounted};
use serde::{Deserialize, Serialize};

use crate::{Geometry, Role};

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
    pub apis: Vec<ApiTable>,
    /// The layout of the region that is sent along. A process that sends none says why in
    /// `anomaly`.
    pub geometry: Option<Geometry>,
    pub anomaly: Option<Anomaly>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Api {
    OpenCl,
    LevelZero,
    Cuda,
}

impl Api {
    /// Each API numbers its functions within a range of its own, which begins here.
    pub const fn first_function(self) -> u16 {
        self as u16 * 0x2000
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiTable {
    pub api: Api,
    /// The number of its first function. The others count on from it.
    pub first: u16,
    pub functions: Vec<FunctionInfo>,
    /// A result that is not listed is an error, unless it is 0.
    pub results: Vec<ResultInfo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FunctionInfo {
    pub name: String,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResultInfo {
    pub code: i32,
    pub name: String,
    pub failed: bool,
}

/// The type of the devices behind a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DeviceType {
    /// No device, or devices of several types.
    None,
    Cpu,
    Gpu,
    Accelerator,
}

impl DeviceType {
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

/// A message goes through a ring, before the records that depend on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// The records that follow in this ring are this thread's.
    Thread {
        tid: u32,
        name: String,
    },
    Queue {
        queue: u32,
        in_order: bool,
        device: DeviceInfo,
        /// The number by which CUDA's own tools know the stream.
        stream: Option<u32>,
    },
    Clock(ClockReading),
    /// Functions that were not known when the process attached.
    Functions(ApiTable),
    /// The start or the end of a range, on the thread that writes it.
    Range {
        tick: u64,
        edge: Edge,
    },
    Kernel {
        kernel: u64,
        name: String,
    },
    Counters(crate::CounterMessage),
    Activity(crate::ActivityMessage),
    Collective(crate::CollectiveMessage),
    Memory(crate::MemoryMessage),
    Anomaly(Anomaly),
    BlockMap(Box<KernelMap>),
    Uncounted(Uncounted),
    BlockCounts {
        /// The launch that was counted, if the agent recorded it.
        command: Option<u64>,
        buffer: Buffer,
    },
    Stacks(crate::StackMessage),
    Stalls(crate::StallMessage),
    Module {
        id: u64,
        bytes: Vec<u8>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Edge {
    /// A thread has a stack of ranges in each domain.
    Push {
        domain: u64,
        name: String,
    },
    Pop {
        domain: u64,
    },
    Start {
        id: u64,
        name: String,
    },
    End {
        id: u64,
    },
    Mark {
        name: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    /// The same in every process that uses the device, and differs between devices of one model.
    pub identity: u64,
    pub api: Api,
    pub device_type: DeviceType,
    /// Its maker, as in [`crate::DeviceVendor`], if the driver says.
    pub vendor_id: Option<u32>,
    pub name: String,
    pub properties: Vec<(String, String)>,
    /// The nominal length of a tick of its timestamps.
    pub tick_ns: f64,
    /// Its timestamps wrap at this width, where the API says.
    pub valid_bits: Option<u8>,
    pub location: Location,
}

/// What finds a device outside its API, as far as the driver says. Its index would not: variables
/// such as `CUDA_VISIBLE_DEVICES` change that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub uuid: Option<[u8; 16]>,
    pub pci: Option<PciAddress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PciAddress {
    /// AMD's OpenCL does not give it.
    pub domain: Option<u32>,
    pub bus: u32,
    pub device: u32,
    pub function: u32,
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
