//! Runs that have steps are judged by the time of one.

use fastrand::Rng;
use gprec_format::{CommandKind, Range, Scope};
use serde_json::json;

use super::*;

const GATE: &str = "a.gpt b.gpt --fail-above 10";

fn training(steps: u64, host_ns: u64, forward_ns: u64, backward_ns: u64) -> Program {
    let step = |run: &mut Program| {
        run.launch("forward", forward_ns)
            .launch("backward", backward_ns)
            .idle(host_ns);
    };
    program().repeat(steps, step).clone()
}

#[test]
fn a_kernel_weighs_its_share_of_the_step() {
    let base = training(50, 5 * MS, MS, 4 * MS);
    let trifle = gate(&runs(&base, &training(50, 5 * MS, 1500 * US, 4 * MS)), GATE);
    assert_eq!(
        select(&trifle["measures"], "name verdict change fails"),
        json!([["step", "slower", 0.05, false]])
    );
    assert_eq!(
        select(&trifle["kernels"], "name verdict change")[0],
        json!(["forward", "slower", 0.5])
    );
    assert!((trifle["kernels"][0]["impact"].as_f64().unwrap() - 0.05).abs() < 0.003);

    let folder = runs(&base, &training(50, 5 * MS, MS, 6 * MS));
    assert_eq!(
        select(&gate(&folder, GATE)["kernels"], "name fails"),
        json!([["backward", true], ["forward", false]])
    );
    assert_says(
        &said(&folder, GATE),
        &[
            "FAILED: a step got 20.0% slower, over the limit of 10%; backward adds the most time",
            "A step took 10.0 ms, and now takes 12.0 ms (+20.0% at the median, +20.0% in the quickest tenth): slower",
        ],
    );
    assert_eq!(status(&folder, "diff a.gpt b.gpt --fail-above 20"), 0);
    assert_eq!(status(&folder, "diff a.gpt b.gpt --fail-above 19.5%"), 1);
    assert_eq!(
        status(&folder, "diff a.gpt b.gpt --fail-above 40 --kernels back"),
        1
    );
    assert_eq!(
        status(&folder, "diff a.gpt b.gpt --fail-above 1 --kernels forw"),
        0
    );
}

#[test]
fn a_slower_host_fails_and_work_that_moves_to_the_device_passes() {
    let base = training(50, 5 * MS, MS, 4 * MS);
    let folder = runs(&base, &training(50, 7 * MS, MS, 4 * MS));
    assert_says(
        &said(&folder, GATE),
        &["FAILED: a step got 20.0% slower", "no single kernel"],
    );
    let folder = runs(&base, &training(50, 0, 3 * MS, 4 * MS));
    assert_eq!(gate(&folder, GATE)["failed"], false);
}

#[test]
fn fewer_and_larger_copies_pass_and_their_reverse_fails() {
    let frames = |copies, copy_ns| {
        let frame = |run: &mut Program| {
            let copy = || other(CommandKind::HostToDevice, 64, 0, copy_ns);
            run.repeat(copies, |run| _ = run.push(copy()).idle(20 * US));
            run.launch("smooth", 3 * MS);
        };
        program().repeat(40, frame).clone()
    };
    let folder = runs(&frames(256, US), &frames(1, 30 * US));
    let diff = gate(&folder, GATE);
    assert_eq!(diff["failed"], false);
    assert_eq!(diff["transfers"][0]["verdict"], "fewer-calls");
    assert_eq!(status(&folder, "diff b.gpt a.gpt --fail-above 50"), 1);
}

#[test]
fn the_number_of_steps_does_not_count_unless_the_work_was_regrouped() {
    let base = training(60, MS, MS, 2 * MS);
    for (new, measure, failed) in [
        (training(200, MS, MS, 2 * MS), "step", false),
        (training(30, MS, MS, 3 * MS), "step", true),
        // Both runs were stopped after the same time.
        (training(30, 5 * MS, MS, 2 * MS), "step", true),
        // A larger model in fewer steps.
        (training(15, 0, 8 * MS, 20 * MS), "step", true),
        (training(15, MS, 3 * MS, 7 * MS), "device-time", false),
        (training(240, 0, 400 * US, 700 * US), "device-time", true),
    ] {
        let diff = gate(&runs(&base, &new), GATE);
        assert_eq!(
            (&diff["measures"][0]["name"], &diff["failed"]),
            (&json!(measure), &json!(failed)),
            "{diff}"
        );
    }
    let longer = gate(&runs(&base, &training(200, MS, MS, 2 * MS)), GATE);
    assert_eq!(
        select(&longer["kernels"], "verdict"),
        json!([["same"], ["same"]])
    );
}

