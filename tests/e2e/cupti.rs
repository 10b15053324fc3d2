//! What only the stand-in for CUPTI can show, and what needs tools that a GPU machine may lack.

use std::fs;

use gprec_tests::{Api, assert_mentions, cuda, gprec};

#[test]
fn cupti_12_has_other_layouts() {
    let libraries = [cuda::test_driver(12), cuda::test_cupti(12)];
    let job = cuda::program("features one_of_each", &[]);
    let run = job.with_libraries(&[&libraries[0], &libraries[1]]).record();
    crate::cuda::assert_one_of_each(&run.trace);
}

#[test]
fn the_drivers_call_inside_the_runtimes_is_not_counted_again() {
    let run = cuda::program("features through_the_runtime", &[]).record();
    let report = run.trace.report();
    let calls = ["cudaLaunchKernel", "cuLaunchKernel"];
    assert_eq!(
        calls.map(|name| report.assert_bumps(11).calls(name)),
        [10, 1]
    );
}

#[test]
fn a_client_that_opens_a_second_cupti_keeps_working() {
    let job = cuda::program("client midway", &[]);
    let second = job.path("libcupti.so");
    fs::copy(cuda::test_cupti(13), &second).unwrap();
    assert_eq!(job.arg(second).record_unchanged().said("kernels"), 20);
}

#[test]
fn cupti_is_found_in_a_toolkit_or_a_wheel() {
    let places = [
        ("CUDA_HOME", "extras/CUPTI/lib64"),
        (
            "VIRTUAL_ENV",
            "lib/python3.12/site-packages/nvidia/cu13/lib",
        ),
    ];
    for (variable, folder) in places {
        let job = Api::CUDA.job("plain launches 10");
        let folder = job.path(folder);
        fs::create_dir_all(&folder).unwrap();
        fs::copy(cuda::test_cupti(13), folder.join("libcupti.so.13")).unwrap();
        let job = job.clone().env(variable, job.path(""));
        let run = job.with_libraries(&[&cuda::test_driver(13)]).record();
        run.trace.report().assert_bumps(10);
    }
}

/// A CUPTI that is newer than the driver is of no use.
#[test]
fn without_cupti_the_program_runs_and_the_cure_is_named() {
    let libraries = [&*cuda::test_driver(12), &cuda::test_cupti(13)];
    let cure = ["CUPTI was not found", "pip install nvidia-cuda-cupti-cu12"];
    let job = Api::CUDA
        .job("plain launches 10")
        .with_libraries(&libraries);
    let run = job.env("PATH", "").record_unchanged();
    assert_mentions(&run.stderr, &cure);
    assert!(!run.trace.report().health.complete);
    let check = gprec(&["--check"]).with_libraries(&libraries);
    assert_mentions(&check.env("PATH", "").run().stderr, &cure);
}

#[test]
fn a_refusal_comes_with_its_cure() {
    for (result, cure) in [("35", "NVreg_Restrict"), ("39", "one tool at a time")] {
        let job = Api::CUDA.job("plain launches 10");
        let run = job.env("TEST_CUPTI_REFUSES", result).record_unchanged();
        assert_mentions(&run.stderr, &["CUDA is not recorded", cure]);
    }
}

#[test]
fn what_cupti_drops_is_counted() {
    let job = Api::CUDA
        .job("plain launches 10")
        .env("TEST_CUPTI_DROPS", "3");
    let report = job.record().trace.report();
    assert_eq!(
        report.assert_launches("bump", 10, 7).health.records_dropped,
        Some(3)
    );
    assert_mentions(&report.anomaly("cupti-dropped").message, &["CUPTI"]);
}

#[test]
fn another_injected_tool_stays() {
    let job = Api::CUDA.job("plain launches 10");
    let run = job
        .env("CUDA_INJECTION64_PATH", "/opt/other tool.so")
        .record();
    assert_mentions(
        &run.stderr,
        &["CUDA_INJECTION64_PATH", "/opt/other tool.so"],
    );
    assert_eq!(run.trace.report().launches(), 0);
}

#[test]
fn the_timeline_has_ranges_around_calls_and_what_kernels_ran_with() {
    let timeline = cuda::program("features ranges", &[])
        .record()
        .trace
        .timeline(&[]);
    let [nested, open, marks, shared, flows] = timeline.numbers([
        "select count(*) from slice a join slice b on b.id = a.parent_id \
         where a.name = 'cuLaunchKernel' and b.name = 'step'",
        "select count(*) from slice where name = 'main' and dur = -1",
        "select count(*) from slice where name = 'tick' and dur = 0",
        "select sum(extract_arg(arg_set_id, 'debug.static_shared_bytes')) from slice",
        "select count(*) from flow",
    ]);
    assert_eq!(
        [nested, open, marks, shared, flows],
        [33, 1, 3, 6 * 1024, 40]
    );
}
