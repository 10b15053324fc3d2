//! What the table says of a function, and the macro that expands the table.

use std::ffi::CStr;

use gprec_ring::{Level, Role};

use super::call::Call;
use super::commands::work::Action;
use super::table::FUNCTIONS;

#[derive(Clone, Copy)]
pub(super) struct Function {
    pub(super) name: &'static CStr,
    pub(super) role: Role,
    /// The least level at which its calls are recorded.
    pub(super) level: Level,
    pub(super) hook: Hook,
}

/// What we do at a call besides recording it. A hook may run only for the function whose row of the
/// table has it.
#[derive(Clone, Copy)]
pub(super) enum Hook {
    None,
    Before(unsafe fn(&mut Call)),
    /// Runs only if the call succeeded.
    After(unsafe fn(&mut Call)),
    /// Forwards the call itself, and puts its own work inside a guard.
    Around(unsafe fn(&mut Call)),
    /// Sets something on a kernel, which under `--blocks` its instrumented copy must have too.
    Mirrored,
    /// Appends a command, which may signal an event.
    Append(Action),
}

/// Makes a [`Hook`] of a function that takes the call and its first arguments, with their types.
/// Naming the function in a row vouches for those types, and for what it asks if it is `unsafe`.
macro_rules! hook {
    (Around, $hook:expr) => {
        super::function::Hook::Around(|call| {
            // SAFETY: the row vouches for the hook.
            unsafe {
                match call.arguments(0) {
                    Some(arguments) => $hook(call, arguments),
                    None => call.forward(),
                }
            }
        })
    };
    ($when:ident, $hook:expr) => {
        super::function::Hook::$when(|call| {
            // SAFETY: the row vouches for the hook.
            unsafe {
                if let Some(arguments) = call.arguments(0) {
                    $hook(call, arguments);
                }
            }
        })
    };
}

pub(super) use hook;

/// A function's place in `FUNCTIONS`.
pub(super) fn by_name(name: &CStr) -> Option<usize> {
    FUNCTIONS.iter().position(|function| function.name == name)
}

/// Declares `Id`, `FUNCTIONS` and `THUNKS`, and exports the core functions.
macro_rules! functions {
    (
        core { $($core:ident $a:tt $b:ident $(, $c:ident $(($d:expr))?)?;)* }
        extensions { $($extension:ident $e:tt $f:ident $(, $g:ident $(($h:expr))?)?;)* }
    ) => {
        functions! {
            @all $($core $a $b [$($c $($d)?)?])* $($extension $e $f [$($g $($h)?)?])*
        }

        /// The address of each core function's export.
        pub(super) static EXPORTS: &[unsafe extern "C" fn()] = &[$($core),*];

        $(crate::sys::arch::routed_export!($core, Id::$core as usize, super::preload::ROUTES, super::preload::choose);)*
    };
    (@hook []) => { super::function::Hook::None };
    (@hook [Mirrored]) => { super::function::Hook::Mirrored };
    (@hook [Append $action:expr]) => { super::function::Hook::Append($action) };
    (@hook [$when:ident $hook:expr]) => { super::function::hook!($when, $hook) };
    (@all $($name:ident ($words:literal) $role:ident $hook:tt)*) => {
        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        #[derive(Clone, Copy)]
        pub(super) enum Id { $($name),* }

        pub(super) const COUNT: usize = [$(Id::$name),*].len();

        pub(super) static FUNCTIONS: [super::function::Function; COUNT] = [$(
            super::function::Function {
                name: crate::sys::words::c_name(concat!(stringify!($name), "\0")),
                role: gprec_ring::Role::$role,
                level: gprec_ring::Level::of(gprec_ring::Role::$role),
                hook: functions!(@hook $hook),
            }
        ),*];

        pub(super) static THUNKS: [super::preload::Thunks; COUNT] =
            [$(<super::preload::Words<$words>>::thunks::<{ Id::$name as usize }>()),*];
    };
}

pub(super) use functions;
