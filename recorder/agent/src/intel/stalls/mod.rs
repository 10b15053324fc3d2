//! `--stalls` on Intel GPUs, for Level Zero and OpenCL programs alike: the driver's sampler of
//! instruction pointers, and where each kernel's code lies.
//!
//! The sampler sees all that runs on a tile, from the program's first kernel there to its exit.

mod code;
mod probe;
mod streamer;

use std::time::Duration;

pub(crate) use code::Code;
use code::Range;
use gprec_ring::{CodeInfo, Level, Message, StallMessage};
use streamer::Streamer;

use crate::core::guard::guard;
use crate::core::overhead::lock_as_overhead;
use crate::core::per_process::PerProcess;
use crate::core::thread::Thread;
use crate::intel::driver::devices::Root;
use crate::intel::driver::{self, Driver, Handle, Kernel, Module};
use crate::services::identity::Identity;
use crate::services::selection;
use crate::sys::threads::{lock_briefly, sleep, spawn_without_signals};

/// A tile's buffer holds 8,192 reports for each Xe-core.
const PERIOD: Duration = Duration::from_millis(5);
const READ_BYTES: usize = 8 << 20;
/// A read stops at the end of the driver's ring, or of our buffer.
const READS_A_PASS: usize = 8;

static SAMPLER: PerProcess<Sampler> = PerProcess::new();

/// A device of the program's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Device {
    Handle(driver::Device),
    /// An Intel GPU that the program has through OpenCL, with its UUID if that driver gives one.
    Elsewhere(Option<[u8; 16]>),
}

#[derive(Default)]
struct Sampler {
    /// Each device that is being sampled has its driver and its address space here.
    devices: Vec<(Device, Option<(Driver, u64)>)>,
    streamers: Vec<Streamer>,
    ranges: Vec<Range>,
    buffer: Vec<u8>,
    is_closed: bool,
}

pub(crate) fn is_wanted() -> bool {
    selection::settings().is_some_and(|settings| settings.stalls)
}

/// Tells the user why a device has no samples.
pub(crate) fn refuse(reason: &str) {
    if let Some(thread) = Thread::current() {
        thread.report("stalls-unavailable", format!("--stalls: {reason}"), false);
    }
}

/// Samples a device, and registers a kernel that is on it. `locate` gets the Level Zero driver.
pub(crate) fn load(
    device: Device,
    kernel: &'static Identity,
    locate: impl FnOnce(Driver) -> Option<Code>,
) {
    let (Some(mut sampler), Some(thread)) = (lock_as_overhead(SAMPLER.get()), Thread::current())
    else {
        return;
    };
    let Some((driver, space)) = sampler.sample(device, thread) else {
        return;
    };
    match locate(driver) {
        Some(code) => sampler.place(space, code, kernel, thread),
        None => {
            let message = "--stalls: the driver does not say where kernels lie, so samples match \
                           no kernel; update Intel's compute runtime";
            thread.report("stalls-unplaced", message.into(), false);
        }
    }
}

pub(crate) fn kernel_created(
    device: driver::Device,
    module: Module,
    kernel: Kernel,
    identity: &'static Identity,
) {
    if is_wanted() {
        load(Device::Handle(device), identity, |driver| {
            Code::of(driver, module, kernel)
        });
    }
}

/// A module is about to go, and its addresses may be reused.
pub(crate) fn unload(module: Module) {
    if let Some(mut sampler) = SAMPLER.existing().and_then(lock_as_overhead)
        && let Some(thread) = Thread::current()
    {
        sampler.remove(|range| range.owner == module.word(), thread);
    }
}

/// Forgets the streamers in a forked child, since they are the parent's.
pub(crate) fn forget_sampler() {
    SAMPLER.forget();
}

impl Sampler {
    fn sample(&mut self, device: Device, thread: &Thread) -> Option<(Driver, u64)> {
        if let Some(&(_, known)) = self.devices.iter().find(|(known, _)| *known == device) {
            return known;
        }
        let opened = self
            .open(device, thread)
            .map_err(|reason| refuse(&reason))
            .ok();
        self.devices.push((device, opened));
        opened
    }

    /// A streamer on each tile gives bare reports, and one tile's loss costs the others nothing.
    fn open(&mut self, device: Device, thread: &Thread) -> Result<(Driver, u64), String> {
        if self.is_closed {
            return Err("the program first used a device as it was exiting".into());
        }
        let (root, only) = find(device)?;
        let space = root.device.word() as u64;
        for (tile, handle) in root.parts().into_iter().enumerate() {
            if only.is_none_or(|only| only == handle)
                && self
                    .streamers
                    .iter()
                    .all(|streamer| streamer.device != handle)
            {
                self.streamers.push(Streamer::open(
                    root.driver,
                    handle,
                    space,
                    tile as u32,
                    thread.now(),
                )?);
                self.start(thread)?;
            }
        }
        Ok((root.driver, space))
    }

