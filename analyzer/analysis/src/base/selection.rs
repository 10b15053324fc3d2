//! The part of the traces that an analysis looks at: a window of time, and kernels by name.

use std::ops::Range;

use gprec_format::{CommandKind, Frame};
use regex_lite::Regex;

use super::Name;

#[derive(Clone)]
pub struct Selection {
    /// The window, on the common time base.
    pub window: Window,
    /// A kernel is left out unless its name or its symbol matches this.
    pub kernels: Option<Regex>,
    /// The numbers of the steps that the window was made to hold, if it was.
    pub steps: Option<Range<u64>>,
    /// The ranges whose names match this are the steps.
    pub step_range: Option<Regex>,
}

impl Selection {
    pub const ALL: Self = Self {
        window: Window::ALL,
        kernels: None,
        steps: None,
        step_range: None,
    };

    pub fn names_kernels(&self) -> bool {
        self.kernels.is_some()
    }

    /// Whether a command is kept. Only kernels are chosen by their names.
    pub fn keeps(&self, kind: CommandKind, name: &Name) -> bool {
        kind != CommandKind::Kernel || self.keeps_kernel(name)
    }

    pub fn keeps_kernel(&self, name: &Name) -> bool {
        self.kernels.as_ref().is_none_or(|pattern| {
            pattern.is_match(name.text()) || name.mangled().is_some_and(|raw| pattern.is_match(raw))
        })
    }
}

/// The times from `start_ns` up to, but without, `end_ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Window {
    pub const ALL: Self = Self {
        start_ns: 0,
        end_ns: u64::MAX,
    };

    #[inline]
    pub fn contains(self, time_ns: u64) -> bool {
        (self.start_ns..self.end_ns).contains(&time_ns)
    }

    /// Returns the part of a span that lies inside, which is empty if its start is not before its
    /// end.
    #[inline]
    pub fn clip(self, start_ns: u64, end_ns: u64) -> (u64, u64) {
        (start_ns.max(self.start_ns), end_ns.min(self.end_ns))
    }

    /// Returns the part that lies in `other` too. If there is none, it has no length.
    pub fn within(self, other: Self) -> Self {
        let (start_ns, end_ns) = other.clip(self.start_ns, self.end_ns);
        Self {
            start_ns,
            end_ns: end_ns.max(start_ns),
        }
    }

    /// Returns the least window that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self {
            start_ns: self.start_ns.min(other.start_ns),
            end_ns: self.end_ns.max(other.end_ns),
        }
    }

    #[inline]
    pub fn overlaps(self, start_ns: u64, end_ns: u64) -> bool {
        start_ns < self.end_ns && (start_ns >= self.start_ns || end_ns > self.start_ns)
    }

    pub fn touches(self, frame: &Frame) -> bool {
        frame.start_ns < self.end_ns && frame.end_ns >= self.start_ns
    }
}
