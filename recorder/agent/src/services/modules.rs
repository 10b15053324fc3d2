//! Sends kernel sources and binaries to the collector, each of them once.

use std::collections::BTreeSet;

use gprec_ring::{MAX_MODULE_BYTES, Message};
use xxhash_rust::xxh3::xxh3_64;

use crate::core::cold::Cold;
use crate::core::thread::Thread;

/// A forked child shares its parent's trace, so it keeps this too.
static SENT: Cold<BTreeSet<u64>> = Cold::new(BTreeSet::new());

/// Returns the module's id, whether or not the trace could take it.
pub(crate) fn store(bytes: &[u8], thread: &Thread) -> u64 {
    let id = xxh3_64(bytes);
    if !SENT.with(|sent| sent.insert(id)) {
        return id;
    }
    if bytes.len() > MAX_MODULE_BYTES {
        let message = format!(
            "a module of {} bytes is over the limit of {MAX_MODULE_BYTES}, so its kernels have \
             no source lines",
            bytes.len()
        );
        thread.report("module-too-large", message, false);
    } else if !thread.send(&Message::Module {
        id,
        bytes: bytes.into(),
    }) {
        SENT.with(|sent| sent.remove(&id));
    }
    id
}
