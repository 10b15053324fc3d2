//! From an address and a time to a kernel.

use serde_json::json;

use super::*;
use crate::fixture::*;

const SECOND: u64 = 1_000_000_000;

/// Each test gives its sites different counts, and these order them.
fn sites(folder: &Folder, options: &str) -> Value {
    let stalls = folder.json(&format!("stalls t.gpt{options}"));
    select(&stalls["sites"], "kernel offset samples")
}

fn unloaded(address: u64, time_ns: u64) -> CodeRanges {
    let space = 0;
    CodeRanges {
        unloaded: vec![CodeUnload {
            space,
            address,
            time_ns,
        }],
        ..CodeRanges::default()
    }
}

#[test]
fn a_range_holds_its_first_byte_and_not_the_one_after_its_last() {
    let folder = Folder::with(|trace| {
        trace.write(&loaded([range("a", 0x8000_fffe_0000, 0x40, 0)]));
        let at = |offset: u64, count| (0xfffd_fff8 + offset, "sbid", count);
        trace.write(&read(0, 1, &[at(0, 4), at(8, 3), at(0x40, 2), at(0x48, 1)]));
    });
    let expected = json!([[null, null, 4], ["a", 0, 3], ["a", 56, 2], [null, null, 1]]);
    assert_eq!(sites(&folder, ""), expected);
    assert_eq!(sites(&folder, " --kernels a --top 1"), json!([["a", 0, 3]]));
}

#[test]
fn xe3p_tells_addresses_apart_that_differ_above_32_bits() {
    let (low, high) = (0x1_0000_1000, 0x2_0000_1000);
    let folder = Folder::with(|trace| {
        trace.write(&loaded([range("a", low, 64, 0), range("b", high, 64, 0)]));
        trace.write(&StallReports {
            bytes: Encoder::new("xe3p").reports(&[(low, "send", 2), (high + 8, "send", 1)]),
            layout: StallLayout::XE3P,
            ..read(0, 1, &[])
        });
    });
    assert_eq!(sites(&folder, ""), json!([["a", 0, 2], ["b", 8, 1]]));
}

#[test]
fn a_reused_address_belongs_to_the_kernel_of_its_time() {
    let folder = Folder::with(|trace| {
        let mut sample = |from, to, offset: u64, count| {
            let samples = [(0x1000 + offset, "pipe", count)];
            trace.write(&read(from * SECOND, to * SECOND, &samples));
        };
        sample(0, 1, 0, 7);
        sample(2, 3, 8, 6);
        // Read just after the unload, and long after it.
        sample(4, 5, 16, 5);
        sample(5, 6, 24, 4);
        sample(7, 8, 8, 3);
        // `second` gives way to `third` within this read.
        sample(8, 10, 32, 2);
        sample(10, 11, 8, 1);
        trace.write(&loaded([
            range("third", 0x1000, 64, 9 * SECOND),
            range("first", 0x1000, 64, 2 * SECOND),
            range("second", 0x1000, 64, 7 * SECOND),
        ]));
        trace.write(&unloaded(0x1000, 4 * SECOND));
    });
    let expected = json!([
        [null, null, 7],
        ["first", 8, 6],
        ["first", 16, 5],
        [null, null, 4],
        ["second", 8, 3],
        [null, null, 2],
        ["third", 8, 1]
    ]);
    assert_eq!(sites(&folder, ""), expected);
    // One thread carries its sums through every change.
    let stalls = on_one_thread(&folder);
    assert_eq!(select(&stalls["sites"], "kernel offset samples"), expected);
    let warning = complaint(&folder, "stalls t.gpt", 0);
    assert_says(&warning, &["2 samples are at addresses that passed"]);
    let window = sites(&folder, " --start 6.5s --end 7.5s");
    assert_eq!(window, json!([["second", 8, 3]]));
}

#[test]
fn devices_and_processes_have_addresses_of_their_own() {
    let folder = Folder::with(|trace| {
        for (name, process, space, count) in [("a", 0, 0, 3), ("b", 0, 1, 2), ("c", 1, 0, 1)] {
            let process = ProcessId(process);
            let mut code = loaded([range(name, 64, 64, 0)]);
            (code.process, code.loaded[0].space) = (process, space);
            trace.write(&code);
            trace.write(&StallReports {
                process,
                space,
                ..read(0, 1, &[(64, "sync", count)])
            });
        }
    });
    let expected = json!([["a", 0, 3], ["b", 0, 2], ["c", 0, 1]]);
    assert_eq!(sites(&folder, ""), expected);
}

#[test]
fn a_range_that_is_too_long_yields_to_the_next() {
    let folder = Folder::with(|trace| {
        trace.write(&loaded([range("a", 64, 4096, 0), range("b", 128, 4096, 0)]));
        trace.write(&read(0, 1, &[(120, "sync", 2), (136, "sync", 1)]));
    });
    assert_eq!(sites(&folder, ""), json!([["a", 56, 2], ["b", 8, 1]]));
}

#[test]
fn ranks_add_up_and_namesakes_stay_apart() {
    let folder = Folder::new();
    for (rank, id, count) in [(0, 1, 2), (1, 1, 3), (2, 2, 4)] {
        let mut trace = folder.record(&format!("{rank}.gpt"), Some(rank), 0);
        trace.write(&loaded([CodeRange {
            kernel_id: Some(id),
            ..range("_Z1kv", 64, 64, 0)
        }]));
        trace.write(&StallReports {
            overflowed: rank == 1,
            ..read(0, 1, &[(64, "send", count)])
        });
        trace.finish();
    }
    let stalls = folder.json("stalls .");
    let expected = json!([
        ["k()", "0000000000000001", 5],
        ["k()", "0000000000000002", 4]
    ]);
    assert_eq!(
        select(&stalls["sites"], "kernel kernel_id samples"),
        expected
    );
    assert_eq!(stalls["overflowed"], true);
    assert_says(&complaint(&folder, "stalls .", 0), &["overflowed"]);
}
