//! Recording part of a long run, and reading part of a long trace.

use std::time::{Duration, Instant};

use gprec_tests::{Api, Report, Running, assert_mentions, eventually, on_every_api};

on_every_api!(
    sigusr1_toggles_a_paused_recording,
    calls_work_keeps_launches_and_waits,
    calls_none_keeps_commands
);

gprec_tests::on_cuda!(
    sigusr1_toggles_a_paused_recording,
    calls_work_keeps_launches_and_waits,
    calls_none_keeps_commands
);

const SECOND_NS: i64 = 1_000_000_000;

fn toggle(running: &Running, announcement: &str, times: usize) {
    running.signal(running.pid(), libc::SIGUSR1);
    running.await_stderr(announcement, times);
}

fn sigusr1_toggles_a_paused_recording(api: &Api) {
    let mut running = api.job("plain obey").options(&["--paused"]).start();
    running.order("launch 1");
    toggle(&running, "recording resumed", 1);
    running.order("launch 20");
    toggle(&running, "recording paused", 1);
    running.order("launch 300");
    toggle(&running, "recording resumed", 2);
    running.order("launch 4000");
    toggle(&running, "recording paused", 2);
    let run = running.finish();
    assert_eq!(run.assert_success().said("counter"), 4321);
    // The kernel, the queue and the device were all made before the first window.
    let report = run.trace.report();
    assert_eq!(report.assert_bumps(4020).calls(api.launch_call), 4020);
    assert_eq!(
        (
            report.devices[0].api.as_str(),
            report.devices[0].name.is_empty()
        ),
        (api.name, false)
    );
}

#[test]
fn nothing_is_recorded_during_the_delay() {
    let run = Api::OPENCL
        .job("plain launches 10")
        .options(&["--delay", "1h"])
        .record_unchanged();
    let report = run.trace.report();
    assert_eq!((report.launches(), report.api.len()), (0, 0));
    assert_mentions(&run.trace.text(&["report"]), &["recording was never on"]);
}

#[test]
fn recording_begins_after_the_delay_with_names_from_before() {
    let started = Instant::now();
    let mut running = Api::OPENCL_TEST_DRIVER
        .job("plain obey")
        .options(&["--delay", "1s"])
        .start();
    let (mut launches, mut early) = (0, 0);
    eventually("a recorded launch", || {
        running.order("launch 1");
        launches += 1;
        early += i64::from(started.elapsed() < Duration::from_secs(1));
        (running.trace.report().launches() > 0).then_some(())
    });
    let report = running.finish().trace.report();
    let recorded = report.assert_complete().kernel("bump").calls;
    assert!(
        recorded <= launches - early,
        "{recorded} of {launches}, though {early} came early"
    );
    assert_eq!(report.devices[0].name, "Test GPU");
}

#[test]
fn recording_ends_after_the_duration_and_the_program_goes_on() {
    let mut running = Api::OPENCL_TEST_DRIVER
        .job("plain obey")
        .options(&["--duration", "3s"])
        .start();
    running.order("launch 10");
    running
        .trace
        .report_once(|report| report.wall_ns > Some(3 * SECOND_NS + SECOND_NS / 4));
    running.order("launch 200");
    let run = running.finish();
    assert_eq!(run.assert_success().each("done"), [1, 2]);
    run.trace.report().assert_bumps(10);
}

fn calls_work_keeps_launches_and_waits(api: &Api) {
    let run = api
        .job("plain calls 100")
        .options(&["--calls", "work"])
        .record();
    let report = run.trace.report();
    let calls = [api.plain_call, api.launch_call, api.wait_call].map(|name| report.calls(name));
    assert_eq!(calls, [0, 10, 1]);
    report.assert_bumps(10);
    assert_mentions(&run.trace.text(&["report"]), &["--calls work"]);
}

fn calls_none_keeps_commands(api: &Api) {
    let run = api
        .job("plain calls 100")
        .options(&["--calls", "none"])
        .record();
    assert!(run.trace.report().assert_bumps(10).api.is_empty());
    assert_mentions(&run.trace.text(&["report"]), &["--calls none"]);
}

#[test]
fn an_api_that_is_listed_is_recorded() {
    let job = Api::OPENCL
        .job("plain launches 10")
        .options(&["--api", "cuda,opencl"]);
    job.record().trace.report().assert_bumps(10);
}

#[test]
fn an_api_that_is_left_out_runs_unrecorded_and_the_trace_says_so() {
    for (api, others) in [
        (Api::OPENCL, "level-zero,cuda"),
        (Api::OPENCL_WITHOUT_LAYERS, "level-zero,cuda"),
        (Api::LEVEL_ZERO, "opencl,cuda"),
        (Api::CUDA, "opencl,level-zero"),
    ] {
        let job = api.job("plain launches 10").options(&["--api", others]);
        let run = job.record_unchanged();
        assert_eq!(run.said("counter"), 10);
        let report = run.trace.report();
        assert!(report.api.is_empty() && report.kernels.is_empty());
        assert_mentions(&report.anomaly("nothing-recorded").message, &["--api"]);
    }
}

#[test]
fn start_and_end_cut_the_report_the_log_and_the_timeline() {
    let trace = Api::OPENCL_TEST_DRIVER
        .job("plain rounds 3 40 700")
        .record()
        .trace;
    let calls = trace.calls();
    let waits = calls.iter().filter(|call| call.name == "clFinish");
    let ends: Vec<_> = waits
        .map(|call| call.start_ns + call.duration_ns.unwrap())
        .collect();
    // Each edge is in a pause, so the window is exactly the middle round.
    let [start, end] =
        [ends[0], ends[1]].map(|ns| format!("{}ms", (ns + SECOND_NS / 4) / 1_000_000));
    let window = ["--start", &start, "--end", &end];

    let report: Report = trace.json(&[&["report"], &window[..]].concat());
    report.assert_launches("bump", 40, 40);
    assert_eq!(
        (report.calls("clFinish"), report.calls("clBuildProgram")),
        (1, 0)
    );
    let from_start: Report = trace.json(&["report", "--start", &start]);
    from_start.assert_launches("bump", 80, 80);

    let logged: Vec<gprec_tests::Call> = trace.log(&window, "calls");
    assert_eq!(logged.len(), 40 + 1);
    let counts = [
        "select count(*) from slice where name = 'bump'",
        "select count(*) from flow",
    ];
    assert_eq!(trace.timeline(&window).numbers(counts), [40, 40]);
}

#[test]
fn an_export_too_large_for_a_browser_says_how_to_cut_it() {
    let trace = Api::OPENCL_TEST_DRIVER
        .job("plain calls 5000000")
        .record()
        .trace;
    let outcome = trace.run(&["export", "--to", "perfetto", "-o", "/dev/null"]);
    assert_mentions(
        &outcome.assert_success().stderr,
        &["browser", "--start", "--end"],
    );
}
