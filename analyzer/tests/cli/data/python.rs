//! The Python package, from its source. `tests/e2e/wheel.rs` tests it as installed.

use super::*;

#[test]
fn the_packages_own_tests_pass() {
    let folder = ranks(4);
    let binaries = Path::new(env!("CARGO_BIN_EXE_ganalyze")).parent().unwrap();
    let mut tests = folder.python("analyzer/python/tests/test_package.py");
    tests.env("PYTHONPATH", in_checkout("analyzer/python"));
    let output = tests.env("PATH", binaries).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !log.contains("Ran 0"), "{log}");
}
