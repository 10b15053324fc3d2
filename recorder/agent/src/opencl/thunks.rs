//! The wrappers that the program calls.
//!
//! One name can stand for several real functions: an extension has an address on each platform,
//! and a process can hold more than one loader. So each function has a few wrappers, and
//! [`bind`] ties one of them to one real function for good.

use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::call::{self, Call};
use super::function::by_name;
use super::objects;
use super::table::{COUNT, FUNCTIONS, THUNKS};
use crate::libraries;
use crate::thread::Thread;
use crate::words::{for_each_arity, invoke};

/// How many real functions one name can have.
const BINDINGS: usize = 7;

/// The wrapper after those, for the call that finds out whether a loader knows layers.
pub(super) const TRIAL: usize = BINDINGS;

/// The real function behind each wrapper.
static TARGETS: [[AtomicUsize; BINDINGS + 1]; COUNT] =
    [const { [const { AtomicUsize::new(0) }; BINDINGS + 1] }; COUNT];

/// The addresses of a function's wrappers.
pub(super) struct Thunks([*const (); BINDINGS + 1]);

// SAFETY: the pointers are to code.
unsafe impl Sync for Thunks {}

pub(super) struct Arity<const ARGUMENTS: usize>;

macro_rules! arities {
    ($($count:literal: $($argument:ident)*;)*) => {$(
        impl Arity<$count> {
            pub(super) const fn thunks<const FUNCTION: usize>() -> Thunks {
                extern "C-unwind" fn thunk<const FUNCTION: usize, const BINDING: usize>(
                    $($argument: usize),*
                ) -> usize {
                    run::<FUNCTION, BINDING, $count>([$($argument),*])
                }
                Thunks([
                    thunk::<FUNCTION, 0> as _, thunk::<FUNCTION, 1> as _,
                    thunk::<FUNCTION, 2> as _, thunk::<FUNCTION, 3> as _,
                    thunk::<FUNCTION, 4> as _, thunk::<FUNCTION, 5> as _,
                    thunk::<FUNCTION, 6> as _, thunk::<FUNCTION, 7> as _,
                ])
            }
        }
    )*};
}

for_each_arity!(arities);

/// The hot path: two clock readings and one record. Everything else goes to `call::intercept`.
#[inline(always)]
fn run<const FUNCTION: usize, const BINDING: usize, const N: usize>(
    arguments: [usize; N],
) -> usize {
    let target = TARGETS[FUNCTION][BINDING].load(Relaxed);
    if const { BINDING == 0 && FUNCTIONS[FUNCTION].is_plain() }
        && !super::blocks::is_on()
        && let Some(thread) = Thread::if_quick()
        && let Some(backend) = objects::sole_backend()
    {
        // SAFETY: these are the program's own arguments to the function that it called.
        let forward = || unsafe { invoke(target, &arguments) };
        let level = const { FUNCTIONS[FUNCTION].level };
        return thread.time_call(FUNCTION as u16, level, backend, forward);
    }
    call::intercept(FUNCTION, BINDING, target, &{ arguments })
}

/// The wrapper for a real function. With no wrapper left, the real function.
pub(super) fn bind(function: usize, real: usize) -> usize {
    let thunks = THUNKS[function].0.map(|thunk| thunk as usize);
    if thunks.contains(&real) {
        return real;
    }
    let bound = TARGETS[function][..BINDINGS].iter().position(|target| {
        target
            .compare_exchange(0, real, AcqRel, Acquire)
            .err()
            .is_none_or(|taken| taken == real)
    });
    if bound.is_none()
        && let Some(thread) = Thread::current()
    {
        let name = FUNCTIONS[function].name.to_string_lossy();
        let message = format!("{name} is recorded on the first {BINDINGS} platforms only");
        thread.report("too-many-platforms", message, true);
    }
    bound.map_or(real, |binding| thunks[binding])
}

/// The trial wrapper, tied to `real` until the next trial.
pub(super) fn bind_for_trial(function: usize, real: usize) -> usize {
    TARGETS[function][TRIAL].store(real, Relaxed);
    THUNKS[function].0[TRIAL] as usize
}

/// A real function of this name, for the agent's own calls. Objects carry their own dispatch
/// table, so any loader's function works on any object.
#[inline]
pub(super) fn real(function: usize) -> Option<usize> {
    Some(TARGETS[function][0].load(Relaxed)).filter(|&target| target != 0)
}

/// Gives the program a wrapper for the extension that it looked up. Null stays null, and a name
/// that we do not know keeps its address.
pub(super) fn wrap_extension(call: &mut Call) {
    let name = call.last_argument();
    if name == 0 || call.returned == 0 {
        return;
    }
    // SAFETY: the loader has just read the name as a C string.
    let Some(function) = by_name(unsafe { CStr::from_ptr(name as *const c_char) }) else {
        return;
    };
    // For a core name a loader gives out its own entry point, whose calls reach us anyway.
    let is_the_loaders = FUNCTIONS[function].slot.is_some()
        && super::layer::is_loaded()
        && super::preload::is_in_a_loader(call.returned);
    if !is_the_loaders && !libraries::is_ours(call.returned) {
        call.returned = bind(function, call.returned);
    }
}
