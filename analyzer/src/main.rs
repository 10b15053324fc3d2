//! Turns gprec traces into tables and timelines.
//!
//! Each command is a module. It reads through `input`, and returns a `table::Document`, which
//! `render` prints in any format.

mod binary;
mod blocks;
mod check;
mod console;
mod counters;
#[cfg(feature = "frames")]
mod data;
mod diff;
mod export;
mod findings;
mod histogram;
mod html;
mod import;
mod info;
mod input;
mod log;
mod marks;
mod names;
mod output;
mod query;
mod render;
mod report;
mod selection;
mod stalls;
mod table;
mod view;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use output::Output;

const FAULT_FOUND: u8 = 1;
const BAD_INPUT: u8 = 2;

/// Turns gprec traces into tables and timelines.
#[derive(Parser)]
#[command(
    name = "ganalyze",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  gprec -- ./app                  record trace.gpt
  ganalyze report trace.gpt       see where the time went
  ganalyze view trace.gpt         see it in a browser
  ganalyze log trace.gpt | less   see every call
  ganalyze export trace.gpt --to perfetto -o trace.pftrace

Exit status: 0; 1 when `check` or `diff --fail-above` finds a fault; 2 for bad usage or input."
)]
enum Command {
    /// Health, time per device, hot kernels, hot API functions, transfers, and what to fix
    Report(report::Report),
    /// Show the report, and the timeline, in a browser
    View(view::View),
    /// Every call, or every command, in time order
    Log(log::Log),
    /// How often each basic block ran, with annotated source
    Blocks(blocks::Blocks),
    /// Why threads waited, by kernel, source line and instruction
    Stalls(stalls::Stalls),
    /// Hardware counters per kernel
    Counters(counters::Counters),
    /// What got slower or faster between two runs
    Diff(diff::Diff),
    /// Answer a question in SQL
    Query(query::Query),
    /// Write a timeline for Perfetto, or tables as Parquet, Arrow or CSV
    Export(export::Export),
    /// Make a trace from another tool's files
    Import(import::Import),
    /// What a trace holds
    Info(info::Info),
    /// Whether a trace is whole
    Check(check::Check),
    /// Print the script that completes ganalyze's arguments in a shell
    #[command(after_help = "\
Example:
  ganalyze completions bash > ~/.local/share/bash-completion/completions/ganalyze")]
    Completions { shell: Shell },
}

/// glibc would hand each decoded chunk's memory back to the kernel, and fault it in for the next.
fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    for parameter in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: the call takes two integers, and no other thread exists yet.
        unsafe { libc::mallopt(parameter, 16 << 20) };
    }
}

/// The error of a command that this build leaves out.
#[cfg(not(all(feature = "frames", feature = "perfetto")))]
fn built_without(feature: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "this ganalyze was built without the feature `{feature}`; \
         `cargo build --release` or `make install` in gprec's source gives one with it"
    )
}

fn main() -> ExitCode {
    keep_freed_memory();
    run(Command::parse()).unwrap_or_else(|error| {
        console::say(format_args!("{error:#}"));
        ExitCode::from(BAD_INPUT)
    })
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Report(report) => report.run()?,
        Command::View(view) => view.run()?,
        Command::Log(log) => log.run()?,
        Command::Blocks(blocks) => blocks.run()?,
        Command::Stalls(stalls) => stalls.run()?,
        Command::Counters(counters) => counters.run()?,
        Command::Query(query) => query.run()?,
        Command::Export(export) => export.run()?,
        Command::Import(import) => import.run()?,
        Command::Info(info) => info.run()?,
        Command::Diff(diff) => {
            if !diff.run()? {
                return Ok(ExitCode::from(FAULT_FOUND));
            }
        }
        Command::Check(check) => {
            if !check.run()? {
                return Ok(ExitCode::from(FAULT_FOUND));
            }
        }
        Command::Completions { shell } => {
            // clap_complete panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "ganalyze", &mut script);
            Output::stdout().write(|out| Ok(out.write_all(&script)?))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
