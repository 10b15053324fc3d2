//! Compares traces with what the workload has reported.
//!
//! Some checks are *exact*: they must hold in every round, however busy the machine is. The others
//! depend on how promptly the host's threads run. Noise only ever makes a thread late, and does so
//! at random, while a fault shows in every round. So those checks judge a scenario by its best
//! round, and a scenario that fails one is run again. Added time is the best recorded round against
//! the worst round without recording, which raises the limit by itself on a noisy machine.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::attempt::{Attempt, Recorded, TracedKernel};
use super::protocol::{Kernel, Launch, Round, Scenario};

const MICROSECOND: f64 = 1e3;
const MILLISECOND: f64 = 1e6;

/// A device may stamp a kernel's start a little before its predecessor's end.
const OVERLAP_LIMIT_NS: f64 = 50.0 * MICROSECOND;

/// An end is on the trace's clock and its wait on the workload's, whose rates differ slightly.
const LATE_END_LIMIT_NS: f64 = 100.0 * MICROSECOND;
const CLOCK_RATE_ERROR: f64 = 1e-3;

/// The trace may cut a duration by what the device's clock has gained on the host's.
const DURATION_LIMIT_NS: f64 = 20.0 * MICROSECOND;
const DURATION_LIMIT_SHARE: f64 = 0.01;

const START_LIMIT_NS: f64 = MILLISECOND;

/// The least share of a lone kernel's time on the host's clock that its duration must account for,
/// once the time of a launch and a wait is taken off.
const LEAST_CLOCK_SHARE: f64 = 0.95;

/// Recording may take this many times as long as the worst bare round, plus both allowances. The
/// first is a few of the scheduler's time slices, and far less than any wait for a scenario's kernels.
const COST_LIMIT_FACTOR: f64 = 1.25;
const COST_ALLOWANCE_NS: f64 = 10.0 * MILLISECOND;
const COST_ALLOWANCE_PER_LAUNCH_NS: f64 = 50.0 * MICROSECOND;

pub(super) struct Check {
    pub(super) name: &'static str,
    pub(super) has_passed: bool,
    pub(super) figures: Vec<String>,
    /// The scenarios in which it has failed, if noise could be the cause.
    suspects: Vec<Scenario>,
}

impl Check {
    fn exact(name: &'static str, has_passed: bool, figures: String) -> Self {
        Self {
            name,
            has_passed,
            figures: vec![figures],
            suspects: Vec::new(),
        }
    }

    fn noisy(name: &'static str, suspects: Vec<Scenario>, figures: String) -> Self {
        Self {
            name,
            has_passed: suspects.is_empty(),
            figures: vec![figures],
            suspects,
        }
    }
}

/// Returns the scenarios to run again. There are none if an exact check has failed.
pub(super) fn worth_repeating(checks: &[Check]) -> Vec<Scenario> {
    if checks
        .iter()
        .any(|check| !check.has_passed && check.suspects.is_empty())
    {
        return Vec::new();
    }
    let mut scenarios: Vec<_> = checks
        .iter()
        .flat_map(|check| check.suspects.clone())
        .collect();
    scenarios.sort();
    scenarios.dedup();
    scenarios
}

/// Judges all attempts on one device together.
pub(super) fn judge(attempts: &[Attempt]) -> Vec<Check> {
    let runs = attempts.iter().map(|attempt| attempt.recorded.as_ref());
    let runs: Vec<&Recorded> = match runs.collect() {
        Ok(runs) => runs,
        Err(failure) => {
            let figures = failure.clone();
            return vec![Check {
                name: "recorded run",
                has_passed: false,
                figures,
                suspects: Vec::new(),
            }];
        }
    };
    let bare: Vec<&Round> = attempts.iter().flat_map(|attempt| &attempt.bare).collect();
    let recorded: Vec<&Round> = runs.iter().flat_map(|run| &run.rounds).collect();

    let mut checks = vec![results(&bare, &recorded), count(&runs), health(&runs)];
    // The times can be judged only if each launch has its own.
    if let Some(rounds) = runs.iter().map(|run| pair(run)).collect::<Option<Vec<_>>>() {
        let rounds: Vec<PairedRound> = rounds.into_iter().flatten().collect();
        checks.extend([order, ends, starts, durations, clock].map(|check| check(&rounds)));
    }
    let mut scenarios: Vec<Scenario> = recorded.iter().map(|round| round.scenario).collect();
    scenarios.sort();
    scenarios.dedup();
    checks.extend(
        scenarios
            .into_iter()
            .filter_map(|scenario| cost(scenario, &bare, &recorded)),
    );
    checks
}

