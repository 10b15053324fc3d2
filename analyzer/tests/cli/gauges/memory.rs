use std::collections::BTreeMap;

use gprec_format::tables::{MemoryChange, MemoryEvent, Stack};
use serde_json::{Value, json};

use super::{MS, finding, write_steps};
use crate::fixture::{Folder, Recording, assert_says, select};
use crate::stacks::{stack_frame, write_rows};

const MB: u64 = 1_000_000;

/// Stack N is at line N of `app.c`. The last two go on into a helper, and the one before them into
/// PyTorch's allocator.
const POOLED: u32 = 10;
const HELPED: [u32; 2] = [11, 12];

#[derive(Default)]
struct Events(Vec<MemoryEvent>);

impl Events {
    fn add(&mut self, event: MemoryChange, time_ns: u64, address: u64, bytes: u64, stack: u32) {
        self.0.push(MemoryEvent {
            time_ns,
            event,
            device: Some(0),
            kind: "buffer".into(),
            address: (event != MemoryChange::Fail).then_some(address),
            bytes: Some(bytes),
            stack: Some(stack),
            earlier_ns: None,
            allocated_bytes: None,
            reserved_bytes: None,
        });
    }

    fn allocate(&mut self, time_ns: u64, address: u64, bytes: u64, stack: u32) {
        self.add(MemoryChange::Allocate, time_ns, address, bytes, stack);
    }

    fn free(&mut self, time_ns: u64, address: u64) {
        self.add(MemoryChange::Free, time_ns, address, 0, 9);
    }

    fn write(&mut self, trace: &mut Recording) {
        let frames = (0..10).map(|line| format!("main@app.c:{line}"));
        let frames = frames
            .chain(["c10::cuda::CUDACachingAllocator::malloc@", "make@app.c:50"].map(Into::into));
        let frames = (0..)
            .zip(frames)
            .map(|(frame, text)| stack_frame(frame, &text));
        let stacks = (0..10).map(|frame| (None, frame));
        let stacks = stacks.chain([(Some(1), 10), (Some(1), 11), (Some(2), 11)]);
        let stacks = (0..).zip(stacks).map(|(stack, (parent, frame))| Stack {
            stack,
            parent,
            frame,
            forward: None,
            cut: None,
        });
        self.0.sort_by_key(|event| event.time_ns);
        write_rows(trace, &self.0, 7);
        write_rows(trace, &Vec::from_iter(frames), 100);
        write_rows(trace, &Vec::from_iter(stacks), 100);
    }
}

fn holders(memory: &Value, at: &str) -> BTreeMap<u64, u64> {
    let rows = memory["holders"].as_array().unwrap().iter();
    let pair = |row: &Value| {
        (
            row["line"].as_u64().unwrap(),
            row["bytes"].as_u64().unwrap(),
        )
    };
    rows.filter(|row| row["at"] == at).map(pair).collect()
}

#[test]
fn the_peak_and_its_holders_are_those_of_a_plain_replay_in_any_window() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut events, mut live) = (Events::default(), BTreeMap::<u64, (u64, u32)>::new());
        // What each line holds after each millisecond.
        let mut history = Vec::new();
        for time_ns in (0..200).map(|ms| ms * MS) {
            let address = random.u64(..20);
            match live.remove(&address) {
                Some(_) => events.free(time_ns, address),
                None => {
                    let (bytes, stack) = (random.u64(1..1000), random.u32(..9));
                    events.allocate(time_ns, address, bytes, stack);
                    live.insert(address, (bytes, stack));
                }
            }
            let mut held = BTreeMap::<u64, u64>::new();
            live.values()
                .for_each(|&(bytes, line)| *held.entry(line.into()).or_default() += bytes);
            history.push(held);
        }
        let folder = Folder::with(|trace| events.write(trace));
        let (first, end) = (random.usize(..100), random.usize(101..200));
        let memory = folder.json(&format!("memory t.gpt --start {first}500us --end {end}ms"));
        let total = |held: &BTreeMap<u64, u64>| held.values().sum::<u64>();
        let peak = history[first..end]
            .iter()
            .rev()
            .max_by_key(|held| total(held))
            .unwrap();
        let expected = json!([[total(peak), total(&history[end - 1])]]);
        assert_eq!(
            select(&memory["memory"], "peak_bytes end_bytes"),
            expected,
            "seed {seed}"
        );
        assert_eq!(&holders(&memory, "peak"), peak, "seed {seed}");
    }
}

#[test]
fn a_restated_allocation_counts_once_and_stands_in_for_a_lost_one() {
    let mut events = Events::default();
    events.allocate(MS, 1, 5 * MB, 1);
    for (address, bytes, stack) in [(1, 5 * MB, 1), (2, 7 * MB, 2)] {
        events.allocate(9 * MS, address, bytes, stack);
        events.0.last_mut().unwrap().earlier_ns = Some(8 * MS);
    }
    events.free(10 * MS, 77);
    let memory = Folder::with(|trace| events.write(trace)).json("memory t.gpt");
    assert_eq!(holders(&memory, "peak"), [(1, 5 * MB), (2, 7 * MB)].into());
    assert_eq!(
        select(&memory["memory"], "allocations end_bytes"),
        json!([[2, 12 * MB]])
    );
}

