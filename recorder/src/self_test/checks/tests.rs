//! Each check must fail on its own fault alone, and none on noise.

use gprec_format::{Command, Outcome, Status, Ticks};

use super::*;
use crate::self_test::protocol::{Api, EventTimes, State};

const MS: u64 = 1_000_000;

/// The workload's clock is this far ahead of the trace's.
const OFFSET_NS: u64 = 5_000 * MS;

/// Makes an attempt with three rounds of each scenario. Each round launches a short and a long
/// kernel, one after the other, and `delay_ns` says how late the host sees each of them end.
fn attempt(mut delay_ns: impl FnMut() -> u64) -> Attempt {
    let (mut rounds, mut kernels, mut now_ns) = (Vec::new(), Vec::new(), 10 * MS);
    for scenario in Scenario::all_of(Api::LevelZero).repeat(3) {
        let (began_ns, mut launches) = (now_ns, Vec::new());
        for (kernel, duration_ns) in [(Kernel::Brief, 1_000), (Kernel::Lasting, 50 * MS)] {
            let command = Command {
                operation: 0,
                clock: 0,
                tid: 0,
                outcome: Outcome::Timed,
                correlation: 0,
                launch_ns: now_ns,
                start_ns: now_ns + 5_000,
                duration_ns,
                bytes: 0,
                ticks: Ticks::default(),
            };
            let seen_ended_ns = command.end_ns() + 10_000 + delay_ns();
            launches.push(Launch {
                kernel,
                called_ns: now_ns + OFFSET_NS,
                seen_ended_ns: seen_ended_ns + OFFSET_NS,
                own_event: Some(EventTimes {
                    start_ns: now_ns - began_ns,
                    duration_ns,
                }),
            });
            kernels.push(TracedKernel {
                kernel: Some(kernel),
                command,
            });
            now_ns = seen_ended_ns;
        }
        rounds.push(Round {
            scenario,
            launches,
            gate_opened_ns: (scenario == Scenario::Gate).then_some(began_ns + OFFSET_NS),
            cost_ns: MS + delay_ns(),
            final_state: State {
                count: 2,
                history: 31 + 2,
                turns: 7,
                result: 9,
            },
        });
    }
    let bare = rounds.iter().map(|round| Round {
        cost_ns: MS + delay_ns(),
        ..round.clone()
    });
    Attempt {
        bare: bare.collect(),
        recorded: Ok(Recorded {
            rounds,
            kernels,
            untimed_commands: 0,
            status: Status::default(),
        }),
        trace: None,
    }
}

fn failures(attempts: &[Attempt]) -> Vec<&'static str> {
    let checks = judge(attempts).into_iter();
    checks
        .filter(|check| !check.has_passed)
        .map(|check| check.name)
        .collect()
}

fn failures_after(fault: impl FnOnce(&mut Recorded)) -> Vec<&'static str> {
    let mut attempt = attempt(|| 0);
    fault(attempt.recorded.as_mut().unwrap());
    failures(&[attempt])
}

fn rounds_of(run: &mut Recorded, scenario: Scenario) -> impl Iterator<Item = &mut Round> {
    run.rounds
        .iter_mut()
        .filter(move |round| round.scenario == scenario)
}

#[test]
fn one_wrong_value_fails_an_exact_check() {
    assert_eq!(failures_after(|_| {}), [""; 0]);
    assert_eq!(
        failures_after(|run| run.rounds[4].final_state.result += 1),
        ["results"]
    );
    assert_eq!(failures_after(|run| _ = run.kernels.pop()), ["count"]);
    assert_eq!(
        failures_after(|run| run.status.records_dropped = 1),
        ["health"]
    );
    assert_eq!(
        failures_after(|run| run.kernels[3].kernel = Some(Kernel::Brief)),
        ["order"]
    );
    assert_eq!(
        failures_after(|run| run.kernels[2].command.start_ns += MS / 10),
        ["order"]
    );
    assert_eq!(
        failures_after(|run| run.kernels[3].command.start_ns += MS / 2),
        ["ends"]
    );
    assert_eq!(
        failures_after(|run| run.kernels[3].command.duration_ns -= MS),
        ["durations"]
    );
}

#[test]
fn kernels_that_are_placed_before_their_gate_or_apart_from_their_events_fail() {
    let before_the_gate = |run: &mut Recorded| {
        for round in rounds_of(run, Scenario::Gate) {
            round.gate_opened_ns = round.gate_opened_ns.map(|opened_ns| opened_ns + 2 * MS);
        }
    };
    assert_eq!(failures_after(before_the_gate), ["starts"]);
    let apart = |run: &mut Recorded| {
        for round in rounds_of(run, Scenario::FullQueue) {
            round.launches[1].own_event.as_mut().unwrap().start_ns += 2 * MS;
        }
    };
    assert_eq!(failures_after(apart), ["starts"]);
}

#[test]
fn a_tick_that_is_a_tenth_too_short_fails_the_clock() {
    let shorten = |run: &mut Recorded| {
        let launches = run.rounds.iter_mut().flat_map(|round| &mut round.launches);
        for (launch, traced) in launches.zip(&mut run.kernels) {
            traced.command.duration_ns -= traced.command.duration_ns / 10;
            launch.own_event.as_mut().unwrap().duration_ns = traced.command.duration_ns;
        }
    };
    assert_eq!(failures_after(shorten), ["clock"]);
}

#[test]
fn added_time_fails_only_its_scenario_which_is_then_repeated() {
    let untimed = [Scenario::LoneKernel, Scenario::FullQueue];
    for scenario in Scenario::all_of(Api::LevelZero)
        .into_iter()
        .filter(|scenario| !untimed.contains(scenario))
    {
        let mut attempts = [attempt(|| 0)];
        let run = attempts[0].recorded.as_mut().unwrap();
        rounds_of(run, scenario).for_each(|round| round.cost_ns += 20 * MS);
        assert_eq!(failures(&attempts), [scenario.name()]);
        assert_eq!(worth_repeating(&judge(&attempts)), [scenario]);
    }
}

#[test]
fn an_exact_failure_gets_no_second_chance() {
    let mut attempts = [attempt(|| 0)];
    let run = attempts[0].recorded.as_mut().unwrap();
    run.status.records_dropped = 1;
    rounds_of(run, Scenario::Burst).for_each(|round| round.cost_ns += 20 * MS);
    assert_eq!(worth_repeating(&judge(&attempts)), []);
}

#[test]
fn delays_of_up_to_a_fifth_of_a_second_fail_nothing() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut delay_ns = || {
            if random.bool() {
                random.u64(..200 * MS)
            } else {
                0
            }
        };
        let attempts = [(); super::super::ATTEMPTS].map(|()| attempt(&mut delay_ns));
        assert_eq!(failures(&attempts), [""; 0], "seed {seed}");
    }
}
