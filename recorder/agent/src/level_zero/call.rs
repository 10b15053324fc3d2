//! One intercepted call, on the general path.

use gprec_ring::{Call as CallRecord, NO_RESULT};

use super::function::Hook;
use super::table::{FUNCTIONS, Id};
use super::{FIRST_FUNCTION, append, blocks, devices, driver};
use crate::guard::guard;
use crate::thread::Thread;
use crate::words::{array, invoke};

const MAX_WORDS: usize = 14;

pub(super) struct Call {
    /// What the driver will get. A hook may change them.
    pub(super) arguments: [usize; MAX_WORDS],
    /// The result and the times, once the call is forwarded.
    pub(super) record: CallRecord,
    /// Set if the call is to be recorded. A hook that records it takes this.
    pub(super) thread: Option<&'static Thread>,
    count: usize,
    target: usize,
}

#[inline(never)]
pub(super) fn intercept(number: usize, target: usize, arguments: &[usize]) -> usize {
    let function = &FUNCTIONS[number];
    let mut call = Call {
        arguments: [0; MAX_WORDS],
        record: CallRecord {
            function: (FIRST_FUNCTION + number) as u16,
            backend: devices::sole_backend(),
            result: NO_RESULT,
            start: 0,
            end: 0,
        },
        thread: Thread::current().filter(|thread| thread.records(function.level)),
        count: arguments.len(),
        target,
    };
    call.arguments[..arguments.len()].copy_from_slice(arguments);
    let in_flight = call
        .thread
        .map(|thread| thread.producer().enter(call.record.function, thread.now()));
    match function.hook {
        Hook::None => call.forward(),
        Hook::Before(hook) => {
            guard(|| hook(&mut call));
            call.forward();
        }
        Hook::After(hook) => call.forward_then(hook),
        Hook::Mirrored => call.forward_then(blocks::mirror),
        Hook::Around(hook) => hook(&mut call),
        Hook::Append(action) => append::command(&mut call, action),
    }
    if let Some(thread) = call.thread {
        thread.push(call.record.words());
    }
    if let (Some(outer), Some(thread)) = (in_flight, Thread::if_claimed()) {
        thread.producer().leave(outer);
    }
    call.record.result as usize
}

impl Call {
    /// Calls the driver. A hook may do so twice; the record then covers both.
    pub(super) fn forward(&mut self) {
        // Waits bound the times of commands even when the waits themselves are not recorded.
        let now = || Thread::if_claimed().map_or(0, Thread::now);
        if self.record.start == 0 {
            self.record.start = now();
        }
        // SAFETY: these are the program's arguments, or a hook's valid stand-ins for them.
        self.record.result = unsafe { invoke(self.target, &self.arguments[..self.count]) } as i32;
        self.record.end = now();
    }

    fn forward_then(&mut self, hook: fn(&mut Self)) {
        self.forward();
        if self.succeeded() {
            guard(|| hook(self));
        }
    }

    /// The function that the program called, for a call of our own.
    pub(super) fn target(&self) -> Option<usize> {
        Some(self.target)
    }

    /// Makes the same call on another object of its kind.
    pub(super) fn repeat_on(&self, handle: usize) -> Result<(), i32> {
        let mut arguments = self.arguments;
        arguments[0] = handle;
        // A function ignores the words that it does not take.
        driver::Callee::call(self.target(), arguments)
    }

    pub(super) fn is(&self, function: Id) -> bool {
        usize::from(self.record.function) == FIRST_FUNCTION + function as usize
    }

    pub(super) fn succeeded(&self) -> bool {
        self.record.result == 0
    }

    /// An argument of 32 bits. The upper half of its word is undefined.
    pub(super) fn int(&self, position: usize) -> u32 {
        self.arguments[position] as u32
    }

    /// The position of the event that an appended command signals.
    pub(super) fn signal_position(&self) -> usize {
        let has_it_last = self.is(Id::zexCommandListAppendMemoryCopyWithParameters);
        self.count - if has_it_last { 1 } else { 3 }
    }

    /// What an argument points to, unless it is null. `T` must begin what the API has there,
    /// which the driver has read or written, or is about to read.
    pub(super) fn pointee<T: Copy>(&self, position: usize) -> Option<T> {
        // SAFETY: the pointer is as valid as the program's call.
        unsafe { driver::read(self.arguments[position]) }
    }

    /// Changes an answer that the driver has written.
    pub(super) fn set_pointee<T>(&mut self, position: usize, value: T) {
        // SAFETY: the driver has just written the same type there.
        unsafe { (self.arguments[position] as *mut T).write_unaligned(value) };
    }

    /// The handle or address that the call has made, which its last argument points to.
    pub(super) fn created(&self) -> usize {
        self.pointee(self.count - 1).unwrap_or(0)
    }

    /// The handles that an argument points to, which the driver has or is about to read.
    pub(super) fn handles(&self, position: usize, count: u32) -> &[usize] {
        // SAFETY: the list is as valid as the program's call.
        unsafe { array(self.arguments[position], count as usize) }
    }
}
