//! One use of the counters, from their Begin to their values. An `Err` here is the driver's status.
//!
//! A measured launch puts these commands into the program's queue:
//!
//! ```text
//! Begin        waits for the kernel's own wait list
//! the kernel
//! a flush
//! End          waits for a user event, which a callback gives the status of the Begin
//! a flush
//! ```
//!
//! The reasons lie in how AMD's driver (ROCm/clr) runs a queue. Each queue has a thread that takes
//! the commands in order, waits for those of their events that belong to no command of this queue,
//! and hands them to the GPU. At a flush, that thread waits for the GPU, and only then marks the
//! commands so far as complete.
//!
//! - The Begin shares the kernel's wait list, so that the counters do not run while the kernel
//!   waits. No flush follows it, since the counters would run during that wait too.
//! - The End's packet has no barrier, and samples the registers before it waits for the GPU to be
//!   idle. The first flush makes sure that the kernel has ended by then.
//! - A Begin can fail after it was enqueued, because it allocates pinned memory only when it
//!   executes. An End after that sends the GPU a packet that was never filled in, and ROCm aborts
//!   the program. Naming the Begin in the End's wait list would not help, as the driver ignores
//!   events of the same queue. It does honour a user event, and skips a command whose user event
//!   has failed. The first flush completes the Begin, so the End never really waits.
//! - Without the second flush, the End would not count as complete until after whatever the program
//!   enqueues next.
//!
//! Every measurement has counters of its own, because PAL ties a counter to its first queue, and
//! both back ends keep only the latest value.

use std::time::{Duration, Instant};

use gprec_amd::Event;

use super::extension::{Counters, Extension, WaitList};
use crate::api::opencl::driver::{self, status_of};
use crate::api::opencl::function::Id;
use crate::api::opencl::handle::{ClEvent, ClQueue, Handle, Owned};
use crate::api::opencl::results::INVALID_OPERATION;
use crate::sys::threads::sleep;

const COMPLETE: usize = 0;

/// Counters whose Begin is enqueued, and whose End is not.
pub(super) struct Begun {
    queue: Handle<ClQueue>,
    counters: Counters,
    begin: Owned<ClEvent>,
    /// The user event that takes the Begin's status.
    gate: Owned<ClEvent>,
}

impl Begun {
    pub(super) fn new(
        extension: Extension,
        queue: Handle<ClQueue>,
        events: &[Event],
        after: WaitList,
    ) -> Result<Self, i32> {
        let counters = Counters::new(extension, events)?;
        let context = queue.context().ok_or(INVALID_OPERATION)?;
        // SAFETY: the function takes a context, and returns an event.
        let gate = unsafe { Owned::create(Id::clCreateUserEvent, &[context.raw()]) }?;
        let begin = counters.enqueue_begin(queue, after)?;
        Ok(Self {
            queue,
            counters,
            begin,
            gate,
        })
    }

    pub(super) fn end(self) -> Result<Measurement, i32> {
        forward_status(&self.begin, &self.gate)?;
        driver::flush(self.queue.raw());
        let end = self.counters.enqueue_end(self.queue, &self.gate)?;
        driver::flush(self.queue.raw());
        Ok(Measurement {
            counters: self.counters,
            begin: self.begin,
            end,
        })
    }
}

/// Has the driver give a user event the status of `command`, once that has ended.
fn forward_status(command: &Owned<ClEvent>, user_event: &Owned<ClEvent>) -> Result<(), i32> {
    /// # Safety
    /// Both handles must be events, and the caller must hand over a reference to the second.
    unsafe extern "C" fn on_ended(command: usize, _status: i32, user_event: usize) {
        // We ask for the status, because the argument is 0 for a command that had already failed
        // when the callback was set.
        let status = driver::EVENT_STATUS
            .of(command)
            .unwrap_or(INVALID_OPERATION);
        // SAFETY: the function takes a user event and a status, and the reference is ours.
        unsafe {
            let user_event = Owned::<ClEvent>::new(user_event);
            status_of(
                Id::clSetUserEventStatus,
                &[user_event.raw(), status as usize],
            );
        }
    }

    // SAFETY: we hold this event throughout.
    let reference = Owned::retain(unsafe { Handle::new(user_event.raw()) });
    let reference = reference.ok_or(INVALID_OPERATION)?;
    let callback = on_ended as *const () as usize;
    let arguments = [command.raw(), COMPLETE, callback, reference.raw()];
    // SAFETY: the function takes an event, a status, a callback of this type and its argument.
    match unsafe { status_of(Id::clSetEventCallback, &arguments) } {
        0 => {
            // The callback runs exactly once, and releases this reference.
            std::mem::forget(reference);
            Ok(())
        }
        status => Err(status),
    }
}

/// Counters whose Begin and End are both enqueued.
pub(super) struct Measurement {
    counters: Counters,
    begin: Owned<ClEvent>,
    end: Owned<ClEvent>,
}

impl Measurement {
    pub(super) fn has_ended(&self) -> bool {
        self.end.final_status().is_some()
    }

    /// Returns the value of each counter. It fails unless both commands have succeeded.
    pub(super) fn values(&self) -> Result<Vec<u64>, i32> {
        for command in [&self.begin, &self.end] {
            match command.final_status().unwrap_or(INVALID_OPERATION) {
                0 => {}
                status => return Err(status),
            }
        }
        self.counters.read()
    }
}

/// Asks `is_done` until it says yes, or the time is up. We never wait in the driver, because a
/// command may depend on something that the program has yet to do.
pub(super) fn poll(timeout: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !is_done() {
        if began.elapsed() >= timeout {
            return false;
        }
        sleep(began.elapsed() / 16);
    }
    true
}
