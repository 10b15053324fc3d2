//! Explains GPU work that never reached the agent: an API that we do not record, or a driver that
//! could not find us.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gprec_ring::Api;

use crate::libraries::Library;
use crate::{api, environment, process};

static CUDA_FOUND_US: AtomicBool = AtomicBool::new(false);

/// Call when CUDA's driver starts the agent.
pub(crate) fn note_cuda_injection() {
    CUDA_FOUND_US.store(true, Relaxed);
}

/// Call as the process exits.
pub(crate) fn report() {
    let has_loaded = |prefix| {
        let libraries = Library::all();
        (libraries.iter()).any(|library| library.file_name_starts_with(prefix))
    };
    if !process::has_used_a_gpu() && has_loaded("libamdhip64") {
        let message = "it uses HIP, which gprec does not record; record it with rocprofv3, and \
                       read the result with `ganalyze import`";
        process::explain_absence("api-not-recorded", message.into(), false);
    }
    if !CUDA_FOUND_US.load(Relaxed)
        && !api::is_skipped(Api::Cuda)
        && environment::has_lost_cuda_injection()
        && has_loaded("libcuda.so")
    {
        let message = "CUDA is not recorded: the program removed or changed \
                       CUDA_INJECTION64_PATH, which the driver reads as it starts; keep that \
                       variable when clearing the environment";
        process::explain_absence("cuda-not-recorded", message.into(), true);
    }
}
