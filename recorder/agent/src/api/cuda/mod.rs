//! CUDA, through CUPTI.
//!
//! The driver calls [`InitializeInjection`] as it starts. Calls then come from CUPTI's callbacks,
//! on the calling thread, so they reach the rings at once and a hung call or kernel has a name.
//! Device times come from its activity buffers, which the agent's own thread keeps flushing;
//! [`buffers`] explains them.

mod activity;
mod buffers;
mod calls;
mod cupti;
mod effects;
mod functions;
mod graphs;
mod handover;
mod inside;
mod kernels;
mod launch;
mod memory;
mod records;
mod streams;
mod tracer;

use std::ffi::{CStr, OsString};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gprec_ring::Api;

use crate::core::backend::{Backend, Pass, is_skipped};
use crate::core::guard::guard;
use crate::core::process;
use crate::sys::libraries;

const INJECTION: &str = "CUDA_INJECTION64_PATH";

/// The value of that variable when the agent was loaded.
static INHERITED_INJECTION: OnceLock<Option<OsString>> = OnceLock::new();
static DRIVER_FOUND_US: AtomicBool = AtomicBool::new(false);

pub(crate) struct Cuda;

/// CUPTI names the functions, so their tables are sent only once it has been loaded.
impl Backend for Cuda {
    fn harvest(&self, pass: Pass) {
        tracer::flush(pass);
    }

    fn finish(&self, _is_interrupted: bool) {
        tracer::finish();
    }

    fn after_fork(&self) {
        tracer::forget_parent();
    }

    fn at_load(&self) {
        INHERITED_INJECTION.get_or_init(|| std::env::var_os(INJECTION));
    }

    fn at_unload(&self) {
        if !DRIVER_FOUND_US.load(Relaxed)
            && !is_skipped(Api::Cuda)
            && INHERITED_INJECTION.get() != Some(&std::env::var_os(INJECTION))
            && libraries::is_loaded("libcuda.so")
        {
            let message = "CUDA is not recorded: the program removed or changed \
                           CUDA_INJECTION64_PATH, which the driver reads as it starts; keep that \
                           variable when clearing the environment";
            process::explain_absence("cuda-not-recorded", message.into(), true);
        }
    }

    fn may_own(&self, start: [u8; 3]) -> bool {
        start == *b"cup"
    }

    fn exports(&self, name: &CStr) -> bool {
        handover::number_of(name).is_some()
    }

    /// What the default scope holds depends on who asks, so there we take only our own exports.
    fn takes_lookup(&self, handle: usize, name: &CStr, _caller: usize) -> bool {
        self.exports(name)
            || handle != libc::RTLD_DEFAULT as usize && name.to_bytes().starts_with(b"cupti")
    }

    fn substitute(&self, name: &CStr, found: usize) -> Option<usize> {
        handover::substitute(name, found)
    }
}

/// The driver finds it through `CUDA_INJECTION64_PATH`. It returns whether CUDA is recorded.
///
/// The program runs on either way. But the driver takes 1 to mean that a tool is attached, and then
/// writes no GPU core dump, and can hang at a fault for which one was requested.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    DRIVER_FOUND_US.store(true, Relaxed);
    let mut is_recorded = false;
    guard(|| {
        match (!is_skipped(Api::Cuda)).then(tracer::start) {
            Some(Ok(())) => is_recorded = true,
            Some(Err(cause)) => {
                let message = format!("CUDA is not recorded: {cause}");
                process::explain_absence("cuda-not-recorded", message, true);
            }
            None => {}
        }
        libraries::clear_error();
    });
    is_recorded.into()
}
