//! Traces of different jobs are never read as one in silence, and those of one job always are.

use std::fs;

use gprec_format::Job;
use serde_json::json;

use crate::fixture::*;
use crate::importing::import;
use crate::stalls::complaint;

const SECOND: u64 = 1_000_000_000;

/// Writes `t.RANK.gpt` for a run of 60 seconds, as `gprec` would.
fn record(folder: &Folder, rank: u32, host: &str, start_s: u64, job: &Job) {
    let name = format!("t.{rank}.gpt");
    let _ = fs::rename(folder.path(&name), folder.path(&format!("{name}.old")));
    let mut trace = folder.record_as(&name, Some(rank), start_s * SECOND, |catalog| {
        let run = catalog.run.as_mut().unwrap();
        run.host = host.into();
        run.properties.extend(job.clone().into_properties());
    });
    trace.commands([kernel("k", 0, 0, 10)]);
    trace.status.time_ns = 60 * SECOND;
    trace.finish();
}

fn job(world_size: u32, launch_id: Option<&str>) -> Job {
    Job {
        world_size: Some(world_size),
        launch_id: launch_id.map(String::from),
        ..Job::default()
    }
}

/// Four ranks on two hosts, and then the first two again.
fn run_again(first: &Job, second: &Job, second_host: &str, start_s: u64) -> Folder {
    let folder = Folder::new();
    (0..4).for_each(|rank| {
        record(
            &folder,
            rank,
            if rank < 2 { "a" } else { second_host },
            0,
            first,
        )
    });
    (0..2).for_each(|rank| record(&folder, rank, "a", start_s, second));
    folder
}

#[track_caller]
fn assert_doubted(folder: &Folder, traces: &str, is_complete: bool, phrase: &str) {
    let health = &folder.json(&format!("report {traces}"))["health"];
    assert_eq!(
        select(&health["anomalies"], "kind"),
        json!([["mixed-jobs"]])
    );
    assert_eq!(health["complete"], is_complete);
    assert_says(&folder.text(&format!("report {traces}")), &[phrase]);
    let said = complaint(folder, &format!("log {traces} --commands -o /dev/null"), 0);
    assert_eq!(said.matches(phrase).count(), 1, "{said}");
}

#[test]
fn a_folder_with_ranks_of_two_jobs_is_refused() {
    for (first, second) in [
        (job(4, None), job(2, None)),
        (job(4, Some("one")), job(4, Some("two"))),
        // Release 0.1.0 stored nothing of the job.
        (Job::default(), job(2, None)),
    ] {
        let folder = run_again(&first, &second, "b", 1);
        let mut commands = vec![
            "report .",
            "log .",
            "diff . .",
            "view . --no-open",
            "counters .",
        ];
        commands.extend(cfg!(feature = "frames").then_some("export . --to csv -o out"));
        for command in commands {
            let jobs = [
                "2 different jobs",
                "./t.0.gpt and ./t.1.gpt",
                "./t.2.gpt and ./t.3.gpt",
            ];
            assert_says(&complaint(&folder, command, 2), &jobs);
        }
        // These two describe each trace alone, and help to sort the folder out.
        for command in ["info .", "check .", "report t.0.gpt t.1.gpt"] {
            assert_eq!(
                complaint(&folder, &format!("{command} -o /dev/null"), 0),
                ""
            );
        }
        assert_doubted(
            &folder,
            "t.0.gpt t.1.gpt t.2.gpt t.3.gpt",
            false,
            "2 different jobs",
        );
    }
}

#[test]
fn without_the_launchers_word_time_tells_jobs_apart() {
    let unknown = Job::default();
    for host in ["a", "b"] {
        let folder = run_again(&unknown, &unknown, host, 61);
        assert_doubted(
            &folder,
            ".",
            false,
            "seems to be left from the job of ./t.1.gpt.old",
        );
    }
    for (host, start_s, is_complete, phrase) in [
        ("a", 61, false, "ended 1.00 s before ./t.1.gpt began"),
        ("b", 200_000, false, "seem to be of different runs"),
        ("b", 600, true, "or their hosts' clocks differ"),
    ] {
        let folder = run_again(&unknown, &unknown, host, start_s);
        (0..2).for_each(|rank| fs::remove_file(folder.path(&format!("t.{rank}.gpt.old"))).unwrap());
        assert_doubted(&folder, ".", is_complete, phrase);
    }
}

#[test]
fn one_job_reads_as_one_however_often_it_has_run() {
    for (job, skew_s) in [
        (job(4, Some("id")), 500_000),
        (job(4, None), 50),
        (Job::default(), 50),
    ] {
        let folder = Folder::new();
        for start_s in [0, 70, 140] {
            for (rank, host, delay_s) in [
                (0, "a", 0),
                (1, "a", 9),
                (2, "b", skew_s),
                (3, "b", skew_s + 1),
            ] {
                record(&folder, rank, host, start_s + delay_s, &job);
            }
            assert_eq!(complaint(&folder, "report . -o /dev/null", 0), "");
            assert_eq!(folder.json("report .")["health"]["anomalies"], json!([]));
        }
    }
}

#[test]
fn runs_with_no_ranks_are_noted_in_a_folder_and_not_when_they_are_named() {
    let folder = Folder::new();
    folder.record("a.gpt", None, 0).finish();
    folder.record("b.gpt", None, SECOND).finish();
    assert_doubted(&folder, ".", true, "seem to be of different runs");
    assert_eq!(complaint(&folder, "report a.gpt b.gpt -o /dev/null", 0), "");
}

#[test]
fn an_import_of_two_jobs_says_so() {
    let file = |rank: u32, world_size: u32, pid: u32| {
        let event = json!({"ph": "X", "cat": "cpu_op", "name": "op", "pid": pid, "tid": 1, "ts": 5, "dur": 1});
        json!({"distributedInfo": {"rank": rank, "world_size": world_size}, "traceEvents": [event]})
            .to_string()
    };
    for (second, is_one_job) in [
        (file(1, 2, 8), true),
        (file(3, 4, 8), false),
        (file(0, 2, 8), false),
    ] {
        let (folder, output) = import(&[("a.json", file(0, 2, 7)), ("b.json", second)]);
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(said.contains("different jobs"), !is_one_job, "{said}");
        assert_eq!(
            folder.json("report t.gpt")["health"]["complete"],
            is_one_job
        );
    }
}
