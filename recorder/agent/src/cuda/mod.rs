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
mod hooks;
mod inside;
mod kernels;
mod launch;
mod records;
mod streams;
mod tracer;

use gprec_ring::Api;

pub(crate) use handover::{substitute, watches};
pub(crate) use tracer::{finish, flush, forget_parent};

use crate::guard::guard;
use crate::{libraries, process};

/// The driver finds it through `CUDA_INJECTION64_PATH`. It reports success whatever happens, so
/// that the program runs on.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    crate::unrecorded::note_cuda_injection();
    guard(|| {
        if !crate::api::is_skipped(Api::Cuda)
            && let Err(cause) = tracer::start()
        {
            let message = format!("CUDA is not recorded: {cause}");
            process::explain_absence("cuda-not-recorded", message, true);
        }
        libraries::clear_error();
    });
    1
}
