//! A launch's counters: a buffer of its own, read by a command that follows it.
//!
//! We never ask to wait for a kernel, which a user event may hold up for ever. The counts go to the
//! trace when the launch is seen to have ended, together with its times.
//!
//! A kernel's event completes a moment before the read does. A harvest in that moment normally
//! leaves the launch for the next one. It must not wait, because it may be running in a completion
//! callback, or holding up one, on the very thread that would carry out the read. Only two kinds of
//! harvest wait: the one after a blocking call, so that a process which is killed next has lost
//! nothing that it waited for, and the last one of the process.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use gprec_ring::{Level, Work};

use super::kernels::{InstrumentedKernel, refused};
use crate::api::opencl::driver::{self, status_of};
use crate::api::opencl::function::Id;
use crate::api::opencl::handle::{ClEvent, ClMem, ClQueue, Handle, Owned};
use crate::api::opencl::queues::Queue;
use crate::core::backend::Pass;
use crate::core::cold::Cold;
use crate::core::overhead::as_overhead;
use crate::core::thread::Thread;
use crate::services::blocks::{Counting, Invocation};
use crate::sys::threads::sleep;

/// The most that the counters of unfinished launches may take, on the host and on the devices.
const MAX_HELD_BYTES: usize = 256 << 20;
/// Stands for what a driver keeps with a buffer and a read.
const BOOKKEEPING_BYTES: usize = 4 << 10;
/// At that limit, how long a launch waits for any earlier one to end.
const ROOM_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a harvest waits for a read whose kernel has ended.
const READ_TIMEOUT: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_micros(50);

/// The reads that have been enqueued, by the id of their launch.
static READS: Cold<BTreeMap<u64, (Counters, Invocation)>> = Cold::new(BTreeMap::new());
static HELD_BYTES: AtomicUsize = AtomicUsize::new(0);
static FREED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Whether this thread's harvests wait for reads. `None` outside any call of the application.
    static WAITS: Cell<Option<bool>> = const { Cell::new(None) };
    /// Whether the latest read that this thread waited for ended only after it had given up. That
    /// marks a driver's thread whose callbacks make blocking calls, which OpenCL forbids and
    /// drivers tolerate.
    static WAITED_IN_VAIN: Cell<bool> = const { Cell::new(false) };
}

pub(in crate::api::opencl) struct Counters {
    counting: Arc<Counting>,
    launch: u64,
    /// We hold the buffer until the read is enqueued, after which the driver keeps it alive.
    buffer: Option<Owned<ClMem>>,
    /// The read's event.
    read: Option<Owned<ClEvent>>,
    /// The driver may write here until the read has ended.
    counts: Vec<u64>,
}

impl Counters {
    /// Gives the instrumented kernel a new buffer of zeros.
    pub(super) fn attach(
        copy: &InstrumentedKernel,
        launch: u64,
        harvest: fn(Pass),
    ) -> Result<Self, String> {
        const COPY_HOST_MEMORY: usize = 1 << 5;
        wait_for_room(harvest)?;
        let counting = copy.counting.clone();
        let (bytes, argument) = (counting.buffer_bytes, counting.argument as usize);
        let counts = vec![0_u64; bytes / size_of::<u64>()];
        let zeros = counts.as_ptr() as usize;
        let arguments = [copy.program.context.raw(), COPY_HOST_MEMORY, bytes, zeros];
        // SAFETY: there are that many bytes to copy.
        let buffer = unsafe { Owned::create(Id::clCreateBuffer, &arguments) }
            .map_err(|status| refused("allocate its counters", status))?;
        let handle = buffer.raw();
        let value = &raw const handle as usize;
        let arguments = [copy.kernel.raw(), argument, size_of::<usize>(), value];
        // SAFETY: the value is a buffer's handle.
        let status = unsafe { status_of(Id::clSetKernelArg, &arguments) };
        if status != 0 {
            return Err(refused("give its instrumented copy the counters", status));
        }
        HELD_BYTES.fetch_add(bytes + BOOKKEEPING_BYTES, Relaxed);
        Ok(Self {
            counting,
            launch,
            buffer: Some(buffer),
            read: None,
            counts,
        })
    }

    fn enqueue_read(
        &mut self,
        queue: Handle<ClQueue>,
        kernel_event: Handle<ClEvent>,
        thread: &Thread,
    ) {
        let queue = queue.raw();
        let Some(buffer) = self.buffer.take() else {
            return;
        };
        let [waits, list] = match Queue::find(queue) {
            Some(queue) if queue.in_order() => [0, 0],
            _ => [1, &raw const kernel_event as usize],
        };
        let (bytes, counts) = (self.counting.buffer_bytes, self.counts.as_mut_ptr());
        let mut event = 0_usize;
        let (counts, out) = (counts as usize, &raw mut event as usize);
        let arguments = [queue, buffer.raw(), 0, 0, bytes, counts, waits, list, out];
        // SAFETY: `counts` has that many bytes, and is not freed before the read has ended.
        match unsafe { status_of(Id::clEnqueueReadBuffer, &arguments) } {
            // SAFETY: the driver has made this event for us.
            0 => self.read = Some(unsafe { Owned::new(event) }),
            status => self.report_loss(status, thread),
        }
        // An application that waits for the kernel's event need not start what comes after it.
        driver::flush(queue);
    }

