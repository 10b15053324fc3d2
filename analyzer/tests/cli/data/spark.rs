//! The example job for Spark, in local mode.

use std::collections::BTreeMap;

use serde_json::json;

use super::*;

#[test]
#[ignore = "needs Spark and Java"]
fn the_hot_kernel_job_gives_the_reports_figures() {
    let folder = ranks(4);
    add_profiles(&folder);
    folder.text("export ranks --to parquet -o tables");
    let mut job = folder.python("analyzer/python/examples/hot_kernels.py");
    job.args(["tables", "--top", "100"]);
    job.env(
        "PYSPARK_SUBMIT_ARGS",
        "--master local[2] --conf spark.ui.enabled=false pyspark-shell",
    );
    let output = job.env("SPARK_LOCAL_IP", "127.0.0.1").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let rows: Value = rows.map(Result::unwrap).collect();

    // The report has a row for each device.
    let mut kernels = BTreeMap::<_, Vec<Value>>::new();
    for row in folder.json("report ranks")["kernels"].as_array().unwrap() {
        let key = format!("{} {}", row["name"], row["kernel_id"]);
        kernels.entry(key).or_default().push(row.clone());
    }
    let expected = kernels.values().map(|rows| {
        let all = |key: &'static str| rows.iter().filter_map(move |row| row[key].as_u64());
        let sums = ["calls", "timed", "total_ns"].map(|key| all(key).reduce(|a, b| a + b));
        let (name, id) = (&rows[0]["name"], &rows[0]["kernel_id"]);
        json!([
            name,
            id,
            sums[0],
            sums[1],
            sums[2],
            all("min_ns").min(),
            all("max_ns").max()
        ])
    });
    let found = select(&rows, "name kernel_id calls timed total_ns min_ns max_ns");
    assert_eq!(sorted(found), sorted(expected.collect()));
    assert_eq!(select(&rows, "name ranks")[0], json!(["gemm", 3]));
}
