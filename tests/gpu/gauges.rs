//! Device memory and metrics, beside what PyTorch and nvidia-smi say. These want the GPU to themselves.

use gprec_tests::{assert_mentions, cuda};
use serde_json::Value;

#[test]
fn the_runtime_s_allocations_have_their_sizes_and_lines() {
    cuda::nvcc_program("memory", &["-g"])
        .record()
        .assert_memory_as_said();
}

#[test]
fn the_level_is_what_pytorch_has_reserved() {
    for setting in ["expandable_segments:False", "expandable_segments:True"] {
        let job = cuda::python("memory.py").arg("peak");
        let run = job.env("PYTORCH_CUDA_ALLOC_CONF", setting).record();
        let memory: Value = run.trace.json(&["memory"]);
        // The rest is what cuBLAS allocates by itself.
        let holders = memory["holders"].as_array().unwrap().iter();
        let pooled = holders.filter(|row| row["at"] == "peak" && row["pool"] == "PyTorch");
        let reserved: i64 = pooled.map(|row| row["bytes"].as_i64().unwrap()).sum();
        assert_eq!(reserved, run.said("peak"), "{setting}");
        let level = |key: &str| memory["memory"][0][key].as_i64().unwrap();
        assert_eq!(
            level("peak_bytes") - level("end_bytes"),
            reserved - run.said("end"),
            "{setting}"
        );
    }
}

#[test]
fn a_leak_ends_in_a_finding_with_its_line() {
    let run = cuda::python("memory.py").arg("leak").start().finish();
    assert_mentions(&run.stderr, &["OutOfMemoryError"]);
    let report: Value = run.trace.json(&["report"]);
    let finding = &report["findings"][0];
    assert_eq!(
        [&finding["id"], &finding["lines"][0]["function"]],
        ["out-of-memory", "leak"]
    );
    // Each step keeps two results of 1 GiB.
    let growth = report["memory"][0]["growth_bytes_per_step"]
        .as_f64()
        .unwrap();
    assert!((growth / 2f64.powi(31) - 1.0).abs() < 0.1, "{growth}");
}

#[test]
fn the_sensors_agree_with_nvidia_smi() {
    let run = cuda::python("memory.py").arg("sensors").record();
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    let metrics = &run.trace.json::<Value>(&["report"])["metrics"][0];
    let pairs = [
        (&metrics["power_limit_watts"], "power.limit", 1, 0.001),
        (&metrics["max_clock_mhz"], "clocks.max.sm", 1, 0.001),
        (
            &metrics["memory_bytes"]["max"],
            "memory.used",
            1 << 20,
            0.01,
        ),
        (
            &metrics["power_watts"]["mean"],
            "power.draw.instant",
            1,
            0.15,
        ),
        (
            &metrics["temperature_celsius"]["max"],
            "temperature.gpu",
            1,
            0.15,
        ),
    ];
    for (ours, key, unit, tolerance) in pairs {
        let ratio = ours.as_f64().unwrap() / (run.said(key) * unit) as f64;
        assert!(
            (ratio - 1.0).abs() < tolerance,
            "{key}: {metrics} and {}",
            run.stdout
        );
    }
    let joules = metrics["energy_joules"].as_f64().unwrap();
    let seconds = joules / metrics["power_watts"]["mean"].as_f64().unwrap();
    assert!((2.0..8.0).contains(&seconds), "{metrics}");
    let tensor_busy = metrics["tensor_busy"]["mean"].as_f64();
    assert!(tensor_busy.is_none_or(|share| share > 0.5), "{metrics}");
}
