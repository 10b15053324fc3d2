//! Kernel names are demangled, never merged, and stay text in every output.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use gprec_tests::{Runtime, Trace, assert_mentions, opencl_program};

/// A trace in which the Nth name is launched N times.
fn launched(names: &[impl AsRef<[u8]>]) -> Trace {
    let names = names.iter().map(|name| OsStr::from_bytes(name.as_ref()));
    opencl_program(Runtime::TestDriver, "queues named")
        .args(names)
        .record()
        .trace
}

/// The names in the JSON report, in the order of [`launched`].
fn reported(trace: &Trace) -> Vec<String> {
    let mut kernels = trace.report().kernels;
    kernels.sort_by_key(|kernel| kernel.calls);
    kernels.into_iter().map(|kernel| kernel.name).collect()
}

#[test]
fn mangled_names_are_demangled() {
    // The expected names are c++filt's.
    let names = reported(&launched(&[
        "_ZN4math5scaleIfEEvPT_i",
        "_ZTSZ4mainE10vector_add",
    ]));
    assert_eq!(names[0], "void math::scale<float>(float*, int)");
    assert!(names[1].ends_with("main::vector_add"), "{names:?}");
}

#[test]
fn long_names_are_shortened_only_for_display() {
    let names = ["left", "right"].map(|middle| format!("{0}_{middle}_{0}", "x".repeat(200)));
    let trace = launched(&names);
    assert_eq!(reported(&trace), names);
    let text = trace.text(&["report"]);
    assert_eq!(
        text.lines()
            .filter(|line| line.starts_with("  xxxxx"))
            .count(),
        2,
        "{text}"
    );
    assert!(
        text.lines().all(|line| line.chars().count() <= 100),
        "{text}"
    );
}

#[test]
fn different_kernels_of_one_name_are_kept_apart() {
    let report = opencl_program(Runtime::Pocl, "queues namesakes")
        .record_unchanged()
        .trace
        .report();
    let calls: BTreeSet<_> = report
        .kernels
        .iter()
        .map(|kernel| (kernel.name.as_str(), kernel.calls))
        .collect();
    assert_eq!(calls, [("tick", 1 + 4), ("tick", 2), ("tick", 3)].into());
    let ids: BTreeSet<_> = report
        .kernels
        .iter()
        .map(|kernel| kernel.kernel_id.to_string())
        .collect();
    assert_eq!(ids.len(), 3);
}

