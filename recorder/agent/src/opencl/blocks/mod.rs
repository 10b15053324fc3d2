//! `--blocks`: launches run a counting copy of their kernel.
//!
//! The program's own objects stay as the driver made them, and give it every answer. We only
//! remember how each was made (`programs`, `kernels`). At a kernel's first chosen launch, its
//! program gets a rewritten *twin* and the kernel a *shadow* in that twin, which takes its place in
//! the enqueue call (`launch`). A read of the counters follows in the same queue (`readback`).
//! Whatever fails before the shadow is enqueued, the original runs and the trace says why.

mod compiler;
mod kernels;
mod launch;
mod limits;
mod owned;
mod programs;
mod readback;
mod recipe;
mod registry;
mod setting;
mod twin;

pub(super) use kernels::created as kernel_created;
pub(super) use launch::forward;
pub(super) use readback::{collect, forget_readbacks};

use super::call::Call;
use super::table::Id;
pub(super) use crate::blocks::is_on;
use crate::guard::guard;

/// Runs a call, with what counting has to do around it. Launches come through [`forward`].
pub(super) fn intercept(call: &mut Call) {
    let handle = call.arguments[0];
    let after: fn(&mut Call) = match call.function.id {
        Id::clCreateProgramWithSource => programs::source_loaded,
        Id::clCreateProgramWithIL | Id::clCreateProgramWithILKHR => programs::il_loaded,
        Id::clCreateProgramWithBinary => programs::binary_loaded,
        Id::clSetProgramSpecializationConstant => programs::specialised,
        Id::clBuildProgram | Id::clCompileProgram => return programs::build(call),
        Id::clLinkProgram => return programs::link(call),
        Id::clGetProgramInfo => programs::queried,
        Id::clRetainProgram => |call| drop(programs::PROGRAMS.retain(call.arguments[0])),
        Id::clCreateKernel => |call| kernels::created(call.returned, call.arguments[0]),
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
        Id::clGetContextInfo => twin::hide_references,
        // These come first: afterwards, another thread may have been given the same handle.
        Id::clReleaseProgram => {
            guard(|| programs::PROGRAMS.release(handle));
            return call.run_hook();
        }
        Id::clReleaseKernel => {
            guard(|| kernels::KERNELS.release(handle));
            return call.run_hook();
        }
        _ => return call.run_hook(),
    };
    call.run_hook();
    call.on_success(after);
}
