//! Names are demangled, never merged, and stay text in every format.

use serde_json::json;

use crate::fixture::*;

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
            " apply<4, Add<…>> 1",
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
