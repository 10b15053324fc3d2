//! The options that choose a part of a trace: a window of time, and kernels by name.

use anyhow::{Result, ensure};
use clap::Args;
use gprec_format::Frame;
use regex_lite::Regex;

use crate::names::Name;

#[derive(Args, Default)]
pub(crate) struct Selection {
    /// Leave out the kernels whose name does not match
    #[arg(long, value_name = "REGEX")]
    kernels: Option<Regex>,
    /// Begin at this time from the trace's start, such as 250ms, 1.5s or 2h10m
    #[arg(long, value_name = "T", value_parser = parse_time)]
    start: Option<u64>,
    /// Stop at this time from the trace's start
    #[arg(long, value_name = "T", value_parser = parse_time)]
    end: Option<u64>,
}

fn parse_time(text: &str) -> Result<u64> {
    let time = humantime::parse_duration(text)?;
    Ok(time.as_nanos().try_into().unwrap_or(u64::MAX))
}

impl Selection {
    pub(crate) fn window(&self) -> Result<Window> {
        let window = Window {
            start_ns: self.start.unwrap_or(Window::ALL.start_ns),
            end_ns: self.end.unwrap_or(Window::ALL.end_ns),
        };
        ensure!(
            window.start_ns < window.end_ns,
            "--end must be later than --start; both count from the trace's start"
        );
        Ok(window)
    }

    pub(crate) fn names_kernels(&self) -> bool {
        self.kernels.is_some()
    }

    pub(crate) fn keeps_kernel(&self, name: &Name) -> bool {
        self.kernels.as_ref().is_none_or(|pattern| {
            pattern.is_match(name.text()) || name.mangled().is_some_and(|raw| pattern.is_match(raw))
        })
    }
}

/// The times from `start_ns` up to, but without, `end_ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Window {
    pub(crate) const ALL: Self = Self {
        start_ns: 0,
        end_ns: u64::MAX,
    };

    /// The same window on the clock of a trace that starts at `offset_ns`.
    pub(crate) fn seen_from(self, offset_ns: u64) -> Self {
        Self {
            start_ns: self.start_ns.saturating_sub(offset_ns),
            end_ns: self.end_ns.saturating_sub(offset_ns),
        }
    }

    #[inline]
    pub(crate) fn contains(self, time_ns: u64) -> bool {
        (self.start_ns..self.end_ns).contains(&time_ns)
    }

    /// The part of a span that lies inside, which is empty if its start is not before its end.
    #[inline]
    pub(crate) fn clip(self, start_ns: u64, end_ns: u64) -> (u64, u64) {
        (start_ns.max(self.start_ns), end_ns.min(self.end_ns))
    }

    #[inline]
    pub(crate) fn overlaps(self, start_ns: u64, end_ns: u64) -> bool {
        start_ns < self.end_ns && (start_ns >= self.start_ns || end_ns > self.start_ns)
    }

    pub(crate) fn touches(self, frame: &Frame) -> bool {
        frame.start_ns < self.end_ns && frame.end_ns >= self.start_ns
    }
}
