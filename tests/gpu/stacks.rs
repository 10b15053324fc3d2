//! Kernels have PyTorch's operators, and the lines of the user's code.

use std::collections::{BTreeMap, BTreeSet};

use gprec_tests::stacks::Stack;
use gprec_tests::{Recording, cuda};
use serde_json::Value;

fn record(case: &str) -> Recording {
    let job = cuda::python("operators.py").arg(case);
    job.options(&["--paused"]).record()
}

/// The names of the nodes that the program printed, each with the line that made it.
fn nodes(run: &Recording) -> Vec<(&str, u32)> {
    let pairs = run.stdout.lines().filter_map(|line| line.split_once(' '));
    Vec::from_iter(pairs.map(|(node, line)| (node, line.parse().unwrap())))
}

fn users_line(stack: &Stack) -> Option<u32> {
    stack.users_frame()?.line
}

#[test]
fn operators_have_the_kernels_that_pytorchs_profiler_gives_them() {
    let run = record("counts");
    let theirs: BTreeMap<String, u64> = serde_json::from_str(&run.stdout).unwrap();
    let (mut ours, mut with_a_line_ns, mut all_ns) = (BTreeMap::new(), 0, 0);
    for launch in run.trace.stacks().launches() {
        let stack = launch.stack.unwrap_or_default();
        let operator = stack.operators().pop().unwrap_or(&launch.kernel);
        *ours.entry(operator.to_owned()).or_insert(0) += 1;
        all_ns += launch.duration_ns;
        if users_line(stack.forward.as_deref().unwrap_or(&stack)).is_some() {
            with_a_line_ns += launch.duration_ns;
        }
    }
    assert!(theirs.len() > 10);
    assert_eq!(ours, theirs);
    assert!(
        with_a_line_ns >= all_ns / 100 * 99,
        "{with_a_line_ns} of {all_ns}"
    );
}

#[test]
fn the_report_has_those_operators_and_a_line_for_nearly_all_device_time() {
    let run = record("counts");
    let theirs: BTreeMap<String, u64> = serde_json::from_str(&run.stdout).unwrap();
    let report: Value = run.trace.json(&["report"]);
    let rows = |key: &str| report[key].as_array().expect(key).iter();
    let number = |row: &Value, key: &str| row[key].as_u64().unwrap_or(0);
    let launching = rows("operators").filter(|row| number(row, "launches") != 0);
    let ours = launching.map(|row| {
        (
            row["name"].as_str().unwrap().into(),
            number(row, "launches"),
        )
    });
    assert_eq!(BTreeMap::from_iter(ours), theirs);
    let is_own = |row: &&Value| {
        row["file"]
            .as_str()
            .is_some_and(|file| file.contains("programs/python/"))
    };
    let with_a_line_ns: u64 = rows("lines")
        .filter(is_own)
        .map(|row| number(row, "device_ns"))
        .sum();
    let all_ns: u64 = rows("kernels").map(|row| number(row, "total_ns")).sum();
    assert!(with_a_line_ns >= all_ns / 100 * 99, "{:#}", report["lines"]);
}

#[test]
fn backward_kernels_have_the_lines_of_their_forward_operators() {
    let run = record("backward");
    let expected = BTreeSet::from_iter(
        nodes(&run)
            .into_iter()
            .map(|(node, line)| (node, Some(line))),
    );
    let launches = run.trace.stacks().launches();
    let stacks = launches.iter().map(|launch| launch.stack.as_ref().unwrap());
    let found = stacks.filter_map(|stack| {
        let node = *stack.operators().first()?;
        let is_printed = expected.iter().any(|&(printed, _)| printed == node);
        is_printed.then(|| (node, stack.forward.as_deref().and_then(users_line)))
    });
    assert_eq!(expected.len(), 5);
    assert_eq!(BTreeSet::from_iter(found), expected, "{launches:#?}");
}

#[test]
fn a_graphs_kernels_have_the_operators_and_lines_of_their_capture() {
    let run = record("graph");
    let lines = nodes(&run).into_iter().map(|(_, line)| Some(line));
    let once = Vec::from_iter(
        ["aten::sin", "aten::tanh", "aten::exp"]
            .map(Some)
            .into_iter()
            .zip(lines),
    );
    let launches = run.trace.stacks().launches();
    let captured = launches
        .iter()
        .filter_map(|launch| launch.capture_stack.as_ref());
    let found = captured.map(|stack| (stack.operators().pop(), users_line(stack)));
    assert_eq!(Vec::from_iter(found), once.repeat(3), "{launches:#?}");
}

/// nvcc puts a function of the kernel's name, a stub and its runtime between that line and the call.
#[test]
fn a_launch_with_chevrons_has_its_own_line() {
    let source = include_str!("../programs/cuda/runtime.cu");
    let run = cuda::nvcc_program("runtime steps", &["-g"]).record();
    let launches = run.trace.stacks().launches();
    assert!(launches.len() > 300);
    for launch in launches {
        let stack = launch.capture_stack.or(launch.stack).unwrap();
        let line = users_line(&stack).and_then(|line| source.lines().nth(line as usize - 1));
        assert!(line.is_some_and(|text| text.contains("<<<")), "{stack:#?}");
    }
}

#[test]
fn tritons_kernels_have_the_users_line() {
    let launches = cuda::python("uses_triton.py")
        .record()
        .trace
        .stacks()
        .launches();
    assert!(launches.len() >= 22);
    for launch in launches {
        let stack = launch.capture_stack.or(launch.stack).unwrap();
        let file = stack.users_frame().and_then(|frame| frame.file.as_deref());
        assert!(
            file.is_some_and(|file| file.ends_with("uses_triton.py")),
            "{stack:#?}"
        );
    }
}
