//! The way in under a loader that ignores layers, as CUDA's does.
//!
//! We export the core functions, and our `dlsym` hands the same exports out. The program's first
//! call is a trial. If our layer runs inside it, each export becomes a jump to the loader, and
//! nothing is counted twice; if not, a jump to a wrapper.

use std::ffi::CStr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::function::{Object, Returns, by_name};
use super::results::{INVALID_OPERATION, PLATFORM_NOT_FOUND};
use super::table::{COUNT, EXPORTS, FUNCTIONS, Id};
use super::{layer, thunks};
use crate::guard::guard;
use crate::libraries::{self, Library};
use crate::x86_64::Chooser;

/// Where each export jumps; 0 until that is settled.
pub(super) static ROUTES: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; COUNT];

/// An address inside the first loader that the program used.
static LOADER: AtomicUsize = AtomicUsize::new(0);
static DECIDED: AtomicBool = AtomicBool::new(false);
static THROUGH_LAYER: AtomicBool = AtomicBool::new(false);

macro_rules! export {
    ($name:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "mov r11, qword ptr [rip + {routes} + 8 * {number}]",
                "test r11, r11",
                "jz 2f",
                "jmp r11",
                "2: mov eax, {number}",
                "lea r11, [rip + {choose}]",
                "jmp {choose_and_jump}",
                routes = sym super::preload::ROUTES,
                number = const Id::$name as usize,
                choose = sym super::preload::choose,
                choose_and_jump = sym crate::x86_64::choose_and_jump,
            )
        }
    };
}

pub(super) use export;

const _: Chooser = choose;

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
    adopt_loader(real);
    if super::is_skipped() {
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

/// The function that the caller would have reached without our export: the next in the global
/// scope, or else one in the caller's own dependencies, as with a Python extension.
fn find_real(function: usize, caller: usize) -> Option<usize> {
    let name = FUNCTIONS[function].name;
    let near = |address| Library::containing(address)?.symbol(name);
    let is_first_call = LOADER.load(Relaxed) == 0 || function == Id::clGetPlatformIDs as usize;
    libraries::symbol(libc::RTLD_NEXT, name)
        .or_else(|| is_first_call.then(|| near(caller)).flatten())
        .or_else(|| near(LOADER.load(Relaxed)))
        .or_else(|| near(caller))
        .or_else(|| {
            Library::all()
                .iter()
                .filter(|it| is_loader(it))
                .find_map(|it| it.symbol(name))
        })
}

fn adopt_loader(address: usize) {
    libraries::pin(address);
    let _ = LOADER.compare_exchange(0, address, Relaxed, Relaxed);
}

fn is_loader(library: &Library) -> bool {
    library.file_name_starts_with("libOpenCL")
}

pub(super) fn is_in_a_loader(address: usize) -> bool {
    Library::containing(address).as_ref().is_some_and(is_loader)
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

pub(crate) fn exports(name: &CStr) -> bool {
    by_name(name).is_some_and(|function| function < EXPORTS.len())
}

/// What `dlsym` should give for one of our exported names, when it has `found` this.
/// `None` if it would have found nothing without us.
pub(crate) fn substitute(name: &CStr, found: usize) -> Option<usize> {
    let function = by_name(name)?;
    if libraries::is_ours(found) {
        return libraries::symbol(libc::RTLD_NEXT, name).map(|_| found);
    }
    // A loader looks the same names up in its drivers.
    if !is_in_a_loader(found) {
        return Some(found);
    }
    adopt_loader(found);
    // The export must lead back to the same loader: not to another, nor to a library that wraps
    // this one and is the very caller of this look-up.
    let leads_back = find_real(function, 0) == Some(found);
    Some(if leads_back {
        EXPORTS[function] as usize
    } else {
        found
    })
}
