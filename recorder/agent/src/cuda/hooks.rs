//! What the modes that look inside kernels are told of the program.
//!
//! Every hook runs under a guard, and the CUDA calls that it makes are not recorded.

use gprec_cupti::Context;
use gprec_ring::{Flags, Settings};

use super::cupti::Cupti;
use crate::thread::Thread;

/// A kernel that the program is launching by itself: not in a graph, nor into a capture.
pub(super) struct KernelLaunch<'a> {
    /// The context that the kernel runs in, which is that of its stream.
    pub(super) context: Context,
    /// Whether that context is current on this thread.
    pub(super) is_current: bool,
    /// The ids by which the collector knows the launch and its kernel.
    pub(super) command: u64,
    pub(super) kernel: u64,
    /// Mangled.
    pub(super) name: &'a str,
}

pub(super) trait Hooks: Send + Sync {
    fn context_created(&self, _thread: &Thread, _context: Context) {}

    /// The context still works.
    fn context_ending(&self, _thread: &Thread, _context: Context) {}

    fn module_loaded(&self, _thread: &Thread, _context: Context, _module: u32, _cubin: &[u8]) {}

    /// The program is about to unload a module or a library, in any of its contexts.
    fn code_unloading(&self, _thread: &Thread) {}

    /// Runs on the launching thread, and only while recording is on. Returns what it does to the
    /// launch.
    fn before_launch(&self, _thread: &Thread, _launch: &KernelLaunch) -> Flags {
        Flags::default()
    }

    /// Runs for every `before_launch`, whose flags it gets. The launch is in the ring by now, if
    /// it succeeded.
    fn after_launch(&self, _thread: &Thread, _launch: &KernelLaunch, _: Flags, _succeeded: bool) {}

    /// Runs on the agent's own thread, about twenty times a second.
    fn flush(&self, _thread: &Thread) {}

    /// Runs once, while CUDA still works: at exit, or when the program takes CUPTI for itself.
    /// No hook runs after it.
    fn exit(&self, _thread: &Thread) {}
}

/// Starts the modes that the user asked for, before the first context exists. One that cannot
/// start says why through `thread`.
pub(super) fn start(
    cupti: &'static Cupti,
    settings: &'static Settings,
    thread: &Thread,
) -> Vec<Box<dyn Hooks>> {
    Vec::from_iter(super::inside::start(cupti, settings, thread))
}
