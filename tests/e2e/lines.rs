//! Each finding on a real program names the line of that program's fault.

use std::fs;

use gprec_tests::{C, Job, Runtime, paths};
use serde_json::Value;

const SOURCE: &str = "programs/opencl/faults.c";

fn report(case: &str) -> Value {
    let flags = ["-g", "-Wl,--no-as-needed", "-lOpenCL"];
    let job = Job::new(C::program(SOURCE).args(flags).build()).args([case, "slow"]);
    job.on(Runtime::Pocl).record().trace.json(&["report"])
}

/// Returns the text of the line that an object of the report names.
#[track_caller]
fn text_of(line: &Value) -> String {
    assert!(
        line["file"]
            .as_str()
            .is_some_and(|file| file.ends_with(SOURCE)),
        "{line}"
    );
    let source = fs::read_to_string(paths::source(SOURCE)).unwrap();
    let number = line["line"].as_u64().unwrap() as usize;
    source.lines().nth(number - 1).unwrap().into()
}

#[track_caller]
fn first_line(report: &Value, id: &str) -> Value {
    let mut findings = report["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["id"] == id);
    let finding = finding.unwrap_or_else(|| panic!("no {id} in {:#}", report["findings"]));
    let place = format!("faults.c:{})", finding["lines"][0]["line"]);
    assert!(
        finding["evidence"].as_str().unwrap().contains(&place),
        "{finding:#}"
    );
    finding["lines"][0].clone()
}

#[test]
fn a_finding_names_the_call_that_it_is_about() {
    for (id, text) in [
        ("wait-after-launch", "slow ? clFinish"),
        (
            "blocking-transfers",
            "clEnqueueReadBuffer(b.queue, cells, slow",
        ),
        ("small-transfers", "clEnqueueWriteBuffer"),
        ("failing-calls", "return clEnqueueNDRangeKernel"),
    ] {
        let line = first_line(&report(&id.replace('-', "_")), id);
        assert!(text_of(&line).contains(text), "{id}: {line}");
    }
}

#[test]
fn idle_time_in_native_code_lies_between_two_lines() {
    let line = first_line(&report("device_idle"), "device-idle");
    for side in [&line["since"], &line] {
        assert!(
            text_of(side).contains("return clEnqueueNDRangeKernel"),
            "{line}"
        );
    }
}
