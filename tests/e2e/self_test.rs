//! `gprec --check --self-test`.
//!
//! A busy machine can turn a check of timing either way, so no test here rests on one such verdict.
//! The self-test's unit tests hold those checks to their limits, on made-up times.

use std::fs;
use std::path::PathBuf;

use gprec_tests::{
    C, Job, Outcome, Runtime, assert_mentions, eventually, gprec, on_runtime, paths,
};

const EXACT_CHECKS: [&str; 6] = ["results", "count", "health", "order", "ends", "durations"];
const TIMING_CHECKS: [&str; 7] = [
    "starts",
    "clock",
    "burst",
    "host work",
    "early wait",
    "gate",
    "own events",
];
const LIST_CHECKS: [&str; 2] = ["regular list", "repeated list"];

/// Whatever the self-test leaves behind is in the job's folder, unless it is in PoCL's cache.
fn self_test(api: &str) -> Job {
    let job = gprec(&["--check", "--self-test", "--api", api]);
    let files = job.path("files");
    fs::create_dir(&files).unwrap();
    (["TMPDIR", "HOME", "XDG_CACHE_HOME"].into_iter()).fold(job, |job, name| job.env(name, &files))
}

/// The test driver runs SPIR-V on Intel's CPU runtime.
fn on_level_zero(runtime: Runtime) -> Job {
    let job = self_test("level-zero").on(runtime);
    job.with_drivers(&[Runtime::IntelCpu])
}

fn sabotaged(fault: &str) -> Job {
    let layer = C::library("drivers/opencl/saboteur.c", "libsaboteur.so").build();
    let job = self_test("opencl").on(Runtime::Pocl);
    job.env("OPENCL_LAYERS", layer).env("TEST_FAULT", fault)
}

fn left_behind(job: &Job) -> Vec<PathBuf> {
    let files = fs::read_dir(job.path("files")).unwrap();
    let files = files.map(|file| file.unwrap().path());
    // NVIDIA's driver may make this folder for any program.
    files.filter(|file| !file.ends_with(".nv")).collect()
}

/// Returns the names of the checks that have one of these verdicts.
fn checks<'a>(outcome: &'a Outcome, verdicts: &[&str]) -> Vec<&'a str> {
    let name = |line: &'a str| {
        let mut cells = line.trim_start().split("  ");
        cells.next().filter(|verdict| verdicts.contains(verdict))?;
        cells.next()
    };
    outcome.stdout.lines().filter_map(name).collect()
}

fn is_of_timing(check: &&str) -> bool {
    TIMING_CHECKS.contains(check) || LIST_CHECKS.contains(check)
}

fn exact_checks<'a>(outcome: &'a Outcome, verdict: &str) -> Vec<&'a str> {
    let mut checks = checks(outcome, &[verdict]);
    checks.retain(|check| !is_of_timing(check));
    checks
}

/// Asserts that each device passes the exact checks, and gets a verdict in each of `timing_checks`.
#[track_caller]
fn assert_passes(job: &Job, timing_checks: &[&str]) -> Outcome {
    let outcome = job.run();
    // On a real GPU, `--nocapture` shows the figures.
    println!("{}{}", outcome.stdout, outcome.stderr);
    let headings = ["\nOpenCL device ", "\nLevel Zero device "];
    let devices = headings.map(|heading| outcome.stdout.matches(heading).count());
    let devices = devices.iter().sum::<usize>().max(1);
    assert_eq!(exact_checks(&outcome, "pass"), EXACT_CHECKS.repeat(devices));
    let mut judged = checks(&outcome, &["pass", "FAIL"]);
    judged.retain(is_of_timing);
    assert_eq!(judged, timing_checks.repeat(devices));

    let failed_devices = outcome.stdout.matches("Only checks of timing").count();
    assert_eq!(checks(&outcome, &["FAIL"]).is_empty(), failed_devices == 0);
    assert_eq!(outcome.status.success(), failed_devices == 0);
    assert_eq!(left_behind(job).len(), failed_devices);
    assert_eq!(outcome.stderr, "");
    outcome
}

/// Asserts that just these exact checks fail, and that the trace alone is kept, readable and named.
#[track_caller]
fn assert_fails(job: &Job, expected: &[&str]) -> Outcome {
    let outcome = job.run();
    println!("{}{}", outcome.stdout, outcome.stderr);
    assert_eq!(exact_checks(&outcome, "FAIL"), expected);
    assert_eq!(outcome.status.code(), Some(1));
    assert!(!outcome.stdout.contains("Only checks of timing"));
    let [trace] = &left_behind(job)[..] else {
        panic!("{:?}", left_behind(job));
    };
    assert_mentions(&outcome.stdout, &[trace.to_str().unwrap(), "Failed on 1"]);
    gprec_format::Trace::open(trace).unwrap();
    outcome
}

