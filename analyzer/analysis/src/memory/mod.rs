//! Device memory: its level over time, who held it at the peak and at a failure, and what grows
//! from step to step. `docs/memory.md` has the definitions.
//!
//! `ledger` replays a trace's events, a `tally` follows one process on one device, `growth` judges
//! its trend, `holders` names its stacks, and `pools` knows the frameworks that hide tensors from
//! the driver.

mod growth;
mod holders;
pub mod ledger;
mod pools;
mod tally;

use std::collections::BTreeMap;

use anyhow::Result;
use gprec_format::{DeviceId, Exit, ProcessId};

use crate::base::{Curve, Window};
use crate::input::{Input, Inputs};
use crate::stacks::StackIndex;
use crate::steps::{Job, Run};
use holders::Places;
use ledger::{Level, Owner};
use tally::{MAX_PARTS, Moment, Tally};

pub use holders::{Holder, Place};
pub use pools::Pool;

/// With fewer steps than this between the warm-up and the last, growth is not judged.
const MIN_PARTS: usize = 4;

#[derive(Default)]
pub struct Memory {
    /// In the order of the ranks.
    pub usages: Vec<Usage>,
    /// What the traces have lost.
    pub warnings: Vec<String>,
}

/// The memory of one process on one device, within the window.
pub struct Usage {
    /// The index of its trace among the inputs' sources.
    pub trace: usize,
    pub process: ProcessId,
    pub rank: Option<u32>,
    pub pid: Option<u32>,
    /// The device's number in the report. A context of several devices has none.
    pub device: Option<u64>,
    /// Its id in its own trace.
    pub device_id: Option<DeviceId>,
    pub device_name: Option<String>,
    pub capacity_bytes: Option<u64>,
    /// The greatest of each figure.
    pub peak: Level,
    /// Who held the memory when `Level::used_bytes` first had its peak.
    pub at_peak: Snapshot,
    pub end: Level,
    pub allocations: u64,
    pub frees: u64,
    pub failures: u64,
    pub last_failure: Option<Failure>,
    pub trend: Trend,
    /// The framework whose pool hides its tensors from this trace.
    pub pool: Option<Pool>,
    /// `Level::held_bytes` and `Level::allocated_bytes` over time. The second is often empty.
    pub held: Curve,
    pub allocated: Curve,
}

pub struct Snapshot {
    pub time_ns: u64,
    /// The level that the holders are parts of. Tensors that are older than an imported profile
    /// count here, and have no holder.
    pub bytes: u64,
    pub holders: Vec<Holder>,
}

pub struct Failure {
    pub bytes: Option<u64>,
    pub place: Place,
    pub level: Level,
    pub held: Snapshot,
    /// Whether the process got a block of that size afterwards.
    pub was_retried: bool,
    /// Whether it went on without one. Libraries try how much they can get, and expect to fail.
    pub was_survived: bool,
}

pub enum Trend {
    /// There are too few steps to tell.
    Unknown,
    Level,
    Grows(Growth),
}

pub struct Growth {
    /// The number of steps over which the level rose by `bytes`, and each holder by its own.
    pub steps: u64,
    pub bytes: u64,
    pub holders: Vec<Holder>,
}

impl Growth {
    pub fn per_step(&self, bytes: u64) -> u64 {
        bytes.div_ceil(self.steps)
    }
}

impl Snapshot {
    /// Returns the bytes that have no holder.
    pub fn older_bytes(&self) -> u64 {
        let known = self.holders.iter().map(|holder| holder.bytes);
        known.fold(self.bytes, u64::saturating_sub)
    }
}

impl Usage {
    /// Returns the last failure, unless the process then got what it had asked for.
    pub fn out_of_memory(&self) -> Option<&Failure> {
        (self.last_failure.as_ref()).filter(|failure| !failure.was_retried)
    }

    /// Returns how many more steps of its growth the device has room for, unless it has run out.
    pub fn steps_left(&self) -> Option<u64> {
        let growth = self.growth().filter(|_| self.out_of_memory().is_none())?;
        let room = self.capacity_bytes?.checked_sub(self.peak.held_bytes)?;
        Some(room / growth.per_step(growth.bytes))
    }

    pub fn growth(&self) -> Option<&Growth> {
        match &self.trend {
            Trend::Grows(growth) => Some(growth),
            Trend::Unknown | Trend::Level => None,
        }
    }
}

impl Memory {
    /// Only the processes that `job` has get a trend.
    pub fn gather(inputs: &Inputs, window: Window, job: &Job) -> Result<Self> {
        let (mut usages, mut warnings, mut first_device) = (Vec::new(), Vec::new(), 0);
        inputs.analyze(
            |input| {
                let traces = inputs.sources().len();
                let own = of_trace(input, window, job).into_iter().map(|usage| Usage {
                    held: usage.held.finish(traces),
                    allocated: usage.allocated.finish(traces),
                    ..usage
                });
                let own = Vec::from_iter(own);
                (input.directory.device_ids(), own, input.gaps())
            },
            |(device_ids, own, gaps)| {
                warnings.extend(gaps);
                usages.extend(own.into_iter().map(|usage| Usage {
                    device: usage.device.map(|id| first_device + id),
                    ..usage
                }));
                first_device += device_ids;
            },
        )?;
        usages.sort_by_key(|usage: &Usage| usage.rank);
        Ok(Self { usages, warnings })
    }
}

/// The steps after the warm-up, in equal parts. The last step is left out, as the exit may lie in it.
struct Parts {
    edges: Vec<u64>,
    /// How many steps lie before each edge.
    steps: Vec<u64>,
}

