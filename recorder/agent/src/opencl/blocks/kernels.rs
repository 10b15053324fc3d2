//! Follows the program's kernels, and keeps their shadows' arguments in step.

use std::sync::Arc;

use super::limits::Limits;
use super::owned::Owned;
use super::programs::{PROGRAMS, Program};
use super::registry::Registry;
use super::setting::{Setting, Settings};
use super::twin::Twin;
use crate::blocks::Counting;
use crate::cold::Cold;
use crate::identity::Identity;
use crate::opencl::call::Call;
use crate::opencl::table::Id;
use crate::opencl::{kernels, results};
use crate::selection;
use crate::thread::Thread;

pub(super) static KERNELS: Registry<Kernel> = Registry::new();

pub(super) struct Kernel {
    pub(super) handle: usize,
    pub(super) identity: &'static Identity,
    /// Whether `--kernels` chooses it.
    pub(super) is_chosen: bool,
    pub(super) program: Arc<Program>,
    program_handle: usize,
    settings: Cold<Settings>,
    /// A launch takes a shadow out while it sets the counters and enqueues. Threads that launch
    /// one kernel at once thus need no lock, under which a driver might run their callbacks.
    idle: Cold<Vec<Shadow>>,
}

pub(super) struct Shadow {
    pub(super) kernel: Owned,
    pub(super) twin: Arc<Twin>,
    pub(super) counting: Arc<Counting>,
    pub(super) limits: Limits,
    /// The serial of the latest setting that it has.
    applied: u64,
}

pub(in crate::opencl) fn created(kernel: usize, program: usize) {
    register(kernel, program, Settings::default());
}

pub(super) fn cloned(call: &mut Call) {
    if let Some(source) = KERNELS.get(call.arguments[0]) {
        let settings = source.settings.with(|settings| settings.clone());
        register(call.returned, source.program_handle, settings);
    }
}

fn register(handle: usize, program_handle: usize, settings: Settings) {
    if let Some(program) = PROGRAMS.retain(program_handle) {
        let identity = kernels::identity(handle);
        let kernel = Kernel {
            handle,
            identity,
            is_chosen: selection::has_kernel(&identity.name),
            program,
            program_handle,
            settings: Cold::new(settings),
            idle: Cold::new(Vec::new()),
        };
        KERNELS.insert(handle, kernel);
    }
}

/// Hooks the functions that set an argument or execution information.
pub(super) fn set(call: &mut Call) {
    if let Some(kernel) = KERNELS.get(call.arguments[0]).filter(|it| it.is_chosen) {
        let setting = Setting::of(call);
        kernel.settings.with(|settings| settings.add(setting));
    }
}

impl Kernel {
    /// A shadow in this twin, with the arguments that the original has now.
    pub(super) fn take_shadow(&self, twin: Arc<Twin>, thread: &Thread) -> Result<Shadow, String> {
        let idle = self.idle.with(|idle| {
            let place = idle.iter().position(|it| Arc::ptr_eq(&it.twin, &twin));
            place.map(|place| idle.swap_remove(place))
        });
        let mut shadow = idle.map_or_else(|| self.new_shadow(twin, thread), Ok)?;
        for setting in self.settings.with(|it| it.after(shadow.applied).to_vec()) {
            let applied = setting.apply(shadow.kernel.handle);
            applied.map_err(|status| refused("give its counting version an argument", status))?;
            shadow.applied = setting.serial;
        }
        Ok(shadow)
    }

    pub(super) fn put_back(&self, shadow: Shadow) {
        self.idle.with(|idle| idle.push(shadow));
    }

    fn new_shadow(&self, twin: Arc<Twin>, thread: &Thread) -> Result<Shadow, String> {
        let counting = twin.counting(self.identity, thread)?;
        let arguments = [twin.program.handle, counting.entry.as_ptr() as usize];
        // SAFETY: these are a program and a name.
        let kernel = unsafe { Owned::create(Id::clCreateKernel, &arguments, Id::clReleaseKernel) }
            .map_err(|status| refused("create its counting version", status))?;
        Ok(Shadow {
            limits: Limits::of(kernel.handle, self.handle, twin.device, &counting),
            kernel,
            twin,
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
    let cure = match status {
        results::OUT_OF_RESOURCES | results::INVALID_WORK_GROUP_SIZE => {
            "counters need registers and memory, so try smaller work-groups"
        }
        results::MEM_OBJECT_ALLOCATION_FAILURE | results::OUT_OF_HOST_MEMORY => {
            "free some memory, or count fewer launches with --launches"
        }
        _ => "please report this with the kernel",
    };
    let status = results::name(status);
    format!("the driver refused to {what} ({status}); {cure}")
}
