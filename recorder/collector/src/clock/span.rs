//! One command's timestamps, found plausible, with the host's bounds on them.

use gprec_format::{Command, QueueId, Ticks};

use super::turns::{Ended, Turn, Turns};
use super::{Fault, Reading, Resolution, Sample, WIDEST_USUAL_BITS};

/// A command may seem this much longer than the host saw pass, for a clock that runs fast and
/// for one that ticks coarsely.
const SLACK_FACTOR: f64 = 1.05;
const SLACK_NS: f64 = 1e6;

/// Timestamps are close to a wrap if they are within this power of two's part of the period.
const NEAR_BITS: u8 = 8;

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) row: usize,
    /// The earliest timestamp that we believe: when the command was queued, or else its start.
    pub(super) first: u64,
    /// What its epoch has added to the driver's timestamp to undo wraps, which gave `first`.
    pub(super) wrapped_ticks: u64,
    /// Ticks from `first` to the start, and from the start to the end.
    delay: u64,
    length: u64,
    pub(super) duration_ns: u64,
    pub(super) launch_ns: u64,
    /// If `first` says when the command was queued, that was no later than this.
    queued_by_ns: Option<u64>,
    /// The command had ended by this time.
    pub(super) seen_ns: u64,
}

impl Span {
    #[inline]
    pub(super) fn new(
        command: &Command,
        sample: Sample,
        resolution: Resolution,
        turns: Option<(Turn, &Turns, Option<QueueId>)>,
    ) -> Result<Self, Fault> {
        let (tick_ns, valid_bits) = (resolution.tick_ns, resolution.valid_bits);
        let Ticks {
            queued, start, end, ..
        } = command.ticks;
        // Some drivers without a clock number the four timestamps from 0. But a clock that is known
        // to wrap does pass through such small numbers, at one end of a command.
        let has_zero = start == 0 || end == 0 || (queued == 0 && end < 4);
        let may_be_wrapping = valid_bits.is_some_and(|bits| bits < 64) && start.max(end) >= 4;
        if has_zero && !may_be_wrapping {
            return Err(Fault::Zero);
        }
        let (launch_ns, seen_ns) = (command.launch_ns, sample.seen_ns.max(command.launch_ns));
        let most = most_ticks(seen_ns - launch_ns, tick_ns);
        let length = elapsed(start, end, most, resolution).ok_or(if has_zero {
            Fault::Zero
        } else if end < start {
            Fault::Reversed
        } else {
            Fault::Absurd
        })?;
        let delay = elapsed(queued, start, most - length, resolution);
        // Some drivers repeat the start as the "queued" stamp.
        let mut delay = delay.filter(|&delay| queued != 0 && delay != 0);
        let in_ns = |ticks: u64| (ticks as f64 * tick_ns) as u64;
        let mut missed = 0;
        if let Some((turn, turns, queue)) = turns {
            let ended = Ended {
                queue,
                launch_ns,
                seen_ns,
                delay_ns: delay.map(in_ns),
                duration_ns: in_ns(length),
            };
            missed = turns.missed(ended, turn, tick_ns).ok_or(Fault::Ambiguous)?;
            // The delay is not known of a command that may have waited for a whole turn.
            delay =
                delay.filter(|delay| (most - length - delay).saturating_sub(missed) < turn.least);
        }
        let length = length.wrapping_add(missed);
        let duration_ns = in_ns(length).min(seen_ns - launch_ns);
        let start_by_ns = seen_ns - duration_ns;
        Ok(Self {
            row: sample.row,
            first: if delay.is_some() { queued } else { start },
            wrapped_ticks: 0,
            delay: delay.unwrap_or(0),
            length,
            duration_ns,
            launch_ns,
            queued_by_ns: delay.map(|_| sample.returned_ns.clamp(launch_ns, start_by_ns)),
            seen_ns,
        })
    }

    /// What the command's "queued" stamp says of the clock, if the driver is right.
    #[inline]
    pub(super) fn at_queued(&self) -> Option<Reading> {
        Some(Reading {
            tick: self.first,
            earliest_ns: self.launch_ns,
            latest_ns: self.queued_by_ns?,
        })
    }

    /// What the command's start says of the clock.
    #[inline]
    pub(super) fn at_start(&self) -> Reading {
        Reading {
            tick: self.start(),
            earliest_ns: self.launch_ns,
            latest_ns: self.seen_ns - self.duration_ns,
        }
    }

    #[inline]
    pub(super) fn start(&self) -> u64 {
        self.first.wrapping_add(self.delay)
    }

    #[inline]
    pub(super) fn end(&self) -> u64 {
        self.start().wrapping_add(self.length)
    }
}

#[inline]
fn most_ticks(room_ns: u64, tick_ns: f64) -> u64 {
    ((room_ns as f64 * SLACK_FACTOR + SLACK_NS) / tick_ns) as u64
}

/// The higher of a command's start and end, if the host's clock leaves room for the two.
pub(super) fn highest_tick(
    command: &Command,
    sample: &Sample,
    resolution: Resolution,
) -> Option<u64> {
    let Ticks { start, end, .. } = command.ticks;
    let room_ns = sample.seen_ns.saturating_sub(command.launch_ns);
    elapsed(
        start,
        end,
        most_ticks(room_ns, resolution.tick_ns),
        resolution,
    )
    .map(|_| start.max(end))
}

/// The ticks from one timestamp to a later one, across a wrap if need be, if they are `most` or
/// fewer.
#[inline]
fn elapsed(from: u64, to: u64, most: u64, resolution: Resolution) -> Option<u64> {
    if to >= from {
        return Some(to - from).filter(|&ticks| ticks <= most);
    }
    let bits = (resolution.valid_bits).unwrap_or_else(|| resolution.bits_to_hold(from));
    let rest = 1_u64.checked_shl(bits.into())?.checked_sub(from)?;
    // A wider clock's period need not be a power of two. It is, if both timestamps lie close to one.
    let is_guess = resolution.valid_bits.is_none() && bits > WIDEST_USUAL_BITS;
    Some(rest + to).filter(|&ticks| ticks <= most && !(is_guess && ticks >> (bits - NEAR_BITS) > 0))
}
