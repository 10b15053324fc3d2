//! Every Level Zero command gets its own times, whatever the program does with its events.
//!
//! The nth launch of the test driver's kernel `nap` takes exactly n times `NAP_NS`, so a time that
//! is read too early, too late or for another launch shows.

use gprec_tests::{Job, Recording, Runtime, level_zero_program};

const NAP_NS: i64 = 10_000;

/// Those that the host can see and reset, and those that only a list can.
const POOLED: [&str; 5] = [
    "plain",
    "timed",
    "shared",
    "plain-in-order",
    "timed-in-order",
];
const HIDDEN: [&str; 1] = ["hidden"];
const COUNTERS: [&str; 2] = ["counter", "timed-counter"];

fn program(line: &str) -> Job {
    level_zero_program(Runtime::LevelZero, line)
}

#[track_caller]
pub(crate) fn assert_exact(job: Job, what: &str) -> Recording {
    let run = job.record_unchanged();
    let durations: Vec<_> = run
        .trace
        .commands()
        .iter()
        .map(|command| command.duration_ns)
        .collect();
    let expected: Vec<_> = (1..=run.said("counter"))
        .map(|n| Some(n * NAP_NS))
        .collect();
    assert_eq!(durations, expected, "{what}: {}", run.stderr);
    run.trace.report().assert_complete();
    run
}

#[track_caller]
fn assert_each_exact(case: &str, kinds: &[&[&str]]) {
    for kind in kinds.concat() {
        let line = case.replace("KIND", kind);
        assert_exact(program(&line), &line);
    }
}

#[test]
fn an_event_that_the_host_resets_and_reuses() {
    assert_each_exact("events reset_by_host KIND", &[&POOLED, &COUNTERS]);
}

#[test]
fn an_event_that_the_device_resets_and_reuses() {
    assert_each_exact("events reset_by_device KIND", &[&POOLED, &HIDDEN]);
}

#[test]
fn an_event_that_is_reused_before_it_is_signalled() {
    assert_each_exact(
        "events never_reset KIND",
        &[&POOLED, &HIDDEN, &COUNTERS, &["none"]],
    );
}

#[test]
fn an_event_that_is_still_signalled_from_its_last_use() {
    assert_each_exact(
        "events stale KIND",
        &[&["plain", "timed", "timed-in-order"]],
    );
}

#[test]
fn the_program_reads_its_commands_own_timestamps_in_every_way() {
    let kinds = ["timed", "timed-in-order", "timed-counter"];
    assert_each_exact("events read_by_device KIND", &[&kinds]);
}

#[test]
fn a_list_that_is_executed_again_and_recorded_again() {
    assert_each_exact("events executed_in_turn KIND", &[&POOLED, &COUNTERS]);
}

#[test]
fn a_list_that_resets_its_own_event() {
    assert_each_exact("events reset_in_the_list KIND", &[&POOLED, &HIDDEN]);
}

#[test]
fn a_list_that_is_executed_again_before_it_has_run() {
    assert_each_exact("events executed_at_once KIND queue", &[&POOLED, &["none"]]);
    assert_each_exact(
        "events executed_at_once KIND immediate",
        &[&["timed", "none"]],
    );
}

#[test]
fn each_command_of_a_list_belongs_to_the_call_that_executed_it() {
    let trace = program("events executed_at_once none queue").record().trace;
    let calls = trace.calls();
    let executions = calls
        .iter()
        .filter(|call| call.name == "zeCommandQueueExecuteCommandLists");
    let expected: Vec<_> = executions
        .flat_map(|call| [call.correlation.unwrap(); 4])
        .collect();
    let found: Vec<_> = trace
        .commands()
        .iter()
        .map(|command| command.correlation)
        .collect();
    assert_eq!((found.len(), &found), (48, &expected));
    trace.assert_causal(48, "zeCommandQueueSynchronize");
    // The agent's own calls are not the program's.
    let report = trace.report();
    let calls = [
        "zeCommandListCreate",
        "zeCommandListAppendBarrier",
        "zeEventQueryStatus",
    ];
    assert_eq!(calls.map(|name| report.calls(name)), [1, 0, 0]);
}

#[test]
fn the_clock_may_wrap_inside_a_kernel() {
    // The device is busy for 12 ms, from the moment that its clock starts.
    let job = program("events executed_at_once timed queue").env("TEST_ZE_WRAP_MS", "3");
    assert_exact(job, "wrap")
        .trace
        .assert_causal(48, "zeCommandQueueSynchronize");
}

#[test]
fn the_loaders_own_layers_keep_working() {
    // With the first, the program's handles are the loader's and not the driver's.
    for layer in ["ZE_ENABLE_LOADER_INTERCEPT", "ZE_ENABLE_TRACING_LAYER"] {
        assert_exact(
            program("events reset_in_the_list timed").env(layer, "1"),
            layer,
        );
    }
}

#[test]
fn a_list_recorded_during_a_pause_is_timed_afterwards() {
    let mut running = program("work obey").options(&["--paused"]).start();
    running.await_fact("ready");
    running.order("execute 3");
    running.signal(running.pid(), libc::SIGUSR1);
    running.await_stderr("recording resumed", 1);
    running.order("execute 2");
    running.close_input();
    let commands = running.wait().trace.commands();
    let durations: Vec<_> = commands.iter().map(|command| command.duration_ns).collect();
    assert_eq!(durations, [Some(4 * NAP_NS), Some(5 * NAP_NS)]);
}

#[test]
#[ignore = "needs a current loader"]
fn a_current_loaders_entry_points_are_recorded() {
    for (line, function) in [
        (
            "events never_reset timed-counter",
            "zeEventCounterBasedCreate",
        ),
        (
            "events reset_by_device plain",
            "zeCommandListHostSynchronize",
        ),
        (
            "events executed_at_once timed immediate",
            "zeCommandListImmediateAppendCommandListsExp",
        ),
    ] {
        let job = level_zero_program(Runtime::LevelZeroOnCurrentLoader, line);
        let report = assert_exact(job, line).trace.report();
        assert!(
            report.calls("zeInitDrivers") == 1 && report.calls(function) > 0,
            "{line}"
        );
    }
}
