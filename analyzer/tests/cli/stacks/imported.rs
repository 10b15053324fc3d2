//! The stacks that an import makes from PyTorch's operators, frames and links.

use serde_json::{Value, json};

use super::{US, sum};
use crate::fixture::{Folder, select};
use crate::importing::{import_samples, imported, kineto};

const LLAMA: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../testdata/h100/llama-kineto.json.gz"
);

#[test]
fn a_real_job_has_the_operators_of_pytorchs_profiler() {
    let folder = Folder::new();
    folder.text(&format!("import {LLAMA} -o t.gpt"));
    let report = folder.json("report t.gpt");
    let operators = select(&report["operators"], "name launches kernel_ns");
    assert_eq!(operators[0], json!(["aten::mm", 390, 2_270_057]));
    assert_eq!(operators[1], json!(["aten::mul", 597, 1_552_693]));
    assert_eq!(sum(&report["operators"], "launches"), 2397);
    assert_eq!(
        select(&report["lines"], "file line function launches")[0],
        json!(["llama.py", 23, "train_step", 2397])
    );
    let idle_ns = |command, table| {
        sum(
            &folder.json(&format!("{command} t.gpt --steps 1:3"))[table],
            "idle_ns",
        )
    };
    assert_eq!(idle_ns("stacks", "lines"), idle_ns("steps", "steps"));
}

#[test]
fn links_lead_to_the_forward_function_and_frames_say_where_the_host_was() {
    const PYTHON: &str = "python_function";
    let events = kineto(&[
        (PYTHON, "train.py(1): main", 1, 0, 20_000, 0),
        (PYTHON, "net.py(5): forward", 1, 10, 100, 0),
        (PYTHON, "torch/nn/linear.py(7): forward", 1, 20, 80, 0),
        ("cpu_op", "aten::mm", 1, 30, 50, 0),
        ("cuda_runtime", "cudaLaunchKernel", 1, 40, 10, 1),
        ("kernel", "gemm", 7, 45, 5, 1),
        (PYTHON, "data.py(3): load", 1, 110, 6280, 0),
        (PYTHON, "train.py(30): learn", 1, 6400, 500, 0),
        (
            PYTHON,
            "<built-in method run_backward of X object at 0x1>",
            1,
            6450,
            400,
            0,
        ),
        ("cuda_runtime", "cudaGetDevice", 1, 6450, 1, 2),
        (
            "cpu_op",
            "autograd::engine::evaluate_function: MmBackward0",
            2,
            6452,
            100,
            0,
        ),
        ("cpu_op", "MmBackward0", 2, 6453, 50, 0),
        ("cuda_runtime", "cudaLaunchKernel", 2, 6455, 10, 3),
        ("kernel", "grad", 7, 6460, 300, 3),
        (
            "cpu_op",
            "autograd::engine::evaluate_function: torch::autograd::AccumulateGrad",
            2,
            6600,
            100,
            0,
        ),
        ("cuda_runtime", "cudaLaunchKernel", 2, 6610, 10, 4),
        ("kernel", "add", 7, 6760, 40, 4),
    ]);
    let mut file: Value = serde_json::from_str(&events).unwrap();
    let link = |phase, tid, start: u64| json!({"ph": phase, "cat": "fwdbwd", "id": 1, "pid": 100, "tid": tid, "ts": 5_000_000_000 + start});
    let links = [link("f", 2, 6453), link("s", 1, 30)];
    file["traceEvents"].as_array_mut().unwrap().extend(links);
    let found = imported(&[("a.json", file.to_string())]).json("stacks t.gpt");
    let lines = select(&found["lines"], "function device_ns backward_ns");
    assert_eq!(lines[0], json!(["load", 0, 0]));
    assert_eq!(lines[1], json!(["forward", 305 * US, 300 * US]));
    assert_eq!(lines[2], json!(["learn", 40 * US, 40 * US]));
    // A sample stands for 100 us.
    assert!(
        found["lines"][0]["idle_ns"]
            .as_u64()
            .unwrap()
            .abs_diff(6280 * US)
            <= 100 * US
    );
}

#[test]
#[ignore = "needs GPREC_SAMPLES"]
fn every_kernel_of_the_public_samples_has_its_line() {
    for (file, function, launches) in [
        ("h100_vit_inference", "run_on_input", 154),
        ("mi300_vit_inference", "run_on_input", 155),
        ("amd_vllm_decode_graph", "__call__", 421),
    ] {
        let (folder, _) = import_samples("kineto", &[&format!("{file}.json.gz")]);
        let lines = select(&folder.json("stacks t.gpt")["lines"], "function launches");
        assert_eq!(lines[0], json!([function, launches]));
    }
}
