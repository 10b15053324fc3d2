//! Our `_exit`, which collects the times of finished commands before the process ends.
//!
//! `_exit` runs no exit handlers, and every worker of Python's `multiprocessing` ends with it. It
//! is also called from signal handlers and from children of `vfork`, so all that runs here is
//! async-signal-safe.

use std::ffi::c_int;
use std::sync::OnceLock;

use crate::services::harvester;
use crate::sys::libraries;

type Exit = unsafe extern "C" fn(c_int) -> !;

/// The `_exit` that ours hides: the C library's, or a sanitizer's.
static REAL: OnceLock<Exit> = OnceLock::new();

/// Call as the agent is loaded, since `dlsym` is not async-signal-safe.
pub(crate) fn find_real_exit() {
    if let Some(address) = libraries::next_symbol(c"_exit") {
        // SAFETY: every `_exit` has this signature.
        let _ = REAL.set(unsafe { std::mem::transmute::<usize, Exit>(address) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    harvester::await_last_pass();
    if let Some(real) = REAL.get() {
        // SAFETY: it takes a status.
        unsafe { real(status) }
    }
    loop {
        // SAFETY: the system call takes a status, and does not return.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}
