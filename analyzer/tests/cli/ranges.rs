//! Device time goes to the ranges in which it was launched.

use gprec_format::{CommandKind, Range, Scope};
use serde_json::json;

use crate::fixture::*;

const COLUMNS: &str = "name calls total_ns launches kernel_ns transfer_ns";

fn range(name: &str, scope: Scope, start_ns: u64, end_ns: u64) -> (&str, Range) {
    let range = Range {
        name: 0,
        tid: TID,
        scope,
        finished: true,
        start_ns,
        duration_ns: end_ns - start_ns,
    };
    (name, range)
}

fn from_thread(tid: u32, (operation, mut command): CommandSpec) -> CommandSpec {
    command.tid = tid;
    (operation, command)
}

fn sample() -> Folder {
    Folder::with(|trace| {
        // Each kernel runs long after its range has ended.
        trace.commands([kernel("k", 5, 1000, 1), kernel("k", 10, 2000, 20)]);
        trace.ranges([
            range("step", Scope::Thread, 20, 30),
            range("step", Scope::Thread, 10, 40),
            range("mark", Scope::Instant, 25, 25),
        ]);
        trace.commands([
            kernel("k", 25, 3000, 300),
            from_thread(TID + 1, kernel("k", 26, 4000, 4000)),
            other(CommandKind::Fill, 8, 35, 7),
            kernel("k", 40, 9000, 50_000),
        ]);
        trace.ranges([
            range("idle", Scope::Thread, 90, 99),
            range("all", Scope::Process, 6, 100),
        ]);
    })
}

#[test]
fn a_command_counts_once_for_each_name_open_at_its_launch() {
    assert_eq!(
        select(&sample().json("report t.gpt")["ranges"], COLUMNS),
        json!([
            ["all", 1, 94, 4, 54_320, 7],
            ["step", 2, 40, 2, 320, 7],
            ["idle", 1, 9, 0, 0, 0]
        ])
    );
    assert_says(&sample().text("report t.gpt"), &["Ranges", "step 2 40 ns"]);
}

#[test]
fn a_window_keeps_the_commands_that_start_in_it() {
    let report = sample().json("report t.gpt --start 2500ns --end 5us");
    assert_eq!(
        select(&report["ranges"], COLUMNS),
        json!([["all", 0, 0, 2, 4300, 0], ["step", 0, 0, 1, 300, 0]])
    );
}

#[test]
fn without_callers_the_device_time_is_unknown() {
    let folder = Folder::with(|trace| {
        trace.commands([from_thread(0, kernel("k", 15, 15, 1))]);
        trace.ranges([range("step", Scope::Process, 10, 40)]);
    });
    assert_eq!(
        select(&folder.json("report t.gpt")["ranges"], COLUMNS),
        json!([["step", 1, 30, null, null, null]])
    );
}
