//! `--blocks` on Level Zero.

use gprec_tests::{Job, Recording, Runtime, assert_mentions, level_zero_program, paths};
use serde_json::Value;

/// Puts `halve.spv` in the job's folder.
pub(crate) fn with_spirv(job: Job) -> Job {
    let compile = [
        "compile",
        "-device",
        "tgllp",
        "-options",
        "-g",
        "-spv_only",
        "-output_no_suffix",
    ];
    let source = paths::source("programs/level_zero/halve.cl");
    let ocloc = Job::new("ocloc").args(compile).arg("-file").arg(source);
    ocloc
        .arg("-out_dir")
        .arg(job.path(""))
        .run()
        .assert_success();
    job
}

/// The test driver runs SPIR-V on an OpenCL CPU, which is no part of the program.
fn counted(options: &[&str]) -> Recording {
    let job = with_spirv(level_zero_program(Runtime::LevelZero, "counted halve.spv"));
    let job = job
        .with_drivers(&[Runtime::IntelCpu])
        .options(&["--blocks", "--api", "level-zero"]);
    job.options(options).record_unchanged()
}

/// How often the loop's body runs in launches of these sizes.
fn steps(sizes: &[u32]) -> i64 {
    sizes
        .iter()
        .flat_map(|&size| 1..size)
        .map(|item| i64::from(item.ilog2()))
        .sum()
}

#[track_caller]
fn assert_counted(run: &Recording, sizes: &[u32]) {
    let blocks: Value = run.trace.json(&["blocks"]);
    let kernel = &blocks["kernels"][0];
    assert_eq!(
        (&kernel["name"], &kernel["level"]),
        (&"halve".into(), &"spirv".into())
    );
    assert_eq!(kernel["launches"], sizes.len(), "{}", run.stderr);
    let mut lines = kernel["lines"].as_array().unwrap().iter();
    assert_eq!(
        lines.find(|line| line["line"] == 3).unwrap()["count"],
        steps(sizes)
    );
    assert_eq!(kernel["blocks"][0]["count"], sizes.iter().sum::<u32>());
    run.trace.report().assert_launches("halve", 7, 7);
}

#[test]
fn every_way_to_launch_is_counted_exactly() {
    let (run, sizes) = (counted(&[]), [8, 16, 32, 32, 32, 64, 64]);
    assert_eq!(run.said("steps"), steps(&sizes));
    assert_counted(&run, &sizes);
}

#[test]
fn launches_chooses_among_them() {
    assert_counted(&counted(&["--launches", "1:2"]), &[16, 32]);
    // The launch after these runs the program's own kernel, which must have got its arguments.
    assert_counted(&counted(&["--launches", "4:2"]), &[32, 64]);
}

#[test]
fn intels_compiler_builds_the_counting_version() {
    let job = with_spirv(level_zero_program(
        Runtime::IntelWithoutGpu,
        "work on_intel halve.spv halve 1",
    ));
    let run = job.options(&["--blocks"]).record_unchanged();
    run.trace.report().assert_launches("halve", 4, 0);
    assert_eq!(
        run.trace
            .text(&["log", "--commands", "--format", "json"])
            .matches("instrumented")
            .count(),
        4,
        "{}",
        run.stderr
    );
}

#[test]
fn a_native_module_runs_unchanged_and_is_explained() {
    let job = level_zero_program(Runtime::LevelZero, "work sizes").options(&["--blocks"]);
    let run = job.record_unchanged();
    run.trace.report().assert_launches("bump", 2, 2);
    let blocks = run.trace.run(&["blocks"]);
    assert_mentions(
        &(blocks.stdout + &blocks.stderr),
        &["bump", "native binary", "SPIR-V"],
    );
}
