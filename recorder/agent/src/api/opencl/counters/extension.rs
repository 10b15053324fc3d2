//! The functions of AMD's performance counter extension. An `Err` here is the driver's status.

use gprec_amd::Event;

use crate::api::opencl::driver;
use crate::api::opencl::handle::{ClDevice, ClEvent, ClQueue, Handle, Owned};
use crate::api::opencl::results::INVALID_OPERATION;
use crate::sys::words::invoke;

const PERFCOUNTER_DATA: usize = 2;
const PERFCOUNTER_BLOCK_INDEX: u64 = 3;
const PERFCOUNTER_EVENT_INDEX: u64 = 5;

/// The events that a command waits for.
#[derive(Clone, Copy)]
pub(super) struct WaitList {
    count: u32,
    address: usize,
}

impl WaitList {
    pub(super) const EMPTY: Self = Self {
        count: 0,
        address: 0,
    };

    /// # Safety
    /// Whenever the result goes to the driver, `address` must hold `count` live events, or the
    /// program must be giving the same two values to the driver as a wait list.
    pub(super) unsafe fn new(count: u32, address: usize) -> Self {
        Self { count, address }
    }
}

/// A device, and the addresses that its platform gave for the extension's functions.
#[derive(Clone, Copy)]
pub(super) struct Extension {
    device: Handle<ClDevice>,
    create: usize,
    release: usize,
    begin: usize,
    end: usize,
    get_info: usize,
}

impl Extension {
    /// Returns `None` if the device's platform does not have the extension.
    pub(super) fn of(device: Handle<ClDevice>) -> Option<Self> {
        let platform = driver::DEVICE_PLATFORM.of(device.raw())?;
        let find = |name| driver::extension(platform, name);
        Some(Self {
            device,
            create: find(c"clCreatePerfCounterAMD")?,
            release: find(c"clReleasePerfCounterAMD")?,
            begin: find(c"clEnqueueBeginPerfCounterAMD")?,
            end: find(c"clEnqueueEndPerfCounterAMD")?,
            get_info: find(c"clGetPerfCounterInfoAMD")?,
        })
    }
}

/// One counter object for each of a list of hardware events. They are released on drop.
pub(super) struct Counters {
    extension: Extension,
    handles: Vec<usize>,
}

impl Counters {
    /// The driver does not look at the events' numbers until a Begin executes.
    pub(super) fn new(extension: Extension, events: &[Event]) -> Result<Self, i32> {
        let mut counters = Self {
            extension,
            handles: Vec::with_capacity(events.len()),
        };
        for &Event { block, event } in events {
            let (block, event) = (block.into(), event.into());
            let properties = [
                PERFCOUNTER_BLOCK_INDEX,
                block,
                PERFCOUNTER_EVENT_INDEX,
                event,
                0,
            ];
            let arguments = [extension.device.raw(), properties.as_ptr() as usize, 0];
            // SAFETY: the function takes a device, a terminated list, and a place for a status or
            // null. It does not always write that status, so we test the result.
            match unsafe { invoke(extension.create, &arguments) } {
                0 => return Err(INVALID_OPERATION),
                handle => counters.handles.push(handle),
            }
        }
        Ok(counters)
    }

    pub(super) fn enqueue_begin(
        &self,
        queue: Handle<ClQueue>,
        after: WaitList,
    ) -> Result<Owned<ClEvent>, i32> {
        // SAFETY: this is the Begin function.
        unsafe { self.enqueue(self.extension.begin, queue, after) }
    }

    pub(super) fn enqueue_end(
        &self,
        queue: Handle<ClQueue>,
        after: &Owned<ClEvent>,
    ) -> Result<Owned<ClEvent>, i32> {
        let after = after.raw();
        // SAFETY: this is the End function, and the list holds one event that outlives the call.
        unsafe {
            let after = WaitList::new(1, &raw const after as usize);
            self.enqueue(self.extension.end, queue, after)
        }
    }

    /// # Safety
    /// `function` must be the extension's Begin or End.
    unsafe fn enqueue(
        &self,
        function: usize,
        queue: Handle<ClQueue>,
        after: WaitList,
    ) -> Result<Owned<ClEvent>, i32> {
        let mut event = 0_usize;
        let arguments = [
            queue.raw(),
            self.handles.len(),
            self.handles.as_ptr() as usize,
            after.count as usize,
            after.address,
            &raw mut event as usize,
        ];
        // SAFETY: both functions take these arguments, and only read the two lists.
        match unsafe { invoke(function, &arguments) } as i32 {
            // SAFETY: the driver has given us a reference to the new command's event.
            0 => Ok(unsafe { Owned::new(event) }),
            status => Err(status),
        }
    }

    /// Returns each counter's value. The driver answers at any time, and wrongly unless an End has
    /// succeeded.
    pub(super) fn read(&self) -> Result<Vec<u64>, i32> {
        let read = |&counter| {
            let mut value = 0_u64;
            let place = &raw mut value as usize;
            let arguments = [counter, PERFCOUNTER_DATA, size_of::<u64>(), place, 0];
            // SAFETY: the function is a query, and `value` has the room that we say.
            match unsafe { invoke(self.extension.get_info, &arguments) } as i32 {
                0 => Ok(value),
                status => Err(status),
            }
        };
        self.handles.iter().map(read).collect()
    }
}

impl Drop for Counters {
    fn drop(&mut self) {
        for &counter in &self.handles {
            // SAFETY: the function takes one counter, and we hold a reference to this one.
            unsafe { invoke(self.extension.release, &[counter]) };
        }
    }
}
