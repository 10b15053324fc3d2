//! Finds the whole turns of a narrow clock that pass inside a long command.
//!
//! Timestamps give a command's length only modulo the clock's period, which is 343 s for 32 bits of
//! 80 ns. If over a period passed between the moment at which a command could start and its end, it
//! either ran that long or waited that long. The host's clock settles which. The agent polls, so a
//! command ended just before it was seen to, and each number of turns implies a start. A command
//! starts when it is launched or when an earlier command ends, so we look for a number of turns that
//! puts its start at such a moment.
//!
//! OpenCL states no width, but a period is longer than the highest timestamp so far. We try the next
//! power of two. That is a guess, and a short period fits by chance more often, so it counts only if
//! just one number of turns fits. Otherwise the command is left untimed.

use std::collections::BTreeMap;

use gprec_format::QueueId;

use super::{NARROWEST_BITS, Resolution};

/// Ends are remembered to this precision, and only this many of the latest.
const BIN_NS: u64 = 100_000_000;
const MAX_BINS: usize = 1 << 16;

/// How far an implied start may be from its cause: the agent's polls, and a share for drift. A short
/// period allows only a part of itself.
const TOLERANCE_NS: u64 = 500_000_000;
const TOLERANCE_PARTS: u64 = 1000;
const PERIOD_PARTS: u64 = 32;

/// A command that the device says waited longer than this did not start at its launch.
const PROMPT_NS: u64 = 20_000_000;

/// No command is taken to last more turns than this.
const MAX_TURNS: u64 = 1 << 12;

/// Once a clock of no stated width has passed this, no command is taken to outlast its period. It is
/// 73 minutes of nanoseconds, which is over 32 bits of microseconds.
const WIDE_TICKS: u64 = 1 << 42;

/// What is known of one turn of a clock.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    /// It has at least this many ticks.
    pub(super) least: u64,
    /// How many it has, if that is stated or can be guessed.
    ticks: Option<u64>,
    is_stated: bool,
}

impl Turn {
    /// Returns `None` for a clock that never wraps, or whose turns are too brief to be told apart.
    pub(super) fn of(resolution: Resolution) -> Option<Self> {
        let turn = |least, ticks| Self {
            least,
            ticks,
            is_stated: resolution.valid_bits.is_some(),
        };
        let turn = match (resolution.valid_bits, resolution.hidden_period_ns) {
            (Some(bits), _) => (1_u64.checked_shl(bits.into())).map(|all| turn(all, Some(all)))?,
            (None, Some(ns)) => turn((ns as f64 / resolution.tick_ns) as u64, None),
            (None, None) if resolution.highest_tick >= WIDE_TICKS => return None,
            (None, None) => {
                let least = resolution.highest_tick.max(1 << NARROWEST_BITS);
                turn(least, Some(1 << resolution.bits_to_hold(0)))
            }
        };
        (turn.least as f64 * resolution.tick_ns > 4.0 * TOLERANCE_NS as f64).then_some(turn)
    }
}

/// A command that has ended.
#[derive(Clone, Copy)]
pub(super) struct Ended {
    /// Its queue, if that runs commands in order.
    pub(super) queue: Option<QueueId>,
    pub(super) launch_ns: u64,
    pub(super) seen_ns: u64,
    /// How long its timestamps say that it waited, if they do, and that it ran.
    pub(super) delay_ns: Option<u64>,
    pub(super) duration_ns: u64,
}

#[derive(Default)]
pub(super) struct Turns {
    /// For each bin of time and each queue, the earliest launch among the commands that were seen to
    /// end there.
    ends: BTreeMap<(u64, Option<QueueId>), u64>,
}

impl Turns {
    /// Takes each command as it ends, whether or not its timestamps can be true.
    pub(super) fn add(&mut self, queue: Option<QueueId>, launch_ns: u64, seen_ns: u64) {
        let key = (seen_ns / BIN_NS, queue);
        let earliest_ns = self.ends.entry(key).or_insert(launch_ns);
        *earliest_ns = launch_ns.min(*earliest_ns);
        if self.ends.len() > MAX_BINS {
            self.ends.pop_first();
        }
    }

    /// Returns the ticks that a command's timestamps lack, or `None` if nothing shows how many turns
    /// it took.
    pub(super) fn missed(&self, command: Ended, turn: Turn, tick_ns: f64) -> Option<u64> {
        let Ended {
            launch_ns,
            seen_ns,
            delay_ns,
            duration_ns,
            ..
        } = command;
        let in_ns = |ticks: u64| (ticks as f64 * tick_ns) as u64;
        let least_ns = in_ns(turn.least);
        let base_tolerance_ns = TOLERANCE_NS.min(least_ns / PERIOD_PARTS);
        let spare_since = |earliest_start_ns: u64| {
            let room_ns = seen_ns.saturating_sub(earliest_start_ns);
            (room_ns.saturating_add(room_ns / TOLERANCE_PARTS)).saturating_sub(duration_ns)
        };
        let spare_ns = spare_since(launch_ns.saturating_add(delay_ns.unwrap_or(0)));
        if spare_ns < least_ns {
            return Some(0);
        }
        let behind_ns = self.predecessors_end(command).unwrap_or(0);
        let spare_ns = spare_ns.min(spare_since(behind_ns.saturating_sub(base_tolerance_ns)));
        if spare_ns < least_ns {
            return Some(0);
        }
        let is_near_a_cause = |&missed: &u64| {
            let length_ns = duration_ns.saturating_add(in_ns(missed));
            let tolerance_ns = base_tolerance_ns + length_ns / TOLERANCE_PARTS;
            let start_ns = seen_ns.saturating_sub(length_ns);
            let is_prompt = delay_ns.is_none_or(|delay_ns| delay_ns <= PROMPT_NS);
            let (from_ns, to_ns) = (
                start_ns.saturating_sub(tolerance_ns),
                start_ns.saturating_add(tolerance_ns),
            );
            is_prompt && start_ns.abs_diff(launch_ns) <= tolerance_ns
                || (self.earlier_ends(launch_ns, from_ns, to_ns).next()).is_some()
        };
        let ticks = turn.ticks.unwrap_or(0);
        let most = spare_ns.checked_div(in_ns(ticks)).unwrap_or(0);
        let candidates = (0..=most.min(MAX_TURNS)).map(|turns| turns.saturating_mul(ticks));
        let mut fitting = candidates.filter(is_near_a_cause);
        (fitting.next()).filter(|_| turn.is_stated || fitting.next().is_none())
    }

    /// The bin and the queue of each end, between two times, of a command that was launched by then.
    fn earlier_ends(
        &self,
        launch_ns: u64,
        from_ns: u64,
        to_ns: u64,
    ) -> impl DoubleEndedIterator<Item = (u64, Option<QueueId>)> {
        let ends = (self.ends).range((from_ns / BIN_NS, None)..(to_ns / BIN_NS + 1, None));
        ends.filter_map(move |(&key, &earliest_ns)| (earliest_ns <= launch_ns).then_some(key))
    }

    /// About when the command before this one in its queue was seen to end, if after its launch.
    fn predecessors_end(&self, command: Ended) -> Option<u64> {
        let own = command.queue?;
        let mut ends = self.earlier_ends(command.launch_ns, command.launch_ns, command.seen_ns);
        let (bin, _) = ends.rfind(|&(_, queue)| queue == Some(own))?;
        Some(bin * BIN_NS)
    }
}
