//! Which line gets a command's time, and which a gap's.

use gprec_format::{Exit, Outcome};
use serde_json::{Value, json};

use super::{LAUNCH_NS, MS, Program, US, sum, training};
use crate::fixture::{Folder, assert_says, kernel, select, untimed};

fn lines(folder: &Folder, arguments: &str, keys: &str) -> Value {
    select(&folder.json(&format!("stacks {arguments}"))["lines"], keys)
}

#[test]
fn a_backward_kernel_goes_to_its_forward_line_and_idle_time_to_the_sampled_one() {
    let folder = training().folder();
    for command in ["stacks", "report"] {
        let found = folder.json(&format!("{command} t.gpt"));
        // No gap comes before the first command, so nine of the ten loads count.
        assert_eq!(
            select(
                &found["lines"],
                "file line function launches device_ns backward_ns idle_ns"
            ),
            json!([
                ["t.py", 2, "load", 0, 0, 0, 9 * 21 * MS],
                ["t.py", 5, "net", 20, 4 * MS, 3 * MS, 9 * LAUNCH_NS],
                ["t.py", 11, "main", 0, 0, 0, 9 * US],
            ])
        );
        assert_eq!(
            select(&found["operators"], "name launches kernel_ns")[0],
            json!(["aten::mm", 20, 4 * MS])
        );
    }
    let found = folder.json("stacks t.gpt");
    assert_eq!(
        select(&found["operators"], "name launches total_ns"),
        json!([
            ["aten::mm", 20, 4 * MS],
            ["MmBackward0", 0, 3 * MS],
            ["aten::linear", 0, MS]
        ])
    );
    assert_eq!(
        select(&found["tree"], "depth kind function device_ns"),
        json!([
            [0, "python", "main", 0],
            [1, "python", "load", 0],
            [0, "python", "main", 4 * MS],
            [1, "python", "net", 4 * MS],
            [2, "backward", null, 3 * MS],
            [3, "native", "MmBackward0", 3 * MS],
            [4, "native", "aten::mm", 3 * MS],
            [5, "kernel", "grad", 3 * MS],
            [2, "native", "aten::linear", MS],
            [3, "native", "aten::mm", MS],
            [4, "kernel", "gemm", MS],
            [0, "python", "main", 0],
        ])
    );
    assert_says(
        &folder.text("report t.gpt"),
        &["net (t.py:5) 20 4.00 ms 100.0% 3.00 ms"],
    );
    assert_says(
        &folder.text("stacks t.gpt --full"),
        &["·· call (lib/nn.py:1)", "gemm (libx.so)"],
    );
    assert!(
        folder
            .text("report t.gpt --format html")
            .contains("net (t.py:5)")
    );
    assert!(
        folder
            .text("stacks t.gpt --format csv")
            .contains("\nlines,t.py,5,net,,20,")
    );
    assert_eq!(
        lines(&folder, "t.gpt --kernels grad", "line launches idle_ns"),
        json!([[5, 10, null]])
    );
}

#[test]
fn a_backward_pass_on_the_callers_thread_does_not_go_to_the_line_of_backward() {
    let stack = "main@t.py:10 backward@/lib/torch/autograd/graph.py:7 <- main@t.py:9";
    let program = Program::of(|program| _ = program.launch("grad", stack, MS));
    assert_eq!(
        lines(&program.folder(), "t.gpt", "line device_ns"),
        json!([[9, MS]])
    );
}

#[test]
fn a_graphs_kernels_go_to_their_capture_and_its_latency_to_the_replay() {
    let program = Program::of(|program| {
        program.repeat(2, |step| {
            step.graph("main@t.py:20", &[("f@t.py:3", 2 * MS), ("f@t.py:4", MS)])
                .wait("main@t.py:21");
        });
    });
    assert_eq!(
        lines(
            &program.folder(),
            "t.gpt",
            "line launches device_ns idle_ns"
        ),
        json!([
            [3, 2, 4 * MS, 0],
            [4, 2, 2 * MS, 0],
            [20, 0, 0, LAUNCH_NS],
            [21, 0, 0, US]
        ])
    );
}

