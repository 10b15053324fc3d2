//! Whether the program is capturing a graph, into which its launches may go instead of running.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static ANY_IS_OPEN: AtomicBool = AtomicBool::new(false);

#[inline]
pub(crate) fn any_is_open() -> bool {
    ANY_IS_OPEN.load(Relaxed)
}

pub(crate) fn set_any_is_open(is_open: bool) {
    ANY_IS_OPEN.store(is_open, Relaxed);
}
