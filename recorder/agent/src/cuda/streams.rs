//! Streams and their devices, as the collector's queues.

use std::collections::BTreeMap;
use std::ffi::CStr;

use gprec_ring::{Api, Backend, DeviceNote, Note};
use xxhash_rust::xxh3::xxh3_64;

use super::calls::unrecorded;
use super::cupti::{Cupti, ask};
use super::hooks::Context;
use crate::cold::Cold;
use crate::handles::HandleMap;
use crate::thread::Thread;

const LEGACY_STREAM: usize = 1;
pub(super) const PER_THREAD_STREAM: usize = 2;

const MULTIPROCESSOR_COUNT: u32 = 16;
const COMPUTE_CAPABILITY: [u32; 2] = [75, 76];

/// The queue of each stream, and of each context's default stream. 0 once a handle is reused.
static QUEUES: HandleMap = HandleMap::new();
/// The queues that the collector knows.
static ANNOUNCED: HandleMap = HandleMap::new();
static DEVICES: Cold<BTreeMap<u32, DeviceNote>> = Cold::new(BTreeMap::new());

/// Describes the device now, so that CUPTI's own thread never has to call the driver.
pub(super) fn context_created(cupti: &Cupti, context: Context) {
    forget(context);
    device_of(cupti, context).map(|ordinal| device(cupti, ordinal));
}

pub(super) fn forget(handle: usize) {
    QUEUES.insert(handle, 0);
}

/// `None` if the stream is not valid.
#[inline]
pub(super) fn of_launch(
    cupti: &Cupti,
    thread: &Thread,
    context: Context,
    stream: usize,
) -> Option<u32> {
    let handle = match stream {
        0 | LEGACY_STREAM => context,
        // It is another stream in each thread, and the map keeps nothing for 0.
        PER_THREAD_STREAM => 0,
        _ => stream,
    };
    if let Some(queue @ 1..) = QUEUES.get(handle) {
        return Some(queue as u32);
    }
    let per_thread = u8::from(stream == PER_THREAD_STREAM);
    // SAFETY: the driver is about to use the same handles.
    let id = |it| unsafe { (cupti.call.stream_id)(context, stream, per_thread, it) };
    let id = unrecorded(|| ask(id))?;
    let queue = announced(cupti, thread, device_of(cupti, context)?, id);
    QUEUES.insert(handle, queue.into());
    Some(queue)
}

/// The queue for CUPTI's ids of a device and a stream. The high bit keeps it apart from the
/// queues of other APIs, which are counted from 0.
pub(super) fn announced(cupti: &Cupti, thread: &Thread, ordinal: u32, stream: u32) -> u32 {
    let queue = 1 << 31 | ordinal << 24 | stream & 0xff_ffff;
    if ANNOUNCED.get(queue as usize).is_none()
        && thread.note(&Note::Queue {
            queue,
            in_order: true,
            device: device(cupti, ordinal),
        })
    {
        ANNOUNCED.insert(queue as usize, 1);
    }
    queue
}

fn device_of(cupti: &Cupti, context: Context) -> Option<u32> {
    // SAFETY: CUPTI gave us the context.
    unrecorded(|| ask(|it| unsafe { (cupti.call.device_id)(context, it) }))
}

fn device(cupti: &Cupti, ordinal: u32) -> DeviceNote {
    let known = DEVICES.with(|devices| devices.get(&ordinal).cloned());
    known.unwrap_or_else(|| {
        let note = unrecorded(|| describe(cupti, ordinal));
        DEVICES.with(|devices| devices.insert(ordinal, note.clone()));
        note
    })
}

fn describe(cupti: &Cupti, ordinal: u32) -> DeviceNote {
    let (driver, mut name) = (&cupti.driver, [0; 256]);
    // SAFETY: each takes any ordinal, and a place for its answer with the room that we say.
    let (uuid, memory, units, [major, minor]) = unsafe {
        let attribute = |attribute| ask(|it| (driver.device_attribute)(it, attribute, ordinal));
        (driver.device_name)(name.as_mut_ptr(), name.len() as i32, ordinal);
        (
            ask(|it| (driver.device_uuid)(it, ordinal)),
            ask(|it| (driver.device_memory)(it, ordinal)),
            attribute(MULTIPROCESSOR_COUNT),
            COMPUTE_CAPABILITY.map(attribute),
        )
    };
    let release = cupti.driver_version;
    let properties = [
        (
            "driver",
            Some(format!("CUDA {}.{}", release / 1000, release % 1000 / 10)),
        ),
        ("cupti", Some(cupti.version.to_string())),
        (
            "compute_capability",
            major.zip(minor).map(|(a, b)| format!("{a}.{b}")),
        ),
        ("compute_units", units.map(|units| units.to_string())),
        ("memory_bytes", memory.map(|bytes| bytes.to_string())),
    ];
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    DeviceNote {
        identity: uuid.map_or(ordinal.into(), |uuid| xxh3_64(&uuid)),
        api: Api::Cuda,
        backend: Backend::Gpu,
        name: name.to_string_lossy().into(),
        properties: (properties.into_iter())
            .filter_map(|(name, value)| Some((name.into(), value?)))
            .collect(),
        tick_ns: 1.0,
        valid_bits: None,
    }
}