/// Asserts that each of these checks of timing can fail. Noise raises their limits, and so can hide
/// the fault in any one run.
#[track_caller]
fn assert_can_fail(job: &Job, expected: &[&str]) {
    let mut unseen = expected.to_vec();
    for _ in 0..10 {
        let outcome = job.run();
        println!("{}{}", outcome.stdout, outcome.stderr);
        let failed = checks(&outcome, &["FAIL"]);
        assert_eq!(outcome.status.success(), failed.is_empty());
        unseen.retain(|check| !failed.contains(check));
        if unseen.is_empty() {
            return;
        }
    }
    panic!("{unseen:?} never failed");
}

fn passes_on_opencl(runtime: Runtime) {
    assert_passes(&self_test("opencl").on(runtime), &TIMING_CHECKS);
}

on_runtime!(pocl, Pocl: passes_on_opencl; slow:);
on_runtime!(intel_cpu, IntelCpu: passes_on_opencl; slow:);
on_runtime!(oclgrind, Oclgrind: ; slow: passes_on_opencl);
on_runtime!(cuda, OpenClOfCuda: passes_on_opencl; slow:);

fn passes_as_sycl_drives_it(runtime: Runtime) {
    let job = on_level_zero(runtime).env("TEST_ZE_WRAP_MS", "2200");
    let outcome = assert_passes(&job, &[&TIMING_CHECKS[..], &LIST_CHECKS].concat());
    assert_mentions(
        &outcome.stdout,
        &["Test Xe", "in-order", "32 bits and 80.00 ns"],
    );
}

on_runtime!(level_zero, LevelZero: passes_as_sycl_drives_it; slow:);
on_runtime!(current_loader, LevelZeroOnCurrentLoader: ; slow: passes_as_sycl_drives_it);

#[test]
fn an_old_level_zero_driver_is_driven_with_barriers() {
    let job = on_level_zero(Runtime::LevelZero)
        .env("TEST_ZE_OLD", "1")
        .env("TEST_ZE_GPU", "arc-a");
    let outcome = assert_passes(&job, &[&TIMING_CHECKS[..], &LIST_CHECKS].concat());
    assert_mentions(&outcome.stdout, &["no counter-based events"]);
}

#[test]
fn the_summary_names_neither_host_nor_user_nor_environment() {
    let job = self_test("opencl")
        .on(Runtime::TestDriver)
        .env("USER", "hunter2");
    let text = job.run().stdout;
    assert_mentions(
        &text,
        &[env!("CARGO_PKG_VERSION"), "Linux", "Test GPU", "driver 1.0"],
    );
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let is_private =
        |word: &str| word == host.trim() || word.contains("hunter2") || word.starts_with('/');
    assert!(!text.split_whitespace().any(is_private), "{text}");
}

#[test]
fn a_recorder_that_gives_up_fails_the_count() {
    let job = self_test("opencl")
        .on(Runtime::Pocl)
        .env("GPREC_FAULT", "panic");
    assert_mentions(
        &assert_fails(&job, &["count", "health"]).stdout,
        &["agent-fault"],
    );
}

#[test]
fn untimed_kernels_fail_the_health() {
    let job = on_level_zero(Runtime::LevelZero).env("TEST_CLOCK_NONSENSE", "zero");
    assert_fails(&job, &["health"]);
}

#[test]
#[ignore = "slow: it fails three attempts"]
fn a_device_clock_that_runs_slow_fails_against_the_hosts() {
    let job = on_level_zero(Runtime::LevelZero).env("TEST_CLOCK_DRIFT_PPM", "-900000");
    assert_can_fail(&job, &["clock"]);
}

#[test]
fn a_trace_that_contradicts_the_program_fails() {
    let expected = ["results", "order", "ends", "durations"];
    let outcome = assert_fails(&sabotaged("lies"), &expected);
    assert!(checks(&outcome, &["FAIL"]).contains(&"starts"));
}

#[test]
#[ignore = "slow: it fails three attempts"]
fn added_time_fails() {
    let expected = ["burst", "host work", "early wait", "gate", "own events"];
    assert_can_fail(&sabotaged("stalls"), &expected);
}

#[test]
#[ignore = "slow: it fails three attempts"]
fn added_time_fails_on_regular_lists() {
    let job = on_level_zero(Runtime::LevelZero).env("TEST_ZE_STALL_MS", "300");
    assert_can_fail(&job, &LIST_CHECKS);
}

#[test]
fn a_crash_under_recording_is_a_failure() {
    let outcome = assert_fails(&sabotaged("crashes"), &["recorded run"]);
    assert_mentions(
        &outcome.stdout,
        &["warm-up", "SIGABRT", "the saboteur's last words"],
    );
}

