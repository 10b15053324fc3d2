//! Turns the entries of `--counters` into the events that AMD's OpenCL driver counts, or says why
//! a GPU cannot count them.
//!
//! No OpenCL call reports the limits, and the driver silently counts something else when some of
//! them are passed, so they are kept here.

mod names;
mod plan;
mod topology;
mod units;

pub use plan::{Event, Measure, Plan};
pub use topology::chiplets;

/// The entry that stands for a useful set, of as many counters as the GPU has.
const DEFAULT: &str = "default";

/// The advice for a GPU or a counter that OpenCL cannot reach.
pub const USE_ROCPROF: &str =
    "run `rocprofv3 --pmc NAMES --output-format csv` and `ganalyze import`";

/// Unless this variable is 0, aqlprofile leaves the reading of the registers out of its stop packet
/// and expects a separate read packet. ROCm's OpenCL never sends one, so every counter reads 0.
pub const READ_API_VARIABLE: &str = "AQLPROFILE_READ_API";

/// Unless this variable is 0 or unset, the driver submits commands on the thread that enqueues
/// them. An End command then blocks that thread until the kernel has ended, which is for ever if
/// the kernel waits for a user event.
pub const DIRECT_DISPATCH_VARIABLE: &str = "AMD_DIRECT_DISPATCH";

/// What a program's environment must hold for its counters to be read.
pub const ENVIRONMENT: [(&str, &str); 2] =
    [(READ_API_VARIABLE, "0"), (DIRECT_DISPATCH_VARIABLE, "0")];

/// A GPU, as the driver describes it.
#[derive(Clone, Copy)]
pub struct Chip<'a> {
    /// The major version of the instruction set: 9 for gfx90a.
    pub generation: u32,
    /// The instruction set's name, such as `gfx90a` or `gfx90a:xnack-`.
    pub name: &'a str,
    /// The result of [`chiplets`].
    pub chiplets: Option<u32>,
}

/// Refuses AMD's entries if no GPU could count them. Other entries may be another vendor's.
pub fn check(entries: &[String]) -> Result<(), String> {
    let is_amds = |entry: &&String| {
        entry.starts_with(|first: char| first.is_ascii_digit() || ":-".contains(first))
            || names::find(entry).is_some()
    };
    let entries: Vec<String> = entries.iter().filter(is_amds).cloned().collect();
    let plans = names::CHIPS.map(|chip| Plan::new(&entries, chip));
    if plans.iter().any(Result::is_ok) {
        return Ok(());
    }
    // This chip has every name, so its refusal is the one that says most.
    let [_, _, _, gfx942, ..] = plans;
    gfx942.map(drop)
}

/// Returns the lines of `--counters list`.
pub fn describe() -> Vec<String> {
    [names::describe(), vec![String::new()], units::describe()].concat()
}
