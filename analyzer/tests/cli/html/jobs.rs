//! The pages of real jobs: their charts against the JSON of the commands, and in browsers.

use std::fs;

use serde_json::{Value, json};

use super::{chart, data, in_browsers, numbers};
use crate::fixture::*;

/// A folder with the real traces, and PyTorch's profile as `llama-kineto.gpt`.
fn real() -> Folder {
    let (folder, source) = (
        Folder::new(),
        concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/h100"),
    );
    for name in [
        "llama-train.gpt",
        "ddp-slow.gpt",
        "ddp-hang.gpt",
        "llama-kineto.json.gz",
    ] {
        fs::copy(format!("{source}/{name}"), folder.path(name)).unwrap();
    }
    folder.text("import llama-kineto.json.gz -o llama-kineto.gpt");
    folder
}

fn total(list: &Value) -> u64 {
    numbers(list).iter().sum()
}

#[test]
fn the_charts_have_the_figures_of_the_commands() {
    let folder = real();
    let page = data(&folder.text("report ddp-slow.gpt --format html"));
    let mut runs = chart(&page, "steps")["runs"].as_array().unwrap().clone();
    runs.sort_by_key(|run| run["order"].as_u64());
    let keys = ["compute", "communication", "transfer", "idle", "launches"];
    let drawn = runs.iter().flat_map(|run| {
        let steps = 0..run["count"].as_u64().unwrap() as usize;
        steps.map(move |at| json!(keys.map(|key| &run["steps"][key][at])))
    });
    let listed = folder.json("steps ddp-slow.gpt");
    let columns = "compute_ns communication_ns transfer_ns idle_ns launches";
    assert_eq!(Value::from_iter(drawn), select(&listed["steps"], columns));

    let report = folder.json("report ddp-slow.gpt");
    let ranks = &chart(&page, "ranks")["ranks"];
    assert_eq!(
        select(ranks, "waited"),
        select(&report["ranks"], "waiting_ns")
    );
    assert_eq!(ranks[1]["awaited"], report["ranks"][0]["waiting_ns"]);

    let flame = chart(
        &data(&folder.text("report llama-kineto.gpt --format html")),
        "flame",
    );
    let stacks = folder.json("stacks llama-kineto.gpt");
    assert_eq!(stacks["device_ns"], total(&flame["device"]));
    assert_eq!(stacks["idle_ns"], total(&flame["idle"]));
    assert_eq!(total(&flame["launches"]), 2397);
    let line = &stacks["lines"][0];
    let place = format!("({}:{})", line["file"].as_str().unwrap(), line["line"]);
    let pairs = flame["pairs"].as_array().unwrap().iter().map(numbers);
    let of_line = pairs.filter(|pair| {
        flame["sites"][pair[0] as usize][2]
            .as_str()
            .unwrap()
            .ends_with(&place)
    });
    assert_eq!(line["device_ns"], of_line.map(|pair| pair[3]).sum::<u64>());
}

#[test]
fn each_real_job_reads_as_what_it_is() {
    let folder = real();
    let with_stacks = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/h200/ddp-slow.gpt");
    fs::copy(with_stacks, folder.path("ddp-stacks.gpt")).unwrap();
    for (name, options) in [
        ("training", "llama-train.gpt"),
        ("late", "ddp-slow.gpt"),
        ("lateLine", "ddp-stacks.gpt"),
        ("hang", "ddp-hang.gpt"),
        ("insideTheHang", "ddp-hang.gpt --start 20s --end 21s"),
        (
            "part",
            "llama-train.gpt --kernels nvjet --steps 5:6 --top 3",
        ),
        ("stacks", "llama-kineto.gpt"),
    ] {
        for format in ["html", "json"] {
            folder.text(&format!(
                "report {options} --format {format} -o {name}.{format}"
            ));
        }
    }
    in_browsers(&folder, &["jobs"]);
}
