//! `--blocks`, `--stalls` and `--counters`: which launches are measured, and in which context.
//!
//! A measured launch runs alone. It waits for its context's earlier work, no other thread launches
//! meanwhile, and the call returns when the kernel has ended.

mod blocks;
mod collectives;
mod counters;
mod cubins;
mod gate;
mod mode;
mod stalls;
mod times;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use gprec_cupti::{Context, Profiler};
use gprec_ring::{Activity, Flags, Settings};

use self::gate::{Gate, Turn};
use self::mode::{Meter, Mode};
use super::cupti::Cupti;
use super::driver::ask;
use crate::core::cold::Cold;
use crate::core::thread::Thread;
use crate::services::{captures, selection};
use crate::sys::threads;

const IN_A_GRAPH: &str = "it ran in a CUDA graph; have the program launch it directly";
const A_COLLECTIVE: &str = "it waits for other GPUs, so it cannot run alone";
const DURING_A_CAPTURE: &str =
    "it was launched while a graph was being captured, and waiting for it would end the capture";
const IN_ANOTHER_CONTEXT: &str =
    "it was launched into a stream of another context; make that context current for the launch";
const IN_AN_UNKNOWN_CONTEXT: &str = "CUPTI did not tell of its context; use the primary context";

static INSIDE: OnceLock<Inside> = OnceLock::new();

/// A kernel that the program is launching by itself: not in a graph, nor into a capture.
pub(super) struct KernelLaunch<'a> {
    /// The context that the kernel runs in, which is that of its stream.
    pub(super) context: Context,
    /// Whether that context is current on this thread.
    pub(super) is_current: bool,
    /// The ids by which the collector knows the launch and its kernel.
    pub(super) command: u64,
    pub(super) kernel: u64,
    /// The kernel's mangled name.
    pub(super) name: &'a str,
}

pub(super) struct Inside {
    mode: Mode,
    cupti: &'static Cupti,
    profiler: Profiler,
    settings: &'static Settings,
    synchronize: unsafe extern "C" fn() -> u32,
    contexts: Cold<BTreeMap<Context, Arc<Measured>>>,
    /// A flush enters alone, and in company the launches that it can deadlock with: measured ones,
    /// and under `--blocks` all.
    flushes: Gate,
    /// Whether the program has unloaded code since it last loaded some.
    has_unloaded_code: AtomicBool,
}

/// A context has no meter once that has ended or failed.
type OptionalMeter = Option<Box<dyn Meter>>;

#[derive(Default)]
struct Measured {
    /// The context's device, or `None` if measuring could not start.
    device: Option<u32>,
    gate: Gate,
    meter: Mutex<OptionalMeter>,
}

/// Starts the mode that the user asked for, if any, before the first context exists. One that
/// cannot start says why through `thread`.
pub(super) fn start(
    cupti: &'static Cupti,
    settings: &'static Settings,
    thread: &Thread,
) -> Option<&'static Inside> {
    let mode = Mode::choose(settings, thread)?;
    if let Err(cause) = mode.check_version(cupti) {
        mode.fail(&cause, thread);
        return None;
    }
    let synchronize = cupti.driver_symbol(c"cuCtxSynchronize")?;
    let inside = INSIDE.get_or_init(|| Inside {
        mode,
        cupti,
        // SAFETY: the library is pinned, and recent enough.
        profiler: unsafe {
            Profiler::new(
                &cupti.library.path,
                Box::new(|name| cupti.library.symbol(name)),
            )
        },
        settings,
        // SAFETY: that is the function's type.
        synchronize: unsafe {
            std::mem::transmute::<usize, unsafe extern "C" fn() -> u32>(synchronize)
        },
        contexts: Cold::new(BTreeMap::new()),
        flushes: Gate::default(),
        has_unloaded_code: AtomicBool::new(false),
    });
    if inside.isolates_launches() {
        cupti.stop_own_flushes();
    }
    Some(inside)
}

/// Sees each kernel's record on its way to the collector. One that is not returned follows later.
#[inline]
pub(super) fn review(activity: Activity, name: &[u8], thread: &Thread) -> Option<Activity> {
    let Some(inside) = INSIDE.get().filter(|inside| inside.isolates_launches()) else {
        return Some(activity);
    };
    if activity.resources.in_graph {
        let name = String::from_utf8_lossy(name);
        if selection::has_kernel(&name) {
            inside.pass_over(activity.kernel, &name, IN_A_GRAPH, thread);
        }
    }
    times::complete(activity)
}

