//! Fits a line from a device's clock to the host's, for each chunk of an epoch in turn.
//!
//! Write the host's time as `x + offset + drift * x`, where `x` is the device's time since the
//! epoch's first command. A command's start then bounds `offset + drift * x` from below, its end
//! bounds it from above, and an anchor does both. Of the lines that respect them all we take the
//! one with the least drift, and lay it on the lower bounds: an idle device starts a command soon
//! after the call begins, while a thread can be slow to wake from a wait.
//!
//! One chunk's bounds are not enough. While a queue stays full, each command starts long after
//! its launch, so all the lower bounds of a chunk can be seconds too low. Two things carry over:
//!
//! - The tightest bounds and anchors of the last few chunks still count. They are dropped when no
//!   straight line explains them together with the new ones, since a clock's rate wanders.
//! - If the queue has stayed full since the last chunk, the new line begins no lower than the last
//!   one ended, as far as the upper bounds allow. So a backlog can outlast any number of chunks.

use std::collections::VecDeque;
use std::iter::once;

use gprec_format::ClockMap;

use super::span::Span;
use super::{MAX_DRIFT, Reading};

/// A chunk is cut into this many runs of commands, and each run's tightest bounds are kept.
const BUCKETS: usize = 32;

/// The bounds of this many chunks are kept. A chunk covers half a second at most.
const KEPT_CHUNKS: usize = 16;

/// A drift has to remove at least this share of the time that it moves commands by. That keeps
/// noise in a short burst of launches from tilting the line.
const DRIFT_PRICE: f64 = 0.01;

/// A line that misses the bounds by no more than this, and a tick, explains them.
const NOISE_NS: f64 = 1e3;

/// Anchors that miss the bounds by more than this are wrong. Drivers that derive a "queued" stamp
/// from the host's clock miss by less.
const ANCHOR_TOLERANCE_NS: f64 = 100e3;

/// A bound on `offset + drift * x`.
#[derive(Clone, Copy)]
struct Bound {
    x: f64,
    value: f64,
}

impl Bound {
    fn on_offset(self, drift: f64) -> f64 {
        self.value - drift * self.x
    }
}

#[derive(Clone, Default)]
struct Bounds {
    lower: Vec<Bound>,
    upper: Vec<Bound>,
}

impl Bounds {
    fn union<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.lower.extend(&part.lower);
            all.upper.extend(&part.upper);
        }
        all
    }

    /// Adds the highest of some lower bounds, and the lowest of the upper ones paired with them.
    fn add_tightest(&mut self, pairs: impl Iterator<Item = [Bound; 2]>) {
        let tighter = |[low, high]: [Bound; 2], [lower, upper]: [Bound; 2]| {
            let low = if lower.value > low.value { lower } else { low };
            let high = if upper.value < high.value {
                upper
            } else {
                high
            };
            [low, high]
        };
        if let Some([lower, upper]) = pairs.reduce(tighter) {
            self.lower.push(lower);
            self.upper.push(upper);
        }
    }

    /// The least and the greatest offset that these bounds allow at a drift.
    fn offsets(&self, drift: f64) -> (f64, f64) {
        let on_offset = |bound: &Bound| bound.on_offset(drift);
        (
            self.lower.iter().map(on_offset).fold(f64::MIN, f64::max),
            self.upper.iter().map(on_offset).fold(f64::MAX, f64::min),
        )
    }

    /// By how many nanoseconds the best line of this drift misses the bounds.
    fn conflict(&self, drift: f64) -> f64 {
        let (least, most) = self.offsets(drift);
        (least - most).max(0.0)
    }

    /// The cost is convex in the drift, so a ternary search finds its minimum.
    fn least_drift(&self) -> f64 {
        if self.conflict(0.0) == 0.0 {
            return 0.0;
        }
        let xs = self.lower.iter().chain(&self.upper).map(|bound| bound.x);
        let reach = xs.clone().fold(f64::MIN, f64::max) - xs.fold(f64::MAX, f64::min);
        let cost = |drift: f64| self.conflict(drift) + DRIFT_PRICE * drift.abs() * reach;
        let (mut low, mut high) = (-MAX_DRIFT, MAX_DRIFT);
        for _ in 0..50 {
            let third = (high - low) / 3.0;
            if cost(low + third) < cost(high - third) {
                high -= third;
            } else {
                low += third;
            }
        }
        low.midpoint(high)
    }

    fn least_conflict(&self) -> f64 {
        self.conflict(self.least_drift())
    }
}

/// What one chunk says of the clock.
#[derive(Default)]
struct Evidence {
    bounds: Bounds,
    anchors: Bounds,
}

