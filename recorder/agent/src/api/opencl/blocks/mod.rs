//! `--blocks` on OpenCL: a launch runs an instrumented copy of its kernel.
//!
//! # Why there are copies
//!
//! The simple way to count would be to rewrite the source as the application hands it over. But the
//! application can see a great deal of a program: its source, its build log, its kernels' argument
//! lists and limits, and its binary. Above all it may store that binary in a cache, and would then
//! run instrumented kernels, with an argument missing, long after the profiler has gone. So the
//! application's own objects stay exactly as the driver made them, and give it every answer. We
//! build a second, *instrumented* program beside each, to which the application never gets a
//! handle, and swap kernels only inside the enqueue call.
//!
//! ```text
//!  the application's                            ours
//!  cl_program ─ for each device ─► Build ─────► InstrumentedProgram   built at the first launch
//!      │                        (BuildInputs)          │
//!  cl_kernel ─► Kernel (Settings) ────────────► InstrumentedKernel    one for each busy thread
//!      │                                               │
//!  launch ────────────────────────────────────► Counters              one buffer for each launch
//! ```
//!
//! # The life of a copy
//!
//! 1. **At each build** we remember what went in: the source or SPIR-V, the options, the headers
//!    and the specialisation constants ([`inputs`], [`programs`]). Included files are read now, as
//!    they may be gone by the first launch. The inputs of a link are those of its parts, so the
//!    rewriter sees the whole program. A binary has no inputs, unless this process got that very
//!    binary from the driver: then it has those of the program that it came from.
//! 2. **At each `clSetKernelArg`** and its kin we keep the latest value ([`setting`], [`kernels`]).
//!    OpenCL has no way to read an argument back.
//! 3. **At a kernel's first chosen launch** we rewrite the inputs and build them for the queue's
//!    device ([`instrumented`], [`compiler`]). Waiting until then spares the programs that never
//!    run, and tells us the device. On a CPU the copy sums its counters in local memory; if the
//!    kernel leaves no room for that, a second variant is built that does without.
//! 4. **At each chosen launch** we take an idle instrumented kernel, replay the settings that it
//!    lacks, give it a zeroed buffer as an extra last argument, and enqueue it in the original's
//!    place ([`launch`], [`limits`]). The application gets that launch's event.
//! 5. **A read of the buffer** follows in the same queue. The counts go to the trace when the
//!    launch is harvested ([`readback`]).
//! 6. **The copies go when the originals do.** A reference of ours to an original would show in its
//!    count, so we count the application's references ourselves ([`registry`]).
//!
//! If any step before the enqueue fails, or the driver refuses the copy, the original is launched
//! instead and the trace says why. Every `Err(String)` in this folder is such a reason, worded to
//! follow the kernel's name.

mod compiler;
mod inputs;
mod instrumented;
mod kernels;
mod launch;
mod limits;
mod programs;
mod readback;
mod registry;
mod setting;

pub(super) use kernels::created as kernel_created;
pub(super) use launch::forward;
pub(super) use readback::{collect, during_pass, forget_readbacks};

use super::call::Call;
use super::function::Id;
use crate::core::guard::guard;
pub(super) use crate::services::blocks::is_on;

/// Runs a call's `hook`, with what counting has to do around it. Launches come through [`forward`].
pub(super) fn intercept(call: &mut Call, is_blocking: bool, hook: impl FnOnce(&mut Call)) {
    readback::during_call(is_blocking, || dispatch(call, hook));
}

fn dispatch(call: &mut Call, hook: impl FnOnce(&mut Call)) {
    let handle = call.arguments[0];
    let after: unsafe fn(&mut Call) = match call.function.id {
        Id::clCreateProgramWithSource => programs::source_loaded,
        Id::clCreateProgramWithIL | Id::clCreateProgramWithILKHR => programs::il_loaded,
        Id::clCreateProgramWithBinary => programs::binary_loaded,
        Id::clSetProgramSpecializationConstant => programs::specialised,
        // SAFETY: the call is one of these two, and has not been forwarded.
        Id::clBuildProgram | Id::clCompileProgram => return unsafe { programs::build(call, hook) },
        // SAFETY: the call is a link, and has not been forwarded.
        Id::clLinkProgram => return unsafe { programs::link(call, hook) },
        Id::clGetProgramInfo => programs::queried,
        Id::clRetainProgram => |call| drop(programs::PROGRAMS.retain(call.arguments[0])),
        Id::clCreateKernel => kernels::created_by_name,
        Id::clCloneKernel => kernels::cloned,
        Id::clRetainKernel => |call| drop(kernels::KERNELS.retain(call.arguments[0])),
        Id::clSetKernelArg
        | Id::clSetKernelArgSVMPointer
        | Id::clSetKernelArgSVMPointerARM
        | Id::clSetKernelArgMemPointerINTEL
        | Id::clSetKernelArgDevicePointerEXT
        | Id::clSetKernelExecInfo
        | Id::clSetKernelExecInfoARM => kernels::set,
        Id::clCommandNDRangeKernelKHR => launch::put_in_command_buffer,
        Id::clGetContextInfo => instrumented::hide_references,
        // We forget an object before the driver does. Afterwards, another thread may have been
        // given the same handle.
        Id::clReleaseProgram => {
            guard(|| programs::PROGRAMS.release(handle));
            return hook(call);
        }
        Id::clReleaseKernel => {
            guard(|| kernels::KERNELS.release(handle));
            return hook(call);
        }
        _ => return hook(call),
    };
    hook(call);
    // SAFETY: each hook above is paired with its own function, and the call has succeeded.
    call.on_success(|call| unsafe { after(call) });
}
