//! What is particular to CUDA. `make test-gpu` runs these again on a GPU.

use gprec_tests::{Api, Job, Report, Trace, assert_mentions, cuda};
use serde_json::{Value, json};

fn select(table: &Value, keys: &str) -> Value {
    let fields = |row: &Value| Value::from_iter(keys.split(' ').map(|key| row[key].clone()));
    table.as_array().unwrap().iter().map(fields).collect()
}

/// Checks a trace of `features one_of_each`.
#[track_caller]
pub(crate) fn assert_one_of_each(trace: &Trace) -> Report {
    let report = trace.report();
    report
        .assert_bumps(1)
        .assert_launches("void tile<float>(int*)", 2, 2);
    let transfers = report.transfers.iter();
    let mut transfers: Vec<_> = transfers
        .map(|it| (&*it.kind, it.calls, it.bytes))
        .collect();
    transfers.sort();
    assert_eq!(
        transfers,
        [
            ("device-to-device", 1, Some(2048)),
            ("device-to-host", 1, Some(1024)),
            ("fill", 2, Some(8192 + 512)),
            ("host-to-device", 1, Some(4096)),
        ]
    );
    let log: Value = trace.json(&["log", "--commands"]);
    let mut kernels = log["commands"].as_array().unwrap().clone();
    kernels.retain(|row| row["kind"] == "kernel");
    assert_ne!(kernels[0]["queue"], kernels[1]["queue"]);
    assert_eq!(
        select(&kernels.into(), "global_size local_size"),
        json!([
            [[128, 6, 2], [32, 2, 1]],
            [[40, 4, 2], [8, 4, 2]],
            [[1, 1, 1], [1, 1, 1]]
        ])
    );
    report
}

#[test]
fn kernels_copies_and_fills_are_described() {
    let trace = cuda::program("features one_of_each", &[]).record().trace;
    let report = assert_one_of_each(&trace);
    let launches = ["cuLaunchKernel", "cuLaunchKernelEx", "cuGraphLaunch"];
    assert_eq!(launches.map(|name| report.calls(name)), [3, 1, 1]);
    assert_eq!(report.errors("cuLaunchKernel"), 1);
    assert_mentions(&trace.text(&["log"]), &["CUDA_ERROR_INVALID_VALUE"]);
    trace.assert_causal(8, "cuStreamSynchronize");
}

#[test]
fn a_graph_counts_when_it_runs_and_not_when_it_is_captured() {
    let run = cuda::program("features graph", &[]).record_unchanged();
    assert_eq!(run.said("counter"), 17);
    run.trace.report().assert_bumps(17);
    let calls = run.trace.calls();
    let commands = run.trace.commands();
    for launch in calls.iter().filter(|call| call.name == "cuGraphLaunch") {
        let caused = commands
            .iter()
            .filter(|it| Some(it.correlation) == launch.correlation);
        assert_eq!(caused.count(), 3);
    }
}

#[test]
fn each_device_has_its_own_launches() {
    let run = cuda::program("features devices", &[]).record();
    let report = run.trace.report();
    let kernels = report.assert_complete().kernels.iter();
    assert_eq!(
        Vec::from_iter(kernels.map(|it| (it.device, it.calls))),
        Vec::from_iter((0..run.said("devices")).map(|it| (it, it + 1)))
    );
    assert!(report.devices.iter().all(|it| it.api == "cuda"));
}

#[test]
fn by_default_only_calls_that_do_work_are_kept() {
    let job = Job::new(Api::CUDA.program("plain", &[])).args(["calls", "100"]);
    let trace = job.on(Api::CUDA.runtime).record().trace;
    let calls = [Api::CUDA.plain_call, Api::CUDA.launch_call];
    let report = trace.report();
    assert_eq!(calls.map(|name| report.calls(name)), [0, 10]);
    assert_mentions(&trace.text(&["report"]), &["of CUDA's calls, only those"]);
}

#[test]
fn more_launches_than_a_buffer_holds_keep_to_their_calls() {
    let trace = Api::CUDA.job("plain rounds 3 12000 30").record().trace;
    trace.report().assert_bumps(36_000);
    trace.assert_causal(36_000, Api::CUDA.wait_call);
}

/// CUPTI tells nothing of the child, in which CUDA does not work.
#[test]
fn a_fork_with_work_in_flight_doubles_nothing() {
    let run = Api::CUDA.job("processes forks_midway").record();
    run.trace.report().assert_bumps(21);
}

#[test]
fn the_profilers_switch_is_obeyed_only_when_paused() {
    let job = cuda::program("features switches", &[]);
    assert_eq!(job.record().trace.report().assert_bumps(40).launches(), 940);
    let run = job.options(&["--paused"]).record();
    assert_eq!(run.said("counter"), 940);
    assert_eq!(run.trace.report().assert_bumps(40).launches(), 40);
}

#[test]
fn ranges_get_the_launches_made_in_them() {
    let report: Value = cuda::program("features ranges", &[])
        .record()
        .trace
        .json(&["report"]);
    let mut ranges = select(&report["ranges"], "name calls launches");
    ranges.as_array_mut().unwrap().sort_by_key(Value::to_string);
    assert_eq!(
        ranges,
        json!([
            ["größe", 1, 4],
            ["main", 1, 36],
            ["solver:sweep", 3, 6],
            ["step", 3, 33]
        ])
    );
    let row = |table: &str, name: &str| {
        let rows = report[table].as_array().unwrap();
        rows.iter().find(|row| row["name"] == name).unwrap()
    };
    assert_eq!(
        row("ranges", "solver:sweep")["kernel_ns"],
        row("kernels", "void tile<float>(int*)")["total_ns"]
    );
}

#[test]
fn the_programs_own_cupti_client_keeps_working() {
    let cupti = cuda::cupti();
    for flags in [&[][..], &["-DLINKED", cupti.to_str().unwrap()]] {
        let run = cuda::program("client midway", flags).arg(&cupti).record();
        assert_eq!(run.said("kernels"), 20);
        assert_mentions(&run.stderr, &["stop early", "torch.profiler"]);
        let report = run.trace.report();
        assert!(!report.assert_launches("bump", 10, 10).health.complete);

        let run = cuda::program("client first", flags).arg(&cupti).record();
        assert_eq!(run.said("kernels"), 20);
        assert_mentions(&run.stderr, &["CUDA is not recorded", "torch.profiler"]);
    }
}

#[test]
fn a_program_without_cupti_does_not_find_ours() {
    let run = cuda::program("features probes_for_cupti", &[]).record();
    assert_eq!(run.said("found"), 0);
}

#[test]
fn cuda_can_be_left_out() {
    let job = cuda::program("features ranges", &[]).options(&["--api", "opencl"]);
    let report: Value = job.record().trace.json(&["report"]);
    assert_eq!([&report["kernels"], &report["ranges"]], [&json!([]); 2]);
}

#[test]
fn check_names_cupti_and_the_devices() {
    let outcome = gprec_tests::gprec(&["--check"]).on(Api::CUDA.runtime).run();
    let trace = Api::CUDA.job("plain launches 1").record().trace;
    let device = &trace.report().devices[0].name;
    assert_mentions(&outcome.assert_success().stderr, &["libcupti.so", device]);
}
