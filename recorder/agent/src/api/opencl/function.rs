//! What the table says of a function, apart from its hook.

use std::ffi::CStr;

use gprec_ring::{Api, Level, Role};

use super::table::with_rows;
use crate::sys::words::c_name;

#[derive(Clone, Copy)]
pub(super) struct Function {
    pub(super) id: Id,
    pub(super) name: &'static CStr,
    /// Its place in the loader's dispatch table. An extension has none.
    pub(super) slot: Option<usize>,
    pub(super) object: Object,
    pub(super) returns: Returns,
    pub(super) role: Role,
    /// The least level at which its calls are recorded.
    pub(super) level: Level,
}

/// What a function's first argument is, which says what devices the call concerns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Object {
    /// A platform, or no object at all. A program's first call is always one of these.
    Platform,
    Device,
    Context,
    Queue,
    Memory,
    Sampler,
    Program,
    Kernel,
    Event,
    /// A count, followed by a list.
    Events,
    CommandBuffer,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Returns {
    Status,
    /// Its last argument is where the status goes, and may be null.
    Handle,
    /// Null on failure, with no status.
    Pointer,
    /// Nothing that can be a failure.
    Nothing,
}

impl Id {
    /// The number by which the collector knows the function.
    pub(super) const fn number(self) -> u16 {
        Api::OpenCl.first_function() + self as u16
    }
}

/// A function's place in `FUNCTIONS`.
pub(super) fn by_name(name: &CStr) -> Option<usize> {
    FUNCTIONS.iter().position(|function| function.name == name)
}

macro_rules! functions {
    (
        core { $($slot:literal $core:ident $a:tt -> $b:ident, $c:ident $(, $d:expr)?;)* }
        extensions { $($extension:ident $e:tt -> $f:ident, $g:ident $(, $h:expr)?;)* }
    ) => {
        functions! { $($core $a $b $c Some($slot);)* $($extension $e $f $g None;)* }
    };
    ($($name:ident ($arity:literal, $object:ident) $returns:ident $role:ident $slot:expr;)*) => {
        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        #[derive(Clone, Copy)]
        pub(super) enum Id { $($name),* }

        pub(super) const COUNT: usize = [$(Id::$name),*].len();

        pub(super) static FUNCTIONS: [Function; COUNT] = [$(
            Function {
                id: Id::$name,
                name: c_name(concat!(stringify!($name), "\0")),
                slot: $slot,
                object: Object::$object,
                returns: Returns::$returns,
                role: Role::$role,
                level: Level::of(Role::$role),
            }
        ),*];
    };
}

with_rows!(functions);
