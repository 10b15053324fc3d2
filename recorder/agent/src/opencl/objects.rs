//! Which type of device a call concerns.
//!
//! Nearly every program uses one type, and then the answer takes one load. Only a program that
//! mixes types pays for asking the driver what each object belongs to.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use gprec_ring::Backend;

use super::call::Call;
use super::function::Object;
use super::{devices, driver};
use crate::guard::guard;
use crate::handles::HandleMap;

const MIXED: u8 = u8::MAX;

/// The backend of every context so far, or `MIXED`.
static SOLE: AtomicU8 = AtomicU8::new(Backend::None as u8);
static CONTEXTS: HandleMap = HandleMap::new();
static COMMAND_BUFFERS: HandleMap = HandleMap::new();

#[inline(always)]
pub(super) fn sole_backend() -> Option<Backend> {
    let sole = SOLE.load(Relaxed);
    (sole != MIXED).then(|| Backend::from_bits(sole))
}

#[inline]
pub(super) fn backend(object: Object, arguments: &[usize]) -> Backend {
    match (object, sole_backend()) {
        (Object::Platform, _) => Backend::None,
        (Object::Device, _) | (_, None) => guard(|| ask_driver(object, arguments))
            .flatten()
            .unwrap_or(Backend::None),
        (_, Some(sole)) => sole,
    }
}

fn ask_driver(object: Object, arguments: &[usize]) -> Option<Backend> {
    let handle = arguments[0];
    let stored = |map: &HandleMap, handle| map.get(handle).map(|it| Backend::from_bits(it as u8));
    let context = match object {
        Object::Platform | Object::Other => return None,
        Object::Device => return devices::backend(handle),
        Object::Queue => return devices::backend(driver::QUEUE_DEVICE.of(handle)?),
        Object::CommandBuffer => return stored(&COMMAND_BUFFERS, handle),
        Object::Events if handle as u32 == 0 || arguments[1] == 0 => return None,
        Object::Events => {
            // SAFETY: the list is not empty, and the driver is about to read it.
            let first = unsafe { *(arguments[1] as *const usize) };
            return ask_driver(Object::Event, &[first]);
        }
        Object::Context => handle,
        Object::Memory => driver::MEMORY_CONTEXT.of(handle)?,
        Object::Sampler => driver::SAMPLER_CONTEXT.of(handle)?,
        Object::Program => driver::PROGRAM_CONTEXT.of(handle)?,
        Object::Kernel => driver::KERNEL_CONTEXT.of(handle)?,
        Object::Event => driver::EVENT_CONTEXT.of(handle)?,
    };
    stored(&CONTEXTS, context)
}

pub(super) fn context_created(call: &mut Call) {
    crate::blocks::start();
    let devices = driver::CONTEXT_DEVICES
        .list_of::<usize>(call.returned)
        .unwrap_or_default();
    let mut types: Vec<Backend> = devices.into_iter().filter_map(devices::backend).collect();
    types.dedup();
    let backend = if let [only] = types[..] {
        only
    } else {
        Backend::None
    };
    CONTEXTS.insert(call.returned, backend as u64);
    let _ = SOLE.fetch_update(Relaxed, Relaxed, |sole| {
        let agrees = sole == Backend::None as u8 || sole == backend as u8;
        Some(if agrees && backend != Backend::None {
            backend as u8
        } else {
            MIXED
        })
    });
    call.record.backend = backend;
}

pub(super) fn command_buffer_created(call: &mut Call) {
    note_command_buffer(call, 1);
}

pub(super) fn command_buffer_remapped(call: &mut Call) {
    note_command_buffer(call, 3);
}

fn note_command_buffer(call: &mut Call, queues_position: usize) {
    // SAFETY: the driver has accepted a list of at least one queue.
    let queue = unsafe { call.array::<usize>(queues_position, 1) }.first();
    let backend = queue.and_then(|&queue| ask_driver(Object::Queue, &[queue]));
    call.record.backend = backend.unwrap_or(Backend::None);
    COMMAND_BUFFERS.insert(call.returned, call.record.backend as u64);
}
