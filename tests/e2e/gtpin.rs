//! The C interface through which a GTPin tool hands over its counts.

use std::fs;

use gprec_tests::{C, Job, assert_mentions};
use serde_json::{Value, json};

fn tool() -> Job {
    let strict = ["-std=c99", "-pedantic", "-Werror", "-ldl"];
    Job::new(C::program("programs/gtpin_tool.c").args(strict).build())
}

fn column(rows: &Value, key: &str) -> Value {
    let rows = rows.as_array().unwrap();
    rows.iter().map(|row| row[key].clone()).collect()
}

#[test]
fn tiles_and_buckets_sum_to_the_tools_own_totals() {
    let job = tool().arg("code.bin");
    let assembly = "add (16|M0) r2.0<1>:d r2.0<1;1,0>:d 100000:d\n".repeat(2)
        + "mov (16|M0) r3.0<1>:d 100000:d\n";
    fs::write(job.path("code.asm"), assembly).unwrap();
    let assembler = Job::new("iga64").args(["-a", "-p=xehpc", "-Xno-autocompact", "-o"]);
    let assembler = assembler
        .arg(job.path("code.bin"))
        .arg(job.path("code.asm"));
    assembler.run().assert_success();

    let run = job.record();
    assert_eq!((run.said("taken"), run.said("mistakes_accepted")), (4, 0));
    let sites = run.each("site");
    let blocks: Value = run.trace.json(&["blocks"]);
    let kernel = &blocks["kernels"][0];
    assert_eq!(
        (&kernel["level"], &kernel["launches"]),
        (&json!("gen"), &json!(4))
    );
    assert_eq!(column(&kernel["blocks"], "count"), json!(sites[..2]));
    assert_eq!(kernel["instructions"], sites[0] * 2 + sites[1]);
    assert_eq!(kernel["active_lanes"], sites[2] * 3);
    assert_eq!(column(&kernel["mix"], "opcode"), json!(["mov", "add"]));
    let phrases = [
        "step_with_too_few_sites",
        "site 1, but has only 1",
        "0 tiles",
    ];
    assert_mentions(&blocks["uncounted"].to_string(), &phrases);
}

#[test]
fn kernels_and_launches_choose_what_the_tool_counts() {
    let run = tool().options(&["--blocks", "--launches", "1:2"]).record();
    let blocks: Value = run.trace.json(&["blocks", "--per-launch"]);
    assert_eq!(column(&blocks["kernels"], "launch"), json!([1, 2]));
    let run = tool().options(&["--blocks", "--kernels", "other"]).record();
    assert_eq!(run.said("taken"), 0);
}

#[test]
fn a_tool_that_is_not_recorded_runs_on() {
    let run = tool().run();
    run.assert_success();
    assert_eq!((run.said("taken"), run.said("mistakes_accepted")), (0, 0));
}
