//! What bare pointers refer to: which way a copy between two goes, and how much an unmap moves.

use std::collections::BTreeMap;

use gprec_ring::WorkKind;

use super::call::Call;
use crate::cold::Cold;

/// The length of each allocation that lives on a device, or migrates to one, by its start.
static ON_DEVICE: Cold<BTreeMap<usize, usize>> = Cold::new(BTreeMap::new());
/// The length of each mapping, by its address.
static MAPPED: Cold<BTreeMap<usize, u64>> = Cold::new(BTreeMap::new());

/// Hooks `clSVMAlloc`.
pub(super) fn svm_allocated(call: &mut Call) {
    ON_DEVICE.with(|ranges| ranges.insert(call.returned, call.arguments[2]));
}

/// Hooks the allocation of device and of shared USM.
pub(super) fn usm_allocated(call: &mut Call) {
    ON_DEVICE.with(|ranges| ranges.insert(call.returned, call.arguments[3]));
}

/// Hooks the functions that free a pointer, before another thread can be given the same one.
pub(super) fn freeing(call: &mut Call) {
    forget(&call.arguments[1..2]);
}

pub(super) fn forget(pointers: &[usize]) {
    ON_DEVICE.with(|ranges| {
        for pointer in pointers {
            ranges.remove(pointer);
        }
    });
}

pub(super) fn direction(destination: usize, source: usize) -> WorkKind {
    let sides = ON_DEVICE.with(|ranges| {
        [source, destination].map(|pointer| {
            let below = ranges.range(..=pointer).next_back();
            below.is_some_and(|(start, &length)| pointer - start < length)
        })
    });
    match sides {
        [false, true] => WorkKind::HostToDevice,
        [true, false] => WorkKind::DeviceToHost,
        [true, true] => WorkKind::DeviceToDevice,
        [false, false] => WorkKind::OtherTransfer,
    }
}

pub(super) fn mapped(address: usize, bytes: u64) {
    MAPPED.with(|mappings| mappings.insert(address, bytes));
}

/// The length of the mapping that ends; 0 if we did not see it begin.
pub(super) fn unmapped(address: usize) -> u64 {
    MAPPED
        .with(|mappings| mappings.remove(&address))
        .unwrap_or(0)
}
