//! A view takes the typed result of an analysis, and returns a `Document`. It reads no trace.

#[cfg(feature = "frames")]
pub(crate) mod answer;
pub(crate) mod blocks;
pub(crate) mod check;
pub(crate) mod counters;
pub(crate) mod diff;
mod exit;
pub(crate) mod info;
pub(crate) mod log;
pub(crate) mod memory;
pub(crate) mod report;
pub(crate) mod stacks;
pub(crate) mod stalls;
pub(crate) mod steps;
