//! Tables that only a trace knows. No source file of the product has their names or columns.

use gprec_analysis::base::Window;
use gprec_analysis::input::Inputs;
use gprec_format::tables::{Cell, ColumnType, table};
use gprec_format::{Kind, ProcessId, Table, TableBuilder, Trace};
use serde_json::json;

use super::*;

use ColumnType::{Boolean, Device, Duration, Float, Id, Integer, Text, Time};

const SECOND: u64 = 1_000_000_000;

/// Makes a chunk from a JSON array for each row.
fn chunk(name: &str, process: Option<u32>, columns: &[(&str, ColumnType)], rows: Value) -> Table {
    let cell = |value: &Value| match value {
        Value::Null => Cell::Null,
        Value::String(text) => Cell::Text(text.as_str().into()),
        Value::Bool(truth) => Cell::Bits((*truth).into()),
        _ if value.is_f64() => Cell::Bits(value.as_f64().unwrap().to_bits()),
        _ => Cell::Bits((value.as_u64()).unwrap_or_else(|| value.as_i64().unwrap() as u64)),
    };
    let mut builder = TableBuilder::new(name, process.map(ProcessId), columns);
    for row in rows.as_array().unwrap() {
        builder.push(row.as_array().unwrap().iter().map(cell));
    }
    builder.take().unwrap()
}

/// Writes two ranks, of which the second starts 10 s later. The first has a chunk with every type
/// of column. The second has a chunk with fewer columns in another order and a new one, and a later
/// chunk that is about no process. Both have a table without times.
fn bees() -> Folder {
    let folder = Folder::new();
    let hives = |name| chunk("hives", Some(0), &[("name", Text)], json!([[name]]));
    let mut first = folder.record("0.gpt", Some(0), 0);
    let columns = [
        ("landed_ns", Time),
        ("left_ns", Time),
        ("flight_ns", Duration),
        ("device", Device),
        ("flower", Text),
        ("pollen", Float),
        ("tag", Id),
        ("turns", Integer),
        ("is_queen", Boolean),
    ];
    let rows = json!([
        [300, 100, 200, 1, HOSTILE, 0.25, u64::MAX, -3, true],
        [2 * SECOND, SECOND, SECOND, 0, "rose", 1.5, 7, 4, false],
        [null, null, null, null, null, null, null, null, null],
    ]);
    first.write(&chunk("bees", Some(0), &columns, rows));
    first.write(&hives("north"));
    first.status.time_ns = 12 * SECOND;
    first.finish();

    let mut second = folder.record("1.gpt", Some(1), 10 * SECOND);
    let columns = [("device", Device), ("wings", Integer), ("left_ns", Time)];
    second.write(&chunk(
        "bees",
        Some(0),
        &columns,
        json!([[1, 4, 5], [9, 2, 6]]),
    ));
    second.write(&chunk(
        "bees",
        None,
        &[("left_ns", Time)],
        json!([[SECOND]]),
    ));
    second.write(&hives("south"));
    second.finish();
    folder
}

/// Flips a bit in one of a table's chunks.
fn damage(folder: &Folder, file: &str, table: &str, index: usize) {
    let mut bytes = fs::read(folder.path(file)).unwrap();
    let trace = Trace::from_bytes(bytes.clone()).unwrap();
    let mut frames = (trace.frames().iter()).filter(|frame| frame.kind == Kind::of_table(table));
    bytes[frames.nth(index).unwrap().offset as usize + 50] ^= 1;
    fs::write(folder.path(file), bytes).unwrap();
}

