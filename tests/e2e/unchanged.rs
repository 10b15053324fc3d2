//! The program does and sees what it would have without `gprec`.

use gprec_tests::{Api, Runtime, on_every_api, opencl_program};

on_every_api!(
    streams_and_exit_status_are_the_programs,
    launches_behind_a_closed_gate_are_not_waited_for,
    a_gate_that_never_opens_does_not_hang_the_exit,
    a_panic_in_the_agent_stays_there,
    a_signal_to_gprec_reaches_the_program,
    ctrl_c_reaches_the_program_once,
);

gprec_tests::on_cuda!(
    streams_and_exit_status_are_the_programs,
    a_signal_to_gprec_reaches_the_program,
    a_gate_that_never_opens_does_not_hang_the_exit
);

fn streams_and_exit_status_are_the_programs(api: &Api) {
    let job = api.job("plain streams").input("42\n").options(&["--quiet"]);
    let (bare, run) = (job.run(), job.start().finish());
    assert_eq!(bare.status.code(), Some(42));
    assert_eq!(
        (run.status, &run.stdout, &run.stderr),
        (bare.status, &bare.stdout, &bare.stderr)
    );
    assert_eq!(
        run.trace.report().assert_bumps(42).health.exit_code,
        Some(42)
    );
}

fn launches_behind_a_closed_gate_are_not_waited_for(api: &Api) {
    let run = api.job("endings blocked_backlog 5000").record();
    assert_eq!(run.said("counter"), 5000);
    run.trace.report().assert_bumps(5000);
}

fn a_gate_that_never_opens_does_not_hang_the_exit(api: &Api) {
    let report = api
        .job("endings exits_while_blocked")
        .record()
        .trace
        .report();
    assert!(!report.assert_launches("bump", 11, 10).health.complete);
}

fn a_panic_in_the_agent_stays_there(api: &Api) {
    let job = api.job("plain launches 50").env("GPREC_FAULT", "panic");
    let run = job.record_unchanged();
    assert_eq!(run.said("counter"), 50);
    let report = run.trace.report();
    assert_eq!(report.anomaly("agent-fault").count, 1);
    assert!(!report.health.complete);
    assert!(
        (1..10).contains(&run.stderr.lines().count()),
        "{}",
        run.stderr
    );
}

fn a_signal_to_gprec_reaches_the_program(api: &Api) {
    // Schedulers announce the end of a job's time with any of these.
    for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2] {
        let running = api.job(&format!("plain catches {signal}")).start();
        running.await_fact("ready");
        running.signal(running.pid(), signal);
        let run = running.finish();
        assert_eq!(run.assert_success().said("caught"), 1);
        run.trace.report().assert_bumps(20);
    }
}

fn ctrl_c_reaches_the_program_once(api: &Api) {
    let running = api
        .job(&format!("plain catches {}", libc::SIGINT))
        .on_terminal()
        .start();
    running.await_fact("ready");
    running.press_ctrl_c();
    let run = running.finish();
    assert_eq!(run.assert_success().said("caught"), 1);
    run.trace.report().assert_bumps(20);
}

#[test]
fn ignored_and_blocked_signals_are_inherited() {
    let job = gprec_tests::Job::new("grep").args(["-E", "^Sig(Ign|Blk)", "/proc/self/status"]);
    job.record_unchanged();
    job.inside(&["env", "--ignore-signal=HUP,PIPE", "--block-signal=USR2"])
        .record_unchanged();
}

#[test]
fn errno_is_what_the_driver_left() {
    let run = opencl_program(Runtime::TestDriver, "observer keeps_errno").record_unchanged();
    assert_eq!(run.said("errno_changes"), 0);
    run.trace.report().assert_bumps(200_000);
}

#[test]
fn queues_show_their_own_properties_and_profiling_errors() {
    for runtime in [Runtime::Pocl, Runtime::PoclWithoutLayers, Runtime::IntelCpu] {
        let run = opencl_program(runtime, "observer queue_properties").record_unchanged();
        const NOT_AVAILABLE: i64 = -7;
        assert_eq!(run.each("profiling")[..2], [NOT_AVAILABLE, 0]);
        run.trace.report().assert_bumps(run.said("counter"));
    }
}

#[test]
fn programs_show_their_own_source_binary_options_and_arguments() {
    let job = opencl_program(Runtime::Pocl, "observer program_details");
    job.run(); // PoCL's binary holds whatever is in its kernel cache, so fill that first.
    let run = job.record_unchanged();
    assert_eq!((run.said("arguments"), run.said("same_source")), (1, 1));
    let report = run.trace.report();
    assert_eq!(report.assert_complete().launches(), run.said("counter"));
    assert!(report.kernels.iter().all(|kernel| kernel.name == "bump"));
}

#[test]
fn no_reference_is_kept_after_a_wait() {
    let run = opencl_program(Runtime::TestDriver, "observer reference_counts").record_unchanged();
    assert_eq!((run.said("event"), run.said("queue")), (1, 1));
    run.trace.report().assert_bumps(101);
}

#[test]
fn released_objects_are_destroyed_once_their_commands_finish() {
    let run = opencl_program(Runtime::Pocl, "observer destructors").record_unchanged();
    assert_eq!(run.said("destroyed"), 2);
    run.trace.report().assert_bumps(100);
}

#[test]
fn a_probe_finds_only_what_the_driver_has() {
    let names = [
        "clHostMemAllocINTEL",
        "clCreateCommandBufferKHR",
        "clEnqueueMemcpyINTEL",
        "clNoSuchEXT",
    ];
    let job = opencl_program(Runtime::Pocl, "observer probes").args(names);
    let run = job
        .with_drivers(&[Runtime::Pocl, Runtime::TestDriver])
        .record_unchanged();
    assert_eq!(names.map(|name| run.said(name)), [1, 1, 0, 0]);
}

#[test]
fn a_leak_checker_finds_nothing_of_ours() {
    let program = gprec_tests::C::program("programs/opencl/observer.c")
        .args(["-fsanitize=address", "-lOpenCL"]);
    let job = gprec_tests::Job::new(program.build()).arg("many_kernels");
    let run = job.on(Runtime::TestDriver).record_unchanged();
    run.trace.report().assert_bumps(200);
}
