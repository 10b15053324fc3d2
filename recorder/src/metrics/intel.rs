//! The files of Linux's `i915` and `xe` drivers. `sysfs-driver-intel-*-hwmon`, `intel_gt_sysfs_pm.c`
//! and `xe_gt_*.c` document their names and units.

use std::path::PathBuf;

use gprec_format::tables::{Metrics, Throttling};

use super::sysfs::{self, Counter, first_of, number};
use super::{Sensors, Target};

/// The files of a tile's graphics unit.
struct Names {
    clock: &'static str,
    max_clock: &'static str,
    idle_ms: &'static str,
    /// How the files of the reasons for throttling begin.
    reason: &'static str,
}

const I915: Names = Names {
    clock: "rps_act_freq_mhz",
    max_clock: "rps_RP0_freq_mhz",
    idle_ms: "rc6_residency_ms",
    reason: "throttle_reason_",
};
const XE: Names = Names {
    clock: "freq0/act_freq",
    max_clock: "freq0/rp0_freq",
    idle_ms: "gtidle/idle_residency_ms",
    reason: "freq0/throttle/reason_",
};

const POWER_REASONS: &str = "pl1 pl2 pl4 vr_tdc iccmax psys_pl1 psys_pl2";
const THERMAL_REASONS: &str =
    "thermal ratl vr_thermalert vr_thermal soc_thermal soc_avg_thermal mem_thermal";
const HARDWARE_REASONS: &str = "prochot psys_crit";

pub(super) struct Gpu {
    unit: PathBuf,
    names: Names,
    monitor: PathBuf,
    microjoules: Counter,
    idle_ms: Counter,
}

impl Gpu {
    pub(super) fn open(target: &Target) -> Result<Self, String> {
        let device = sysfs::device(target)?;
        let mut of_i915 = sysfs::children(&device.join("drm")).map(|card| card.join("gt/gt0"));
        let (unit, names) = match of_i915.find(|unit| unit.exists()) {
            Some(unit) => (unit, I915),
            None => (device.join("tile0/gt0"), XE),
        };
        Ok(Self {
            unit,
            names,
            // Those of `i915_gt0` and so on are of single tiles.
            monitor: sysfs::monitor(&device, &["i915", "xe"]),
            microjoules: Counter::default(),
            idle_ms: Counter::default(),
        })
    }

    /// Returns `None` if no such file can be read.
    fn any_applies(&self, reasons: &str) -> Option<bool> {
        let read = |reason| number(&self.unit, &[self.names.reason, reason].concat());
        Some(reasons.split(' ').filter_map(read).max()? > 0)
    }
}

impl Sensors for Gpu {
    fn read(&mut self) -> Metrics {
        let (unit, monitor) = (&self.unit, &self.monitor);
        // Under `xe`, the first of each pair is the card's and the second the package's.
        let energy = number(monitor, "energy1_input").or_else(|| number(monitor, "energy2_input"));
        let energy = self.microjoules.advance(energy);
        let idle = self.idle_ms.advance(number(unit, self.names.idle_ms));
        let megahertz = |file| number(unit, file).and_then(|mhz| mhz.try_into().ok());
        Metrics {
            power_watts: energy.map(|(microjoules, seconds)| microjoules / 1e6 / seconds),
            power_limit_watts: first_of(monitor, &["power1_max", "power2_max"], 1e6),
            energy_joules: energy.map(|(microjoules, _)| microjoules / 1e6),
            clock_mhz: megahertz(self.names.clock),
            max_clock_mhz: megahertz(self.names.max_clock),
            throttling: self.any_applies(POWER_REASONS).map(|power| Throttling {
                power,
                thermal: self.any_applies(THERMAL_REASONS) == Some(true),
                hardware: self.any_applies(HARDWARE_REASONS) == Some(true),
            }),
            temperature_celsius: first_of(monitor, &["temp1_input", "temp2_input"], 1e3),
            busy: idle.map(|(idle_ms, seconds)| (1.0 - idle_ms / 1e3 / seconds).clamp(0.0, 1.0)),
            ..Metrics::default()
        }
    }
}
