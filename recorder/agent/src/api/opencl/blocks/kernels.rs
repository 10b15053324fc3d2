//! Follows the application's kernels, and gives their instrumented copies the same arguments.

use std::sync::Arc;

use super::instrumented::InstrumentedProgram;
use super::limits::Limits;
use super::programs::{PROGRAMS, Program};
use super::registry::Registry;
use super::setting::{Setting, Settings};
use crate::api::opencl::call::Call;
use crate::api::opencl::function::Id;
use crate::api::opencl::handle::{ClKernel, Handle, Owned};
use crate::api::opencl::{kernels, results};
use crate::core::cold::Cold;
use crate::core::thread::Thread;
use crate::services::blocks::Counting;
use crate::services::identity::Identity;
use crate::services::selection;

pub(super) static KERNELS: Registry<Kernel> = Registry::new();

pub(super) struct Kernel {
    pub(super) handle: Handle<ClKernel>,
    pub(super) identity: &'static Identity,
    /// Whether `--kernels` chooses it.
    pub(super) is_chosen: bool,
    pub(super) program: Arc<Program>,
    program_handle: usize,
    settings: Cold<Settings<ClKernel>>,
    /// The copies that no launch is using. A launch takes one out while it sets the counters and
    /// enqueues, so threads that launch one kernel at once need no lock, under which a driver might
    /// run their callbacks.
    idle: Cold<Vec<InstrumentedKernel>>,
}

pub(super) struct InstrumentedKernel {
    pub(super) kernel: Owned<ClKernel>,
    pub(super) program: Arc<InstrumentedProgram>,
    pub(super) counting: Arc<Counting>,
    pub(super) limits: Limits,
    /// The serial of the latest setting that has been applied to it.
    applied: u64,
}

/// # Safety
/// The driver must just have created `kernel` from `program`.
pub(in crate::api::opencl) unsafe fn created(kernel: usize, program: usize) {
    // SAFETY: the kernel leaves the registry, and its handle with it, before the driver frees it.
    register(unsafe { Handle::new(kernel) }, program, Settings::new());
}

/// # Safety
/// The call must be a `clCreateKernel` that has succeeded.
pub(super) unsafe fn created_by_name(call: &mut Call) {
    // SAFETY: the call has created this kernel from this program.
    unsafe { created(call.returned, call.arguments[0]) };
}

/// # Safety
/// The call must be a `clCloneKernel` that has succeeded.
pub(super) unsafe fn cloned(call: &mut Call) {
    if let Some(source) = KERNELS.get(call.arguments[0]) {
        let settings = source.settings.with(|settings| settings.clone());
        // SAFETY: as in `created`.
        let clone = unsafe { Handle::new(call.returned) };
        register(clone, source.program_handle, settings);
    }
}

fn register(handle: Handle<ClKernel>, program_handle: usize, settings: Settings<ClKernel>) {
    if let Some(program) = PROGRAMS.retain(program_handle) {
        let identity = kernels::identity(handle.raw());
        let kernel = Kernel {
            handle,
            identity,
            is_chosen: selection::has_kernel(&identity.name),
            program,
            program_handle,
            settings: Cold::new(settings),
            idle: Cold::new(Vec::new()),
        };
        KERNELS.insert(handle.raw(), kernel);
    }
}

/// # Safety
/// The call must have succeeded in setting a kernel's argument or execution information.
pub(super) unsafe fn set(call: &mut Call) {
    if let Some(kernel) = KERNELS
        .get(call.arguments[0])
        .filter(|kernel| kernel.is_chosen)
    {
        // SAFETY: the caller vouches for the call.
        let setting = unsafe { Setting::of(call) };
        kernel.settings.with(|settings| settings.add(setting));
    }
}

impl Kernel {
    /// Returns this kernel's copy in `program`, with the current arguments set.
    pub(super) fn take_copy(
        &self,
        program: Arc<InstrumentedProgram>,
        thread: &Thread,
    ) -> Result<InstrumentedKernel, String> {
        let idle = self.idle.with(|idle| {
            let place = (idle.iter()).position(|copy| Arc::ptr_eq(&copy.program, &program));
            place.map(|place| idle.swap_remove(place))
        });
        let mut copy = idle.map_or_else(|| self.new_copy(program, thread), Ok)?;
        let missing = (self.settings).with(|settings| settings.after(copy.applied).to_vec());
        for setting in missing {
            let applied = setting.apply(&copy.kernel);
            applied.map_err(|status| refused("give its instrumented copy an argument", status))?;
            copy.applied = setting.serial;
        }
        Ok(copy)
    }

    pub(super) fn put_back(&self, copy: InstrumentedKernel) {
        self.idle.with(|idle| idle.push(copy));
    }

    fn new_copy(
        &self,
        program: Arc<InstrumentedProgram>,
        thread: &Thread,
    ) -> Result<InstrumentedKernel, String> {
        let counting = program.counting(self.identity, thread)?;
        let arguments = [program.program.raw(), counting.entry.as_ptr() as usize];
        // SAFETY: these are a program and a name.
        let kernel = unsafe { Owned::create(Id::clCreateKernel, &arguments) }
            .map_err(|status| refused("create its instrumented copy", status))?;
        Ok(InstrumentedKernel {
            limits: Limits::of(&kernel, self.handle, program.device, &counting),
            kernel,
            program,
            counting,
            applied: 0,
        })
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        PROGRAMS.release(self.program_handle);
    }
}

/// The reason for a kernel that is not counted because the driver would not do `what`.
pub(super) fn refused(what: &str, status: i32) -> String {
    let remedy = match status {
        results::OUT_OF_RESOURCES | results::INVALID_WORK_GROUP_SIZE => {
            "counters need registers and memory, so try smaller work-groups"
        }
        results::MEM_OBJECT_ALLOCATION_FAILURE | results::OUT_OF_HOST_MEMORY => {
            "free some memory, or count fewer launches with --launches"
        }
        _ => "please report this with the kernel",
    };
    let status = results::name(status);
    format!("the driver refused to {what} ({status}); {remedy}")
}
