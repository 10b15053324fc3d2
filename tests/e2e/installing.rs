//! `cargo install` gives binaries that need nothing of the checkout.

use std::path::Path;
use std::process::Command;

use gprec_tests::{Api, Job, Runtime, assert_mentions, paths};

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {complaint}");
}

fn assert_works(root: &Path) {
    let script = r#"PATH=$1/bin:$PATH XDG_CACHE_HOME=$PWD/cache
        gprec -- "$2" launches 10 && ganalyze report trace.gpt &&
        ganalyze export trace.gpt --to perfetto -o trace.pftrace"#;
    let job = Job::shell(script)
        .arg(root)
        .arg(Api::OPENCL.program("plain", &[]))
        .on(Runtime::Pocl);
    assert_mentions(&job.run().assert_success().stdout, &["bump"]);
    job.trace("trace.gpt").report().assert_bumps(10);
}

/// Installs from a clone of the last commit, and deletes the clone and the build before using the
/// result. It is one test so that the dependencies are copied once.
#[test]
#[ignore = "builds the programs again"]
fn from_a_path_and_from_a_git_url() {
    let [scratch, from_path, from_git] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let clone = format!("{}/clone", scratch.path().display());
    succeed(
        Command::new("git")
            .arg("clone")
            .arg(paths::root())
            .arg(&clone),
    );
    paths::copy_target(&scratch.path().join("target"));
    let install = |root: &Path, source: &[&str]| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["install", "--locked"])
            .args(source)
            .arg("--root")
            .arg(root);
        succeed(cargo.arg("--target-dir").arg(scratch.path().join("target")));
    };
    install(from_path.path(), &["--path", &format!("{clone}/recorder")]);
    install(from_path.path(), &["--path", &format!("{clone}/analyzer")]);
    install(
        from_git.path(),
        &["--git", &format!("file://{clone}"), "gprec", "ganalyze"],
    );
    scratch.close().unwrap();

    assert_works(from_path.path());
    assert_works(from_git.path());
}
