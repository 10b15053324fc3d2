//! The report and the log of the demo program, whose every launch and copy is known from its source.

use std::fs;

use gprec_tests::{C, Job, Report, Runtime, Trace, assert_mentions};

pub(crate) fn heat() -> Job {
    Job::new(C::program("demo/heat.c").args(["-lOpenCL", "-lm"]).build()).on(Runtime::Pocl)
}

fn heat_trace() -> Trace {
    heat().record().trace
}

#[test]
fn json_has_the_programs_own_counts() {
    let report = heat().record_unchanged().trace.report();
    assert_eq!(
        (report.schema, report.assert_complete().health.exit_code),
        (1, Some(0))
    );
    for (kernel, launches) in [("diffuse", 3000), ("heat_source", 3000), ("sum_rows", 30)] {
        report.assert_launches(kernel, launches, launches);
    }
    assert!(
        report
            .kernels
            .iter()
            .map(|kernel| kernel.total_ns)
            .rev()
            .is_sorted()
    );
    assert_eq!(report.calls("clSetKernelArg"), 2 * 3000 + 3000 + 2 * 30);
    let read = report
        .transfers
        .iter()
        .find(|row| row.kind == "device-to-host")
        .unwrap();
    assert_eq!(
        (read.calls, read.bytes),
        (31, Some(30 * 256 * 4 + 256 * 256 * 4))
    );
    assert_eq!(
        (report.devices.len(), report.devices[0].r#type.as_str()),
        (1, "cpu")
    );
}

#[test]
fn every_format_has_every_section() {
    let trace = heat_trace();
    for format in ["text", "md", "csv"] {
        let text = trace.text(&["report", "--format", format]);
        assert_mentions(
            &text,
            &[
                "diffuse",
                "sum_rows",
                "clEnqueueNDRangeKernel",
                "device-to-host",
                "p99",
            ],
        );
    }
    let text = trace.text(&["report"]);
    assert!(
        text.lines().all(|line| line.chars().count() <= 100),
        "{text}"
    );

    let file = trace.path.with_extension("txt");
    assert_eq!(trace.text(&["report", "-o", file.to_str().unwrap()]), "");
    assert_eq!(fs::read_to_string(file).unwrap(), text);
}

#[test]
fn top_sort_and_kernels_choose_the_rows() {
    let trace = heat_trace();
    let names = |options: &[&str]| {
        let report: Report = trace.json(&[&["report"], options].concat());
        report
            .kernels
            .into_iter()
            .map(|kernel| kernel.name)
            .collect::<Vec<_>>()
    };
    assert_eq!(names(&["--top", "1"]), names(&[])[..1]);
    assert_eq!(names(&["--kernels", "^s.m"]), ["sum_rows"]);
    assert_eq!(names(&["--sort", "calls"])[2], "sum_rows");
}

#[test]
fn the_log_is_in_time_order_and_agrees_with_the_report() {
    let trace = heat_trace();
    let (calls, report) = (trace.calls(), trace.report());
    assert!(calls.is_sorted_by_key(|call| call.start_ns));
    assert_eq!(
        calls.len() as i64,
        report.api.iter().map(|row| row.calls).sum::<i64>()
    );
    let commands = trace.commands();
    let kernels = commands.iter().filter(|command| command.kind == "kernel");
    assert_eq!(
        kernels
            .map(|kernel| kernel.duration_ns)
            .sum::<Option<i64>>(),
        report.devices[0].kernel_ns
    );
    trace.assert_causal(commands.len(), "clEnqueueReadBuffer");
}

#[test]
fn info_and_check_describe_a_whole_trace() {
    let trace = heat_trace();
    assert_mentions(
        &trace.text(&["info"]),
        &["heat", &trace.report().devices[0].name],
    );
    assert_eq!(trace.run(&["check"]).assert_success().stderr, "");
}

#[test]
fn gprec_can_print_the_report_itself() {
    let run = heat().options(&["--report"]).record_unchanged();
    assert!(
        run.stderr.contains(&run.trace.text(&["report"])),
        "{}",
        run.stderr
    );
}
