//! Copies of the modules that the program has loaded. A library's take megabytes each, so one goes
//! into the trace only when a sample or a count is about it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::core::cold::Cold;
use crate::core::thread::Thread;
use crate::services::modules;

/// The modules, keyed by CUPTI's checksum.
static CUBINS: Cold<BTreeMap<u32, Cubin>> = Cold::new(BTreeMap::new());

#[derive(Clone)]
enum Cubin {
    Kept(Arc<[u8]>),
    Stored(u64),
}

pub(super) fn keep(checksum: u32, cubin: &[u8]) {
    let copy = Cubin::Kept(cubin.into());
    CUBINS.with(|cubins| _ = cubins.entry(checksum).or_insert(copy));
}

/// The id of its module in the trace.
pub(super) fn stored(checksum: u32, thread: &Thread) -> Option<u64> {
    match CUBINS.with(|cubins| cubins.get(&checksum).cloned())? {
        Cubin::Stored(id) => Some(id),
        Cubin::Kept(bytes) => {
            let id = modules::store(&bytes, thread);
            CUBINS.with(|cubins| cubins.insert(checksum, Cubin::Stored(id)));
            Some(id)
        }
    }
}
