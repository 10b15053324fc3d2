//! Files that were edited, cut or saved by a spreadsheet read the same, or are refused with the cause.

use serde_json::json;

use super::{SCALE, assert_refused, columns, counter_collection, import, imported, kernel_trace};

/// A spreadsheet quotes only the cells that need it.
fn resaved(text: &str, delimiter: &str) -> String {
    let bare = text.replace(SCALE, "@").replace('"', "");
    (bare.replace(',', delimiter).replace('\n', "\r\n")).replace('@', &format!("\"{SCALE}\""))
}

#[test]
fn a_spreadsheets_dialect_reads_the_same() {
    let text = kernel_trace();
    let utf16 = format!("\u{feff}{}", resaved(&text, "\t"));
    for bytes in [
        format!("\u{feff}{}", resaved(&text, ",")).into_bytes(),
        format!("sep=;\r\nRun 3;;\r\n\r\n{};;;\r\n", resaved(&text, ";")).into_bytes(),
        (text
            .replace("2600000000000203", "2.600000000000203E+15")
            .replace("_Time", " time"))
        .into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        let report = imported(&[("k.csv", bytes)]).json("report t.gpt");
        let kernels = columns(&report["kernels"], "name total_ns");
        assert_eq!(kernels, json!([[SCALE, 502], ["größe", 107]]));
    }
    let decimal_commas = resaved(&counter_collection(), ";").replace('.', ",");
    let counters = imported(&[("c.csv", decimal_commas)]).json("counters t.gpt");
    assert_eq!(
        columns(&counters["counters"], "mean"),
        json!([[25.0], [6.5]])
    );
}

#[test]
fn digits_that_a_spreadsheet_dropped_are_missed() {
    let (kernels, counters) = (
        resaved(&kernel_trace(), ","),
        resaved(&counter_collection(), ";"),
    );
    let times = ["0901", "1008", "0203", "0504", "0604", "0805"];
    let round = |text: String, time: &&str| text.replace(time, &format!("{}0", &time[..3]));
    for (text, phrase) in [
        (
            times.iter().fold(kernels.clone(), round),
            "rounded to 15 digits",
        ),
        (
            kernels.replace("2600000000000203", "2.6E+15"),
            "line 3: Start_Timestamp is \"2.6E+15\"",
        ),
        (
            kernels.replace(",640,", ",\"1,000\","),
            "Grid_Size_X is \"1,000\"",
        ),
        (counters.replace("30.000000", "1,23457E+11"), "drops digits"),
        (
            counters.replace("30.000000", "16.384"),
            "decimals or thousands",
        ),
    ] {
        assert_refused(&import(&[("k.csv", text)]).1, phrase);
    }
}

#[test]
fn a_missing_column_is_named() {
    let kernels = "Agent_Id Kernel_Name Start_Timestamp End_Timestamp Grid_Size_Y";
    let counters = "Dispatch_Id Kernel_Name Counter_Name Counter_Value End_Timestamp";
    for (text, names) in [(kernel_trace(), kernels), (counter_collection(), counters)] {
        for name in names.split(' ') {
            let (folder, output) = import(&[("k.csv", text.replace(name, "Other"))]);
            assert_refused(&output, &format!("lacks the column {name}"));
            assert!(!folder.path("t.gpt").exists());
        }
    }
    let (_, output) = import(&[("k.csv", kernel_trace().replace("Queue_Id", "Other"))]);
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("lacks the column Queue_Id"));
}

#[test]
fn a_file_without_usable_events_says_why() {
    let text = kernel_trace();
    let json = r#"{"rocprofiler-sdk-tool":[{"agents":[]}]}"#;
    for (content, phrase) in [
        (text.lines().next().unwrap(), "holds no events"),
        ("SQLite format 3\0", "is a damaged database"),
        (json, "holds no events"),
        (
            "Domain,Function,Thread_Id,Start_Timestamp,End_Timestamp\nTotal,,8,50,90",
            "Function is",
        ),
        (&json[..30], "cut short"),
        (&json.replace("[]", "7"), "line 1 column"),
    ] {
        assert_refused(&import(&[("file", content)]).1, phrase);
    }
}

#[test]
fn impossible_times_leave_a_kernel_untimed() {
    let text = kernel_trace()
        .replace("2600000000000203", "0")
        .replace("0805", "0001");
    let report = imported(&[("k.csv", text)]).json("report t.gpt");
    let kernels = columns(&report["kernels"], "calls timed");
    assert_eq!(kernels, json!([[1, 1], [2, 0]]));
    assert_eq!(report["wall_ns"], 107);
}

#[test]
fn a_bad_row_costs_that_row() {
    let text = kernel_trace();
    for (file, phrase) in [
        (
            text[..text.len() - 30].into(),
            "line 4: the row does not have the header's 15 columns",
        ),
        (
            text.replace("2600000000000604", "?"),
            "line 4: Start_Timestamp is",
        ),
    ] {
        let health = &imported(&[("k.csv", file)]).json("report t.gpt")["health"];
        assert_eq!(health["commands_timed"], 2);
        assert_eq!(
            columns(&health["anomalies"], "kind count loss"),
            json!([["bad-events", 1, true]])
        );
        assert!(
            health["anomalies"][0]["message"]
                .as_str()
                .unwrap()
                .contains(phrase)
        );
    }
}
