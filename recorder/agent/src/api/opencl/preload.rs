//! The way in under a loader that ignores layers, as CUDA's does.
//!
//! We export the core functions, and our `dlsym` hands the same exports out. The program's first
//! call is a trial. If our layer runs inside it, each export becomes a jump to the loader, and
//! nothing is counted twice; if not, a jump to a wrapper.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use gprec_ring::Api;

use super::function::{COUNT, FUNCTIONS, Id, Object, Returns};
use super::hooks::EXPORTS;
use super::results::{INVALID_OPERATION, PLATFORM_NOT_FOUND};
use super::{layer, thunks};
use crate::core::backend::is_skipped;
use crate::core::guard::guard;
use crate::sys::libraries;
use crate::sys::loader::Loader;

/// Where each export jumps; 0 until that is settled.
pub(super) static ROUTES: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; COUNT];

pub(super) static LOADER: Loader = Loader::new("libOpenCL");
static DECIDED: AtomicBool = AtomicBool::new(false);
static THROUGH_LAYER: AtomicBool = AtomicBool::new(false);

pub(super) extern "C" fn choose(_: usize, _: usize, function: u32, caller: usize) -> usize {
    let function = function as usize;
    let route = guard(|| {
        let route = route(function, caller);
        libraries::clear_error();
        route
    });
    route.flatten().unwrap_or_else(|| missing(function))
}

fn route(function: usize, caller: usize) -> Option<usize> {
    let real = find_real(function, caller)?;
    LOADER.adopt(real);
    // Nor has `gprec` named us as a layer then.
    if is_skipped(Api::OpenCl) {
        ROUTES[function].store(real, Release);
        return Some(real);
    }
    // A process can hold two loaders, each with its own platforms. All else goes by the object.
    let depends_on_caller = function == Id::clGetPlatformIDs as usize;
    let decided = DECIDED.load(Acquire);
    if FUNCTIONS[function].object == Object::Platform && (depends_on_caller || !decided) {
        return Some(thunks::bind_for_trial(function, real));
    }
    let through_layer = if decided {
        THROUGH_LAYER.load(Relaxed)
    } else {
        layer::is_loaded()
    };
    let route = if through_layer {
        real
    } else {
        thunks::bind(function, real)
    };
    if decided || through_layer {
        ROUTES[function].store(route, Release);
    }
    Some(route)
}

pub(super) fn conclude_trial(layer_ran: bool) {
    if DECIDED.load(Acquire) {
        return;
    }
    if !layer_ran {
        // The agent's own queries need the loader's functions too.
        guard(|| {
            for function in 0..EXPORTS.len() {
                find_real(function, 0).map(|real| thunks::bind(function, real));
            }
            libraries::clear_error();
        });
    }
    THROUGH_LAYER.store(layer_ran, Relaxed);
    DECIDED.store(true, Release);
}

fn find_real(function: usize, caller: usize) -> Option<usize> {
    let depends_on_caller = function == Id::clGetPlatformIDs as usize;
    LOADER.find(FUNCTIONS[function].name, caller, depends_on_caller)
}

/// What runs when only we define a function, as for a weak reference.
fn missing(function: usize) -> usize {
    extern "C" fn returning<const VALUE: i32>() -> isize {
        VALUE as isize
    }
    let stand_in = match FUNCTIONS[function].returns {
        _ if function == Id::clGetPlatformIDs as usize => returning::<PLATFORM_NOT_FOUND>,
        Returns::Status => returning::<INVALID_OPERATION>,
        _ => returning::<0>,
    };
    stand_in as usize
}
