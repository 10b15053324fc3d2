//! Where the checkout, the binaries and the installed tools are.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The root of the checkout. Tests that were built on another machine are told where it is.
pub fn root() -> &'static Path {
    static TOLD: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| env::var_os("GPREC_TEST_ROOT").map(PathBuf::from));
    let built_in = || Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    TOLD.as_deref().unwrap_or_else(built_in)
}

/// A file under `tests/`.
pub fn source(name: &str) -> PathBuf {
    root().join("tests").join(name)
}

/// A path under cargo's target folder.
pub fn target(name: &str) -> PathBuf {
    let folder = env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    root().join(folder).join(name)
}

/// Starts another target folder with what the release build has compiled, so that a test which
/// builds the product spends no time on its dependencies, and changes nothing under other tests.
pub fn copy_target(to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    let mut copy = std::process::Command::new("cp");
    copy.args(["--archive", "--reflink=auto", "--parents", "embedded"]);
    copy.args(["release/.fingerprint", "release/build", "release/deps"]);
    assert!(
        copy.arg(to)
            .current_dir(target(""))
            .status()
            .unwrap()
            .success()
    );
}

/// One of the product's binaries, of the same profile as this test, which lies in `PROFILE/deps/`.
pub fn binary(name: &str) -> PathBuf {
    let test = env::current_exe().unwrap();
    let path = test.parent().unwrap().with_file_name(name);
    assert!(path.exists(), "no {path:?}: run `cargo build` first");
    path
}

/// A path under the folder that `tests/setup` fills.
pub fn dev_cache(name: &str) -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty());
    let cache = cache.map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    cache.join("gprec-dev").join(name)
}

/// A path in the Python environment.
pub fn venv(name: &str) -> PathBuf {
    let path = dev_cache("venv").join(name);
    assert!(path.exists(), "no {path:?}: run `tests/setup test`");
    path
}
