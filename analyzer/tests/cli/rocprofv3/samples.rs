//! Files that rocprofv3 wrote on real GPUs, with figures that were computed from them in Python.

use gprec_format::{Kind, Ranges, Scope, Trace};
use serde_json::{Value, json};

use super::{assert_refused, columns};
use crate::fixture::Folder;
use crate::importing::{import_samples, sum, totals};

fn import(names: &[&str]) -> (Folder, std::process::Output) {
    import_samples("rocprofv3", names)
}

#[track_caller]
fn analysed(name: &str, command: &str) -> Value {
    let (folder, output) = import(&[name]);
    assert!(output.status.success(), "{output:?}");
    folder.json(&format!("{command} t.gpt"))
}

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn a_training_run() {
    let report = analysed("908_results.json.gz", "report");
    let kernels = &report["kernels"];
    assert_eq!(
        totals(kernels),
        [80, 43_915, 4_441_741_378, 1_310, 4_158_756_678]
    );
    assert_eq!(
        columns(&report["devices"], "name busy_ns span_ns"),
        json!([["AMD Instinct MI350X", 4_233_112_334_u64, 15_122_023_494_u64]])
    );
    let each = |key| {
        kernels
            .as_array()
            .unwrap()
            .iter()
            .map(move |kernel: &Value| kernel[key].as_u64())
    };
    let extremes = (
        each("min_ns").min().flatten(),
        each("max_ns").max().flatten(),
    );
    assert_eq!(extremes, (Some(560), Some(733_003_332)));
    let copies = |row: &Value| row["name"] == "__amd_rocclr_copyBuffer";
    assert_eq!(sum(kernels, "total_ns", copies), 10_051_659);
}

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn traces() {
    for (name, table, expected) in [
        ("kernel_trace.csv", "kernels", [4, 9, 96_160, 3, 34_040]),
        (
            "2024_kernel_trace.csv",
            "kernels",
            [3, 7, 795_453, 4, 413_506],
        ),
        (
            "vcopy_kernel_trace.csv",
            "kernels",
            [1, 3, 19_308, 3, 19_308],
        ),
        (
            "counter_collection.csv",
            "kernels",
            [4, 4, 196_900, 1, 52_151],
        ),
        ("hip_trace.csv", "api", [9, 17, 476_345_901, 1, 325_385_467]),
        (
            "memory_copy_trace.csv",
            "transfers",
            [2, 4, 329_162, 2, 176_761],
        ),
        (
            "2024_memory_copy_trace.csv",
            "transfers",
            [2, 2, 1_145_680, 1, 581_800],
        ),
    ] {
        assert_eq!(totals(&analysed(name, "report")[table]), expected, "{name}");
    }
    let overlapping = analysed("2024_kernel_trace.csv", "report");
    assert_eq!(overlapping["devices"][0]["busy_ns"], 299_425);
    let (folder, _) = import(&["vcopy_kernel_trace.csv", "vcopy_agent_info.csv"]);
    let devices = &folder.json("report t.gpt")["devices"];
    assert_eq!(devices[0]["name"], "AMD Instinct MI300X");
}

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn markers() {
    let (folder, _) = import(&["marker_api_trace.csv"]);
    let trace = Trace::open(&folder.path("t.gpt")).unwrap();
    let frame = trace
        .frames()
        .iter()
        .find(|frame| frame.kind == Kind::RANGES);
    let rows = trace.read::<Ranges>(frame.unwrap()).unwrap().rows;
    let marks = rows
        .iter()
        .filter(|range| range.scope == Scope::Instant)
        .count();
    let time: u64 = rows.iter().map(|range| range.duration_ns).sum();
    assert_eq!((rows.len(), marks, time), (5, 2, 4_962_639));
}

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn counters() {
    let merged = "mi300x_vcopy_pmc_perf.csv.gz";
    for (name, counter, expected) in [
        ("counter_collection.csv", "SQ_WAVES", [4, 65_536]),
        ("2024_counter_collection.csv", "SQ_WAVES", [7, 114_688]),
        (merged, "SQ_WAVES", [3, 49_152]),
        (merged, "SQ_INSTS_VALU", [3, 294_912]),
        (merged, "GRBM_GUI_ACTIVE", [3, 738_019]),
        (merged, "TCC_HIT_sum", [3, 205_488]),
        (merged, "TCC_MISS_sum", [3, 393_520]),
    ] {
        let rows = &analysed(name, "counters")["counters"];
        let found =
            ["launches", "total"].map(|key| sum(rows, key, |row| row["counter"] == counter));
        assert_eq!(found, expected, "{counter} in {name}");
    }
    let rows = &analysed(merged, "counters")["counters"];
    assert_eq!(
        (sum(rows, "launches", |_| true), &rows[0]["passes"]),
        (6_027, &json!(12))
    );
}

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn pc_sampling() {
    let reasons = [
        "waitcnt",
        "issued",
        "alu_dependency",
        "no_instruction_available",
        "other_wait",
        "unknown",
    ];
    let by_reason = |stalls: &Value, keep: &dyn Fn(&Value) -> bool| {
        reasons.map(|reason| sum(&stalls["sites"], &format!("reasons/{reason}"), keep))
    };
    let at = |stalls: &Value, key: &str, value: Value| -> u64 {
        by_reason(stalls, &|site| site[key] == value).iter().sum()
    };
    let stochastic = analysed("pc_sampling_stochastic_debug.csv", "stalls");
    assert_eq!(by_reason(&stochastic, &|_| true), [71, 20, 5, 1, 0, 0]);
    assert_eq!(
        at(&stochastic, "instruction", json!("s_waitcnt vmcnt(0)")),
        52
    );
    assert_eq!(at(&stochastic, "line", json!(82)), 23);
    let host_trap = analysed("pc_sampling_host_trap.csv", "stalls");
    assert_eq!(by_reason(&host_trap, &|_| true), [0, 0, 0, 0, 0, 79]);
    assert_eq!(at(&host_trap, "instruction", json!("s_endpgm")), 36);
}

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn files_without_events() {
    for name in ["hip_api_stats.csv", "vcopy_agent_info.csv"] {
        assert_refused(&import(&[name]).1, "holds no events");
    }
}
