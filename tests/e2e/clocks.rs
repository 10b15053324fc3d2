//! Device clocks have their own base, drift, wrap and lie; the trace is on the host's all the same.

use gprec_tests::{Api, Job, on_every_api};

on_every_api!(
    kernels_lie_between_launch_and_wait,
    so_they_do_without_the_time_stamp_counter
);

fn kernels_lie_between_launch_and_wait(api: &Api) {
    let run = api.job("plain rounds 300 2 4").record();
    run.trace.report().assert_bumps(600);
    run.trace.assert_causal(600, api.wait_call);
}

fn so_they_do_without_the_time_stamp_counter(api: &Api) {
    let run = api
        .job("plain rounds 100 2 1")
        .env("GPREC_CLOCK", "monotonic")
        .record();
    run.trace.report().assert_bumps(200);
    run.trace.assert_causal(200, api.wait_call);
}

const KERNEL_NS: i64 = 1_000_000;

/// Rounds of five kernels on the test driver, each followed by a wait and a pause.
fn rounds(rounds: i64, pause_ms: i64) -> Job {
    Api::OPENCL_TEST_DRIVER
        .job(&format!("plain rounds {rounds} 5 {pause_ms}"))
        .env("TEST_KERNEL_TICKS", KERNEL_NS.to_string())
}

#[track_caller]
fn assert_all_true(job: Job, launches: i64) {
    let run = job.record();
    let report = run.trace.report();
    let bump = report.assert_bumps(launches).kernel("bump");
    assert_eq!(
        (bump.min_ns, bump.max_ns),
        (Some(KERNEL_NS), Some(KERNEL_NS))
    );
    assert_eq!(bump.total_ns, Some(launches * KERNEL_NS));
    run.trace.assert_causal(launches as usize, "clFinish");
}

#[test]
fn any_base_will_do() {
    // Just after the device's power-on; about the Unix time; the top half of 63 bits.
    for start in [1_000_i64, 1_800_000_000_000_000_000, 1 << 62] {
        assert_all_true(rounds(10, 0).env("TEST_CLOCK_START", start.to_string()), 50);
    }
}

// Over these runs the clocks part by a millisecond, and a wait returns some 60 µs after its kernel.
#[test]
fn a_fast_clock_is_followed() {
    assert_all_true(rounds(200, 5).env("TEST_CLOCK_DRIFT_PPM", "500"), 1000);
}

#[test]
fn a_slow_clock_is_followed() {
    assert_all_true(rounds(200, 5).env("TEST_CLOCK_DRIFT_PPM", "-500"), 1000);
}

fn wrapping(job: Job, bits: u32, after_ns: i64) -> Job {
    let start = (1 << bits) - after_ns;
    job.env("TEST_CLOCK_BITS", bits.to_string())
        .env("TEST_CLOCK_START", start.to_string())
}

#[test]
fn a_wrap_in_mid_run_is_undone() {
    for bits in [32, 36] {
        assert_all_true(wrapping(rounds(40, 1), bits, 100 * KERNEL_NS), 200);
    }
}

#[test]
fn a_wrap_inside_the_first_kernel_is_undone() {
    for bits in [32, 36] {
        assert_all_true(wrapping(rounds(4, 1), bits, KERNEL_NS / 2), 20);
    }
}

#[test]
fn a_pause_longer_than_the_clocks_period_is_kept() {
    // 32 bits of nanoseconds last 4.3 s, so the second round's readings look like the next moment.
    assert_all_true(wrapping(rounds(2, 4400), 32, 1 << 31), 10);
}

#[test]
fn timer_queries_that_lie_or_hang_do_no_harm() {
    for behaviour in ["lie", "hang"] {
        assert_all_true(rounds(10, 0).env("TEST_CLOCK_QUERIES", behaviour), 50);
    }
}

/// Every tenth of 100 kernels reports this kind of nonsense.
#[track_caller]
fn assert_disbelieved(nonsense: &str) {
    let run = rounds(20, 0).env("TEST_CLOCK_NONSENSE", nonsense).record();
    let report = run.trace.report();
    report.assert_launches("bump", 100, 90);
    assert_eq!(report.kernel("bump").total_ns, Some(90 * KERNEL_NS));
    assert_eq!(report.anomaly(&format!("{nonsense}-timestamps")).count, 10);
    assert!(!report.health.complete);
    assert!(report.devices[0].span_ns <= report.wall_ns, "{report:#?}");
    run.trace.assert_causal(90, "clFinish");
}

#[test]
fn zero_timestamps_are_an_anomaly() {
    assert_disbelieved("zero");
}

#[test]
fn reversed_timestamps_are_an_anomaly() {
    assert_disbelieved("reversed");
}

#[test]
fn absurd_timestamps_are_an_anomaly() {
    assert_disbelieved("absurd");
}

#[test]
fn level_zeros_nonsense_is_not_taken_for_a_wrap() {
    for nonsense in ["zero", "reversed", "absurd"] {
        let job = Api::LEVEL_ZERO.job("plain rounds 20 5 0");
        let trace = job.env("TEST_CLOCK_NONSENSE", nonsense).record().trace;
        let report = trace.report();
        report.assert_launches("bump", 100, 90);
        assert_eq!(report.anomaly(&format!("{nonsense}-timestamps")).count, 10);
        trace.assert_causal(90, Api::LEVEL_ZERO.wait_call);
    }
}

#[test]
fn level_zeros_drift_is_followed() {
    for ppm in ["500", "-500"] {
        let job = Api::LEVEL_ZERO.job("plain rounds 200 5 5");
        let trace = job.env("TEST_CLOCK_DRIFT_PPM", ppm).record().trace;
        trace.assert_causal(1000, Api::LEVEL_ZERO.wait_call);
    }
}
