//! What the report says bounds a job.

use gprec_format::CommandKind::HostToDevice;
use gprec_format::QueueId;
use serde_json::{Value, json};

use super::{MS, Program, US};
use crate::fixture::{Folder, assert_says, kernel};

/// Each program starts with a build of 5 s.
fn job(mut step: impl FnMut(&mut Program, u64)) -> Program {
    Program::of(|program| {
        program
            .call("clBuildProgram", 5000 * MS)
            .launch("fill", US)
            .wait();
        program.repeat(20, |program, number| {
            step(program, number);
            program.wait();
        });
    })
}

#[track_caller]
fn verdict(folder: &Folder, bound: Option<&str>, phrases: &[&str]) -> Value {
    let verdict = folder.json("report t.gpt")["verdict"].take();
    assert_eq!(verdict["bound"], json!(bound), "{verdict}");
    assert_says(verdict["text"].as_str().unwrap(), phrases);
    verdict
}

#[test]
fn one_kernel_is_named_with_the_command_that_looks_inside() {
    let folder =
        job(|program, _| _ = program.launch("solve", 9 * MS).launch("update", MS)).folder();
    let phrases = [
        "20 steps of 10.0 ms",
        "one kernel, solve, which takes 90%",
        "gprec --blocks --kernels solve",
    ];
    let verdict = verdict(&folder, Some("kernels"), &phrases);
    // The wait returns 1 us late, and the first launch takes 5 us to arrive.
    assert_eq!(
        [&verdict["steps"], &verdict["step_ns"], &verdict["busy_ns"]],
        [20, 10_006_000, 10_000_000]
    );
    let text = folder.text("report t.gpt");
    assert!(
        text.lines()
            .nth(2)
            .unwrap()
            .starts_with("Verdict: In 20 steps"),
        "{text}"
    );
    assert_says(&text, &["Start-up took 5.00 s"]);
}

#[test]
fn each_bound_is_told() {
    type Step = fn(&mut Program, u64);
    let cases: [(&str, Step); 5] = [
        ("kernels", |program, _| _ = program.launch("a b c d", MS)),
        ("launches", |program, _| {
            _ = program.repeat(100, |program, _| {
                _ = program.launch("a b", US).work(20 * US)
            })
        }),
        ("host", |program, _| {
            _ = program.work(8 * MS).launch("a b", MS)
        }),
        ("transfers", |program, _| {
            _ = program.copy(HostToDevice, 8 * MS).launch("a b", MS)
        }),
        ("communication", |program, _| {
            _ = program
                .launch("a b", MS)
                .launch("ncclDevKernel_AllReduce", 8 * MS)
        }),
    ];
    for (bound, step) in cases {
        verdict(&job(step).folder(), Some(bound), &["20 steps of"]);
    }
}

#[test]
fn only_regular_pauses_bound_a_job() {
    let pausing = |slow: &'static [u64]| {
        let pause_ns = move |step| if slow.contains(&step) { 900 * MS } else { 0 };
        job(move |program, step| {
            _ = program
                .launch("a", MS)
                .work(pause_ns(step))
                .launch("b c", MS)
        })
        .folder()
    };
    let warm = verdict(&pausing(&[0]), Some("kernels"), &["20 steps of 3.01 ms"]);
    assert!(!warm["text"].to_string().contains("slow"), "{warm}");
    verdict(
        &pausing(&[9]),
        Some("kernels"),
        &["94% of the time is lost in 1 slow step"],
    );
    verdict(
        &pausing(&[4, 8, 12, 16]),
        Some("host"),
        &["busy for 1.6% of the time", "4 slow steps"],
    );
}

#[test]
fn a_run_with_no_steps_is_judged_from_its_first_command() {
    let program = Program::of(|program| {
        _ = program
            .work(5000 * MS)
            .launch("sort", 88 * MS)
            .launch("scan", 12 * MS)
            .wait()
    });
    let verdict = verdict(
        &program.folder(),
        Some("kernels"),
        &["No steps", "one kernel, sort, which takes 88%"],
    );
    assert_eq!(
        [&verdict["steps"], &verdict["step_ns"]],
        [&json!(0), &json!(null)]
    );
}

#[test]
fn gaps_are_not_blamed_on_the_host_when_records_were_dropped() {
    let folder = Folder::with(|trace| {
        job(|program, _| _ = program.work(8 * MS).launch("a b", MS)).write(trace);
        trace.status.records_dropped = 100;
    });
    verdict(&folder, None, &["may not be idle time"]);
}

#[test]
fn a_job_that_only_loaded_its_weights_is_not_bound_by_transfers() {
    let loading = Program::of(|program| {
        program.call("clCreateContext", 20_000 * MS);
        program.copy(HostToDevice, 3 * MS).wait();
    });
    verdict(&loading.folder(), None, &["no kernel", "went to the host"]);
}

