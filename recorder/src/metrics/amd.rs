//! The files of Linux's `amdgpu` driver. `amdgpu_pm.c` documents their names and units, and
//! `kgd_pp_interface.h` has the layouts of `gpu_metrics`.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use gprec_format::tables::{Metrics, Throttling};

use super::sysfs::{self, Counter, first_of, number};
use super::{Sensors, Target};

/// The bits of `indep_throttle_status`: the limits on power and current, the temperatures, and the
/// PROCHOT signals.
const POWER_BITS: u64 = 0xffff_ffff;
const THERMAL_BITS: u64 = 0x3fff << 32;
const HARDWARE_BITS: u64 = 0b11 << 46;

pub(super) struct Gpu {
    device: PathBuf,
    monitor: PathBuf,
    max_clock_mhz: Option<u32>,
    last_read: Option<Instant>,
    /// How long the chip has been throttled for PROCHOT, for power, and for three temperatures.
    residencies: [Counter; 5],
}

impl Gpu {
    pub(super) fn open(target: &Target) -> Result<Self, String> {
        let device = sysfs::device(target)?;
        // It has a line such as `1: 2100Mhz *` for each level.
        let levels = fs::read_to_string(device.join("pp_dpm_sclk")).unwrap_or_default();
        let levels = levels.to_lowercase();
        let clocks = levels
            .split_whitespace()
            .filter_map(|word| word.strip_suffix("mhz")?.parse().ok());
        Ok(Self {
            monitor: sysfs::monitor(&device, &["amdgpu"]),
            device,
            max_clock_mhz: clocks.max(),
            last_read: None,
            residencies: Default::default(),
        })
    }

    /// The table begins with its size and its two version numbers. A field that the chip does not
    /// fill has all bits set.
    fn throttling(&mut self) -> Option<Throttling> {
        let table = fs::read(self.device.join("gpu_metrics")).ok()?;
        let from_status = |offset: usize| {
            let status = u64::from_le_bytes(*table.get(offset..)?.first_chunk()?);
            (status != u64::MAX).then_some(Throttling {
                power: status & POWER_BITS != 0,
                thermal: status & THERMAL_BITS != 0,
                hardware: status & HARDWARE_BITS != 0,
            })
        };
        let mut from_residencies = |offset: usize| {
            let mut fields = table.get(offset..)?.as_chunks().0.iter();
            let rose = self.residencies.each_mut().map(|counter| {
                let value = fields.next().map(|&bytes| u32::from_le_bytes(bytes));
                let value = value.filter(|&value| value != u32::MAX).map(u64::from);
                counter.advance(value).map(|(rise, _)| rise > 0.0)
            });
            Some(Throttling {
                hardware: rose[0] == Some(true),
                power: rose[1]?,
                thermal: rose[2..].contains(&Some(true)),
            })
        };
        match table.get(2..4)? {
            [1, 3] => from_status(112),
            [2, 2..=4] => from_status(120),
            [1, 6] => from_residencies(36),
            [1, 7 | 8] => from_residencies(44),
            _ => None,
        }
    }
}

impl Sensors for Gpu {
    fn read(&mut self) -> Metrics {
        let throttling = self.throttling();
        let seconds =
            (self.last_read.replace(Instant::now())).map(|then| then.elapsed().as_secs_f64());
        let (device, monitor) = (&self.device, &self.monitor);
        let power_watts = first_of(monitor, &["power1_input", "power1_average"], 1e6);
        let megahertz = |file| number(monitor, file).map(|hertz| (hertz / 1_000_000) as u32);
        let share = |file| number(device, file).map(|percent| percent as f64 / 100.0);
        Metrics {
            power_watts,
            power_limit_watts: first_of(monitor, &["power1_cap"], 1e6),
            energy_joules: power_watts
                .zip(seconds)
                .map(|(watts, seconds)| watts * seconds),
            clock_mhz: megahertz("freq1_input"),
            max_clock_mhz: self.max_clock_mhz,
            memory_clock_mhz: megahertz("freq2_input"),
            throttling,
            // The second is the junction's, and the first the edge's.
            temperature_celsius: first_of(monitor, &["temp2_input", "temp1_input"], 1e3),
            memory_bytes: number(device, "mem_info_vram_used"),
            busy: share("gpu_busy_percent"),
            memory_bandwidth: share("mem_busy_percent"),
            ..Metrics::default()
        }
    }
}
