//! Our own events and memory in the program's contexts. They are reused, and go with the context.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gprec_ring::Ending;
use rustc_hash::FxHashMap;

use super::driver::{self, Callee, Timestamps, Typed, at};
use super::events::{HOST_VISIBLE, KERNEL_TIMESTAMP};
use super::table::Id;

const EVENT_POOL_DESCRIPTION: u32 = 0x10;
const EVENT_DESCRIPTION: u32 = 0x11;
const HOST_MEMORY_DESCRIPTION: u32 = 0x16;
const DEVICE_MEMORY_DESCRIPTION: u32 = 0x15;
const SCOPE_HOST: u32 = 1 << 2;

const POOL_EVENTS: usize = 256;
const BLOCK_BYTES: usize = 64 << 10;
/// The most that we take of the host's memory for a device, and of its own.
const MAX_BYTES: usize = 256 << 20;
/// How many old snapshots to try before making one.
const TRIES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub(super) context: usize,
    pub(super) device: usize,
}

/// Host memory to which the device copies timestamps or counts, before it overwrites them.
pub(super) struct Snapshot {
    /// Signalled once the copy is whole.
    pub(super) done: usize,
    pub(super) memory: usize,
    /// In timestamps.
    room: usize,
    /// As much memory on the device, once counts have needed it.
    on_device: OnceLock<usize>,
}

impl Snapshot {
    /// Appends the copy of these events, behind all that is in a list that can run kernels.
    pub(super) fn append(&self, list: usize, events: &mut [usize]) -> Result<(), i32> {
        assert!(events.len() <= self.room);
        driver::barrier(list, 0)?;
        let arguments = [list, events.len(), at(events), self.memory, 0, 0, 0, 0];
        Id::zeCommandListAppendQueryKernelTimestamps.call(arguments)
    }

    /// Copies one event, ahead of whatever is appended next.
    pub(super) fn save(&self, list: usize, event: usize) {
        let _ = self
            .append(list, &mut [event])
            .and_then(|()| driver::barrier(list, self.done));
    }

    /// Lets the stock reuse a snapshot that no command will take.
    pub(super) fn release(&self) {
        let _ = Id::zeEventHostSignal.call([self.done]);
    }

    pub(super) fn ending(&self, index: usize) -> Option<Ending> {
        assert!(index < self.room);
        let stamps = (self.memory as *const Timestamps).wrapping_add(index);
        // SAFETY: the memory has this room, and lasts as long as any flight of its context.
        driver::is_signalled(self.done).then(|| driver::timed(unsafe { stamps.read_volatile() }))
    }
}

#[derive(Default)]
pub(super) struct Stocks(FxHashMap<Place, Stock>);

#[derive(Default)]
struct Stock {
    pools: Vec<usize>,
    events: Vec<usize>,
    /// Reset, and in no command.
    free: Vec<usize>,
    /// Of no more use, but the device has yet to signal them.
    abandoned: VecDeque<usize>,
    snapshots: VecDeque<Arc<Snapshot>>,
    host: Arena,
    device: Arena,
}

#[derive(Default)]
struct Arena {
    blocks: Vec<usize>,
    bytes: usize,
    /// What is left of the last block.
    unused: Range<usize>,
}

impl Stocks {
    /// An event with timestamps, which is not signalled.
    #[inline]
    pub(super) fn event(&mut self, place: Place) -> Option<usize> {
        let stock = self.0.entry(place).or_default();
        stock
            .free
            .pop()
            .or_else(|| stock.reclaim())
            .or_else(|| stock.new_event(place))
    }

    /// Takes back an event that no command will signal from now on.
    #[inline]
    pub(super) fn give_back(&mut self, place: Place, event: usize) {
        if let Some(stock) = self.0.get_mut(&place).filter(|_| driver::reset(event)) {
            stock.free.push(event);
        }
    }

    /// Takes back an event that a command may still signal.
    pub(super) fn abandon(&mut self, place: Place, event: usize) {
        if let Some(stock) = self.0.get_mut(&place) {
            stock.abandoned.push_back(event);
        }
    }