#[test]
fn allocations_through_one_helper_are_told_apart_by_their_callers() {
    let mut events = Events::default();
    events.allocate(MS, 1, 5 * MB, HELPED[0]);
    events.allocate(MS, 2, 3 * MB, HELPED[1]);
    let text = Folder::with(|trace| events.write(trace)).text("memory t.gpt");
    let rows = [
        "make (app.c:50) main (app.c:1) 5.00 MB",
        "make (app.c:50) main (app.c:2) 3.00 MB",
    ];
    assert_says(&text, &rows);
}

/// Forty steps. Line 1 has the weights, and line 2 a large block that lives across the edge of most
/// steps. `more` adds to each step.
fn job(more: impl Fn(&mut Events, u64, u64)) -> Folder {
    Folder::with(|trace| {
        let mut events = Events::default();
        events.allocate(MS, 1, 100 * MB, 1);
        for (step, start_ns) in (0..).zip(write_steps(trace, &[(10 * MS, 9 * MS); 40])) {
            if step > 12 || step % 2 == 0 {
                events.allocate(start_ns + 8 * MS, 2, 500 * MB, 2);
                events.free(start_ns + 12 * MS, 2);
            }
            more(&mut events, step, start_ns);
        }
        events.write(trace);
    })
}

#[test]
fn only_what_steps_keep_is_growth() {
    let leaking = job(|events, step, start_ns| events.allocate(start_ns + MS, 100 + step, MB, 3));
    let memory = leaking.json("memory t.gpt");
    assert_eq!(memory["memory"][0]["growth_bytes_per_step"], MB);
    assert_eq!(Vec::from_iter(holders(&memory, "growth").into_keys()), [3]);
    assert_says(
        &leaking.text("report t.gpt"),
        &["Memory grows from step to step"],
    );

    let late = job(|events, step, start_ns| {
        (step >= 22).then(|| events.allocate(start_ns + MS, 100 + step, MB, 3));
    });
    assert_eq!(
        late.json("memory t.gpt")["memory"][0]["growth_bytes_per_step"],
        MB
    );

    // Freeing the weights ends no leak, but freeing what the steps have kept does.
    let freeing = |freed: std::ops::Range<u64>| {
        let folder = job(|events, step, start_ns| {
            events.allocate(start_ns + MS, 100 + step, MB, 3);
            let freed = freed.clone().filter(|_| step == 30);
            freed.for_each(|address| events.free(start_ns + 2 * MS, address));
        });
        folder.json("memory t.gpt")["memory"][0]["growth_bytes_per_step"].take()
    };
    assert_eq!([freeing(1..2), freeing(100..130)], [MB, 0]);

    // A cache that fills and then stays, and a block that is made once, are no leaks.
    for kept in [0..15, 0..28, 20..21] {
        let settled = job(|events, step, start_ns| {
            kept.contains(&step)
                .then(|| events.allocate(start_ns + MS, 100 + step, MB, 3));
        });
        assert_eq!(
            settled.json("memory t.gpt")["memory"][0]["growth_bytes_per_step"],
            0
        );
    }
}

#[test]
fn growth_is_a_finding_only_if_it_will_fill_the_device() {
    let is_found = |capacity: u64| {
        let folder = Folder::new();
        let mut trace = folder.record_as("t.gpt", None, 0, |catalog| {
            (catalog.devices[0].properties).push(("memory_bytes".into(), capacity.to_string()));
        });
        let mut events = Events::default();
        for (step, start_ns) in (0..).zip(write_steps(&mut trace, &[(10 * MS, 9 * MS); 40])) {
            events.allocate(start_ns + MS, 100 + step, MB, 3);
        }
        events.write(&mut trace);
        trace.finish();
        finding(&folder, "t.gpt", "memory-growth").is_some()
    };
    assert_eq!(
        [8_000, 80_000].map(|room| is_found(room * MB)),
        [true, false]
    );
}

#[test]
fn a_failure_is_a_finding_only_if_it_ends_the_work() {
    let failing = |failed: u64, is_retried: bool| {
        job(move |events, step, start_ns| {
            if step == failed {
                events.add(MemoryChange::Fail, start_ns + 5 * MS, 0, 900 * MB, 4);
                is_retried.then(|| events.allocate(start_ns + 6 * MS, 9, 900 * MB, 4));
            }
        })
    };
    let folder = failing(39, false);
    let found = finding(&folder, "t.gpt", "out-of-memory").unwrap();
    assert_eq!(select(&found["lines"], "file line"), json!([["app.c", 4]]));
    let phrases = [
        "a request for 900 MB failed at main (app.c:4)",
        "100 MB at main (app.c:1)",
    ];
    assert_says(found["evidence"].as_str().unwrap(), &phrases);
    // The peak was earlier, and had another holder too.
    let memory = folder.json("memory t.gpt");
    assert_eq!(holders(&memory, "failure"), [(1, 100 * MB)].into());
    assert_eq!(
        holders(&memory, "peak"),
        [(1, 100 * MB), (2, 500 * MB)].into()
    );

    assert_eq!(finding(&failing(39, true), "t.gpt", "out-of-memory"), None);
    assert_eq!(finding(&failing(3, false), "t.gpt", "out-of-memory"), None);
}

