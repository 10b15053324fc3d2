//! The SQLite export of Nsight Systems.

use serde_json::json;

use super::{NSYS, anomalies, commands, database, folder_of, report_of};
use crate::importing::{assert_refused, columns, sum};

#[test]
fn work_keeps_its_times_its_sizes_its_device_and_its_call() {
    let folder = folder_of(&[("a", database(&[NSYS]))]);
    let rows = commands(
        &folder,
        "a --rank 0 --top 3",
        "kind pid tid launch_ns start_ns duration_ns bytes global_size",
    );
    assert_eq!(
        rows,
        json!([
            [
                "kernel",
                80,
                80,
                202_000,
                210_000,
                300_001,
                null,
                [640, 2, 1]
            ],
            [
                "kernel",
                80,
                80,
                222_000,
                511_000,
                500_000,
                null,
                [640, 1, 1]
            ],
            [
                "device-to-host",
                80,
                80,
                230_000,
                1_100_000,
                50_000,
                4096,
                null
            ],
        ])
    );
    let report = folder.json("report a");
    assert_eq!(
        columns(&report["devices"], "name"),
        json!([["Small GPU"], ["Big GPU"]])
    );
    assert_eq!(anomalies(&report), json!([]));
    let functions = columns(&report["api"], "name calls errors");
    assert!(
        functions
            .as_array()
            .unwrap()
            .contains(&json!(["cudaLaunchKernel", 6, 0]))
    );
    assert!(
        functions
            .as_array()
            .unwrap()
            .contains(&json!(["cudaMalloc", 2, 2]))
    );
}

#[test]
fn steps_ranks_collectives_and_the_straggler_are_found() {
    let folder = folder_of(&[("a", database(&[NSYS]))]);
    let report = folder.json("report a");
    assert_eq!(report["verdict"]["steps"], 3);
    assert_eq!(
        columns(&report["ranks"], "rank kernel_ns"),
        json!([[0, 900_003], [1, 2_100_003]])
    );
    assert_eq!(report["straggler"]["rank"], 1);
    let rows = folder.json("query a SELECT/**/DISTINCT/**/operation,bytes/**/FROM/**/collectives");
    assert_eq!(
        columns(&rows["rows"], "operation bytes"),
        json!([["all-reduce", 1 << 20]])
    );
}

#[test]
fn ranges_give_operators_and_backtraces_give_stacks() {
    let report = report_of(database(&[NSYS]));
    assert_eq!(
        columns(&report["operators"], "name launches kernel_ns"),
        json!([["aten::add", 6, 3_000_006]])
    );
    assert_eq!(
        columns(&report["lines"], "function launches"),
        json!([["solve(int)", 6]])
    );
    let calls = |name: &str| sum(&report["ranges"], "calls", |row| row["name"] == name);
    assert_eq!([calls("aten::add"), calls("NCCL:ncclAllReduce")], [6, 6]);
}

#[test]
fn ranks_come_from_mpi_or_the_launcher_or_are_assumed() {
    let ranks = |changes: &str| {
        let folder = folder_of(&[(
            "a",
            database(&[NSYS, "UPDATE NVTX_EVENTS SET binaryData = NULL", changes]),
        )]);
        (
            commands(&folder, "a --top 2", "pid rank"),
            anomalies(&folder.json("report a")),
        )
    };
    let assumed = json!([["ranks-assumed", 1, false]]);
    assert_eq!(ranks(""), (json!([[70, 0], [80, 1]]), assumed));
    let of_mpi =
        "CREATE TABLE MPI_RANKS AS SELECT thread AS globalTid, rank + 4 AS rank FROM ranks";
    assert_eq!(ranks(of_mpi), (json!([[70, 5], [80, 4]]), json!([])));
    let alone = "DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE globalPid >> 24 & 255 = 70;
        DELETE FROM CUPTI_ACTIVITY_KIND_MEMCPY WHERE globalPid >> 24 & 255 = 70;
        DELETE FROM CUPTI_ACTIVITY_KIND_RUNTIME WHERE globalTid & 255 = 70;
        INSERT INTO META_DATA_CAPTURE VALUES ('PROCESS_0:ENVIRONMENT_VARIABLE', 'PMI_RANK=\"6\"')";
    assert_eq!(ranks(alone), (json!([[80, 6], [80, 6]]), json!([])));
}

#[test]
fn no_secret_of_the_launch_reaches_the_trace() {
    let folder = folder_of(&[("a", database(&[NSYS]))]);
    let text = folder.json("info a").to_string();
    assert!(
        text.contains("train.py") && !text.contains("hunter2"),
        "{text}"
    );
}

#[test]
fn a_graph_that_was_timed_whole_is_a_batch() {
    let graphs = "CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE AS
        SELECT start, end, deviceId, streamId, correlationId, globalPid, 2 AS graphId
        FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE demangledName = 1;
        DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE demangledName = 1";
    let report = report_of(database(&[NSYS, graphs]));
    assert_eq!(
        sum(&report["batches"], "total_ns", |row| row["name"]
            == "CUDA graph 2"),
        3_000_006
    );
    assert_eq!(anomalies(&report), json!([["graphs-as-batches", 1, false]]));
}

#[test]
fn health_is_complete_only_if_no_work_of_a_device_is_left_out() {
    let table = |name| format!("CREATE TABLE {name} AS SELECT 1 AS start, 2 AS end");
    let warning = "CREATE TABLE DIAGNOSTIC_EVENT AS SELECT 2 AS severity, process AS globalPid,
        'CUPTI dropped 9 events' AS text FROM ranks WHERE rank = 0";
    for (change, expected) in [
        (
            &*table("OSRT_API"),
            json!([["events-not-imported", 1, false]]),
        ),
        (
            &table("VULKAN_WORKLOAD"),
            json!([["work-not-imported", 1, true]]),
        ),
        (warning, json!([["tool-warning", 1, true]])),
        (
            "DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE correlationId = 11",
            json!([["kernels-missing", 2, true]]),
        ),
        (
            "UPDATE CUPTI_ACTIVITY_KIND_MEMCPY SET end = 'soon' WHERE rowid = 1",
            json!([["bad-events", 1, true]]),
        ),
        (
            "UPDATE NVTX_EVENTS SET start = NULL WHERE text = 'step 1'",
            json!([["bad-events", 2, false]]),
        ),
    ] {
        let report = report_of(database(&[NSYS, change]));
        assert_eq!(anomalies(&report), expected, "{change}");
        assert_eq!(report["health"]["complete"], expected[0][2] == false);
    }
}

#[test]
fn a_report_gets_the_command_that_exports_it_unless_that_was_done() {
    let folder = folder_of(&[("run/it.nsys-rep", "NVIDIA Tegra Profiler Report")]);
    for command in [
        "report run/it.nsys-rep",
        "report run",
        "import run/it.nsys-rep -o t.gpt",
    ] {
        assert_refused(
            &folder.run(command),
            "nsys export --type sqlite --output run/it.sqlite run/it.nsys-rep",
        );
    }
    std::fs::write(folder.path("run/it.sqlite"), database(&[NSYS])).unwrap();
    assert_eq!(anomalies(&folder.json("report run")), json!([]));
    std::fs::write(folder.path("run/other.nsys-rep"), "NVIDIA").unwrap();
    assert_eq!(
        anomalies(&folder.json("report run")),
        json!([["file-not-imported", 1, true]])
    );
}
