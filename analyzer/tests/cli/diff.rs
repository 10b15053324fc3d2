//! `ganalyze diff` on runs whose differences and noise are made here.

use std::fs;

use fastrand::Rng;
use gprec_format::{CommandKind, DeviceId, Outcome};
use serde_json::json;

use crate::fixture::*;

fn launches(name: &str, count: u64, duration_ns: u64) -> Vec<CommandSpec> {
    let launch = |at| kernel(name, at * 10, at * 10, duration_ns);
    (0..count).map(launch).collect()
}

fn with_id(id: u64, mut specs: Vec<CommandSpec>) -> Vec<CommandSpec> {
    (specs.iter_mut()).for_each(|spec| spec.0.kernel_id = Some(id));
    specs
}

fn runs(base: &[Vec<CommandSpec>], new: &[Vec<CommandSpec>]) -> Folder {
    let folder = Folder::new();
    for (name, commands) in [("a.gpt", base), ("b.gpt", new)] {
        let mut trace = folder.record(name, None, 0);
        trace.commands(commands.concat());
        trace.finish();
    }
    folder
}

fn status(folder: &Folder, arguments: &str) -> i32 {
    folder.run(arguments).status.code().unwrap()
}

fn every_verdict() -> Folder {
    let copies = |ns| vec![other(CommandKind::HostToDevice, 64, 0, ns); 10];
    let run = |slow, fast, more, only, copy| {
        [
            launches("slow", 10, slow),
            launches("fast", 10, fast),
            launches("more", more, 10_000),
            launches(only, 10, 10_000),
            launches("same", 10, 10_000),
            copies(copy),
        ]
    };
    runs(
        &run(10_000, 10_000, 10, "old", 10_000),
        &run(13_000, 5000, 20, "young", 11_000),
    )
}

#[test]
fn each_kind_of_change_is_named() {
    let folder = every_verdict();
    let diff = folder.json("diff a.gpt b.gpt");
    assert_eq!(
        select(&diff["kernels"], "name verdict change new_calls"),
        json!([
            ["slow", "slower", 0.3, 10],
            ["fast", "faster", -0.5, 10],
            ["young", "new", null, 10],
            ["old", "gone", null, null],
            ["more", "more-calls", 0.0, 20],
            ["same", "same", 0.0, 10]
        ])
    );
    assert_eq!(
        select(&diff["transfers"], "kind verdict base_total_ns"),
        json!([["host-to-device", "slower", 100_000]])
    );
    assert_eq!(diff["warnings"], json!([]));
    assert_eq!(status(&folder, "diff a.gpt b.gpt --fail-above 30"), 0);
    assert_eq!(status(&folder, "diff a.gpt b.gpt --fail-above 29.5%"), 1);
    let chosen = "diff a.gpt b.gpt --fail-above 5 --kernels fast";
    assert_eq!(status(&folder, chosen), 0);
    let markdown = folder.run("diff a.gpt b.gpt --fail-above 20 --format md");
    assert_says(
        &String::from_utf8(markdown.stdout).unwrap(),
        &[
            "FAILED: slow got more than 20% slower",
            "| slow | FAILS | +30.0% | 2.0% | 10.0 us | 13.0 us | 10 | 10 | 100 us | 130 us |",
        ],
    );
}

#[test]
fn a_saved_report_compares_as_its_trace_does() {
    let folder = every_verdict();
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
    folder.text("report a.gpt --format json --top 1 -o top.json");
    assert_says(&folder.text("diff top.json b.gpt"), &["only some of its"]);
}

#[test]
fn kernels_match_by_id_and_then_by_name() {
    let named = |id, name, ns| with_id(id, launches(name, 10, ns));
    let folder = runs(
        &[named(1, "k", 1000), named(2, "k", 2000), named(3, "e", 500)],
        &[named(1, "k", 4000), named(2, "k", 2000), named(4, "e", 500)],
    );
    let kernels = &folder.json("diff a.gpt b.gpt")["kernels"];
    assert_eq!(
        select(kernels, "name base_p50_ns new_p50_ns"),
        json!([["k", 1000, 4000], ["k", 2000, 2000], ["e", 500, 500]])
    );
}

#[test]
fn noise_passes_and_a_slower_kernel_does_not() {
    let mut random = Rng::with_seed(7);
    // A run drifts by 4%, a launch by 20%, and up to a third are held up for ten times as long.
    let mut noisy = |scale: f64| {
        let (drift, disturbed) = (1.0 + 0.04 * random.f64(), random.f64() / 3.0);
        let launch = |at| {
            let delay = f64::from(random.f64() < disturbed) * 10.0 * random.f64();
            let ns = 50_000.0 * scale * drift * (1.0 + 0.2 * random.f64() + delay);
            kernel("k", at, at, ns as u64)
        };
        let once = launches("once", 1, 100_000 + (disturbed * 2e6) as u64);
        [(0..100).map(launch).collect(), once]
    };
    for _ in 0..20 {
        for (scale, expected) in [(1.0, 0), (1.3, 1)] {
            let folder = runs(&noisy(1.0), &noisy(scale));
            let found = status(&folder, "diff a.gpt b.gpt --fail-above 10");
            assert_eq!(found, expected);
        }
    }
}

#[test]
fn functions_and_trifles_are_listed_but_fail_nothing() {
    let folder = Folder::new();
    for (name, ns) in [("a.gpt", 1000), ("b.gpt", 3000)] {
        let mut trace = folder.record(name, None, 0);
        trace.calls(vec![call("clFinish", 0, ns * 1000); 10]);
        trace.commands([launches("big", 10, 1_000_000), launches("tiny", 10, ns)].concat());
        trace.finish();
    }
    let diff = folder.json("diff a.gpt b.gpt --fail-above 10");
    assert_eq!(select(&diff["api"], "verdict"), json!([["slower"]]));
    assert_eq!(diff["kernels"][0]["verdict"], "slower");
    assert_eq!(diff["failed"], false);
    let chosen = "diff a.gpt b.gpt --fail-above 10 --kernels tiny";
    assert_eq!(status(&folder, chosen), 1);
}

#[test]
fn an_incomplete_run_and_another_device_are_warned_of() {
    let mut moved = launches("k", 10, 1000);
    (moved.iter_mut()).for_each(|spec| spec.0.device = DeviceId(1));
    let failed = vec![untimed("k", 0, Outcome::Failed)];
    let folder = runs(&[launches("k", 10, 1000), failed], &[moved]);
    let warnings = ["a.gpt is incomplete", "differ: Big GPU, then Small CPU"];
    assert_says(&folder.text("diff a.gpt b.gpt"), &warnings);
    let csv = folder.run("diff a.gpt b.gpt --format csv");
    assert_says(&String::from_utf8(csv.stderr).unwrap(), &warnings);
}

#[test]
fn bad_input_is_refused_and_nothing_is_overwritten() {
    let folder = runs(&[launches("k", 10, 1000)], &[launches("other", 10, 1000)]);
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
        ("a.gpt b.gpt --fail-above 10", "nothing to judge"),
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
