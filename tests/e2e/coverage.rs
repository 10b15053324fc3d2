//! Every OpenCL function reaches the trace, by its own name and with its own result.

use std::fs;

use gprec_tests::{Runtime, assert_mentions, opencl_program};

/// The slots of the headers' dispatch table, less those that only Windows has.
fn dispatch_table() -> Vec<String> {
    let header = fs::read_to_string("/usr/include/CL/cl_icd.h").unwrap();
    let (_, table) = header
        .split_once("typedef struct _cl_icd_dispatch")
        .unwrap();
    let (table, _) = table.split_once("} cl_icd_dispatch").unwrap();
    let names = table
        .split([' ', '*', '\n'])
        .filter_map(|word| word.strip_suffix(';'));
    let portable = names
        .filter(|name| name.starts_with("cl") && !name.contains("D3D") && !name.contains("DX9"));
    portable.map(String::from).collect()
}

#[test]
fn every_function_of_the_dispatch_table_is_recorded() {
    let functions = dispatch_table();
    assert!(functions.len() >= 133, "{functions:?}");
    let run = opencl_program(Runtime::Pocl, "observer null_calls")
        .args(&functions)
        .record_unchanged();

    // The first two calls are the program's search for a device.
    let recorded: Vec<_> = run
        .trace
        .calls()
        .into_iter()
        .skip(2)
        .map(|call| call.name)
        .collect();
    assert_eq!(recorded, functions);
    let report = run.trace.report();
    for function in functions.iter().filter(|function| run.said(function) < 0) {
        assert_eq!(report.errors(function), 1, "{function}");
    }
    assert_eq!(report.health.commands_submitted, 0);
}

#[test]
fn errors_are_counted_and_named() {
    let run = opencl_program(Runtime::Pocl, "observer error_codes").record_unchanged();
    let report = run.trace.report();
    assert_eq!(
        (
            report.calls("clSetKernelArg"),
            report.errors("clSetKernelArg")
        ),
        (3, 2)
    );
    // One of these failures had nowhere to put its code.
    assert_eq!(
        (
            report.calls("clCreateBuffer"),
            report.errors("clCreateBuffer")
        ),
        (3, 2)
    );
    let names = [
        "CL_INVALID_ARG_INDEX",
        "CL_INVALID_KERNEL_NAME",
        "CL_INVALID_BUFFER_SIZE",
    ];
    assert_mentions(&run.trace.text(&["log"]), &names);
}
