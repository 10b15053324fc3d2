//! Kernels, by their mangled names: a name is all that CUPTI says of a kernel in a graph.

use xxhash_rust::xxh3::xxh3_64;

use crate::core::thread::Thread;
use crate::services::identity::{Identity, Kernels};

/// The hash of a name serves as a handle.
static KERNELS: Kernels = Kernels::new();

#[inline]
pub(super) fn named(name: &[u8]) -> &'static Identity {
    let hash = xxh3_64(name) as usize;
    (KERNELS.get(hash)).unwrap_or_else(|| KERNELS.identify(hash, name, 0))
}

/// The id of a kernel, of which the collector has been told.
pub(super) fn announced(name: &[u8], thread: &Thread) -> u64 {
    named(name).announced(thread)
}
