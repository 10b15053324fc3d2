//! Turns gprec traces into tables and timelines.
//!
//! The analyses are in the crate `gprec-analysis`, and this one presents their results. Each module
//! here imports only those that follow it: `cli`, `out`, `views`, `advice`, `doc` and `console`.
//! `docs/architecture.md` has the map.

mod advice;
mod cli;
mod console;
mod doc;
mod out;
mod views;

use std::process::ExitCode;

use clap::Parser;

/// glibc would hand each decoded chunk's memory back to the kernel, and fault it in for the next.
fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    for parameter in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: the call takes two integers, and no other thread exists yet.
        unsafe { libc::mallopt(parameter, 16 << 20) };
    }
}

fn main() -> ExitCode {
    keep_freed_memory();
    let outcome = cli::run(cli::Command::parse());
    console::hide_progress();
    outcome.unwrap_or_else(|error| {
        console::say(format_args!("{error:#}"));
        ExitCode::from(console::BAD_INPUT)
    })
}
