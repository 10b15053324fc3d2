//! The time in which a trace could have recorded work. Any other time is unknown, and never idle.

use gprec_format::tables::{CaptureWindow, KEPT_FROM};
use gprec_format::{MAX_TIME_NS, ProcessId};
use rustc_hash::FxHashMap;

use super::Input;
use crate::base::Window;

/// Windows on one trace's own clock, in order and apart from one another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recorded(Vec<Window>);

impl FromIterator<Window> for Recorded {
    /// Takes the union.
    fn from_iter<Windows: IntoIterator<Item = Window>>(windows: Windows) -> Self {
        let mut windows = Vec::from_iter(windows);
        windows.retain(|window| window.start_ns < window.end_ns);
        windows.sort_unstable_by_key(|window| window.start_ns);
        windows.dedup_by(|later, first| {
            let touches = later.start_ns <= first.end_ns;
            if touches {
                first.end_ns = first.end_ns.max(later.end_ns);
            }
            touches
        });
        Self(windows)
    }
}

impl Recorded {
    pub fn windows(&self) -> &[Window] {
        &self.0
    }

    /// Returns the recorded parts of `window`.
    pub fn parts(&self, window: Window) -> impl Iterator<Item = Window> {
        let first = (self.0).partition_point(|on| on.end_ns <= window.start_ns);
        let parts = self.0[first..].iter().map(move |on| {
            let (start_ns, end_ns) = window.clip(on.start_ns, on.end_ns);
            Window { start_ns, end_ns }
        });
        parts.take_while(|part| part.start_ns < part.end_ns)
    }

    /// Returns how much of `window` was recorded.
    pub fn length_ns(&self, window: Window) -> u64 {
        let parts = self.parts(window);
        parts.map(|part| part.end_ns - part.start_ns).sum()
    }

    /// Whether recording was on without a break from `start_ns` to `end_ns`.
    pub fn covers(&self, start_ns: u64, end_ns: u64) -> bool {
        let begun = &self.0[..self.0.partition_point(|on| on.start_ns <= start_ns)];
        begun.last().is_some_and(|on| end_ns <= on.end_ns)
    }
}

/// The windows of each imported process that has several.
pub(super) type Captures = FxHashMap<ProcessId, Vec<Window>>;

impl Input<'_> {
    fn captures(&self) -> &Captures {
        self.captures.get_or_init(|| {
            let mut captures = Captures::default();
            for (process, CaptureWindow { start_ns, end_ns }) in self.rows(Window::ALL) {
                let own = captures.entry(process.unwrap_or_default()).or_default();
                own.push(Window { start_ns, end_ns });
            }
            captures
        })
    }

    /// Returns the time from which `gprec --keep` has kept the run, if it has let any of it go.
    pub fn kept_from_ns(&self) -> Option<u64> {
        let time_ns: u64 = self.property(KEPT_FROM)?.parse().ok()?;
        Some(time_ns.min(MAX_TIME_NS))
    }

    /// Whether the trace has every launch since the program began.
    pub fn is_from_the_start(&self) -> bool {
        self.kept_from_ns().is_none()
            && self.property("imported_from").is_none()
            && (self.status.as_ref()).is_some_and(|status| status.windows.is_none())
    }

    /// Returns the time in which the commands of any of `processes` were being timed.
    pub fn recorded(&self, processes: impl IntoIterator<Item = ProcessId>) -> Recorded {
        let observed = self.observed(processes);
        let Some(windows) = &self.timed_windows else {
            return observed;
        };
        let parts = windows.iter().flat_map(|on| {
            observed.parts(Window {
                start_ns: on.start_ns,
                end_ns: on.end_ns.unwrap_or(u64::MAX),
            })
        });
        parts.collect()
    }

    /// Returns the time of which the trace has the calls and launches of any of `processes`.
    pub fn observed(&self, processes: impl IntoIterator<Item = ProcessId>) -> Recorded {
        let kept = Window {
            start_ns: self.kept_from_ns().unwrap_or(0),
            ..Window::ALL
        };
        self.switched_on(processes).parts(kept).collect()
    }

    /// `gprec` stores the windows in which it was on. An import knows of a process only in the other
    /// tool's captures of it, which are listed if there are several.
    fn switched_on(&self, processes: impl IntoIterator<Item = ProcessId>) -> Recorded {
        let window = |start_ns, end_ns: Option<u64>| Window {
            start_ns,
            end_ns: end_ns.unwrap_or(u64::MAX),
        };
        let status = self.status.as_ref();
        if let Some(windows) = status.and_then(|status| status.windows.as_ref()) {
            return (windows.iter().map(|on| window(on.start_ns, on.end_ns))).collect();
        }
        let captures = self.property("imported_from").and_then(|_| {
            let mut windows = Vec::new();
            for process in processes {
                let entry = self.directory.processes.get(&process)?;
                match self.captures().get(&process) {
                    Some(captures) => windows.extend(captures),
                    None => windows.push(window(entry.start_ns, entry.end_ns)),
                }
            }
            Some(Recorded::from_iter(windows))
        });
        let captures = captures.filter(|captures| !captures.0.is_empty());
        captures.unwrap_or_else(|| Recorded(vec![Window::ALL]))
    }
}
