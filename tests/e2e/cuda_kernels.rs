//! Inside CUDA kernels, without a GPU: traces from an H200, and the ways in which CUPTI refuses.

use std::fs;

use gprec_tests::{Api, Job, Recording, Trace, assert_mentions, cuda, inside, paths};

const MODES: [&[&str]; 3] = [&["--blocks"], &["--stalls"], &["--counters", "default"]];

fn recorded(name: &str) -> Trace {
    let job = Job::new("true");
    let original = paths::root().join("testdata/cuda-kernels").join(name);
    fs::copy(original, job.path(name)).unwrap();
    job.trace(name)
}

fn refused(version: u32, result: &str, options: &[&str]) -> Recording {
    let libraries = [
        &*cuda::test_driver(13),
        &cuda::refusing_cupti(version, result),
    ];
    let job = Api::CUDA
        .job("plain launches 10")
        .with_libraries(&libraries);
    let run = job.options(options).record_unchanged();
    run.trace.report().assert_launches("bump", 10, 10);
    run
}

#[test]
fn an_h200s_blocks_match_arithmetic() {
    inside::assert_blocks(&recorded("blocks.gpt"));
}

#[test]
fn an_h200s_chase_stalls_on_the_line_that_uses_the_load() {
    inside::assert_stalls(&recorded("stalls.gpt"));
}

#[test]
fn an_h200s_counters_match_arithmetic() {
    inside::assert_counters(&recorded("counters.gpt"));
}

/// One comes from patched code, and the other from the hardware.
#[test]
fn an_h200s_two_counts_of_instructions_agree() {
    let counters = inside::rows(&recorded("counters.gpt"), &["counters"], "counters");
    let kernels = inside::rows(&recorded("blocks.gpt"), &["blocks"], "kernels");
    assert_eq!(kernels.len(), 4);
    for kernel in kernels {
        let name = kernel["name"].as_str().unwrap();
        let total = &inside::counter(&counters, name, "smsp__inst_executed.sum")["total"];
        assert_eq!(total.as_f64(), kernel["instructions"].as_f64(), "{name}");
    }
}

#[test]
fn a_refusal_names_its_cure_and_leaves_the_timeline_whole() {
    let refusals = [
        (
            130_000,
            "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES",
            "NVreg_RestrictProfilingToAdminUsers=0",
        ),
        (
            130_000,
            "CUPTI_ERROR_HARDWARE_BUSY",
            "dcgmi profile --pause",
        ),
        (
            130_000,
            "CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED",
            "use a whole GPU",
        ),
        (21, "CUPTI_SUCCESS", "too old; run `pip install"),
    ];
    for (version, result, cure) in refusals {
        for mode in MODES {
            let run = refused(version, result, mode);
            assert_mentions(&run.stderr, &[mode[0], cure]);
            assert!(!run.trace.report().health.complete);
            assert_mentions(&run.trace.run(&[&mode[0][2..]]).stderr, &[cure]);
        }
    }
}

#[test]
fn a_window_that_opens_after_sampling_has_begun_is_timed() {
    let libraries = [
        &*cuda::test_driver(13),
        &cuda::refusing_cupti(130_000, "CUPTI_SUCCESS"),
    ];
    let job = cuda::program("features switches", &[]).with_libraries(&libraries);
    let run = job.options(&["--stalls", "--paused"]).record();
    run.trace.report().assert_launches("bump", 40, 40);
}

#[test]
fn modes_that_cannot_be_combined_are_named() {
    let run = refused(130_000, "CUPTI_ERROR_HARDWARE_BUSY", &MODES.concat());
    let cures = [
        "combined with --blocks",
        "--stalls alone",
        "--counters alone",
    ];
    assert_mentions(&run.stderr, &cures);
}
