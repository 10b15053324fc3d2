//! Files that are cut, malformed, too large, or saved in another way.

use serde_json::{Value, json};

use super::NVIDIA;
use crate::importing::{assert_refused, columns, gzip, import, imported};

fn commands(file: impl AsRef<[u8]>) -> Value {
    imported(&[("a", file)]).json("log --commands t.gpt")["commands"].take()
}

#[track_caller]
fn assert_malformed(file: impl AsRef<[u8]>, phrase: &str) {
    let (folder, output) = import(&[("a", file)]);
    assert_refused(&output, phrase);
    assert!(!folder.path("t.gpt").exists());
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = commands(NVIDIA);
    let mut sorted: Value = serde_json::from_str(NVIDIA).unwrap();
    sorted.sort_all_objects();
    let wide = format!("\u{feff}{NVIDIA}");
    for file in [
        gzip(NVIDIA.as_bytes()),
        sorted.to_string().into(),
        format!("{sorted:#}").replace("  ", "\t").into(),
        wide.replace('\n', "\r\n").into(),
        wide.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        NVIDIA
            .replace("1.6384}", "inf}")
            .replace("256}", "256,}")
            .replace("aten::mm", "C:\\mm\t")
            .into(),
    ] {
        assert_eq!(commands(file), clean);
    }
}

#[test]
fn a_cut_file_names_the_place_and_keeps_the_events_before_it() {
    let line_22 = NVIDIA
        .split_inclusive('\n')
        .take(21)
        .map(str::len)
        .sum::<usize>();
    let length = NVIDIA[line_22..].find('\n').unwrap();
    // The first kernel's line, which ends with a comma.
    for column in (0..length - 1).step_by(7).chain([length - 2, length - 1]) {
        let (folder, output) = import(&[("a", &NVIDIA[..line_22 + column])]);
        let place = format!("cut short at line 22, column {}", column + 1);
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(&place),
            "{output:?}"
        );
        let kept = &folder.json("log --commands t.gpt")["commands"];
        assert_eq!(
            columns(kept, "start_ns duration_ns")[0],
            json!([6_001, 2_500])
        );
        assert_eq!(
            kept.as_array().unwrap().len(),
            1 + usize::from(column == length - 1)
        );
    }
}

#[test]
fn a_cut_gzip_file_keeps_its_events_and_a_damaged_one_is_refused() {
    let mut packed = gzip(NVIDIA.as_bytes());
    let folder = imported(&[("a", &packed[..packed.len() - 100])]);
    let health = &folder.json("report t.gpt")["health"];
    assert_eq!(
        (&health["complete"], &health["commands_timed"]),
        (&json!(false), &json!(4))
    );
    assert_eq!(
        columns(&health["anomalies"], "kind loss"),
        json!([["file-cut", true]])
    );

    let checksum = packed.len() - 6;
    packed[checksum] ^= 1;
    assert_malformed(packed, "checksum");
    assert_malformed(&NVIDIA[..500], "before its first event");
}

/// Returns the anomalies of a file with one change, and how many of its 4 commands are timed.
fn changed(good: &str, bad: &str) -> (Value, Value) {
    assert!(NVIDIA.contains(good), "{good}");
    let mut health =
        imported(&[("a", NVIDIA.replace(good, bad))]).json("report t.gpt")["health"].take();
    (health["anomalies"].take(), health["commands_timed"].take())
}

#[test]
fn what_pytorch_leaves_unescaped_or_blank_costs_nothing() {
    for name in [
        r#"load "a.bin""#,
        "x = f(\"a\", \"b\")\n(1): <module>",
        r#"{"name": "a", "ts": {"b": [1]}}"#,
        r#"C:\runs\"#,
        r#"""#,
    ] {
        let folder = imported(&[("a", NVIDIA.replace("aten::mm", name))]);
        let report = folder.json("report t.gpt");
        assert_eq!(
            columns(&report["ranges"], "name kernel_ns")[3],
            json!([name, 20_007])
        );
        assert_eq!(report["health"]["anomalies"], json!([]));
    }
    for (good, bad) in [
        ("[8, 2]]", "[8, 2x]]"),
        (
            "\"correlation\": 12",
            "\"Process Group Name\": , \"note\": \"a\"b\", \"correlation\": 12",
        ),
        (
            "},\n    {\"ph\": \"X\", \"cat\": \"kernel\"",
            "}\n    {\"ph\": \"X\", \"cat\": \"kernel\"",
        ),
    ] {
        assert!(NVIDIA.contains(good), "{good}");
        assert_eq!(commands(NVIDIA.replace(good, bad)), commands(NVIDIA));
    }
}

