//! Each rank's waiting is what the simulated job made it wait.

use serde_json::json;

use super::*;

fn assert_exact_waits(job: &Job, report: Value) {
    let expected = job.ranks.iter().map(|rank| {
        let waits_ns = &rank.waits_ns;
        json!([
            waits_ns.iter().sum::<u64>(),
            waits_ns.len() as u64 * TRUE_NS
        ])
    });
    assert_eq!(
        select(&report["ranks"], "waiting_ns true_ns"),
        Value::from_iter(expected)
    );
}

#[test]
fn waiting_is_exact_for_any_number_of_ranks() {
    for ranks in [2, 3, 40] {
        in_every_form(data_parallel(ranks, 30, |_, _, _| {}), assert_exact_waits);
    }
}

#[test]
fn sub_groups_are_matched_among_themselves() {
    in_every_form(
        two_dimensional(20, |job| job.sleep(5, 3 * MS)),
        assert_exact_waits,
    );
}

#[test]
fn sends_and_receives_are_matched_in_pairs() {
    let mut job = Job::new(4);
    for _ in 0..20 {
        for stage in 0..3 {
            job.compute(stage, 4 * MS);
            job.meet(SEND_RECEIVE, &[stage, stage + 1]);
        }
        job.compute(3, 4 * MS);
    }
    in_every_form(job, assert_exact_waits);
}

#[test]
fn captures_that_start_at_different_collectives_match_where_they_overlap() {
    let mut job = data_parallel(3, 40, |job, _, rank| {
        let pause_ns = job.random.u64(..3 * MS);
        job.sleep(rank, pause_ns);
    });
    // A step has two commands. The last rank also stops early, so that it is as long as the second.
    job.ranks[1].unrecorded = 2 * 7;
    job.ranks[2].unrecorded = 2 * 2;
    job.ranks[2].commands.truncate(2 * 35);
    for has_wrong_clocks in [false, true] {
        job.has_wrong_clocks = has_wrong_clocks;
        let waits = job
            .ranks
            .iter()
            .map(|rank| json!([rank.waits_ns[7..35].iter().sum::<u64>()]));
        assert_eq!(
            select(&job.report()["ranks"], "waiting_ns"),
            Value::from_iter(waits)
        );
    }
}

#[test]
fn bus_bandwidth_is_that_of_nccl_tests() {
    let mut job = data_parallel(4, 5, |job, _, rank| job.sleep(rank, rank as u64 * MS));
    job.meet(ALL_GATHER, &job.everyone());
    job.has_calls = true;
    // 1 MB in 200 us is 5 GB/s. The factors are 2 x 3/4, and 4 shares x 3/4.
    assert_eq!(
        select(
            &job.report()["collectives"],
            "operation size launches mean_bytes bus_bytes_per_second"
        ),
        json!([
            ["all-reduce", 4, 20, 1_000_000, 7.5e9],
            ["all-gather", 4, 4, 4_000_000, 15e9]
        ])
    );
}

#[test]
fn a_group_of_calls_is_one_kernel_and_a_captured_call_is_none() {
    let mut job = data_parallel(2, 1, |_, _, _| {});
    job.has_calls = true;
    for rank in &mut job.ranks {
        let call = rank.calls[0].clone();
        let captured = CollectiveCall {
            is_captured: Some(true),
            ..call.clone()
        };
        rank.calls.extend([captured, call.clone(), call]);
    }
    assert_eq!(job.report()["collectives"][0]["mean_bytes"], 3 * BYTES);
}

#[test]
fn split_communicators_are_counted_and_one_of_a_single_rank_takes_no_kernel() {
    let mut job = two_dimensional(5, |_| {});
    (job.has_calls, job.lacks_sizes) = (true, true);
    for (rank, alone) in job.ranks.iter_mut().zip(100..) {
        let calls = std::mem::take(&mut rank.calls)
            .into_iter()
            .flat_map(|call| {
                let idle = CollectiveCall {
                    communicator: Some(alone),
                    bytes: Some(4),
                    ..call.clone()
                };
                [idle, call]
            });
        rank.calls = calls.collect();
    }
    let rows = select(&job.report()["collectives"], "size matched mean_bytes");
    let count = |row: Value| {
        rows.as_array()
            .unwrap()
            .iter()
            .filter(|&own| *own == row)
            .count()
    };
    assert_eq!(
        [count(json!([2, 20, BYTES])), count(json!([4, 20, BYTES]))],
        [4, 2]
    );
}

#[test]
fn overlap_is_the_time_in_both_unions() {
    let folder = Folder::new();
    for rank in 0..2 {
        let mut trace = folder.record(&format!("t.{rank}.gpt"), Some(rank), 0);
        // Collectives run from 100 to 400, and compute from 50 to 150 and from 250 to 320.
        trace.commands([kernel("a", 0, 250, 50), kernel(ALL_GATHER, 0, 200, 200)]);
        trace.commands([kernel("b", 0, 50, 100), kernel(ALL_REDUCE, 0, 100, 200)]);
        trace.commands([kernel("c", 10, 280, 40)]);
        trace.finish();
    }
    let report = folder.json("report .");
    assert_eq!(
        select(&report["ranks"], "hidden_ns exposed_ns")[0],
        json!([120, 180])
    );
    assert_eq!(
        select(&report["collectives"], "operation hidden_ns"),
        json!([["all-reduce", 200], ["all-gather", 140]])
    );
}

#[cfg(feature = "frames")]
#[test]
fn sql_has_each_launch_with_its_match() {
    let mut job = data_parallel(2, 3, |job, _, rank| job.sleep(rank, rank as u64 * MS));
    job.has_calls = true;
    let folder = job.write();
    let sql = "select collective, count(*) as ranks, max(waiting_ns) as waited, min(bytes) as bytes \
        from collectives group by collective order by collective";
    let mut command = folder.command(env!("CARGO_BIN_EXE_ganalyze"));
    let output = command
        .args(["query", ".", sql, "--format=json"])
        .output()
        .unwrap();
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    let waits = job.ranks[0]
        .waits_ns
        .iter()
        .map(|wait_ns| json!([2, wait_ns, BYTES]));
    assert_eq!(
        select(&answer["rows"], "ranks waited bytes"),
        Value::from_iter(waits)
    );
}
