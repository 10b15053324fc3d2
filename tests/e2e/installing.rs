//! `cargo install` gives binaries that need nothing of the checkout.

use std::process::Command;

use gprec_tests::{Api, Job, Runtime, assert_mentions, paths};

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// Installs from a clone of the last commit, deletes the clone and the build, and uses the result.
fn install(sources: impl Fn(&str) -> Vec<Vec<String>>) {
    let (installed, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let clone = scratch.path().join("clone");
    succeed(
        Command::new("git")
            .arg("clone")
            .arg(paths::root())
            .arg(&clone),
    );
    for source in sources(clone.to_str().unwrap()) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["install", "--locked"])
            .args(source)
            .arg("--root")
            .arg(installed.path());
        succeed(cargo.arg("--target-dir").arg(scratch.path().join("target")));
    }
    scratch.close().unwrap();

    let script = r#"PATH=$1/bin:$PATH XDG_CACHE_HOME=$PWD/cache
        gprec -- "$2" launches 10 && ganalyze report trace.gpt &&
        ganalyze export trace.gpt --to perfetto -o trace.pftrace"#;
    let job = Job::shell(script)
        .arg(installed.path())
        .arg(Api::OPENCL.program("plain", &[]));
    let job = job.on(Runtime::Pocl);
    assert_mentions(&job.run().assert_success().stdout, &["bump"]);
    job.trace("trace.gpt").report().assert_bumps(10);
}

#[test]
#[ignore = "builds everything afresh"]
fn from_a_path() {
    install(|clone| {
        ["recorder", "analyzer"]
            .map(|package| vec!["--path".into(), format!("{clone}/{package}")])
            .into()
    });
}

#[test]
#[ignore = "builds everything afresh"]
fn from_a_git_url() {
    install(|clone| {
        vec![vec![
            "--git".into(),
            format!("file://{clone}"),
            "gprec".into(),
            "ganalyze".into(),
        ]]
    });
}
