//! The values of hardware counters over single launches of kernels.

use rkyv::{Archive, Deserialize, Serialize};

use super::{Codec, Encoded, check_frame_times, check_indices, check_names, cover, unarchive};
use crate::{DeviceId, Frame, ProcessId};

/// Launches of one process, over which the same counters were read.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize)]
pub struct CounterSamples {
    pub process: ProcessId,
    pub counters: Vec<Counter>,
    pub kernels: Vec<MeasuredKernel>,
    pub rows: Vec<MeasuredLaunch>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct Counter {
    pub name: String,
    pub unit: Option<String>,
    /// Whether it is a share, a rate or the like, whose values it makes no sense to add.
    pub ratio: bool,
}

/// What many launches have in common: a kernel on a device, measured in one way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct MeasuredKernel {
    /// The name as the driver gave it.
    pub name: String,
    pub kernel_id: Option<u64>,
    pub device: DeviceId,
    /// Whether it was made to run alone.
    pub serialised: bool,
    /// How often it ran to give one launch's values. More than 1 if it was replayed.
    pub passes: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize)]
pub struct MeasuredLaunch {
    /// An index into [`CounterSamples::kernels`]; the reader has checked it.
    pub kernel: u32,
    /// These two are those of the launch's command, if the trace has one.
    pub correlation: u64,
    pub launch_ns: u64,
    /// A finite value for each of [`CounterSamples::counters`]. The reader has checked that.
    pub values: Vec<Option<f64>>,
}

impl CounterSamples {
    /// Returns the time range of a well-formed chunk.
    fn validate(&self) -> Result<(u64, u64), String> {
        check_names(self.counters.iter().map(|counter| &counter.name))?;
        check_names(self.counters.iter().flat_map(|counter| &counter.unit))?;
        check_names(self.kernels.iter().map(|kernel| &kernel.name))?;
        check_indices(self.rows.iter().map(|row| row.kernel), self.kernels.len())?;
        let is_sound = |row: &MeasuredLaunch| {
            row.values.len() == self.counters.len()
                && row.values.iter().flatten().all(|value| value.is_finite())
        };
        if !self.rows.iter().all(is_sound) {
            return Err(
                "a launch does not have one finite value, or none, for each counter".into(),
            );
        }
        cover(self.rows.iter().map(|row| (row.launch_ns, row.launch_ns)))
    }
}

impl Codec for CounterSamples {
    fn encode(&self) -> Result<Encoded, String> {
        Encoded::new(self, self.rows.len(), self.validate()?)
    }

    fn decode(archive: &[u8], frame: &Frame) -> Result<Self, String> {
        let chunk: Self = unarchive(archive)?;
        if chunk.rows.len() != frame.rows as usize {
            return Err("the chunk does not hold the rows that its frame states".into());
        }
        check_frame_times(frame, chunk.validate()?).map(|()| chunk)
    }
}
