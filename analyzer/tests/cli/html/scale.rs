//! Jobs that are too large for a page to hold: 1,000 ranks, and 100,000 steps.

use std::fs;

use super::{busy_times, chart, data, in_browsers, numbers};
use crate::fixture::*;

const US: u64 = 1000;
const MS: u64 = 1_000_000;

const LATE_RANK: u32 = 613;
const SLOW_STEP: u64 = 77_777;

/// Each rank computes for about 10 ms and joins an all-reduce, to which one comes 5 ms late.
fn write_ranks(folder: &Folder) {
    fs::create_dir(folder.path("ranks")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for rank in 0..1000 {
        let mut trace = folder.record(&format!("ranks/{rank}.gpt"), Some(rank), 0);
        let steps = (0..24).flat_map(|step| {
            let late_ns = if rank == LATE_RANK { 5 * MS } else { 0 };
            let (start_ns, length_ns) =
                (step * 16 * MS + late_ns, 10 * MS + random.u64(..200 * US));
            let (joined_ns, end_ns) = (start_ns + length_ns, (step + 1) * 16 * MS);
            let all_reduce = "ncclDevKernel_AllReduce_Sum_f32_RING_LL";
            [
                kernel("gemm", start_ns, start_ns, length_ns),
                kernel(all_reduce, joined_ns, joined_ns, end_ns - joined_ns),
            ]
        });
        trace.commands(steps);
        trace.finish();
    }
}

/// Each step runs four kernels of 20 us in about 100 us. One has a checkpoint of 30 ms too.
fn write_steps(folder: &Folder) {
    let mut trace = folder.record("long.gpt", None, 0);
    let (mut random, mut now_ns, mut commands) = (fastrand::Rng::with_seed(2), 0, Vec::new());
    for step in 0..100_000 {
        for name in ["forward", "backward", "clip", "update"] {
            if (step, name) == (SLOW_STEP, "clip") {
                commands.push(kernel("checkpoint", now_ns, now_ns, 30 * MS));
                now_ns += 30 * MS;
            }
            now_ns += random.u64(4 * US..6 * US);
            commands.push(kernel(name, now_ns - US, now_ns, 20 * US));
            now_ns += 20 * US;
        }
        if step % 2000 == 1999 {
            trace.commands(commands.drain(..));
        }
    }
    trace.finish();
}

#[test]
fn a_page_keeps_what_matters_of_a_large_job_and_the_server_has_the_rest() {
    let folder = Folder::new();
    write_ranks(&folder);
    write_steps(&folder);

    let html = folder.text("report ranks --format html");
    assert!(html.len() < 2_000_000);
    let page = data(&html);
    let timeline = chart(&page, "timeline");
    assert_eq!(timeline["owners"].as_array().unwrap().len(), 1000);
    let steps = chart(&page, "steps");
    assert_eq!(steps["runs"].as_array().unwrap().len(), 1000);
    assert_eq!(
        select(&steps["runs"], "name stride")[0],
        serde_json::json!(["Rank 613", 1])
    );

    let html = folder.text("report long.gpt --format html");
    assert!(html.len() < 2_000_000);
    let page = data(&html);
    let run = &chart(&page, "steps")["runs"][0];
    assert!(run["count"] == 100_000 && run["stride"] != 1);
    let mut kept = numbers(&run["steps"]["number"])
        .into_iter()
        .scan(0, |number, more| {
            *number += more;
            Some(*number)
        });
    assert!(kept.any(|number| number == SLOW_STEP));
    // The trace is long enough to be read in parts.
    assert_eq!(busy_times(&page)[0][0], 400_000 * 20 * US + 30 * MS);

    in_browsers(&folder, &["served", env!("CARGO_BIN_EXE_ganalyze")]);
}