fn results(bare: &[&Round], recorded: &[&Round]) -> Check {
    let pairs = bare.iter().zip(recorded);
    let same = pairs
        .filter(|(bare, recorded)| bare.final_state == recorded.final_state)
        .count();
    let figures = format!(
        "{same} of {} rounds compute the same as without recording",
        bare.len()
    );
    Check::exact("results", same == bare.len(), figures)
}

fn count(runs: &[&Recorded]) -> Check {
    let rounds = || runs.iter().flat_map(|run| &run.rounds);
    let launched: usize = rounds().map(|round| round.launches.len()).sum();
    let counted: usize = rounds().map(|round| round.final_state.count as usize).sum();
    let traced: usize = runs.iter().map(|run| run.kernels.len()).sum();
    let figures = format!(
        "{traced} kernels in the trace, {launched} launched, {counted} counted by the device"
    );
    Check::exact("count", traced == launched && traced == counted, figures)
}

fn health(runs: &[&Recorded]) -> Check {
    let untimed: usize = runs.iter().map(|run| run.untimed_commands).sum();
    let commands: u64 = runs.iter().map(|run| run.status.commands_written).sum();
    let dropped: u64 = runs.iter().map(|run| run.status.records_dropped).sum();
    let anomalies = || runs.iter().flat_map(|run| &run.status.anomalies);
    let has_losses = anomalies().any(|anomaly| anomaly.loss);
    let figures = format!("{untimed} of {commands} commands untimed, {dropped} records dropped");
    let mut check = Check::exact(
        "health",
        untimed == 0 && dropped == 0 && !has_losses,
        figures,
    );
    check
        .figures
        .extend(anomalies().map(|anomaly| format!("{}: {}", anomaly.kind, anomaly.message)));
    check
}

/// A round, with the trace's kernel for each of its launches.
struct PairedRound<'a> {
    round: &'a Round,
    kernels: &'a [TracedKernel],
}

/// Returns `None` unless the trace has one timed kernel for each launch.
fn pair(run: &Recorded) -> Option<Vec<PairedRound<'_>>> {
    let mut rest = &run.kernels[..];
    let mut rounds = Vec::new();
    for round in &run.rounds {
        let kernels = rest.split_off(..round.launches.len())?;
        rounds.push(PairedRound { round, kernels });
    }
    let are_timed = run.kernels.iter().all(|traced| traced.command.is_timed());
    (rest.is_empty() && are_timed).then_some(rounds)
}

impl PairedRound<'_> {
    fn launches(&self) -> impl Iterator<Item = (&Launch, &TracedKernel)> {
        self.round.launches.iter().zip(self.kernels)
    }

    /// Returns what turns a time of the workload's into one of the trace's. The workload reads its
    /// clock just before the agent stamps a launch call, so the least difference is the nearest.
    fn offset_ns(&self) -> f64 {
        least(
            self.launches()
                .map(|(launch, traced)| traced.command.launch_ns as f64 - launch.called_ns as f64),
        )
    }

    /// Returns how far the worst start is from where the workload knows it to be. It knows from its
    /// own events how far apart kernels started, and that none started before the gate was opened.
    fn start_error_ns(&self) -> Option<f64> {
        let mut errors = Vec::new();
        if let Some(opened_ns) = self.round.gate_opened_ns {
            let start_ns = self.kernels.first()?.command.start_ns as f64;
            errors.push((opened_ns as f64 + self.offset_ns() - start_ns).max(0.0));
        }
        let starts: Vec<(f64, f64)> = self
            .launches()
            .filter_map(|(launch, traced)| {
                Some((
                    launch.own_event?.start_ns.cast_signed() as f64,
                    traced.command.start_ns as f64,
                ))
            })
            .collect();
        if let [(_, first_traced), later @ ..] = &starts[..] {
            let error = |&(own, traced): &(f64, f64)| {
                ((traced - first_traced - own).abs() - own * CLOCK_RATE_ERROR).max(0.0)
            };
            errors.extend(later.iter().map(error));
        }
        errors.into_iter().reduce(f64::max)
    }
}

