//! Sends the ranges and marks that a program names, through NVTX or ITT.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gprec_ring::{Edge, Level, MAX_NAME_BYTES, Message};

use crate::core::environment;
use crate::core::guard::guard;
use crate::core::thread::Thread;

/// Whether this process runs under `gprec`.
pub(crate) fn are_wanted() -> bool {
    guard(environment::session).flatten().is_some()
}

/// Returns an id for an [`Edge::Start`] that no other range of this process has.
pub(crate) fn new_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

/// `edge` runs only if the process is being recorded.
pub(crate) fn record(edge: impl FnOnce() -> Edge) {
    guard(|| {
        if let Some(thread) = Thread::current().filter(|thread| thread.records(Level::Paused)) {
            let (edge, tick) = (edge(), thread.now());
            thread.send(&Message::Range { tick, edge });
        }
    });
}

/// The name in the trace, which has the domain's name in front of the program's message.
pub(crate) fn full_name(domain: Option<&str>, message: String) -> String {
    let mut name = match domain {
        Some(domain) => format!("{domain}:{message}"),
        None => message,
    };
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    name
}
