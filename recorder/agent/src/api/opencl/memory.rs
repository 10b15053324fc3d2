//! What bare pointers refer to: whose memory they are, and how much an unmap moves.

use std::collections::BTreeMap;

use super::call::Call;
use crate::core::cold::Cold;
use crate::services::allocations;

/// The length of each mapping, by its address.
static MAPPED: Cold<BTreeMap<usize, u64>> = Cold::new(BTreeMap::new());

/// Hooks `clSVMAlloc`.
pub(super) fn svm_allocated(call: &mut Call) {
    allocations::on_device(call.returned, call.arguments[2]);
}

/// Hooks the allocation of device and of shared USM.
pub(super) fn usm_allocated(call: &mut Call) {
    allocations::on_device(call.returned, call.arguments[3]);
}

/// Hooks the functions that free a pointer, before another thread can be given the same one.
pub(super) fn freeing(call: &mut Call) {
    allocations::forget(&call.arguments[1..2]);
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