fn order(rounds: &[PairedRound]) -> Check {
    let is_as_on_the_device = |paired: &&PairedRound| {
        let mut kernels: Vec<&TracedKernel> = paired.kernels.iter().collect();
        kernels.sort_by_key(|traced| traced.command.start_ns);
        let kernels: Option<Vec<Kernel>> = kernels.iter().map(|traced| traced.kernel).collect();
        kernels.map(Kernel::history) == Some(paired.round.final_state.history)
    };
    let right = rounds.iter().filter(is_as_on_the_device).count();
    let neighbours = rounds.iter().flat_map(|paired| paired.kernels.windows(2));
    let overlap = greatest(
        neighbours.map(|pair| pair[0].command.end_ns() as f64 - pair[1].command.start_ns as f64),
    );
    let figures = format!(
        "{right} of {} rounds as on the device; kernels overlap by {} (limit {})",
        rounds.len(),
        time(overlap),
        time(OVERLAP_LIMIT_NS)
    );
    Check::exact(
        "order",
        right == rounds.len() && overlap <= OVERLAP_LIMIT_NS,
        figures,
    )
}

fn ends(rounds: &[PairedRound]) -> Check {
    let lateness = greatest(rounds.iter().flat_map(|paired| {
        let (offset_ns, began_ns) = (paired.offset_ns(), paired.round.launches[0].called_ns);
        paired.launches().map(move |(launch, traced)| {
            let drift_ns = (launch.seen_ended_ns - began_ns) as f64 * CLOCK_RATE_ERROR;
            traced.command.end_ns() as f64 - (launch.seen_ended_ns as f64 + offset_ns + drift_ns)
        })
    }));
    let figures = format!(
        "kernels end up to {} after the wait for them (limit {})",
        time(lateness),
        time(LATE_END_LIMIT_NS)
    );
    Check::exact("ends", lateness <= LATE_END_LIMIT_NS, figures)
}

fn starts(rounds: &[PairedRound]) -> Check {
    let mut best_errors = BTreeMap::new();
    for paired in rounds {
        if let Some(error) = paired.start_error_ns() {
            let best = best_errors.entry(paired.round.scenario).or_insert(error);
            *best = error.min(*best);
        }
    }
    let mut figures = format!(
        "within {} of the workload's own events and gate (limit {})",
        time(greatest(best_errors.values().copied())),
        time(START_LIMIT_NS)
    );
    best_errors.retain(|_, error| *error > START_LIMIT_NS);
    for scenario in best_errors.keys() {
        figures += &format!("; off in \"{}\"", scenario.name());
    }
    Check::noisy("starts", best_errors.into_keys().collect(), figures)
}

fn durations(rounds: &[PairedRound]) -> Check {
    let launches = rounds.iter().flat_map(PairedRound::launches);
    let pairs: Vec<(f64, f64)> = launches
        .filter_map(|(launch, traced)| {
            Some((
                launch.own_event?.duration_ns as f64,
                traced.command.duration_ns as f64,
            ))
        })
        .collect();
    let agrees = |&&(own, traced): &&(f64, f64)| {
        (traced - own).abs() <= DURATION_LIMIT_NS + own * DURATION_LIMIT_SHARE
    };
    let agreeing = pairs.iter().filter(agrees).count();
    let figures = format!(
        "{agreeing} of {} match the workload's own events; the largest difference is {}",
        pairs.len(),
        time(greatest(
            pairs.iter().map(|(own, traced)| (traced - own).abs())
        ))
    );
    Check::exact("durations", agreeing == pairs.len(), figures)
}

