//! One rank's kernels take longer than the others', which then wait for it.

use gprec_analysis::base::units::{count, duration};
use gprec_analysis::summary::Summary;

use super::words::{NAME_COLUMNS, list, short};
use super::{Finding, least_saving_ns};

/// The slowest rank must be this far above the mean. Equal work varies by less.
const MIN_RATIO: f64 = 1.1;

const NAMED: usize = 3;

const ADVICE: &str = "Divide the work by its cost, and not by its count, so that every rank gets \
    an equal share. If that rank has no more work than the others, look at its device: another \
    program on it, or a throttled clock.";

pub(super) fn find(summary: &Summary) -> Option<Finding> {
    let imbalance = &summary.imbalance;
    let spread = imbalance.overall?;
    let saving_ns = u64::try_from(spread.excess_ns()).ok()?;

    let stands_out = spread.max_ns as f64 > MIN_RATIO * spread.mean_ns as f64;
    if !stands_out || saving_ns < least_saving_ns(0, summary.covered_ns()) {
        return None;
    }
    let slowest = (imbalance.ranks.iter()).find(|rank| rank.rank == spread.slowest_rank)?;
    let host = (slowest.host.as_ref()).map(|host| format!(", on {},", short(host)));
    let kernels = imbalance.kernels.iter().filter(|kernel| {
        !kernel.is_collective
            && kernel.spread.slowest_rank == slowest.rank
            && kernel.spread.excess_ns() * 20 >= spread.excess_ns()
    });
    let kernels = kernels.take(NAMED).map(|kernel| {
        let excess = duration(kernel.spread.excess_ns());
        format!("{} ({excess})", kernel.name.short(NAME_COLUMNS))
    });
    let kernels = Some(list(kernels.collect())).filter(|names| !names.is_empty());
    let kernels = kernels.map(|names| format!(" Most of the excess is in {names}."));
    Some(Finding {
        id: "rank-imbalance",
        title: "Ranks have unequal work".into(),
        evidence: format!(
            "The kernels of rank {}{} took {}, where the mean of {} ranks is {} and the least {}.{}",
            slowest.rank,
            host.unwrap_or_default(),
            duration(spread.max_ns),
            count(imbalance.ranks.len() as u64),
            duration(spread.mean_ns),
            duration(spread.min_ns),
            kernels.unwrap_or_default(),
        ),
        advice: ADVICE.into(),
        saving_ns: Some(saving_ns),
    })
}
