//! Which chunks of events stay, by their frames alone.
//!
//! The end of a run is the end of its work. A job may hang for longer than the limit before anyone
//! looks, and the samples and polls of that time must not push out the launches that led to it. So
//! the limit counts back from the last command, and of the quiet time since, only its own end stays.

use std::cmp::Reverse;

use gprec_format::{Frame, Kind};

use super::Limit;

/// The quiet time takes at most this part of a limit of bytes.
const QUIET_PARTS: u64 = 4;

/// A command reaches the file later than its call, so a shorter time with none is not quiet.
const LEAST_QUIET_NS: u64 = 2_000_000_000;

pub(super) struct Choice {
    /// All that ends before this time goes, and nothing else before the quiet time.
    pub(super) from_ns: u64,
    quiet_since_ns: u64,
    /// The same for what begins in the quiet time.
    quiet_from_ns: u64,
}

impl Choice {
    pub(super) fn new(events: &[&Frame], limit: Limit, now_ns: u64) -> Self {
        let commands = events.iter().filter(|frame| frame.kind == Kind::COMMANDS);
        let last_command_ns = commands.map(|frame| frame.end_ns).max().unwrap_or(now_ns);
        let is_quiet = now_ns.saturating_sub(last_command_ns) >= LEAST_QUIET_NS;
        let quiet_since_ns = if is_quiet { last_command_ns } else { u64::MAX };
        let (from_ns, quiet_from_ns) = match limit {
            Limit::Nanoseconds(ns) => (
                last_command_ns.min(now_ns).saturating_sub(ns),
                now_ns.saturating_sub(ns),
            ),
            Limit::Bytes(bytes) => {
                let (quiet, busy): (Vec<&Frame>, _) =
                    (events.iter()).partition(|frame| frame.start_ns > quiet_since_ns);
                let (quiet_from_ns, quiet_bytes) = latest(quiet, bytes / QUIET_PARTS);
                (latest(busy, bytes - quiet_bytes).0, quiet_from_ns)
            }
        };
        Self {
            from_ns,
            quiet_since_ns,
            quiet_from_ns,
        }
    }

    pub(super) fn keeps(&self, frame: &Frame) -> bool {
        let is_quiet = frame.start_ns > self.quiet_since_ns;
        frame.end_ns >= self.from_ns && (!is_quiet || frame.end_ns >= self.quiet_from_ns)
    }
}

/// Returns the earliest time from which the chunks fit in `room`, and at most what those take.
fn latest(mut frames: Vec<&Frame>, room: u64) -> (u64, u64) {
    frames.sort_by_key(|frame| Reverse(frame.end_ns));
    let mut taken = 0;
    for frame in frames {
        if taken + frame.bytes() > room {
            return (frame.end_ns + 1, taken);
        }
        taken += frame.bytes();
    }
    (0, taken)
}