/// The workload's events and the trace both rely on the driver for the length of a tick, so only the
/// host's clock can show that durations are too short. Ones that are too long would end after their
/// wait, or be cut and so differ from the events.
fn clock(rounds: &[PairedRound]) -> Check {
    let lone = |wanted: Kernel| {
        let rounds = rounds
            .iter()
            .filter(|paired| paired.round.scenario == Scenario::LoneKernel);
        let launches = rounds.flat_map(PairedRound::launches);
        launches
            .filter(move |(launch, _)| launch.kernel == wanted)
            .map(|(launch, traced)| {
                (
                    traced.command.duration_ns as f64,
                    (launch.seen_ended_ns - launch.called_ns) as f64,
                )
            })
    };
    let latency_ns = greatest(lone(Kernel::Brief).map(|(_, host_ns)| host_ns));
    let best = lone(Kernel::Lasting)
        .max_by(|left, right| (left.0 / left.1).total_cmp(&(right.0 / right.1)));
    let (traced_ns, host_ns) = best.unwrap_or_default();
    let limit_ns = ((host_ns - latency_ns) * LEAST_CLOCK_SHARE).max(0.0);
    let figures = format!(
        "a lone kernel takes {} in the trace, and {} from launch to wait (at least {})",
        time(traced_ns),
        time(host_ns),
        time(limit_ns)
    );
    let suspects = (traced_ns < limit_ns).then_some(Scenario::LoneKernel);
    Check::noisy("clock", suspects.into_iter().collect(), figures)
}

/// Checks the time that recording adds to a scenario. Returns `None` for one that is not about that.
fn cost(scenario: Scenario, bare: &[&Round], recorded: &[&Round]) -> Option<Check> {
    let launches = bare
        .iter()
        .find(|round| round.scenario == scenario)?
        .launches
        .len();
    let what = match scenario {
        Scenario::Burst => format!("{launches} launches and their wait"),
        Scenario::HostWork => format!("{launches} launch calls beside long kernels"),
        Scenario::EarlyWait => "a wait with long kernels behind it".into(),
        Scenario::Gate => "opening a gate and waiting".into(),
        Scenario::OwnEvents => format!("{launches} launch calls with timestamp events"),
        Scenario::RegularList => "filling and executing a list".into(),
        Scenario::RepeatedList => "executing a list that still runs".into(),
        Scenario::WarmUp | Scenario::LoneKernel | Scenario::FullQueue => return None,
    };
    let costs = |rounds: &[&Round]| -> Vec<f64> {
        let rounds = rounds.iter().filter(|round| round.scenario == scenario);
        rounds.map(|round| round.cost_ns as f64).collect()
    };
    let (bare, recorded_ns) = (costs(bare), least(costs(recorded)));
    let allowance_ns = COST_ALLOWANCE_NS + launches as f64 * COST_ALLOWANCE_PER_LAUNCH_NS;
    let limit_ns = greatest(bare.iter().copied()) * COST_LIMIT_FACTOR + allowance_ns;
    let figures = format!(
        "{what}: {} recorded, {} bare (limit {})",
        time(recorded_ns),
        time(least(bare)),
        time(limit_ns)
    );
    let suspects = (recorded_ns > limit_ns).then_some(scenario);
    Some(Check::noisy(
        scenario.name(),
        suspects.into_iter().collect(),
        figures,
    ))
}

fn least(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
}

/// The result is at least 0.
fn greatest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}

fn time(ns: f64) -> String {
    if ns < MILLISECOND {
        format!("{:.0} us", ns / MICROSECOND)
    } else {
        format!("{:.2} ms", ns / MILLISECOND)
    }
}
