//! Two ranks of real NCCL, on one device.

use std::net::TcpListener;

use gprec_format::tables::{CollectiveCall, Communicator};
use gprec_tests::stacks::Sample;
use gprec_tests::{Job, Recording, assert_mentions, cuda, eventually, inside, paths};
use serde_json::Value;

/// The shell function `rank N` runs that rank, as a launcher would.
const DEFINE_RANK: &str = r#"rank() { RANK=$1 WORLD_SIZE=2 python3 "$SCRIPT" ${MODE:-ok} 0; }"#;

fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

fn ranks(script: &str, port: u16) -> Job {
    cuda::on_the_gpu(Job::shell(&format!("{DEFINE_RANK}\n{script}")))
        .env("SCRIPT", paths::source("programs/python/ddp.py"))
        .env("MASTER_ADDR", "127.0.0.1")
        .env("MASTER_PORT", port.to_string())
        .env("NCCL_DEBUG", "WARN")
}

/// All that the ranks and `ganalyze` say, for the message of a failure.
fn evidence(run: &Recording) -> String {
    let report = run.trace.run(&["report"]);
    let (status, stdout, stderr) = (run.status, &run.stdout, &run.stderr);
    format!(
        "{status}\n{stdout}{stderr}{}{}",
        report.stdout, report.stderr
    )
}

/// Asserts that the trace has as many all-reduces of each rank as the rank counted, all timed and
/// none made to run alone.
#[track_caller]
fn assert_all_reduces(run: &Recording, ranks: &[i64]) {
    let rows: Vec<Value> =
        (run.trace).log(&["--commands", "--kernels", "nccl.*AllReduce"], "commands");
    for rank in ranks {
        let counted = run.said(&format!("all_reduces_of_{rank}")) as usize;
        let of_rank = Vec::from_iter(rows.iter().filter(|row| row["rank"] == *rank));
        let is_plain =
            |row: &&&Value| row["outcome"] == "timed" && row["marks"] == Value::Array(Vec::new());
        let plain = of_rank.iter().filter(is_plain).count();
        assert!(
            counted >= 20 && [of_rank.len(), plain] == [counted; 2],
            "rank {rank} counted {counted}; the trace has {}, of which {plain} are timed and \
             unmarked, such as {:?}\n{}",
            of_rank.len(),
            of_rank.first(),
            evidence(run)
        );
    }
}

/// Asserts what NCCL's payloads say. In each of 20 steps, a rank reduces the gradients of six layers,
/// which have 512 x 512 weights and 512 biases of 4 bytes each.
#[track_caller]
fn assert_sizes_and_ranks(run: &Recording) {
    const MODEL_BYTES: u64 = 6 * (512 * 512 + 512) * 4;
    let calls = run.trace.stored::<CollectiveCall>();
    let communicators = run.trace.stored::<Communicator>();
    let evidence = format!(
        "{communicators:?}\n{:?}\n{}",
        &calls[..calls.len().min(12)],
        evidence(run)
    );
    let hash = communicators.first().map(|(_, row)| row.communicator);
    let mut sequences = Vec::new();
    for rank in [0, 1] {
        let own = communicators.iter().filter(|(of, _)| *of == Some(rank));
        let mut own =
            Vec::from_iter(own.map(|(_, row)| (Some(row.communicator), row.size, row.member)));
        own.dedup();
        assert_eq!(own, [(hash, Some(2), Some(rank))], "{evidence}");

        let own = calls.iter().filter(|(of, _)| *of == Some(rank));
        let mut own = Vec::from_iter(own.map(|(_, row)| row));
        own.sort_by_key(|call| call.time_ns);
        assert!(
            own.iter()
                .all(|call| call.communicator == hash && call.is_captured != Some(true)),
            "{evidence}"
        );
        let of = |operation| own.iter().filter(move |call| &*call.operation == operation);
        assert_eq!(
            (
                of("all-reduce").count() as i64,
                of("all-reduce").map(|call| call.bytes).sum()
            ),
            (
                run.said(&format!("all_reduces_of_{rank}")),
                Some(20 * MODEL_BYTES)
            ),
            "{evidence}"
        );
        // Before the first step, rank 0 broadcasts the whole model.
        assert!(
            of("broadcast").all(|call| call.peer == Some(0))
                && of("broadcast").any(|call| call.bytes == Some(MODEL_BYTES)),
            "{evidence}"
        );
        sequences.push(Vec::from_iter(
            own.iter().map(|call| (&call.operation, call.bytes)),
        ));
    }
    assert_eq!(sequences[0], sequences[1], "{evidence}");
}

