//! The Perfetto export, as the real trace processor reads it.

use gprec_tests::{Api, Runtime, opencl_program};

pub(crate) const LAUNCH_FLOWS: &str = "select count(distinct slice_in) from flow \
    join slice launch on launch.id = slice_out join slice kernel on kernel.id = slice_in \
    where launch.name = 'clEnqueueNDRangeKernel' and launch.ts <= kernel.ts";

#[test]
fn each_thread_and_queue_has_a_track_and_each_launch_a_flow() {
    let job = opencl_program(Runtime::TestDriver, "queues overlapping 4")
        .env("TEST_KERNEL_TICKS", "1000000");
    let run = job.record();
    let found = run.trace.timeline(&[]).numbers([
        "select count(*) from slice where name = 'churn'",
        "select sum(dur) from slice where name = 'churn'",
        "select count(distinct track_id) from slice where name = 'churn'",
        LAUNCH_FLOWS,
        "select count(*) from slice join thread_track on track_id = thread_track.id",
        "select count(*) from slice where dur < 0 or depth > 0",
    ]);
    assert_eq!(
        found,
        [
            200,
            run.said("duration_ns"),
            4,
            200,
            run.trace.calls().len() as i64,
            0
        ]
    );
}

#[test]
fn kernels_that_overlap_on_one_queue_keep_their_durations() {
    let run = opencl_program(Runtime::Pocl, "queues overlapping 1").record();
    let found = run.trace.timeline(&[]).numbers([
        "select sum(dur) from slice where name = 'churn'",
        LAUNCH_FLOWS,
    ]);
    assert_eq!(found, [run.said("duration_ns"), 200]);
}

#[test]
fn transfers_carry_their_sizes() {
    let run = opencl_program(Runtime::Pocl, "transfers rectangles").record();
    let [sizes] = run.trace.timeline(&[]).rows([
        "select int_value from slice join args using (arg_set_id) where key like '%bytes' order by ts",
    ]);
    let kinds = ["host-to-device", "device-to-device", "device-to-host"];
    assert_eq!(sizes, kinds.map(|kind| run.said(kind).to_string()));
}

#[test]
fn processes_keep_their_own_flows() {
    let run = Api::OPENCL.job("processes forks_first").record();
    let found = run.trace.timeline(&[]).numbers([
        LAUNCH_FLOWS,
        "select count(*) from flow",
        "select count(distinct upid) from slice join thread_track on track_id = thread_track.id \
         join thread using (utid)",
    ]);
    assert_eq!(found, [65, 65, 4]);
}

#[test]
fn a_killed_run_shows_the_call_that_never_returned() {
    let run = Api::OPENCL.job("endings dies kill").start().finish();
    let found = run.trace.timeline(&[]).numbers([
        "select count(*) from slice where name = 'bump' and dur >= 0",
        "select tid from slice join thread_track on track_id = thread_track.id join thread using (utid) \
         where slice.name = 'clFinish'",
    ]);
    assert_eq!(found, [run.said("finished"), run.said("waiter")]);
}
