//! Puts a shadow in its kernel's place for one launch.

use std::sync::Arc;

use super::kernels::{KERNELS, Kernel, Shadow, refused};
use super::programs::UNSEEN;
use super::readback::Counters;
use super::twin::Variant;
use crate::blocks::uncounted;
use crate::guard::guard;
use crate::opencl::call::Call;
use crate::opencl::commands::Action;
use crate::opencl::{driver, kernels};
use crate::overhead::as_overhead;
use crate::selection::{self, Launches};
use crate::thread::Thread;

static LAUNCHES: Launches = Launches::new();

/// A launch that is about to be counted.
struct Prepared {
    kernel: Arc<Kernel>,
    shadow: Shadow,
    counters: Counters,
}

/// Forwards an enqueue call. Gives counters if a shadow was launched.
#[inline]
pub(in crate::opencl) fn forward(
    call: &mut Call,
    action: Action,
    thread: &Thread,
) -> Option<Box<Counters>> {
    if super::is_on() && matches!(action, Action::Range | Action::Groups | Action::Task) {
        return forward_kernel(call, action, thread);
    }
    call.forward();
    None
}

#[inline(never)]
fn forward_kernel(call: &mut Call, action: Action, thread: &Thread) -> Option<Box<Counters>> {
    let original = call.arguments[1];
    let prepared = as_overhead(thread, || guard(|| prepare(call, action, thread)));
    let reason = match prepared.unwrap_or(Ok(None)) {
        Ok(None) => None,
        Err(reason) => Some(reason),
        Ok(Some(Prepared {
            kernel,
            shadow,
            counters,
        })) => {
            call.arguments[1] = shadow.kernel.handle;
            call.forward();
            call.arguments[1] = original;
            guard(move || kernel.put_back(shadow));
            if call.succeeded() {
                return Some(Box::new(counters));
            }
            guard(|| {
                drop(counters);
                refused("launch its counting version", call.record.result)
            })
        }
    };
    // If the call itself is at fault, this gives the program its own error.
    call.forward();
    if let Some(reason) = reason {
        call.on_success(|_| report(original, &reason, thread));
    }
    None
}

/// `None` if the launch is not chosen.
fn prepare(call: &Call, action: Action, thread: &Thread) -> Result<Option<Prepared>, String> {
    let kernel = KERNELS.get(call.arguments[1]).ok_or(UNSEEN)?;
    let chosen = kernel
        .is_chosen
        .then(|| LAUNCHES.choose(kernel.identity.id));
    let Some(launch) = chosen.flatten() else {
        return Ok(None);
    };
    let shadow = shadow_that_fits(&kernel, call.arguments[0], thread)?;
    let allowed = shadow.limits.check(call, action);
    match allowed.and_then(|()| Counters::attach(&shadow, launch)) {
        Ok(counters) => Ok(Some(Prepared {
            kernel,
            shadow,
            counters,
        })),
        Err(reason) => {
            kernel.put_back(shadow);
            Err(reason)
        }
    }
}

/// Local memory is checked here, as PoCL ends the process when a kernel needs too much.
fn shadow_that_fits(kernel: &Kernel, queue: usize, thread: &Thread) -> Result<Shadow, String> {
    let device = driver::QUEUE_DEVICE.of(queue).ok_or(UNSEEN)?;
    let context = driver::KERNEL_CONTEXT.of(kernel.handle).ok_or(UNSEEN)?;
    let build = kernel.program.build_for(device).ok_or(
        "its program was not built for the queue's device; name that device when building it",
    )?;
    let shadow = kernel.take_shadow(build.twin(context, Variant::Fastest)?, thread)?;
    let needed = || driver::KERNEL_LOCAL_BYTES.of(shadow.kernel.handle, build.device);
    let fits = |limit| needed().is_some_and(|bytes| bytes <= limit);
    if shadow.twin.local_limit.is_none_or(fits) {
        return Ok(shadow);
    }
    kernel.put_back(shadow);
    kernel.take_shadow(build.twin(context, Variant::Lean)?, thread)
}

/// Hooks `clCommandNDRangeKernelKHR`.
pub(super) fn put_in_command_buffer(call: &mut Call) {
    const REASON: &str = "it was put in a command buffer, which runs unchanged; enqueue it \
        directly to count it";
    if let Some(thread) = Thread::current() {
        report(call.arguments[3], REASON, thread);
    }
}

fn report(kernel: usize, reason: &str, thread: &Thread) {
    let identity = kernels::identity(kernel);
    if selection::has_kernel(&identity.name) {
        uncounted(Some(identity.id), &identity.name, reason, thread);
    }
}
