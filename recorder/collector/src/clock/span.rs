//! One command's timestamps, unwrapped and found plausible, with the host's bounds on them.

use gprec_format::{ClockMap, Command, Ticks};

use super::{Fault, Sample};

/// The widths at which clocks are known to wrap, for an API that does not say.
const USUAL_WIDTHS: [u8; 2] = [32, 36];

/// A command may seem this much longer than the host saw pass, for a clock that runs fast and
/// for one that ticks coarsely.
const SLACK_FACTOR: f64 = 1.05;
const SLACK_NS: f64 = 1e6;

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) row: usize,
    /// Its earliest timestamp that we believe: when it was queued, or else when it started.
    pub(super) anchor: u64,
    /// Ticks from the anchor to its start.
    pub(super) delay: u64,
    pub(super) duration_ns: u64,
    /// The anchor lies between these two times of the host's.
    pub(super) launch_ns: u64,
    pub(super) anchor_by_ns: u64,
    pub(super) seen_ns: u64,
}

impl Span {
    #[inline]
    pub(super) fn new(
        command: &Command,
        sample: Sample,
        tick_ns: f64,
        valid_bits: Option<u8>,
    ) -> Result<Self, Fault> {
        let Ticks {
            queued, start, end, ..
        } = command.ticks;
        // Some drivers without a clock number the four timestamps from 0.
        if start == 0 || end == 0 || (queued == 0 && end < 4) {
            return Err(Fault::Zero);
        }
        let (launch_ns, seen_ns) = (command.launch_ns, sample.seen_ns.max(command.launch_ns));
        let most = (((seen_ns - launch_ns) as f64 * SLACK_FACTOR + SLACK_NS) / tick_ns) as u64;
        let length = elapsed(start, end, most, valid_bits).ok_or(if end < start {
            Fault::Reversed
        } else {
            Fault::Absurd
        })?;
        let duration_ns = ((length as f64 * tick_ns) as u64).min(seen_ns - launch_ns);
        let start_by_ns = seen_ns - duration_ns;
        let (anchor, delay, anchor_by_ns) = match elapsed(queued, start, most - length, valid_bits)
        {
            Some(delay) if queued != 0 => (
                queued,
                delay,
                sample.returned_ns.clamp(launch_ns, start_by_ns),
            ),
            _ => (start, 0, start_by_ns),
        };
        Ok(Self {
            row: sample.row,
            anchor,
            delay,
            duration_ns,
            launch_ns,
            anchor_by_ns,
            seen_ns,
        })
    }

    pub(super) fn start_by_ns(&self) -> u64 {
        self.seen_ns - self.duration_ns
    }

    /// Its start and duration, inside its bounds whatever the map says.
    #[inline]
    pub(super) fn on_host(&self, map: &ClockMap) -> (u64, u64) {
        let start = map.to_host(self.anchor.wrapping_add(self.delay)) as i64;
        (
            start.clamp(self.launch_ns as i64, self.start_by_ns() as i64) as u64,
            self.duration_ns,
        )
    }
}

/// The ticks from one timestamp to a later one, across a wrap if need be, if they are `most` or
/// fewer.
#[inline]
fn elapsed(from: u64, to: u64, most: u64, valid_bits: Option<u8>) -> Option<u64> {
    if to >= from {
        return Some(to - from).filter(|&ticks| ticks <= most);
    }
    let widths = if valid_bits.is_some() {
        valid_bits.as_slice()
    } else {
        &USUAL_WIDTHS
    };
    let across = |&bits: &u8| {
        1_u64
            .checked_shl(bits.into())?
            .checked_sub(from)
            .map(|rest| rest + to)
    };
    widths
        .iter()
        .filter_map(across)
        .find(|&ticks| ticks <= most)
}
