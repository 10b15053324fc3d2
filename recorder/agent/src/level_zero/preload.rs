//! The way in: each export jumps to a wrapper, which calls the loader's function.
//!
//! A driver also gives out functions of its own by name. Those get a second wrapper, since they
//! take the driver's handles, which need not be the loader's.

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use gprec_ring::Api;

use super::arguments::{Listed, Skip};
use super::call::{self, Call};
use super::driver::results::UNINITIALIZED;
use super::driver::{Driver, LOADER, devices};
use super::function::{Hook, by_name};
use super::table::{COUNT, EXPORTS, FUNCTIONS, THUNKS};
use super::{FIRST_FUNCTION, blocks};
use crate::api::is_skipped;
use crate::guard::guard;
use crate::libraries;
use crate::thread::Thread;
use crate::words::{for_each_arity, invoke};
use crate::x86_64::Chooser;

const OF_LOADER: usize = 0;
const OF_DRIVER: usize = 1;

/// Where each export jumps; 0 until its first call.
pub(super) static ROUTES: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; COUNT];
/// The real function behind each wrapper.
static TARGETS: [[AtomicUsize; COUNT]; 2] = [const { [const { AtomicUsize::new(0) }; COUNT] }; 2];

/// The addresses of a function's wrappers.
pub(super) struct Thunks([*const (); 2]);

// SAFETY: the pointers are to code.
unsafe impl Sync for Thunks {}

pub(super) struct Words<const COUNT: usize>;

macro_rules! wrappers {
    ($($count:literal: $($word:ident)*;)*) => {$(
        #[allow(dead_code, reason = "no function has some of these counts")]
        impl Words<$count> {
            pub(super) const fn thunks<const FUNCTION: usize>() -> Thunks {
                unsafe extern "C-unwind" fn thunk<const FUNCTION: usize, const OWNER: usize>(
                    $($word: usize),*
                ) -> usize {
                    // SAFETY: only the program's calls of this function are routed here.
                    unsafe { run::<FUNCTION, OWNER, $count>([$($word),*]) }
                }
                Thunks([thunk::<FUNCTION, OF_LOADER> as _, thunk::<FUNCTION, OF_DRIVER> as _])
            }
        }
    )*};
}

for_each_arity!(wrappers);

/// # Safety
/// The words must be the arguments of a call to this function, whose target has been found.
#[inline(always)]
unsafe fn run<const FUNCTION: usize, const OWNER: usize, const N: usize>(
    words: [usize; N],
) -> usize {
    let target = TARGETS[OWNER][FUNCTION].load(Relaxed);
    let is_plain = const { matches!(FUNCTIONS[FUNCTION].hook, Hook::None) }
        || const { matches!(FUNCTIONS[FUNCTION].hook, Hook::Mirrored) } && !blocks::is_on();
    if OWNER == OF_LOADER
        && is_plain
        && let Some(thread) = Thread::if_quick()
    {
        // SAFETY: these are the program's own arguments to the function that it called.
        let forward = || unsafe { invoke(target, &words) };
        let (number, level) = const { (FIRST_FUNCTION + FUNCTION, FUNCTIONS[FUNCTION].level) };
        return thread.time_call(number as u16, level, call::sole_backend(), forward);
    }
    // SAFETY: the caller vouches for the call.
    unsafe { call::intercept(FUNCTION, target, &{ words }) }
}

const _: Chooser = choose;

pub(super) extern "C" fn choose(_: usize, _: usize, function: u32, caller: usize) -> usize {
    /// Runs when only we define a function, as for a weak reference.
    extern "C" fn missing() -> i32 {
        UNINITIALIZED
    }
    let function = function as usize;
    let route = guard(|| {
        let real = find(function, caller)?;
        let route = if is_skipped(Api::LevelZero) {
            real
        } else {
            THUNKS[function].0[OF_LOADER] as usize
        };
        ROUTES[function].store(route, Release);
        Some(route)
    });
    route.flatten().unwrap_or(missing as *const () as usize)
}

#[cold]
fn find(function: usize, caller: usize) -> Option<usize> {
    let real = LOADER.find(FUNCTIONS[function].name, caller, false);
    libraries::clear_error();
    LOADER.adopt(real?);
    TARGETS[OF_LOADER][function].store(real?, Release);
    real
}

/// Hooks `zeDriverGet` and `zeInitDrivers`.
pub(super) fn drivers_listed(_: &mut Call, Listed(drivers): Listed<Driver>) {
    devices::remember_drivers(drivers);
}

/// Hooks `zeDriverGetExtensionFunctionAddress`. Null stays null, and a name that we do not know
/// keeps its address, as does a second driver's function of the same name.
pub(super) fn wrap_extension(_: &mut Call, (_, name, address): (Skip, &CStr, &mut usize)) {
    let (real @ 1.., Some(function)) = (*address, by_name(name)) else {
        return;
    };
    let bind = || TARGETS[OF_DRIVER][function].compare_exchange(0, real, AcqRel, Acquire);
    // A driver that names its own export gets ours, which leads to a wrapper already.
    if !libraries::is_ours(real) && bind().err().is_none_or(|bound| bound == real) {
        *address = THUNKS[function].0[OF_DRIVER] as usize;
    }
}

pub(crate) fn exports(name: &CStr) -> bool {
    by_name(name).is_some_and(|function| function < EXPORTS.len())
}

/// See [`crate::loader::Loader::substitute`].
pub(crate) fn substitute(name: &CStr, found: usize) -> Option<usize> {
    LOADER.substitute(name, found, EXPORTS[by_name(name)?] as usize)
}
