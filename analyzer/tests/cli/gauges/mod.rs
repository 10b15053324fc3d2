//! Device memory and metrics, on modelled jobs whose truth is arithmetic, and on real ones.

mod memory;
mod metrics;
mod real;

use crate::fixture::{Folder, Recording, call, kernel};

const MS: u64 = 1_000_000;

/// Writes steps of three kernels from 100 ms on. Each has its length, and its device's busy time.
/// Returns the time at which each begins.
fn write_steps(trace: &mut Recording, steps: &[(u64, u64)]) -> Vec<u64> {
    let (mut starts, mut now_ns) = (Vec::new(), 100 * MS);
    let (mut calls, mut commands) = (Vec::new(), Vec::new());
    for &(step_ns, busy_ns) in steps {
        for (at, name) in (0..).zip(["forward", "backward", "update"]) {
            let (launch_ns, each_ns) = (now_ns + at * 1000, busy_ns / 3);
            calls.push(call("clEnqueueNDRangeKernel", launch_ns, 500));
            commands.push(kernel(
                name,
                launch_ns,
                now_ns + 5000 + at * each_ns,
                each_ns,
            ));
        }
        calls.push(call("clFinish", now_ns + 4000, busy_ns + 2000));
        starts.push(now_ns);
        now_ns += step_ns;
    }
    trace.calls(calls);
    trace.commands(commands);
    starts
}

fn finding(folder: &Folder, trace: &str, id: &str) -> Option<serde_json::Value> {
    let report = folder.json(&format!("report {trace}"));
    let mut findings = report["findings"].as_array().unwrap().iter();
    findings.find(|finding| finding["id"] == id).cloned()
}
