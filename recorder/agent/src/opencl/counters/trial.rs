//! Finds out, before the first measurement, whether a device can count what the user asked for.
//!
//! The trial runs on a queue of ours, where it can be waited for. It has to come first: in ROCm,
//! an End after a Begin that failed sends the GPU a packet that was never filled in.

use gprec_amd::{Chip, Event, Plan};
use gprec_ring::Settings;

use super::extension::{Extension, poll};
use super::gpu::{Gpu, PATIENCE};
use crate::opencl::driver;
use crate::selection;
use crate::thread::Thread;

/// GRBM_COUNT, which every chip has.
const CYCLES: Event = Event { block: 9, event: 0 };

const INSTEAD: &str = "run `rocprofv3 --pmc NAMES --output-format csv` and `ganalyze import`";

/// `None`, after saying why, for a device that will not be measured.
pub(super) fn open(device: usize, queue: usize, thread: &Thread) -> Option<Gpu> {
    let name = driver::DEVICE_NAME.text_of(device).unwrap_or_default();
    let generation = driver::DEVICE_GENERATION_AMD.of(device);
    let Some((extension, generation)) = Extension::of(device).zip(generation) else {
        let message = format!(
            "no counters were read on {name}: in OpenCL, --counters needs an AMD GPU and AMD's \
             own driver (the package rocm-opencl-runtime). On NVIDIA it reads CUDA programs"
        );
        thread.report("counters-unavailable", message, false);
        return None;
    };
    let chip = Chip {
        generation,
        name: &name,
    };
    let plan = try_out(selection::settings()?, chip, extension, queue);
    let refuse = |cause| {
        let message = format!("no counters were read on {name}: {cause}");
        thread.report("counters-refused", message, false);
    };
    Some(Gpu::new(extension, plan.map_err(refuse).ok()?))
}

fn try_out(
    settings: &Settings,
    chip: Chip,
    extension: Extension,
    queue: usize,
) -> Result<Plan, String> {
    if settings.blocks {
        return Err("they would measure the code that --blocks adds; record one at a time".into());
    }
    let plan = Plan::new(&settings.counters, chip)
        .map_err(|cause| format!("{cause}. See `gprec --counters list`"))?;
    let place = driver::QUEUE_CONTEXT
        .of(queue)
        .zip(driver::QUEUE_DEVICE.of(queue));
    let queue = place.and_then(|(context, device)| driver::new_queue(context, device));
    let queue = queue.ok_or("the driver gave no queue to try them on")?;
    let verdict = diagnose(&plan, |events| counts(extension, queue, events));
    driver::release_queue(queue);
    verdict.map(|()| plan)
}

fn counts(extension: Extension, queue: usize, events: &[Event]) -> bool {
    extension.begin(queue, events, [0, 0]).is_ok_and(|mut it| {
        poll(PATIENCE, || it.outcome()) == Some(Ok(()))
            && it.end(queue, [0, 0]).is_ok()
            && poll(PATIENCE, || it.outcome()) == Some(Ok(()))
    })
}

/// The driver has one status for every failure, so smaller trials find the cause.
fn diagnose(plan: &Plan, counts: impl Fn(&[Event]) -> bool) -> Result<(), String> {
    if counts(&plan.events) {
        return Ok(());
    }
    if !counts(&[CYCLES]) {
        return Err(format!(
            "the driver starts no counter at all. ROCm's OpenCL needs the package \
             hsa-amd-aqlprofile, and a gfx9 or gfx10 GPU; on others, {INSTEAD}"
        ));
    }
    let mut measures = plan.measures.iter();
    Err(match measures.find(|it| !counts(&plan.events_of(it))) {
        Some(measure) => format!(
            "the driver has no such block or event as {}; leave it out, or {INSTEAD}",
            measure.name
        ),
        None => "the driver counts each of these alone, but not all at once; split them over \
                 several runs"
            .into(),
    })
}
