//! Places a device's commands on the host's clock.
//!
//! A driver stamps a command with ticks of the device's clock, which has its own origin and rate,
//! and may wrap or step. Two host times bound each command: its launch call, and the moment at
//! which the agent saw that it had ended. Those *bounds* always hold, but they can be loose: in a
//! full queue, a command starts long after its launch. An *anchor* is a tick whose host time is
//! known to within one call: OpenCL's "queued" stamp, or a reading of Level Zero's device clock.
//! Anchors are tight, but drivers get them wrong, so they count only where they agree with the
//! bounds.
//!
//! Commands are placed a chunk at a time, and what a chunk has shown is kept for the next:
//!
//! 1. `span` checks each command's timestamps against the time that the host saw pass, and
//!    `turns` adds any whole periods of the clock that a long command's timestamps cannot show.
//! 2. `epochs` undoes wraps, and starts a new epoch only where the device's clock has stepped.
//! 3. `fit` finds an epoch's offset and drift, from the bounds and anchors of its latest chunks.
//! 4. `order` moves commands by as little as keeps each inside its bounds and behind the one
//!    before it. This step also serves CUDA, whose tracer has its own map to the host's clock.

mod epochs;
mod fit;
mod order;
mod span;
mod turns;

use std::collections::VecDeque;

use gprec_format::tables::DeviceVendor;
use gprec_format::{ClockMap, Command, Outcome, QueueId, Ticks};
use gprec_ring::{DeviceInfo, DeviceType};

use epochs::Epochs;
pub(crate) use order::{Placement, QueueOrder};
use span::Span;
use turns::{Turn, Turns};

/// No device's clock gains or loses more than this share of the host's time.
const MAX_DRIFT: f64 = 0.02;

/// Before Xe2, Intel's GPUs time a command with 32 bits of a counter that ticks every 52 ns or more.
/// Their OpenCL driver hides the wraps, except those inside one command, and rounds the tick.
const INTEL_PERIOD_NS: u64 = 52 << 32;

/// Of the readings that come between two chunks, only the latest so many are used.
const MAX_READINGS: usize = 64;

/// What the host saw of a command, beyond its launch.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    /// The command's index in its chunk.
    pub(crate) row: usize,
    /// When the call that launched it returned.
    pub(crate) returned_ns: u64,
    /// It had ended by this time.
    pub(crate) seen_ns: u64,
}

/// The device's clock showed `tick` at some moment between two times of the host's.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) tick: u64,
    pub(crate) earliest_ns: u64,
    pub(crate) latest_ns: u64,
}

/// What is known of a device's clock.
#[derive(Clone, Copy)]
struct Resolution {
    tick_ns: f64,
    /// The width at which timestamps wrap, if the API states it.
    valid_bits: Option<u8>,
    /// The least period of a counter from which the driver makes timestamps that do not wrap.
    hidden_period_ns: Option<u64>,
    /// The highest timestamp so far, of those that could be true.
    highest_tick: u64,
}

/// A clock of no stated width is taken to have at least so many bits. Known ones have up to the second
/// number, or a period that is no power of two, or they never wrap.
const NARROWEST_BITS: u8 = 32;
const WIDEST_USUAL_BITS: u8 = 36;

impl Resolution {
    /// The least width that holds `tick` and all timestamps so far. A clock of no stated width wraps
    /// there, if it is seen to wrap.
    #[inline]
    fn bits_to_hold(self, tick: u64) -> u8 {
        let bits = u64::BITS - tick.max(self.highest_tick).leading_zeros();
        (bits as u8).max(NARROWEST_BITS)
    }
}

/// Why timestamps cannot be true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Zero,
    Reversed,
    Absurd,
    /// They fit several lengths, which differ by whole periods of the clock.
    Ambiguous,
}

impl Fault {
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Zero => "zero-timestamps",
            Self::Reversed => "reversed-timestamps",
            Self::Absurd => "absurd-timestamps",
            Self::Ambiguous => "ambiguous-timestamps",
        }
    }

    pub(crate) fn message(self, name: &str, &Ticks { start, end, .. }: &Ticks) -> String {
        let fault = match self {
            Self::Zero => "no real timestamps",
            Self::Reversed => "an end before its start",
            Self::Absurd => "timestamps that do not fit between its launch and its end",
            Self::Ambiguous => "timestamps that wrapped around while it either waited or ran",
        };
        format!(
            "the driver gave a command {fault}, so it is left untimed; \
             the first had start {start} and end {end}: {name}"
        )
    }
}

