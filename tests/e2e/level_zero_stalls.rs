//! `--stalls` on Intel. At each run of a kernel, the test driver reports on each tile 3 active
//! samples at its first byte, and 1 active and 200 on a scoreboard at byte 32.

use std::collections::BTreeMap;

use gprec_tests::{
    Job, Recording, Runtime, assert_mentions, gprec, level_zero_program, opencl_program, paths,
};
use serde_json::Value;

use crate::level_zero_blocks::with_spirv;

fn sampled(line: &str, chip: &str) -> Job {
    level_zero_program(Runtime::LevelZero, line)
        .options(&["--stalls"])
        .env("TEST_ZE_STALLS", chip)
}

fn stalls(run: &Recording) -> Value {
    run.trace.json(&["stalls"])
}

/// Asserts that these are all the samples: those of so many runs of each kernel.
#[track_caller]
fn assert_runs(run: &Recording, kernels: &[(&str, i64)]) {
    let stalls = stalls(run);
    let mut by_id: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for site in stalls["sites"].as_array().unwrap() {
        let count = |reason: &str| site["reasons"][reason].as_i64().unwrap_or(0);
        let row = (
            site["kernel"].as_str(),
            site["offset"].as_i64(),
            count("active"),
            count("sbid"),
        );
        by_id
            .entry(site["kernel_id"].to_string())
            .or_default()
            .push(row);
    }
    let mut found: Vec<_> = by_id.into_values().collect();
    found.iter_mut().for_each(|rows| rows.sort());
    found.sort();
    let rows = |&(name, runs)| {
        vec![
            (Some(name), Some(0), 3 * runs, 0),
            (Some(name), Some(32), runs, 200 * runs),
        ]
    };
    assert_eq!(
        found,
        kernels.iter().map(rows).collect::<Vec<_>>(),
        "{}",
        run.stderr
    );
    assert_eq!(
        stalls["samples"],
        kernels.iter().map(|(_, runs)| 204 * runs).sum::<i64>()
    );
}

const MODULES: [(&str, i64); 4] = [("bump", 1), ("bump", 4), ("nap", 2), ("nap", 3)];

#[test]
fn every_layout_finds_its_kernels_though_their_addresses_are_reused() {
    for chip in ["pvc", "xe2", "xe3p"] {
        let run = sampled("work modules", chip).record();
        assert_runs(&run, &MODULES);
        run.trace.report().assert_complete();
        assert_eq!(stalls(&run)["overflowed"], false);
    }
}

#[test]
fn so_it_does_when_the_loader_has_handles_of_its_own() {
    let job = sampled("work modules", "xe2").env("ZE_ENABLE_LOADER_INTERCEPT", "1");
    assert_runs(&job.record(), &MODULES);
}

#[test]
#[ignore = "needs a current loader"]
fn so_it_does_under_a_current_loader() {
    let job = sampled("work modules", "xe2").on(Runtime::LevelZeroOnCurrentLoader);
    assert_runs(&job.record(), &MODULES);
}

#[test]
fn a_device_is_sampled_on_all_its_tiles_and_a_tile_alone() {
    let whole = sampled("work modules", "pvc").env("TEST_ZE_TILES", "2");
    assert_runs(
        &whole.record(),
        &MODULES.map(|(name, runs)| (name, 2 * runs)),
    );
    let each = sampled("work tiles", "pvc").env("TEST_ZE_TILES", "2");
    assert_runs(&each.record(), &[("bump", 3 + 4)]);
}

#[test]
fn kernels_chooses_the_samples() {
    for chip in ["pvc", "xe3p"] {
        let job = sampled("work modules", chip).options(&["--kernels", "^n", "--launches", "1:1"]);
        let run = job.record();
        assert_runs(&run, &MODULES[2..]);
        assert_mentions(&run.stderr, &["--launches does not limit --stalls"]);
    }
}

#[test]
fn a_loss_in_the_driver_is_flagged_and_sampling_goes_on() {
    let run = sampled("work modules", "xe2")
        .env("TEST_ZE_DROP", "1")
        .record();
    assert_runs(&run, &MODULES);
    assert_eq!(stalls(&run)["overflowed"], true);
}

