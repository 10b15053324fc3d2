//! The process that reads the sensors. Each device has a thread, so one that hangs stops no other.

use std::io::{self, BufRead};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use gprec_format::tables::{DeviceVendor, Metrics};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use super::{Order, Report, Sensors, Target, VARIABLE, amd, intel, nvidia, send};

static IS_PAUSED: AtomicBool = AtomicBool::new(false);

/// Returns only if this `gprec` is not the sampler.
pub(crate) fn run_if_asked() {
    if std::env::var_os(VARIABLE).is_none() {
        return;
    }
    // A crash in a vendor's library must leave no core file where the program would write its own.
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Order::Sample(target)) => _ = thread::spawn(move || sample(&target)),
            Ok(Order::Pause(is_paused)) => IS_PAUSED.store(is_paused, Relaxed),
            Err(_) => {}
        }
    }
    // SAFETY: it has no precondition. Unlike `exit`, it runs no library's destructor, which could
    // wait for a call that hangs.
    unsafe { libc::_exit(0) }
}

fn open(target: &Target) -> Result<Box<dyn Sensors>, String> {
    Ok(match target.vendor_id {
        DeviceVendor::NVIDIA => Box::new(nvidia::Gpu::open(target)?),
        DeviceVendor::AMD => Box::new(amd::Gpu::open(target)?),
        _ => Box::new(intel::Gpu::open(target)?),
    })
}

fn sample(target: &Target) -> io::Result<()> {
    let device = target.device;
    let report = |report: Report| send(&report, &mut io::stdout().lock());
    let mut sensors = match open(target) {
        Ok(sensors) => sensors,
        Err(cause) => return report(Report::Absent(device, cause)),
    };
    let (mut has_read, mut was_paused) = (false, false);
    loop {
        let is_paused = IS_PAUSED.load(Relaxed);
        let follows_a_pause = std::mem::replace(&mut was_paused, is_paused);
        if !is_paused {
            let (tick, reading) = (target.clock.now(), sensors.read());
            let refusal = sensors.refusal();
            if reading == Metrics::default() && (refusal.is_some() || !has_read) {
                let cause = refusal.unwrap_or("its driver reports none".into());
                let end = if has_read {
                    Report::Lost
                } else {
                    Report::Absent
                };
                return report(end(device, cause));
            }
            if let Some(cause) = refusal.filter(|_| !has_read) {
                report(Report::Lacks(device, cause))?;
            }
            has_read = true;
            // The energy and the shares of the first reading after a pause are those of the pause.
            if !follows_a_pause {
                report(Report::Reading(
                    tick,
                    Box::new(Metrics { device, ..reading }),
                ))?;
            }
        }
        thread::sleep(target.interval);
    }
}
