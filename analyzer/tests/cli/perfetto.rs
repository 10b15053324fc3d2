//! The export, as Perfetto's own trace processor reads it.

use gprec_format::Outcome;

use crate::fixture::*;

const TRACE_PROCESSOR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/tools/perfetto-sql");
const ERRORS: &str =
    "select name from stats where severity in ('error', 'data_loss') and value > 0";
pub(crate) const FLOWS: &str = "select a.ts, b.name from flow join slice a on a.id = slice_out \
                     join slice b on b.id = slice_in order by 1, 2";

/// Exports, and returns each query's rows, with `;` between rows and spaces between values.
#[track_caller]
pub(crate) fn query<const N: usize>(
    folder: &Folder,
    arguments: &str,
    queries: [&str; N],
) -> [String; N] {
    folder.text(&format!("export {arguments} --to perfetto -o out"));
    let output = folder
        .command(TRACE_PROCESSOR)
        .arg("out")
        .args(queries)
        .arg(ERRORS)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let rows = |table: &str| {
        Vec::from_iter(table.lines().skip(1))
            .join(";")
            .replace('\t', " ")
    };
    let text = String::from_utf8(output.stdout).unwrap();
    let mut tables: Vec<String> = text.split("\n\n").map(rows).collect();
    assert_eq!(tables.pop().unwrap(), "", "Perfetto met errors");
    tables.try_into().unwrap()
}

#[test]
fn a_queues_track_begins_with_its_device_and_its_stream() {
    let folder = Folder::new();
    let mut trace = folder.record_as("t.gpt", None, 0, |catalog| {
        catalog.devices[0].properties = vec![("ordinal".into(), "3".into())];
        catalog.queues[0].name = Some("stream 7".into());
    });
    let mut on_the_cpu = kernel("b", 0, 10, 10);
    (on_the_cpu.0.device.0, on_the_cpu.0.queue.0) = (1, 1);
    trace.commands([kernel("a", 0, 10, 10), on_the_cpu]);
    trace.finish();
    let names =
        "select track.name from slice join track on track_id = track.id order by slice.name";
    assert_eq!(
        query(&folder, "t.gpt", [names]),
        ["GPU 3, stream 7 (Big GPU);CPU 1, queue 1 (Small CPU)"]
    );
}

#[test]
fn nested_calls_and_overlapping_commands_keep_their_times() {
    let folder = Folder::with(|trace| {
        trace.calls([
            call("inner", 10, 5),
            call("last", 90, 20),
            call("outer", 10, 100),
            call("next", 110, 30),
            call("straddler", 120, 50),
        ]);
        trace.commands([kernel("b", 110, 200, 100), kernel("c", 120, 300, 10)]);
        trace.commands([kernel("a", 90, 250, 100), kernel("twin", 110, 400, 0)]);
    });
    let [slices, flows, arguments, thread] = query(
        &folder,
        "t.gpt",
        [
            "select name, ts, dur, depth from slice where category = 'call' order by ts, depth",
            "select a.name, b.name, b.ts, b.dur from flow join slice a on a.id = slice_out \
             join slice b on b.id = slice_in order by b.ts",
            "select display_value from slice join args using (arg_set_id) \
             where name in ('a', 'last') and key glob 'debug.*' order by name, key",
            "select pid, tid, thread.name from thread join process using (upid) where tid = 4243",
        ],
    );
    assert_eq!(
        slices,
        "outer 10 100 0;inner 10 5 1;last 90 20 1;next 110 30 0;straddler 120 50 0"
    );
    assert_eq!(
        flows,
        "next b 200 100;last a 250 100;straddler c 300 10;next twin 400 0"
    );
    assert_eq!(
        arguments,
        "90;1024x768;0000000000000abc;16x16;90;CL_SUCCESS"
    );
    assert_eq!(thread, "4242 4243 worker");
}

#[test]
fn a_deep_queue_keeps_every_duration_and_flow() {
    const LAUNCHES: u64 = 3000;
    let mut random = fastrand::Rng::with_seed(5);
    let mut total = 0;
    let folder = Folder::with(|trace| {
        for chunk in (0..LAUNCHES / 100).rev() {
            let launches = (0..100).map(|n| (chunk * 100 + n) * 10_000);
            trace.calls(launches.clone().map(|ns| call("launch", ns, 2000)));
            trace.commands(launches.map(|ns| {
                let duration = random.u64(..50_000);
                total += duration;
                kernel("k", ns, ns + random.u64(..9_000_000), duration)
            }));
        }
    });
    let [found] = query(
        &folder,
        "t.gpt",
        [
            "select count(*), sum(b.dur) from flow join slice a on a.id = slice_out \
          join slice b on b.id = slice_in where a.ts = extract_arg(b.arg_set_id, 'debug.correlation')",
        ],
    );
    assert_eq!(found, format!("{LAUNCHES} {total}"));
}

#[test]
fn a_flow_needs_both_of_its_ends() {
    let folder = Folder::with(|trace| {
        trace.calls([
            call("launch", 10, 5),
            call("launch", 110, 5),
            call("launch", 150, 5),
        ]);
        trace.commands([
            kernel("call-too-early", 10, 120, 5),
            kernel("whole", 110, 130, 5),
            kernel("call-not-kept", 140, 160, 5),
            kernel("too-late", 150, 300, 5),
        ]);
    });
    let names = "select name from slice order by ts";
    let [slices, flows] = query(&folder, "t.gpt --start 100ns --end 200ns", [names, FLOWS]);
    assert_eq!(slices, "launch;call-too-early;whole;launch;call-not-kept");
    assert_eq!(flows, "110 whole");
}

#[test]
fn what_never_ended_is_unfinished_once() {
    for written in [false, true] {
        let folder = Folder::with(|trace| {
            trace.calls([call("callback", 3000, 10)]);
            trace.commands(written.then(|| untimed("spin", 1000, Outcome::Unfinished)));
            trace.hang(1, written);
        });
        for arguments in ["t.gpt", "t.gpt --start 2500ns"] {
            let [slices] = query(
                &folder,
                arguments,
                ["select name, ts, dur, depth from slice order by ts"],
            );
            assert_eq!(
                slices,
                "spin 1000 -1 0;clFinish 2000 -1 0;callback 3000 10 1;\
                 still unfinished 5000002000 0 0"
            );
        }
    }
}

#[test]
fn ranks_with_the_same_pid_stay_apart() {
    let folder = Folder::new();
    for rank in 0..2 {
        let mut trace = folder.record(&format!("{rank}.gpt"), Some(rank), u64::from(rank) * 7);
        trace.calls([call("launch", 10, 50)]);
        trace.commands([kernel(&format!("k{rank}"), 10, 100, 5)]);
        trace.finish();
    }
    let calls = "select process.name, slice.dur from slice join thread_track on track_id = thread_track.id \
                 join thread using (utid) join process using (upid) order by ts";
    let [calls, flows] = query(&folder, ".", [calls, FLOWS]);
    assert_eq!(calls, "app, rank 0 50;app, rank 1 (pid 4242) 50");
    assert_eq!(flows, "10 k0;17 k1");
}