impl Parts {
    fn of(run: &Run) -> Option<Self> {
        let warm_up = run.paced().map_or(0, |steady| steady.warm_up_steps);
        let steps = run.steps.get(warm_up.max(1) as usize..)?;
        let turns = (steps.len().checked_sub(1)).filter(|&turns| turns >= MIN_PARTS)?;
        let parts = turns.min(MAX_PARTS);
        let places = (0..=parts).map(|edge| edge * turns / parts);
        let mean_ns = steps.iter().map(|step| step.duration_ns).sum::<u64>() / steps.len() as u64;
        let before = |at: usize| match run.estimated_steps {
            Some(_) => steps[at].start_ns.saturating_sub(steps[0].start_ns) / mean_ns.max(1),
            None => at as u64,
        };
        Some(Self {
            edges: places.clone().map(|at| steps[at].start_ns).collect(),
            steps: places.map(before).collect(),
        })
    }

    fn trend(&self, tally: &Tally, places: &Places) -> Trend {
        let floors = &tally.total.floors()[..self.edges.len() - 1];
        let Some((parts, bytes)) = growth::measure(floors, &tally.old_frees) else {
            return Trend::Level;
        };
        let steps = self.steps[*parts.end()].saturating_sub(self.steps[*parts.start()]);
        Trend::Grows(Growth {
            steps: steps.max(1),
            bytes,
            holders: places.holders(tally, |share| share.growth(&parts)),
        })
    }
}

fn of_trace(input: &Input, window: Window, job: &Job) -> Vec<Usage> {
    if !ledger::exists(input) {
        return Vec::new();
    }
    // Of the time that `--keep` has let go, the trace has only what was still held at its end.
    let kept_from_ns = input.kept_from_ns().map_or(0, |ns| input.common(ns));
    let window = Window {
        start_ns: window.start_ns.max(kept_from_ns).min(window.end_ns),
        ..window
    };
    let runs = (job.runs.iter()).filter(|run| run.trace == input.source.index);
    let runs = BTreeMap::from_iter(runs.map(|run| (run.process, run)));
    let parts = (runs.values()).filter_map(|run| Some((run.process, Parts::of(run)?)));
    let parts = BTreeMap::from_iter(parts);
    let mut tallies = BTreeMap::<Owner, Tally>::new();
    ledger::replay(input, window.end_ns, |change| {
        let owner = change.block.owner;
        let edges = parts.get(&owner.0).map(|parts| &parts.edges[..]);
        (tallies.entry(owner).or_default()).add(&change, window, edges);
    });
    tallies.retain(|owner, _| !ledger::has_ended(input, owner.0, window.start_ns));
    let index = StackIndex::read(input);
    let usages = tallies.into_iter().map(|((process, device), mut tally)| {
        tally.finish(window);
        let places = Places {
            index: index.as_ref(),
            process,
        };
        let run = runs.get(&process).copied();
        usage(input, places, device, tally, run, parts.get(&process))
    });
    usages.collect()
}

/// Whether a process made more steps after some time or, if it had made none before, ended well.
fn went_on(input: &Input, process: ProcessId, run: Option<&Run>, time_ns: u64) -> bool {
    let steps = run.map_or(&[][..], |run| &run.steps);
    let begun = steps.partition_point(|step| step.start_ns <= time_ns);
    let exit = (input.directory.processes.get(&process)).and_then(|entry| entry.exit);
    steps.len() - begun >= 2 || begun == 0 && exit == Some(Exit::Code(0))
}

fn usage(
    input: &Input,
    places: Places,
    device: Option<DeviceId>,
    mut tally: Tally,
    run: Option<&Run>,
    parts: Option<&Parts>,
) -> Usage {
    let (directory, process) = (&input.directory, places.process);
    let (held, allocated) = (
        std::mem::take(&mut tally.held),
        std::mem::take(&mut tally.allocated),
    );
    let snapshot = |moment, time_ns| Snapshot {
        time_ns,
        bytes: tally.total.at(moment).bytes,
        holders: places.holders(&tally, |share| share.at(moment)),
    };
    let at_peak = snapshot(Moment::Peak, tally.peak_ns.unwrap_or(0));
    let last_failure = tally.failure.as_ref().map(|failure| Failure {
        bytes: Some(failure.block.bytes).filter(|&bytes| bytes > 0),
        place: places.of(failure.block.stack),
        level: failure.level,
        held: snapshot(Moment::Failure, failure.time_ns),
        was_retried: failure.was_retried,
        was_survived: went_on(input, process, run, failure.time_ns),
    });
    let trend = parts.map_or(Trend::Unknown, |parts| parts.trend(&tally, &places));
    let pool = (at_peak.holders.iter().find_map(|holder| holder.place.pool))
        .or_else(|| Pool::of_process(input, process, places.index.map(|index| &index.tree)));
    let entry = device.and_then(|id| directory.devices.get(&id));
    let capacity = entry.and_then(|entry| {
        let mut properties = entry.properties.iter();
        let (_, bytes) = properties.find(|(name, _)| name == "memory_bytes")?;
        bytes.parse().ok()
    });
    Usage {
        trace: input.source.index,
        process,
        rank: directory.rank(process),
        pid: directory.pid(process),
        device: device.map(|id| id.0.into()),
        device_id: device,
        device_name: entry.map(|entry| entry.name.clone()),
        capacity_bytes: capacity.filter(|&bytes| bytes > 0),
        peak: tally.peak,
        at_peak,
        end: tally.level,
        allocations: tally.allocations,
        frees: tally.frees,
        failures: tally.failures,
        last_failure,
        trend,
        pool: pool.filter(|_| tally.peak.allocated_bytes.is_none()),
        held,
        allocated,
    }
}
