//! The events that `profile_memory=True` adds: each tensor that PyTorch's allocator hands out or takes
//! back, with the allocator's totals, and each request that it could not meet.

use std::collections::BTreeSet;

use gprec_format::Api;
use gprec_format::tables::MemoryChange;
use rustc_hash::FxHashMap;

use super::event::Event;
use crate::chrome::{Raw, id};
use crate::sink::{Capture, TensorEvent};

/// `c10::DeviceType::CPU`.
const HOST: i64 = 0;

#[derive(Default)]
pub(super) struct MemoryArguments<'a> {
    bytes: Raw<'a>,
    address: Raw<'a>,
    device_type: Raw<'a>,
    device: Raw<'a>,
    allocated: Raw<'a>,
    reserved: Raw<'a>,
}

impl<'a> MemoryArguments<'a> {
    pub(super) fn field(&mut self, key: &[u8]) -> Option<&mut Raw<'a>> {
        Some(match key {
            b"Bytes" => &mut self.bytes,
            b"Addr" => &mut self.address,
            b"Device Type" => &mut self.device_type,
            b"Device Id" => &mut self.device,
            b"Total Allocated" => &mut self.allocated,
            b"Total Reserved" => &mut self.reserved,
            _ => return None,
        })
    }
}

/// Takes any event. Memory only adds to a profile, so an event that cannot be read is left out.
pub(super) fn add(tensors: &mut Vec<TensorEvent>, event: &Event) {
    if !event.args.memory.device_type.is_absent() {
        tensors.extend(read(event));
    }
}

/// Gives each event's device the number that the file's kernels have for it, and returns those
/// numbers. On AMD the kernels' numbers can count the CPUs too, and the allocator's never do.
pub(super) fn devices(capture: &mut Capture, api: Api) -> BTreeSet<u64> {
    let own = BTreeSet::from_iter(capture.tensors.iter().map(|event| event.device));
    if api != Api::Hip || own.len() != capture.devices.len() {
        return own;
    }
    let renumbered = FxHashMap::from_iter(own.into_iter().zip(capture.devices.keys().copied()));
    (capture.tensors.iter_mut()).for_each(|event| event.device = renumbered[&event.device]);
    renumbered.into_values().collect()
}

fn read(event: &Event) -> Option<TensorEvent> {
    let args = &event.args.memory;
    let bytes = args.bytes.scaled(0)?;
    let change = match event.name.unquoted() {
        _ if args.device_type.scaled(0)? == HOST => return None,
        b"[memory]" if bytes > 0 => MemoryChange::Allocate,
        b"[memory]" if bytes < 0 => MemoryChange::Free,
        b"[OutOfMemory]" => MemoryChange::Fail,
        _ => return None,
    };
    Some(TensorEvent {
        point: (id(event.tid), event.span().ok()?[0]),
        change,
        device: args.device.count()?,
        address: args.address.scaled(0).map(i64::cast_unsigned),
        bytes: bytes.unsigned_abs(),
        allocated_bytes: args.allocated.count(),
        reserved_bytes: args.reserved.count(),
        stack: None,
    })
}
