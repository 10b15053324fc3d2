//! The report's figures.

use gprec_format::CommandKind::{Batch, DeviceToHost, HostToDevice, Marker};
use gprec_format::{DeviceId, MAX_ROWS, MAX_TIME_NS};
use serde_json::json;

use crate::fixture::*;

fn mixed() -> Folder {
    Folder::with(|trace| {
        let mut failed = call("clFinish", 900, 30);
        failed.0.failed = true;
        trace.calls([call("clFinish", 0, 10), call("clFlush", 20, 5), failed]);
        trace.commands([
            kernel("long", 0, 100, 300),
            kernel("short", 1, 200, 10),
            kernel("short", 2, 395, 20),
            other(HostToDevice, 4000, 500, 100),
            other(HostToDevice, 0, 600, 50),
            other(DeviceToHost, 0, 700, 10),
            other(Marker, 0, 0, 1000),
            other(Batch, 0, 800, 25),
        ]);
        trace.status.time_ns = 2000;
    })
}

#[test]
fn every_table_has_the_figures_that_arithmetic_gives() {
    let report = mixed().json("report t.gpt");
    assert_eq!(
        (&report["schema"], &report["wall_ns"]),
        (&json!(1), &json!(2000))
    );
    assert_eq!(
        select(
            &report["devices"],
            "id name api type kernel_ns busy_ns span_ns"
        ),
        json!([
            [0, "Big GPU", "opencl", "gpu", 330, 315 + 150 + 10 + 25, 725],
            [1, "Small CPU", "opencl", "cpu", 0, 0, 0]
        ])
    );
    assert_eq!(
        select(
            &report["kernels"],
            "name kernel_id calls timed total_ns mean_ns min_ns p50_ns p99_ns max_ns"
        ),
        json!([
            [
                "long",
                "0000000000000abc",
                1,
                1,
                300,
                300,
                300,
                300,
                300,
                300
            ],
            ["short", "0000000000000abc", 2, 2, 30, 15, 10, 10, 20, 20]
        ])
    );
    assert_eq!(
        select(&report["api"], "name backend calls errors total_ns"),
        json!([["clFinish", "gpu", 2, 1, 40], ["clFlush", "gpu", 1, 0, 5]])
    );
    assert_eq!(
        select(
            &report["transfers"],
            "kind device calls bytes total_ns bytes_per_second"
        ),
        json!([
            ["host-to-device", 0, 2, 4000, 150, 4e10],
            ["device-to-host", 0, 1, null, 10, null]
        ])
    );
    assert_eq!(
        select(&report["batches"], "calls total_ns"),
        json!([[1, 25]])
    );
    assert_eq!(
        select(&report["findings"], "id"),
        json!([["failing-calls"]])
    );
}

#[test]
fn options_choose_and_order_the_rows() {
    let folder = mixed();
    let names = |options| {
        select(
            &folder.json(&format!("report t.gpt {options}"))["kernels"],
            "name",
        )
    };
    assert_eq!(names("--top 1"), json!([["long"]]));
    assert_eq!(names("--sort calls"), json!([["short"], ["long"]]));
    assert_eq!(names("--kernels ^sh"), json!([["short"]]));
    assert_says(&folder.text("report t.gpt --top 1"), &["and 1 more"]);
}

#[test]
fn a_window_counts_what_starts_in_it_and_cuts_busy_time() {
    let report = mixed().json("report t.gpt --start 200ns --end 400ns");
    assert_eq!(
        select(&report["kernels"], "name calls"),
        json!([["short", 2]])
    );
    assert_eq!(report["devices"][0]["busy_ns"], 200);
    assert_eq!(report["api"], json!([]));
}

#[test]
fn csv_is_one_rectangle_with_every_table() {
    let text = mixed().text("report t.gpt --format csv");
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let total = reader
        .headers()
        .unwrap()
        .iter()
        .position(|key| key == "total_ns");
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    let totals: Vec<_> = rows
        .iter()
        .map(|row| format!("{} {}", &row[0], &row[total.unwrap()]))
        .collect();
    assert_eq!(
        totals.join(","),
        "devices ,devices ,kernels 300,kernels 30,api 40,api 5,transfers 150,transfers 10,\
         batches 25,findings "
    );
}

