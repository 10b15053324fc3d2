//! What the recorder knows of functions and devices, and a reader could only guess from names.

use std::sync::Arc;

use crate::{Cell, Field};

/// The setting of an operation whose commands were only seen to be launched, with no attempt to time
/// them. It is also the property of a run under `gprec --watch`.
pub const WATCHED: &str = "watched";

/// The property of a run whose start `gprec --keep` has let go: the time from which the file is whole.
pub const KEPT_FROM: &str = "kept_from_ns";

crate::table! {
    /// The role of a function of which the trace holds calls.
    FunctionRole in "function_roles" {
        function: Arc<str> as Text,
        role: Role as Text,
    }
}

crate::table! {
    /// Who made a device.
    DeviceVendor in "device_vendors" {
        device: u32 as Device,
        /// The vendor's PCI id, or the id that Khronos has given a vendor who has none.
        vendor_id: u32 as Integer,
    }
}

impl DeviceVendor {
    pub const AMD: u32 = 0x1002;
    pub const INTEL: u32 = 0x8086;
    pub const NVIDIA: u32 = 0x10de;
}

/// What an API function is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Role {
    /// It enqueues a kernel, a graph or a list of commands.
    Launch,
    /// It enqueues a copy, a fill or a mapping.
    Copy,
    Wait,
    /// It allocates memory at once, and not from a stream's pool.
    Allocate,
    Free,
    /// It produces a program or module from which kernels can be made.
    Build,
    /// It is a step towards a build.
    Compile,
    /// It gives a device other work, such as a barrier or an allocation from a stream's pool.
    Work,
    /// It asks what is there. Programs expect some of these to fail.
    Query,
    #[default]
    Other,
}

impl Role {
    /// The names are part of the file format.
    const NAMES: [(Self, &str); 10] = [
        (Self::Launch, "launch"),
        (Self::Copy, "copy"),
        (Self::Wait, "wait"),
        (Self::Allocate, "allocate"),
        (Self::Free, "free"),
        (Self::Build, "build"),
        (Self::Compile, "compile"),
        (Self::Work, "work"),
        (Self::Query, "query"),
        (Self::Other, "other"),
    ];

    /// Whether `gprec --calls work` keeps the function's calls.
    pub const fn is_work(self) -> bool {
        !matches!(self, Self::Query | Self::Other)
    }
}

/// A row with a role that a later release added is left out.
impl Field for Role {
    fn to_cell(&self) -> Cell {
        let named = Self::NAMES.iter().find(|(role, _)| role == self);
        named.map_or(Cell::Null, |&(_, name)| Cell::Text(name.into()))
    }

    fn from_cell(cell: Cell) -> Option<Self> {
        let text = Arc::<str>::from_cell(cell)?;
        let named = Self::NAMES.iter().find(|&&(_, name)| name == &*text);
        named.map(|&(role, _)| role)
    }
}
