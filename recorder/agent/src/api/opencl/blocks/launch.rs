//! Puts an instrumented kernel in the original's place for one launch.

use std::sync::Arc;

use super::instrumented::Variant;
use super::kernels::{InstrumentedKernel, KERNELS, Kernel, refused};
use super::programs::UNSEEN;
use super::readback::Counters;
use crate::api::opencl::call::Call;
use crate::api::opencl::handle::{ClKernel, ClQueue, Handle};
use crate::api::opencl::work::Action;
use crate::api::opencl::{driver, kernels};
use crate::core::backend::Pass;
use crate::core::guard::guard;
use crate::core::overhead::as_overhead;
use crate::core::thread::Thread;
use crate::services::blocks::uncounted;
use crate::services::selection::{self, Launches};

static LAUNCHES: Launches = Launches::new();

/// A launch that is about to be counted.
struct Prepared {
    kernel: Arc<Kernel>,
    copy: InstrumentedKernel,
    counters: Counters,
}

/// Forwards an enqueue call. Returns counters if an instrumented kernel was launched. `harvest`
/// collects finished launches, which frees their counters when those take too much room.
#[inline]
pub(in crate::api::opencl) fn forward(
    call: &mut Call,
    action: Action,
    thread: &Thread,
    harvest: fn(Pass),
) -> Option<Box<Counters>> {
    if super::is_on() && matches!(action, Action::Range | Action::Groups | Action::Task) {
        // SAFETY: the call is a launch, and the table gave its action.
        return unsafe { forward_kernel(call, action, thread, harvest) };
    }
    call.forward();
    None
}

/// # Safety
/// The call must be the launch that `action` describes.
#[inline(never)]
unsafe fn forward_kernel(
    call: &mut Call,
    action: Action,
    thread: &Thread,
    harvest: fn(Pass),
) -> Option<Box<Counters>> {
    let original = call.arguments[1];
    // SAFETY: the caller vouches for the call.
    let prepare = || unsafe { prepare(call, action, thread, harvest) };
    let prepared = as_overhead(thread, || guard(prepare));
    let reason = match prepared.unwrap_or(Ok(None)) {
        Ok(None) => None,
        Err(reason) => Some(reason),
        Ok(Some(Prepared {
            kernel,
            copy,
            counters,
        })) => {
            call.arguments[1] = copy.kernel.raw();
            call.forward();
            call.arguments[1] = original;
            guard(move || kernel.put_back(copy));
            if call.succeeded() {
                return Some(Box::new(counters));
            }
            guard(|| {
                drop(counters);
                refused("launch its instrumented copy", call.record.result)
            })
        }
    };
    // If the call itself is at fault, this gives the application its own error.
    call.forward();
    if let Some(reason) = reason {
        // SAFETY: the driver has just accepted the kernel.
        call.on_success(|_| report(unsafe { Handle::new(original) }, &reason, thread));
    }
    None
}

/// Returns `None` if the launch is not chosen.
///
/// # Safety
/// As for [`forward_kernel`].
unsafe fn prepare(
    call: &Call,
    action: Action,
    thread: &Thread,
    harvest: fn(Pass),
) -> Result<Option<Prepared>, String> {
    let kernel = KERNELS.get(call.arguments[1]).ok_or(UNSEEN)?;
    let chosen = kernel
        .is_chosen
        .then(|| LAUNCHES.choose(kernel.identity.id));
    let Some(launch) = chosen.flatten() else {
        return Ok(None);
    };
    // SAFETY: the first argument of a launch is its queue.
    let queue = unsafe { Handle::new(call.arguments[0]) };
    let copy = copy_that_fits(&kernel, queue, thread)?;
    // SAFETY: the caller vouches for the call.
    let allowed = unsafe { copy.limits.check(call, action) };
    match allowed.and_then(|()| Counters::attach(&copy, launch, harvest)) {
        Ok(counters) => Ok(Some(Prepared {
            kernel,
            copy,
            counters,
        })),
        Err(reason) => {
            kernel.put_back(copy);
            Err(reason)
        }
    }
}

/// Local memory is checked here, as PoCL ends the process when a kernel needs too much.
fn copy_that_fits(
    kernel: &Kernel,
    queue: Handle<ClQueue>,
    thread: &Thread,
) -> Result<InstrumentedKernel, String> {
    let device = queue.device().ok_or(UNSEEN)?;
    let context = kernel.handle.context().ok_or(UNSEEN)?;
    let build = kernel.program.build_for(device).ok_or(
        "its program was not built for the queue's device; name that device when building it",
    )?;
    let copy = kernel.take_copy(build.instrumented(context, Variant::Fastest)?, thread)?;
    let needed = || driver::KERNEL_LOCAL_BYTES.of(copy.kernel.raw(), build.device.raw());
    let fits = |limit| needed().is_some_and(|bytes| bytes <= limit);
    if copy.program.local_limit.is_none_or(fits) {
        return Ok(copy);
    }
    kernel.put_back(copy);
    kernel.take_copy(
        build.instrumented(context, Variant::WithoutLocalMemory)?,
        thread,
    )
}

/// # Safety
/// The call must be a `clCommandNDRangeKernelKHR` that has succeeded.
pub(super) unsafe fn put_in_command_buffer(call: &mut Call) {
    const REASON: &str = "it was put in a command buffer, which runs unchanged; enqueue it \
        directly to count it";
    if let Some(thread) = Thread::current() {
        // SAFETY: the driver has just accepted the kernel.
        report(unsafe { Handle::new(call.arguments[3]) }, REASON, thread);
    }
}

fn report(kernel: Handle<ClKernel>, reason: &str, thread: &Thread) {
    let identity = kernels::identity(kernel.raw());
    if selection::has_kernel(&identity.name) {
        uncounted(Some(identity.id), &identity.name, reason, thread);
    }
}
