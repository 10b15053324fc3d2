//! What the way in which a trace was recorded means for its timeline.

use gprec_format::{Kind, ProcessId};

use super::Phase;
use crate::base::Window;
use crate::input::{Input, Recorded};

pub(super) struct Recording {
    pub phase: Phase,
    /// When recording was on, within the time that is judged.
    pub on: Recorded,
    /// The least window that holds all the time that is judged.
    pub hull: Window,
    /// Whether it was on from the program's start, so that a kernel's first launch is the first.
    pub has_start: bool,
    /// What recording took from the program's threads, for each command.
    pub command_ns: u64,
}

impl Recording {
    /// Returns `None` if no time is judged.
    pub(super) fn of(
        input: &Input,
        processes: &[ProcessId],
        phase: Phase,
        judged: &Recorded,
    ) -> Option<Self> {
        let hull = judged.windows().iter().copied().reduce(Window::hull)?;
        let recorded = input.recorded(processes.iter().copied());
        let on = judged
            .windows()
            .iter()
            .flat_map(|&window| recorded.parts(window));
        let status = input.status.as_ref();
        let is_from_the_start = recorded
            .windows()
            .first()
            .is_some_and(|on| on.start_ns == 0);
        let command_ns =
            status.and_then(|status| status.overhead_ns?.checked_div(status.commands_written));
        Some(Self {
            phase,
            on: on.collect(),
            hull,
            // A program turns these profilers on when it likes, and mostly after warming up.
            has_start: match input.property("imported_from") {
                Some("kineto" | "nsys" | "jax") => false,
                Some(_) => is_from_the_start || status.is_none_or(|own| own.windows.is_none()),
                None => is_from_the_start,
            },
            command_ns: command_ns.unwrap_or(0),
        })
    }
}

/// Returns the part of `window` for which every record has been written, on the trace's own clock.
pub(super) fn settled(input: &Input, window: Window) -> Option<Window> {
    let mut end_ns = input.wall_ns()?.saturating_add(1);
    if input.trace.is_live() {
        let unwritten = input
            .status
            .iter()
            .flat_map(|status| &status.commands_in_flight);
        let last_call = input.frames(Kind::CALLS).map(|frame| frame.end_ns).max();
        let limits = unwritten.map(|entry| entry.launch_ns).chain(last_call);
        end_ns = limits.fold(end_ns, u64::min);
    }
    let (start_ns, end_ns) = input.own(window).clip(0, end_ns);
    (start_ns < end_ns).then_some(Window { start_ns, end_ns })
}
