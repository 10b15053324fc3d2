//! Which type of device a call concerns.
//!
//! Nearly every program uses one type, and then the answer takes one load. Only a program that
//! mixes types pays for asking the driver what each object belongs to.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use gprec_ring::DeviceType;

use super::call::Call;
use super::function::Object;
use super::{devices, driver};
use crate::core::guard::guard;
use crate::core::handles::HandleMap;

const MIXED: u8 = u8::MAX;

/// The device type of every context so far, or `MIXED`.
static SOLE: AtomicU8 = AtomicU8::new(DeviceType::None as u8);
static CONTEXTS: HandleMap = HandleMap::new();
static COMMAND_BUFFERS: HandleMap = HandleMap::new();
/// The first queue of each command buffer.
static BATCH_QUEUES: HandleMap = HandleMap::new();

#[inline(always)]
pub(super) fn sole_device_type() -> Option<DeviceType> {
    let sole = SOLE.load(Relaxed);
    (sole != MIXED).then(|| DeviceType::from_bits(sole))
}

#[inline]
pub(super) fn device_type(object: Object, arguments: &[usize]) -> DeviceType {
    match (object, sole_device_type()) {
        (Object::Platform, _) => DeviceType::None,
        (Object::Device, _) | (_, None) => guard(|| ask_driver(object, arguments))
            .flatten()
            .unwrap_or(DeviceType::None),
        (_, Some(sole)) => sole,
    }
}

fn ask_driver(object: Object, arguments: &[usize]) -> Option<DeviceType> {
    let handle = arguments[0];
    let stored = |map: &HandleMap, handle| {
        map.get(handle)
            .map(|bits| DeviceType::from_bits(bits as u8))
    };
    let context = match object {
        Object::Platform | Object::Other => return None,
        Object::Device => return devices::device_type(handle),
        Object::Queue => return devices::device_type(driver::QUEUE_DEVICE.of(handle)?),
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
    crate::services::blocks::start();
    let devices = driver::CONTEXT_DEVICES
        .list_of::<usize>(call.returned)
        .unwrap_or_default();
    let mut types: Vec<DeviceType> = devices
        .into_iter()
        .filter_map(devices::device_type)
        .collect();
    types.dedup();
    let device_type = if let [only] = types[..] {
        only
    } else {
        DeviceType::None
    };
    CONTEXTS.insert(call.returned, device_type as u64);
    let _ = SOLE.fetch_update(Relaxed, Relaxed, |sole| {
        let agrees = sole == DeviceType::None as u8 || sole == device_type as u8;
        Some(if agrees && device_type != DeviceType::None {
            device_type as u8
        } else {
            MIXED
        })
    });
    call.record.device_type = device_type;
}

pub(super) fn command_buffer_created(call: &mut Call) {
    register_command_buffer(call, 1);
}

pub(super) fn command_buffer_remapped(call: &mut Call) {
    register_command_buffer(call, 3);
}

fn register_command_buffer(call: &mut Call, queues_position: usize) {
    // SAFETY: the driver has accepted a list of at least one queue.
    let queue = unsafe { call.array::<usize>(queues_position, 1) }.first();
    let device_type = queue.and_then(|&queue| ask_driver(Object::Queue, &[queue]));
    call.record.device_type = device_type.unwrap_or(DeviceType::None);
    COMMAND_BUFFERS.insert(call.returned, call.record.device_type as u64);
    BATCH_QUEUES.insert(call.returned, queue.map_or(0, |&queue| queue as u64));
}

/// Returns the queue of a successful `clEnqueueCommandBufferKHR`: the first that it names, or else
/// the one for which its buffer was made.
pub(super) fn queue_of_batch(call: &Call) -> usize {
    // SAFETY: the driver has read the list.
    let named = unsafe { call.array::<usize>(1, call.int(0) as usize) }.first();
    let own = || BATCH_QUEUES.get(call.arguments[2]).unwrap_or(0) as usize;
    named.copied().unwrap_or_else(own)
}
