//! What a device's sensors showed over time.

use std::sync::Arc;

use crate::{Cell, Field};

crate::table! {
    /// One reading of a whole device, whoever uses it. What the device does not report is null.
    ///
    /// A share is from 0 to 1. Energy, shares and rates cover the time since the reading before.
    #[derive(Default)]
    #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
    Metrics in "metrics" {
        time_ns: u64 as Time,
        device: u32 as Device,
        power_watts: Option<f64> as Float,
        power_limit_watts: Option<f64> as Float,
        energy_joules: Option<f64> as Float,
        /// The clock of the compute units, and the most that it can be.
        clock_mhz: Option<u32> as Integer,
        max_clock_mhz: Option<u32> as Integer,
        memory_clock_mhz: Option<u32> as Integer,
        throttling: Option<Throttling> as Text,
        temperature_celsius: Option<f64> as Float,
        /// The memory that all processes use, with what the driver needs for each.
        memory_bytes: Option<u64> as Integer,
        /// The share of the time in which the device ran anything.
        busy: Option<f64> as Float,
        /// The shares of the multiprocessors that had a warp, of the warps that they can hold, of
        /// the tensor cores' cycles, and of the memory's bandwidth.
        sm_busy: Option<f64> as Float,
        sm_occupancy: Option<f64> as Float,
        tensor_busy: Option<f64> as Float,
        memory_bandwidth: Option<f64> as Float,
        /// Both directions together.
        pcie_bytes_per_second: Option<f64> as Float,
        nvlink_bytes_per_second: Option<f64> as Float,
    }
}

/// The reasons for which a device holds its clock down. Being idle is not one, nor is a clock that
/// the user has set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Throttling {
    /// It has reached a limit on its power or its current.
    pub power: bool,
    pub thermal: bool,
    /// A signal from outside the chip, such as from the power supply, slows it down.
    pub hardware: bool,
}

impl Throttling {
    /// The names are part of the file format.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let all = [
            (self.power, "power"),
            (self.thermal, "thermal"),
            (self.hardware, "hardware"),
        ];
        (all.into_iter()).filter_map(|(applies, name)| applies.then_some(name))
    }

    pub fn is_any(self) -> bool {
        self != Self::default()
    }
}

impl std::ops::BitOr for Throttling {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            power: self.power | other.power,
            thermal: self.thermal | other.thermal,
            hardware: self.hardware | other.hardware,
        }
    }
}

/// The text is `none`, or the names with commas between them.
impl Field for Throttling {
    fn to_cell(&self) -> Cell {
        Cell::Text(match self.is_any() {
            true => Vec::from_iter(self.names()).join(",").into(),
            false => "none".into(),
        })
    }

    fn from_cell(cell: Cell) -> Option<Self> {
        let text = Arc::<str>::from_cell(cell)?;
        let has = |reason| text.split(',').any(|name| name == reason);
        Some(Self {
            power: has("power"),
            thermal: has("thermal"),
            hardware: has("hardware"),
        })
    }
}
