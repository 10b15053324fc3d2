//! The Python wheel, installed where nothing of the checkout is in reach.

use gprec_tests::{Api, Job, Runtime, assert_mentions, paths};

/// `$1` is the checkout, and `$2` a Python. The git URL gives the last commit.
const INSTALL: &str = r#"set -e
    export CARGO_TARGET_DIR=$PWD/target
    "$2" -m pip wheel --quiet --no-deps --wheel-dir wheels "$1/analyzer/python"
    "$2" -m venv from-wheel
    "$2" -m venv from-git
    from-wheel/bin/pip install --quiet wheels/gprec-*-py3-none-linux_*.whl
    from-git/bin/pip install --quiet "git+file://$1#subdirectory=analyzer/python"
    rm -r target wheels"#;

const USE: &str = r#"set -e
    export XDG_CACHE_HOME=$PWD/cache
    "$1/bin/gprec" -- "$2" launches 10
    "$1/bin/ganalyze" report trace.gpt
    PATH= "$1/bin/python" -c '
import gprec, importlib.resources
trace = gprec.load("trace.gpt")
print("framed", trace.kernels.height)
print("queried", trace.sql("SELECT count(*) FROM kernels").item())
print("reported", trace.report()["kernels"][0]["calls"])
print("typed", int(importlib.resources.files(gprec).joinpath("py.typed").is_file()))'"#;

#[test]
#[ignore = "builds the programs again, and installs polars twice"]
fn from_the_wheel_and_from_a_git_url() {
    let scratch = tempfile::tempdir().unwrap();
    paths::copy_target(&scratch.path().join("target"));
    let installed = std::process::Command::new("sh")
        .args(["-c", INSTALL, "sh"])
        .args([paths::root(), &paths::venv("bin/python")])
        .current_dir(&scratch)
        .status();
    assert!(installed.unwrap().success());

    for environment in ["from-wheel", "from-git"] {
        let job = Job::shell(USE)
            .arg(scratch.path().join(environment))
            .arg(Api::OPENCL.program("plain", &[]))
            .on(Runtime::Pocl);
        let outcome = job.run();
        assert_mentions(&outcome.assert_success().stdout, &["bump"]);
        let said = ["framed", "queried", "reported", "typed"].map(|key| outcome.said(key));
        assert_eq!(said, [10, 10, 10, 1]);
    }
}
