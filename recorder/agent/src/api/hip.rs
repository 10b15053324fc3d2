//! HIP is not recorded. A program that uses it is told what to do instead.

use crate::core::backend::Backend;
use crate::core::process;
use crate::sys::libraries;

pub(crate) struct Hip;

impl Backend for Hip {
    fn at_unload(&self) {
        if !process::has_used_a_gpu() && libraries::is_loaded("libamdhip64") {
            let message = "it uses HIP, which gprec does not record; record it with rocprofv3, and \
                           read the result with `ganalyze import`";
            process::explain_absence("api-not-recorded", message.into(), false);
        }
    }
}