#[test]
fn a_hang_under_recording_is_a_failure() {
    let outcome = assert_fails(&sabotaged("hangs"), &["recorded run"]);
    assert_mentions(&outcome.stdout, &["warm-up", "hung for 20 s"]);
}

#[test]
fn a_driver_that_hangs_costs_only_its_own_devices() {
    let job = sabotaged("hides").env("TEST_FAULT_ALWAYS", "1");
    let job = job.with_drivers(&[Runtime::TestDriver, Runtime::Pocl]);
    let outcome = job.run();
    assert_mentions(
        &outcome.stdout,
        &[
            "listing the devices, it hung",
            "of 2.",
            "On 1, the workload",
        ],
    );
    assert_eq!(exact_checks(&outcome, "pass"), EXACT_CHECKS);
    assert_eq!(outcome.status.code(), Some(1));
}

#[test]
fn a_driver_that_fails_by_itself_is_not_blamed_on_recording() {
    let job = sabotaged("crashes").env("TEST_FAULT_ALWAYS", "1");
    let outcome = job.run();
    assert_mentions(&outcome.stdout, &["SIGABRT", "even without recording"]);
    assert_eq!(
        (outcome.status.code(), checks(&outcome, &["FAIL"])),
        (Some(1), Vec::new())
    );
    assert_eq!(left_behind(&job), Vec::<PathBuf>::new());
}

#[test]
fn an_interruption_leaves_no_file_or_process() {
    let job = sabotaged("hangs");
    let running = job.start_bare();
    let has_trace = |scratch: &PathBuf| {
        let mut folders = fs::read_dir(scratch).into_iter().flatten().flatten();
        folders.any(|folder| folder.path().join("trace.gpt").exists())
    };
    eventually("the recorded run", || {
        left_behind(&job).into_iter().find(has_trace)
    });
    running.signal(running.pid(), libc::SIGINT);
    let outcome = running.finish().outcome;
    assert_eq!(
        std::os::unix::process::ExitStatusExt::signal(&outcome.status),
        Some(libc::SIGINT)
    );
    assert_eq!(left_behind(&job), Vec::<PathBuf>::new());
    let folder = job.path("files").into_os_string().into_string().unwrap();
    let is_ours = |process: fs::DirEntry| {
        let environment = fs::read(process.path().join("environ")).unwrap_or_default();
        String::from_utf8_lossy(&environment).contains(&folder)
    };
    eventually("the end of the workload", || {
        (!fs::read_dir("/proc").unwrap().flatten().any(is_ours)).then_some(())
    });
}

#[test]
fn without_a_device_nothing_passes() {
    let outcome = self_test("opencl").with_drivers(&[]).run();
    assert_mentions(&outcome.stdout, &["no driver", "Nothing was tested"]);
    assert_eq!(outcome.status.code(), Some(1));
    self_test("cuda")
        .run()
        .assert_refusal(125, &["OpenCL and Level Zero"]);
    assert_eq!(gprec(&["--self-test"]).run().status.code(), Some(125));
}

fn workload_file(name: &str) -> PathBuf {
    paths::source("../recorder/src/self_test/workload").join(name)
}

#[test]
fn the_spirv_is_valid_and_made_from_its_source() {
    let job = Job::new("spirv-as").args(["--target-env", "spv1.0", "-o", "made.spv"]);
    job.clone()
        .arg(workload_file("kernels.spvasm"))
        .run()
        .assert_success();
    // The header names the assembler's version.
    let body = |path| fs::read(path).unwrap().split_off(12);
    assert_eq!(
        body(job.path("made.spv")),
        body(workload_file("kernels.spv"))
    );
    let validate = Job::new("spirv-val").args(["--target-env", "opencl1.2"]);
    validate
        .arg(workload_file("kernels.spv"))
        .run()
        .assert_success();
}

#[test]
fn intels_compiler_builds_the_spirv() {
    for device in ["tgllp", "dg2", "pvc"] {
        let ocloc = Job::new("ocloc").args(["compile", "-spirv_input", "-device", device, "-file"]);
        let outcome = ocloc.arg(workload_file("kernels.spv")).run();
        assert_mentions(&outcome.assert_success().stdout, &["Build succeeded"]);
    }
}

/// Nothing runs on this driver, so the workload gets as far as its first timestamp.
#[test]
fn intels_driver_builds_and_launches_the_kernels() {
    let outcome = self_test("level-zero").on(Runtime::IntelWithoutGpu).run();
    assert_mentions(
        &outcome.stdout,
        &["[8086:", "zeEventQueryKernelTimestamp failed"],
    );
}
