//! The tensors that a framework's allocator handed out or took back, or could not hand out.

use std::collections::BTreeMap;

use anyhow::Result;
use gprec_format::DeviceId;
use gprec_format::tables::{MemoryChange, MemoryEvent, MemoryKind};

use super::scopes::Point;
use super::timeline::Timeline;
use crate::output::Output;

pub(crate) struct TensorEvent {
    pub point: Point,
    pub change: MemoryChange,
    /// The file's number for its device.
    pub device: u64,
    pub address: Option<u64>,
    pub bytes: u64,
    pub allocated_bytes: Option<u64>,
    pub reserved_bytes: Option<u64>,
    /// The sink finds this.
    pub stack: Option<u32>,
}

/// An event outside the capture is moved to its edge.
pub(super) fn write(
    mut events: Vec<TensorEvent>,
    devices: &BTreeMap<u64, DeviceId>,
    timeline: Timeline,
    output: &mut Output,
) -> Result<()> {
    let [start, end] = timeline.extent;
    events.sort_by_key(|event| event.point.1);
    let rows = events.into_iter().map(|event| MemoryEvent {
        time_ns: event.point.1.min(end).saturating_sub(start),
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
    output.write_rows(timeline.process, rows)
}