#[test]
fn in_native_code_a_gap_lies_between_two_lines_or_inside_a_call() {
    let program = Program::of(|program| {
        (program
            .launch("a", "main@a.c:10", MS)
            .wait("main@a.c:11")
            .work(50 * MS))
        .call("clBuildProgram", "main@a.c:20", 30 * MS)
        .work(10 * US)
        .launch("b", "main@a.c:21", MS);
    });
    let folder = program.folder();
    assert_eq!(
        lines(&folder, "t.gpt", "line idle_ns"),
        json!([[20, 80 * MS], [21, 10 * US + LAUNCH_NS], [10, 0], [11, US]])
    );
    let between = &folder.json("stacks t.gpt")["between"];
    assert_eq!(
        select(between, "since_line line idle_ns"),
        json!([[11, 20, 50 * MS]])
    );
    assert_says(
        &folder.text("report t.gpt"),
        &["main (a.c:11) main (a.c:20) 50.0 ms"],
    );
}

#[test]
fn a_gap_between_two_calls_through_one_helper_lies_between_its_callers() {
    let program = Program::of(|program| {
        program
            .launch("a", "main@a.c:10 go@a.c:2", MS)
            .work(50 * MS);
        program.launch("b", "main@a.c:20 go@a.c:2", MS);
    });
    let between = &program.folder().json("stacks t.gpt")["between"];
    assert_eq!(
        select(between, "since_line line idle_ns"),
        json!([[10, 20, 49 * MS]])
    );
}

#[test]
fn start_up_is_set_apart() {
    let program = Program::of(|program| {
        program
            .launch("fill", "main@t.py:1", MS)
            .wait("main@t.py:1")
            .sampled("main@t.py:2", 900 * MS);
        program.repeat(10, |step| {
            step.launch("a", "main@t.py:4", MS)
                .launch("b", "main@t.py:4", MS)
                .wait("main@t.py:4");
        });
    });
    let found = lines(&program.folder(), "t.gpt", "line idle_ns startup_idle_ns");
    assert_eq!(
        (&found[0][0], &found[2]),
        (&json!(4), &json!([2, 0, 900 * MS]))
    );
}

#[test]
fn work_that_starts_late_is_told_from_a_slow_line() {
    let folder = |held_ns| {
        let program = Program::of(|program| {
            program.launch("a", "main@t.py:1", MS).wait("main@t.py:1");
            program.sampled("main@t.py:2", 30 * MS).device_ns = program.host_ns + 30 * MS + held_ns;
            program.launch("b", "main@t.py:3", MS).wait("main@t.py:4");
        });
        program.folder()
    };
    let (late, prompt) = (folder(50 * MS), folder(100 * US));
    let found = lines(&late, "t.gpt", "line idle_ns late_start_ns");
    assert_eq!(
        (&found[0], &found[1]),
        (&json!([3, 50 * MS, 50 * MS]), &json!([2, 30 * MS, 0]))
    );
    assert!(late.text("stacks t.gpt").contains("Late start"));
    assert!(!prompt.text("stacks t.gpt").contains("Late start"));
}

#[test]
fn unknown_time_is_never_idle() {
    let program = Program::of(|program| {
        program
            .launch("a", "main@t.py:1", MS)
            .sampled("main@t.py:2", 100 * MS)
            .launch("b", "main@t.py:3", MS);
    });
    let idle = |change: fn(&mut crate::fixture::Recording)| {
        let folder = Folder::with(|trace| {
            program.write(trace, 10);
            change(trace);
        });
        folder.json("stacks t.gpt")["idle_ns"].take()
    };
    assert_eq!(idle(|_| {}), 99 * MS + LAUNCH_NS);
    assert_eq!(
        idle(|trace| trace.commands([untimed("c", 2 * MS, Outcome::NoTimestamps)])),
        MS - LAUNCH_NS
    );
    assert_eq!(idle(|trace| trace.status.records_dropped = 1), Value::Null);
    let paused = idle(|trace| {
        let window = |start_ns, end_ns| gprec_format::Window { start_ns, end_ns };
        trace.status.windows = Some(vec![window(0, Some(2 * MS)), window(90 * MS, None)]);
    });
    assert_eq!(paused, 10 * MS + 2 * LAUNCH_NS);
}