#[test]
fn a_framework_s_pool_is_named() {
    let text = |stack| {
        let mut events = Events::default();
        events.allocate(MS, 1, MB, stack);
        Folder::with(|trace| events.write(trace)).text("memory t.gpt")
    };
    assert_says(
        &text(POOLED),
        &[
            "PyTorch normally allocates from a pool",
            "profile_memory=True",
        ],
    );
    assert!(!text(1).contains("PyTorch"));
}

#[test]
fn each_rank_has_its_own_device_and_peak() {
    let folder = Folder::new();
    for rank in 0..2 {
        let mut trace = folder.record(&format!("{rank}.gpt"), Some(rank), 0);
        let mut events = Events::default();
        events.allocate(MS, 1, (u64::from(rank) + 1) * MB, 1);
        events.write(&mut trace);
        trace.finish();
    }
    let keys = "device rank peak_bytes peak_allocated_bytes";
    let memory = select(&folder.json("report .")["memory"], keys);
    assert_eq!(memory, json!([[0, 0, MB, null], [2, 1, 2 * MB, null]]));
}

#[test]
fn a_trace_without_memory_says_how_to_get_it() {
    let folder = Folder::with(|_| {});
    assert_says(
        &folder.text("memory t.gpt"),
        &["no trace has device memory"],
    );
    assert_eq!(folder.json("report t.gpt")["memory"], json!([]));
}

#[test]
fn an_imported_profile_has_its_tensors_and_its_error_but_not_the_host_s_memory() {
    let event = |name: &str, us: u32, device_type: u32, [address, bytes, allocated]: [i64; 3]| {
        json!({"ph": "i", "cat": "cpu_instant_event", "name": name, "pid": 1, "tid": 1, "ts": us,
               "args": {"Device Type": device_type, "Device Id": 0, "Addr": address, "Bytes": bytes,
                        "Total Allocated": allocated, "Total Reserved": 4000}})
    };
    let operator = json!({"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 1, "tid": 1, "ts": 10, "dur": 90});
    let events = [
        event("[OutOfMemory]", 50, 1, [0, 9000, 1700]),
        event("[memory]", 20, 1, [64, -300, 1000]),
        event("[memory]", 30, 0, [8, 50_000, 50_000]),
        event("[memory]", 40, 1, [64, 700, 1700]),
        operator,
    ];
    let folder = Folder::new();
    std::fs::write(
        folder.path("t.json"),
        json!({"traceEvents": events}).to_string(),
    )
    .unwrap();
    let memory = folder.json("memory t.json");
    let keys = "peak_bytes peak_allocated_bytes allocations frees failures";
    assert_eq!(
        select(&memory["memory"], keys),
        json!([[4000, 1700, 1, 1, 1]])
    );
    let held = json!([["peak", "aten::mm", 700], ["failure", "aten::mm", 700]]);
    assert_eq!(select(&memory["holders"], "at operator bytes"), held);
    let phrases = [
        "request for 9.00 kB failed",
        "1.00 kB of it was allocated before the profile",
    ];
    assert_says(&folder.text("memory t.json"), &phrases);
}

#[cfg(feature = "frames")]
#[test]
fn a_window_of_the_table_has_what_was_held_in_it() {
    let mut events = Events::default();
    for (address, from_ms, until_ms) in [(1, 1, 2), (2, 1, 9), (3, 5, 6), (4, 8, 9)] {
        events.allocate(from_ms * MS, address, address, address as u32);
        events.free(until_ms * MS, address);
    }
    events.add(MemoryChange::Fail, 3 * MS, 0, 50, 5);
    events.add(MemoryChange::Fail, 5 * MS, 0, 60, 6);
    let folder = Folder::with(|trace| events.write(trace));
    folder.text("export t.gpt --to csv --tables allocations --start 4ms --end 7ms -o out");
    let mut reader = csv::Reader::from_path(folder.path("out/allocations.csv")).unwrap();
    let rows = reader
        .deserialize()
        .map(|row: csv::Result<BTreeMap<String, String>>| {
            let row = row.unwrap();
            ["bytes", "line", "freed_ns", "failed"]
                .map(|key| &*row[key])
                .join(" ")
        });
    assert_eq!(
        Vec::from_iter(rows),
        ["60 6  true", "3 3 6000000 false", "2 2 9000000 false"]
    );
}
