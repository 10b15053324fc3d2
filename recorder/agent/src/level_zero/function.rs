//! What the table says of a function, and the macro that expands the table.

use std::ffi::CStr;

use gprec_ring::Level;

use super::call::Call;
use super::table::FUNCTIONS;
use super::work::Action;

#[derive(Clone, Copy)]
pub(super) struct Function {
    pub(super) name: &'static CStr,
    /// The least level at which its calls are recorded.
    pub(super) level: Level,
    pub(super) hook: Hook,
}

/// What we do at a call besides recording it.
#[derive(Clone, Copy)]
pub(super) enum Hook {
    None,
    Before(fn(&mut Call)),
    /// Runs only if the call succeeded.
    After(fn(&mut Call)),
    /// Forwards the call itself, and puts its own work inside a guard.
    Around(fn(&mut Call)),
    /// Sets something on a kernel, which under `--blocks` its shadow must have too.
    Mirrored,
    /// Appends a command, which may signal an event.
    Append(Action),
}

/// A function's place in `FUNCTIONS`.
pub(super) fn by_name(name: &CStr) -> Option<usize> {
    FUNCTIONS.iter().position(|function| function.name == name)
}

/// Declares `Id`, `FUNCTIONS` and `THUNKS`, and exports the core functions.
macro_rules! functions {
    (
        core { $($core:ident $a:tt $b:ident $(, $c:expr)?;)* }
        extensions { $($extension:ident $d:tt $e:ident $(, $f:expr)?;)* }
    ) => {
        functions! { @all $($core $a $b [$($c)?])* $($extension $d $e [$($f)?])* }

        /// The address of each core function's export.
        pub(super) static EXPORTS: &[unsafe extern "C" fn()] = &[$($core),*];

        $(crate::loader::export!($core);)*
    };
    (@all $($name:ident ($words:literal) $level:ident [$($hook:expr)?])*) => {
        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        #[derive(Clone, Copy)]
        pub(super) enum Id { $($name),* }

        pub(super) const COUNT: usize = [$(Id::$name),*].len();

        pub(super) static FUNCTIONS: [super::function::Function; COUNT] = [$(
            super::function::Function {
                name: crate::words::c_name(concat!(stringify!($name), "\0")),
                level: $level,
                hook: [$($hook,)? super::function::Hook::None][0],
            }
        ),*];

        pub(super) static THUNKS: [super::preload::Thunks; COUNT] =
            [$(<super::preload::Words<$words>>::thunks::<{ Id::$name as usize }>()),*];
    };
}

pub(super) use functions;
