//! Tells the collector of each allocation and free of device memory, with its stack.
//!
//! It does so while recording is off too, since the level in a later window depends on them.

use gprec_ring::{DeviceInfo, Level, MemoryEdit, MemoryKey, MemoryMessage, Message, Released};

use crate::core::guard::guard;
use crate::core::handles::HandleMap;
use crate::core::process::generation;
use crate::core::thread::Thread;
use crate::services::stacks;

/// The generation in which each device was last announced.
static ANNOUNCED: HandleMap = HandleMap::new();

/// Returns the tick to give [`Released`]. Read it before the call is made.
pub(crate) fn now() -> u64 {
    Thread::if_claimed().map_or(0, Thread::now)
}

/// Reports what a call that has just returned did, if anything. `edit` runs inside a guard.
pub(crate) fn report(edit: impl FnOnce(&Thread) -> Option<MemoryEdit>) {
    let Some(thread) = Thread::current().filter(|thread| thread.records(Level::Paused)) else {
        return;
    };
    guard(|| {
        let (tick, edit) = (thread.now(), edit(thread)?);
        let stack = match edit {
            MemoryEdit::Shared { .. } => None,
            _ => stacks::take(thread),
        };
        Some(thread.send(&Message::Memory(MemoryMessage::Edit { tick, stack, edit })))
    });
}

/// Reports that a call which began at the tick `since` has given up one reference.
pub(crate) fn report_release(key: MemoryKey, since: u64) {
    let what = Released::Reference(key);
    report(|_| Some(MemoryEdit::Released { what, since }));
}

/// Returns the number by which a request names a device. `handle` is any that is not 0, and that no
/// other device has.
pub(crate) fn device(thread: &Thread, handle: usize, describe: impl FnOnce() -> DeviceInfo) -> u64 {
    let (number, generation) = (handle as u64, u64::from(generation()));
    if ANNOUNCED.get(handle) != Some(generation)
        && thread.send(&Message::Memory(MemoryMessage::Device(number, describe())))
    {
        ANNOUNCED.insert(handle, generation);
    }
    number
}
