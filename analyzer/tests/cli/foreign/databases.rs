//! What holds for any SQLite database.

use rusqlite::Connection;

use super::{NSYS, database, folder_of, report_of};
use crate::importing::{assert_refused, gzip};

#[test]
fn a_foreign_or_damaged_database_is_refused() {
    let whole = database(&[NSYS]);
    let mut overwritten = whole.clone();
    overwritten[4096..].fill(0xff);
    for (file, phrase) in [
        (
            database(&["CREATE TABLE students (name)"]),
            "its first tables are students",
        ),
        (
            database(&["CREATE TABLE StringTable (value)"]),
            "it is nvprof's",
        ),
        (
            database(&["CREATE TABLE StringIds (id, value)"]),
            "holds no CUDA or NVTX events",
        ),
        (
            database(&[NSYS, "ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL DROP end"]),
            "lacks the column end",
        ),
        (whole[..whole.len() / 2].into(), "is a damaged database"),
        (whole[..50].into(), "is a damaged database"),
        (overwritten, "is a damaged database"),
    ] {
        let folder = folder_of(&[("a.db", file)]);
        assert_refused(&folder.run("report a.db"), phrase);
        assert_refused(&folder.run("import a.db -o t.gpt"), phrase);
        assert!(!folder.path("t.gpt").exists());
    }
}

#[test]
fn a_view_is_never_run() {
    let endless = "DROP TABLE ThreadNames; CREATE VIEW ThreadNames AS
        WITH RECURSIVE n (globalTid) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT * FROM n";
    assert_eq!(
        report_of(database(&[NSYS, endless]))["health"]["commands_timed"],
        18
    );
}

#[test]
fn it_may_be_compressed_or_have_any_name() {
    let whole = database(&[NSYS]);
    let folder = folder_of(&[("a.gz", gzip(&whole)), ("b?mode=rw#%41", whole)]);
    for name in ["a.gz", "b?mode=rw#%41"] {
        assert_eq!(
            folder.json(&format!("report {name}"))["health"]["commands_timed"],
            18
        );
    }
}

#[test]
fn rows_that_are_still_in_the_log_count_and_the_log_stays_as_it_is() {
    let folder = folder_of(&[("run/a.db", database(&[NSYS]))]);
    let writer = Connection::open(folder.path("run/a.db")).unwrap();
    (writer.execute_batch(
        "PRAGMA journal_mode = WAL; UPDATE CUPTI_ACTIVITY_KIND_MEMCPY SET bytes = 7",
    ))
    .unwrap();
    let files =
        || ["run/a.db", "run/a.db-wal"].map(|name| std::fs::read(folder.path(name)).unwrap());
    let before = files();
    let report = folder.json("report run");
    assert_eq!(report["transfers"][0]["bytes"], 21);
    assert_eq!(report["health"]["anomalies"], serde_json::json!([]));
    assert!(files() == before);
}
