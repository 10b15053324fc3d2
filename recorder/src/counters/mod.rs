//! `gprec --counters`: the list of what there is, and what can be refused before the program runs.

mod amd;
mod nvidia;

use std::io::Write;

use anyhow::{Result, anyhow, ensure};

use crate::cli::Options;

pub(crate) fn wants_list(options: &Options) -> bool {
    options.counters == ["list"]
}

pub(crate) fn list() {
    let sections = [
        ("AMD GPUs, in OpenCL programs", amd::describe()),
        ("NVIDIA GPUs, in CUDA programs", nvidia::describe()),
    ];
    let sections = sections.map(|(title, lines)| {
        let indented = lines.iter().map(|line| format!("  {line}"));
        let lines = indented.map(|line| format!("{}\n", line.trim_end()));
        format!("{title}\n{}", lines.collect::<String>())
    });
    // A reader that leaves early, as `head` does, is no error.
    let _ = std::io::stdout().write_all(sections.join("\n").as_bytes());
}

/// Only the agent learns which GPU the program uses, so it has the last word.
pub(crate) fn check(options: &Options) -> Result<()> {
    ensure!(
        !options.command.is_empty(),
        "there is no program to record; try `gprec --counters LIST -- PROGRAM`"
    );
    ensure!(
        !options.counters.iter().any(String::is_empty),
        "--counters has an empty entry; give names with one comma between them"
    );
    gprec_amd::check(&options.counters)
        .map_err(|cause| anyhow!("--counters: {cause}. See `gprec --counters list`"))
}
