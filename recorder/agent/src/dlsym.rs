//! Our `dlsym`, for programs that open a GPU library themselves and so bypass our exports.
//!
//! What the real `dlsym` returns depends on who calls it. So every look-up that is not for a GPU
//! function jumps there with the caller's return address in place.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_void};

use crate::guard::guard;
use crate::x86_64::{Chooser, choose_and_jump};
use crate::{cuda, level_zero, libraries, opencl};

/// # Safety
/// As for the C library's.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(_handle: *mut c_void, _name: *const c_char) -> *mut c_void {
    naked_asm!("lea r11, [rip + {}]", "jmp {}", sym choose, sym choose_and_jump)
}

const _: Chooser = choose;

extern "C" fn choose(handle: usize, name: usize, _: u32, caller: usize) -> usize {
    // SAFETY: `name` is a C string, and each byte is read only if the one before it is not 0.
    let byte = |index| unsafe { *(name as *const u8).add(index) };
    // No `strlen` here: a sanitizer may be looking that very function up.
    let is_opencl = name != 0 && byte(0) == b'c' && byte(1) == b'l' && byte(2).is_ascii_uppercase();
    let is_level_zero =
        name != 0 && byte(0) == b'z' && byte(1) == b'e' && byte(2).is_ascii_uppercase();
    let is_cupti = name != 0 && byte(0) == b'c' && byte(1) == b'u' && byte(2) == b'p';
    // SAFETY: as above.
    let name = || unsafe { CStr::from_ptr(name as *const c_char) };
    let exported = is_opencl && opencl::exports(name())
        || is_level_zero && level_zero::exports(name())
        || is_cupti && cuda::watches(handle, name());
    // The default search takes in the caller's own dependencies, which ours from here would miss.
    // If the function is among them, the real search is right: it finds our export first.
    let is_the_callers_own = || {
        let find = || libraries::Library::containing(caller)?.symbol(name());
        handle == libc::RTLD_DEFAULT as usize && !is_cupti && guard(find).flatten().is_some()
    };
    if exported && handle != libc::RTLD_NEXT as usize && !is_the_callers_own() {
        find_gpu_function as *const () as usize
    } else {
        libraries::real_dlsym()
    }
}

unsafe extern "C" fn find_gpu_function(handle: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: `choose` has read the same string.
    let name = unsafe { CStr::from_ptr(name) };
    let Some(found) = libraries::symbol(handle, name) else {
        return 0;
    };
    // Each gives `None` for a name that is not its own.
    let substitute = || {
        opencl::substitute(name, found)
            .or_else(|| level_zero::substitute(name, found))
            .or_else(|| cuda::substitute(name, found))
    };
    match guard(substitute).unwrap_or(Some(found)) {
        Some(address) => {
            libraries::clear_error();
            address
        }
        // Only we have it. This search fails, and leaves its message for `dlerror`.
        None => libraries::next_symbol(name).unwrap_or(0),
    }
}
