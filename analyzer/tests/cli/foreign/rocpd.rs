//! rocprofv3's database.

use serde_json::json;

use super::{ROCPD, anomalies, commands, database, folder_of, report_of};
use crate::importing::columns;

const TO_VERSION_4: &str = include_str!("../../../../testdata/rocpd/to-version-4.sql");

#[test]
fn both_versions_give_work_calls_ranges_counters_and_the_rank() {
    for scripts in [&[ROCPD][..], &[ROCPD, TO_VERSION_4]] {
        let folder = folder_of(&[("a", database(scripts))]);
        assert_eq!(
            commands(
                &folder,
                "a",
                "kind rank tid launch_ns start_ns duration_ns bytes global_size"
            ),
            json!([
                ["kernel", 2, 71, 100, 203, 301, null, [640, 2, 1]],
                ["kernel", 2, 71, 160, 604, 201, null, [640, 2, 1]],
                ["device-to-host", 2, 71, 210, 1101, 50, 4096, null],
            ])
        );
        let report = folder.json("report a");
        assert_eq!(anomalies(&report), json!([]));
        assert_eq!(
            columns(&report["devices"], "name api"),
            json!([["Test GPU", "hip"]])
        );
        assert_eq!(
            columns(&report["ranges"], "name kernel_ns transfer_ns")[0],
            json!(["solve", 502, 50])
        );
        assert_eq!(
            columns(&report["api"], "name calls errors"),
            json!([["hipMemcpy", 1, null], ["hipLaunchKernel", 2, null]])
        );
        assert_eq!(
            columns(
                &folder.json("counters a")["counters"],
                "kernel counter launches total"
            ),
            json!([["scale(float*)", "SQ_WAVES", 2, 50]])
        );
        let text = folder.json("info a").to_string();
        assert!(
            text.contains("node7") && !text.contains("hunter2"),
            "{text}"
        );
    }
}

#[test]
fn ranks_are_read_from_a_folder_or_from_a_merged_database() {
    let other =
        (ROCPD.replace("_a1", "_b2").replace("70,", "80,")).replace("RANK\": \"2", "RANK\": \"3");
    let folder = folder_of(&[
        ("merged", database(&[ROCPD, &other])),
        ("node7/70_results.db", database(&[ROCPD])),
        ("node7/80_results.db", database(&[&other])),
    ]);
    for path in ["merged", "node7"] {
        let report = folder.json(&format!("report {path}"));
        assert_eq!(
            columns(&report["ranks"], "rank kernel_ns"),
            json!([[2, 502], [3, 502]])
        );
        assert_eq!(columns(&report["devices"], "kernel_ns"), json!([[1004]]));
        assert_eq!(
            folder.json(&format!("counters {path}"))["counters"][0]["launches"],
            4
        );
    }
}

#[test]
fn a_kernel_whose_symbol_is_missing_is_counted() {
    let report = report_of(database(&[
        ROCPD,
        "UPDATE rocpd_kernel_dispatch_a1 SET kernel_id = 99 WHERE id = 1",
    ]));
    assert_eq!(anomalies(&report)[0], json!(["bad-events", 1, true]));
    assert_eq!(
        columns(&report["kernels"], "calls total_ns"),
        json!([[1, 201]])
    );
}
