//! The library that `OPENCL_LAYERS` names. Each entry point leads on to the agent beside it.
//!
//! The agent cannot export these names itself. It is preloaded, so its symbols come first, and a
//! user's layer that called its own `clInitLayer` would reach ours.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;

const INVALID_OPERATION: i32 = -59;

/// Calls a function of the agent's, which takes these four words or fewer.
fn forward(name: &CStr, [a, b, c, d]: [usize; 4]) -> i32 {
    let mut us = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the address is inside this library, so the linker fills in our path.
    let our_path = unsafe {
        libc::dladdr(forward as *const c_void, us.as_mut_ptr());
        CStr::from_ptr(us.assume_init().dli_fname).to_bytes()
    };
    let path = [
        our_path.strip_suffix(b"-layer.so").unwrap_or(our_path),
        b".so\0",
    ]
    .concat();
    // SAFETY: both names are C strings. The agent stays loaded, and its functions have this type.
    unsafe {
        let agent = libc::dlopen(path.as_ptr().cast(), libc::RTLD_NOW);
        if agent.is_null() {
            return INVALID_OPERATION;
        }
        type Function = Option<unsafe extern "C" fn(usize, usize, usize, usize) -> i32>;
        let function =
            std::mem::transmute::<*mut c_void, Function>(libc::dlsym(agent, name.as_ptr()));
        function.map_or(INVALID_OPERATION, |function| function(a, b, c, d))
    }
}

macro_rules! entry_points {
    ($($name:ident => $agents:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize) -> i32 {
            forward($agents, [a, b, c, d])
        }
    )*};
}

entry_points! {
    clGetLayerInfo => c"gprec_layer_info";
    clInitLayer => c"gprec_layer_init";
    // It only adds a fifth argument, a list that has no entries yet.
    clInitLayerWithProperties => c"gprec_layer_init";
    clDeinitLayer => c"gprec_layer_deinit";
}
