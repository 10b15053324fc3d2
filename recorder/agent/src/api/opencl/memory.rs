//! How much an unmap moves.

use std::collections::BTreeMap;

use crate::core::cold::Cold;

/// The length of each mapping, by its address.
static MAPPED: Cold<BTreeMap<usize, u64>> = Cold::new(BTreeMap::new());

pub(super) fn mapped(address: usize, bytes: u64) {
    MAPPED.with(|mappings| mappings.insert(address, bytes));
}

/// The length of the mapping that ends; 0 if we did not see it begin.
pub(super) fn unmapped(address: usize) -> u64 {
    MAPPED
        .with(|mappings| mappings.remove(&address))
        .unwrap_or(0)
}
