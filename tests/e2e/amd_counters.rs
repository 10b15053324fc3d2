//! `--counters` on the AMD test driver, whose values follow from the waves launched: each adds 1 to
//! event 4, 100 to event 0, and E to any other event E.

use gprec_tests::{Job, Recording, Runtime, Trace, assert_mentions, gprec, opencl_program};
use serde_json::{Value, json};

fn job(case: &str, options: &str) -> Job {
    opencl_program(Runtime::AmdTestDriver, &format!("amd {case}"))
        .env("TEST_KERNEL_TICKS", "1000000")
        .options(&options.split(' ').collect::<Vec<_>>())
}

/// These columns of each row.
#[track_caller]
fn columns(trace: &Trace, keys: &str) -> Value {
    let table: Value = trace.json(&["counters", "--sort", "name"]);
    let cells = |row: &Value| Value::from_iter(keys.split(' ').map(|key| row[key].clone()));
    table["counters"]
        .as_array()
        .unwrap()
        .iter()
        .map(cells)
        .collect()
}

/// Asserts that the program ran and was traced, and that both commands say why it has no counters.
#[track_caller]
fn assert_no_counters(run: &Recording, phrases: &[&str]) {
    assert_mentions(&run.assert_success().stderr, phrases);
    assert!(run.trace.report().kernel("bump").timed > 0);
    run.trace.run(&["counters"]).assert_refusal(2, phrases);
}

#[test]
fn each_kernel_gets_its_own_values_and_the_program_is_unchanged() {
    let list = "--counters SQ_WAVES,14:3:4,14:0:7,VALUInsts";
    for back_end in ["rocm", "pal"] {
        let job = job("one_queue", list).env("TEST_AMD_BACK_END", back_end);
        let run = job.record_unchanged();
        assert_eq!(
            columns(&run.trace, "kernel counter unit launches total mean"),
            json!([
                ["bump", "SQ_WAVES", "waves", 6, 60, 10.0],
                ["bump", "14:3:4", null, 6, 60, 10.0],
                ["bump", "14:0:7", null, 6, 420, 70.0],
                ["bump", "VALUInsts", "per wave", 6, null, 26.0],
                ["drop", "SQ_WAVES", "waves", 6, 6000, 1000.0],
                ["drop", "14:3:4", null, 6, 6000, 1000.0],
                ["drop", "14:0:7", null, 6, 42000, 7000.0],
                ["drop", "VALUInsts", "per wave", 6, null, 26.0],
            ])
        );
        assert_mentions(&run.trace.text(&["counters"]), &["42,000", "serialised"]);
        // The two launches that the driver refuses lack no counters.
        assert!(!run.stderr.contains("no counters"), "{}", run.stderr);
    }
}

#[test]
fn names_follow_the_chip() {
    let means = |chip| {
        let job = job("growing", "--counters default --launches 0:1");
        columns(
            &job.env("TEST_AMD_CHIP", chip).record().trace,
            "counter mean",
        )
    };
    let both = |salu: f64, lds: f64, valu: f64| {
        vec![
            json!(["GRBM_GUI_ACTIVE", 2.0]),
            json!(["GPUBusy", 2.0]),
            json!(["SQ_WAVES", 1.0]),
            json!(["SQ_INSTS_VALU", valu]),
            json!(["SQ_INSTS_SALU", salu]),
            json!(["SQ_INSTS_LDS", lds]),
            json!(["VALUInsts", valu]),
        ]
    };
    assert_eq!(means("gfx1030"), json!(both(60.0, 59.0, 64.0)));
    let l2 = vec![json!(["L2CacheHit", 100.0 * 17.0 / 36.0])];
    assert_eq!(
        means("gfx90a"),
        json!([both(56.0, 60.0, 26.0), l2].concat())
    );
}

#[test]
fn launches_are_chosen_and_the_last_survives_a_sudden_exit() {
    let run = job("growing", "--counters SQ_WAVES --launches 2:3").record();
    let found = columns(&run.trace, "launches total min max");
    assert_eq!(found, json!([[3, 12, 3, 5]]));
}

#[test]
fn kernels_of_other_queues_stay_out_of_the_values() {
    let all = job("two_queues", "--counters SQ_WAVES").record();
    let bump = json!(["bump", 20, 10, 10]);
    let keys = "kernel launches min max";
    assert_eq!(
        columns(&all.trace, keys),
        json!([bump, ["drop", 20, 1000, 1000]])
    );
    let chosen = job("two_queues", "--counters SQ_WAVES --kernels ^b").record();
    assert_eq!(columns(&chosen.trace, keys), json!([bump]));
}

