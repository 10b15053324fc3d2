//! Which bare pointers are to a device's memory, and so which way a copy between two goes.

use std::collections::BTreeMap;

use gprec_ring::WorkKind;

use crate::core::cold::Cold;

/// The length of each allocation that lives on a device, or migrates to one, by its start.
static ON_DEVICE: Cold<BTreeMap<usize, usize>> = Cold::new(BTreeMap::new());

pub(crate) fn on_device(start: usize, bytes: usize) {
    ON_DEVICE.with(|ranges| ranges.insert(start, bytes));
}

pub(crate) fn forget(pointers: &[usize]) {
    ON_DEVICE.with(|ranges| {
        for pointer in pointers {
            ranges.remove(pointer);
        }
    });
}

pub(crate) fn direction(destination: usize, source: usize) -> WorkKind {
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
