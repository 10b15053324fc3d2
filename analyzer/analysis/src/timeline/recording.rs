//! What the way in which a trace was recorded means for its timeline.

use gprec_format::Kind;

use crate::base::Window;
use crate::input::Input;

pub(super) struct Recording {
    /// When recording was on, in order.
    pub windows: Vec<Window>,
    /// What recording took from the program's threads, for each command.
    pub command_ns: u64,
}

impl Recording {
    pub(super) fn of(input: &Input) -> Self {
        let status = input.status.as_ref();
        let windows = status
            .and_then(|status| status.windows.as_ref())
            .map(|windows| {
                let windows = windows.iter().map(|window| Window {
                    start_ns: window.start_ns,
                    end_ns: window.end_ns.unwrap_or(u64::MAX),
                });
                let mut windows: Vec<_> = windows.collect();
                windows.sort_by_key(|window| window.start_ns);
                windows.dedup_by(|later, first| later.start_ns < first.end_ns);
                windows
            });
        let command_ns =
            status.and_then(|status| status.overhead_ns?.checked_div(status.commands_written));
        Self {
            windows: windows.unwrap_or(vec![Window::ALL]),
            command_ns: command_ns.unwrap_or(0),
        }
    }

    /// Returns how much of `window` was recorded.
    pub(super) fn length_ns(&self, window: Window) -> u64 {
        let parts = self.windows.iter();
        let parts = parts.map(|recorded| window.clip(recorded.start_ns, recorded.end_ns));
        parts.map(|(start, end)| end.saturating_sub(start)).sum()
    }

    pub(super) fn has_start(&self) -> bool {
        self.windows
            .first()
            .is_some_and(|first| first.start_ns == 0)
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