/// Runs a flush of CUPTI's buffers. It takes CUPTI's lock on a context and then the driver's, and
/// a launch that CUPTI looks into takes them the other way round.
pub(super) fn between_measurements<T>(flush: impl FnOnce() -> T) -> T {
    let _turn = INSIDE.get().map(|inside| inside.flushes.enter(true));
    flush()
}

impl Inside {
    fn isolates_launches(&self) -> bool {
        self.mode != Mode::Stalls || self.settings.launches.is_some()
    }

    /// Whether to measure a launch. If the user chose it in vain, says why.
    fn takes(&self, launch: &KernelLaunch, knows_context: bool, thread: &Thread) -> bool {
        if !(selection::has_kernel(launch.name) && selection::has_launch(launch.kernel)) {
            return false;
        }
        let reason = match () {
            () if !launch.is_current => IN_ANOTHER_CONTEXT,
            () if !knows_context => IN_AN_UNKNOWN_CONTEXT,
            () if collectives::waits_for_peers(launch.name) => A_COLLECTIVE,
            () if captures::any_is_open() => DURING_A_CAPTURE,
            () => return true,
        };
        self.pass_over(launch.kernel, launch.name, reason, thread);
        false
    }

    fn pass_over(&self, kernel: u64, name: &str, reason: &'static str, thread: &Thread) {
        static SAID: Cold<BTreeSet<&str>> = Cold::new(BTreeSet::new());
        if self.mode == Mode::Blocks {
            crate::services::blocks::uncounted(Some(kernel), name, reason, thread);
        } else if SAID.with(|said| said.insert(reason)) {
            let (mode, name) = (self.mode.name(), &name[..name.floor_char_boundary(200)]);
            let message = format!("--{mode} left out {name} and any kernel like it: {reason}");
            thread.report(&format!("{mode}-left-out"), message, false);
        }
    }

    fn open(&'static self, context: Context, thread: &Thread) -> Result<Measured, String> {
        // SAFETY: the context is live.
        let device = ask(|ordinal| unsafe { (self.cupti.call.device_id)(context, ordinal) })
            .ok_or("CUPTI does not know the device of a context")?;
        if (self.contexts)
            .with(|contexts| contexts.values().any(|other| other.device == Some(device)))
        {
            return Err(
                "the program has several contexts on one GPU at once, and CUPTI \
                        measures only the first"
                    .into(),
            );
        }
        let (profiler, settings) = (&self.profiler, self.settings);
        let meter = match self.mode {
            Mode::Blocks => blocks::open(profiler, context, device),
            Mode::Stalls => stalls::open(profiler, context, !self.isolates_launches(), thread),
            Mode::Counters => {
                counters::open(self.cupti, profiler, context, device, settings, thread)
            }
        };
        Ok(Measured {
            device: Some(device),
            gate: Gate::default(),
            meter: Mutex::new(meter.map_err(|error| mode::explain(self.cupti, error))?),
        })
    }

    fn finish(&self, meter: OptionalMeter, thread: &Thread) {
        if let Some(mut meter) = meter {
            self.check(meter.finish(thread), thread);
        }
    }

    /// Flushes the meter of each context for which `lock` succeeds, and ends any that fails.
    fn flush_meters(
        &self,
        lock: fn(&Mutex<OptionalMeter>) -> Option<MutexGuard<'_, OptionalMeter>>,
        thread: &Thread,
    ) {
        for measured in (self.contexts).with(|all| Vec::from_iter(all.values().cloned())) {
            if let Some(mut meter) = lock(&measured.meter) {
                meter.take_if(|meter| !self.check(meter.flush(thread), thread));
            }
        }
    }

    fn measured(&self, context: Context) -> Option<Arc<Measured>> {
        self.contexts
            .with(|contexts| contexts.get(&context).cloned())
    }

    /// A kernel's fault stays with its context, so the program still learns of it.
    fn wait_for_context(&self) {
        // SAFETY: it has no precondition.
        unsafe { (self.synchronize)() };
    }

    fn check(&self, outcome: gprec_cupti::Result<()>, thread: &Thread) -> bool {
        if let Err(error) = outcome {
            self.mode.fail(&mode::explain(self.cupti, error), thread);
        }
        outcome.is_ok()
    }
}

