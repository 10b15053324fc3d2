//! Programs that drive Level Zero as SYCL's runtime does, on a test driver that blocks and costs
//! where Intel's does. The driver does the counting.

use gprec_tests::{Job, Recording, Runtime, level_zero_program, paths};

use crate::level_zero_blocks::with_spirv;
use crate::level_zero_events::assert_exact;

const QUEUES: [&str; 6] = [
    "in-order",
    "in-order-profiling",
    "out-of-order",
    "out-of-order-profiling",
    "batched",
    "batched-profiling",
];

fn program(line: &str) -> Job {
    level_zero_program(Runtime::LevelZero, line)
}

#[track_caller]
fn assert_never_blocked(run: &Recording) {
    let counts = ["blocked_program_queries", "timed_out_queries"].map(|name| run.said(name));
    assert_eq!(counts, [0, 0]);
}

#[test]
fn every_kind_of_queue_is_timed_exactly_and_no_query_blocks() {
    for queue in QUEUES {
        for gpu in ["max", "arc-a"] {
            let job = program(&format!("sycl chain {queue}")).env("TEST_ZE_GPU", gpu);
            let run = assert_exact(job, &format!("{queue} on {gpu}"));
            assert_never_blocked(&run);
            assert_eq!(run.said("blocked_agent_queries"), 0);
        }
    }
}

#[test]
#[ignore = "needs dpctl and a current loader"]
fn intels_own_v2_adapter_is_timed_and_reads_the_same_times() {
    let libraries = [paths::dev_cache("level-zero/lib"), paths::venv("lib")];
    for properties in [&[][..], &["in_order"], &["in_order", "enable_profiling"]] {
        let job = Job::python("uses_sycl_v2_adapter.py").args(properties);
        // The test driver runs SPIR-V on an OpenCL CPU, which is no part of the program.
        let job = (job
            .on(Runtime::LevelZero)
            .with_drivers(&[Runtime::IntelCpu]))
        .env("LD_LIBRARY_PATH", std::env::join_paths(&libraries).unwrap())
        .env("ONEAPI_DEVICE_SELECTOR", "level_zero:*")
        .env("SYCL_UR_USE_LEVEL_ZERO_V2", "1")
        .options(&["--api", "level-zero"]);
        let run = with_spirv(job).record();
        let (report, launches) = (run.trace.report(), run.said("launches"));
        report
            .assert_launches("halve", launches, launches)
            .assert_complete();
        assert!(report.calls("zexCounterBasedEventCreate2") > 0);
        if properties.contains(&"enable_profiling") {
            let last_ns = run.trace.commands().last().unwrap().duration_ns;
            assert_eq!(last_ns, Some(run.said("last_ns")));
        }
    }
}

#[test]
fn a_driver_that_converts_all_our_events_blocks_none_of_the_programs_threads() {
    for queue in QUEUES {
        let job = program(&format!("sycl chain {queue}")).env("TEST_ZE_CONVERT", "always");
        assert_never_blocked(&assert_exact(job, queue));
    }
}

#[test]
fn a_blocked_query_of_ours_holds_no_lock_that_the_program_needs() {
    let job = program("sycl beside_a_blocked_query").env("TEST_ZE_CONVERT", "always");
    let run = job.record();
    assert_never_blocked(&run);
    run.trace.report().assert_bumps(21);
}

#[test]
fn nothing_waits_for_a_hung_kernel_at_exit() {
    for (queue, pause_ms) in [("in-order", 20), ("in-order-profiling", 120)] {
        let run = program(&format!("sycl hangs {queue} {pause_ms}")).record();
        assert_never_blocked(&run);
        assert_eq!(run.said("blocked_agent_queries"), 0);
        assert_eq!(
            run.trace
                .report()
                .assert_launches("spin", 1, 0)
                .kernel("bump")
                .calls,
            1
        );
    }
    let job = program("sycl hangs in-order 0").env("TEST_ZE_CONVERT", "always");
    assert_eq!(job.record().said("blocked_program_queries"), 0);
}

#[test]
fn the_programs_own_queries_do_not_come_to_block() {
    for options in [&[][..], &["--paused"]] {
        let job = program("events polled_early plain-in-order").options(options);
        assert_eq!(job.record_unchanged().said("blocked"), 0);
    }
}

#[test]
fn a_query_that_waits_for_its_kernel_still_does() {
    let run = program("sycl read_early in-order-profiling").record_unchanged();
    assert_eq!(run.said("ticks"), 5_000_000 / 80);
}

#[test]
fn a_kernel_prints_before_the_wait_for_its_event_returns() {
    let run = program("sycl prints in-order").record_unchanged();
    assert_eq!(run.stdout, "kernel 1\nhost 2\n");
}