    /// One for this many events. It is free again once it is done and nothing else refers to it.
    pub(super) fn snapshot(&mut self, place: Place, room: usize) -> Option<Arc<Snapshot>> {
        let old = &mut self.0.entry(place).or_default().snapshots;
        for _ in 0..old.len().min(TRIES) {
            old.rotate_left(1);
            let is_free = |it: &&Arc<Snapshot>| {
                Arc::strong_count(it) == 1
                    && it.room >= room
                    && driver::is_signalled(it.done)
                    && driver::reset(it.done)
            };
            if let Some(free) = old.back().filter(is_free) {
                return Some(free.clone());
            }
        }
        let done = self.event(place)?;
        let stock = self.0.get_mut(&place)?;
        let memory = stock.host.take(room * size_of::<Timestamps>(), |bytes| {
            let mut description = Typed::new(HOST_MEMORY_DESCRIPTION, 0_u32);
            Id::zeMemAllocHost.create([place.context, at(&mut description), bytes, 64, 0])
        });
        let Some(memory) = memory else {
            stock.free.push(done);
            return None;
        };
        stock.snapshots.push_back(Arc::new(Snapshot {
            done,
            memory,
            room,
            on_device: OnceLock::new(),
        }));
        stock.snapshots.back().cloned()
    }

    /// Memory on the device, and a snapshot to copy it to.
    pub(super) fn counters(
        &mut self,
        place: Place,
        bytes: usize,
    ) -> Option<(Arc<Snapshot>, usize)> {
        let snapshot = self.snapshot(place, bytes.div_ceil(size_of::<Timestamps>()))?;
        let allocate = |bytes| {
            let mut description = Typed::new(DEVICE_MEMORY_DESCRIPTION, [0_u32; 2]);
            Id::zeMemAllocDevice.create([
                place.context,
                at(&mut description),
                bytes,
                64,
                place.device,
                0,
            ])
        };
        let new = || {
            self.0
                .get_mut(&place)?
                .device
                .take(snapshot.room * size_of::<Timestamps>(), allocate)
        };
        let Some(address) = snapshot.on_device.get().copied().or_else(new) else {
            snapshot.release();
            return None;
        };
        let _ = snapshot.on_device.set(address);
        Some((snapshot, address))
    }

    pub(super) fn destroy(&mut self, context: usize) {
        for (_, stock) in self.0.extract_if(|place, _| place.context == context) {
            for event in stock.events {
                let _ = Id::zeEventDestroy.call([event]);
            }
            for pool in stock.pools {
                let _ = Id::zeEventPoolDestroy.call([pool]);
            }
            for block in [stock.host.blocks, stock.device.blocks].concat() {
                let _ = Id::zeMemFree.call([context, block]);
            }
        }
    }
}

impl Stock {
    fn reclaim(&mut self) -> Option<usize> {
        let event = self.abandoned.pop_front()?;
        if driver::is_signalled(event) && driver::reset(event) {
            return Some(event);
        }
        self.abandoned.push_back(event);
        None
    }

    #[cold]
    fn new_event(
        &mut self,
        Place {
            context,
            mut device,
        }: Place,
    ) -> Option<usize> {
        if self.events.len() == self.pools.len() * POOL_EVENTS {
            let body = [HOST_VISIBLE | KERNEL_TIMESTAMP, POOL_EVENTS as u32];
            let mut pool = Typed::new(EVENT_POOL_DESCRIPTION, body);
            let arguments = [context, at(&mut pool), 1, at(&mut device), 0];
            self.pools
                .push(Id::zeEventPoolCreate.create(arguments).ok()?);
        }
        let index = (self.events.len() % POOL_EVENTS) as u32;
        let mut event = Typed::new(EVENT_DESCRIPTION, [index, SCOPE_HOST, SCOPE_HOST]);
        let event = Id::zeEventCreate
            .create([*self.pools.last()?, at(&mut event), 0])
            .ok()?;
        self.events.push(event);
        Some(event)
    }
}

impl Arena {
    fn take(
        &mut self,
        bytes: usize,
        allocate: impl FnOnce(usize) -> Result<usize, i32>,
    ) -> Option<usize> {
        if self.unused.len() < bytes {
            let size =
                Some(bytes.max(BLOCK_BYTES)).filter(|size| self.bytes + size <= MAX_BYTES)?;
            let block = allocate(size).ok()?;
            self.blocks.push(block);
            self.bytes += size;
            self.unused = block..block + size;
        }
        self.unused.start += bytes;
        Some(self.unused.start - bytes)
    }
}
