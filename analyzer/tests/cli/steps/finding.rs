//! Which steps are found, and what is in them.

use fastrand::Rng;
use gprec_format::CommandKind::{DeviceToHost, HostToDevice};
use gprec_format::{Outcome, QueueId, Window};
use serde_json::json;

use super::{MS, Program, US, column, steps};
use crate::fixture::{Folder, assert_says, kernel, other, select};

#[test]
fn each_instant_of_a_step_belongs_to_one_part() {
    let folder = Folder::with(|trace| {
        trace.commands((0..5).flat_map(|step| {
            let at = step * 1000;
            let mut collective = kernel("ncclDevKernel_AllReduce", at + 101, at + 300, 400);
            collective.0.queue = QueueId(1);
            [
                kernel("gemm", at + 100, at + 100, 300),
                collective,
                other(DeviceToHost, 8, at + 650, 150),
            ]
        }));
    });
    let all = steps(&folder, "t.gpt");
    let keys = "step start_ns duration_ns launches compute_ns communication_ns transfer_ns idle_ns";
    let rows = select(&json!(all), keys);
    assert_eq!(rows[0], json!([0, 100, 700, 3, 300, 300, 100, 0]));
    assert_eq!(rows[4], json!([4, 3800, 1000, 3, 300, 300, 100, 300]));
    assert_eq!(all.len(), 5);
}

#[test]
fn layers_are_parts_of_a_step() {
    for waits in [false, true] {
        let program = Program::of(|program| {
            program.launch("fill fill random", US).wait();
            program.repeat(7, |program, _| {
                program.launch("embed", US);
                program.repeat(32, |program, _| {
                    _ = program.launch("norm gemm attend gemm", US)
                });
                program.launch("head", US);
                if waits {
                    program.wait();
                }
            });
        });
        assert_eq!(program.launches(), [130; 7]);
    }
}

#[test]
fn a_burst_of_one_kernel_between_waits_is_a_step() {
    let program = Program::of(|program| {
        program.repeat(12, |program, _| {
            _ = program
                .repeat(50, |program, _| _ = program.launch("axpy", US))
                .wait()
        });
    });
    assert_eq!(program.launches(), [50; 12]);
}

#[test]
fn a_step_needs_no_kernel_that_comes_only_once() {
    let program = Program::of(|program| {
        _ = program.repeat(9, |program, _| _ = program.launch("a a b b a c c b", US))
    });
    assert_eq!(program.launches(), [8; 9]);
}

#[test]
fn evaluations_and_checkpoints_lengthen_some_steps() {
    let program = Program::of(|program| {
        program.repeat(60, |program, step| {
            program
                .copy(HostToDevice, US)
                .launch("embed gemm relu gemm loss", 100 * US);
            program
                .launch("dloss dgemm drelu dgemm adam", 100 * US)
                .wait();
            if step % 10 == 4 {
                program.repeat(3, |program, _| {
                    _ = program
                        .copy(HostToDevice, US)
                        .launch("embed gemm relu gemm loss", 100 * US)
                        .wait()
                });
            }
            if step == 30 {
                program.copy(DeviceToHost, 20 * MS).wait();
            }
        });
    });
    let expected = (0..60).map(|step| 11 + 18 * u64::from(step % 10 == 4) + u64::from(step == 30));
    assert_eq!(program.launches(), Vec::from_iter(expected));
    assert_says(
        &program.folder().text("steps t.gpt"),
        &["7 slow steps took", ": step 30 (21."],
    );
}

#[test]
fn the_steps_are_those_of_the_training_however_many_batches_an_evaluation_has() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (epochs, batches, layers) = (rng.u64(2..6), rng.u64(6..40), rng.u64(1..6));
        let evaluated = rng.u64(1..3 * batches);
        // An evaluation may run the training's forward kernels, or kernels of its own.
        let evaluation = ["gemm relu", "fused"][rng.usize(..2)];
        let program = Program::of(|program| {
            let pass = |program: &mut Program, names: &[&str]| {
                program.copy(HostToDevice, US);
                for names in names {
                    program.repeat(layers, |program, _| _ = program.launch(names, 100 * US));
                }
                program.copy(DeviceToHost, US).wait();
            };
            program.repeat(epochs, |program, _| {
                let training = ["gemm relu", "drelu dgemm wgemm", "decay adam"];
                program.repeat(batches, |program, _| pass(program, &training));
                program.repeat(evaluated, |program, _| pass(program, &[evaluation]));
            });
        });
        let steps = program.steps();
        assert_eq!(steps.len() as u64, epochs * batches, "seed {seed}");
        assert_eq!(steps[0]["start_ns"], 0, "seed {seed}");
    }
}

#[test]
fn a_pipelines_step_is_all_of_its_micro_batches() {
    for (batches, receives) in [(4, ""), (8, ""), (8, "sendrecv "), (16, "sendrecv ")] {
        let program = Program::of(|program| {
            program.repeat(10, |program, _| {
                for pass in [
                    "embed norm gemm attend act loss",
                    "dloss dact dattend dgemm dnorm",
                ] {
                    let names = format!("{receives}{pass} sendrecv");
                    program.repeat(batches, |program, _| _ = program.launch(&names, MS));
                }
                program.launch("adam", MS).copy(DeviceToHost, US).wait();
            });
        });
        assert_eq!(program.steps().len(), 10, "{batches} {receives}");
    }
}