impl Measured {
    fn meter(&self) -> MutexGuard<'_, OptionalMeter> {
        self.meter.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What the tracer tells of the program. Each of these runs under a guard, and the CUDA calls that
/// it makes are not recorded.
impl Inside {
    pub(super) fn context_created(&'static self, thread: &Thread, context: Context) {
        let opened = self
            .open(context, thread)
            .inspect_err(|cause| self.mode.fail(cause, thread));
        let measured = Arc::new(opened.unwrap_or_default());
        self.contexts.with(|all| all.insert(context, measured));
    }

    /// The context still works.
    pub(super) fn context_ending(&self, thread: &Thread, context: Context) {
        if let Some(measured) = self.contexts.with(|all| all.remove(&context)) {
            measured.gate.remove();
            self.finish(measured.meter().take(), thread);
        }
    }

    /// CUPTI sums samples by address, and a new module can take the addresses of an unloaded one.
    /// So its header asks for a read after each such load. We also read before the unload, while
    /// the samples can still be traced to their functions.
    pub(super) fn code_unloading(&self, thread: &Thread) {
        if self.mode == Mode::Stalls {
            self.flush_meters(threads::lock_briefly, thread);
            self.has_unloaded_code.store(true, Relaxed);
        }
    }

    pub(super) fn module_loaded(&self, thread: &Thread, cubin: &[u8]) {
        if self.has_unloaded_code.swap(false, Relaxed) {
            self.flush_meters(threads::lock_briefly, thread);
        }
        if self.mode != Mode::Counters
            && let Ok(checksum) = self.profiler.checksum(cubin)
        {
            cubins::keep(checksum, cubin);
        }
    }

    /// Runs on the launching thread, while recording is on. Returns what it does to the launch.
    pub(super) fn before_launch(&self, thread: &Thread, launch: &KernelLaunch) -> Flags {
        if !self.isolates_launches() {
            return Flags::default();
        }
        let Some(measured) = self.measured(launch.context) else {
            self.takes(launch, false, thread);
            return Flags::default();
        };
        let has_meter = measured.meter().is_some();
        if has_meter && self.takes(launch, true, thread) {
            let turn = measured.gate.enter(true);
            self.wait_for_context();
            let turns = [turn, self.flushes.enter(false)];
            let mut meter = measured.meter();
            match meter.as_mut().map(|meter| meter.begin(launch, thread)) {
                Some(outcome) if self.check(outcome, thread) => {
                    turns.into_iter().for_each(Turn::keep);
                    return self.mode.flags();
                }
                _ => *meter = None,
            }
        }
        measured.gate.enter(false).keep();
        if self.mode == Mode::Blocks {
            self.flushes.enter(false).keep();
        }
        Flags::default()
    }

    /// Follows every `before_launch`, whose flags it gets. A launch that succeeded is in the ring.
    pub(super) fn after_launch(
        &self,
        thread: &Thread,
        launch: &KernelLaunch,
        flags: Flags,
        succeeded: bool,
    ) {
        if self.isolates_launches()
            && let Some(measured) = self.measured(launch.context)
        {
            let is_measured = flags != Flags::default();
            let _turn = measured.gate.resume(is_measured);
            let bars_flushes = is_measured || self.mode == Mode::Blocks;
            let _no_flush = bars_flushes.then(|| self.flushes.resume(false));
            if is_measured {
                self.wait_for_context();
                if let Some(meter) = measured.meter().as_mut() {
                    self.check(meter.end(launch, succeeded, thread), thread);
                }
            }
        }
    }

    /// Runs on the agent's own thread, about twenty times a second.
    pub(super) fn flush(&self, thread: &Thread) {
        self.flush_meters(|meter| meter.try_lock().ok(), thread);
    }

    /// Runs last, while CUDA still works: at exit, or when the program takes CUPTI for itself.
    pub(super) fn exit(&self, thread: &Thread) {
        self.flushes.remove();
        for measured in self.contexts.with(std::mem::take).values() {
            measured.gate.remove();
            // Its holder may be waiting for a kernel that never ends.
            let meter = threads::lock_briefly(&measured.meter);
            self.finish(meter.and_then(|mut meter| meter.take()), thread);
        }
    }
}
