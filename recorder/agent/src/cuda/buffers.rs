//! The buffers that CUPTI writes activity records into, and their way to the rings.
//!
//! CUPTI holds a buffer back until every command in it has ended, so one long or hung kernel
//! would keep those before it from the trace. But a flush completes their records in place, and
//! gives a record its kind only then. So we also read the whole records at the start of a held
//! buffer, once they have been whole for a pass.

use std::ffi::{CStr, c_char};
use std::sync::{Mutex, PoisonError};

use gprec_ring::{ACTIVITY_COMMAND, Activity, ActivityNote, Note, WorkKind};

use super::activity::{Decoded, PREFIX_BYTES, decode};
use super::cupti::{Cupti, ask};
use super::functions::{SOME_COPY, SOME_FILL};
use super::hooks::Context;
use super::tracer::{self, Tracer};
use super::{inside, kernels, streams};
use crate::cold::Cold;
use crate::guard::guard;
use crate::harvester;
use crate::thread::Thread;

/// About 5,000 kernels. Changing buffers costs a launch some 15 µs.
const BUFFER_BYTES: usize = 1 << 20;
/// With room to copy a prefix from the very end.
const BUFFER_WORDS: usize = (BUFFER_BYTES + PREFIX_BYTES) / size_of::<u64>();
const MAX_SPARE_BUFFERS: usize = 8;

static POOL: Cold<Pool> = Cold::new(Pool {
    spare: Vec::new(),
    held: Vec::new(),
});

/// Held while reading any buffer. The launching thread never takes it.
static READING: Mutex<()> = Mutex::new(());

struct Pool {
    /// All zeros.
    spare: Vec<Box<[u64]>>,
    held: Vec<Held>,
}

/// A buffer that CUPTI has.
#[derive(Clone, Copy)]
struct Held {
    address: usize,
    /// How many of its records are in the rings, and how many were whole at the last look.
    sent: usize,
    whole: usize,
}

pub(super) extern "C" fn requested(buffer: *mut *mut u8, size: *mut usize, records: *mut usize) {
    let address = guard(|| {
        let spare = POOL.with(|pool| pool.spare.pop());
        let words = spare.unwrap_or_else(|| vec![0; BUFFER_WORDS].into());
        let address = Box::into_raw(words).cast::<u8>();
        let held = Held {
            address: address as usize,
            sent: 0,
            whole: 0,
        };
        POOL.with(|pool| pool.held.push(held));
        // The first command after each flush comes here, so no launch has to call this.
        harvester::watch();
        address
    });
    // SAFETY: CUPTI gives three places for the answer. No buffer makes it drop and count.
    unsafe {
        *buffer = address.unwrap_or_default();
        *size = address.map_or(0, |_| BUFFER_BYTES);
        *records = 0;
    }
}

pub(super) extern "C" fn completed(_: Context, _: u32, buffer: *mut u8, _: usize, used: usize) {
    guard(|| {
        let _alone = READING.lock().unwrap_or_else(PoisonError::into_inner);
        let take = |pool: &mut Pool| {
            let index = (pool.held.iter()).position(|it| it.address == buffer as usize)?;
            Some(pool.held.remove(index))
        };
        let (Some(held), Some(tracer)) = (POOL.with(take), tracer::current()) else {
            return;
        };
        let used = used.min(BUFFER_BYTES);
        if let Some(thread) = Thread::current() {
            send(
                tracer,
                thread,
                held.records(tracer.cupti, used).skip(held.sent),
            );
            count_dropped(tracer.cupti, thread);
        }
        let words = std::ptr::slice_from_raw_parts_mut(buffer.cast::<u64>(), BUFFER_WORDS);
        // SAFETY: it is a box that `requested` gave away, and CUPTI is done with it.
        let mut words = unsafe { Box::from_raw(words) };
        // CUPTI may have marked the end, just behind the records.
        words[..(used + PREFIX_BYTES) / size_of::<u64>()].fill(0);
        POOL.with(|pool| {
            if pool.spare.len() < MAX_SPARE_BUFFERS {
                pool.spare.push(words);
            }
        });
    });
}

