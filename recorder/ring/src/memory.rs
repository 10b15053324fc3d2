//! What a program does to device memory, in terms that fit every API.
//!
//! A program knows an allocation by one or more keys: its pointer or handle, the handles of its
//! views, and the addresses at which it is mapped. Each key counts its references, and the allocation
//! lives until its last key is gone. The agent only reports; the collector keeps the books.

use gprec_tables::MemoryKind;
use serde::{Deserialize, Serialize};

use crate::{Captured, DeviceInfo};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum MemoryKey {
    Pointer(u64),
    Handle(u64),
    /// The start of a range of addresses that physical memory is mapped to.
    Mapping(u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MemoryMessage {
    /// Gives a device the number by which requests name it.
    Device(u64, DeviceInfo),
    /// The call that made the edit returned at this tick.
    Edit {
        tick: u64,
        stack: Option<Captured>,
        edit: MemoryEdit,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryRequest {
    pub kind: MemoryKind,
    pub bytes: Option<u64>,
    pub device: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum MemoryEdit {
    Allocated {
        key: MemoryKey,
        request: MemoryRequest,
        /// The context whose end frees it, if one does.
        context: Option<u64>,
    },
    /// There was no room for it.
    Refused(MemoryRequest),
    /// `key` is a new reference to the allocation behind `of`, which may lie inside a mapping.
    Shared { key: MemoryKey, of: MemoryKey },
    /// Another thread can be given the same key before the call that released it returns. So this
    /// has the tick at which the call began, and applies only to older keys.
    Released { what: Released, since: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Released {
    Reference(MemoryKey),
    /// Every mapping that starts in this range.
    Mappings {
        start: u64,
        bytes: u64,
    },
    Context(u64),
}
