//! Other tools' files, read directly: each format, and what holds for all of them.

mod checks;
mod chrome;
mod databases;
mod direct;
mod nsys;
mod rocpd;
mod samples;

use rusqlite::Connection;
use serde_json::Value;

use crate::fixture::Folder;
use crate::importing::columns;

const NSYS: &str = include_str!("../../../../testdata/nsys/two-ranks.sql");
const ROCPD: &str = include_str!("../../../../testdata/rocpd/version-3.sql");
const KINETO: &str = include_str!("../../../../testdata/kineto/nvidia.json");
const UNITRACE: &str = include_str!("../../../../testdata/chrome/unitrace.json");
const CLILOADER: &str = include_str!("../../../../testdata/chrome/cliloader.json");
const JAX: &str = include_str!("../../../../testdata/chrome/jax.json");

/// Returns the file that these statements make.
fn database(scripts: &[&str]) -> Vec<u8> {
    let folder = Folder::new();
    let connection = Connection::open(folder.path("a")).unwrap();
    let script = format!(
        "PRAGMA synchronous = OFF; BEGIN; {}; COMMIT",
        scripts.join(";\n")
    );
    connection.execute_batch(&script).unwrap();
    std::fs::read(folder.path("a")).unwrap()
}

fn folder_of(files: &[(&str, impl AsRef<[u8]>)]) -> Folder {
    let folder = Folder::new();
    for (name, bytes) in files {
        std::fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
        std::fs::write(folder.path(name), bytes).unwrap();
    }
    folder
}

fn report_of(file: impl AsRef<[u8]>) -> Value {
    folder_of(&[("a", file)]).json("report a")
}

fn anomalies(report: &Value) -> Value {
    columns(&report["health"]["anomalies"], "kind count loss")
}

fn commands(folder: &Folder, path: &str, keys: &str) -> Value {
    columns(
        &folder.json(&format!("log --commands {path}"))["commands"],
        keys,
    )
}
