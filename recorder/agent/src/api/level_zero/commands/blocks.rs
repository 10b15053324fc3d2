//! `--blocks`. Each SPIR-V module is built a second time with counting code in it, and each of its
//! kernels gets an instrumented copy that is given the same arguments. A launch that is counted
//! runs the copy. The program sees only its own modules and kernels, which are what runs when
//! anything here fails.
//!
//! This file makes the copies, and keeps their settings in step. `block_launch` swaps one in, and
//! `block_counts` brings its counters back. OpenCL's `blocks` explains why there are copies at all.

use std::sync::Arc;

use gprec_instrument::Flush;
use rustc_hash::FxHashMap;

use super::state;
use crate::api::level_zero::call::Call;
use crate::core::overhead::as_overhead;
use crate::core::thread::Thread;
use crate::intel::driver::structures::ModuleDescription;
use crate::intel::driver::{Context, Device, Kernel, Module, results};
use crate::services::blocks::{Counting, Rewritten, build_failed, is_on, start, with_stack};
use crate::services::identity::Identity;
use crate::services::selection;

const NATIVE: &str = "its module is a native binary; give Level Zero SPIR-V (for SYCL, compile \
    for spir64 and set SYCL_CACHE_PERSISTENT=0)";
const LINKED: &str =
    "its module is linked from several inputs; link them beforehand, with spirv-link";

struct InstrumentedModule {
    handle: Module,
    rewritten: Rewritten,
}

#[derive(Clone)]
pub(super) struct InstrumentedKernel {
    pub(super) handle: Kernel,
    pub(super) counting: Arc<Counting>,
    /// The result with which it refused its kernel's group size.
    pub(super) size_refused: Option<i32>,
    /// The result with which it refused any other setting.
    pub(super) setting_refused: Option<i32>,
    /// Whether a launch has given its kernel arguments that it does not have.
    pub(super) lacks_arguments: bool,
}

/// Instrumented copies of modules and kernels, keyed by the program's handle. `Err` says why no
/// copy was made. Those that `--kernels` leaves out have no entry.
#[derive(Default)]
pub(super) struct Instrumented {
    modules: FxHashMap<Module, Result<Arc<InstrumentedModule>, String>>,
    pub(super) kernels: FxHashMap<Kernel, Result<InstrumentedKernel, String>>,
}

/// The copy is built at once, as only the driver knows the sizes of specialisation constants.
pub(super) fn module_created(
    context: Context,
    device: Device,
    inputs: &[ModuleDescription],
    module: Module,
) {
    if !start() {
        return;
    }
    let names = module.kernel_names();
    if (names.is_empty() || names.iter().any(|name| selection::has_kernel(name)))
        && let Some(thread) = Thread::current()
    {
        let build = || build(context, device, inputs).map(Arc::new);
        let copy = as_overhead(thread, || with_stack(build));
        state::with(|state| state.instrumented.modules.insert(module, copy));
    }
}

fn build(
    context: Context,
    device: Device,
    inputs: &[ModuleDescription],
) -> Result<InstrumentedModule, String> {
    let [input] = inputs else {
        return Err(LINKED.into());
    };
    if !input.is_spirv() {
        return Err(NATIVE.into());
    }
    let (rewritten, code) = Rewritten::spirv(input.code().into(), Flush::PerItem, false)?;
    match context.build_module(device, input.with_code(&code)) {
        Ok(handle) => Ok(InstrumentedModule { handle, rewritten }),
        Err(log) => Err(build_failed(&log)),
    }
}

pub(super) fn destroying_module(module: Module) {
    if is_on()
        && let Some(Some(Ok(copy))) =
            state::with(|state| state.instrumented.modules.remove(&module))
    {
        copy.handle.destroy();
    }
}

pub(super) fn kernel_created(module: Module, kernel: Kernel, identity: &Identity) {
    let Some(thread) = Thread::current().filter(|_| is_on()) else {
        return;
    };
    let module = state::with(|state| {
        state.instrumented.kernels.remove(&kernel);
        state.instrumented.modules.get(&module).cloned()
    });
    if let Some(module) = module
        .flatten()
        .filter(|_| selection::has_kernel(&identity.name))
    {
        let copy = module.and_then(|module| module.create_kernel(identity, thread));
        state::with(|state| state.instrumented.kernels.insert(kernel, copy));
    }
}

impl InstrumentedModule {
    fn create_kernel(
        &self,
        identity: &Identity,
        thread: &Thread,
    ) -> Result<InstrumentedKernel, String> {
        let counting = self
            .rewritten
            .counting(identity, thread)
            .ok_or("its module's SPIR-V does not define it")??;
        let handle = (self.handle.create_kernel(&counting.entry))
            .map_err(|result| refused("make its counting version", result))?;
        Ok(InstrumentedKernel {
            handle,
            counting: counting.into(),
            size_refused: None,
            setting_refused: None,
            lacks_arguments: false,
        })
    }
}

/// Hooks `zeKernelDestroy`.
pub(in crate::api::level_zero) fn destroying_kernel(_: &mut Call, kernel: Kernel) {
    if is_on()
        && let Some(Some(Ok(copy))) =
            state::with(|state| state.instrumented.kernels.remove(&kernel))
    {
        copy.handle.destroy();
    }
}

/// Repeats a call on its kernel's instrumented copy.
///
/// # Safety
/// The call must have set something on the kernel that is its first argument.
pub(in crate::api::level_zero) unsafe fn mirror(call: &mut Call, sets_group_size: bool) {
    if !is_on() {
        return;
    }
    state::with(|state| {
        // SAFETY: the first argument is a kernel.
        let kernel: Kernel = unsafe { call.arguments(0) }?;
        let copy = state.instrumented.kernels.get_mut(&kernel)?.as_mut().ok()?;
        // SAFETY: the copy is a kernel with the same arguments, and one more.
        let refusal = unsafe { call.repeat_on(copy.handle) }.err();
        if sets_group_size {
            copy.size_refused = refusal;
        } else {
            copy.setting_refused = copy.setting_refused.or(refusal);
        }
        Some(())
    });
}

/// The reason for a kernel that is not counted because the driver would not do `what`.
pub(super) fn refused(what: &str, result: i32) -> String {
    format!(
        "the driver would not {what} ({}); try smaller work-groups, or report this with the kernel",
        results::name(result)
    )
}
