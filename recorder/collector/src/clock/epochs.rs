//! Undoes the wraps of a device's clock, and groups commands into epochs.
//!
//! An epoch is a period in which the device's clock kept pace with the host's. Most devices have
//! one for the whole run. A wrap does not end it: the host's clock says roughly how many ticks
//! have passed since the epoch's latest command, and a timestamp's valid bits give the rest.
//!
//! A step of the clock starts a new epoch, and so does nonsense. The difference is that a clock
//! does not step back to where it was.

use gprec_format::ClockMap;

use super::fit::Fit;
use super::span::Span;
use super::{NARROWEST_BITS, Reading, Resolution, WIDEST_USUAL_BITS};

/// How far two commands of one epoch may disagree: a constant, and a share of the time between.
const TOLERANCE_NS: f64 = 10e6;
const TOLERANCE_SHARE: f64 = 0.002;

/// A lone command that is further than this from all the others is nonsense.
const FAR_NS: f64 = 3600e9;

/// How many of the latest epochs a command is tried against, besides the largest.
const RECENT: usize = 8;

#[derive(Default)]
pub(super) struct Epochs {
    epochs: Vec<Epoch>,
    /// The index of the epoch with the most commands.
    largest: usize,
    ever_begun: u32,
}

struct Epoch {
    number: u32,
    latest: Span,
    members: u64,
    first_launch_ns: u64,
    last_launch_ns: u64,
    /// Its members from the current chunk.
    spans: Vec<Span>,
    fit: Fit,
}

impl Reading {
    /// Gives a reading of `bits` valid bits the upper bits that this one leads us to expect.
    #[inline]
    fn unwrap(self, other: Self, bits: u8, tick_ns: f64) -> Self {
        let elapsed_ns = other.latest_ns.wrapping_sub(self.latest_ns) as i64 as f64;
        let expected = self.tick.wrapping_add_signed((elapsed_ns / tick_ns) as i64);
        let unused = 64 - bits;
        let error = (other.tick.wrapping_sub(expected) << unused) as i64 >> unused;
        Self {
            tick: expected.wrapping_add_signed(error),
            ..other
        }
    }

    /// By how much the device's clock has gained on the host's between two readings.
    #[inline]
    fn gain_ns(self, other: Self, tick_ns: f64) -> f64 {
        let device_ns = other.tick.wrapping_sub(self.tick) as i64 as f64 * tick_ns;
        device_ns - other.earliest_ns.wrapping_sub(self.earliest_ns) as i64 as f64
    }

    /// Whether drift and the width of the two readings can explain that gain.
    #[inline]
    fn agrees_with(self, other: Self, tick_ns: f64) -> bool {
        let width_ns = |reading: Self| reading.latest_ns.saturating_sub(reading.earliest_ns);
        let between_ns = other.earliest_ns.abs_diff(self.earliest_ns) as f64;
        let tolerance_ns = TOLERANCE_NS + TOLERANCE_SHARE * between_ns;
        self.gain_ns(other, tick_ns).abs()
            <= tolerance_ns + width_ns(self).max(width_ns(other)) as f64
    }
}

impl Epoch {
    /// If a span belongs in this epoch, returns the ticks that undo its wraps.
    #[inline]
    fn admit(&self, span: &Span, resolution: Resolution) -> Option<u64> {
        let (latest, tick_ns) = (&self.latest, resolution.tick_ns);
        let unwrapped = |known: Reading, raw: Reading, bits| {
            let reading = known.unwrap(raw, bits, tick_ns);
            (known.agrees_with(reading, tick_ns)).then(|| reading.tick.wrapping_sub(raw.tick))
        };
        if let Some(bits) = resolution.valid_bits {
            return unwrapped(latest.at_start(), span.at_start(), bits);
        }
        // Where the API states no width, the clock may be wrapping. One with small ticks may have
        // passed its highest unseen, but any turn is a whole number of turns at the narrowest width.
        let highest = (span.first).max(latest.first.wrapping_sub(latest.wrapped_ticks));
        let bits = match highest < 1 << WIDEST_USUAL_BITS {
            true => NARROWEST_BITS,
            false => resolution.bits_to_hold(highest),
        };
        // The tight reading comes first. A driver that stamps "queued" late fails it whenever
        // commands wait, which must not end the epoch.
        (latest.at_queued().zip(span.at_queued()))
            .and_then(|(known, raw)| unwrapped(known, raw, bits))
            .or_else(|| unwrapped(latest.at_start(), span.at_start(), bits))
            .or_else(|| unwrapped(latest.at_start(), span.at_start(), 64))
    }

