//! Who and where: the run, and its processes, threads, devices and queues.

use rkyv::{Archive, Deserialize, Serialize};

use super::{ALL_TIME, Codec, Encoded, check_names, check_rowless_frame, check_times, unarchive};
use crate::Frame;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Archive, Serialize, Deserialize)]
        pub struct $name(pub u32);
    )*};
}

ids! {
    /// Unique within a trace, unlike a pid, which `exec` keeps and the system reuses.
    ProcessId;
    /// Unique within a trace. Processes that use the same device share its id.
    DeviceId;
    /// Unique within a trace.
    QueueId;
}

/// Entries that are new or have changed. A later entry replaces an earlier one with the same id.
///
/// Damage can take any entry away, so a reader has to cope with ids that no entry describes.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize)]
pub struct Catalog {
    pub run: Option<Run>,
    pub processes: Vec<Process>,
    pub threads: Vec<Thread>,
    pub devices: Vec<Device>,
    pub queues: Vec<Queue>,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Run {
    /// The program that wrote the trace, and its version.
    pub producer: String,
    pub host: String,
    pub command_line: Vec<String>,
    pub rank: Option<u32>,
    /// The Unix time of the trace's time 0.
    pub start_unix_ns: Option<u64>,
    pub calls_kept: CallsKept,
    /// Whatever else describes the recording, under lower_snake_case names.
    pub properties: Vec<(String, String)>,
}

impl Run {
    pub fn property(&self, name: &str) -> Option<&str> {
        let found = self.properties.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.as_str())
    }
}

/// Which host calls the trace holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum CallsKept {
    /// What suits each API: `Work` for CUDA, and `All` for the others.
    Default,
    All,
    /// Those that enqueue, wait, allocate or build.
    Work,
    None,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Process {
    pub id: ProcessId,
    pub pid: u32,
    pub parent_pid: Option<u32>,
    pub rank: Option<u32>,
    pub name: String,
    pub command_line: Vec<String>,
    /// When it was first seen.
    pub start_ns: u64,
    /// When it was seen to have ended.
    pub end_ns: Option<u64>,
    /// Known only for a process that the recorder waited for.
    pub exit: Option<Exit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Thread {
    pub process: ProcessId,
    pub tid: u32,
    pub name: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Archive, Serialize, Deserialize,
)]
pub enum Api {
    OpenCl,
    LevelZero,
    Cuda,
    Hip,
    Other,
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenCl => "opencl",
            Self::LevelZero => "level-zero",
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Other => "other",
        }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Archive, Serialize, Deserialize,
)]
pub enum DeviceType {
    Cpu,
    Gpu,
    Accelerator,
}

impl DeviceType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
            Self::Accelerator => "accelerator",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Device {
    pub id: DeviceId,
    pub api: Api,
    pub device_type: DeviceType,
    pub name: String,
    /// Under lower_snake_case names, such as `platform`, `driver` and `compute_units`.
    pub properties: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Queue {
    pub id: QueueId,
    pub process: ProcessId,
    pub device: DeviceId,
    pub in_order: bool,
    /// What the API or the program calls it, if anything.
    pub name: Option<String>,
}

impl Catalog {
    fn validate(&self) -> Result<(), String> {
        check_names(self.processes.iter().map(|process| &process.name))?;
        check_names(self.threads.iter().map(|thread| &thread.name))?;
        check_names(self.devices.iter().map(|device| &device.name))?;
        check_names(self.queues.iter().filter_map(|queue| queue.name.as_ref()))?;
        check_times(self.run.iter().filter_map(|run| run.start_unix_ns))?;
        check_times(self.processes.iter().map(|process| process.start_ns))?;
        check_times(self.processes.iter().filter_map(|process| process.end_ns))
    }
}

impl Codec for Catalog {
    fn encode(&self) -> Result<Encoded, String> {
        self.validate()?;
        Encoded::new(self, 0, ALL_TIME)
    }

    fn decode(archive: &[u8], frame: &Frame) -> Result<Self, String> {
        check_rowless_frame(frame, ALL_TIME)?;
        let catalog: Self = unarchive(archive)?;
        catalog.validate().map(|()| catalog)
    }
}
