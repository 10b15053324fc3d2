//! End-to-end tests, a module for each topic. `docs/testing.md` maps the hazards to them.

mod amd_counters;
mod bad_input;
mod clocks;
mod command_line;
mod coverage;
mod cuda;
mod cupti;
mod endings;
mod files;
mod gaps;
mod golden;
mod installing;
mod level_zero_blocks;
mod level_zero_events;
mod level_zero_stalls;
mod level_zero_work;
mod loaders;
mod names;
mod processes;
mod queues;
mod reports;
mod third_party;
mod timeline;
mod transfers;
mod unchanged;
mod windows;
