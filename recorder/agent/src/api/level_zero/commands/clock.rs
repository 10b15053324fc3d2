//! Reads the clocks of busy devices, so that the collector can place their commands.
//!
//! Intel's driver asks the kernel, which takes microseconds and waits for nothing. But where the
//! kernel answers `EOPNOTSUPP`, the driver submits a command of its own instead, and waits for that
//! behind the program's work (`Device::getGlobalTimestamps` in `device/device.cpp`). Such a driver
//! must not be asked. The only sign of it is the `errno` that it leaves, so we look for that once,
//! before the process has any work on a device. Slow readings end the asking too.

use std::sync::Once;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gprec_ring::{ClockReading, Level, Message};

use super::pending::Milestone;
use super::state::lock_if_in_use;
use crate::core::thread::Thread;
use crate::intel::driver::Device;

/// Readings end after this many in a row have failed, or have taken longer than [`SLOW`].
const MAX_FAILURES: u8 = 3;
const SLOW: Duration = Duration::from_millis(10);

static FAILURES: AtomicU8 = AtomicU8::new(0);

/// Returns the device's tick, unless the driver fails or has had to submit a command for it.
fn read(device: Device) -> Option<u64> {
    // SAFETY: the call returns this thread's `errno`, which our caller's guard restores.
    unsafe { *libc::__errno_location() = 0 };
    let tick = device.read_clock();
    if std::io::Error::last_os_error().raw_os_error() == Some(libc::EOPNOTSUPP) {
        FAILURES.store(MAX_FAILURES, Relaxed);
        return None;
    }
    tick.ok()
}

/// Call this for each new queue. The first is made before any work can hold a reading up.
pub(super) fn probe(device: Device) {
    static PROBED: Once = Once::new();
    // The first reading may also allocate, and leave another `errno`.
    PROBED.call_once(|| _ = read(device).and_then(|_| read(device)));
}

/// Reads the clock of each device that has had commands since the last call, or still has.
pub(super) fn read_all() -> Option<()> {
    let mut devices: Vec<(Device, u32)> = Vec::new();
    let mut guard = lock_if_in_use()?;
    let state = &mut *guard;
    for queue in state.queues.values_mut().filter(|queue| queue.is_announced) {
        let device = queue.engine.place.device;
        let was_used = std::mem::take(&mut queue.was_used);
        if (was_used || state.pending.has_any(Milestone::all_of(queue.id)))
            && devices.iter().all(|&(known, _)| known != device)
        {
            devices.push((device, queue.id));
        }
    }
    drop(guard);

    for (device, queue) in devices {
        let thread = Thread::current().filter(|thread| thread.records(Level::Paused))?;
        if FAILURES.load(Relaxed) >= MAX_FAILURES {
            break;
        }
        let (began, before) = (Instant::now(), thread.now());
        let (tick, after) = (read(device), thread.now());
        let Some(device_tick) = tick.filter(|_| began.elapsed() < SLOW) else {
            FAILURES.fetch_add(1, Relaxed);
            continue;
        };
        FAILURES.store(0, Relaxed);
        thread.send(&Message::Clock(ClockReading {
            queue,
            device_tick,
            before,
            after,
        }));
    }
    Some(())
}