#[test]
fn new_device_work_outside_the_steps_counts_and_a_slow_start_of_the_host_does_not() {
    let after = |start_up: &mut Program| {
        let step = |run: &mut Program| _ = run.launch("one", MS).launch("two", MS);
        start_up.repeat(60, step).clone()
    };
    let base = after(program().launch("set_up", MS));
    let folder = runs(
        &base,
        &after(program().launch("set_up", MS).idle(9000 * MS)),
    );
    assert_eq!(gate(&folder, GATE)["failed"], false);

    let folder = runs(
        &base,
        &after(program().launch("set_up", MS).launch("hog", 60 * MS)),
    );
    let diff = gate(&folder, GATE);
    assert_eq!(
        select(&diff["measures"], "name fails"),
        json!([["step", false], ["run", true]])
    );
    assert_eq!(
        select(&diff["kernels"], "name verdict fails")[0],
        json!(["hog", "new", true])
    );
    assert_eq!(status(&folder, "diff b.gpt a.gpt --fail-above 0"), 0);
}

#[test]
fn ranges_are_compared_on_the_host_and_on_the_device() {
    let folder = Folder::new();
    for (name, load_ns, kernel_ns, only) in
        [("a.gpt", 2 * MS, MS, "old"), ("b.gpt", MS, 3 * MS, "young")]
    {
        let (mut run, mut ranges) = (program(), Vec::new());
        run.repeat(20, |run| {
            let mut range = |name, start_ns, duration_ns| {
                let (tid, scope) = (TID, Scope::Thread);
                ranges.push((
                    name,
                    Range {
                        name: 0,
                        tid,
                        scope,
                        finished: true,
                        start_ns,
                        duration_ns,
                    },
                ));
            };
            range("load", run.now_ns, load_ns);
            range(only, run.now_ns, US);
            range("forward", run.idle(load_ns).now_ns, 10 * US);
            range("backward", run.launch("one", kernel_ns).now_ns, 10 * US);
            run.launch("two", MS);
        });
        run.write(&folder, name, |trace| trace.ranges(ranges));
    }
    let ranges = &folder.json("diff a.gpt b.gpt")["ranges"];
    assert_eq!(
        select(ranges, "name verdict change new_device_ns"),
        json!([
            ["forward", "slower", 2.0, 60 * MS],
            ["load", "faster", -0.5, 0],
            ["young", "new", null, 0],
            ["old", "gone", null, null],
            ["backward", "same", 0.0, 20 * MS]
        ])
    );
    folder.text("report a.gpt --format json -o a.json");
    assert_eq!(
        folder.json("diff a.json b.gpt"),
        folder.json("diff a.gpt b.gpt")
    );
}

#[test]
fn a_slowdown_of_only_some_steps_fails_unless_it_happened_once() {
    let run = |steps, is_slow: &dyn Fn(u64) -> bool, extra_ns| {
        let mut run = program();
        for step in 0..steps {
            run.launch("one", MS).launch("two", 4 * MS);
            run.idle(5 * MS + u64::from(is_slow(step)) * extra_ns);
        }
        run
    };
    type IsSlowed<'a> = &'a dyn Fn(u64) -> bool;
    let cases: [(IsSlowed, u64, bool); 8] = [
        (&|step| step % 10 == 5, 20 * MS, true),
        (&|step| step % 7 != 0, 3 * MS, true),
        (&|step| step >= 15, 3 * MS, true),
        (&|step| step >= 60, 10 * MS, true),
        (&|step| step >= 68, 10 * MS, true),
        (&|step| step == 30, 300 * MS, false),
        (&|step| step == 95, 300 * MS, false),
        (&|step| (30..36).contains(&step), 30 * MS, false),
    ];
    for (is_slow, extra_ns, fails) in cases {
        let (base, new) = (run(100, &|_| false, 0), run(100, is_slow, extra_ns));
        let folder = runs(&base, &new);
        assert_eq!(gate(&folder, GATE)["failed"], fails, "{extra_ns}");
        assert_eq!(gate(&runs(&new, &base), GATE)["failed"], false);
        folder.text("report b.gpt --format json -o b.json");
        assert_eq!(
            gate(&folder, "a.gpt b.json --fail-above 10"),
            gate(&folder, GATE)
        );
    }
}

