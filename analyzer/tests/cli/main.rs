//! Runs `ganalyze` on traces that are written here, so that every figure is known beforehand.

mod bad_input;
mod blocks;
#[cfg(feature = "frames")]
mod data;
mod diff;
mod findings;
mod fixture;
mod health;
mod html;
mod importing;
mod kineto;
mod log;
mod names;
#[cfg(feature = "perfetto")]
mod perfetto;
mod ranges;
mod ranks;
mod report;
mod rocprofv3;
mod stalls;
