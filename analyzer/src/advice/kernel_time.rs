//! Turns a share of a kernel's work into time, for the rules that look inside kernels.

use gprec_analysis::base::Name;
use gprec_analysis::summary::Summary;
use gprec_format::CommandKind;

/// A finding inside a kernel must be able to save this share of all kernels' time on its device.
/// Measuring slows the rest of the run, so the run's length is no yardstick.
const MIN_SHARE: f64 = 0.05;

/// A kernel's time, and that of all kernels, on the device where it took longest.
pub(super) struct KernelTime {
    own_ns: u128,
    all_ns: u128,
}

impl KernelTime {
    /// Returns `None` if no launch of it was timed. A name with no id stands for all of that text.
    pub(super) fn of(name: &Name, summary: &Summary) -> Option<Self> {
        let is_same = |other: &Name| match (name.hex_id(), other.hex_id()) {
            (Some(own), Some(other)) => own == other,
            _ => name.text() == other.text(),
        };
        let times = summary.devices.iter().filter_map(|device| {
            let launches = device.figures(CommandKind::Kernel);
            let own = launches.filter(|kernel| is_same(&kernel.name));
            Some(Self {
                own_ns: own.map(|kernel| kernel.total_ns()).sum(),
                all_ns: device.kernel_ns()?,
            })
        });
        (times.filter(|time| time.own_ns > 0)).max_by_key(|time| time.own_ns)
    }

    /// Returns `None` if it is too little to matter.
    pub(super) fn saving(&self, share: f64) -> Option<u64> {
        let saving_ns = share * self.own_ns as f64;
        (saving_ns >= MIN_SHARE * self.all_ns as f64).then_some(saving_ns as u64)
    }
}
