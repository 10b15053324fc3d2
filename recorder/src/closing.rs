//! What `gprec` says when the recording is over.

use std::path::Path;
use std::process::Command;

use gprec_collector::Summary;
use gprec_format::Status;

use crate::cli::Options;
use crate::{say, signals};

/// An anomaly's message can hold a kernel's name, which can be very long.
const MAX_WARNING_CHARS: usize = 400;

pub(crate) fn conclude(options: &Options, path: &Path, summary: Summary) {
    let Summary {
        status,
        commands_untimed,
        written,
    } = summary;
    // The report opens with the same warnings.
    if !(options.report && print_report(path)) {
        warn(&status, commands_untimed);
    }
    let path = path.display();
    match written {
        Err(error) => say!("warning: {path} is incomplete ({error}); what it holds can be read"),
        Ok(_) if options.quiet => {}
        Ok(bytes) => say!(
            "wrote {path}: {} calls, {} commands, {}. Next: ganalyze report {path}",
            status.calls_written,
            status.commands_written,
            size(bytes)
        ),
    }
}

fn warn(status: &Status, commands_untimed: u64) {
    let mut last = "";
    for anomaly in &status.anomalies {
        if std::mem::replace(&mut last, &anomaly.message) != anomaly.message {
            let printable = |letter: char| {
                if letter.is_control() {
                    '\u{fffd}'
                } else {
                    letter
                }
            };
            let message: String = anomaly
                .message
                .chars()
                .take(MAX_WARNING_CHARS)
                .map(printable)
                .collect();
            let label = if anomaly.kind == "nothing-recorded" {
                "nothing was recorded: "
            } else {
                ""
            };
            say!("warning: {label}{message}");
        }
    }
    if status.records_dropped != 0 {
        say!("warning: {} records were dropped", status.records_dropped);
    }
    if commands_untimed != 0 {
        say!(
            "warning: {commands_untimed} of {} commands are not timed",
            status.commands_written
        );
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// Runs the `ganalyze` that lies beside us, or else the one on the PATH.
fn print_report(path: &Path) -> bool {
    let beside = std::env::current_exe().map(|us| us.with_file_name("ganalyze"));
    let analyzer = beside
        .ok()
        .filter(|path| path.is_file())
        .unwrap_or_else(|| "ganalyze".into());
    let mut command = Command::new(analyzer);
    command
        .args(["report", "--"])
        .arg(path)
        .stdout(std::io::stderr());
    let status = signals::restore_in(&mut command).status();
    if let Err(error) = &status {
        say!("warning: --report cannot run ganalyze ({error}); install it beside gprec");
    }
    status.is_ok_and(|status| status.success())
}
