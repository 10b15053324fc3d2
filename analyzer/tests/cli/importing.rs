//! What the tests of the importers share.

use serde_json::Value;

use crate::fixture::Folder;

/// A folder with these files, and what importing all of it said.
pub(crate) fn import(files: &[(&str, impl AsRef<[u8]>)]) -> (Folder, std::process::Output) {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("run")).unwrap();
    for (name, bytes) in files {
        let path = folder.path("run").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    let output = folder.run("import run -o t.gpt");
    (folder, output)
}

#[track_caller]
pub(crate) fn imported(files: &[(&str, impl AsRef<[u8]>)]) -> Folder {
    let (folder, output) = import(files);
    assert!(output.status.success(), "{output:?}");
    folder
}

/// An event of PyTorch's profiler: its category, name, thread or stream, start and duration in
/// microseconds, and correlation.
pub(crate) type KinetoEvent<'a> = (&'a str, &'a str, u32, u64, u64, u64);

/// Returns a file of PyTorch's profiler, of the process 100.
pub(crate) fn kineto(events: &[KinetoEvent]) -> String {
    let events = events
        .iter()
        .map(|&(category, name, tid, start, duration, correlation)| {
            let pid = if category == "kernel" { 0 } else { 100 };
            serde_json::json!({
                "ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid,
                "ts": 5_000_000_000 + start, "dur": duration, "args": {"correlation": correlation},
            })
        });
    let events = Value::from_iter(events);
    format!(r#"{{"baseTimeNanoseconds": 1700000000000000000, "traceEvents": {events}}}"#)
}

/// These columns of each row.
pub(crate) fn columns(rows: &Value, keys: &str) -> Value {
    let cells = |row: &Value| Value::from_iter(keys.split(' ').map(|key| row[key].clone()));
    rows.as_array().unwrap().iter().map(cells).collect()
}

#[track_caller]
pub(crate) fn assert_refused(output: &std::process::Output, phrase: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{message}");
    assert!(message.contains(phrase), "no {phrase:?} in {message}");
}

/// `names` are files or folders of one tool in `GPREC_SAMPLES`.
pub(crate) fn import_samples(tool: &str, names: &[&str]) -> (Folder, std::process::Output) {
    let samples = std::env::var("GPREC_SAMPLES").expect("GPREC_SAMPLES is not set");
    let paths = names.iter().map(|name| format!("{samples}/{tool}/{name}"));
    let folder = Folder::new();
    let mut command = folder.command(env!("CARGO_BIN_EXE_ganalyze"));
    let output = command.args(["import", "-o", "t.gpt"]).args(paths).output();
    (folder, output.unwrap())
}

pub(crate) fn sum(rows: &Value, key: &str, keep: impl Fn(&Value) -> bool) -> u64 {
    let rows = rows.as_array().unwrap().iter().filter(|row| keep(row));
    rows.filter_map(|row| row.pointer(&format!("/{key}"))?.as_u64())
        .sum()
}

/// The number of rows, their calls and their time; then the calls and the time of the first.
pub(crate) fn totals(rows: &Value) -> [u64; 5] {
    let [calls, time] = ["calls", "total_ns"].map(|key| sum(rows, key, |_| true));
    let [top_calls, top_time] = ["calls", "total_ns"].map(|key| rows[0][key].as_u64().unwrap());
    [
        rows.as_array().unwrap().len() as u64,
        calls,
        time,
        top_calls,
        top_time,
    ]
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let folder = Folder::new();
    std::fs::write(folder.path("plain"), bytes).unwrap();
    let packed = folder.command("gzip").args(["-c", "plain"]).output();
    packed.unwrap().stdout
}