#[test]
fn busy_time_is_the_union_however_the_chunks_overlap() {
    const LENGTH: usize = 200_000;
    for seed in 0..10 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut busy = vec![[false; 2]; LENGTH];
        let folder = Folder::with(|trace| {
            for _ in 0..60 {
                let base = random.u64(..150_000);
                let commands = (0..random.u32(..50)).map(|_| {
                    let launch = base + random.u64(..5000);
                    let (start, duration) = (launch + random.u64(..20_000), random.u64(..400));
                    let (mut command, device) =
                        (kernel("k", launch, start, duration), random.u32(..2));
                    command.0.device = DeviceId(device);
                    (start..start + duration)
                        .for_each(|ns| busy[ns as usize][device as usize] = true);
                    command
                });
                trace.commands(commands);
            }
        });
        let expected = [0, 1].map(|device| [busy.iter().filter(|ns| ns[device]).count()]);
        assert_eq!(
            select(&folder.json("report t.gpt")["devices"], "busy_ns"),
            json!(expected)
        );
    }
}

#[test]
fn quantiles_are_within_one_percent() {
    let folder = Folder::with(|trace| {
        for chunk in 0..10 {
            trace.commands((1..=1000).map(|n| kernel("k", 0, 0, (n * 10 - chunk) * 777)));
        }
    });
    let row = &folder.json("report t.gpt")["kernels"][0];
    for (key, exact) in [("p50_ns", 5000.0 * 777.0), ("p99_ns", 9900.0 * 777.0)] {
        assert!(
            (row[key].as_f64().unwrap() / exact - 1.0).abs() < 0.01,
            "{row}"
        );
    }
    assert_eq!([&row["min_ns"], &row["max_ns"]], [777, 7_770_000]);
}

#[test]
fn calls_count_alike_in_large_chunks_and_small_ones() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut calls = vec![call("same", 0, 77); 2 * MAX_ROWS];
    calls.extend((0..MAX_ROWS as u64).map(|start| {
        let name = format!("f{}", random.u32(..40));
        let mut call = call(&name, start, random.u64(..20_000) >> random.u32(..10));
        call.0.failed = random.bool();
        call
    }));
    let [large, small] = [MAX_ROWS, 1000].map(|rows| {
        let folder = Folder::with(|trace| {
            (calls.chunks(rows)).for_each(|chunk| trace.calls(chunk.iter().cloned()));
        });
        folder.json("report t.gpt")
    });
    assert_eq!(large["api"], small["api"]);
    assert_eq!(large["findings"], small["findings"]);
    assert_eq!(large["api"].as_array().unwrap().len(), 41);
    for row in large["api"].as_array().unwrap() {
        let own = || {
            calls
                .iter()
                .filter(|(function, _)| row["name"] == function.name)
        };
        let durations = || own().map(|(_, call)| call.duration_ns);
        assert_eq!(
            select(&json!([row]), "calls errors total_ns min_ns max_ns")[0],
            json!([
                own().count(),
                own().filter(|(function, _)| function.failed).count(),
                durations().sum::<u64>(),
                durations().min(),
                durations().max()
            ])
        );
    }
}

#[test]
fn sums_pass_64_bits() {
    let folder = Folder::with(|trace| {
        trace.commands((0..8).map(|_| other(HostToDevice, u64::MAX, 0, MAX_TIME_NS)));
    });
    let (bytes, total) = (u128::from(u64::MAX) * 8, u128::from(MAX_TIME_NS) * 8);
    assert_says(
        &folder.text("report t.gpt --format json"),
        &[
            &format!("\"bytes\": {bytes},"),
            &format!("\"total_ns\": {total},"),
        ],
    );
    assert_says(&folder.text("report t.gpt"), &["100.0%"]);
}

#[test]
fn a_folder_of_ranks_shares_one_time_base() {
    let folder = Folder::new();
    for rank in [0, 2, 10] {
        let mut trace = folder.record(&format!("t.{rank}.gpt"), Some(rank), u64::from(rank) * 1000);
        trace.calls([call("clFinish", 5, 10)]);
        trace.commands([kernel("k", 5, 10, 100)]);
        trace.finish();
    }
    let report = folder.json("report . t.0.gpt");
    assert_eq!(report["wall_ns"], 10_110);
    assert_eq!(select(&report["api"], "calls total_ns"), json!([[3, 30]]));
    assert_eq!(
        select(&report["kernels"], "device calls"),
        json!([[0, 1], [2, 1], [4, 1]])
    );
    assert_eq!(report["devices"][4]["rank"], 10);

    let middle = folder.json("report . --start 1us --end 3us");
    assert_eq!(select(&middle["kernels"], "device"), json!([[2]]));
    assert_eq!(
        select(&folder.json("log .")["calls"], "rank start_ns"),
        json!([[0, 5], [2, 2005], [10, 10_005]])
    );
}
