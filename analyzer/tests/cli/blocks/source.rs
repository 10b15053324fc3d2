//! Counts that a map spells out, as the rewriters' maps do.

use gprec_format::blockmap::*;
use gprec_format::{BlockCounts, BlockMap, Invocation, Module};
use serde_json::json;

use super::write;
use crate::fixture::*;
use crate::stalls::complaint;

const SOURCE: &str = "kernel void halve(global uint *x) {
    while (*x > 1)
        *x /= 2;
    if (*x == 0)
        *x = '\x1b';
}";

/// Site 0 counts the loop's body, and site 1 that of the `if`.
fn halve() -> KernelMap {
    let place = |line| Place { file: 0, line };
    let tests = Count::once().plus(&Count::site(0));
    let counts = [tests, Count::site(0), Count::once(), Count::site(1)];
    let blocks = (2..).zip(counts).map(|(line, count)| Block {
        count,
        function: 0,
        place: Some(place(line)),
        offset: 0,
        instructions: Vec::new(),
    });
    let lines = (0..4).map(|block| Line {
        place: place(block + 2),
        block,
    });
    KernelMap {
        name: "halve".into(),
        kernel_id: Some(0xabc),
        sites: 2,
        files: vec![File {
            name: "halve.cl".into(),
            module: Some(7),
        }],
        functions: vec!["halve".into()],
        blocks: blocks.collect(),
        lines: lines.collect(),
        loops: vec![Loop {
            block: 0,
            place: Some(place(2)),
            entries: Count::once(),
            iterations: Count::site(0),
        }],
        branches: vec![Branch {
            block: 2,
            place: Some(place(4)),
            taken: Count::site(1),
            not_taken: Count::once().minus(&Count::site(1)),
        }],
        ..KernelMap::default()
    }
}

/// Ten work-items, whose loop runs `3 * part` times in all.
fn launch(part: u64) -> Buffer {
    Buffer {
        work_items: 10,
        tiles: 2,
        ..Buffer::new(0, 2, vec![part, 0, part, part, 0, 0, 0, 0])
    }
}

fn two_launches() -> Folder {
    Folder::with(|recording| {
        let bytes = SOURCE.into();
        recording.write(&Module { id: 7, bytes });
        write(recording, halve(), [launch(10), launch(20)]);
    })
}

#[test]
fn blocks_lines_loops_and_branches_follow_from_the_sites() {
    let kernels = &two_launches().json("blocks t.gpt")["kernels"];
    assert_eq!(
        select(kernels, "name kernel_id launches level unit instructions"),
        json!([["halve", "0000000000000abc", 2, "source", "work-item", null]])
    );
    let counts = json!([[2, 110], [3, 90], [4, 20], [5, 0]]);
    assert_eq!(select(&kernels[0]["blocks"], "line count"), counts);
    assert_eq!(select(&kernels[0]["lines"], "line count"), counts);
    assert_eq!(kernels[0]["blocks"][0]["share"], 0.5);
    assert_eq!(
        select(&kernels[0]["loops"], "entries iterations"),
        json!([[20, 90]])
    );
    assert_eq!(
        select(&kernels[0]["branches"], "taken not_taken"),
        json!([[0, 20]])
    );
}

#[test]
fn people_see_the_source_with_its_heat() {
    let text = two_launches().text("blocks t.gpt");
    assert_says(
        &text,
        &[
            "2 110 ██████████ while (*x > 1)",
            "5 0 *x = '\\u{1b}';",
            "halve.cl:2 20 90 4.5",
            "Never ran: 1 of 4 blocks Block Line 3 halve.cl:5",
        ],
    );
}

#[test]
fn launches_are_kept_apart_or_chosen_by_time() {
    let folder = two_launches();
    let apart = &folder.json("blocks t.gpt --per-launch")["kernels"];
    assert_eq!(
        select(apart, "launch launch_ns pid"),
        json!([[0, 1000, PID], [1, 2000, PID]])
    );
    assert_eq!(
        [0, 1].map(|at| apart[at]["blocks"][1]["count"].clone()),
        [30, 60]
    );
    let later = &folder.json("blocks t.gpt --start 2us")["kernels"][0];
    assert_eq!(later["blocks"][1]["count"], 60);
    let csv = folder.text("blocks t.gpt --format csv --top 1");
    assert_eq!(csv.lines().count(), 2);
    assert_says(&csv, &["halve.cl,2,halve,110,0.5"]);
}

#[test]
fn many_chunks_and_traces_sum_without_wrapping() {
    let folder = Folder::new();
    for rank in 0..3 {
        let mut recording = folder.record(&format!("{rank}.gpt"), Some(rank), 0);
        for _ in 0..20 {
            write(&mut recording, halve(), (0..50).map(|_| launch(1 << 32)));
        }
        recording.finish();
    }
    let kernels = &folder.json("blocks .")["kernels"];
    assert_eq!(
        select(kernels, "launches work_items"),
        json!([[3000, 30_000]])
    );
    assert_eq!(kernels[0]["blocks"][1]["count"], 9000_u64 << 32);
}

#[test]
fn counts_without_a_map_that_fits_are_left_out_with_a_warning() {
    let folder = Folder::with(|recording| {
        write(recording, halve(), [Buffer::new(0, 1, vec![1]), launch(1)]);
        let rows = vec![Invocation {
            correlation: None,
            launch_ns: None,
            buffer: launch(1),
        }];
        recording.write(&BlockCounts {
            rows,
            ..BlockCounts::default()
        });
    });
    assert_eq!(folder.json("blocks t.gpt")["kernels"][0]["launches"], 1);
    assert_says(
        &complaint(&folder, "blocks t.gpt", 0),
        &["2 invocations are left out"],
    );
}

#[test]
fn a_trace_with_no_counts_says_how_to_get_them() {
    let message = complaint(&Folder::with(|_| {}), "blocks t.gpt", 2);
    assert_says(&message, &["t.gpt holds no block counts", "gprec --blocks"]);
}

#[test]
fn both_commands_say_which_kernel_was_not_instrumented_and_why() {
    let reason = "it came from a binary; clear the cache";
    let folder = Folder::with(|recording| {
        recording.write(&BlockMap::Uncounted(Uncounted {
            name: "cached".into(),
            kernel_id: None,
            reason: reason.into(),
        }));
    });
    for command in ["blocks t.gpt", "report t.gpt"] {
        assert_says(&folder.text(command), &[&format!("cached: {reason}")]);
    }
    let listed = &folder.json("blocks t.gpt")["uncounted"];
    assert_eq!(select(listed, "name reason"), json!([["cached", reason]]));
}

#[test]
fn the_report_marks_disturbed_launches() {
    let folder = Folder::with(|recording| {
        let marked = |mark: &str, start_ns| {
            let (mut operation, command) = kernel("halve", 0, start_ns, 10);
            operation.properties.push((mark.into(), 1));
            (operation, command)
        };
        recording.commands([
            marked("instrumented", 10),
            marked("instrumented", 20),
            marked("serialised", 30),
            kernel("halve", 0, 40, 10),
            kernel("plain", 0, 50, 10),
        ]);
    });
    assert_eq!(
        select(
            &folder.json("report t.gpt")["kernels"],
            "name calls instrumented serialised"
        ),
        json!([["halve", 4, 2, 1], ["plain", 1, 0, 0]])
    );
    let phrases = ["* marks instrumented launches (2)", "halve 4 *^"];
    assert_says(&folder.text("report t.gpt"), &phrases);
    let log = folder.json("log t.gpt --commands");
    assert_eq!(log["commands"][0]["marks"], json!(["instrumented"]));
}
