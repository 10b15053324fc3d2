//! `--counters` on AMD's GPUs: a Begin and an End command around each chosen kernel.
//!
//! The counters see the whole GPU. So the kernel launches on one take turns, and a launch waits
//! for the other queues if it, or a kernel on them, is measured. Within a queue no wait is needed:
//! AMD's run in order.

mod extension;
mod gpu;
mod trial;

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gprec_ring::Flags;

use super::call::Call;
use super::{driver, kernels};
use crate::cold::Cold;
use crate::guard::guard;
use crate::harvester::lock_briefly;
use crate::overhead::as_overhead;
use crate::process::generation;
use crate::selection;
use crate::thread::Thread;
use extension::Reading;
use gpu::{Gpu, Launch};

/// What is known of one device. A forked child starts anew.
struct Device {
    handle: usize,
    generation: u16,
    /// Not set until the first launch; then `None` if the device is not measured.
    gpu: Mutex<Option<Option<Gpu>>>,
}

static DEVICES: Cold<Vec<&'static Device>> = Cold::new(Vec::new());

thread_local! {
    /// Whether this thread holds a device's lock. The driver may run the program's callbacks then.
    static HOLDING: Cell<bool> = const { Cell::new(false) };
}

struct Held(MutexGuard<'static, Option<Option<Gpu>>>);

impl Held {
    fn new(lock: MutexGuard<'static, Option<Option<Gpu>>>) -> Self {
        HOLDING.set(true);
        Self(lock)
    }

    fn gpu(&mut self) -> Option<&mut Gpu> {
        self.0.as_mut()?.as_mut()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HOLDING.set(false);
    }
}

/// One kernel launch's hold on its GPU. Dropping it ends the counters, also after a failed launch.
pub(super) struct Turn {
    held: Held,
    queue: usize,
    wait_list: [usize; 2],
    reading: Option<Reading>,
    /// The command and its event.
    launched: Option<(u64, usize)>,
}

#[inline]
fn is_wanted() -> bool {
    selection::settings().is_some_and(|settings| !settings.counters.is_empty()) && !is_holding()
}

/// Inlined, its look-up of the variable would be hoisted into every launch.
#[inline(never)]
fn is_holding() -> bool {
    HOLDING.get()
}

/// Call before a kernel launch is forwarded.
#[inline]
pub(super) fn take_turn(call: &Call, thread: &Thread) -> Option<Box<Turn>> {
    is_wanted().then(|| guarded(|| Turn::take(call, thread)))?
}

fn guarded<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    as_overhead(Thread::if_claimed()?, || guard(work).flatten())
}

impl Turn {
    #[cold]
    fn take(call: &Call, thread: &Thread) -> Option<Box<Self>> {
        let [queue, kernel, ..] = call.arguments;
        driver::KERNEL_PROGRAM.of::<usize>(kernel)?;
        let device = find(driver::QUEUE_DEVICE.of(queue)?);
        // Whoever holds the lock waits only for a bounded time.
        let mut held = Held::new(device.gpu.lock().unwrap_or_else(PoisonError::into_inner));
        let open = || trial::open(device.handle, queue, thread);
        let gpu = held.0.get_or_insert_with(open).as_mut()?;

        let kernel = kernels::identity(kernel);
        let is_chosen = selection::has_kernel(&kernel.name) && selection::has_launch(kernel.id);
        let waits = call.event_position() - 2;
        let wait_list = [call.int(waits) as usize, call.arguments[waits + 1]];
        let reading = gpu.prepare(queue, is_chosen, wait_list, thread);
        Some(Box::new(Self {
            held,
            queue,
            wait_list,
            reading,
            launched: None,
        }))
    }

    /// Call once the launch has succeeded, and record it before the turn is dropped.
    pub(super) fn launched(&mut self, command: u64, event: usize) -> Flags {
        self.launched = driver::retain_event(event).then_some((command, event));
        match self.reading {
            Some(_) => Flags::SERIALISED,
            None => Flags::default(),
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        guarded(|| {
            let launch = Launch {
                kernel: self.launched,
                reading: self.reading.take(),
            };
            let gpu = self.held.gpu()?;
            gpu.add(self.queue, launch, self.wait_list);
            Some(())
        });
    }
}

fn find(handle: usize) -> &'static Device {
    DEVICES.with(|devices| {
        devices.retain(|device| device.generation == generation());
        let known = devices.iter().find(|device| device.handle == handle);
        known.copied().unwrap_or_else(|| {
            let device = Box::leak(Box::new(Device {
                handle,
                generation: generation(),
                gpu: Mutex::new(None),
            }));
            devices.push(device);
            device
        })
    })
}

/// Sends the values of the launches that have ended, and lets go of their events.
#[inline]
pub(super) fn harvest(thread: &Thread) {
    if is_wanted() {
        harvest_devices(thread);
    }
}

#[cold]
fn harvest_devices(thread: &Thread) {
    let devices = DEVICES.with(|devices| devices.clone());
    for device in devices.iter().filter(|it| it.generation == generation()) {
        if let Some(mut held) = lock_briefly(&device.gpu).map(Held::new)
            && let Some(gpu) = held.gpu()
        {
            gpu.harvest(thread);
        }
    }
}
