//! `ganalyze import` on instcount's output. `testdata/instcount/README.md` derives the figures.

use std::fs;

use serde_json::{Value, json};

use crate::fixture::*;
use crate::importing::gzip;
use crate::stalls::{complaint, testdata};

fn listing(name: &str) -> String {
    String::from_utf8(testdata(&format!("instcount/{name}"))).unwrap()
}

fn holding(content: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    fs::write(folder.path("counts"), content).unwrap();
    folder
}

fn imported(content: impl AsRef<[u8]>, options: &str) -> Value {
    let folder = holding(content);
    let said = complaint(&folder, "import counts -o t.gpt", 0);
    assert!(!said.contains("warning"), "{said}");
    folder.text("check t.gpt");
    folder.json(&format!("blocks t.gpt{options}"))["kernels"].take()
}

#[test]
fn every_form_with_totals_gives_the_same_counts() {
    for name in ["totals.txt", "tiles.txt", "runs.json"] {
        let kernels = imported(listing(name), "");
        assert_eq!(
            select(
                &kernels,
                "name launches level unit instructions active_lanes"
            ),
            json!([["step", 2, "gen", "thread", 424, 424 * 12]]),
            "{name}"
        );
        let kernel = &kernels[0];
        let blocks = json!([[0, 16], [0x20, 120], [0x50, 16], [0x70, 0]]);
        assert_eq!(select(&kernel["blocks"], "offset count"), blocks);
        // Any number of the 16 threads may have skipped the loop.
        assert_eq!([&kernel["loops"], &kernel["branches"]], [&json!([]); 2]);
        assert_eq!(kernel["mix"][0], json!({"opcode": "add", "count": 240}));
    }
}

#[test]
fn a_block_ahead_of_a_loop_decides_its_entries_and_the_branch() {
    let ahead = listing("totals.txt").replace("[ 120| 1440] 0x000020", "[  12|  144] 0x000020");
    let kernel = &imported(ahead.replace("-32", "-16"), "")[0];
    assert_eq!(
        select(&kernel["loops"], "entries iterations"),
        json!([[12, 120]])
    );
    assert_eq!(
        select(&kernel["branches"], "taken not_taken"),
        json!([[4, 12]])
    );
}

#[test]
fn means_stay_means_however_many_listings_there_are() {
    let kernels = imported(listing("means.txt").repeat(2), "");
    let figures = select(&kernels, "launches averaged instructions padding");
    assert_eq!(figures, json!([[4, true, 220, 8]]));
}

#[test]
fn json_keeps_its_launches_apart() {
    let kernels = imported(listing("runs.json"), " --per-launch");
    assert_eq!(
        select(&kernels, "launch instructions"),
        json!([[0, 212], [2, 212]])
    );
}

#[test]
fn kernels_of_one_name_are_told_apart_by_their_code() {
    let first = listing("totals.txt").replace("step", "f(int (*)(runs ))");
    let kernels = imported(first.clone() + &first.replace("4:w", "8:w"), "");
    assert_eq!(kernels[1]["name"], "f(int (*)(runs ))");
    assert_ne!(kernels[0]["kernel_id"], kernels[1]["kernel_id"]);
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    for name in ["tiles.txt", "runs.json"] {
        let clean = listing(name);
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let noisy = [b"{\"caf\xe9\": 1}\n", clean.as_bytes(), b"done }"].concat();
        let expected = imported(&clean, "");
        for content in [windows.into_bytes(), wide, noisy, gzip(clean.as_bytes())] {
            assert_eq!(imported(content, ""), expected, "{name}");
        }
    }
    let clean = listing("tiles.txt");
    for content in [clean.replace('\n', "\r"), clean.replace("] ", "]\u{a0}")] {
        assert_eq!(imported(content, ""), imported(&clean, ""));
    }
    let clean = listing("runs.json");
    let mut sorted: Value = serde_json::from_str(&clean).unwrap();
    sorted.sort_all_objects();
    sorted.as_object_mut().unwrap().remove("app_name");
    assert_eq!(imported(sorted.to_string(), ""), imported(clean, ""));

    let clean = listing("tiles.txt");
    let tagged = clean.replace('\n', "\n[1,0]<stderr>:");
    assert_eq!(imported(tagged, ""), imported(clean, ""));
}

#[test]
fn bad_files_are_refused_and_the_old_trace_stays() {
    let (text, json) = (listing("totals.txt"), listing("runs.json"));
    let cut = &text[..text.find("0x000050").unwrap()];
    for (content, phrases) in [
        (String::new(), &["counts is empty"][..]),
        ("hello\n".into(), &["no format", "--from"]),
        (
            text.replace(" 120|", "-120|"),
            &["line 8", "`-120` is no count"],
        ),
        (
            text.replace(" 120|", "18446744073709551616|"),
            &["2^64 - 1"],
        ),
        (
            text.replace("0x000030", "0x0000zz"),
            &["line 10", "0x0000zz"],
        ),
        (text.replace("0x000030", "0x000010"), &["0x10 follows 0x20"]),
        (
            text.replace("runs 2", "runs two"),
            &["line 5", "number of runs"],
        ),
        (cut.into(), &["line 12", "cut short"]),
        (
            "=== k (runs 1 times) ===\n".into(),
            &["no instruction follows"],
        ),
        (json[..json.len() / 2].into(), &["cut short"]),
        (json.replace("step", "a\"b"), &["line 2", "does not escape"]),
        (
            json.replacen("\"offset\": 112}", "\"offset\": 8}", 1),
            &["other instructions"],
        ),
    ] {
        let folder = holding(content);
        folder.record("t.gpt", None, 0).finish();
        let precious = fs::read(folder.path("t.gpt")).unwrap();
        assert_says(&complaint(&folder, "import counts -o t.gpt", 2), phrases);
        assert_eq!(fs::read(folder.path("t.gpt")).unwrap(), precious);
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
    }
    let said = complaint(&holding(&text), "import counts -o ./counts", 2);
    assert_says(&said, &["one of the files to import"]);
}

#[test]
fn a_listing_cut_between_lines_is_imported_with_a_warning() {
    let text = listing("totals.txt");
    let folder = holding(text.split_inclusive('\n').take(8).collect::<String>());
    assert_says(
        &complaint(&folder, "import counts -o t.gpt", 0),
        &["may be cut short"],
    );
    assert_says(
        &complaint(&folder, "blocks t.gpt", 0),
        &["may be cut short"],
    );
}

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn samples_from_pti_gpu_import_to_their_published_totals() {
    let samples = std::env::var("GPREC_SAMPLES").expect("set GPREC_SAMPLES");
    for (name, totals, trips) in [
        (
            "instcount_gemm_simd.txt",
            json!([[4, 7_165_952, 95_541_248, 0]]),
            [2048, 262_144],
        ),
        (
            "gpu_inst_count_gemm_bbl.txt",
            json!([[4, 773_062_656, null, 327_680]]),
            [32_768, 33_554_432],
        ),
    ] {
        let kernels = imported(fs::read(format!("{samples}/pti-gpu/{name}")).unwrap(), "");
        assert_eq!(
            select(&kernels, "launches instructions active_lanes padding"),
            totals
        );
        assert_eq!(
            select(&kernels[0]["loops"], "entries iterations"),
            json!([trips])
        );
    }
}