    /// Call before the launch can be harvested, but once it is recorded: NVIDIA's driver waits for
    /// the kernel in here, and one that hangs must be in the trace.
    ///
    /// # Safety
    /// `queue` and `event` must be those of the launch, and the caller must hold the event.
    pub(in crate::api::opencl) unsafe fn read_after(
        mut self,
        queue: usize,
        event: usize,
        command: u64,
        work: &Work,
        thread: &Thread,
    ) {
        // SAFETY: the caller vouches for both.
        let (queue, event) = unsafe { (Handle::new(queue), Handle::new(event)) };
        as_overhead(thread, || self.enqueue_read(queue, event, thread));
        let invocation = Invocation {
            command,
            launch: self.launch,
            global_size: work.global_size,
        };
        if self.read.is_some() {
            drop(READS.with(|reads| reads.insert(command, (self, invocation))));
        }
    }

    /// The read's status, which is above 0 until it has ended.
    fn status(&self) -> i32 {
        let status = |read: &Owned<ClEvent>| driver::EVENT_STATUS.of(read.raw()).unwrap_or(1);
        self.read.as_ref().map_or(0, status)
    }

    /// The read's status, after a wait for it if this harvest may wait.
    fn status_after_waiting(&self) -> i32 {
        if WAITS.get() == Some(true) {
            let began = Instant::now();
            while self.status() > 0 && began.elapsed() < READ_TIMEOUT {
                sleep(POLL_INTERVAL);
            }
            WAITED_IN_VAIN.set(self.status() > 0);
        }
        self.status()
    }

    fn report_loss(&self, status: i32, thread: &Thread) {
        let reason = refused("read its counters", status);
        self.counting.report(&reason, thread);
    }
}

impl Drop for Counters {
    fn drop(&mut self) {
        if self.status() > 0 {
            std::mem::take(&mut self.counts).leak();
        }
        HELD_BYTES.fetch_sub(self.counting.buffer_bytes + BOOKKEEPING_BYTES, Relaxed);
        FREED.fetch_add(1, Relaxed);
    }
}

/// Runs the application's `call`, and lets the harvests in it wait for reads if it `is_blocking`.
/// A call inside another is one from a callback, whose harvests never wait.
pub(super) fn during_call(is_blocking: bool, call: impl FnOnce()) {
    let may_wait = is_blocking && WAITS.get().is_none() && !WAITED_IN_VAIN.get();
    with_waits(may_wait, call);
}

/// Runs a part of a pass over all queues. The last pass of a process waits for reads.
pub(in crate::api::opencl) fn during_pass<T>(pass: Pass, harvest: impl FnOnce() -> T) -> T {
    with_waits(pass == Pass::Last, harvest)
}

fn with_waits<T>(may_wait: bool, work: impl FnOnce() -> T) -> T {
    let outer = WAITS.replace(Some(may_wait));
    let result = work();
    WAITS.set(outer);
    result
}

/// Sends the counts, if any, of a command that has ended. False if it is too early for that.
pub(in crate::api::opencl) fn collect(command: u64, has_failed: bool, thread: &Thread) -> bool {
    let Some((mut counters, invocation)) = READS.with(|reads| reads.remove(&command)) else {
        return true;
    };
    if has_failed || !thread.records(Level::Paused) {
        return true;
    }
    match counters.status_after_waiting() {
        0 => {
            let counts = std::mem::take(&mut counters.counts);
            counters.counting.send(invocation, counts, thread);
        }
        status @ ..0 => counters.report_loss(status, thread),
        _ => {
            drop(READS.with(|reads| reads.insert(command, (counters, invocation))));
            return false;
        }
    }
    true
}

/// Holds back an application that enqueues far ahead of its devices, for as long as they make
/// progress.
fn wait_for_room(harvest: fn(Pass)) -> Result<(), String> {
    /// How many buffers had been freed when a wait was last in vain.
    static STALLED_AT: AtomicU64 = AtomicU64::new(u64::MAX);
    let (mut freed, mut since) = (FREED.load(Relaxed), Instant::now());
    while HELD_BYTES.load(Relaxed) > MAX_HELD_BYTES {
        harvest(Pass::Periodic);
        if FREED.load(Relaxed) != freed {
            (freed, since) = (FREED.load(Relaxed), Instant::now());
        } else if STALLED_AT.load(Relaxed) == freed || since.elapsed() > ROOM_TIMEOUT {
            STALLED_AT.store(freed, Relaxed);
            return Err(format!(
                "the counters of launches that have not ended take {} MiB; wait for the device \
                 more often, or count fewer launches with --launches",
                MAX_HELD_BYTES >> 20
            ));
        } else {
            sleep(POLL_INTERVAL * 20);
        }
    }
    Ok(())
}

/// Forgets the reads in a forked child, which must leave its parent's objects alone.
pub(in crate::api::opencl) fn forget_readbacks() {
    std::mem::forget(READS.with(std::mem::take));
    HELD_BYTES.store(0, Relaxed);
}
