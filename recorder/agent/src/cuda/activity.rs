//! Decodes CUPTI's activity records: bytes in, values out.
//!
//! Each release of CUPTI has longer records than the one before, but only by fields at their
//! ends. The offsets here are the same in CUDA 12 and 13.

use gprec_ring::{Resources, WorkKind};

const MEMCPY: u32 = 1;
const MEMSET: u32 = 2;
const CONCURRENT_KERNEL: u32 = 10;
const PEER_MEMCPY: u32 = 22;

pub(super) const KINDS: [u32; 4] = [CONCURRENT_KERNEL, MEMCPY, MEMSET, PEER_MEMCPY];

/// No field that we read ends later in its record than this.
pub(super) const PREFIX_BYTES: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Decoded {
    pub(super) kind: WorkKind,
    pub(super) correlation: u32,
    pub(super) device: u32,
    pub(super) stream: u32,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) bytes: u64,
    /// The address of a kernel's name, which CUPTI keeps.
    pub(super) name: usize,
    pub(super) grid: [u32; 3],
    pub(super) block: [u32; 3],
    pub(super) resources: Resources,
}

/// `None` for a kind that we did not ask for.
pub(super) fn decode(record: &[u8; PREFIX_BYTES]) -> Option<Decoded> {
    let int = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| record[at + byte]));
    let long = |at: usize| u64::from(int(at)) | u64::from(int(at + 4)) << 32;
    let transfer = |kind, correlation_at, graph_at| Decoded {
        kind,
        correlation: int(correlation_at),
        device: int(32),
        stream: int(40),
        start: long(16),
        end: long(24),
        bytes: long(8),
        name: 0,
        grid: [0; 3],
        block: [0; 3],
        resources: Resources {
            in_graph: int(graph_at) != 0,
            ..Resources::default()
        },
    };
    Some(match int(0) {
        MEMCPY => transfer(direction(record[4]), 44, 72),
        MEMSET => transfer(WorkKind::Fill, 44, 72),
        PEER_MEMCPY => transfer(WorkKind::DeviceToDevice, 60, 80),
        CONCURRENT_KERNEL => Decoded {
            kind: WorkKind::Kernel,
            correlation: int(92),
            device: int(40),
            stream: int(48),
            start: long(16),
            end: long(24),
            bytes: 0,
            name: long(104) as usize,
            grid: [52, 56, 60].map(int),
            block: [64, 68, 72].map(int),
            resources: Resources {
                registers: (int(4) >> 16) as u16,
                in_graph: int(156) != 0,
                local_bytes: int(84),
                static_shared_bytes: int(76),
                dynamic_shared_bytes: int(80),
            },
        },
        _ => return None,
    })
}

/// From a `CUpti_ActivityMemcpyKind`. An array is on the device.
fn direction(copy_kind: u8) -> WorkKind {
    match copy_kind {
        1 | 3 => WorkKind::HostToDevice,
        2 | 4 => WorkKind::DeviceToHost,
        5..=8 | 10 => WorkKind::DeviceToDevice,
        _ => WorkKind::OtherTransfer,
    }
}
