//! The library that `gprec` injects into a program: a folder per API, over one small core.
//!
//! It is a guest. It keeps no descriptor, installs no signal handler and writes to none of the
//! program's streams. Until the program makes its first GPU call, it does no more than read its
//! environment.

mod allocations;
mod api;
mod blocks;
mod cold;
mod cuda;
mod dlsym;
mod environment;
mod exit;
mod guard;
mod handles;
mod harvester;
mod identity;
mod level_zero;
mod libraries;
mod loader;
mod modules;
mod nvtx;
mod opencl;
mod overhead;
mod per_process;
mod process;
mod selection;
mod thread;
mod unrecorded;
mod words;
mod x86_64;

use gprec_ring::ApiTable;

/// The functions of every API, in the order of their numbers.
fn api_tables() -> Vec<ApiTable> {
    vec![opencl::api_table(), level_zero::api_table()]
}

/// Makes each API forget the commands that a forked child's parent is waiting for.
fn forget_commands() {
    opencl::forget_commands();
    level_zero::forget_commands();
    cuda::forget_parent();
}

/// Runs before the program's `main`, among the constructors of libraries.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        guard::guard(|| {
            environment::remember();
            exit::find_real_exit();
        });
    }
    at_load
};

/// Runs after the program's exit handlers, among the destructors of libraries.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_UNLOAD: extern "C" fn() = {
    extern "C" fn at_unload() {
        harvester::drivers_are_going();
        guard::guard(unrecorded::report);
    }
    at_unload
};