fn warnings(output: Output) -> String {
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn sql_has_every_column_of_every_chunk_on_one_time_base() {
    let folder = bees();
    let answer = json_of(
        folder.query(". --format json", "SELECT * FROM bees"),
        "bees",
    );
    let keys = "rank pid process landed_ns left_ns flight_ns device flower pollen tag turns is_queen wings";
    assert!(
        answer["rows"][0]
            .as_object()
            .unwrap()
            .keys()
            .eq(keys.split(' '))
    );
    assert_eq!(
        select(&answer["rows"], "rank pid process left_ns device wings"),
        json!([
            [0, PID, 0, 100, 1, null],
            [0, PID, 0, SECOND, 0, null],
            [0, PID, 0, null, null, null],
            // The first trace has two devices, and the catalog has no device 9.
            [1, PID, 1, 10 * SECOND + 5, 3, 4],
            [1, PID, 1, 10 * SECOND + 6, null, 2],
            [1, null, null, 11 * SECOND, null, null],
        ])
    );
    assert_eq!(
        select(
            &answer["rows"],
            "landed_ns flight_ns flower pollen tag turns is_queen"
        )[0],
        json!([300, 200, HOSTILE, 0.25, u64::MAX, -3, true])
    );
    let join =
        "SELECT d.name, d.rank FROM bees b JOIN devices d ON b.device = d.id WHERE wings = 4";
    assert_eq!(folder.rows(".", join), json!([["Small CPU", 1]]));
    assert_eq!(folder.rows(".", "SELECT count(*) FROM bees"), json!([[6]]));
    let tables = folder.rows(".", "SHOW TABLES");
    assert!(
        [json!(["bees"]), json!(["hives"])]
            .iter()
            .all(|name| tables.as_array().unwrap().contains(name))
    );
}

#[test]
fn a_row_counts_in_the_window_of_its_earliest_time() {
    let folder = bees();
    for (window, expected) in [
        ("--end 200ns", json!([[100]])),
        ("--start 200ns --end 10s", json!([[SECOND]])),
        ("--start 1500ms --end 10s", json!([])),
        (
            "--start 10000000006ns",
            json!([[10 * SECOND + 6], [11 * SECOND]]),
        ),
    ] {
        let arguments = format!(". {window}");
        assert_eq!(
            folder.rows(&arguments, "SELECT left_ns FROM bees"),
            expected,
            "{window}"
        );
        let hives = folder.rows(&arguments, "SELECT name FROM hives");
        assert_eq!(hives, json!([["north"], ["south"]]), "{window}");
    }
}

#[test]
fn every_export_has_the_table() {
    let folder = bees();
    for format in ["parquet", "arrow", "csv"] {
        folder.text(&format!("export . --to {format} -o tables"));
    }
    let mut script = folder.python("analyzer/tests/cli/data/formats.py");
    let columns = json_of(script.output().unwrap(), "formats.py");
    assert_eq!(columns["hives"], json!(["rank", "pid", "process", "name"]));
    assert_eq!(columns["bees"].as_array().unwrap().len(), 13);
    assert!(folder.path("tables/bees/rank=1/part-0.parquet").exists());
    let csv = fs::read_to_string(folder.path("tables/bees.csv")).unwrap();
    assert!(
        csv.contains("\n0,4242,0,2000000000,1000000000,1000000000,0,rose,1.5,7,4,false,\n"),
        "{csv}"
    );

    // A copy has lost its seal, and is still known for an export of ours.
    fs::create_dir(folder.path("copy")).unwrap();
    fs::write(folder.path("copy/bees.csv"), &csv).unwrap();
    folder.text("export . --to csv --tables bees -o copy");
    assert_eq!(
        fs::read_to_string(folder.path("copy/bees.csv")).unwrap(),
        csv
    );
}

#[test]
fn python_has_the_table() {
    let folder = bees();
    let mut script = folder.python("analyzer/tests/cli/data/stored.py");
    script.env("PYTHONPATH", in_checkout("analyzer/python"));
    script.env(
        "PATH",
        Path::new(env!("CARGO_BIN_EXE_ganalyze")).parent().unwrap(),
    );
    let found = json_of(script.output().unwrap(), "stored.py");
    assert_eq!(
        found,
        json!({ "stored": ["bees", "hives"], "wings": 6, "hives": ["north", "south"] })
    );
}

#[test]
fn info_names_the_tables_and_their_times_count_in_the_run() {
    let info = bees().json("info 1.gpt");
    let chunks = select(&info["chunks"], "kind chunks rows");
    for table in [json!(["table bees", 2, 3]), json!(["table hives", 1, 1])] {
        assert!(chunks.as_array().unwrap().contains(&table), "{chunks}");
    }
    assert_eq!(info["traces"][0]["wall_ns"], SECOND);
}

#[test]
fn damage_is_counted_by_every_command() {
    let folder = bees();
    damage(&folder, "1.gpt", "bees", 0);
    let lost = ["2 rows of table bees are lost"];
    let check = folder.run("check .");
    assert_eq!(check.status.code(), Some(1));
    assert_says(&String::from_utf8_lossy(&check.stdout), &lost);
    assert_says(&folder.text("report ."), &["INCOMPLETE", lost[0]]);
    assert_says(
        &warnings(folder.run("export . --to csv --tables bees -o out")),
        &lost,
    );
    assert_says(&warnings(folder.query(".", "SELECT * FROM bees")), &lost);
    assert_eq!(folder.rows(".", "SELECT count(*) FROM bees"), json!([[4]]));
    let anomalies = folder.rows(".", "SELECT kind, count FROM anomalies");
    assert_eq!(anomalies, json!([["damaged-file", 1], ["records-lost", 2]]));

    // A query reads neither other tables nor the chunks that its conditions rule out.
    for from in [
        "hives",
        "kernels",
        "bees WHERE rank = 0",
        "bees WHERE left_ns > 10.5e9",
    ] {
        let output = folder.query(".", &format!("SELECT count(*) FROM {from}"));
        assert_eq!(warnings(output), "", "{from}");
    }
    damage(&folder, "0.gpt", "hives", 0);
    let output = folder.query("0.gpt", "SELECT * FROM hives");
    assert_says(&warnings(output), &["all of its chunks are damaged"]);
    assert_says(
        &folder.text("report 0.gpt"),
        &["1 row of an unknown table is lost"],
    );
}

#[test]
fn a_name_that_is_taken_gets_an_underscore() {
    let folder = Folder::with(|trace| {
        trace.commands([kernel("gemm", 0, 0, 1)]);
        let columns = [("rank", Integer), ("rank_", Integer), ("pid", Text)];
        trace.write(&chunk("kernels", Some(0), &columns, json!([[1, 2, "x"]])));
        trace.write(&chunk(
            "kernels",
            Some(0),
            &[("late", Integer)],
            json!([[3]]),
        ));
        trace.write(&chunk(
            "kernels_",
            Some(0),
            &[("other", Integer)],
            json!([[4]]),
        ));
    });
    let rows = |sql| folder.rows("t.gpt", sql);
    assert_eq!(rows("SELECT name FROM kernels"), json!([["gemm"]]));
    assert_eq!(
        rows("SELECT rank, pid, rank_, rank__, pid_, late FROM kernels_"),
        json!([
            [null, PID, 1, 2, "x", null],
            [null, PID, null, null, null, 3]
        ])
    );
    assert_eq!(rows("SELECT other FROM kernels__"), json!([[4]]));
}

#[test]
fn a_column_that_changes_its_type_keeps_the_first() {
    let folder = Folder::with(|trace| {
        trace.write(&chunk("moths", None, &[("size", Integer)], json!([[5]])));
        trace.write(&chunk("moths", None, &[("size", Text)], json!([["big"]])));
    });
    let sql = "SELECT size FROM moths";
    assert_eq!(folder.rows("t.gpt", sql), json!([[5], [null]]));
    assert_says(
        &warnings(folder.query("t.gpt", sql)),
        &["size changes its type"],
    );
}

#[test]
fn tables_and_columns_past_the_limits_are_left_out_with_a_warning() {
    let folder = Folder::with(|trace| {
        for number in 0..300 {
            let column = format!("c{number}");
            trace.write(&chunk(
                "wide",
                None,
                &[(&column, Integer)],
                json!([[number]]),
            ));
            trace.write(&chunk(&format!("t{number}"), None, &[], json!([[]])));
        }
    });
    let output = folder.query("t.gpt", "SELECT * FROM wide");
    assert_says(&warnings(output), &["over 256 tables", "over 256 columns"]);
    assert_eq!(
        folder.rows("t.gpt", "SELECT sum(c255) FROM wide"),
        json!([[255]])
    );
    assert_eq!(
        folder.rows("t.gpt", "SELECT count(*) FROM t254"),
        json!([[1]])
    );
    folder.text("export t.gpt --to csv -o out");
    assert_eq!(fs::read_dir(folder.path("out")).unwrap().count(), 13 + 256);
}

/// The rows take 13 MB with their text, which is several batches.
#[test]
fn a_chunk_that_is_cut_into_batches_keeps_each_row() {
    let texts = ["a".repeat(100_000), "b".repeat(30_000)];
    let rows = (0..200).map(|row| json!([row, row, texts[row % 2]]));
    let columns = [("number", Integer), ("tag", Id), ("text", Text)];
    let folder = Folder::with(|trace| trace.write(&chunk("long", None, &columns, rows.collect())));
    let expected = (0..200).map(|row| json!([row, row, texts[row % 2].len()]));
    let found = folder.rows("t.gpt", "SELECT number, tag, length(text) FROM long");
    assert_eq!(found, Value::from_iter(expected));
}

#[test]
fn an_analysis_reads_typed_rows() {
    table! {
        Bee in "bees" {
            left_ns: u64 as Time,
            wings: Option<i64> as Integer,
        }
    }
    let folder = bees();
    let inputs = Inputs::find(&[folder.path("")], &[]).unwrap();
    let window = Window {
        start_ns: SECOND,
        end_ns: 10 * SECOND + 6,
    };
    let rows = inputs
        .map(|input| Vec::from_iter(input.rows::<Bee>(window)))
        .unwrap();
    let bee = |left_ns, wings| vec![(Some(ProcessId(0)), Bee { left_ns, wings })];
    assert_eq!(rows, [bee(SECOND, None), bee(5, Some(4))]);
}