#[test]
fn user_events_hang_nothing_and_falsify_nothing() {
    let totals = |case| {
        let run = job(case, "--counters SQ_WAVES").record();
        (columns(&run.trace, "kernel total"), run.outcome.stderr)
    };
    assert_eq!(totals("gated 0 1").0, json!([["bump", 10], ["drop", 1000]]));
    assert_eq!(totals("gated -1 1").0, json!([["drop", 1000]]));
    let (found, warnings) = totals("gated 0 2");
    assert_eq!(found, json!([["drop", 1000]]));
    assert_mentions(&warnings, &["could not run alone"]);
}

#[test]
fn a_queue_may_be_released_with_its_kernel_in_flight() {
    for back_end in ["rocm", "pal"] {
        let job = job("released", "--counters SQ_WAVES").env("TEST_AMD_BACK_END", back_end);
        let run = job.record_unchanged();
        let totals = columns(&run.trace, "kernel total");
        assert_eq!(totals, json!([["bump", 30], ["drop", 3000]]));
    }
}

#[test]
fn the_users_environment_neither_zeroes_the_values_nor_hangs_the_program() {
    let job = job("gated 0 1", "--counters SQ_WAVES")
        .env("AQLPROFILE_READ_API", "1")
        .env("AMD_DIRECT_DISPATCH", "1");
    let totals = columns(&job.record().trace, "kernel total");
    assert_eq!(totals, json!([["bump", 10], ["drop", 1000]]));
}

#[test]
fn a_program_that_undoes_that_environment_is_told_so() {
    for variable in ["AQLPROFILE_READ_API", "AMD_DIRECT_DISPATCH"] {
        let job = job(&format!("sets {variable} 1"), "--counters SQ_WAVES");
        assert_no_counters(&job.record(), &[variable]);
    }
}

#[test]
fn cycles_are_not_added_up_over_chiplets() {
    // Each node of the topology is a PCI bus and its `num_xcc`. The test driver's bus is 0xc3.
    let record = |list: &str, chiplets: u32, nodes: &[(u32, u32)]| {
        let job = job("growing", &format!("--counters {list} --launches 4:1"));
        let topology = job.path("topology");
        for (index, (bus, count)) in nodes.iter().enumerate() {
            let node = topology.join(format!("nodes/{index}"));
            let properties = format!(
                "simd_count 1216\nlocation_id {}\nnum_xcc {count}\n",
                bus << 8
            );
            std::fs::create_dir_all(&node).unwrap();
            std::fs::write(node.join("properties"), properties).unwrap();
        }
        job.env("HSA_MODEL_TOPOLOGY", topology)
            .env("TEST_AMD_CHIP", "gfx942:sramecc+:xnack-")
            .env("TEST_AMD_CHIPLETS", chiplets.to_string())
            .record()
    };
    let list = "GRBM_COUNT,GRBM_GUI_ACTIVE,GPUBusy,SQ_WAVES";
    for chiplets in [8, 6, 1] {
        let run = record(list, chiplets, &[(0x05, 4), (0xc3, chiplets)]);
        let means = columns(&run.trace, "mean");
        assert_eq!(means, json!([[500.0], [10.0], [2.0], [5.0]]));
    }
    assert_no_counters(&record(list, 8, &[(0xc3, 8), (0xc3, 1)]), &["chiplets"]);
    let names = columns(&record("default", 8, &[]).trace, "counter");
    assert_eq!(
        (&names[0], &names[1]),
        (&json!(["GPUBusy"]), &json!(["SQ_WAVES"]))
    );
}

#[test]
fn a_failure_that_only_the_event_shows_is_reported() {
    // The probe makes the first two Begins. An End after the failed one would abort the program.
    let job = job("growing", "--counters SQ_WAVES").env("TEST_AMD_FAILING_BEGIN", "4");
    let run = job.record();
    assert_eq!(columns(&run.trace, "launches total"), json!([[4, 13]]));
    assert_mentions(&run.stderr, &["a launch has no counters", "-59"]);
}