#[test]
fn launches_get_no_flush_or_submission_that_the_driver_can_spare() {
    // Submissions, flushes, and kernels that fence their writes for the host. Bare, each case has
    // 100 submissions and no flush. A relay's barrier is folded unless it has to write or flush.
    for (gpu, arguments, expected) in [
        ("max", "in-order none", [100, 0, 0]),
        ("max", "in-order events", [100, 0, 100]),
        ("max", "in-order-profiling events", [200, 0, 100]),
        ("arc-a", "in-order none", [100, 0, 0]),
        ("arc-a", "in-order events", [200, 100, 0]),
    ] {
        let job = program(&format!("sycl costs {arguments}")).env("TEST_ZE_GPU", gpu);
        let (bare, run) = (job.run(), job.record());
        let names = ["submissions", "flushes", "fenced_kernels"];
        assert_eq!(names.map(|name| bare.said(name)), [100, 0, expected[2]]);
        assert_eq!(
            names.map(|name| run.said(name)),
            expected,
            "{arguments} on {gpu}"
        );
        run.trace.report().assert_bumps(100);
    }
}

#[test]
fn the_devices_memory_does_not_grow_with_the_run() {
    let run = program("sycl memory in-order-profiling 50").record();
    run.trace.report().assert_bumps(50_000);
    // One more pool of events may be made while the agent's thread holds some of the others.
    assert!(
        run.said("peak_bytes") <= run.said("first_bytes") + (64 << 10),
        "{}",
        run.stdout
    );
    assert!(run.said("peak_bytes") <= 1 << 20, "{}", run.stdout);
}

/// 600 kernels of 5 ms, of which hundreds wait at a time.
#[track_caller]
fn assert_deep_queue_is_placed(job: Job) -> Recording {
    let run = job.record();
    let report = run.trace.report();
    let device = &report
        .assert_launches("ms5", 600, 600)
        .assert_complete()
        .devices[0];
    for time_ns in [device.kernel_ns, device.busy_ns] {
        assert!(
            time_ns.unwrap().abs_diff(3_000_000_000) <= 3_000_000,
            "{device:#?}"
        );
    }
    let mut commands = run.trace.commands();
    commands.sort_by_key(|command| command.correlation);
    for pair in commands.windows(2) {
        let end_ns = pair[0].start_ns.unwrap() + pair[0].duration_ns.unwrap();
        assert!(end_ns <= pair[1].start_ns.unwrap(), "{pair:#?}");
    }
    run.trace.assert_causal(600, "zeCommandListHostSynchronize");
    assert_eq!(run.said("blocked_agent_queries"), 0);
    run
}

#[test]
fn a_full_queue_is_as_busy_as_its_kernels_through_drift_and_a_wrap() {
    let job = program("sycl deep").env("TEST_ZE_WRAP_MS", "1200");
    let run = assert_deep_queue_is_placed(job.env("TEST_CLOCK_DRIFT_PPM", "300"));
    assert!(run.said("clock_readings") > 10);
}

#[test]
fn so_it_is_if_readings_of_the_clock_fail() {
    assert_deep_queue_is_placed(program("sycl deep").env("TEST_ZE_CLOCK", "fails"));
}

#[test]
fn so_it_is_if_they_lie() {
    assert_deep_queue_is_placed(program("sycl deep").env("TEST_ZE_CLOCK", "lies"));
}

#[test]
fn a_clock_that_only_a_command_can_read_is_not_read_behind_the_programs_work() {
    let run = assert_deep_queue_is_placed(program("sycl deep").env("TEST_ZE_CLOCK", "submits"));
    assert_eq!(run.said("clock_readings"), 1);
}

#[test]
fn a_kernel_behind_a_gate_starts_when_that_opens() {
    let trace = program("sycl unwatched").record().trace;
    let calls = trace.calls();
    let opened = calls.iter().find(|call| call.name == "zeEventHostSignal");
    // By its launch alone it would start 300 ms earlier. A reading is early by its own length.
    let start_ns = trace.commands()[0].start_ns.unwrap();
    assert!(
        start_ns >= opened.unwrap().start_ns - 10_000_000,
        "{start_ns} {opened:?}"
    );
}

#[test]
fn commands_that_were_seen_to_end_in_any_way_survive_a_sudden_end() {
    for case in [
        "polled_event",
        "polled_timestamps",
        "polled_list",
        "polled_fence",
        "wait_lists",
        "wait_in_a_regular_list",
        "synchronous_list",
        "destroyed_list",
    ] {
        let run = program(&format!("waits {case}")).record_unchanged();
        let report = run.trace.report();
        assert_eq!(report.kernel("bump").timed, run.said("counter"), "{case}");
    }
}

#[test]
fn waits_resets_and_destruction_ask_nothing_about_a_backlog() {
    let run = program("waits backlog 4000 20").record();
    run.trace.report().assert_bumps(4040);
    // Each round has a wait of the program's, and two commands whose times we read.
    assert!(run.said("queries") <= 20 * 6, "{}", run.stdout);
}

#[test]
fn time_spent_waiting_for_our_lock_counts_as_ours() {
    let run = program("waits contended")
        .env("TEST_ZE_POOL_MS", "300")
        .record();
    let report: serde_json::Value = run.trace.json(&["report"]);
    // One thread makes the pool, and the other waits for the lock meanwhile.
    let least_ns = 300_000_000 + run.said("waited_ns") / 2;
    assert!(
        report["health"]["overhead_ns"].as_i64() >= Some(least_ns),
        "{}",
        report["health"]
    );
}
