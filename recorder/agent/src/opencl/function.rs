//! What the table says of a function, and the macro that expands the table.

use std::ffi::CStr;

use gprec_ring::Level;

use super::call::Call;
use super::commands::Action;
use super::table::{FUNCTIONS, Id};

#[derive(Clone, Copy)]
pub(super) struct Function {
    pub(super) id: Id,
    pub(super) name: &'static CStr,
    /// Its place in the loader's dispatch table. An extension has none.
    pub(super) slot: Option<usize>,
    pub(super) object: Object,
    pub(super) returns: Returns,
    /// The least level at which its calls are recorded.
    pub(super) level: Level,
    pub(super) hook: Hook,
}

/// What a function's first argument is, which says what devices the call concerns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Object {
    /// Or nothing. A program's first call is always one of these.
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

/// What we do at a call besides recording it.
#[derive(Clone, Copy)]
pub(super) enum Hook {
    None,
    Before(fn(&mut Call)),
    /// Runs only if the call succeeded.
    After(fn(&mut Call)),
    /// Forwards or answers the call itself, and puts its own work inside a guard.
    Around(fn(&mut Call)),
    Enqueue(Action),
    /// As `Enqueue`, with the position of the argument that says whether the call blocks.
    MayBlock(usize, Action),
}

impl Function {
    /// Whether recording a call takes no more than the clock and the status.
    pub(super) const fn is_plain(&self) -> bool {
        matches!((self.hook, self.returns), (Hook::None, Returns::Status))
            && !matches!(self.object, Object::Platform | Object::Device)
    }
}

/// A function's number, which indexes `FUNCTIONS`.
pub(super) fn by_name(name: &CStr) -> Option<usize> {
    FUNCTIONS.iter().position(|function| function.name == name)
}

/// Declares `Id`, `FUNCTIONS` and `THUNKS`, and exports the core functions.
macro_rules! functions {
    (
        core { $($slot:literal $core:ident $a:tt -> $b:ident, $c:ident $(, $d:expr)?;)* }
        extensions { $($extension:ident $e:tt -> $f:ident, $g:ident $(, $h:expr)?;)* }
    ) => {
        functions! { @all
            $($core $a $b $c Some($slot), [$($d)?])*
            $($extension $e $f $g None, [$($h)?])*
        }

        /// The address of each core function's export.
        pub(super) static EXPORTS: &[unsafe extern "C" fn()] = &[$($core),*];

        $(crate::loader::export!($core);)*
    };
    (@all $(
        $name:ident ($arity:literal, $object:ident) $returns:ident $level:ident $slot:expr,
        [$($hook:expr)?]
    )*) => {
        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        #[derive(Clone, Copy)]
        pub(super) enum Id { $($name),* }

        pub(crate) const COUNT: usize = [$(Id::$name),*].len();

        pub(super) static FUNCTIONS: [super::function::Function; COUNT] = [$(
            super::function::Function {
                id: Id::$name,
                name: crate::words::c_name(concat!(stringify!($name), "\0")),
                slot: $slot,
                object: super::function::Object::$object,
                returns: super::function::Returns::$returns,
                level: $level,
                hook: [$($hook,)? super::function::Hook::None][0],
            }
        ),*];

        pub(super) static THUNKS: [super::thunks::Thunks; COUNT] =
            [$(<super::thunks::Arity<$arity>>::thunks::<{ Id::$name as usize }>()),*];
    };
}

pub(super) use functions;
