//! Finds a GPU's folder among the kernel's files, and reads numbers from it.
//!
//! Which files exist depends on the chip and the kernel, and one that exists can fail to read, as
//! while the GPU sleeps. So every value is optional, and each is asked for anew.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use gprec_ring::PciAddress;

use super::Target;

/// Names the folder at which sysfs is mounted, if that is not `/sys`.
const VARIABLE: &str = "GPREC_SYSFS";

pub(super) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

pub(super) fn number(folder: &Path, file: &str) -> Option<u64> {
    fs::read_to_string(folder.join(file))
        .ok()?
        .trim()
        .parse()
        .ok()
}

/// Returns the number in the first of these files that has one above 0, divided by `unit`.
pub(super) fn first_of(folder: &Path, files: &[&str], unit: f64) -> Option<f64> {
    let mut numbers = files.iter().filter_map(|file| number(folder, file));
    Some(numbers.find(|&number| number > 0)? as f64 / unit)
}

/// Returns the folder of the target's PCI device.
pub(super) fn device(target: &Target) -> Result<PathBuf, String> {
    let root = std::env::var_os(VARIABLE).map_or("/sys".into(), PathBuf::from);
    let all = root.join("bus/pci/devices");
    let PciAddress {
        domain,
        bus,
        device,
        function,
    } = target.location.pci.ok_or("it has no PCI address")?;
    let domain = domain.map_or(String::new(), |domain| format!("{domain:04x}"));
    let vendor = format!("{:#06x}\n", target.vendor_id);
    let find = |function: u32| {
        let address = format!("{domain}:{bus:02x}:{device:02x}.{function:x}");
        let is_it = |folder: &PathBuf| {
            folder.to_string_lossy().ends_with(&address)
                && fs::read_to_string(folder.join("vendor")).is_ok_and(|own| own == vendor)
        };
        Vec::from_iter(children(&all).filter(is_it))
    };
    // A partition of a GPU can have a function number that the kernel does not list.
    let mut found = Some(find(function))
        .filter(|found| !found.is_empty())
        .unwrap_or_else(|| find(0));
    match (found.pop(), found.is_empty()) {
        (Some(folder), true) => Ok(folder),
        (Some(_), false) => Err(format!(
            "several PCI domains have a GPU on bus {bus:02x}, and its driver does not say which it is"
        )),
        (None, _) => Err(format!(
            "{} has no such device on bus {bus:02x}",
            all.display()
        )),
    }
}

/// Returns the folder of a device's hardware monitor that has one of these names. A device that has
/// none gets a path with no files.
pub(super) fn monitor(device: &Path, names: &[&str]) -> PathBuf {
    let is_named = |folder: &PathBuf| {
        fs::read_to_string(folder.join("name")).is_ok_and(|name| names.contains(&name.trim()))
    };
    let all = device.join("hwmon");
    children(&all).find(is_named).unwrap_or(all)
}

/// A number that only rises, unless it wraps or its device is reset.
#[derive(Default)]
pub(super) struct Counter(Option<(u64, Instant)>);

impl Counter {
    /// Returns how much it has risen since the last reading, and in how many seconds.
    pub(super) fn advance(&mut self, value: Option<u64>) -> Option<(f64, f64)> {
        let (value, now) = (value?, Instant::now());
        let (before, then) = self.0.replace((value, now))?;
        Some((
            value.checked_sub(before)? as f64,
            (now - then).as_secs_f64(),
        ))
    }
}
