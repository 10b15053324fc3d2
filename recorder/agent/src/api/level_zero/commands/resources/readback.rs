//! Copies from the device to the host, which the agent appends to the program's lists.

use std::ptr::NonNull;
use std::time::Duration;

use gprec_ring::Ending;

use super::{Buffer, TimingEvent, lock, timed};
use crate::intel::driver::structures::Timestamps;
use crate::intel::driver::{self, CommandList, Event};

/// Host memory to which the device copies timestamps or counters, before it overwrites them.
///
/// The memory lasts as long as its context. Nothing that holds a readback outlives that.
pub(in super::super) struct Readback {
    /// A barrier behind the copy signals it.
    pub(super) done: TimingEvent,
    pub(super) buffer: Buffer,
}

impl Readback {
    pub(in super::super) fn done(&self) -> Event {
        self.done.handle
    }

    pub(in super::super) fn is_done(&self) -> bool {
        self.done().is_signalled()
    }

    /// Appends the copy of these events, behind all that is in a list that can run kernels.
    pub(in super::super) fn append_timestamp_copy(
        &self,
        list: CommandList,
        events: &[Event],
    ) -> driver::Result {
        assert!(events.len() * size_of::<Timestamps>() <= self.buffer.bytes);
        list.append_barrier(None)?;
        // SAFETY: the buffer has that room, and its owner keeps it until the copy is done.
        unsafe { list.append_timestamp_copy(events, self.buffer.on_host.0) }
    }

    /// Copies the timestamps of one event, ahead of whatever is appended next.
    pub(in super::super) fn rescue(&self, list: CommandList, event: Event) {
        let _ = (self.append_timestamp_copy(list, &[event]))
            .and_then(|()| list.append_barrier(Some(self.done())));
    }

    /// Returns the copied timestamps of the event at this index, once they are there.
    pub(in super::super) fn ending(&self, index: usize) -> Option<Ending> {
        assert!(index < self.buffer.bytes / size_of::<Timestamps>());
        let timestamps = self.buffer.on_host.0.cast::<Timestamps>();
        // SAFETY: the buffer has that room, and the device has finished writing it.
        (self.is_done()).then(|| timed(unsafe { timestamps.add(index).read_volatile() }))
    }

    /// Returns the device's memory of a readback for counters, which has at least this size.
    pub(in super::super) fn counters(&self, bytes: usize) -> NonNull<u8> {
        assert!(bytes <= self.buffer.bytes);
        self.buffer.on_device.expect("a readback for counters").0
    }

    /// Appends the copy of the counters, behind all that is in the list.
    pub(in super::super) fn append_counter_copy(
        &self,
        list: CommandList,
        bytes: usize,
    ) -> driver::Result {
        list.append_barrier(None)?;
        // SAFETY: both sides have that room, and their owner keeps them until the copy is done.
        unsafe { list.append_copy(self.buffer.on_host.0, self.counters(bytes), bytes) }?;
        list.append_barrier(Some(self.done()))
    }

    /// Waits this long for the copy, and returns so many of the counters.
    pub(in super::super) fn read_counters(
        &self,
        count: usize,
        timeout: Duration,
    ) -> Option<Vec<u64>> {
        assert!(count <= self.buffer.bytes / size_of::<u64>());
        self.done().wait(timeout).ok()?;
        let first = self.buffer.on_host.0.cast::<u64>().as_ptr();
        // SAFETY: the buffer has that room, and the device has finished writing it.
        Some(unsafe { std::slice::from_raw_parts(first, count) }.into())
    }
}

impl Drop for Readback {
    fn drop(&mut self) {
        let mut home = lock(&self.done.home);
        if !home.is_closed {
            (home.buffers.entry(self.buffer.bytes).or_default()).push(self.buffer);
        }
    }
}
