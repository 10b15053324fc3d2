//! Ranges of NVTX and ITT, through their own libraries, in programs that have no CUDA.

use std::collections::BTreeMap;

use gprec_tests::{Api, Job, Recording, Runtime, assert_mentions, cuda, on_every_api, paths};
use serde_json::Value;

on_every_api!(nvtx_ranges_hold_their_launches_without_cuda);

/// How often each range came, and how many launches it held.
fn ranges(run: &Recording) -> BTreeMap<String, (u64, u64)> {
    let report: Value = run.trace.json(&["report"]);
    let row = |row: &Value| {
        let count = |key: &str| row[key].as_u64().unwrap_or(0);
        let name = row["name"].as_str().unwrap().to_owned();
        (name, (count("calls"), count("launches")))
    };
    BTreeMap::from_iter(report["ranges"].as_array().unwrap().iter().map(row))
}

fn expected<const N: usize>(rows: [(&str, u64, u64); N]) -> BTreeMap<String, (u64, u64)> {
    BTreeMap::from(rows.map(|(name, calls, launches)| (name.into(), (calls, launches))))
}

fn nvtx_ranges_hold_their_launches_without_cuda(api: &Api) {
    let headers = cuda::wheel_headers(13);
    let headers = Vec::from_iter(headers.iter().map(|word| word.to_str().unwrap()));
    let job = Job::new(api.program("ranges", &headers)).arg("named");
    let run = job.on(api.runtime).options(&["--api", api.name]).record();
    assert_eq!(
        ranges(&run),
        expected([("outer", 1, 5), ("overlapping", 1, 7)])
    );
}

/// Intel's runtime and the TBB under it describe their own work through ITT too.
#[test]
fn pythons_bindings_give_the_users_ranges_and_no_others() {
    for runtime in [Runtime::Pocl, Runtime::IntelCpu] {
        let run = Job::python("uses_ranges.py").on(runtime).record_unchanged();
        assert_eq!(run.said("counter"), 27);
        let rows = [
            ("solver:outer", 1, 5),
            ("solver:inner", 1, 3),
            ("solver:overlapped", 3, 17),
            ("sweep", 2, 10),
            ("model:annotated", 1, 6),
        ];
        assert_eq!(ranges(&run), expected(rows));
    }
}

#[test]
#[ignore = "slow: needs Intel's ITT library"]
fn itts_frames_regions_and_markers_are_recorded() {
    let prefix = paths::dev_cache("ittapi").display().to_string();
    let (include, library) = (
        format!("-I{prefix}/include"),
        format!("{prefix}/lib/libittnotify.a"),
    );
    for api in [Api::OPENCL, Api::LEVEL_ZERO] {
        let program = api.program("ranges", &["-DWITH_ITT", &include, &library]);
        let run = Job::new(program).arg("named").on(api.runtime).record();
        let rows = [
            ("solver:outer", 1, 5),
            ("solver:0xabc", 1, 3),
            ("solver:region", 1, 7),
            ("picture", 4, 8),
        ];
        assert_eq!(ranges(&run), expected(rows));
        let marker = ("solver:converged".to_owned(), true);
        assert!(run.trace.ranges().contains(&marker));
    }
}

#[test]
fn another_collector_of_itt_keeps_its_place() {
    let job =
        Job::shell("echo $INTEL_LIBITTNOTIFY64").env("INTEL_LIBITTNOTIFY64", "/opt/theirs.so");
    let run = job.start().finish();
    assert_eq!(run.stdout, "/opt/theirs.so\n");
    assert_mentions(&run.stderr, &["INTEL_LIBITTNOTIFY64", "unset it"]);
}