#[test]
fn the_period_is_in_cycles_of_the_cores_clock() {
    let run = sampled("work modules", "pvc").record();
    let trace = gprec_format::Trace::open(&run.trace.path).unwrap();
    let mut frames = trace.frames().iter();
    let frame = frames.find(|frame| frame.kind == gprec_format::Kind::STALL_REPORTS);
    let reports: gprec_format::StallReports = trace.read(frame.unwrap()).unwrap();
    // 1,004 cycles at 1,600 MHz. The driver itself says 80,320 ns.
    assert_eq!(reports.period_ns, Some(627));
}

fn assert_has_lines(run: &Recording) {
    let stalls = stalls(run);
    let mut sites = stalls["sites"].as_array().unwrap().iter();
    assert!(sites.any(|site| site["line"].is_i64()), "{stalls:#}");
}

#[test]
fn the_trace_holds_the_kernels_binary() {
    let binary = paths::root().join("testdata/binaries/chase.pvc.bin");
    let run = sampled("work from_file", "pvc")
        .arg(binary)
        .arg("chase")
        .record();
    assert_runs(&run, &[("chase", 5)]);
    assert_has_lines(&run);
}

#[test]
fn an_opencl_program_is_sampled_through_level_zero() {
    // The kernel's address and binary are those of Intel's own OpenCL driver.
    let job = opencl_program(Runtime::IntelWithoutGpu, "sampled").on(Runtime::LevelZero);
    let run = job
        .options(&["--stalls"])
        .env("TEST_ZE_STALLS", "pvc")
        .record();
    assert_runs(&run, &[("twice", 10)]);
    assert_has_lines(&run);
}

#[track_caller]
fn assert_explained(job: Job, phrases: &[&str]) -> Recording {
    let run = job.options(&["--quiet"]).record_unchanged();
    assert_mentions(&run.stderr, phrases);
    run.trace.run(&["stalls"]).assert_refusal(2, phrases);
    run
}

#[test]
fn what_is_missing_is_said_and_the_rest_is_recorded() {
    let old = level_zero_program(Runtime::LevelZero, "work modules").options(&["--stalls"]);
    let old = old.env("TEST_ZE_GPU", "arc-a");
    let permission = "sudo sysctl dev.xe.observation_paranoid=0";
    for (job, phrases) in [
        (old, ["Test Xe has no stall sampling", "Xe2"]),
        (
            sampled("work modules", "denied"),
            ["may not sample Test Xe", permission],
        ),
        (
            sampled("work modules", "busy"),
            ["one process at a time", permission],
        ),
        // With metrics turned on, this driver would leave the program without a device.
        (
            sampled("work modules", "broken"),
            ["does not start with ZET_ENABLE_METRICS", permission],
        ),
    ] {
        assert_eq!(
            assert_explained(job, &phrases)
                .trace
                .report()
                .health
                .commands_timed,
            10
        );
    }
}

#[test]
fn intels_driver_keeps_its_device_though_its_metrics_fail() {
    let job = level_zero_program(Runtime::IntelWithoutGpu, "work on_intel halve.spv halve 1");
    let run = assert_explained(
        with_spirv(job).options(&["--stalls"]),
        &["does not start with ZET_ENABLE_METRICS"],
    );
    run.trace.report().assert_launches("halve", 4, 0);
}

#[test]
fn other_opencl_devices_are_said_to_have_none() {
    let job = gprec_tests::Api::OPENCL
        .job("plain launches 3")
        .options(&["--stalls"]);
    assert_explained(job, &["no stall sampling under OpenCL", "Intel"]);
}

#[test]
fn check_says_whether_stalls_can_be_sampled() {
    for (chip, phrase) in [
        ("xe2", "can sample Test Xe"),
        ("denied", "observation_paranoid=0"),
        ("broken", "metrics-discovery"),
    ] {
        let job = gprec(&["--check"])
            .on(Runtime::LevelZero)
            .env("TEST_ZE_STALLS", chip);
        assert_mentions(&job.run().assert_success().stderr, &["  Test Xe", phrase]);
    }
}
