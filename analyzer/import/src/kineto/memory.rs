//! The events that `profile_memory=True` adds: each tensor that PyTorch's allocator hands out or takes
//! back, with the allocator's totals, and each request that it could not meet.

use std::collections::BTreeSet;

use anyhow::Result;
use gprec_format::tables::{MemoryChange, MemoryEvent, MemoryKind};
use gprec_format::{Api, DeviceId, ProcessId};
use rustc_hash::FxHashMap;

use super::event::{Event, Role, id};
use super::json::Raw;
use super::scopes::Point;
use crate::output::Output;
use crate::timeline::Span;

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

struct TensorEvent {
    point: Point,
    change: MemoryChange,
    device: u32,
    address: Option<u64>,
    bytes: u64,
    allocated_bytes: Option<u64>,
    reserved_bytes: Option<u64>,
    stack: Option<u32>,
}

#[derive(Default)]
pub(super) struct Tensors(Vec<TensorEvent>);

impl Tensors {
    /// Takes any event. Memory only adds to a profile, so an event that cannot be read is left out.
    pub(super) fn add(&mut self, event: &Event) {
        if !event.args.memory.device_type.is_absent() {
            self.0.extend(read(event));
        }
    }

    /// Gives each event's device the number that the file's kernels have for it, and returns those
    /// numbers. On AMD the kernels' numbers can count the CPUs too, and the allocator's never do.
    pub(super) fn devices(
        &mut self,
        api: Api,
        of_kernels: impl Iterator<Item = u32>,
    ) -> BTreeSet<u32> {
        let own = BTreeSet::from_iter(self.0.iter().map(|event| event.device));
        let of_kernels = BTreeSet::from_iter(of_kernels);
        if api != Api::Hip || own.len() != of_kernels.len() {
            return own;
        }
        let renumbered = FxHashMap::from_iter(own.into_iter().zip(of_kernels.iter().copied()));
        (self.0.iter_mut()).for_each(|event| event.device = renumbered[&event.device]);
        of_kernels
    }

    pub(super) fn find_stacks(&mut self, mut stack_at: impl FnMut(Point) -> Option<u32>) {
        (self.0.iter_mut()).for_each(|event| event.stack = stack_at(event.point));
    }

    /// The start of the span becomes time 0, and an event outside it is moved to its edge.
    pub(super) fn write(
        mut self,
        process: ProcessId,
        [start, end]: Span,
        devices: &FxHashMap<u32, DeviceId>,
        output: &mut Output,
    ) -> Result<()> {
        self.0.sort_by_key(|event| event.point.1);
        let rows = self.0.into_iter().map(|event| MemoryEvent {
            time_ns: event.point.1.clamp(start, end) - start,
            event: event.change,
            device: devices.get(&event.device).map(|id| id.0),
            kind: MemoryKind::Tensor.name().into(),
            address: event.address,
            bytes: Some(event.bytes),
            stack: event.stack,
            earlier_ns: None,
            allocated_bytes: event.allocated_bytes,
            reserved_bytes: event.reserved_bytes,
        });
        output.write_rows(process, rows)
    }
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
        point: (id(event.tid), event.span(Role::Mark).ok()?[0]),
        change,
        device: args.device.count()?.try_into().ok()?,
        address: args.address.scaled(0).map(i64::cast_unsigned),
        bytes: bytes.unsigned_abs(),
        allocated_bytes: args.allocated.count(),
        reserved_bytes: args.reserved.count(),
        stack: None,
    })
}
