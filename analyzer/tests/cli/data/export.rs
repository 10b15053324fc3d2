//! Exported tables, as other tools read them.

use serde_json::json;

use super::*;

fn files(folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        match entry.path().is_dir() {
            true => found.extend(
                files(&entry.path())
                    .iter()
                    .map(|file| format!("{name}/{file}")),
            ),
            false => found.push(name),
        }
    }
    found.sort();
    found
}

/// Its tables are larger than a row group.
#[test]
fn duckdb_reads_the_parquet_to_the_reports_sums() {
    let folder = ranks(120);
    folder.text("export ranks --to parquet -o tables");
    assert_eq!(
        files(&folder.path("tables/calls")),
        [0, 1, 2].map(|rank| format!("rank={rank}/part-0.parquet"))
    );
    let report = folder.json("report ranks");
    let answers = folder.duckdb(&AS_THE_REPORT.map(|case| case.0));
    for ((sql, table, keys), found) in AS_THE_REPORT.into_iter().zip(answers) {
        assert_eq!(sorted(found), sorted(select(&report[table], keys)), "{sql}");
    }
    let sql = "SELECT rank, count(*), min(start_ns) FROM calls GROUP BY rank ORDER BY rank";
    let expected = [0, 1, 2].map(|rank| [rank, 48_000, rank * RANK_DELAY_NS + 1]);
    assert_eq!(folder.duckdb(&[sql]), [json!(expected)]);
}

#[test]
fn every_format_has_the_manuals_tables_and_the_same_rows() {
    let folder = ranks(2);
    add_profiles(&folder);
    let columns = documented_tables().into_iter();
    let columns = Value::from_iter(columns.map(|(table, columns)| (table, json!(columns))));
    for traces in ["ranks", "ranks/0.gpt", "ranks/stalls.gpt"] {
        for format in ["parquet", "arrow", "csv"] {
            folder.text(&format!("export {traces} --to {format} -o tables"));
        }
        let mut script = folder.python("analyzer/tests/cli/data/formats.py");
        assert_eq!(json_of(script.output().unwrap(), traces), columns);
    }
}

#[test]
fn csv_runs_no_formula_and_keeps_numbers() {
    let names = [HOSTILE, "+1", "-2", "@a", " =1", "\t=1", "\r=1", "plain"];
    let folder = Folder::with(|trace| {
        let mut failed = call("=f", 0, 1);
        failed.0.result = Some(-5);
        trace.calls([failed]);
        trace.commands(names.map(|name| kernel(name, 0, 0, 1)));
    });
    folder.text("export t.gpt --to csv --tables kernels,calls -o out");
    assert_eq!(files(&folder.path("out")), ["calls.csv", "kernels.csv"]);
    let column = |file: &str, name: &str| -> Vec<String> {
        let mut reader = csv::Reader::from_path(folder.path(file)).unwrap();
        let at = reader
            .headers()
            .unwrap()
            .iter()
            .position(|heading| heading == name);
        let records = reader.into_records();
        records
            .map(|record| record.unwrap()[at.unwrap()].into())
            .collect()
    };
    let quoted = format!("'{HOSTILE}");
    assert_eq!(
        column("out/kernels.csv", "name"),
        [
            &quoted, "'+1", "'-2", "'@a", "' =1", "'\\t=1", "'\\r=1", "plain"
        ]
    );
    assert_eq!(column("out/calls.csv", "name"), ["'=f"]);
    assert_eq!(column("out/calls.csv", "result"), ["-5"]);
}

#[test]
fn a_second_export_replaces_the_first_and_nothing_else() {
    let folder = ranks(1);
    folder.text("export ranks --to parquet --tables kernels -o out");
    fs::write(folder.path("out/notes.txt"), "mine").unwrap();
    folder.text("export ranks/1.gpt --to parquet --tables kernels -o out");
    let kept = ["kernels/rank=1/part-0.parquet", "notes.txt"];
    assert_eq!(files(&folder.path("out")), kept);

    fs::create_dir_all(folder.path("source/kernels")).unwrap();
    fs::write(folder.path("source/kernels/gemm.cl"), "mine").unwrap();
    let refusals = [
        (
            "ranks --to parquet -o source",
            "source/kernels: gemm.cl is in the way",
        ),
        ("ranks --to csv -o ranks/0.gpt", "is a file"),
        ("ranks --to csv -o ranks/0.gpt/in", "cannot write"),
        ("missing --to parquet -o out", "missing"),
        (
            "ranks --to arrow --tables kernel -o out",
            "there are calls, commands, kernels",
        ),
        (
            "ranks --to perfetto --tables calls -o out",
            "--tables is for",
        ),
    ];
    for (arguments, phrase) in refusals {
        let output = folder.run(&format!("export {arguments}"));
        assert_eq!(output.status.code(), Some(2), "{arguments}");
        assert_says(&String::from_utf8_lossy(&output.stderr), &[phrase]);
    }
    assert_eq!(files(&folder.path("source")), ["kernels/gemm.cl"]);

    // A limit on the size of files stands in for a full disk.
    let mut limited = folder.command("sh");
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" export ranks --to parquet -o out";
    let output = limited
        .args(["-c", script, env!("CARGO_BIN_EXE_ganalyze")])
        .output();
    let complaint = output.unwrap().stderr;
    assert_says(
        &String::from_utf8_lossy(&complaint),
        &["cannot write out/calls"],
    );
    assert_eq!(files(&folder.path("out")), kept);
}

#[test]
fn more_ranks_than_open_files_get_a_partition_each() {
    let folder = Folder::new();
    for rank in 0..150 {
        let mut trace = folder.record(&format!("{rank}.gpt"), Some(rank), 0);
        trace.commands([kernel("gemm", 0, 0, rank.into())]);
        trace.finish();
    }
    folder.text("export . --to parquet --tables kernels -o tables");
    let sql = "SELECT count(DISTINCT rank), count(DISTINCT device), count(DISTINCT process)
               FROM kernels WHERE duration_ns = rank";
    assert_eq!(folder.duckdb(&[sql]), [json!([[150, 150, 150]])]);
}
