//! `--blocks`. A SPIR-V module gets a rewritten *twin*, and each of its kernels a *shadow* there
//! that is given the same arguments. A launch that is counted runs the shadow. The program sees
//! only its own module and kernels, which are what runs when anything here fails.

mod counts;
mod launch;
mod shadows;

pub(super) use counts::{Counters, Counts};
pub(super) use launch::forward;
pub(super) use shadows::{
    Shadows, destroying_kernel, destroying_module, kernel_created, mirror, module_created,
};

use super::results;
pub(super) use crate::blocks::is_on;

/// The reason for a kernel that is not counted because the driver would not do `what`.
fn refused(what: &str, result: i32) -> String {
    format!(
        "the driver would not {what} ({}); try smaller work-groups, or report this with the kernel",
        results::name(result)
    )
}