/// The first stage loads each micro-batch. Two go forward, and then forward and backward take turns.
#[test]
fn so_it_is_when_forward_and_backward_take_turns() {
    let program = Program::of(|program| {
        program.repeat(10, |program, _| {
            program.repeat(14, |program, turn| {
                if turn < 12 {
                    program.copy(HostToDevice, US);
                    program.launch("embed gemm act ncclDevKernel_SendRecv", MS);
                }
                if turn >= 2 {
                    program.launch("ncclDevKernel_SendRecv dact dgemm dembed", MS);
                }
            });
            program.launch("adam", MS).wait();
        });
    });
    assert_eq!(program.launches(), [12 * 9 + 1; 10]);
}

#[test]
fn of_two_loops_with_turns_of_one_length_the_one_with_more_work_has_the_steps() {
    for trains_first in [true, false] {
        let program = Program::of(|program| {
            program.repeat(2, |program, phase| {
                let (turns, names, each_ns) = match (phase == 0) == trains_first {
                    true => (100, "a b c d e f g h", MS),
                    false => (300, "q r s t u v w x y", 20 * US),
                };
                program.repeat(turns, |program, _| {
                    program.copy(HostToDevice, US).launch(names, each_ns).wait();
                });
            });
        });
        assert_eq!(program.launches(), [9; 100]);
    }
}

#[test]
fn a_solver_that_checks_now_and_then_keeps_every_step() {
    let program = Program::of(|program| {
        program.copy(HostToDevice, US).repeat(300, |program, step| {
            program.launch("diffuse heat", US);
            if step % 20 == 19 {
                program.launch("sum", US).copy(DeviceToHost, US).wait();
            }
        });
    });
    assert_eq!(program.steps().len(), 300);
}

/// A model of random shape is trained, with batches that change some kernels and their numbers.
#[test]
fn any_model_has_as_many_steps_as_its_loop_has_turns() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (count, layers, varies) = (rng.u64(5..40), rng.u64(1..12), rng.bool());
        let mut names = |most| {
            Vec::from_iter((0..rng.u32(3..most)).map(|_| format!("k{}", rng.u32(..12)))).join(" ")
        };
        let (setup, forward, backward) = (names(40), names(12), names(20));
        let mut starts = Vec::new();
        let program = Program::of(|program| {
            program.repeat(rng.u64(0..20), |program, _| {
                _ = program.copy(HostToDevice, US)
            });
            program.launch(&setup, US).wait();
            program.repeat(count, |program, step| {
                starts.push(program.work(300 * US).commands.len() as u64);
                let batch = if varies { rng.u64(1..4) } else { 1 };
                program.copy(HostToDevice, US).launch("embed", US);
                program.repeat(layers, |program, _| {
                    _ = program
                        .launch(&forward, US)
                        .launch(&format!("gemm{batch}"), US)
                });
                program.launch("loss", US).thread = 1;
                program
                    .repeat(layers, |program, _| _ = program.launch(&backward, US))
                    .thread = 0;
                program.repeat(if step == 0 { 4 } else { 0 }, |program, _| {
                    _ = program.launch("zero", US)
                });
                program.repeat(batch, |program, _| _ = program.launch("adam", US));
                program.copy(DeviceToHost, US).wait();
            });
            starts.push(program.commands.len() as u64);
        });
        let expected = starts.windows(2).map(|pair| pair[1] - pair[0]);
        assert_eq!(program.launches(), Vec::from_iter(expected), "seed {seed}");
    }
}

#[test]
fn launches_in_no_order_have_no_steps() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let (kernels, waits) = ([2, 3, 5, 20, 1000][seed as usize % 5], rng.bool());
        let program = Program::of(|program| {
            program.repeat(rng.u64(100..1000), |program, _| {
                program.launch(&format!("k{}", rng.u32(..kernels)), US);
                if waits {
                    program.wait();
                }
            });
        });
        assert_eq!(program.launches(), [0; 0], "seed {seed}");
    }
}

#[test]
fn phases_and_single_passes_have_no_steps() {
    let phases = Program::of(|program| {
        program.repeat(8, |program, phase| {
            _ = program.repeat(20, |program, _| {
                _ = program.launch(&format!("test{phase}"), US)
            })
        });
    });
    let pass = Program::of(|program| {
        program
            .launch("patch embed", US)
            .repeat(12, |program, _| _ = program.launch("norm gemm attend", US));
        program.launch("head", US).wait();
    });
    for program in [phases, pass] {
        assert_eq!(program.launches(), [0; 0]);
        assert_says(
            &program.folder().text("steps t.gpt"),
            &["Steps: none", "--step-range"],
        );
    }
}

#[test]
fn a_graph_is_one_launch_in_whatever_order_its_kernels_run() {
    let program = Program::of(|program| {
        program.repeat(20, |program, step| {
            _ = program
                .graph(["a b a b a b", "b a a b b a"][step as usize % 3 / 2], US)
                .wait()
        });
    });
    assert_eq!(program.launches(), [6; 20]);
}

