//! Fits a line from a device's clock to the host's, between the bounds of one epoch's commands.
//!
//! Write the host's time as `x + offset + drift * x`, where `x` is the device's time since the
//! epoch's first command. Each command then bounds `offset + drift * x` from both sides. Of the
//! lines that respect the bounds we take the one with the least drift, and lay it on the lower
//! bounds, which are the tight ones: a driver stamps a command soon after the call begins, while a
//! thread can be slow to wake from a wait.

use gprec_format::ClockMap;

use super::span::Span;

const MAX_DRIFT: f64 = 0.02;

/// Drift is searched for over the tightest bounds of this many runs of commands.
const BUCKETS: usize = 64;

/// A drift has to remove at least this share of the time that it moves commands by. That keeps
/// noise in a short burst of launches from tilting the line.
const DRIFT_PRICE: f64 = 0.01;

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

/// The bounds from one command. Those on its start always hold; those on its anchor hold if the
/// driver stamps "queued" honestly.
struct Bounds {
    anchor_after: Bound,
    anchor_before: Bound,
    start_after: Bound,
    start_before: Bound,
}

/// `spans` is not empty.
pub(super) fn fit(spans: &[Span], tick_ns: f64) -> ClockMap {
    let origin = spans[0];
    let bounds = |span: &Span| {
        let anchor = span.anchor.wrapping_sub(origin.anchor) as i64 as f64 * tick_ns;
        let start = anchor + span.delay as f64 * tick_ns;
        let at = |x: f64, host_ns: u64| Bound {
            x,
            value: host_ns.wrapping_sub(origin.launch_ns) as i64 as f64 - x,
        };
        Bounds {
            anchor_after: at(anchor, span.launch_ns),
            anchor_before: at(anchor, span.anchor_by_ns),
            start_after: at(start, span.launch_ns),
            start_before: at(start, span.start_by_ns()),
        }
    };

    let (mut lower, mut upper) = (Vec::new(), Vec::new());
    for bucket in spans.chunks(spans.len().div_ceil(BUCKETS)) {
        let all = || bucket.iter().map(bounds);
        let by_value = |a: &Bound, b: &Bound| a.value.total_cmp(&b.value);
        lower.extend(all().map(|it| it.anchor_after).max_by(by_value));
        upper.extend(all().map(|it| it.anchor_before).min_by(by_value));
        upper.extend(all().map(|it| it.start_before).min_by(by_value));
    }
    let drift = least_drift(&lower, &upper);

    let (mut wanted, mut least, mut most) = (f64::MIN, f64::MIN, f64::MAX);
    for bounds in spans.iter().map(bounds) {
        wanted = wanted.max(bounds.anchor_after.on_offset(drift));
        least = least.max(bounds.start_after.on_offset(drift));
        most = most.min(bounds.start_before.on_offset(drift));
    }
    let offset = wanted.min(most).max(least).ceil();
    ClockMap {
        tick: origin.anchor,
        host_ns: origin.launch_ns.wrapping_add(offset as i64 as u64),
        tick_ns,
        host_ns_per_tick: tick_ns * (1.0 + drift),
    }
}

/// The cost is convex in the drift, so a ternary search finds its minimum.
fn least_drift(lower: &[Bound], upper: &[Bound]) -> f64 {
    let conflict = |drift: f64| {
        let least = lower
            .iter()
            .map(|bound| bound.on_offset(drift))
            .fold(f64::MIN, f64::max);
        let most = upper
            .iter()
            .map(|bound| bound.on_offset(drift))
            .fold(f64::MAX, f64::min);
        (least - most).max(0.0)
    };
    if conflict(0.0) == 0.0 {
        return 0.0;
    }
    let reach = lower
        .iter()
        .chain(upper)
        .map(|bound| bound.x.abs())
        .fold(0.0, f64::max);
    let cost = |drift: f64| conflict(drift) + DRIFT_PRICE * drift.abs() * reach;
    let (mut low, mut high) = (-MAX_DRIFT, MAX_DRIFT);
    for _ in 0..60 {
        let third = (high - low) / 3.0;
        if cost(low + third) < cost(high - third) {
            high -= third;
        } else {
            low += third;
        }
    }
    low.midpoint(high)
}