#[test]
fn a_bad_event_costs_that_event() {
    for (good, bad, phrase, is_loss, timed) in [
        (
            "\"dur\": 20.007",
            "\"dur\": \"20,007\"",
            "line 22, column 5: expected an event whose `dur`",
            true,
            3,
        ),
        (
            "\"ts\": 7000000000025.004, \"dur\"",
            "\"dur\"",
            "line 22, column 5: expected an event whose `ts`",
            true,
            3,
        ),
        (
            "\"dur\": 20.007",
            "\"dur\": 2\0\0\0\0",
            "line 22, column 5: expected",
            true,
            3,
        ),
        (
            "\"dur\": 10.000",
            "\"dur\": ",
            "line 14, column 5: expected an event whose `dur`",
            false,
            4,
        ),
    ] {
        let (anomalies, commands_timed) = changed(good, bad);
        assert_eq!(
            columns(&anomalies, "kind count loss")[0],
            json!(["bad-events", 1, is_loss])
        );
        assert!(
            anomalies[0]["message"].as_str().unwrap().contains(phrase),
            "{anomalies}"
        );
        assert_eq!(commands_timed, timed);
    }
}

#[test]
fn a_bad_header_keeps_the_events_and_the_rank() {
    let file = NVIDIA.replace("\"rank\": 3", "\"note\": \"a\"b\", \"rank\": 3");
    assert_eq!(commands(&file), commands(NVIDIA));
    let (anomalies, _) = changed("\"rank\": 3", "\"pg\": , \"rank\": 3");
    assert_eq!(
        columns(&anomalies, "kind loss"),
        json!([["bad-header", false]])
    );
}

#[test]
fn no_overwritten_byte_loses_a_kernel_in_silence() {
    let (start, end) = (
        NVIDIA.find("\"cat\": \"kernel\"").unwrap(),
        NVIDIA.rfind(']').unwrap(),
    );
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..60 {
        let mut file = NVIDIA.as_bytes().to_vec();
        file[rng.usize(start..end)] = rng.choice(*b"\"{}[],:\\\0").unwrap();
        let health = &imported(&[("a", &file)]).json("report t.gpt")["health"];
        let (timed, file) = (
            health["commands_timed"].as_u64().unwrap(),
            String::from_utf8_lossy(&file),
        );
        assert!(timed == 4 || health["anomalies"] != json!([]), "{file}");
    }
}

#[test]
fn a_file_that_cannot_be_used_says_why() {
    assert_malformed(
        NVIDIA.replace("1751410836000000000", "9e18"),
        "after the year 2116",
    );
    assert_malformed(format!("{NVIDIA}{{}}"), "expected the end of the file");
    assert_malformed(
        r#"{"traceEvents": [{"ph": "X", "cat": "cpu_op", "name": "a", "ts": "noon"}]}"#,
        "no event that can be read; the first fault is at line 1, column 18",
    );
    assert_malformed(
        r#"{"traceEvents": []}"#,
        "holds no operators, calls or kernels",
    );
    assert_malformed(
        r#"{"traceEvents": [{"ph": "B", "cat": "v8"}]}"#,
        "not from PyTorch's profiler",
    );
}

#[test]
fn nesting_and_size_have_limits() {
    let nested = |depth| {
        NVIDIA.replace(
            "[[4, 8], [8, 2]]",
            &("[".repeat(depth) + &"]".repeat(depth)),
        )
    };
    assert_eq!(commands(nested(128)), commands(NVIDIA));
    assert_eq!(commands(nested(1_000_000)), commands(NVIDIA));
    assert_malformed(
        NVIDIA.replace("aten::mm", &"m".repeat(64 << 20)),
        "over the limit of 64 MiB",
    );
}

#[test]
fn doubtful_events_are_anomalies() {
    for (good, bad, kind, timed) in [
        (
            "7000000000025.004, \"dur\"",
            "0.000, \"dur\"",
            "bad-timestamps",
            3,
        ),
        ("\"dur\": 20.007", "\"dur\": -1", "bad-timestamps", 3),
        ("\"dur\": 10.000", "\"dur\": -1", "call-not-timed", 4),
        (
            "7000000000025.004",
            "7000000000011.004",
            "command-before-launch",
            4,
        ),
        (
            "7000000000025.004",
            "4000000000000025.004",
            "bad-timestamps",
            3,
        ),
        ("gpu_user_annotation", "hpu_op", "work-not-imported", 4),
        ("\"Trace\"", "\"glow\"", "events-not-imported", 4),
        ("70, \"tid\": 71", "72, \"tid\": 71", "merged-processes", 4),
    ] {
        let report = imported(&[("a", NVIDIA.replace(good, bad))]).json("report t.gpt");
        assert_eq!(
            columns(&report["health"]["anomalies"], "kind"),
            json!([[kind]])
        );
        assert_eq!(report["health"]["commands_timed"], timed);
        assert_eq!(report["wall_ns"], 100_000);
    }
}
