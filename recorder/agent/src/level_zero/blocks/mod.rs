//! `--blocks`. Each SPIR-V module is built a second time with counting code in it, and each of its
//! kernels gets an instrumented copy that is given the same arguments. A launch that is counted
//! runs the copy. The program sees only its own modules and kernels, which are what runs when
//! anything here fails.

mod counts;
mod instrumented;
mod launch;

pub(super) use counts::{Counters, Counts};
pub(super) use instrumented::{
    Instrumented, destroying_kernel, destroying_module, kernel_created, mirror, module_created,
};
pub(super) use launch::forward;

use super::driver::results;
pub(super) use crate::blocks::is_on;

/// The reason for a kernel that is not counted because the driver would not do `what`.
fn refused(what: &str, result: i32) -> String {
    format!(
        "the driver would not {what} ({}); try smaller work-groups, or report this with the kernel",
        results::name(result)
    )
}
