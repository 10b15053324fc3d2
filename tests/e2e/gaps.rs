//! Whatever is missing from a trace is said, with the reason.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use gprec_tests::{Api, C, Job, Runtime, assert_mentions, gprec, on_every_api};

on_every_api!(
    untimed_commands_open_the_report,
    an_empty_trace_blames_a_cleared_environment
);

/// The report's lines before the first blank one.
fn opening(report: &str) -> &str {
    report.split("\n\n").next().unwrap()
}

fn untimed_commands_open_the_report(api: &Api) {
    let run = api.job("endings exits_while_blocked").record();
    let text = run.trace.text(&["report"]);
    let numbers: Vec<_> = opening(&text)
        .split(|c: char| !c.is_ascii_digit())
        .collect();
    assert!(numbers.contains(&"10") && numbers.contains(&"11"), "{text}");
    assert_mentions(opening(&text), &["timed", "bump"]);
}

#[test]
fn health_is_one_line_when_all_is_well() {
    let text = Api::OPENCL
        .job("plain launches 76")
        .record()
        .trace
        .text(&["report"]);
    let lines: Vec<_> = text.lines().collect();
    assert_mentions(lines[0], &["health: complete", "77 of 77"]);
    assert_eq!(lines[1], "");
    assert_mentions(lines[2], &["verdict"]);
    assert_mentions(&text, &["total time", "own code took"]);
}

#[test]
fn records_that_do_not_fit_are_counted() {
    const CALLS: i64 = 3_000_000;
    let api = Api::OPENCL_TEST_DRIVER;
    let mut running = api.job("plain obey").start();
    running.order("launch 1");
    running.signal(running.pid(), libc::SIGSTOP);
    running.order(&format!("call {CALLS}"));
    running.signal(running.pid(), libc::SIGCONT);
    let kept = running
        .trace
        .report_once(|report| report.calls(api.plain_call) > 0);
    assert!(kept.calls(api.plain_call) < CALLS);

    let run = running.finish();
    let report = run.trace.report();
    assert_eq!(
        report.calls(api.plain_call) + report.health.records_dropped.unwrap(),
        CALLS
    );
    assert!(!report.health.complete);
    assert_mentions(opening(&run.trace.text(&["report"])), &["dropped"]);
}

/// Asserts that both `gprec` and the report explain an empty trace in these words.
#[track_caller]
fn assert_explained(job: Job, phrases: &[&str]) {
    let run = job.options(&["--quiet"]).record();
    assert_mentions(&run.stderr, phrases);
    assert_mentions(
        &run.trace.report().anomaly("nothing-recorded").message,
        phrases,
    );
    let words: Vec<_> = run
        .trace
        .text(&["report"])
        .split_whitespace()
        .map(String::from)
        .collect();
    assert_mentions(&words.join(" "), phrases);
}

#[test]
fn an_empty_trace_says_that_no_api_was_used() {
    assert_explained(
        Job::new(C::program("programs/no_gpu.c").build()),
        &["GPU API"],
    );
}

#[test]
fn an_empty_trace_blames_work_that_was_left_in_the_background() {
    assert_explained(Job::shell("sleep 1000 &"), &["left pid", "wait for it"]);
}

#[test]
fn an_empty_trace_blames_a_window_that_missed_the_work() {
    let job = Api::OPENCL_TEST_DRIVER.job("plain launches 10");
    assert_explained(
        job.options(&["--duration", "1us"]),
        &["while recording was on", "--delay"],
    );
}

#[test]
fn an_empty_trace_blames_static_linking() {
    assert_explained(
        Job::new(C::program("programs/no_gpu.c").args(["-static"]).build()),
        &["static"],
    );
}

#[test]
fn an_empty_trace_blames_setuid() {
    let job = Job::new("./privileged");
    let program = job.path("privileged");
    // Copied by another process: a file open for writing in this one could not be run.
    Job::new("cp")
        .arg(C::program("programs/no_gpu.c").build())
        .arg(&program)
        .run()
        .assert_success();
    // The bit changes nothing for the file's owner, so root gives the file away. Others cannot.
    let _ = chown(&program, Some(65534), None);
    fs::set_permissions(&program, Permissions::from_mode(0o4755)).unwrap();
    assert_explained(job, &["setuid"]);
}

fn an_empty_trace_blames_a_cleared_environment(api: &Api) {
    let script = r#"env -i $(env | grep -E "^(POCL|ZE)_") PATH="$PATH" "$1" launches 1"#;
    assert_explained(
        Job::shell(script)
            .arg(api.program("plain", &[]))
            .on(api.runtime),
        &["environment"],
    );
}

#[test]
fn a_hip_program_is_pointed_to_rocprofv3() {
    let hip = C::library("programs/no_gpu.c", "libamdhip64.so.6").build();
    let program = C::program("programs/no_gpu.c")
        .args(["-Wl,--no-as-needed"])
        .args([&hip])
        .build();
    let job = Job::new(program).env("LD_LIBRARY_PATH", hip.parent().unwrap());
    assert_explained(job, &["rocprofv3", "ganalyze import"]);
}

#[test]
fn check_names_the_devices_that_can_be_recorded() {
    let outcome = gprec(&["--check"])
        .with_drivers(&[Runtime::Pocl, Runtime::TestDriver])
        .run();
    let said = format!("{}{}", outcome.assert_success().stdout, outcome.stderr);
    assert_mentions(
        &said,
        &["OpenCL", "Portable Computing Language", "Test GPU"],
    );
}

#[test]
fn check_gives_the_command_that_brings_a_missing_driver() {
    let outcome = gprec(&["--check"]).with_drivers(&[]).run();
    assert_mentions(
        &(outcome.stdout + &outcome.stderr),
        &["install", "pocl-opencl-icd"],
    );
}