pub(crate) struct DeviceClock {
    resolution: Resolution,
    turns: Turns,
    epochs: Epochs,
    samples: Vec<Sample>,
    readings: VecDeque<Reading>,
}

impl DeviceClock {
    fn new(tick_ns: f64, valid_bits: Option<u8>) -> Self {
        let is_plausible = (1e-3..1e6).contains(&tick_ns);
        let tick_ns = if is_plausible { tick_ns } else { 1.0 };
        let valid_bits = valid_bits.filter(|bits| (1..=64).contains(bits));
        Self {
            resolution: Resolution {
                tick_ns,
                valid_bits,
                hidden_period_ns: None,
                highest_tick: 0,
            },
            turns: Turns::default(),
            epochs: Epochs::default(),
            samples: Vec::new(),
            readings: VecDeque::new(),
        }
    }

    pub(crate) fn of(device: &DeviceInfo) -> Self {
        let mut clock = Self::new(device.tick_ns, device.valid_bits);
        if device.device_type == DeviceType::Gpu && device.vendor_id == Some(DeviceVendor::INTEL) {
            clock.resolution.hidden_period_ns = Some(INTEL_PERIOD_NS);
        }
        clock
    }

    #[inline]
    pub(crate) fn add(&mut self, sample: Sample) {
        self.samples.push(sample);
    }

    pub(crate) fn add_reading(&mut self, reading: Reading) {
        if self.readings.len() == MAX_READINGS {
            self.readings.pop_front();
        }
        self.readings.push_back(reading);
    }

    /// Times the rows of the samples added since the last call. It appends the maps that it used
    /// to `maps`, and to `placements` what [`QueueOrder`] needs to finish the work. Returns the
    /// rows that it had to leave untimed. `ordered_queue` gives a command's queue if that is in order.
    pub(crate) fn place(
        &mut self,
        rows: &mut [Command],
        maps: &mut Vec<ClockMap>,
        placements: &mut Vec<Placement>,
        ordered_queue: impl Fn(&Command) -> Option<QueueId>,
    ) -> Vec<(usize, Fault)> {
        let (mut faults, count) = (Vec::new(), self.samples.len());
        if count == 0 {
            return faults;
        }
        if self.resolution.valid_bits.is_none() && Turn::of(self.resolution).is_some() {
            let ends = (self.samples.iter()).filter_map(|sample| {
                span::highest_tick(&rows[sample.row], sample, self.resolution)
            });
            self.resolution.highest_tick = ends.fold(self.resolution.highest_tick, u64::max);
        }
        let (resolution, turn) = (self.resolution, Turn::of(self.resolution));
        let spans = self.samples.drain(..).filter_map(|sample| {
            let row = &rows[sample.row];
            let turns = turn.map(|turn| (turn, &self.turns, ordered_queue(row)));
            let span = Span::new(row, sample, resolution, turns);
            if let Some((_, _, queue)) = turns {
                (self.turns).add(queue, row.launch_ns, sample.seen_ns.max(row.launch_ns));
            }
            span.map_err(|fault| faults.push((sample.row, fault))).ok()
        });
        let strays = self.epochs.sort_in(spans, count, resolution);
        faults.extend(strays.into_iter().map(|span| (span.row, Fault::Absurd)));

        let readings = self.readings.make_contiguous();
        self.epochs.fit(readings, resolution, |epoch, line, spans| {
            // The file predicts a start from the raw tick, so each turn of the clock has a map.
            let first_map = maps.len();
            for span in spans {
                let tick = line.tick.wrapping_sub(span.wrapped_ticks);
                let known = maps[first_map..].iter().rposition(|map| map.tick == tick);
                let map = known.map_or(maps.len(), |index| first_map + index);
                maps.extend(known.is_none().then_some(ClockMap { tick, ..line }));

                let row = &mut rows[span.row];
                row.start_ns = (line.to_host(span.start()) as i64).max(0) as u64;
                row.duration_ns = span.duration_ns;
                (row.outcome, row.clock) = (Outcome::Timed, map as u32);
                placements.push(Placement {
                    row: span.row,
                    epoch,
                    start_tick: span.start() as i64,
                    end_tick: span.end() as i64,
                    deadline_ns: span.seen_ns,
                });
            }
        });
        self.readings.clear();
        for &(row, _) in &faults {
            rows[row].outcome = Outcome::BadTimestamps;
        }
        faults
    }
}

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
