//! One tile's stream of stall reports.

use std::ffi::CStr;

use gprec_ring::{StallLayout, StallNote};

use crate::level_zero::devices::{self, Properties};
use crate::level_zero::driver::{Callee, Typed, at, function};
use crate::level_zero::results::{self, DROPPED_DATA};
use crate::level_zero::table::Id;
use crate::thread::Thread;

const CONTEXT_DESCRIPTION: u32 = 0xd;
const METRIC_GROUP_PROPERTIES: u32 = 0x1;
const STREAMER_DESCRIPTION: u32 = 0x3;

/// The driver takes the nearest that the hardware has.
const PERIOD_NS: u32 = 50_000;
/// We poll, but some kernels refuse a larger count than their buffer holds.
const NOTIFY_EVERY: u32 = 2048;

const PERMISSION: &str = "allow it with `sudo sysctl dev.xe.observation_paranoid=0`, or under \
    Intel's own i915 module `sudo sysctl dev.i915.perf_stream_paranoid=0` (the i915 of mainline \
    Linux cannot sample). Only one process at a time can sample a GPU";

#[repr(C)]
struct GroupProperties {
    name: [u8; 256],
    _description: [u8; 256],
    _sampling_and_domain: [u32; 2],
    metrics: u32,
}

/// A tile's group of stall metrics and the layout of its reports, or why it has none.
pub(super) fn group(device: usize) -> Result<(usize, StallLayout), String> {
    let describe = function(c"zetMetricGroupGetProperties");
    let as_stalls = |group| {
        // SAFETY: it holds only integers.
        let mut it =
            Typed::<GroupProperties>::new(METRIC_GROUP_PROPERTIES, unsafe { std::mem::zeroed() });
        describe.call([group, at(&mut it)]).ok()?;
        (CStr::from_bytes_until_nul(&it.body.name) == Ok(c"EuStallSampling"))
            .then_some((group, it.body.metrics))
    };
    let groups = function(c"zetMetricGroupGet").list([device, 0, 0], 0_usize);
    let name = Properties::of(device).name();
    // A report does not say its layout, and two layouts have the same metrics.
    match (
        groups.into_iter().find_map(as_stalls),
        devices::generation(device),
    ) {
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

pub(super) struct Streamer {
    pub(super) device: usize,
    context: usize,
    handle: usize,
    /// The address of `zetMetricStreamerReadData`, until that fails.
    read: Option<usize>,
    space: u64,
    tile: u32,
    layout: StallLayout,
    period_ns: u32,
    /// Before the last read.
    since: u64,
}

impl Streamer {
    pub(super) fn open(
        driver: usize,
        device: usize,
        space: u64,
        tile: u32,
        now: u64,
    ) -> Result<Self, String> {
        let (mut group, layout) = group(device)?;
        let refused = |result| {
            let (name, result) = (Properties::of(device).name(), results::name(result));
            format!("the driver refused to sample {name} ({result}); {PERMISSION}")
        };
        let mut description = Typed::new(CONTEXT_DESCRIPTION, 0_u32);
        let context = Id::zeContextCreate
            .create([driver, at(&mut description), 0])
            .map_err(refused)?;
        // The driver writes back what it has made of both.
        let mut rates = Typed::new(STREAMER_DESCRIPTION, [NOTIFY_EVERY, PERIOD_NS]);
        let opened = function(c"zetContextActivateMetricGroups")
            .call([context, device, 1, at(&mut group)])
            .and_then(|()| {
                function(c"zetMetricStreamerOpen").create([
                    context,
                    device,
                    group,
                    at(&mut rates),
                    0,
                    0,
                ])
            });
        let handle = opened
            .inspect_err(|_| deactivate(context, device))
            .map_err(refused)?;
        let read = function(c"zetMetricStreamerReadData");
        Ok(Self {
            device,
            context,
            handle,
            read,
            space,
            tile,
            layout,
            period_ns: rates.body[1],
            since: now,
        })
    }

    /// `None` if there is nothing to tell.
    pub(super) fn read(&mut self, buffer: &mut [u8], thread: &Thread) -> Option<StallNote> {
        self.read?;
        let (since, mut size) = (
            std::mem::replace(&mut self.since, thread.now()),
            buffer.len(),
        );
        let overflowed =
            match self
                .read
                .call([self.handle, u32::MAX as usize, at(&mut size), at(buffer)])
            {
                Ok(()) => false,
                Err(DROPPED_DATA) => true,
                Err(result) => {
                    let message = format!(
                        "--stalls: sampling ended early, with {}",
                        results::name(result)
                    );
                    thread.report("stalls-interrupted", message, true);
                    self.read = None;
                    return None;
                }
            };
        (size != 0 || overflowed).then(|| StallNote::Reports {
            space: self.space,
            layout: self.layout,
            tile: Some(self.tile),
            ticks: [since, thread.now()],
            period_ns: Some(self.period_ns.into()),
            overflowed,
            bytes: buffer[..size].into(),
        })
    }

    pub(super) fn close(self) {
        let _ = function(c"zetMetricStreamerClose").call([self.handle]);
        deactivate(self.context, self.device);
    }
}

fn deactivate(context: usize, device: usize) {
    let _ = function(c"zetContextActivateMetricGroups").call([context, device, 0, 0]);
    let _ = Id::zeContextDestroy.call([context]);
}