    fn start(&mut self, thread: &Thread) -> Result<(), String> {
        if !self.buffer.is_empty() {
            return Ok(());
        }
        self.buffer = vec![0; READ_BYTES];
        // SAFETY: the handler is a function of this library, which is never unloaded. The driver
        // has registered its own by now, so ours runs while it still works.
        unsafe { libc::atexit(at_exit) };
        if selection::settings().is_some_and(|settings| settings.launches.is_some()) {
            let message = "--launches does not limit --stalls on an Intel GPU, whose samples carry \
                           no time; use --kernels, or --delay and --duration";
            thread.report("stalls-of-all-launches", message.into(), false);
        }
        spawn_without_signals("gprec-stalls", run)
            .map_err(|error| format!("no thread could be started: {error}"))
    }

    fn drain(&mut self, thread: &Thread) {
        for streamer in &mut self.streamers {
            for _ in 0..READS_A_PASS {
                let Some(mut message) = streamer.read(&mut self.buffer, thread) else {
                    break;
                };
                code::leave_out_unchosen(&mut message, &self.ranges);
                if thread.records(Level::Work) {
                    thread.send(&Message::Stalls(message));
                }
            }
        }
    }

    fn place(&mut self, space: u64, code: Code, kernel: &'static Identity, thread: &Thread) {
        let mut new = Range::new(space, &code, kernel);
        if self.ranges.iter().any(|old| old.is_the_same(&new)) {
            return;
        }
        let cut = new.fit_among(&self.ranges);
        // We do not see an OpenCL program go, only its addresses being reused.
        self.remove(|old| old.overlaps(&new), thread);
        let sibling = self
            .ranges
            .iter()
            .find(|range| code.is_watched && range.owner == code.owner);
        new.module = sibling.map_or_else(|| code.store(thread), |sibling| sibling.module);
        for range in cut.into_iter().chain([new]) {
            thread.send(&Message::Stalls(StallMessage::Loaded {
                space,
                address: range.address,
                bytes: range.bytes,
                tick: thread.now(),
                code: CodeInfo {
                    name: range.kernel.name.clone(),
                    kernel: Some(range.kernel.id),
                    module: range.module,
                },
            }));
            self.ranges.push(range);
        }
    }

    /// The tick comes first, so that every later read begins after it.
    fn remove(&mut self, goes: impl Fn(&Range) -> bool, thread: &Thread) {
        if self.ranges.iter().any(&goes) {
            let tick = thread.now();
            self.drain(thread);
            for Range { space, address, .. } in self.ranges.extract_if(.., |range| goes(range)) {
                thread.send(&Message::Stalls(StallMessage::Unloaded {
                    space,
                    address,
                    tick,
                }));
            }
        }
    }
}

/// Returns the root of a device, and the device itself if it is one tile of that.
fn find(device: Device) -> Result<(Root, Option<driver::Device>), String> {
    let roots = probe::roots_with_metrics()?;
    let is_wanted = |handle: driver::Device| match device {
        Device::Handle(wanted) => wanted == handle,
        Device::Elsewhere(Some(uuid)) => handle.properties().uuid == uuid,
        Device::Elsewhere(None) => roots.len() == 1,
    };
    let as_part_of = |root: &Root| match is_wanted(root.device) {
        true => Some((root.clone(), None)),
        false => root
            .tiles
            .iter()
            .find(|&&tile| is_wanted(tile))
            .map(|&tile| (root.clone(), Some(tile))),
    };
    roots.iter().find_map(as_part_of).ok_or_else(|| {
        "Level Zero, which does the sampling, does not list the program's device; check \
         ZE_AFFINITY_MASK, and that Intel's Level Zero driver is installed"
            .into()
    })
}

fn run() {
    let pass = || {
        let (mut sampler, thread) = (SAMPLER.existing()?.lock().ok()?, Thread::current()?);
        if !thread.records(Level::Paused) {
            sampler.streamers.drain(..).for_each(Streamer::close);
        }
        sampler.drain(thread);
        (!sampler.is_closed).then_some(())
    };
    while guard(pass).flatten().is_some() {
        sleep(PERIOD);
    }
}

extern "C" fn at_exit() {
    guard(|| {
        let mut sampler = lock_briefly(SAMPLER.existing()?)?;
        sampler.is_closed = true;
        if let Some(thread) = Thread::current() {
            sampler.drain(thread);
        }
        sampler.streamers.drain(..).for_each(Streamer::close);
        Some(())
    });
}