#[test]
fn the_time_after_the_last_command_is_idle_only_in_a_program_that_was_stopped() {
    let program = Program::of(|program| {
        program
            .launch("a", "main@t.py:1", MS)
            .wait("main@t.py:1")
            .sampled("load@t.py:2", 500 * MS);
    });
    for (exit, idle_ns) in [(Exit::Code(0), 0), (Exit::Signal(15), 500 * MS + US)] {
        let folder = Folder::with(|trace| {
            program.write(trace, 10);
            trace.status.exit = Some(exit);
        });
        assert_eq!(
            sum(&folder.json("stacks t.gpt")["lines"], "idle_ns"),
            idle_ns
        );
    }
}

#[test]
fn the_sums_are_those_of_the_steps_however_the_chunks_are_cut() {
    let mut random = fastrand::Rng::with_seed(16);
    for _ in 0..4 {
        let program = Program::of(|program| {
            program.repeat(12, |step| {
                for line in 1..8 {
                    let stack = format!("main@t.py:{line}");
                    step.launch(&format!("k{line}"), &stack, random.u64(1..2 * MS));
                    match random.u8(0..3) {
                        0 => step.work(random.u64(0..3 * MS)),
                        1 => step.sampled("load@t.py:30", random.u64(0..7 * MS)),
                        _ => step,
                    };
                }
                step.wait("main@t.py:9");
            });
        });
        let whole = program.folder();
        let cut = Folder::with(|trace| program.write(trace, random.usize(1..6)));
        assert_eq!(whole.json("stacks t.gpt"), cut.json("stacks t.gpt"));
        let (steps, found) = (
            cut.json("steps t.gpt --steps 4:9"),
            cut.json("stacks t.gpt --steps 4:9"),
        );
        assert_eq!(
            sum(&found["lines"], "device_ns"),
            sum(&steps["steps"], "compute_ns")
        );
        assert_eq!(
            sum(&found["lines"], "idle_ns"),
            sum(&steps["steps"], "idle_ns")
        );
    }
}

#[test]
fn ranks_are_summed_and_a_trace_without_calls_keeps_its_lines() {
    let (folder, mut program) = (Folder::new(), training());
    for rank in 0..2 {
        let mut trace = folder.record(&format!("{rank}.gpt"), Some(rank), 0);
        program.write(&mut trace, 7);
        trace.finish();
        program.calls.clear();
    }
    let found = lines(&folder, "0.gpt 1.gpt", "line device_ns");
    assert_eq!(
        (&found[0], &found[1]),
        (&json!([2, 0]), &json!([5, 8 * MS]))
    );
    assert_eq!(
        lines(&folder, "0.gpt 1.gpt --rank 1", "line idle_ns")[0],
        json!([2, 9 * 21 * MS])
    );
}

#[test]
fn a_stack_that_has_lost_a_frame_names_no_line() {
    let mut program = Program::of(|program| {
        program
            .launch("a", "main@t.py:1 f@t.py:7 aten::mm", MS)
            .launch("b", "main@t.py:2", 3 * MS);
    });
    program.frames.remove(1);
    let folder = program.folder();
    assert_eq!(
        lines(&folder, "t.gpt", "line device_ns"),
        json!([[2, 3 * MS]])
    );
    assert_says(
        &folder.text("stacks t.gpt"),
        &["No line of your own code is known for 1.00 ms of device time."],
    );
}

#[test]
fn a_trace_without_stacks_says_how_to_get_them() {
    let folder = Folder::with(|trace| trace.commands([kernel("a", 0, 10, 10)]));
    assert_says(
        &folder.text("stacks t.gpt"),
        &["no trace holds call stacks"],
    );
    assert_eq!(folder.json("report t.gpt")["lines"], json!([]));
    assert_eq!(
        folder.run("export t.gpt --to pprof -o p").status.code(),
        Some(2)
    );
    assert!(!folder.path("p").exists());
}
