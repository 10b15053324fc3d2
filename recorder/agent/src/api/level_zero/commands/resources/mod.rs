//! The agent's own events and memory in the program's contexts.
//!
//! Each is lent as an object that goes back to a free list when it is dropped. Its owner keeps it
//! until the device has finished with it. The driver's objects are destroyed with their context.

mod readback;

use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use gprec_ring::Ending;
pub(super) use readback::Readback;
use rustc_hash::FxHashMap;

use crate::core::overhead::as_overhead;
use crate::core::thread::{Thread, explain};
use crate::intel::driver::results::{DEVICE_LOST, NOT_READY};
use crate::intel::driver::structures::{
    POOL_HOST_VISIBLE, POOL_MAPPED_TIMESTAMPS, POOL_TIMESTAMPS, SCOPE_HOST, Timestamps,
};
use crate::intel::driver::{self, Context, Device, Event, EventPool};

/// Each new pool has as many events as all before it, within these bounds. The largest fills the
/// 64 KiB that Intel's driver gives to any pool.
const POOL_EVENTS: std::ops::RangeInclusive<usize> = 64..=1024;
/// The most events that we make for a device, and so the longest backlog that is timed.
const MAX_EVENTS: usize = 1 << 20;

const BLOCK_BYTES: usize = 64 << 10;
/// The most that we take of the host's memory for a device, and of the device's own.
const MAX_BYTES: usize = 256 << 20;

/// A device in a context, and one of its groups of engines.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) context: Context,
    pub(super) device: Device,
    pub(super) ordinal: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct EventKind {
    /// Whether its signal makes the command's writes visible to the host. On some GPUs that costs
    /// a flush of the L3 cache, so it is not the default.
    pub(super) has_host_scope: bool,
    /// Whether it can give its times on the host's clock, as the substitute of such an event must.
    pub(super) is_mapped: bool,
}

impl EventKind {
    const COUNT: usize = 4;

    fn index(self) -> usize {
        usize::from(self.has_host_scope) + 2 * usize::from(self.is_mapped)
    }
}

/// What is not lent. Once the context is being destroyed, nothing comes back.
#[derive(Default)]
struct FreeLists {
    is_closed: bool,
    /// These are reset.
    events: [Vec<Event>; EventKind::COUNT],
    /// The key is their size, which is a power of two.
    buffers: FxHashMap<usize, Vec<Buffer>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A pool event of the agent's, with timestamps.
pub(super) struct TimingEvent {
    pub(super) handle: Event,
    kind: EventKind,
    /// Whether it takes the place of an event of the program's.
    is_relayed: bool,
    /// How its command ended, once that has been read. The lock keeps two threads from querying
    /// the event at once, which Intel's driver does not guard against.
    ending: Mutex<Option<Ending>>,
    home: Arc<Mutex<FreeLists>>,
}

impl TimingEvent {
    /// Asks the driver, for an event that serves one command. Returns `None` until that has ended.
    #[inline]
    pub(super) fn read(&self) -> Option<Ending> {
        let mut ending = lock(&self.ending);
        if ending.is_none() {
            *ending = ending_of(self.handle);
            if self.is_relayed && ending.is_some() {
                // Intel's driver prints a kernel's `printf` when the kernel's event is waited for.
                let _ = self.handle.wait(Duration::ZERO);
            }
        }
        *ending
    }

    /// Returns what an earlier [`Self::read`] has found, without waiting for one that is under way.
    #[inline]
    pub(super) fn last_read(&self) -> Option<Ending> {
        *self.ending.try_lock().ok()?
    }

    /// Makes sure that the driver is not asked again.
    pub(super) fn stop_reading(&self) {
        lock(&self.ending).get_or_insert(Ending::NoTimestamps);
    }

    /// Runs a query of the program's on this event.
    pub(super) fn query<R>(&self, query: impl FnOnce(Event) -> R) -> R {
        let _alone = lock(&self.ending);
        query(self.handle)
    }
}

impl Drop for TimingEvent {
    #[inline]
    fn drop(&mut self) {
        let mut home = lock(&self.home);
        if !home.is_closed && self.handle.reset().is_ok() {
            home.events[self.kind.index()].push(self.handle);
        }
    }
}

/// Returns how the command that signals a pool event has ended, or `None` while it has not.
#[inline]
pub(super) fn ending_of(event: Event) -> Option<Ending> {
    match event.timestamps() {
        Ok(timestamps) => Some(timed(timestamps)),
        Err(NOT_READY) => None,
        Err(DEVICE_LOST) => Some(Ending::Failed(DEVICE_LOST)),
        Err(_) => Some(Ending::NoTimestamps),
    }
}

fn timed(Timestamps { start, end, .. }: Timestamps) -> Ending {
    Ending::Timed([0, 0, start, end])
}

#[derive(Clone, Copy)]
struct Memory(NonNull<u8>);

// SAFETY: the driver's memory belongs to no thread, and the host only reads it.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

#[derive(Clone, Copy)]
struct Buffer {
    bytes: usize,
    on_host: Memory,
    /// As much memory on the device, once block counters have needed it.
    on_device: Option<Memory>,
}

#[derive(Default)]
pub(super) struct Resources(FxHashMap<(Context, Device), DeviceResources>);

#[derive(Default)]
struct DeviceResources {
    free: Arc<Mutex<FreeLists>>,
    pools: Vec<EventPool>,
    events: Vec<Event>,
    on_host: Arena,
    on_device: Arena,
}

impl Resources {
    fn at(&mut self, place: Place) -> &mut DeviceResources {
        self.0.entry((place.context, place.device)).or_default()
    }