#[test]
fn stalls_that_pass_as_noise_are_still_mentioned() {
    let run = |stall_ns| {
        let mut run = program();
        for step in 0..100 {
            run.launch("one", MS).launch("two", 9 * MS);
            run.idle(u64::from(step == 30) * stall_ns);
        }
        run
    };
    let warnings = |stall_ns| gate(&runs(&run(0), &run(stall_ns)), GATE)["warnings"].take();
    assert_says(warnings(1000 * MS)[0].as_str().unwrap(), &["100% longer"]);
    assert_eq!(warnings(50 * MS), json!([]));
}

/// An optimizer runs after every eighth micro-batch, and gets 16 ms slower.
#[test]
fn rare_work_between_the_steps_counts_once() {
    let run = |optimizer_ns| {
        let mut run = program();
        run.repeat(20, |run| {
            run.repeat(8, |run| _ = run.launch("one", 4 * MS).launch("two", 6 * MS));
            run.launch("adam", optimizer_ns);
        });
        run
    };
    let folder = runs(&run(4 * MS), &run(20 * MS));
    assert_eq!(status(&folder, "diff a.gpt b.gpt --fail-above 15"), 1);
    assert_eq!(status(&folder, "diff a.gpt b.gpt --fail-above 22"), 0);
}

#[test]
fn a_solver_that_needs_fewer_iterations_is_not_slower() {
    let run = |iterations| {
        let mut run = program();
        run.repeat(30, |run| {
            run.launch("assemble", 8 * MS);
            run.repeat(iterations, |run| {
                let residual = other(CommandKind::DeviceToHost, 8, 0, US);
                run.launch("spmv", MS).launch("dot", US).push(residual);
            });
        });
        run
    };
    let diff = gate(&runs(&run(30), &run(15)), GATE);
    assert_eq!(
        select(&diff["measures"], "name fails"),
        json!([["step", false]])
    );
    assert_says(
        diff["warnings"][0].as_str().unwrap(),
        &["launch assemble as often"],
    );
}

#[test]
fn a_phase_after_the_steps_counts_with_its_hosts_time() {
    let run = |load_ns| {
        let mut run = training(100, 0, 4 * MS, 6 * MS);
        run.repeat(30, |run| _ = run.idle(load_ns).launch("other", MS));
        run
    };
    let folder = runs(&run(20 * MS), &run(400 * MS));
    let diff = gate(&folder, GATE);
    assert_eq!(
        select(&diff["measures"], "name fails")[1],
        json!(["run", true])
    );
    folder.text("report b.gpt --format json -o b.json");
    assert_eq!(gate(&folder, "a.gpt b.json --fail-above 10"), diff);
    assert_eq!(
        gate(&runs(&run(20 * MS), &run(30 * MS)), GATE)["failed"],
        false
    );
}

/// A run drifts by up to 3% and a launch by 10%. In spells, other work holds up to a third of the
/// steps for up to five times as long, and start-up takes any time.
fn noisy(random: &mut Rng, scale: f64) -> Program {
    let (drift, disturbed) = (1.0 + 0.03 * random.f64(), random.f64() / 3.0);
    let mut run = program();
    run.launch("set_up", 100 * US + random.u64(..MS))
        .idle(random.u64(..500 * MS));
    run.repeat(20, |run| {
        let is_disturbed = random.f64() < disturbed;
        run.repeat(5, |run| {
            let mut time = |ns: f64| {
                let delay = f64::from(is_disturbed) * 5.0 * random.f64();
                (ns * scale * drift * (1.0 + 0.1 * random.f64() + delay)) as u64
            };
            run.launch("one", time(3e5))
                .launch("two", time(5e5))
                .idle(time(2e5));
        });
    });
    run.on_the_cpu().clone()
}

