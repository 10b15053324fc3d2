//! The commands, a file each. A command opens the traces, calls an analysis, and prints a view of
//! it.

mod blocks;
mod check;
mod counters;
mod diff;
mod export;
mod foreign;
mod import;
mod info;
mod log;
mod memory;
mod options;
mod query;
mod report;
mod stacks;
mod stalls;
mod steps;
mod view;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use crate::out::destination::Output;

const FAULT_FOUND: u8 = 1;

/// Turns gprec traces into tables and timelines.
#[derive(Parser)]
#[command(
    name = "ganalyze",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  gprec -- ./app                  record trace.gpt
  ganalyze report                 see where the time went
  ganalyze view                   see it in a browser
  ganalyze log | less             see every call
  ganalyze export --to perfetto -o trace.pftrace
  ganalyze report rank0.json.gz   read a file of PyTorch, nsys, rocprofv3, JAX, unitrace or cliloader

Exit status: 0; 1 when `check` or `diff --fail-above` finds a fault; 2 for bad usage or input."
)]
pub(crate) enum Command {
    /// The verdict, health, time per device, hot kernels, hot API functions, transfers, and what to fix
    Report(report::Report),
    /// Each step of each rank, and where its time went
    Steps(steps::Steps),
    /// Device time and idle time by source line, by operator, and as a call tree
    Stacks(stacks::Stacks),
    /// Device memory over time, its peak, and the lines that held it then
    Memory(memory::Memory),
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
    /// Write a timeline for Perfetto, stacks for flame graphs, or tables as Parquet, Arrow or CSV
    Export(export::Export),
    /// Keep another tool's files as a trace, which is smaller and quicker to read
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

pub(crate) fn run(command: Command) -> Result<ExitCode> {
    let mut passes = true;
    match command {
        Command::Report(report) => report.run()?,
        Command::Steps(steps) => steps.run()?,
        Command::Stacks(stacks) => stacks.run()?,
        Command::Memory(memory) => memory.run()?,
        Command::View(view) => view.run()?,
        Command::Log(log) => log.run()?,
        Command::Blocks(blocks) => blocks.run()?,
        Command::Stalls(stalls) => stalls.run()?,
        Command::Counters(counters) => counters.run()?,
        Command::Query(query) => query.run()?,
        Command::Export(export) => export.run()?,
        Command::Import(import) => import.run()?,
        Command::Info(info) => info.run()?,
        Command::Diff(diff) => passes = diff.run()?,
        Command::Check(check) => passes = check.run()?,
        Command::Completions { shell } => {
            // clap_complete panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "ganalyze", &mut script);
            Output::stdout().write(|out| Ok(out.write_all(&script)?))?;
        }
    }
    Ok(ExitCode::from(if passes { 0 } else { FAULT_FOUND }))
}
