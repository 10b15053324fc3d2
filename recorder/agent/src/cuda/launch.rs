//! The launch of one kernel. The collector hears of it at once, so it can name one that hangs.

use std::ffi::CStr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use gprec_ring::{Call, Flags, Launch, Work, WorkKind};

use super::calls::{self, CallData};
use super::cupti::ask;
use super::functions::Role;
use super::hooks::{Context, KernelLaunch};
use super::kernels;
use super::streams::{self, PER_THREAD_STREAM};
use super::tracer::Tracer;
use crate::identity::Identity;
use crate::thread::Thread;

/// The results with which `cuStreamEndCapture` ends no capture.
const NO_CAPTURE_ENDED: [i32; 3] = [401, 903, 908];

/// How many captures into graphs are under way. While there is none, a launch need not ask.
static CAPTURES: AtomicU32 = AtomicU32::new(0);

/// How `CUlaunchConfig` begins, and what follows the function in the other launches' parameters.
#[repr(C)]
#[derive(Clone, Copy)]
struct Shape {
    grid: [u32; 3],
    block: [u32; 3],
    _shared_bytes: u32,
    stream: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Started {
    context: Context,
    shape: Shape,
    command: u64,
    queue: u32,
    kernel: &'static Identity,
    flags: Flags,
}

#[inline]
pub(super) fn a_capture_is_open() -> bool {
    CAPTURES.load(Relaxed) != 0
}

#[inline]
pub(super) fn follow_captures(role: Role, result: i32) {
    match role {
        Role::BeginCapture if result == 0 => _ = CAPTURES.fetch_add(1, Relaxed),
        Role::EndCapture if !NO_CAPTURE_ENDED.contains(&result) => {
            _ = CAPTURES.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        }
        _ => {}
    }
}

/// `None` if no kernel is going to run now.
///
/// # Safety
/// `data` must be that of the entry to a function with this role.
#[inline]
pub(super) unsafe fn start(
    tracer: &Tracer,
    thread: &Thread,
    role: Role,
    data: &CallData,
) -> Option<Started> {
    let Role::Launch {
        has_config,
        per_thread,
    } = role
    else {
        return None;
    };
    if data.kernel_name.is_null() || data.context == 0 {
        return None;
    }
    let words = data.parameters.cast::<*const Shape>();
    // SAFETY: the first parameter is the configuration, or the function before such a shape.
    let mut shape = unsafe {
        *if has_config {
            *words
        } else {
            words.add(1).cast()
        }
        .as_ref()?
    };
    if per_thread && shape.stream == 0 {
        shape.stream = PER_THREAD_STREAM;
    }
    // SAFETY: the driver is about to use the same stream.
    let ask_driver = |it| unsafe { (tracer.cupti.driver.is_capturing)(shape.stream, it) };
    if a_capture_is_open() && calls::unrecorded(|| ask(ask_driver)) != Some(0) {
        return None;
    }
    // SAFETY: it is a C string.
    let name = unsafe { CStr::from_ptr(data.kernel_name) };
    let mut started = Started {
        context: data.context,
        shape,
        command: data.command(),
        queue: streams::of_launch(tracer.cupti, thread, data.context, shape.stream)?,
        kernel: kernels::named(name.to_bytes()),
        flags: Flags::default(),
    };
    started.kernel.announced(thread);
    tracer.each_hook(|hook| started.flags.0 |= hook.before_launch(thread, &started.view()).0);
    Some(started)
}

impl Started {
    fn view(&self) -> KernelLaunch<'static> {
        KernelLaunch {
            context: self.context,
            command: self.command,
            kernel: self.kernel.id,
            name: &self.kernel.name,
        }
    }

    /// Records the call, and the launch if it succeeded.
    #[inline]
    pub(super) fn finish(self, tracer: &Tracer, thread: &Thread, call: Call) {
        let succeeded = call.result == 0;
        if succeeded {
            let local_size = self.shape.block.map(u64::from);
            let launch = Launch {
                call,
                command: self.command,
                queue: self.queue,
                work: Work {
                    flags: self.flags,
                    kernel: self.kernel.id,
                    global_size: [0, 1, 2]
                        .map(|it| u64::from(self.shape.grid[it]) * local_size[it]),
                    local_size,
                    ..Work::new(WorkKind::Kernel, 0)
                },
            };
            thread.push(launch.words());
        } else {
            thread.push(call.words());
        }
        tracer.each_hook(|hook| hook.after_launch(thread, &self.view(), self.flags, succeeded));
    }
}
