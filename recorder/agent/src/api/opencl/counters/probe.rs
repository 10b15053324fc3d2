//! Finds out, before the first measurement, whether a device can count what the user asked for.
//!
//! The driver has one status for every failure, and some failures have none. So the probe runs
//! measurements of nothing on a queue of our own, where they can be waited for, and narrows a
//! failure down with smaller ones. An `Err` here is the cause and the remedy, for the user.

use std::mem::ManuallyDrop;

use gprec_amd::{Chip, DIRECT_DISPATCH_VARIABLE, Event, Plan, READ_API_VARIABLE, USE_ROCPROF};
use gprec_ring::Settings;

use super::extension::{Extension, WaitList};
use super::gpu::{Gpu, STALL_TIMEOUT};
use super::measurement::{Begun, poll};
use crate::api::opencl::driver;
use crate::api::opencl::function::Id;
use crate::api::opencl::handle::{ClDevice, ClQueue, Handle, Owned};
use crate::core::thread::Thread;
use crate::services::selection;

/// GRBM_COUNT, which every chip has. It counts clock cycles, so it is never 0.
const CLOCK_CYCLES: Event = Event { block: 9, event: 0 };

/// The size of a `cl_device_topology_amd`, and the place of the PCI bus in it.
const TOPOLOGY_BYTES: usize = 24;
const TOPOLOGY_BUS: usize = 21;

/// Returns `None`, after telling the user why, for a device that will not be measured.
pub(super) fn open(
    device: Handle<ClDevice>,
    queue: Handle<ClQueue>,
    thread: &Thread,
) -> Option<Gpu> {
    let name = driver::DEVICE_NAME
        .text_of(device.raw())
        .unwrap_or_default();
    let generation = driver::DEVICE_GENERATION_AMD.of(device.raw());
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
        chiplets: gprec_amd::chiplets(&name, pci_bus(device)),
    };
    let plan = plan(selection::settings()?, chip).and_then(|plan| {
        Probe::new(extension, device, queue)?.check(&plan)?;
        Ok(plan)
    });
    let refuse = |cause| {
        let message = format!("no counters were read on {name}: {cause}");
        thread.report("counters-refused", message, false);
    };
    Some(Gpu::new(extension, plan.map_err(refuse).ok()?))
}

fn pci_bus(device: Handle<ClDevice>) -> Option<u8> {
    let topology = driver::DEVICE_TOPOLOGY_AMD.list_of::<u8>(device.raw())?;
    (topology.len() == TOPOLOGY_BYTES).then(|| topology[TOPOLOGY_BUS])
}

fn plan(settings: &Settings, chip: Chip) -> Result<Plan, String> {
    if settings.blocks {
        return Err("they would measure the code that --blocks adds; record one at a time".into());
    }
    // `gprec` has set this variable to 0, but a script may have set it again since.
    if std::env::var_os(DIRECT_DISPATCH_VARIABLE).is_some_and(|value| value != "0") {
        return Err(format!(
            "the program sets {DIRECT_DISPATCH_VARIABLE}, with which reading them could hang it; \
             leave that variable to gprec"
        ));
    }
    Plan::new(&settings.counters, chip)
        .map_err(|cause| format!("{cause}. See `gprec --counters list`"))
}

struct Probe {
    extension: Extension,
    /// The release of a queue waits for its commands. So we leak this one if they do not end.
    queue: ManuallyDrop<Owned<ClQueue>>,
    is_stuck: bool,
}

impl Probe {
    /// Creates a queue in the context of the program's.
    fn new(
        extension: Extension,
        device: Handle<ClDevice>,
        programs_queue: Handle<ClQueue>,
    ) -> Result<Self, String> {
        let queue = programs_queue.context().and_then(|context| {
            let arguments = [context.raw(), device.raw(), 0];
            // SAFETY: the function takes a context, a device and flags, and returns a queue.
            unsafe { Owned::create(Id::clCreateCommandQueue, &arguments) }.ok()
        });
        Ok(Self {
            extension,
            queue: ManuallyDrop::new(queue.ok_or("the driver gave no queue to try them on")?),
            is_stuck: false,
        })
    }

    fn check(&mut self, plan: &Plan) -> Result<(), String> {
        match self.measure(&[CLOCK_CYCLES])?.as_deref() {
            None => {
                return Err(format!(
                    "the driver starts no counter at all. ROCm's OpenCL needs the package \
                     hsa-amd-aqlprofile, in a release that knows this GPU; else {USE_ROCPROF}"
                ));
            }
            Some([0]) => {
                return Err(format!(
                    "the driver reads 0 even for the GPU's clock. If the program sets or clears \
                     {READ_API_VARIABLE}, leave that variable to gprec; else {USE_ROCPROF}"
                ));
            }
            Some(_) => {}
        }
        if self.measure(&plan.events)?.is_some() {
            return Ok(());
        }
        for measure in &plan.measures {
            if self.measure(&plan.events_of(measure))?.is_none() {
                return Err(format!(
                    "the driver has no such block as that of {}; leave it out, or {USE_ROCPROF}",
                    measure.name
                ));
            }
        }
        Err(
            "the driver counts each of these alone, but not all at once; split them over several \
             runs"
                .into(),
        )
    }

    /// Returns the events' values, or `None` if the driver fails to count them.
    fn measure(&mut self, events: &[Event]) -> Result<Option<Vec<u64>>, String> {
        // SAFETY: we hold the queue for longer than the handle is used.
        let queue = unsafe { Handle::new(self.queue.raw()) };
        let begun = Begun::new(self.extension, queue, events, WaitList::EMPTY);
        let Ok(measurement) = begun.and_then(Begun::end) else {
            return Ok(None);
        };
        self.is_stuck = !poll(STALL_TIMEOUT, || measurement.has_ended());
        if self.is_stuck {
            return Err(format!(
                "the GPU did not start them within {} s; record when nothing else keeps it busy",
                STALL_TIMEOUT.as_secs()
            ));
        }
        Ok(measurement.values().ok())
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        if !self.is_stuck {
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.queue) };
        }
    }
}