    /// Whether a command of another epoch, with that many members, contradicts this one.
    fn refutes(&self, span: &Span, members: u64, tick_ns: f64) -> bool {
        let is_far = self
            .latest
            .at_start()
            .gain_ns(span.at_start(), tick_ns)
            .abs()
            > FAR_NS;
        let is_amid = self.first_launch_ns < span.launch_ns && span.launch_ns < self.last_launch_ns;
        members < self.members && (is_amid || (members == 1 && is_far))
    }

    /// Returns the readings that can be of this epoch, with their wraps undone. A driver may give
    /// a reading more valid bits than a command's timestamps, or fewer, so only the low ones count.
    fn own_readings(&self, readings: &[Reading], resolution: Resolution) -> Vec<Reading> {
        let (known, tick_ns) = (self.latest.at_start(), resolution.tick_ns);
        let bits = resolution.valid_bits.unwrap_or(64).min(NARROWEST_BITS);
        (readings.iter())
            .map(|&reading| known.unwrap(reading, bits, tick_ns))
            .filter(|&reading| known.agrees_with(reading, tick_ns))
            .collect()
    }
}

impl Epochs {
    /// Puts each of a chunk's spans into its epoch, and returns those that belong in none. There
    /// are `most` spans or fewer.
    pub(super) fn sort_in(
        &mut self,
        spans: impl Iterator<Item = Span>,
        most: usize,
        resolution: Resolution,
    ) -> Vec<Span> {
        if let Some(epoch) = self.epochs.get_mut(self.largest) {
            epoch.spans.reserve(most);
        }
        for span in spans {
            self.add(span, resolution);
        }
        let mut strays = Vec::new();
        for index in 0..self.epochs.len() {
            let members = self.epochs[index].members;
            let mut spans = std::mem::take(&mut self.epochs[index].spans);
            // The largest epoch judges, and so do the neighbours: a long run has many real ones.
            let judges = [self.largest, index.wrapping_sub(1), index + 1];
            let judges = judges.iter().filter_map(|&judge| self.epochs.get(judge));
            if judges.clone().any(|judge| judge.members > members) {
                let is_stray = |span: &mut Span| {
                    (judges.clone()).any(|judge| judge.refutes(span, members, resolution.tick_ns))
                };
                strays.extend(spans.extract_if(.., is_stray));
            }
            self.epochs[index].spans = spans;
        }
        strays
    }

    #[inline]
    fn add(&mut self, mut span: Span, resolution: Resolution) {
        let epochs = &mut self.epochs;
        let admit = |index: usize| Some((index, epochs.get(index)?.admit(&span, resolution)?));
        let (index, wrapped_ticks) = admit(self.largest)
            .or_else(|| (0..epochs.len()).rev().take(RECENT).find_map(admit))
            .unwrap_or((epochs.len(), 0));
        (span.first, span.wrapped_ticks) = (span.first.wrapping_add(wrapped_ticks), wrapped_ticks);
        if index == epochs.len() {
            self.ever_begun = self.ever_begun.wrapping_add(1);
            epochs.push(Epoch {
                number: self.ever_begun,
                latest: span,
                members: 0,
                first_launch_ns: span.launch_ns,
                last_launch_ns: span.launch_ns,
                spans: Vec::new(),
                fit: Fit::new(&span, resolution.tick_ns),
            });
        }
        let epoch = &mut epochs[index];
        (epoch.latest, epoch.members) = (span, epoch.members + 1);
        epoch.first_launch_ns = epoch.first_launch_ns.min(span.launch_ns);
        epoch.last_launch_ns = epoch.last_launch_ns.max(span.launch_ns);
        epoch.spans.push(span);
        if epoch.members > epochs[self.largest].members {
            self.largest = index;
        }
    }

    /// Fits each epoch that has spans in this chunk, and gives `place` its number, its line and
    /// those spans. Epochs that no later command will be tried against are then forgotten.
    pub(super) fn fit(
        &mut self,
        readings: &[Reading],
        resolution: Resolution,
        mut place: impl FnMut(u32, ClockMap, &[Span]),
    ) {
        for epoch in &mut self.epochs {
            let spans = std::mem::take(&mut epoch.spans);
            if !spans.is_empty() {
                let readings = epoch.own_readings(readings, resolution);
                place(epoch.number, epoch.fit.extend(&spans, &readings), &spans);
            }
        }
        let mut old = self.epochs.len().saturating_sub(RECENT);
        if self.largest < old {
            old -= 1;
            self.epochs.swap(self.largest, old);
            self.largest = old;
        }
        self.epochs.drain(..old);
        self.largest -= old;
    }
}
