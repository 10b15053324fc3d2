//! Saved reports, runs that went wrong, and bad input.

use std::fs;

use gprec_format::{Exit, Outcome};
use serde_json::json;

use super::totals::every_verdict;
use super::*;

fn looping(duration_ns: u64) -> Program {
    let step = |run: &mut Program| _ = run.launch("one", duration_ns).launch("two", MS);
    program().repeat(40, step).clone()
}

#[test]
fn a_saved_report_compares_as_its_trace_does() {
    for folder in [every_verdict(), runs(&looping(MS), &looping(2 * MS))] {
        let report = folder.text("report a.gpt --format json");
        let windows = format!("\u{feff}{}", report.replace('\n', "\r\n"));
        let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [report.into_bytes(), windows.into_bytes(), wide] {
            fs::write(folder.path("a.json"), bytes).unwrap();
            assert_eq!(
                folder.json("diff a.json b.gpt"),
                folder.json("diff a.gpt b.gpt")
            );
        }
    }
}

#[test]
fn a_report_of_the_first_release_is_judged_by_totals() {
    let folder = runs(&looping(MS), &looping(2 * MS));
    let mut report = folder.json("report a.gpt");
    report.as_object_mut().unwrap().remove("verdict").unwrap();
    fs::write(folder.path("old.json"), report.to_string()).unwrap();
    assert_eq!(status(&folder, "diff old.json a.gpt --fail-above 1"), 0);
    assert_says(
        &said(&folder, "old.json b.gpt --fail-above 10"),
        &[
            "FAILED: the work on the devices got 50.0% slower",
            "save it again",
        ],
    );
}

#[test]
fn kernels_that_a_report_has_left_out_are_not_new() {
    let folder = every_verdict();
    folder.text("report a.gpt --format json --top 1 -o top.json");
    assert_says(
        &said(&folder, "top.json a.gpt --fail-above 1"),
        &["PASSED", "only some of its"],
    );
}

#[test]
fn a_run_that_crashed_or_is_incomplete_fails_the_gate() {
    let folder = runs(&looping(MS), &looping(MS));
    let quick = looping(MS / 2);
    quick.write(&folder, "killed.gpt", |trace| {
        trace.status.exit = Some(Exit::Signal(9))
    });
    quick.write(&folder, "failed.gpt", |trace| {
        trace.status.exit = Some(Exit::Code(3))
    });
    quick.write(&folder, "dropped.gpt", |trace| {
        trace.status.records_dropped = 1
    });
    quick.write(&folder, "untimed.gpt", |trace| {
        trace.commands([untimed("one", 0, Outcome::Failed)])
    });
    program().write(&folder, "early.gpt", |trace| {
        trace.status.exit = Some(Exit::Signal(11))
    });
    let whole = fs::read(folder.path("b.gpt")).unwrap();
    fs::write(folder.path("cut.gpt"), &whole[..whole.len() - 10]).unwrap();
    folder.text("report killed.gpt --format json -o killed.json");
    for (name, cause) in [
        ("killed.gpt", "killed by signal 9"),
        ("killed.json", "killed by signal 9"),
        ("failed.gpt", "failed with status 3"),
        ("dropped.gpt", "is incomplete"),
        ("untimed.gpt", "is incomplete"),
        ("early.gpt", "killed by signal 11"),
        ("cut.gpt", "is incomplete"),
    ] {
        for pair in [format!("a.gpt {name}"), format!("{name} a.gpt")] {
            let arguments = format!("{pair} --fail-above 1000");
            let diff = gate(&folder, &arguments);
            assert_eq!(
                (&diff["failed"], diff["faults"].as_array().unwrap().len()),
                (&json!(true), 1)
            );
            assert_says(
                &said(&folder, &arguments),
                &[&format!("FAILED: {name} "), cause],
            );
            assert_says(
                &folder.text(&format!("diff {pair}")),
                &[&format!("Warning: {name} "), cause],
            );
        }
    }
}

#[test]
fn another_device_is_warned_of() {
    let folder = runs(&looping(MS), looping(MS).on_the_cpu());
    let warnings = ["differ: Big GPU, then Small CPU"];
    assert_says(&folder.text("diff a.gpt b.gpt --fail-above 1"), &warnings);
    let csv = folder.run("diff a.gpt b.gpt --format csv");
    assert_says(&String::from_utf8(csv.stderr).unwrap(), &warnings);
}

#[test]
fn bad_input_is_refused_and_nothing_is_overwritten() {
    let folder = runs(&looping(MS), &program());
    let report = folder.text("report a.gpt --format json");
    let later = report.replace("\"schema\": 1", "\"schema\": 2");
    let deep = format!("{{\"x\": {}", "[".repeat(1 << 20));
    for (name, text) in [
        ("a.json", &report[..]),
        ("cut.json", &report[..200]),
        ("later.json", &later),
        ("deep.json", &deep),
    ] {
        fs::write(folder.path(name), text).unwrap();
    }
    for (arguments, phrase) in [
        ("cut.json b.gpt", "at line"),
        ("deep.json b.gpt", "not a whole report"),
        ("later.json b.gpt", "schema 2"),
        ("a.gpt missing.gpt", "missing.gpt"),
        (
            "a.gpt b.gpt --fail-above 10",
            "b.gpt has no timed kernel or",
        ),
        (
            "a.gpt a.gpt --fail-above 10 --kernels typo",
            "nothing to judge",
        ),
        ("a.gpt b.gpt --fail-above nan", "percentage"),
        ("a.gpt b.gpt --fail-above -3", "percentage"),
        ("a.json b.gpt -o ./a.json", "another name"),
        ("a.json b.gpt -o b.gpt", "another name"),
    ] {
        let output = folder.run(&format!("diff {arguments}"));
        assert_eq!(output.status.code(), Some(2), "{arguments}");
        assert_says(&String::from_utf8(output.stderr).unwrap(), &[phrase]);
    }
    assert_eq!(fs::read_to_string(folder.path("a.json")).unwrap(), report);
}