/// What is known of one epoch's clock.
pub(super) struct Fit {
    /// The tick and the host's time from which `x` and the offset count.
    origin: (u64, u64),
    tick_ns: f64,
    /// The newest chunk is at the back.
    chunks: VecDeque<Evidence>,
    /// Where the last line was at the end of its last command, and the host's time there.
    last_end: Option<(Bound, u64)>,
    /// Whether the last anchors were wrong. New ones must then agree with the last line too, as a
    /// full queue's bounds are too loose to expose the same error again.
    doubts_anchors: bool,
}

impl Fit {
    pub(super) fn new(first: &Span, tick_ns: f64) -> Self {
        Self {
            origin: (first.first, first.launch_ns),
            tick_ns,
            chunks: VecDeque::new(),
            last_end: None,
            doubts_anchors: false,
        }
    }

    #[inline]
    fn bound(&self, tick: u64, host_ns: u64) -> Bound {
        let x = tick.wrapping_sub(self.origin.0) as i64 as f64 * self.tick_ns;
        let value = host_ns.wrapping_sub(self.origin.1) as i64 as f64 - x;
        Bound { x, value }
    }

    fn evidence(&self, spans: &[Span], readings: &[Reading]) -> Evidence {
        let anchor = |reading: Reading| {
            [reading.earliest_ns, reading.latest_ns].map(|ns| self.bound(reading.tick, ns))
        };
        let mut evidence = Evidence::default();
        for bucket in spans.chunks(spans.len().div_ceil(BUCKETS)) {
            evidence.bounds.add_tightest(bucket.iter().map(|span| {
                let after_launch = self.bound(span.start(), span.launch_ns);
                [after_launch, self.bound(span.end(), span.seen_ns)]
            }));
            let queued = bucket.iter().filter_map(Span::at_queued);
            evidence.anchors.add_tightest(queued.map(anchor));
        }
        for &reading in readings {
            evidence.anchors.add_tightest(once(anchor(reading)));
        }
        evidence
    }

    fn bounds(&self) -> Bounds {
        Bounds::union(self.chunks.iter().map(|chunk| &chunk.bounds))
    }

    fn bounds_and_anchors(&self) -> Bounds {
        Bounds::union((self.chunks.iter()).flat_map(|chunk| [&chunk.bounds, &chunk.anchors]))
    }

    /// Keeps a chunk's evidence, less its anchors if they are wrong.
    fn add(&mut self, Evidence { bounds, anchors }: Evidence) {
        if self.chunks.len() == KEPT_CHUNKS {
            self.chunks.pop_front();
        }
        let mut known = Bounds::union([&self.bounds(), &bounds]);
        if let Some((last_end, _)) = self.last_end.filter(|_| self.doubts_anchors) {
            known.add_tightest(once([last_end; 2]));
        }
        if !anchors.lower.is_empty() {
            let conflict = Bounds::union([&known, &anchors]).least_conflict();
            self.doubts_anchors = conflict > ANCHOR_TOLERANCE_NS
                && conflict > ANCHOR_TOLERANCE_NS + known.least_conflict();
        }
        self.chunks.push_back(Evidence { bounds, anchors });
        if self.doubts_anchors {
            for chunk in &mut self.chunks {
                chunk.anchors = Bounds::default();
            }
        }
    }

    /// Returns the line for a chunk's spans, of which there is at least one.
    pub(super) fn extend(&mut self, spans: &[Span], readings: &[Reading]) -> ClockMap {
        self.add(self.evidence(spans, readings));
        let mut all = self.bounds_and_anchors();
        let mut drift = all.least_drift();
        if self.chunks.len() > 1 && all.conflict(drift) > NOISE_NS + self.tick_ns {
            self.chunks.drain(..self.chunks.len() - 1);
            all = self.bounds_and_anchors();
            drift = all.least_drift();
        }

        let (mut offset, highest) = all.offsets(drift);
        if let Some((last_end, last_end_ns)) = self.last_end
            && spans.iter().any(|span| span.launch_ns < last_end_ns)
        {
            offset = offset.max(last_end.on_offset(drift).min(highest));
        }
        // Where anchors and bounds still differ, the bounds win.
        let (least, most) = self.bounds().offsets(drift);
        let offset = offset.min(most).max(least);

        let tick = spans[0].first;
        let x = self.bound(tick, 0).x;
        let line = ClockMap {
            tick,
            host_ns: (self.origin.1).wrapping_add_signed((x + offset + drift * x).ceil() as i64),
            tick_ns: self.tick_ns,
            host_ns_per_tick: self.tick_ns * (1.0 + drift),
        };
        let ends = spans.iter().map(Span::end);
        self.last_end = ends
            .max_by_key(|end| end.wrapping_sub(tick) as i64)
            .map(|end| (self.bound(end, line.to_host(end)), line.to_host(end)));
        line
    }
}
