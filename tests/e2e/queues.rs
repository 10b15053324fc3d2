//! Several queues, devices and platforms, and every way to use events.

use gprec_tests::{Job, Report, Runtime, opencl_program};

fn queues(case: &str) -> Job {
    opencl_program(Runtime::Pocl, &format!("queues {case}"))
}

/// Checks the report against the program's own events, and gives the kernel and the busy time.
#[track_caller]
fn overlap(job: Job) -> (i64, i64) {
    let run = job.record();
    let report = run.trace.report();
    let churn = report.assert_complete().kernel("churn");
    let mut durations = run.each("duration_ns");
    durations.sort();
    let total = durations.iter().sum();
    assert_eq!(churn.timed, durations.len() as i64);
    assert_eq!(
        (churn.total_ns, report.devices[0].kernel_ns),
        (Some(total), Some(total))
    );
    assert_eq!(
        (churn.min_ns, churn.max_ns),
        (durations.first().copied(), durations.last().copied())
    );

    let is_near = |found: Option<i64>, truth: i64| (found.unwrap() - truth).abs() <= truth / 100;
    assert!(is_near(churn.mean_ns, total / churn.timed), "{churn:?}");
    // Of 200 values, either neighbour may be called the quantile.
    assert!(
        durations[99..=100]
            .iter()
            .any(|&d| is_near(churn.p50_ns, d)),
        "{churn:?} {durations:?}"
    );
    assert!(
        durations[197..=198]
            .iter()
            .any(|&d| is_near(churn.p99_ns, d)),
        "{churn:?} {durations:?}"
    );
    let (device, busy) = (&report.devices[0], run.said("busy_ns"));
    assert!(
        is_near(device.busy_ns, busy),
        "{device:?}, but busy for {busy}"
    );
    assert!(
        device.busy_ns <= device.span_ns && device.span_ns <= report.wall_ns,
        "{report:#?}"
    );

    let text = run.trace.text(&["report"]);
    // A trend is no share: steps can get over twice as long.
    let text = text.replace("% longer", "");
    let numbers = text.split(|c: char| !(c.is_ascii_digit() || ".%".contains(c)));
    let shares: Vec<f64> = numbers
        .filter_map(|word| word.strip_suffix('%')?.parse().ok())
        .collect();
    assert!(
        !shares.is_empty() && shares.iter().all(|&share| share <= 100.0),
        "{text}"
    );
    (total, busy)
}

#[test]
fn times_match_the_programs_own_events() {
    overlap(queues("overlapping 4"));
}

#[test]
fn busy_time_is_the_union_of_overlapping_kernels() {
    let job = opencl_program(Runtime::TestDriver, "queues overlapping 4");
    let (total, busy) = overlap(job.env("TEST_KERNEL_TICKS", "10000000"));
    assert!(busy < total, "the kernels did not overlap");
}

#[test]
fn a_stuck_command_hides_none_that_pass_it() {
    let run = queues("out_of_order").record_unchanged();
    let passed = run.said("counter");
    run.trace
        .report()
        .assert_launches("bump", passed, passed)
        .assert_launches("drop", 1, 0);
}

#[test]
fn events_may_be_chained_and_released_early() {
    let run = queues("reused_events").record_unchanged();
    run.trace.report().assert_bumps(run.said("counter"));
}

#[test]
fn a_refused_launch_is_an_error_and_a_failed_one_an_anomaly() {
    let run = queues("failures").record_unchanged();
    let report = run.trace.report();
    report
        .assert_launches("bump", 5, 5)
        .assert_launches("drop", 1, 0);
    assert_eq!(report.calls("clEnqueueNDRangeKernel"), 7);
    assert_eq!(report.errors("clEnqueueNDRangeKernel"), 1);
    assert_eq!(report.anomaly("command-failed").count, 1);
    assert!(report.health.commands_in_flight.is_empty());
}

/// The type of each device that ran kernels, with their number, fewest first.
fn launches_by_device(report: &Report) -> Vec<(i64, &str)> {
    let of_device = |id| {
        report
            .kernels
            .iter()
            .filter(|k| k.device == id)
            .map(|k| k.timed)
            .sum()
    };
    let mut found: Vec<_> = report
        .devices
        .iter()
        .map(|d| (of_device(d.id), d.r#type.as_str()))
        .collect();
    found.retain(|&(launches, _)| launches > 0);
    found.sort();
    found
}

#[test]
fn sub_devices_are_devices() {
    let run = queues("sub_devices").record_unchanged();
    let expected: Vec<_> = run
        .each("launches")
        .into_iter()
        .map(|count| (count, "cpu"))
        .collect();
    assert_eq!(
        launches_by_device(run.trace.report().assert_complete()),
        expected
    );
}

#[test]
fn a_cpu_and_a_gpu_platform_are_kept_apart() {
    let job = queues("two_platforms").with_drivers(&[Runtime::Pocl, Runtime::TestDriver]);
    let run = job.record_unchanged();
    let report = run.trace.report();
    assert_eq!(
        launches_by_device(report.assert_complete()),
        [(10, "cpu"), (20, "gpu")]
    );
    assert!(
        report
            .devices
            .iter()
            .any(|device| device.name == "Test GPU")
    );
    for (function, on_cpu, on_gpu) in [("clEnqueueNDRangeKernel", 10, 20), ("clSetKernelArg", 1, 1)]
    {
        let rows = report.api.iter().filter(|row| row.name == function);
        let mut calls: Vec<_> = rows
            .map(|row| (row.backend.as_deref(), row.calls))
            .collect();
        calls.sort();
        assert_eq!(
            calls,
            [(Some("cpu"), on_cpu), (Some("gpu"), on_gpu)],
            "{function}"
        );
    }
    run.trace.assert_causal(30, "clFinish");
}

#[test]
fn released_handles_may_come_back_as_other_objects() {
    let run = queues("early_releases").record_unchanged();
    let drops = run.said("drops");
    run.trace
        .report()
        .assert_bumps(run.said("bumps"))
        .assert_launches("drop", drops, drops);
}

#[test]
fn cloned_kernels_tasks_and_native_kernels_are_timed() {
    let report = queues("kernel_origins").record_unchanged().trace.report();
    report.assert_bumps(3).assert_launches("drop", 1, 1);
    // The other two are the native kernel and the read: a marker or a barrier is only a call.
    assert_eq!(report.health.commands_timed, 6);
    assert_eq!(report.calls("clEnqueueBarrierWithWaitList"), 1);
}
