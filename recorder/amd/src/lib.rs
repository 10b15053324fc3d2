//! Turns the entries of `--counters` into the events that AMD's OpenCL driver counts, or says why
//! a GPU cannot count them.
//!
//! No OpenCL call reports the limits, and one of the driver's two back ends drops what is over
//! them without a word, so they are kept here.

mod names;
mod plan;
mod units;

pub use plan::{Event, Measure, Plan};

/// The entry that stands for a useful set, of as many counters as the GPU has.
const DEFAULT: &str = "default";

/// A GPU, as the driver describes it.
#[derive(Clone, Copy)]
pub struct Chip<'a> {
    /// 9 for gfx90a.
    pub generation: u32,
    /// Such as `gfx90a`, or `gfx90a:xnack-`.
    pub name: &'a str,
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
    // This one has every name, so its refusal is the one that says most.
    let [_, _, _, gfx942, ..] = plans;
    gfx942.map(drop)
}

/// The lines of `--counters list`.
pub fn describe() -> Vec<String> {
    [names::describe(), vec![String::new()], units::describe()].concat()
}
