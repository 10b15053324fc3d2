//! The lines that findings, the straggler and a hang name.

use gprec_format::{Api, Exit, Outcome};
use serde_json::{Value, json};

use super::{MS, Program, US, training};
use crate::fixture::{Folder, assert_says, select};

const ALL_REDUCE: &str = "ncclDevKernel_AllReduce_Sum_f32_RING_LL";

#[track_caller]
fn finding(report: &Value, id: &str) -> Value {
    let mut findings = report["findings"].as_array().unwrap().iter();
    let found = findings.find(|finding| finding["id"] == id);
    found
        .unwrap_or_else(|| panic!("no {id} in {:#}", report["findings"]))
        .clone()
}

#[test]
fn an_idle_device_is_traced_to_the_sampled_line() {
    let report = training().folder().json("report t.gpt");
    let idle = finding(&report, "device-idle");
    assert_eq!(
        select(&idle["lines"], "file line function"),
        json!([["t.py", 2, "load"]])
    );
    assert_says(
        idle["evidence"].as_str().unwrap(),
        &["The host was at load (t.py:2)."],
    );
    assert!(!idle["advice"].as_str().unwrap().contains("perf"));
    assert_says(
        report["verdict"]["text"].as_str().unwrap(),
        &["at load (t.py:2)"],
    );
}

#[test]
fn a_kernel_from_two_lines_names_both_with_their_shares() {
    let program = Program::of(|program| {
        program.repeat(10, |step| {
            step.launch("solve", "main@a.c:4", 30 * MS)
                .launch("solve", "main@a.c:5", 10 * MS);
            step.launch("tidy", "main@a.c:6", MS).wait("main@a.c:7");
        });
    });
    let dominant = finding(&program.folder().json("report t.gpt"), "dominant-kernel");
    assert_eq!(
        select(&dominant["lines"], "line share"),
        json!([[4, 0.75], [5, 0.25]])
    );
}

/// Rank 1 sleeps for 30 ms in each of 20 steps, and rank 0 waits for it. With `hangs`, it then
/// sleeps until the job is killed.
fn two_ranks(hangs: bool) -> Folder {
    let folder = Folder::new();
    for rank in 0..2 {
        let sleep_ns = u64::from(rank) * 30 * MS;
        let mut program = Program::of(|program| {
            program.repeat(20, |step| {
                step.sampled("main@t.py:8 load@t.py:2", sleep_ns)
                    .launch("gemm", "main@t.py:9", MS);
                step.launch(ALL_REDUCE, "main@t.py:10", 30 * MS - sleep_ns + 200 * US);
                step.wait("main@t.py:11");
            });
        });
        if hangs && rank == 0 {
            program
                .launch(ALL_REDUCE, "main@t.py:10", 0)
                .sampled("main@t.py:11", 20_000 * MS);
            let stuck = &mut program.commands.last_mut().unwrap().1;
            (stuck.outcome, stuck.start_ns) = (Outcome::Unfinished, stuck.launch_ns);
        } else if hangs {
            program.sampled("main@t.py:8 load@t.py:4", 20_000 * MS);
        }
        let mut trace = folder.record_as(&format!("{rank}.gpt"), Some(rank), 0, |catalog| {
            catalog.devices[0].api = Api::Cuda;
            catalog.processes[0].end_ns = Some(program.host_ns);
        });
        program.write(&mut trace, 1000);
        trace.status.time_ns = program.host_ns;
        trace.status.exit = hangs.then_some(Exit::Signal(9));
        trace.finish();
    }
    folder
}

#[test]
fn a_straggler_is_traced_to_its_sleep() {
    let report = two_ranks(false).json("report .");
    assert_eq!(report["straggler"]["rank"], 1);
    assert_eq!(select(&report["straggler"]["lines"], "line"), json!([[2]]));
    assert_says(
        report["verdict"]["text"].as_str().unwrap(),
        &["rank 1", "at load (t.py:2)"],
    );
}

#[test]
fn a_hang_names_the_lines_of_the_absent_rank_the_launch_and_the_wait() {
    let report = two_ranks(true).json("report .");
    assert_eq!(report["hang"]["missing_ranks"], json!([1]));
    assert_eq!(
        select(&report["hang"]["lines"], "line"),
        json!([[4], [10], [11]])
    );
    assert_says(
        report["verdict"]["text"].as_str().unwrap(),
        &["which was at load (t.py:4)"],
    );
}
