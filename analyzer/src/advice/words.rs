//! What the rules' sentences share.

use gprec_analysis::base::{ellipsize, printable};
use gprec_format::Api;

/// How wide a name from the trace may be in a sentence.
pub(super) const NAME_COLUMNS: usize = 60;

/// One sentence, in the terms of each API.
pub(super) struct Terms {
    pub opencl: &'static str,
    pub level_zero: &'static str,
    pub cuda: &'static str,
    pub hip: &'static str,
}

impl Terms {
    /// Returns the advice that holds everywhere, and then how to follow it in this API.
    pub(super) fn advice(&self, general: &str, api: Api) -> String {
        let particular = match api {
            Api::OpenCl => self.opencl,
            Api::LevelZero => self.level_zero,
            Api::Cuda => self.cuda,
            Api::Hip => self.hip,
            Api::Other => return general.into(),
        };
        format!("{general} {particular}")
    }
}

pub(super) fn short(name: &str) -> String {
    ellipsize(&printable(name), NAME_COLUMNS)
}

/// Joins items as in `a, b and c`.
pub(super) fn list(mut items: Vec<String>) -> String {
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

pub(super) fn percent(share: f64) -> String {
    let decimals = usize::from(share < 0.0995);
    format!("{:.decimals$}%", 100.0 * share)
}

/// Writes a time from the trace's start, as `--start` takes it.
pub(super) fn moment(time_ns: u64) -> String {
    format!("{:.4}s", time_ns as f64 / 1e9)
}

/// Writes a source line as in `solver.cu:31`.
pub(super) fn line(file: &str, line: u32) -> String {
    format!("{}:{line}", short(file.rsplit('/').next().unwrap_or(file)))
}