    /// Lends an event that is not signalled.
    #[inline]
    pub(super) fn event(
        &mut self,
        place: Place,
        kind: EventKind,
        is_relayed: bool,
    ) -> Option<TimingEvent> {
        let resources = self.at(place);
        let free = lock(&resources.free).events[kind.index()].pop();
        Some(TimingEvent {
            handle: free.or_else(|| resources.grow(place, kind))?,
            kind,
            is_relayed,
            ending: Mutex::new(None),
            home: resources.free.clone(),
        })
    }

    /// Lends a readback for the timestamps of this many events.
    pub(super) fn timestamp_readback(
        &mut self,
        place: Place,
        events: usize,
    ) -> Option<Arc<Readback>> {
        self.readback(place, events * size_of::<Timestamps>())
            .map(Arc::new)
    }

    /// Lends a readback that has this much memory on the device too.
    pub(super) fn counter_readback(&mut self, place: Place, bytes: usize) -> Option<Arc<Readback>> {
        let mut readback = self.readback(place, bytes)?;
        let Buffer {
            bytes, on_device, ..
        } = &mut readback.buffer;
        let allocate = |bytes| place.context.allocate_on(place.device, bytes);
        *on_device = Some(on_device.or_else(|| self.at(place).on_device.take(*bytes, allocate))?);
        Some(Arc::new(readback))
    }

    fn readback(&mut self, place: Place, bytes: usize) -> Option<Readback> {
        let kind = EventKind {
            has_host_scope: true,
            is_mapped: false,
        };
        let done = self.event(place, kind, false)?;
        let bytes = bytes.max(size_of::<Timestamps>()).next_power_of_two();
        let resources = self.at(place);
        let free = lock(&resources.free)
            .buffers
            .get_mut(&bytes)
            .and_then(Vec::pop);
        let buffer = free.or_else(|| {
            let on_host =
                (resources.on_host).take(bytes, |bytes| place.context.allocate_on_host(bytes))?;
            Some(Buffer {
                bytes,
                on_host,
                on_device: None,
            })
        })?;
        Some(Readback { done, buffer })
    }

    /// The context is about to be destroyed, and nothing will use what we have in it.
    pub(super) fn destroy(&mut self, context: Context) {
        for (_, resources) in self.0.extract_if(|&(owner, _), _| owner == context) {
            lock(&resources.free).is_closed = true;
            resources.events.into_iter().for_each(Event::destroy);
            resources.pools.into_iter().for_each(EventPool::destroy);
            for block in [resources.on_host.blocks, resources.on_device.blocks].concat() {
                // SAFETY: the block is of this context, whose readbacks have all been dropped.
                unsafe { context.free(block.0) };
            }
        }
    }
}

impl DeviceResources {
    /// Makes a pool of new events, and returns one of them.
    #[cold]
    fn grow(&mut self, place: Place, kind: EventKind) -> Option<Event> {
        let mut events = as_overhead(Thread::current()?, || self.new_events(place, kind));
        let event = events.pop();
        if event.is_none() {
            let message = "no more Level Zero events could be made, so commands are not timed; \
                           wait for the device more often";
            explain("out-of-events", message, false);
        }
        lock(&self.free).events[kind.index()].append(&mut events);
        event
    }

    fn new_events(&mut self, place: Place, kind: EventKind) -> Vec<Event> {
        let Place {
            context,
            device,
            ordinal,
        } = place;
        let count = (self.events.len()).clamp(*POOL_EVENTS.start(), *POOL_EVENTS.end()) as u32;
        let timestamps = if kind.is_mapped {
            POOL_MAPPED_TIMESTAMPS
        } else {
            POOL_TIMESTAMPS
        };
        let scope = if kind.has_host_scope { SCOPE_HOST } else { 0 };
        let create = || {
            context
                .create_pool(device, POOL_HOST_VISIBLE | timestamps, count)
                .ok()
        };
        let Some(pool) = (self.events.len() < MAX_EVENTS).then(create).flatten() else {
            return Vec::new();
        };
        let events: Vec<Event> = (0..count)
            .map_while(|index| pool.create_event(index, scope).ok())
            .collect();
        self.pools.push(pool);
        self.events.extend(&events);
        // Intel's driver never makes an event counter-based once any list has been told to reset
        // it (`appendEventReset` in `cmdlist/cmdlist_hw.inl`). The list need not run.
        if let Ok(list) = context.create_list(device, ordinal) {
            let _ = events
                .iter()
                .try_for_each(|&event| list.append_reset(event));
            list.destroy();
        }
        events
    }
}

/// Cuts small buffers from blocks of the driver's, which allocates no less than 64 KiB.
#[derive(Default)]
struct Arena {
    blocks: Vec<Memory>,
    total_bytes: usize,
    /// How much of the last block has been given out, and its size.
    used: (usize, usize),
}

impl Arena {
    fn take(
        &mut self,
        bytes: usize,
        allocate: impl FnOnce(usize) -> driver::Result<NonNull<u8>>,
    ) -> Option<Memory> {
        if self.used.0 + bytes > self.used.1 {
            let size =
                Some(bytes.max(BLOCK_BYTES)).filter(|size| self.total_bytes + size <= MAX_BYTES)?;
            self.blocks.push(Memory(allocate(size).ok()?));
            self.total_bytes += size;
            self.used = (0, size);
        }
        // SAFETY: the block has room for what has been given out, and for these bytes.
        let memory = unsafe { self.blocks.last()?.0.add(self.used.0) };
        self.used.0 += bytes;
        Some(Memory(memory))
    }
}
