//! Real databases, whose totals come from `sqlite3` on their raw tables.

use serde_json::{Value, json};

use crate::importing::{columns, import_samples, sum};

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn exports_of_nsight_systems_have_their_totals() {
    for (name, expected) in [
        (
            "h100_2gpu_1s.sqlite",
            [3_442, 44_829_522, 904, 110_318_980_178, 5_796, 16_782],
        ),
        (
            "mfu_2gpu_before.sqlite",
            [4_010, 535_200_650, 1_020, 8_046_134_544, 7_466, 19_118],
        ),
    ] {
        let report = import_samples("nsys", &[name]).0.json("report t.gpt");
        let all = |table: &str, key| sum(&report[table], key, |row: &Value| row["kind"] != "fill");
        let found = [
            all("kernels", "calls"),
            all("kernels", "total_ns"),
            all("transfers", "calls"),
            all("transfers", "bytes"),
            all("api", "calls"),
            all("ranges", "calls"),
        ];
        assert_eq!(found, expected);
        assert_eq!(columns(&report["devices"], "id"), json!([[0], [1]]));
        assert_eq!(columns(&report["ranks"], "rank"), json!([[0], [1]]));
    }
}

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn the_unequal_phases_of_a_step_are_not_taken_for_steps() {
    let folder = import_samples("nsys", &["mfu_2gpu_before.sqlite"]).0;
    let text = folder.text("steps t.gpt");
    assert!(text.contains("157 launches in each"), "{text}");
    assert!(!text.contains("Start-up"), "{text}");
}
