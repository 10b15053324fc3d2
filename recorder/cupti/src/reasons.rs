//! Which of the sampler's counters are stall reasons.

const PREFIX: &str = "smsp__pcsamp_warps_issue_stalled_";

/// Marks the part of a reason's samples in which no other warp issued either.
const SUBSET: &str = "_not_issued";

/// The reasons among CUPTI's counters, by its index. Each sample has exactly one of them.
pub(crate) fn of<'a>(counters: impl Iterator<Item = (u32, &'a str)>) -> Vec<(u32, String)> {
    let mut reasons: Vec<_> = counters
        .filter_map(|(index, name)| Some((index, name.strip_prefix(PREFIX)?.to_owned())))
        .filter(|(_, name)| !name.ends_with(SUBSET))
        .collect();
    reasons.sort();
    reasons
}