impl Held {
    /// The records in the first `used` bytes, as far as they are whole. Hold `READING`.
    fn records(self, cupti: &Cupti, used: usize) -> impl Iterator<Item = Option<Decoded>> {
        let mut record = std::ptr::null_mut();
        std::iter::from_fn(move || {
            // SAFETY: the buffer lives while the lock is held. CUPTI steps through it by the
            // records' lengths, and a prefix can be copied from anywhere in it.
            unsafe {
                let found = (cupti.call.next_record)(self.address as *mut u8, used, &mut record);
                (found == 0).then(|| decode(&record.cast::<[u8; PREFIX_BYTES]>().read()))
            }
        })
    }
}

fn each_held(mut work: impl FnMut(&mut Held)) {
    let _alone = READING.lock().unwrap_or_else(PoisonError::into_inner);
    // While the lock is held the list only grows at its end.
    for (index, mut held) in POOL.with(|pool| pool.held.clone()).into_iter().enumerate() {
        work(&mut held);
        POOL.with(|pool| pool.held[index] = held);
    }
}

/// Call after a flush.
pub(super) fn look_into_held(tracer: &Tracer) {
    each_held(|held| {
        let has_ended = |record: &Option<Decoded>| record.is_some_and(|it| it.end != 0);
        let records = held.records(tracer.cupti, BUFFER_BYTES);
        held.whole = records.take_while(has_ended).count();
    });
}

/// Sends what the last look found.
pub(super) fn read_held(tracer: &Tracer, thread: &Thread) {
    each_held(|held| {
        if held.whole > held.sent {
            let records = held.records(tracer.cupti, BUFFER_BYTES);
            send(tracer, thread, records.take(held.whole).skip(held.sent));
            held.sent = held.whole;
        }
    });
}

fn send(tracer: &Tracer, thread: &Thread, records: impl Iterator<Item = Option<Decoded>>) {
    read_clocks(tracer.cupti, thread);
    for record in records.flatten() {
        let name = (record.kind == WorkKind::Kernel).then(|| match record.name {
            0 => c"unnamed kernel",
            // SAFETY: it is a C string that CUPTI keeps.
            address => unsafe { CStr::from_ptr(address as *const c_char) },
        });
        let kernel = name.map(|name| kernels::announced(name.to_bytes(), thread));
        let has_call = tracer.traces_calls && record.correlation != 0;
        let command = has_call.then_some(ACTIVITY_COMMAND | u64::from(record.correlation));
        let activity = Activity {
            command: command.unwrap_or(0),
            function: [SOME_COPY, SOME_FILL][usize::from(record.kind == WorkKind::Fill)],
            queue: streams::announced(tracer.cupti, thread, record.device, record.stream),
            kind: record.kind,
            kernel: kernel.unwrap_or(0),
            bytes: record.bytes,
            groups: record.grid,
            group_size: record.block,
            resources: record.resources,
            start: record.start,
            end: record.end,
        };
        let review = |name: &CStr| inside::review(activity, name.to_bytes(), thread);
        if let Some(activity) = name.map_or(Some(activity), review) {
            thread.push(activity.words());
        }
    }
}

/// Ties CUPTI's clock to ours, by the tightest of a few attempts. CUPTI could be given our clock
/// instead, but a later client of the program's would be stuck with it.
pub(super) fn read_clocks(cupti: &Cupti, thread: &Thread) {
    let attempt = |_| {
        let before = thread.now();
        // SAFETY: it takes a place for the answer.
        let tracer_ns = ask(|it| unsafe { (cupti.call.timestamp)(it) })?;
        let after = thread.now();
        Some((after.abs_diff(before), before.midpoint(after), tracer_ns))
    };
    if let Some((_, tick, tracer_ns)) = (0..4).filter_map(attempt).min() {
        thread.note(&Note::Activity(ActivityNote::Clocks { tick, tracer_ns }));
    }
}

fn count_dropped(cupti: &Cupti, thread: &Thread) {
    // SAFETY: no context stands for all of them. Asking resets the count.
    if let Some(dropped @ 1..) = ask(|it| unsafe { (cupti.call.dropped)(0, 0, it) }) {
        (0..dropped).for_each(|_| thread.producer().count_dropped());
        let message = "CUPTI ran out of room and dropped records of commands; make the program \
                       wait for the device more often, or record a shorter window";
        thread.report("cupti-dropped", message.into(), true);
    }
}
