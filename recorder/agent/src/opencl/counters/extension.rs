//! AMD's performance counter functions, and one use of them from Begin to the values.
//!
//! The driver looks at a counter's numbers only when its Begin executes, and reports trouble only
//! on that command's event. It also gives a value at any time, and a wrong one before the End.

use std::time::{Duration, Instant};

use gprec_amd::Event;

use crate::opencl::driver;
use crate::opencl::results::INVALID_OPERATION;
use crate::thread::nap;
use crate::words::invoke;

const DATA: usize = 2;
const BLOCK_INDEX: u64 = 3;
const EVENT_INDEX: u64 = 5;

/// A count, and the address of as many events.
pub(super) type WaitList = [usize; 2];

#[derive(Clone, Copy)]
pub(super) struct Extension {
    device: usize,
    create: usize,
    release: usize,
    begin: usize,
    end: usize,
    info: usize,
}

impl Extension {
    /// `None` if the device's platform does not have it.
    pub(super) fn of(device: usize) -> Option<Self> {
        let platform = driver::DEVICE_PLATFORM.of(device)?;
        let find = |name| driver::extension(platform, name);
        Some(Self {
            device,
            create: find(c"clCreatePerfCounterAMD")?,
            release: find(c"clReleasePerfCounterAMD")?,
            begin: find(c"clEnqueueBeginPerfCounterAMD")?,
            end: find(c"clEnqueueEndPerfCounterAMD")?,
            info: find(c"clGetPerfCounterInfoAMD")?,
        })
    }

    /// Every reading has counters of its own: one back end ties a counter to its first queue, and
    /// both keep only the latest value.
    pub(super) fn begin(
        self,
        queue: usize,
        events: &[Event],
        after: WaitList,
    ) -> Result<Reading, i32> {
        let mut reading = Reading {
            extension: self,
            counters: Vec::new(),
            commands: Vec::new(),
        };
        for &Event { block, event } in events {
            let properties = [BLOCK_INDEX, block.into(), EVENT_INDEX, event.into(), 0];
            // SAFETY: it takes a device, a terminated list, and a place for a status or null.
            match unsafe { invoke(self.create, &[self.device, properties.as_ptr() as usize, 0]) } {
                0 => return Err(INVALID_OPERATION),
                counter => reading.counters.push(counter),
            }
        }
        reading.enqueue(self.begin, queue, after).map(|()| reading)
    }
}

/// Counters, and the events of their Begin and End. We hold one reference to each.
pub(super) struct Reading {
    extension: Extension,
    counters: Vec<usize>,
    commands: Vec<usize>,
}

impl Reading {
    fn enqueue(&mut self, function: usize, queue: usize, after: WaitList) -> Result<(), i32> {
        let (count, list, mut event) = (self.counters.len(), self.counters.as_mut_ptr(), 0_usize);
        let out = &raw mut event as usize;
        let arguments = [queue, count, list as usize, after[0], after[1], out];
        // SAFETY: Begin and End take these, and the driver is given the same wait list anyway.
        match unsafe { invoke(function, &arguments) } as i32 {
            0 => self.commands.push(event),
            status => return Err(status),
        }
        driver::flush(queue);
        Ok(())
    }

    /// With the wait list of the Begin, the End fails too if that makes the Begin fail.
    pub(super) fn end(&mut self, queue: usize, after: WaitList) -> Result<(), i32> {
        self.enqueue(self.extension.end, queue, after)
    }

    /// `None` while a command of it has not ended.
    pub(super) fn outcome(&self) -> Option<Result<(), i32>> {
        let statuses: Option<Vec<i32>> = self.commands.iter().map(|&it| ending(it)).collect();
        let failure = statuses?.into_iter().find(|&status| status != 0);
        Some(failure.map_or(Ok(()), Err))
    }

    /// One for each counter, once the End has succeeded.
    pub(super) fn values(&self) -> Result<Vec<u64>, i32> {
        if self.commands.len() != 2 {
            return Err(INVALID_OPERATION);
        }
        let read = |&counter| {
            let mut value = 0_u64;
            let arguments = [counter, DATA, size_of::<u64>(), &raw mut value as usize, 0];
            // SAFETY: it is a query, and `value` has the room that we say.
            match unsafe { invoke(self.extension.info, &arguments) } as i32 {
                0 => Ok(value),
                status => Err(status),
            }
        };
        self.counters.iter().map(read).collect()
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        for &counter in &self.counters {
            // SAFETY: it takes one counter.
            unsafe { invoke(self.extension.release, &[counter]) };
        }
        self.commands.drain(..).for_each(driver::release_event);
    }
}

/// A command's last status. `None` while it has not ended.
pub(super) fn ending(event: usize) -> Option<i32> {
    let status = driver::EVENT_STATUS.of(event).unwrap_or(INVALID_OPERATION);
    (status <= 0).then_some(status)
}

/// Asks until there is an answer. A wait in the driver could last for ever: the command may depend
/// on something that the program has yet to do.
pub(super) fn poll<T>(patience: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        match ask() {
            None if began.elapsed() < patience => nap(began.elapsed() / 16),
            answer => return answer,
        }
    }
}
