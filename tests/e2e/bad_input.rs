//! Bad input gets one clear message and the documented status, and a damaged trace is read as far as
//! it goes.

use std::fs;

use gprec_tests::{Api, Job, Report, Trace, assert_mentions, ganalyze, gprec, paths};

#[test]
fn a_missing_program_is_127_and_costs_no_trace() {
    let job = Job::new("no-such-program");
    fs::write(job.path("trace.gpt"), "the last run").unwrap();
    job.start()
        .finish()
        .assert_refusal(127, &["no-such-program", "not found"]);
    assert_eq!(fs::read(job.path("trace.gpt")).unwrap(), b"the last run");
}

#[test]
fn a_program_that_cannot_run_is_126() {
    let job = Job::new("./notes.txt");
    fs::write(job.path("notes.txt"), "not a program").unwrap();
    job.start()
        .finish()
        .assert_refusal(126, &["notes.txt", "permission"]);
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_program_starts() {
    for output in [
        "no/such/folder/trace.gpt",
        "/dev/null/trace.gpt",
        "folder",
        "new/",
        "/proc/self/fd/1",
    ] {
        let job = Job::new("echo").arg("started").options(&["-o", output]);
        fs::create_dir(job.path("folder")).unwrap();
        job.start().finish().assert_refusal(125, &[output]);
        assert!(job.path("folder").is_dir());
    }
}

#[test]
fn bad_options_of_gprec_are_125() {
    for [option, value] in [
        ["--calls", "some"],
        ["--api", "vulkan"],
        ["--delay", "soon"],
        ["--duration", "-1s"],
    ] {
        let outcome = gprec(&[&format!("{option}={value}"), "--", "echo", "started"]).run();
        outcome.assert_refusal(125, &[option, value]);
    }
    assert_eq!(gprec(&[]).run().status.code(), Some(125));
}

fn small_trace() -> Trace {
    Api::OPENCL_TEST_DRIVER
        .job("plain launches 10")
        .record()
        .trace
}

#[test]
fn bad_options_of_ganalyze_are_2() {
    let trace = small_trace();
    trace
        .run(&["report", "--format", "pdf"])
        .assert_refusal(2, &["pdf", "json"]);
    trace
        .run(&["report", "--kernels", "("])
        .assert_refusal(2, &["--kernels"]);
    trace
        .run(&["report", "--start", "2s", "--end", "1s"])
        .assert_refusal(2, &["--start", "--end"]);
    trace
        .run(&["report", "-o", "/dev/null/report.txt"])
        .assert_refusal(2, &["/dev/null/report.txt"]);
}

#[test]
fn an_output_never_overwrites_the_trace() {
    let trace = small_trace();
    let itself = trace.path.to_str().unwrap();
    trace
        .run(&["report", "-o", itself])
        .assert_refusal(2, &["trace.gpt"]);
    trace
        .run(&["export", "--to", "perfetto", "-o", itself])
        .assert_refusal(2, &["trace.gpt"]);
    trace.report().assert_bumps(10);
}

/// Asserts that every command refuses a file of these bytes, or no file, in these words.
#[track_caller]
fn assert_refused(bytes: Option<&[u8]>, phrase: &str) {
    for command in [
        &["report"][..],
        &["log"],
        &["info"],
        &["check"],
        &["export", "--to", "perfetto", "-o", "out"],
    ] {
        let job = ganalyze(command).arg("given.gpt");
        if let Some(bytes) = bytes {
            fs::write(job.path("given.gpt"), bytes).unwrap();
        }
        job.run().assert_refusal(2, &["given.gpt", phrase]);
        assert!(!job.path("out").exists());
    }
}

#[test]
fn a_missing_trace() {
    assert_refused(None, "no such file");
}

#[test]
fn a_zero_byte_trace() {
    assert_refused(Some(b""), "empty");
}

#[test]
fn a_foreign_file() {
    assert_refused(
        Some(b"name,calls\nbump,10\nspin,1\ndrop,5\n"),
        "not a gprec trace",
    );
}

#[test]
fn a_newer_trace() {
    // The header is 8 bytes of magic, the version, and a CRC-32 of both.
    let mut bytes = fs::read(&small_trace().path).unwrap();
    bytes[8..12].copy_from_slice(&999_u32.to_le_bytes());
    let checksum = crc32fast::hash(&bytes[..12]);
    bytes[12..16].copy_from_slice(&checksum.to_le_bytes());
    assert_refused(Some(&bytes), "newer");
}

const BATCHES: i64 = 3;
const BATCH: i64 = 1000;

/// A trace whose batches of launches are in different chunks.
fn batched_trace() -> Trace {
    let mut running = Api::OPENCL_TEST_DRIVER.job("plain obey").start();
    for batch in 1..=BATCHES {
        running.order(&format!("launch {BATCH}"));
        running
            .trace
            .report_once(|report| report.health.commands_timed == batch * BATCH);
    }
    running.finish().trace
}

/// Replaces the trace's bytes, and asserts that the damage is reported.
#[track_caller]
fn report_of_damaged(trace: &Trace, bytes: &[u8]) -> Report {
    fs::write(&trace.path, bytes).unwrap();
    let outcome = trace.run(&["report", "--format", "json"]);
    assert_mentions(&outcome.assert_success().stderr, &["warning"]);
    assert_eq!(trace.run(&["check"]).status.code(), Some(1));
    let report: Report = serde_json::from_str(&outcome.stdout).unwrap();
    assert!(!report.health.complete);
    report
}

// The format's own tests try every offset; these two follow a sample through the whole product.
#[test]
fn a_cut_trace_gives_every_whole_chunk() {
    let trace = batched_trace();
    trace.text(&["check"]);
    let whole = fs::read(&trace.path).unwrap();
    let cuts = (16..whole.len())
        .step_by(whole.len() / 40)
        .chain([whole.len() - 1]);
    let found: Vec<_> = cuts
        .map(|cut| report_of_damaged(&trace, &whole[..cut]).launches())
        .collect();
    assert!(found.is_sorted() && found.contains(&BATCH), "{found:?}");
    assert_eq!((found[0], found[found.len() - 1]), (0, BATCHES * BATCH));
}

#[test]
fn a_flipped_byte_costs_one_chunk_at_most() {
    let trace = batched_trace();
    let whole = fs::read(&trace.path).unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..40 {
        let (mut bytes, offset) = (whole.clone(), random.usize(16..whole.len()));
        bytes[offset] ^= random.u8(1..);
        let report = report_of_damaged(&trace, &bytes);
        let timed: i64 = report.kernels.iter().map(|kernel| kernel.timed).sum();
        assert!(
            ((BATCHES - 1) * BATCH..=BATCHES * BATCH).contains(&timed),
            "at {offset}: {report:#?}"
        );
    }
}

#[test]
fn a_closed_pipe_ends_the_log_quietly() {
    let trace = Api::OPENCL_TEST_DRIVER
        .job("plain calls 200000")
        .record()
        .trace;
    for format in ["text", "csv", "json"] {
        let job = Job::shell(r#""$1" log "$2" --format $3 | head -c 100; exit ${PIPESTATUS[0]}"#);
        let outcome = job
            .arg(paths::binary("ganalyze"))
            .arg(&trace.path)
            .arg(format)
            .run();
        assert_eq!((outcome.stdout.len(), outcome.stderr.as_str()), (100, ""));
        assert!(
            [Some(0), Some(128 + libc::SIGPIPE)].contains(&outcome.status.code()),
            "{outcome:?}"
        );
    }
}
