//! Recordings of PyTorch on an H100, whose truth follows from how each program is written.

use serde_json::Value;

use super::{column, steps};
use crate::fixture::{Folder, assert_says};

const H100: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/h100");
const H200: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/h200");

#[track_caller]
fn assert_near(value: &Value, milliseconds: f64) {
    let ratio = value.as_f64().unwrap() / 1e6 / milliseconds;
    assert!(
        (0.97..1.03).contains(&ratio),
        "{value} is not {milliseconds} ms"
    );
}

#[test]
fn a_small_model_is_bound_by_launches_and_a_large_one_by_kernels() {
    let folder = Folder::new();
    for (name, count, bound, step_ms, busy_ms) in [
        ("train", 30, "launches", 31.5, 4.1),
        ("big", 12, "kernels", 117.0, 110.0),
    ] {
        let verdict = folder.json(&format!("report {H100}/llama-{name}.gpt"))["verdict"].take();
        assert_eq!(
            (&verdict["steps"], &verdict["bound"]),
            (&count.into(), &bound.into())
        );
        assert_near(&verdict["step_ns"], step_ms);
        assert_near(&verdict["busy_ns"], busy_ms);
    }
    let launches = column(
        &steps(&folder, &format!("{H100}/llama-train.gpt")),
        "launches",
    );
    assert_eq!(launches[1..], [841; 29]);
}

#[test]
fn each_rank_has_the_steps_that_it_finished() {
    for (name, count) in [("ok", 20), ("slow", 20), ("hang", 10)] {
        let ranks = column(
            &steps(&Folder::new(), &format!("{H100}/ddp-{name}.gpt")),
            "rank",
        );
        assert_eq!(ranks, [vec![0; count], vec![1; count]].concat(), "{name}");
    }
}

#[test]
fn the_step_in_which_a_watched_rank_hangs_is_no_step() {
    let found = Folder::new().json(&format!("steps {H200}/watch-ddp-hang.gpt"));
    let ranks = column(found["steps"].as_array().unwrap(), "rank");
    assert_eq!(ranks, [[0; 10], [1; 10]].concat());
}

#[test]
fn a_selection_of_only_the_warm_up_is_called_that() {
    let is_said = |options: &str| {
        let text = Folder::new().text(&format!("steps {H200}/llama-train.gpt {options}"));
        text.contains("all warm-up")
    };
    let choices = [
        "--steps 0:1",
        "--end 17s",
        "--steps 0:5",
        "--steps 1:2",
        "--top 1",
    ];
    assert_eq!(choices.map(is_said), [true, true, false, false, false]);
}

#[test]
fn a_few_steps_are_not_all_given_the_length_of_the_steady_ones() {
    let text = Folder::new().text(&format!("report {H200}/llama-train.gpt --steps 0:2"));
    let opening = "In 1 step of 45.2 ms, after 1 warm-up step that took 811 ms, the device";
    assert_says(&text, &[opening]);
}

/// The program waits for five steps, and the sixth fails an assertion.
#[test]
fn steps_that_a_fault_robbed_of_their_times_still_count() {
    let found = steps(&Folder::new(), &format!("{H100}/llama-assert.gpt"));
    assert_eq!(column(&found, "launches")[1..], [841; 4]);
    assert_eq!(found[4]["remark"], "untimed");
}

/// Other jobs shared this GPU, so the ranks' commands waited for their turn.
#[test]
fn a_gpu_that_is_shared_is_not_taken_for_slow_communication() {
    let report = Folder::new().json(&format!("report {H200}/stop-checkpoint.gpt"));
    assert_eq!(report["verdict"]["bound"], Value::Null);
    assert_eq!(report["findings"][0]["id"], "late-start");
}

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn samples_that_are_shorter_than_a_step_say_that_they_show_layers() {
    for name in ["h100_2gpu_1s", "mfu_2gpu_before"] {
        let path = format!(
            "{}/nsys/{name}.sqlite",
            std::env::var("GPREC_SAMPLES").unwrap()
        );
        let text = Folder::new().text(&format!("report {path}"));
        assert_says(&text, &["probably the model's layers"]);
    }
}

#[test]
fn an_import_has_steps_too() {
    let folder = Folder::new();
    folder.text(&format!("import {H100}/llama-kineto.json.gz -o t.gpt"));
    assert_eq!(column(&steps(&folder, "t.gpt"), "kernels"), [2397 / 3; 3]);
}

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn public_samples_have_their_profilers_steps_and_no_others() {
    let samples = format!("{}/kineto", std::env::var("GPREC_SAMPLES").unwrap());
    let folder = Folder::new();
    folder.text(&format!("import {samples}/two_ranks -o t.gpt"));
    let durations = column(&steps(&folder, "t.gpt"), "duration_ns");
    // A step lasts until the next range begins, which is some microseconds after its own ends.
    let expected = [607_312, 622_928, 607_904, 630_639];
    assert_eq!(durations.len(), expected.len());
    for (found_ns, expected_us) in durations.into_iter().zip(expected) {
        assert!((found_ns / 1000).abs_diff(expected_us) < 200, "{found_ns}");
    }
    for name in [
        "h100_vit_inference",
        "mi300_vit_inference",
        "amd_vllm_decode_graph",
        "mi250_minitoy_train",
    ] {
        folder.text(&format!("import {samples}/{name}.json.gz -o {name}.gpt"));
        assert!(steps(&folder, &format!("{name}.gpt")).len() <= 1, "{name}");
    }
}
