//! One tile's stream of stall reports.

use gprec_ring::{StallLayout, StallMessage};

use crate::core::thread::Thread;
use crate::intel::driver::devices::Properties;
use crate::intel::driver::results::{self, DROPPED_DATA};
use crate::intel::driver::structures::StreamerDescription;
use crate::intel::driver::{Context, Device, Driver, MetricGroup, MetricStreamer};

/// The hardware samples every 251 cycles of the GPU's core clock, or at up to seven times that.
const PERIOD_CYCLES: u32 = 4 * 251;
/// We poll, but some kernels refuse a larger count than their buffer holds.
const NOTIFY_EVERY: u32 = 2048;

const PERMISSION: &str = "allow it with `sudo sysctl dev.xe.observation_paranoid=0`, or under \
    Intel's own i915 module `sudo sysctl dev.i915.perf_stream_paranoid=0` (the i915 of mainline \
    Linux cannot sample). Only one process at a time can sample a GPU";

/// Returns a tile's group of stall metrics and the layout of its reports, or why it has none.
pub(super) fn group(device: Device) -> Result<(MetricGroup, StallLayout), String> {
    let name = device.properties().name();
    // A report does not say its layout, and two layouts have the same metrics.
    match (device.metric_group(c"EuStallSampling"), device.generation()) {
        (Some((group, 10)), _) => Ok((group, StallLayout::Pvc)),
        (Some((group, 11)), Some((35.., _))) => Ok((group, StallLayout::Xe3p)),
        (Some((group, 11)), _) => Ok((group, StallLayout::Xe2)),
        (Some((_, metrics)), _) => Err(format!(
            "{name} has stall reports of {metrics} metrics, a layout that this gprec does not know"
        )),
        (None, Some((12, 60) | (20.., _))) => {
            Err(format!("the driver may not sample {name}; {PERMISSION}"))
        }
        (None, _) => Err(format!(
            "{name} has no stall sampling, which takes an Intel Data Center GPU Max, or an Xe2 or \
             later GPU such as the Arc B series"
        )),
    }
}

/// The API states a period in nanoseconds, but Intel's driver turns those into cycles by the rate
/// of the timestamp clock, in whole nanoseconds (`perfOpenEuStallStream`). That clock is about a
/// hundred times slower than the one whose cycles are counted. This is the driver's factor.
fn stated_ns_per_cycle(properties: &Properties) -> u32 {
    (properties.tick_ns() as u32).max(1)
}

pub(super) struct Streamer {
    pub(super) device: Device,
    context: Context,
    handle: MetricStreamer,
    has_failed: bool,
    space: u64,
    tile: u32,
    layout: StallLayout,
    /// The time between samples when the GPU runs at its top clock.
    period_ns: Option<u64>,
    /// The tick before the last read.
    since: u64,
}

impl Streamer {
    pub(super) fn open(
        driver: Driver,
        device: Device,
        space: u64,
        tile: u32,
        now: u64,
    ) -> Result<Self, String> {
        let (group, layout) = group(device)?;
        let properties = device.properties();
        let refused = |result| {
            let (name, result) = (properties.name(), results::name(result));
            format!("the driver refused to sample {name} ({result}); {PERMISSION}")
        };
        let context = driver.create_context().map_err(refused)?;
        let wanted = StreamerDescription {
            notify_every: NOTIFY_EVERY,
            period_ns: PERIOD_CYCLES.saturating_mul(stated_ns_per_cycle(&properties)),
        };
        let (handle, stated_ns) = (context.activate_metrics(device, Some(group)))
            .and_then(|()| context.open_streamer(device, group, wanted))
            .inspect_err(|_| deactivate(context, device))
            .map_err(refused)?;
        let cycles = u64::from(stated_ns / stated_ns_per_cycle(&properties));
        Ok(Self {
            device,
            context,
            handle,
            has_failed: false,
            space,
            tile,
            layout,
            period_ns: (cycles * 1000).checked_div(properties.clock_mhz.into()),
            since: now,
        })
    }

    /// Returns `None` if there is nothing to tell.
    pub(super) fn read(&mut self, buffer: &mut [u8], thread: &Thread) -> Option<StallMessage> {
        if self.has_failed {
            return None;
        }
        let since = std::mem::replace(&mut self.since, thread.now());
        let (result, size) = self.handle.read(buffer);
        let overflowed = result == Err(DROPPED_DATA);
        if let (Err(result), false) = (result, overflowed) {
            let message = format!(
                "--stalls: sampling ended early, with {}",
                results::name(result)
            );
            thread.report("stalls-interrupted", message, true);
            self.has_failed = true;
            return None;
        }
        (size != 0 || overflowed).then(|| StallMessage::Reports {
            space: self.space,
            layout: self.layout,
            tile: Some(self.tile),
            ticks: [since, thread.now()],
            period_ns: self.period_ns,
            overflowed,
            bytes: buffer[..size].into(),
        })
    }

    pub(super) fn close(self) {
        self.handle.close();
        deactivate(self.context, self.device);
    }
}

fn deactivate(context: Context, device: Device) {
    let _ = context.activate_metrics(device, None);
    context.destroy();
}