#[test]
fn a_set_that_fits_no_gpu_is_refused_before_the_program_runs() {
    let nine: Vec<_> = (1..=9).map(|event| format!("14:0:{event}")).collect();
    for (list, phrase) in [
        (
            &*nine.join(","),
            "9 events of block 14 (SQ on gfx9), which counts 8",
        ),
        ("14:0:9999", "names no event"),
        ("14:4", "BLOCK:COUNTER:EVENT"),
        ("500:0:1", "names no block"),
        ("SQ_WAVES,,GPUBusy", "empty entry"),
    ] {
        let outcome = gprec(&["--counters", list, "--", "echo", "ran"]).run();
        outcome.assert_refusal(125, &[phrase]);
    }
    let outcome = gprec(&["--counters", "SQ_WAVES"]).run();
    outcome.assert_refusal(125, &["no program"]);
}

#[test]
fn a_set_that_this_gpu_cannot_count_is_refused_with_the_reason() {
    let pal = ("TEST_AMD_BACK_END", "pal");
    let rocm = ("TEST_AMD_BACK_END", "rocm");
    for (list, (variable, value), phrase) in [
        // The driver would read 0 for the third.
        ("23:0:1,23:0:2,23:0:3", pal, "counts 2 at once"),
        ("130:0:1", pal, "end at 122"),
        ("SQ_WAVES --blocks", rocm, "record one at a time"),
        ("SQ_WAVS", rocm, "SQ_WAVS"),
        ("TCC_HIT_sum", rocm, "has no TCC_HIT_sum"),
        ("SQ_WAVES,0:0:1", rocm, "no such block as that of 0:0:1"),
        ("SQ_WAVES", ("TEST_AMD_HANGING_BEGIN", "1"), "within 5 s"),
        (
            "14:0:1,14:0:2",
            ("TEST_AMD_SQ_REGISTERS", "1"),
            "not all at once",
        ),
        (
            "SQ_WAVES",
            ("TEST_AMD_NO_AQLPROFILE", "1"),
            "hsa-amd-aqlprofile",
        ),
        ("default", ("TEST_AMD_CHIP", "gfx1100"), "rocprofv3 --pmc"),
        ("default", ("TEST_AMD_CHIP", "gfx1201"), "rocprofv3 --pmc"),
        (
            "default",
            ("TEST_AMD_CHIP", "gfx803"),
            "only on gfx9 and gfx10",
        ),
    ] {
        let job = job("growing", &format!("--counters {list}"));
        assert_no_counters(&job.env(variable, value).record(), &[phrase]);
    }
}

#[test]
fn a_trace_without_counters_says_why() {
    let on_a_cpu = job("growing", "--counters SQ_WAVES").on(Runtime::Pocl);
    assert_no_counters(&on_a_cpu.record(), &["needs an AMD GPU"]);
    let none_chosen = job("growing", "--counters SQ_WAVES --kernels gemm");
    assert_no_counters(&none_chosen.record(), &["--kernels"]);
    let not_asked = job("growing", "--quiet").record().trace.run(&["counters"]);
    not_asked.assert_refusal(2, &["gprec --counters default"]);
}

#[test]
fn the_list_names_counters_blocks_and_the_machines_gpus() {
    let list = |runtime| gprec(&["--counters", "list"]).on(runtime).run();
    let with = list(Runtime::AmdTestDriver);
    assert_mentions(
        &with.assert_success().stdout,
        &["has gfx90a", "SQ_WAVES", "41-56"],
    );
    assert_mentions(&list(Runtime::Pocl).stdout, &["no AMD GPU", "SQ_WAVES"]);
}

#[test]
fn perfetto_has_each_value_for_as_long_as_its_kernel() {
    let run = job("growing", "--counters SQ_WAVES").record();
    let at = |time: &str| {
        format!(
            "select cast(c.value as int) from slice s join counter c on c.ts = {time} \
             join counter_track t on t.id = c.track_id \
             where s.name = 'bump' and t.name = 'SQ_WAVES on device 0' order by s.ts"
        )
    };
    let [starts, ends] = (run.trace.timeline(&[])).rows([&at("s.ts"), &at("s.ts + s.dur")]);
    assert_eq!(
        (starts.concat(), ends.concat()),
        ("12345".into(), "00000".into())
    );
}

#[test]
fn the_test_driver_is_as_strict_and_as_silent_as_the_real_one() {
    let on = |back_end| {
        job("misuses", "-q")
            .env("TEST_AMD_BACK_END", back_end)
            .run()
    };
    let values = on("pal").assert_success().each("value");
    assert_eq!(values, [100, 110, 120, 130, 140, 150, 160, 170, 0]);
    let rocm = on("rocm");
    assert_eq!(rocm.said("begin"), -59);
    assert_mentions(&rocm.stderr, &["an End follows no Begin that succeeded"]);
}
