//! Names are demangled, never merged, and stay text in every format.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::fixture::*;
use crate::html::{data, rows, section};
use crate::importing::import_samples;

/// The kernels are in the order of the report.
fn launched(names: &[(&str, u64)]) -> Folder {
    Folder::with(|trace| {
        trace.commands(names.iter().zip(0..).map(|(&(name, id), place)| {
            let mut command = kernel(name, 0, 0, 1000 - place);
            command.0.kernel_id = Some(id);
            command
        }));
    })
}

#[test]
fn symbols_are_demangled_and_plain_names_are_not() {
    let folder = launched(&[
        ("_ZN4math5scaleIfEEvPT_i", 1),
        ("_ZTSZ4mainE3add", 2),
        ("f", 3),
        ("_Zzz", 4),
    ]);
    assert_eq!(
        select(&folder.json("report t.gpt")["kernels"], "name symbol"),
        json!([
            [
                "void math::scale<float>(float*, int)",
                "_ZN4math5scaleIfEEvPT_i"
            ],
            ["main::add", "_ZTSZ4mainE3add"],
            ["f", null],
            ["_Zzz", null]
        ])
    );
}

#[test]
fn symbols_past_the_limits_stay_mangled() {
    let deep = format!("_Z1f{}i", "P".repeat(10_000));
    // Each parameter is a pair of the one before, so the name doubles 35 times.
    let pairs = ('0'..='9')
        .chain('A'..='Y')
        .map(|id| format!("S_IS{id}_S{id}_E"));
    let doubling = format!("_Z1f1pIiiE{}", pairs.collect::<String>());
    let report = launched(&[(&deep, 1), (&doubling, 2)]).json("report t.gpt");
    assert_eq!(
        select(&report["kernels"], "name"),
        json!([[deep], [doubling]])
    );
}

#[test]
fn kernels_that_look_alike_are_tagged_and_the_text_keeps_its_width() {
    let long = |middle| format!("{0}{middle}{0}", "核".repeat(20_000));
    let template = format!(
        "void at::apply<4, at::Add<{}>>(int, float*)",
        "float, ".repeat(30)
    );
    let folder = launched(&[
        ("same", 1),
        ("same", 2),
        (&long("a"), 3),
        (&long("b"), 4),
        (&template, 5),
    ]);
    let text = folder.text("report t.gpt");
    assert_says(
        &text,
        &[
            "same #00000001",
            "same #00000002",
            "核 #00000003",
            "核 #00000004",
            " at::apply<Add, float> 1",
        ],
    );
    let width = |line: &str| line.chars().count() + line.matches('核').count();
    assert!(text.lines().all(|line| width(line) <= 100), "{text}");
}

#[test]
fn hostile_names_stay_text() {
    let names = [
        "=cmd|' /C calc'!A0",
        "a,\"b\"\nc",
        "\x1b[2J\u{9b}\u{202e}",
        "<script>*[x](y)*`|",
    ];
    let folder = launched(&names.map(|name| (name, 1)));
    assert_eq!(
        select(&folder.json("report t.gpt")["kernels"], "name"),
        json!(names.map(|name| [name]))
    );
    for command in ["report", "log --commands"] {
        for format in ["text", "json", "csv", "md"] {
            let text = folder.text(&format!("{command} t.gpt --format {format}"));
            assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{text:?}");
        }
    }
    assert_says(
        &folder.text("report t.gpt --format md"),
        &[r"| &lt;script&gt;\*\[x\](y)\*\`\| |"],
    );
    let text = folder.text("report t.gpt --format csv");
    let rows = csv::Reader::from_reader(text.as_bytes()).into_records();
    let cells: Vec<String> = rows.map(|row| row.unwrap()[2].to_owned()).collect();
    assert_eq!(cells[2..4], [&format!("'{}", names[0]), names[1]]);
}

#[test]
fn lookalikes_get_the_words_in_which_they_differ() {
    let settings = "_AFC0_CLR1".repeat(20);
    let product = |one, two| format!("Cijk{settings}_LDSB{one}{settings}_PGR{two}{settings}");
    let overload = |of| format!("void math::scale_and_shift_all<float>({of}*, int, int)");
    let names = [
        product(0, 1),
        product(0, 2),
        product(1, 1),
        overload("float"),
        overload("Tile"),
    ];
    let folder = launched(&names.each_ref().map(|name| (&name[..], 1)));
    let tags = [
        "[LDSB0 PGR1]",
        "[LDSB0 PGR2]",
        "[LDSB1]",
        "<float> [float]",
        "<float> [Tile]",
    ];
    assert_says(&folder.text("report t.gpt"), &tags);
}

