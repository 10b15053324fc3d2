//! Reads gprec traces, and returns each analysis of them as plain data.
//!
//! An analysis takes [`input::Inputs`] and a [`base::Selection`], and returns one typed result,
//! from which `ganalyze` makes text, JSON, SQL tables and the page. This crate knows no command
//! line and prints nothing: a warning is a part of a result. `docs/architecture.md` has the map.

#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod base;
pub mod binary;
pub mod input;

pub mod blocks;
pub mod collectives;
pub mod contents;
pub mod counters;
pub mod diff;
pub mod memory;
pub mod metrics;
pub mod stacks;
pub mod stalls;
pub mod steps;
pub mod stops;
pub mod summary;
pub mod timeline;
pub mod tracks;