#[test]
fn workers_that_run_the_same_loop_count_its_turns_once() {
    let mut rng = Rng::with_seed(1);
    let mut done = [0; 4];
    let program = Program::of(|program| {
        while done.iter().any(|&launches| launches < 90) {
            let thread = rng.usize(..4);
            if done[thread] < 90 {
                program.thread = thread as u32;
                program.launch(["a", "b", "c"][done[thread] % 3], US);
                done[thread] += 1;
            }
        }
    });
    assert_eq!(program.steps().len(), 30);
}

#[test]
fn a_host_that_runs_far_ahead_does_not_shorten_the_steps() {
    for name in ["other", "ProfilerStep#1"] {
        let program = Program::of(|program| {
            program.repeat(10, |program, _| {
                _ = program.range(name, |program| _ = program.launch("a b c", MS))
            });
        });
        assert_eq!(column(&program.steps(), "duration_ns")[1..], [3 * MS; 9]);
    }
}

#[test]
fn ranges_override_the_sequence() {
    let program = |name: &'static str| {
        Program::of(|program| {
            program.repeat(4, |program, step| {
                program.range(&format!("{name}{}", 551 + step), |program| {
                    program.repeat(5, |program, _| {
                        _ = program
                            .launch("a b", US)
                            .range("step", |program| _ = program.wait())
                    });
                });
            });
        })
    };
    assert_eq!(program("ProfilerStep#").launches(), [10; 4]);
    // A range "step" that holds little of the work is not a step.
    let unusual = program("epoch ").folder();
    assert_eq!(column(&steps(&unusual, "t.gpt"), "launches"), [2; 20]);
    assert_eq!(
        column(&steps(&unusual, "t.gpt --step-range ^epoch"), "launches"),
        [10; 4]
    );
    assert_says(
        &unusual.text("steps t.gpt --step-range absent"),
        &["no finished range matches absent"],
    );
}

#[test]
fn time_that_is_not_known_is_not_idle() {
    let mut program = Program::of(|program| {
        program.repeat(20, |program, step| {
            _ = program
                .work(if step == 10 { 1000 * MS } else { 0 })
                .launch("a b", MS)
                .wait()
        });
    });
    let untimed = &mut program.commands[7].1;
    (untimed.outcome, untimed.start_ns, untimed.duration_ns) =
        (Outcome::NoTimestamps, untimed.launch_ns, 0);
    let folder = Folder::with(|trace| {
        program.write(trace);
        let window = |start_ns, end_ns| Window { start_ns, end_ns };
        trace.status.windows = Some(vec![window(0, Some(30 * MS)), window(1010 * MS, None)]);
    });
    let all = steps(&folder, "t.gpt");
    assert_eq!(all.len(), 20);
    assert!(
        column(&all, "duration_ns").iter().all(|&ns| ns < 3 * MS),
        "{all:?}"
    );
    assert_eq!(
        select(&json!(all), "idle_ns remark")[3],
        json!([null, "untimed"])
    );
}

#[test]
fn a_run_of_many_pages_keeps_its_steps() {
    let program = Program::of(|program| {
        program.repeat(7001, |program, _| {
            program
                .launch("embed", US)
                .repeat(33, |program, _| _ = program.launch("a b c", US))
                .wait()
                .work(MS);
        });
    });
    let folder = program.folder();
    let all = steps(&folder, "t.gpt");
    assert_eq!(column(&all, "launches"), [100; 7001]);
    assert_eq!(column(&all, "compute_ns"), [100 * US; 7001]);
    assert_eq!(column(&all, "duration_ns")[1..], [MS + 502 * US; 7000]);
    assert_eq!(folder.json("report t.gpt")["verdict"]["steps"], 7001);
}

/// The host runs four times as fast as the device, and the capture lacks the calls of the first 10 steps.
#[cfg(feature = "frames")]
#[test]
fn commands_that_were_queued_before_a_capture_keep_their_steps() {
    let mut program = Program::of(|program| {
        program.work(US).repeat(30, |program, _| {
            program.launch("a b c d", MS).work(MS);
        });
    });
    let begins_ns = program.commands[40].1.launch_ns;
    program.calls.retain(|(_, call)| call.start_ns >= begins_ns);
    program
        .commands
        .retain(|(_, command)| command.start_ns >= begins_ns + 2 * MS);
    for (_, command) in &mut program.commands {
        if command.launch_ns < begins_ns {
            (command.tid, command.launch_ns) = (0, command.start_ns);
        }
    }
    let folder = program.folder();
    // The capture begins 10.2 ms in, and has the commands from the fourteenth on.
    let launches = column(&steps(&folder, "t.gpt"), "launches");
    assert!(
        launches.len() >= 26 && launches[1..26] == [4; 25],
        "{launches:?}"
    );
    let sql = "select count(*) as n from kernels where step between 1 and 25 group by step";
    assert_eq!(folder.rows("t.gpt", sql), json!(vec![[4]; 25]));
}
