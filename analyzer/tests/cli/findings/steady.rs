//! With steps, the findings judge the steady state, and start-up is accounted apart.

use serde_json::json;

use super::{MS, US, finding, ids};
use crate::fixture::{Folder, Recording, assert_says, call, kernel, select};

/// Writes 40 steps from `from_ns`, of 200 kernels of 2 us that are launched every 20 us.
fn launch_bound_steps(trace: &mut Recording, from_ns: u64) {
    let launches = || (0..40 * 200).map(|at| (at % 200, from_ns + at * 20 * US));
    trace.calls(launches().map(|(_, at)| call("clEnqueueNDRangeKernel", at, 5 * US)));
    trace.commands(
        launches().map(|(kind, at)| kernel(&format!("k{kind}"), at, at + 5 * US, 2 * US)),
    );
}

#[test]
fn a_long_start_up_neither_dilutes_nor_outranks_the_steady_state() {
    let folder = Folder::with(|trace| {
        // A kernel takes 3 s to compile, and then the host reads its data for 7 s.
        trace.calls([call("clEnqueueNDRangeKernel", 0, 5 * US)]);
        trace.commands([kernel("init", 0, 3000 * MS, 10 * US)]);
        launch_bound_steps(trace, 10_000 * MS);
    });
    let report = folder.json("report t.gpt");
    assert_eq!(
        select(&report["findings"], "id scope"),
        json!([["launch-bound", "steady"], ["warm-up", "start-up"]])
    );
    assert_eq!(report["findings"][1]["saving_ns"], 3000 * MS);
    let steady_ns = report["findings"][0]["scope_ns"].as_u64().unwrap();
    assert!((152 * MS..=160 * MS).contains(&steady_ns), "{steady_ns}");
    let phrases = [
        "90% of the steady steps",
        "3.00 s of start-up, 30% of the run",
    ];
    assert_says(&folder.text("report t.gpt"), &phrases);
}

#[test]
fn a_long_launch_in_every_step_is_no_outlier() {
    // A step is one kernel that marks it, and 30 of one name and size, of which the last may be long.
    let with_long = |is_long: fn(u64) -> bool| {
        let (mut now_ns, mut launches) = (0, Vec::new());
        for (step, layer) in (0..12).flat_map(|step| (0..31).map(move |layer| (step, layer))) {
            let duration_ns = if layer == 30 && is_long(step) {
                100 * MS
            } else {
                MS
            };
            let name = if layer == 0 { "embed" } else { "gemm" };
            launches.push(kernel(name, now_ns, now_ns, duration_ns));
            now_ns += duration_ns;
        }
        Folder::with(|trace| trace.commands(launches))
    };
    assert_eq!(ids(&with_long(|_| true)), ["dominant-kernel"]);
    let once = finding(&with_long(|step| step == 6), "outlier-launches");
    assert_eq!(once["saving_ns"], 99 * MS);
}

#[test]
fn of_many_ranks_only_steady_states_are_judged() {
    let folder = Folder::new();
    for rank in 0..20 {
        let mut trace = folder.record(&format!("{rank}.gpt"), Some(rank), 0);
        trace.commands([kernel("init", 0, 0, 10 * US)]);
        launch_bound_steps(&mut trace, 10_000 * MS);
        trace.finish();
    }
    let findings = &folder.json("report .")["findings"];
    assert_eq!(
        select(findings, "id scope"),
        json!([["launch-bound", "steady"]])
    );
}