#[test]
fn a_kernel_that_comes_late_in_a_long_log_gets_a_label_of_its_own() {
    let mut names = vec![("same", 1); 1000];
    names.push(("same", 2));
    let folder = Folder::with(|trace| {
        trace.commands(names.iter().zip(0..).map(|(&(name, id), at)| {
            let mut command = kernel(name, at, at, 1);
            command.0.kernel_id = Some(id);
            command
        }));
    });
    let log = folder.text("log t.gpt --commands");
    assert!(log.ends_with(" same #00000002\n"), "{log}");
}

/// Asserts that each table has as many labels as the trace has kernels, and returns the report's.
#[track_caller]
fn assert_labels_differ(folder: &Folder) -> BTreeSet<String> {
    let kernels = folder.json("report t.gpt")["kernels"].clone();
    let distinct = |rows: Value| {
        BTreeSet::from_iter(rows.as_array().unwrap().iter().map(Value::to_string)).len()
    };
    let mut devices = std::collections::BTreeMap::<u64, usize>::new();
    for kernel in kernels.as_array().unwrap() {
        *devices
            .entry(kernel["device"].as_u64().unwrap())
            .or_default() += 1;
    }
    assert!(!devices.is_empty());

    // Text has the least room. A label is what stands before a row's figures, or alone above them.
    let text = folder.text("report t.gpt --top 100000");
    let tables = text
        .split("\n\n")
        .filter(|table| table.starts_with("Kernels on device"));
    let labels = |table: &str| -> BTreeSet<String> {
        let rows = table
            .lines()
            .skip_while(|line| !line.starts_with("  Kernel "))
            .skip(1);
        let rows = rows.filter(|line| !line.starts_with("   "));
        let figures = regex_lite::Regex::new(r" +[\d,]+ +([\d,-]+ +)?([\d.]+ \w?s|-) .*").unwrap();
        rows.map(|line| figures.replace(line.trim(), "").into())
            .collect()
    };
    let tables: Vec<_> = tables.map(labels).collect();
    assert!(
        tables.iter().map(BTreeSet::len).eq(devices.into_values()),
        "{text}"
    );

    let page = data(&folder.text("report t.gpt --format html --top 100000"));
    let cells = Value::from_iter(
        rows(section(&page, "kernels"), "kernels")
            .iter()
            .map(|row| row["name"].clone()),
    );
    assert_eq!(
        distinct(select(&cells, "label")),
        distinct(select(&cells, "label name id"))
    );

    if cfg!(feature = "frames") {
        let mut query = folder.command(env!("CARGO_BIN_EXE_ganalyze"));
        let answer = query
            .args(["query", "t.gpt", "select distinct name from kernels"])
            .output();
        let answer = String::from_utf8(answer.unwrap().stdout).unwrap();
        let names = BTreeSet::from_iter(answer.lines().skip(1));
        assert_eq!(names.len(), distinct(select(&kernels, "name")), "{answer}");
    }
    tables.into_iter().flatten().collect()
}

#[test]
fn pytorchs_kernels_are_named_by_their_operation_and_type() {
    let testdata = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/h100");
    for name in [
        "llama-train",
        "llama-big",
        "llama-assert",
        "ddp-ok",
        "ddp-slow",
        "ddp-hang",
    ] {
        let folder = Folder::new();
        std::fs::copy(format!("{testdata}/{name}.gpt"), folder.path("t.gpt")).unwrap();
        let labels = assert_labels_differ(&folder);
        for label in labels
            .iter()
            .filter(|label| label.contains("elementwise_kernel"))
        {
            assert!(
                !label.contains(['…', '(']) && !label.contains("<gpu_kernel"),
                "{label}"
            );
        }
        if name == "llama-train" {
            assert!(
                labels.contains("elementwise_kernel<MulFunctor, BFloat16>"),
                "{labels:#?}"
            );
        }
    }
}

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn no_two_kernels_of_the_samples_share_a_label() {
    for (tool, name) in [
        ("h100", "llama-kineto.json.gz"),
        ("kineto", "amd_vllm_decode_graph.json.gz"),
        ("kineto", "h100_vit_inference.json.gz"),
        ("kineto", "mi250_minitoy_train.json.gz"),
        ("kineto", "mi300_vit_inference.json.gz"),
        ("kineto", "two_ranks"),
        ("rocprofv3", "908_results.json.gz"),
        ("rocprofv3", "kernel_trace.csv"),
        ("rocprofv3", "2024_kernel_trace.csv"),
        ("rocprofv3", "vcopy_kernel_trace.csv"),
    ] {
        let (folder, output) = import_samples(tool, &[name]);
        assert!(output.status.success(), "{output:?}");
        assert_labels_differ(&folder);
    }
}