/// The launches and the id of each kernel in a run of `headers.c`, fewest launches first.
fn versions(case: &str, options: &[&str]) -> Vec<(i64, String)> {
    let job = opencl_program(Runtime::Pocl, &format!("headers {case}"));
    let run = job.options(options).record();
    let steps = if case == "no_header" { 7 } else { 205 };
    assert_eq!(run.said("counter"), steps);
    let kernels = run.trace.report().kernels.into_iter();
    let rows = kernels.map(|kernel| (kernel.calls, kernel.kernel_id.to_string()));
    rows.collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn kernels_that_differ_only_in_a_header_are_kept_apart() {
    for case in ["folder", "working_folder", "nested_macro", "header_program"] {
        let plain = versions(case, &[]);
        let launches: Vec<_> = plain.iter().map(|&(launches, _)| launches).collect();
        assert_eq!(launches, [2, 1 + 4], "{case}");
        assert_ne!(plain[0].1, plain[1].1);
        // Each run has a folder of its own.
        assert_eq!(versions(case, &["--blocks"]), plain, "{case}");
    }
}

/// `diff` pairs kernels by id, also with those of older traces. Release 0.1.0 gave this one.
#[test]
fn a_kernel_without_headers_keeps_its_id() {
    assert_eq!(
        versions("no_header", &[]),
        [(7, r#""c5a608f90dcc67a7""#.into())]
    );
}

#[test]
fn names_that_differ_only_in_invalid_bytes_are_kept_apart() {
    let names = reported(&launched(&[b"caf\xe9", b"caf\xe8"]));
    assert!(
        names.len() == 2 && names.iter().all(|name| name.starts_with("caf")),
        "{names:?}"
    );
}

const HOSTILE: [&str; 7] = [
    r#"say "hello", 'world'"#,
    "two\nlines\r\n",
    "\x1b[2Jwipes\x07",
    "<script>alert(1)</script>",
    "=SUM(A1:A9)",
    r"pipe|back\slash`tick",
    "größe_核",
];

#[test]
fn json_keeps_hostile_and_huge_names() {
    let huge = "k".repeat(100_000);
    let names = [&HOSTILE[..], &[&huge]].concat();
    let trace = launched(&names);
    assert!(reported(&trace) == names);
    let logged: BTreeSet<_> = trace
        .commands()
        .into_iter()
        .map(|command| command.name)
        .collect();
    assert!(logged.iter().eq(names.into_iter().collect::<BTreeSet<_>>()));
}

#[test]
fn csv_keeps_names_and_runs_no_formula() {
    let trace = launched(&HOSTILE);
    for command in [&["report"][..], &["log", "--commands"]] {
        let text = trace.text(&[command, &["--format", "csv"]].concat());
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
        let cells: Vec<_> = rows.iter().flatten().collect();
        for name in HOSTILE {
            // A terminal may show this file, so other control characters than newline are spelt out.
            let parts = || name.split(|c: char| c.is_control() && c != '\n');
            let is_whole = |cell: &&str| parts().all(|part| cell.contains(part));
            assert!(cells.iter().any(is_whole), "no {name:?} in:\n{text}");
        }
        assert!(!cells.iter().any(|cell| cell.starts_with('=')), "{text}");
    }
}

#[test]
fn text_holds_no_control_character() {
    let trace = launched(&HOSTILE);
    for command in [
        &["report"][..],
        &["log", "--commands"],
        &["report", "--format", "md"],
    ] {
        let text = trace.text(command);
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n'),
            "{text:?}"
        );
        assert_mentions(&text, &["wipes", "größe"]);
        assert!(
            text.lines()
                .any(|line| line.contains("two") && line.contains("lines")),
            "{text}"
        );
    }
}

#[test]
fn markdown_gains_no_tag_or_column() {
    let text = launched(&HOSTILE).text(&["report", "--format", "md"]);
    let bare = text
        .replace(r"\\", "")
        .replace(r"\|", "")
        .replace(r"\<", "");
    assert!(!bare.contains("<script"), "{text}");
    let columns = |word| {
        bare.lines()
            .find(|line| line.contains(word))
            .unwrap()
            .matches('|')
            .count()
    };
    assert_eq!(columns("pipe"), columns("hello"), "{text}");
}

#[test]
fn the_timeline_keeps_hostile_and_huge_names() {
    let huge = "k".repeat(100_000);
    let names = [&HOSTILE[..], &[&huge]].concat();
    let query = "select hex(name) from slice join flow on slice.id = slice_in group by name order by count(*)";
    let [found] = launched(&names).timeline(&[]).rows([query]);
    let hex = |name: &&str| {
        name.bytes()
            .map(|byte| format!("{byte:02X}"))
            .collect::<String>()
    };
    assert!(
        found == names.iter().map(hex).collect::<Vec<_>>(),
        "{:.200?}",
        found.get(..7)
    );
}

#[test]
fn a_pattern_chooses_the_same_kernels_in_both_programs() {
    let symbols = ["_ZN4math5scaleIfEEvPT_i", "_ZTSZ4mainE10vector_add", "bump"];
    let cases = [
        ("math::scale<float>", "void math::scale<float>(float*, int)"),
        ("^_ZN4math", "void math::scale<float>(float*, int)"),
        ("^main::vector_add$", "main::vector_add"),
    ];
    for (pattern, name) in cases {
        let job = opencl_program(Runtime::AmdTestDriver, "queues named").args(symbols);
        let job = job.options(&["--counters", "SQ_WAVES", "--kernels", pattern]);
        let trace = job.record().trace;
        let measured: serde_json::Value = trace.json(&["counters"]);
        let measured = measured["counters"].as_array().unwrap().iter();
        assert_eq!(Vec::from_iter(measured.map(|row| &row["kernel"])), [name]);
        let shown: gprec_tests::Report = trace.json(&["report", "--kernels", pattern]);
        assert_eq!(
            Vec::from_iter(shown.kernels.iter().map(|row| &row.name)),
            [name]
        );
    }
}
