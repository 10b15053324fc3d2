//! Finds out how many chiplets (XCDs) a GPU has.
//!
//! An MI300 or MI350 has up to eight, depending on the model and on how it is partitioned. Each has
//! a whole set of counter blocks, and the driver returns their sum. OpenCL does not report the
//! number, and it does not follow from the compute units. So we read it where ROCm does: in the
//! topology that the kernel's driver publishes.

use std::fs;
use std::path::PathBuf;

const TOPOLOGY: &str = "/sys/devices/virtual/kfd/kfd/topology";

/// ROCm reads the topology from the folder in this variable, if it is set.
const TOPOLOGY_VARIABLE: &str = "HSA_MODEL_TOPOLOGY";

/// Returns the number of chiplets of the GPU with this instruction set and PCI bus, or `None` if
/// the topology does not tell.
pub fn chiplets(chip_name: &str, pci_bus: Option<u8>) -> Option<u32> {
    if !chip_name.starts_with("gfx94") && !chip_name.starts_with("gfx95") {
        return Some(1);
    }
    let topology = std::env::var_os(TOPOLOGY_VARIABLE).map_or(TOPOLOGY.into(), PathBuf::from);
    // A container may not read the nodes of the GPUs that it was not given.
    let nodes = fs::read_dir(topology.join("nodes")).ok()?.flatten();
    let nodes = nodes.filter_map(|node| fs::read_to_string(node.path().join("properties")).ok());
    let pci_bus = u32::from(pci_bus?);
    let mut counts = nodes
        .filter(|node| property(node, "location_id").is_some_and(|id| id >> 8 & 0xff == pci_bus))
        .filter_map(|node| property(&node, "num_xcc"));
    // The partitions of a GPU share its bus, and so may GPUs of different PCI domains.
    let first = counts.next().filter(|&count| count > 0)?;
    counts.all(|count| count == first).then_some(first)
}

/// Returns the number on the line `key number`.
fn property(node: &str, key: &str) -> Option<u32> {
    let mut lines = node.lines().filter_map(|line| line.split_once(' '));
    lines.find(|(name, _)| *name == key)?.1.parse().ok()
}
