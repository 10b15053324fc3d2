//! The data of the chart of steps.
//!
//! If there is no room for every step, a process keeps the slowest of each run of consecutive ones.
//! So each bar is a real step, and no slow step hides in a mean.

use gprec_analysis::steps::{Account, Run, Step};
use gprec_analysis::summary::Summary;
use serde_json::{Value, json};

use super::cast::{self, Cast};
use super::pack::{self, differences};
use super::tile::key;

const ROOM_BYTES: usize = 260_000;

/// No more steps than this would fit, and a process keeps at least so many before any is left out.
const MAX_STEPS: usize = 100_000;
const MIN_STEPS_OF_EACH: usize = 8;

/// The processes that the verdict is about keep up to so many steps, however many others there are.
const STEPS_OF_THE_NOTABLE: usize = 1000;

/// `ganalyze view` gives up to so many steps of one process.
const MAX_SERVED_STEPS: usize = 250_000;

/// Returns the step with the median length, with which the page compares the others.
pub(super) fn usual(run: &Run) -> Option<&Step> {
    let is_steady = |step: &&Step| !matches!(run.remark(step), Some("warm-up" | "untimed"));
    let mut steps = Vec::from_iter(run.steps.iter().filter(is_steady));
    if steps.is_empty() {
        steps.extend(&run.steps);
    }
    let middle = steps.len().checked_sub(1)? / 2;
    Some(
        steps
            .select_nth_unstable_by_key(middle, |step| step.duration_ns)
            .1,
    )
}

/// Returns the processes that have steps, each with its owner's place, the most notable first.
fn runs<'a>(cast: &'a Cast, summary: &'a Summary) -> Vec<(usize, &'a Run)> {
    let all = cast.job(summary).map_or(&[][..], |job| &job.runs);
    let of_owner = |&place: &usize| {
        let is_own =
            move |run: &&Run| !run.steps.is_empty() && cast::runs(&cast.owners[place], run);
        all.iter().filter(is_own).map(move |run| (place, run))
    };
    cast.by_interest.iter().flat_map(of_owner).collect()
}

pub(super) fn chart(cast: &Cast, summary: &Summary) -> Option<String> {
    if cast.job(summary).is_none() {
        return Some(pack::pack(&json!({ "runs": [], "tooMany": true })));
    }
    let runs = Some(runs(cast, summary)).filter(|runs| !runs.is_empty())?;
    let all: usize = runs.iter().map(|(_, run)| run.steps.len()).sum();
    pack::fit(ROOM_BYTES, |thinning| {
        let steps = all.min(MAX_STEPS) / thinning;
        let (kept, each) = match steps == all {
            true => (runs.len(), all),
            false => {
                let kept = (steps / MIN_STEPS_OF_EACH).clamp(1, runs.len());
                (kept, (steps / kept).max(1))
            }
        };
        let shown = runs[..kept]
            .iter()
            .enumerate()
            .map(|(index, &(place, run))| {
                let least = if index < cast.notable {
                    STEPS_OF_THE_NOTABLE
                } else {
                    0
                };
                describe(cast, place, run, each.max(least))
            });
        json!({ "runs": Vec::from_iter(shown), "cut": runs.len() - kept })
    })
}

pub(super) fn of_one(cast: &Cast, summary: &Summary, index: usize) -> Option<Value> {
    let &(place, run) = runs(cast, summary).get(index)?;
    Some(describe(cast, place, run, MAX_SERVED_STEPS))
}

fn describe(cast: &Cast, place: usize, run: &Run, most: usize) -> Value {
    let stride = run.steps.len().div_ceil(most);
    let slowest = (run.steps.chunks(stride))
        .filter_map(|steps| steps.iter().max_by_key(|step| step.duration_ns));
    json!({
        "owner": key(cast.owners[place].id),
        "order": place,
        "name": cast::name(run.rank, run.pid),
        "first": run.steps[0].number,
        "count": run.steps.len(),
        "stride": stride,
        "usual": columns(run, &Vec::from_iter(usual(run))),
        "steps": columns(run, &Vec::from_iter(slowest)),
    })
}

/// A step's duration is the sum of its parts. That of a step with no account is under `idle`.
fn columns(run: &Run, steps: &[&Step]) -> Value {
    let part =
        |of: fn(Account) -> u64| Vec::from_iter(steps.iter().map(|step| step.account.map(of)));
    let ends = [0]
        .into_iter()
        .chain(steps.iter().map(|step| step.end_ns()));
    let gaps =
        (steps.iter().zip(ends)).map(|(step, end_ns)| step.start_ns.wrapping_sub(end_ns) as i64);
    let rest = |step: &&Step| step.duration_ns - step.account.map_or(0, |own| own.busy_ns());
    json!({
        "number": differences(steps.iter().map(|step| step.number)),
        "gap": Vec::from_iter(gaps),
        "compute": part(|account| account.compute_ns),
        "communication": part(|account| account.communication_ns),
        "transfer": part(|account| account.transfer_ns),
        "idle": Vec::from_iter(steps.iter().map(rest)),
        "launches": Vec::from_iter(steps.iter().map(|step| step.launches)),
        "remark": Vec::from_iter(steps.iter().map(|step| run.remark(step))),
    })
}
