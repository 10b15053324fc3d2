//! Secrets on a command line do not reach the trace.

use gprec_format::{Catalog, Kind, Status};
use gprec_tests::{Api, Job, Trace, assert_mentions};

const API: Api = Api::OPENCL_TEST_DRIVER;

/// What the file itself says of its run and processes, whatever `ganalyze` would show.
fn stored(trace: &Trace) -> String {
    let trace = gprec_format::Trace::open(&trace.path).unwrap();
    let describe = |frame: &gprec_format::Frame| match frame.kind {
        Kind::CATALOG => format!("{:?}", trace.read::<Catalog>(frame).unwrap()),
        Kind::STATUS => format!("{:?}", trace.read::<Status>(frame).unwrap()),
        _ => String::new(),
    };
    trace.frames().iter().map(describe).collect()
}

/// Only the child is given the second secret, which the shell takes from its environment.
fn job_with_secrets() -> Job {
    let script = r#""$1" launches 5 --token "$SECRET"; true --password swordfish"#;
    let job = Job::shell(script).arg(API.program("plain", &[]));
    job.on(API.runtime).env("SECRET", "hunter")
}

#[test]
fn neither_the_programs_secrets_nor_its_childs_are_stored() {
    let run = job_with_secrets().record();
    run.trace.report().assert_bumps(5);
    let stored = stored(&run.trace);
    assert!(
        !stored.contains("swordfish") && !stored.contains("hunter"),
        "{stored}"
    );
    assert_mentions(&stored, &[r#""5", "--token", "***""#]);
}

#[test]
fn the_full_command_line_is_stored_and_shown_on_request() {
    let run = job_with_secrets()
        .options(&["--full-command-line"])
        .record();
    assert_mentions(
        &run.trace.text(&["info", "--format", "json"]),
        &["swordfish", "hunter"],
    );
}

#[test]
fn a_setting_that_is_taken_for_the_program_is_not_echoed() {
    let run = Job::new("TOKEN=hunter").arg("app").start().finish();
    run.assert_refusal(127, &["TOKEN=***", "not found"]);
}
