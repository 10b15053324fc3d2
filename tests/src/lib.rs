//! The harness of the end-to-end tests: it builds small programs, runs them on a chosen runtime
//! with or without `gprec`, and reads what `ganalyze` makes of the trace.
//!
//! Whatever goes wrong here is a failed test, so everything panics, with the evidence.

mod api;
mod c;
pub mod cuda;
pub mod inside;
mod job;
mod outcome;
pub mod paths;
mod perfetto;
mod report;
mod running;
mod runtime;
pub mod stacks;
mod trace;

pub use api::Api;
pub use c::{C, level_zero_program, opencl_program};
pub use job::{Job, ganalyze, gprec};
pub use outcome::{Outcome, Recording};
pub use perfetto::Timeline;
pub use report::{Finding, Report};
pub use running::{Running, eventually};
pub use runtime::Runtime;
pub use trace::{Call, Command, Trace};

/// Asserts that a text contains each of the phrases, in any case.
#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    // Where a line wraps depends on the figures before it.
    let flatten = |text: &str| {
        Vec::from_iter(text.split_whitespace())
            .join(" ")
            .to_lowercase()
    };
    let flat = flatten(text);
    for phrase in phrases {
        assert!(flat.contains(&flatten(phrase)), "no {phrase:?} in:\n{text}");
    }
}