#[test]
fn both_ranks_have_every_all_reduce_and_nccls_ranges_end() {
    let job = ranks("rank 1 & rank 0 && wait $!", free_port());
    let run = job.start().finish();
    assert!(run.status.success(), "{}", evidence(&run));
    assert_all_reduces(&run, &[0, 1]);
    assert_sizes_and_ranks(&run);

    let ranges = run.trace.ranges();
    let open = Vec::from_iter(ranges.iter().filter(|(_, has_ended)| !has_ended));
    assert!(open.is_empty(), "{open:?}\n{}", evidence(&run));
    let count = |start| {
        ranges
            .iter()
            .filter(|(name, _)| name.starts_with(start))
            .count() as i64
    };
    assert_eq!(
        ["NCCL:ncclCommInitRank", "NCCL:ncclAllReduce"].map(count),
        [
            2,
            run.said("all_reduces_of_0") + run.said("all_reduces_of_1")
        ],
        "{}",
        evidence(&run)
    );
    run.trace.report().assert_complete();
}

/// A GPU's counters serve one process, so rank 1 runs without `gprec`.
#[test]
fn counters_replay_the_loss_and_no_collective() {
    let port = free_port();
    let options = "--counters default --kernels nccl|MeanOps --launches 3:1";
    let measured = ranks("rank 0", port).options(&Vec::from_iter(options.split(' ')));
    let running = measured.start();
    let peer = ranks("rank 1", port).run();
    let run = running.finish();
    let evidence = format!("rank 0: {}\nrank 1: {peer:#?}", evidence(&run));
    assert!(run.status.success() && peer.status.success(), "{evidence}");
    assert_eq!(run.said("weights"), peer.said("weights"), "{evidence}");
    assert_all_reduces(&run, &[0]);

    let report = run.trace.report();
    let left_out = &report.anomaly("counters-left-out").message;
    assert_mentions(left_out, &["nccl", "waits for other GPUs"]);
    let rows = inside::rows(&run.trace, &["counters"], "counters");
    let is_the_replayed_loss = |row: &Value| {
        row["kernel"].as_str().unwrap().contains("MeanOps") && row["passes"].as_u64() > Some(1)
    };
    assert!(
        !rows.is_empty() && rows.iter().all(is_the_replayed_loss),
        "{rows:#?}\n{evidence}"
    );
}

/// Returns the time for which each rank's samples have it at this text of `ddp.py`.
fn sampled_ns_at(text: &str, samples: &[Sample]) -> [u64; 2] {
    let script = std::fs::read_to_string(paths::source("programs/python/ddp.py")).unwrap();
    let line = 1 + script.lines().position(|line| line.contains(text)).unwrap();
    let place = format!("load_batch:{line}");
    [0, 1].map(|rank| {
        let is_there = |sample: &&Sample| {
            sample.rank == Some(rank) && sample.stack.places_in("ddp.py").last() == Some(&place)
        };
        (samples.iter().filter(is_there))
            .map(|sample| sample.row.duration_ns)
            .sum()
    })
}

#[test]
fn a_slow_rank_is_traced_to_its_sleep() {
    let job = ranks("rank 1 & rank 0 && wait $!", free_port()).env("MODE", "slow");
    let run = job.record();
    // Rank 0 sleeps for 600 ms in all. The time after each sleep's last sample has none.
    let [slow, other] = sampled_ns_at("time.sleep(0.03)", &run.trace.stacks().samples());
    assert!(
        slow > 300_000_000 && other == 0,
        "{slow} {other}\n{}",
        evidence(&run)
    );
}

#[test]
fn a_hang_is_traced_to_its_sleep_while_it_lasts() {
    let job = ranks("echo ready 1; rank 1 & rank 0", free_port()).env("MODE", "hang");
    let running = job.start();
    running.await_fact("ready");
    eventually("samples of the sleep", || {
        let [hung, other] = sampled_ns_at("time.sleep(3600)", &running.trace.stacks().samples());
        (hung > 1_000_000_000 && other == 0).then_some(())
    });
}

#[test]
fn watching_names_the_slow_rank_and_its_line() {
    let job = ranks("rank 1 & rank 0 && wait $!", free_port()).env("MODE", "slow");
    let run = job.options(&["--watch"]).record();
    assert_sizes_and_ranks(&run);
    let report: Value = run.trace.json(&["report"]);
    assert_eq!(report["straggler"]["rank"], 0, "{}", evidence(&run));
    assert_mentions(report["verdict"]["text"].as_str().unwrap(), &["load_batch"]);
}

#[test]
fn watching_names_the_rank_and_the_line_of_a_hang() {
    let job = ranks("echo ready 1; rank 1 & rank 0", free_port()).env("MODE", "hang");
    let running = job.options(&["--watch", "--keep", "1s"]).start();
    running.await_fact("ready");
    let report = eventually("a hang", || {
        let report: Value = running.trace.json(&["report"]);
        report["hang"].is_object().then_some(report)
    });
    assert_eq!(report["hang"]["missing_ranks"], serde_json::json!([0]));
    assert_mentions(report["verdict"]["text"].as_str().unwrap(), &["load_batch"]);
}
