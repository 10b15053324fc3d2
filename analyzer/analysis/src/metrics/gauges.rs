//! The columns of the table `metrics` that are numbers over time.

use gprec_format::tables::Metrics;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Watts,
    Megahertz,
    Celsius,
    Bytes,
    BytesPerSecond,
    /// From 0 to 1.
    Share,
}

impl Unit {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Watts => "W",
            Self::Megahertz => "MHz",
            Self::Celsius => "°C",
            Self::Bytes => "B",
            Self::BytesPerSecond => "B/s",
            Self::Share => "share",
        }
    }
}

pub struct Gauge {
    /// The name of its column.
    pub key: &'static str,
    pub label: &'static str,
    pub unit: Unit,
    pub read: fn(&Metrics) -> Option<f64>,
}

macro_rules! gauges {
    ($($key:ident $label:literal $unit:ident $read:expr;)*) => {
        [$(Gauge { key: stringify!($key), label: $label, unit: Unit::$unit, read: |row| row.$key.map($read) }),*]
    };
}

pub static GAUGES: [Gauge; 13] = gauges! {
    power_watts "Power" Watts f64::from;
    clock_mhz "Clock" Megahertz f64::from;
    memory_clock_mhz "Memory clock" Megahertz f64::from;
    throttling "Throttled" Share |reasons| f64::from(reasons.is_any());
    temperature_celsius "Temperature" Celsius f64::from;
    memory_bytes "Memory in use" Bytes |bytes| bytes as f64;
    busy "Busy" Share f64::from;
    sm_busy "Busy SMs" Share f64::from;
    sm_occupancy "Occupancy" Share f64::from;
    tensor_busy "Tensor cores" Share f64::from;
    memory_bandwidth "Memory bandwidth" Share f64::from;
    pcie_bytes_per_second "PCIe" BytesPerSecond f64::from;
    nvlink_bytes_per_second "NVLink" BytesPerSecond f64::from;
};