/// Four queues each get every fourth launch, and the device runs one queue after another.
#[test]
fn launches_that_overtake_one_another_are_no_steps() {
    let folder = Folder::with(|trace| {
        trace.commands((0..200).map(|number| {
            let start_ns = MS + (number % 4 * 50 + number / 4) * 300 * US;
            let mut command = kernel("churn", number * US, start_ns, 300 * US);
            command.0.queue = QueueId(number as u32 % 4);
            command
        }));
    });
    verdict(&folder, Some("kernels"), &["No steps were found"]);
}

#[test]
fn layers_are_told_from_steps_by_their_ranges() {
    let is_said = |passes: u64, layers: u64| {
        let program = Program::of(|program| {
            program.repeat(passes, |program, _| {
                program.repeat(layers, |program, layer| {
                    program.range(&format!("forward (blocks.{layer})"), |program| {
                        program.launch("norm attention mlp", MS);
                    });
                });
                if passes > 1 {
                    program.launch("loss", MS).wait();
                }
            });
        });
        let report = program.folder().json("report t.gpt");
        let text = report["verdict"]["text"].as_str().unwrap();
        text.contains("probably the model's layers")
    };
    let cases = [(1, 12), (5, 12), (12, 12), (30, 4)];
    assert_eq!(
        cases.map(|(passes, layers)| is_said(passes, layers)),
        [true, false, false, false]
    );
}

#[test]
fn a_step_with_no_one_bottleneck_has_its_large_parts_named() {
    let verdict = |host_ns: u64| {
        let program = Program::of(|program| {
            program.repeat(20, |program, _| {
                program.work(host_ns).launch("forward backward", 1500 * US);
                program
                    .launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL", 3 * MS)
                    .wait();
            });
        });
        program.folder().json("report t.gpt")["verdict"]["text"].to_string()
    };
    // The first step begins at its launch, so the host has 19 times 4 ms, of 196 ms.
    let parts = "compute 31%, exposed communication 31% and the host's other work 39%";
    assert_says(&verdict(4 * MS), &["bound by the host", parts]);
    assert!(!verdict(14 * MS).contains("dominates"));
}

#[test]
fn a_few_steps_that_take_most_of_the_time_come_before_the_bound_of_the_rest() {
    let program = Program::of(|program| {
        program.repeat(60, |program, step| {
            program.launch("forward backward update", MS).wait();
            program.work(u64::from(step % 20 == 10) * 1000 * MS);
        });
    });
    let verdict = program.folder().json("report t.gpt")["verdict"].take();
    let order = "in 3 slow steps, which `ganalyze steps` shows. Start with finding 1: the device is \
        idle while the host works. Without those steps, the job would be bound by its kernels.";
    assert_says(verdict["text"].as_str().unwrap(), &[order]);
}

/// The kernel takes 90% of most steps, and nearly all of every fourth.
#[test]
fn a_kernel_is_not_said_to_take_more_than_the_busy_time() {
    let program = Program::of(|program| {
        program.repeat(40, |program, step| {
            let busy_ns = if step % 4 == 3 { 19 * MS } else { 9 * MS };
            program.launch("solve", busy_ns).wait().work(MS);
        });
    });
    let verdict = program.folder().json("report t.gpt")["verdict"].take();
    let shares = ["busy for 92% of the time", "solve, which takes 92%"];
    assert_says(verdict["text"].as_str().unwrap(), &shares);
}

#[test]
fn the_kernel_of_a_rare_evaluation_does_not_bound_the_other_steps() {
    let program = Program::of(|program| {
        program.repeat(100, |program, step| {
            program.launch("small", MS).launch("large", 3 * MS).wait();
            (step % 25 == 20).then(|| program.launch("evaluate", 200 * MS).wait());
        });
    });
    let text = program.folder().text("report t.gpt");
    assert_says(
        &text,
        &["would be bound by one kernel, large, which takes 75% of a usual step"],
    );
}

#[test]
fn faster_kernels_are_not_called_the_only_help_beside_a_finding() {
    let text = |pause_ns| {
        let program = Program::of(|program| {
            program.repeat(160, |program, step| {
                program.launch("a b c d", MS).wait();
                program.work(u64::from(step % 16 == 8) * pause_ns);
            });
        });
        program.folder().text("report t.gpt")
    };
    assert_says(&text(0), &["Only faster kernels"]);
    assert_says(
        &text(30 * MS),
        &["Start with finding 1: the device is idle"],
    );
    assert!(!text(30 * MS).contains("Only faster"));
}

#[test]
fn a_long_phase_after_the_steps_is_not_passed_over() {
    let program = Program::of(|program| {
        program.repeat(100, |program, _| _ = program.launch("a b", 5 * MS).wait());
        program.repeat(30, |program, _| {
            _ = program.work(400 * MS).launch("c", MS).wait()
        });
    });
    let verdict = program.folder().json("report t.gpt")["verdict"].take();
    assert_eq!(verdict["after_steps_ns"], 30 * (401 * MS + 6 * US));
    assert_says(
        verdict["text"].as_str().unwrap(),
        &["for another 12.0 s; `--start 1.000"],
    );
}