#[test]
fn noise_fails_at_most_2_pairs_in_100_and_a_tenth_more_is_caught() {
    let mut random = Rng::with_seed(7);
    let mut failures = |scale| {
        let fails = |_: &u32| {
            let folder = runs(&noisy(&mut random, 1.0), &noisy(&mut random, scale));
            gate(&folder, "a.gpt b.gpt --fail-above 5")["failed"] == true
        };
        (0..100).filter(fails).count()
    };
    let (false_alarms, catches) = (failures(1.0), failures(1.1));
    assert!(
        false_alarms <= 2 && catches >= 95,
        "{false_alarms} and {catches}"
    );
}

#[test]
fn a_late_rank_of_a_real_job_fails_and_is_not_blamed_on_the_collective() {
    let folder = Folder::new();
    for name in ["ddp-ok.gpt", "ddp-slow.gpt", "ddp-hang.gpt"] {
        let path = format!("{}/../testdata/h100/{name}", env!("CARGO_MANIFEST_DIR"));
        std::fs::copy(path, folder.path(name)).unwrap();
    }
    let slow = said(&folder, "ddp-ok.gpt ddp-slow.gpt --fail-above 50");
    assert_says(&slow, &["FAILED: a step got", "waiting for a late rank"]);
    assert_eq!(
        status(&folder, "diff ddp-slow.gpt ddp-ok.gpt --fail-above 0"),
        0
    );
    assert_eq!(
        status(&folder, "diff ddp-ok.gpt ddp-hang.gpt --fail-above 50"),
        1
    );
}

/// PyTorch's profiler writes `2ul` where our demangler writes `(unsigned long)2`.
#[test]
fn every_kernel_of_a_real_import_is_found_in_the_recording_of_the_same_job() {
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/h100");
    let command = format!("diff {data}/llama-train.gpt {data}/llama-kineto.json.gz");
    let diff = Folder::new().json(&command);
    let kernels = diff["kernels"].as_array().unwrap();
    assert!(kernels.len() > 50);
    assert_eq!(kernels.iter().find(|row| row["verdict"] == "new"), None);
}

#[test]
fn a_collective_of_start_up_may_take_any_time() {
    let run = |wait_ns| {
        let step = |run: &mut Program| _ = run.launch("one", MS).launch("two", MS);
        program()
            .launch("ncclDevKernel_Broadcast_RING_LL", wait_ns)
            .repeat(60, step)
            .clone()
    };
    assert_eq!(gate(&runs(&run(MS), &run(60 * MS)), GATE)["failed"], false);
}

/// Its time on the host falls by 5%, which is noise, and its kernel's time doubles.
#[test]
fn a_range_that_is_slower_has_a_positive_impact() {
    let folder = Folder::new();
    for (name, host_ns, kernel_ns) in [
        ("a.gpt", 2000 * US, 100 * US),
        ("b.gpt", 1900 * US, 200 * US),
    ] {
        let mut run = program();
        run.repeat(40, |run| {
            _ = run.launch("one", kernel_ns).launch("two", 3 * MS)
        });
        run.write(&folder, name, |trace| {
            let launches = run.commands.iter().map(|(_, command)| {
                let (function, mut launch) = call("clEnqueueNDRangeKernel", command.launch_ns, US);
                launch.correlation = command.correlation;
                (function, launch)
            });
            trace.calls(launches);
            // Each range ends just after the launch of `one`, and so leaves out that of `two`.
            trace.ranges(run.commands.iter().step_by(2).skip(1).map(|(_, command)| {
                let range = Range {
                    name: 0,
                    tid: TID,
                    scope: Scope::Thread,
                    finished: true,
                    start_ns: command.launch_ns + 2 * US - host_ns,
                    duration_ns: host_ns,
                };
                ("prepare", range)
            }));
        });
    }
    let range = &folder.json("diff a.gpt b.gpt")["ranges"][0];
    assert_eq!(range["verdict"], "slower");
    // It adds 100 us to 39 of the 40 steps of 3.1 ms.
    let impact = range["impact"].as_f64().unwrap();
    assert!((impact - 0.1 / 3.1 * 39.0 / 40.0).abs() < 1e-3, "{range}");
}
