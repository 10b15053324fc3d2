//! What every importer checks, shown on the files of PyTorch's profiler.

use serde_json::{Value, json};

use super::{anomalies, commands, folder_of, report_of};
use crate::importing::{KinetoEvent, columns, kineto, sum};

/// A launch each millisecond from `start_us`, of a kernel that takes nearly all of it.
fn launches(count: u64, start_us: u64) -> Vec<KinetoEvent<'static>> {
    let step = |at: u64| {
        let start = start_us + 1000 * at;
        [
            ("cuda_runtime", "cudaLaunchKernel", 1, start, 5, at + 1),
            ("kernel", "gemm", 7, start + 10, 990, at + 1),
        ]
    };
    (0..count).flat_map(step).collect()
}

fn findings(report: &Value) -> Value {
    columns(&report["findings"], "id")
}

fn without_kernels(
    mut events: Vec<KinetoEvent<'static>>,
    ids: std::ops::Range<u64>,
) -> Vec<KinetoEvent<'static>> {
    events.retain(|event| event.0 != "kernel" || !ids.contains(&event.5));
    events
}

#[test]
fn launches_without_kernels_are_a_loss_and_no_idle_time() {
    for lost in [31..101, 11..81] {
        let report = report_of(kineto(&without_kernels(launches(100, 0), lost)));
        assert_eq!(anomalies(&report), json!([["kernels-missing", 70, true]]));
        assert_eq!(report["health"]["records_dropped"], 70);
        assert!(!findings(&report).to_string().contains("device-idle"));
    }
}

#[test]
fn a_launch_that_is_captured_or_still_queued_is_no_loss() {
    let mut captured = without_kernels(launches(10, 0), 4..6);
    captured.push(("cuda_runtime", "cudaStreamBeginCapture", 1, 2900, 5, 90));
    captured.push(("cuda_runtime", "cudaStreamEndCapture", 1, 4100, 5, 91));
    assert_eq!(anomalies(&report_of(kineto(&captured))), json!([]));

    let mut queued = launches(10, 0);
    queued.push(("cuda_runtime", "cudaLaunchKernel", 1, 9100, 5, 90));
    let report = report_of(kineto(&queued));
    assert_eq!(
        anomalies(&report),
        json!([["kernels-after-the-end", 1, false]])
    );
    assert_eq!(report["health"]["complete"], true);

    let mut nested = launches(10, 0);
    nested.push(("cuda_driver", "cuLaunchKernel", 1, 3001, 3, 90));
    assert_eq!(anomalies(&report_of(kineto(&nested))), json!([]));
}

#[test]
fn a_kernel_cannot_outlast_a_wait_for_it_or_its_successors() {
    let with_duration = |at: usize, duration_us| {
        let mut events = launches(30, 0);
        events[2 * at + 1].4 = duration_us;
        events
    };
    let mut last = with_duration(29, 2_000_000);
    last.push(("cuda_runtime", "cudaDeviceSynchronize", 1, 29_010, 1000, 90));
    for events in [with_duration(5, 2_000_000), last] {
        let report = report_of(kineto(&events));
        assert_eq!(anomalies(&report), json!([["bad-timestamps", 1, false]]));
        assert_eq!(
            columns(&report["kernels"], "calls total_ns"),
            json!([[30, 29 * 990_000]])
        );
        assert!(report["wall_ns"].as_u64().unwrap() <= 30_010_000);
    }
    // A programmatic launch lets a kernel overlap the next.
    assert_eq!(
        anomalies(&report_of(kineto(&with_duration(5, 1900)))),
        json!([])
    );
}

#[test]
fn a_device_whose_clock_runs_behind_keeps_its_durations() {
    let mut events = launches(30, 0);
    (events.iter_mut().filter(|event| event.0 == "kernel")).for_each(|event| event.3 += 50_000);
    events.push(("cuda_runtime", "cudaDeviceSynchronize", 1, 29_010, 1000, 90));
    assert_eq!(report_of(kineto(&events))["health"]["commands_timed"], 30);
}

#[test]
fn two_captures_are_windows_of_one_process() {
    let capture = |start_us, operator| {
        let mut events = launches(20, start_us);
        events.push(("cpu_op", operator, 1, start_us, 20_000, 0));
        kineto(&events)
    };
    // Both count their correlation ids from 1, and the later one's name comes first.
    let folder = folder_of(&[
        ("run/a.json", capture(60_000_000, "aten::mul")),
        ("run/b.json", capture(0, "aten::add")),
    ]);
    let report = folder.json("report run");
    assert_eq!(
        columns(&report["health"]["recording_windows"], "start_ns end_ns"),
        json!([[0, 20_000_000], [60_000_000_000u64, 60_020_000_000u64]])
    );
    assert!(!findings(&report).to_string().contains("device-idle"));
    assert!(report["devices"][0]["idle_ns"].as_u64().unwrap() < 1_000_000);
    for name in ["aten::add", "aten::mul"] {
        assert_eq!(
            sum(&report["operators"], "launches", |row| row["name"] == name),
            20
        );
    }
    assert_eq!(
        folder.json("info run")["processes"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    let steps = columns(&folder.json("steps run")["steps"], "step");
    assert_eq!(steps, Value::from_iter((0..40).map(|step| json!([step]))));
    let mut queues = commands(&folder, "run", "queue")
        .as_array()
        .unwrap()
        .clone();
    queues.dedup();
    assert_eq!(queues.len(), 1);
}
