//! Commands with known true times, stamped by clocks with known faults.

use gprec_format::{CommandKind, DeviceId, Operation, QueueId};

use super::*;

struct Truth {
    start_ns: u64,
    sample: Sample,
}

/// Launches and waits for `count` commands of 50 µs, one every `period_ns`.
fn run(count: usize, period_ns: u64, clock: impl Fn(u64) -> u64) -> (Vec<Command>, Vec<Truth>) {
    let mut random = fastrand::Rng::with_seed(4);
    let command = |row: usize| {
        let launch_ns = 1_000_000 + row as u64 * period_ns;
        let queued = launch_ns + random.u64(200..900);
        let start_ns = queued + random.u64(2_000..20_000);
        let end = start_ns + 50_000;
        let ticks = Ticks {
            queued: clock(queued),
            submitted: 0,
            start: clock(start_ns),
            end: clock(end),
        };
        let command = Command {
            operation: 0,
            clock: 0,
            tid: 1,
            outcome: Outcome::NoTimestamps,
            correlation: 0,
            launch_ns,
            start_ns: launch_ns,
            duration_ns: 0,
            bytes: 0,
            ticks,
        };
        let (returned_ns, seen_ns) = (queued + random.u64(200..900), end + random.u64(500..20_000));
        (
            command,
            Truth {
                start_ns,
                sample: Sample {
                    row,
                    returned_ns,
                    seen_ns,
                },
            },
        )
    };
    (0..count).map(command).unzip()
}

/// Places the commands 100 at a time, as if each hundred were a chunk.
fn place(mut clock: DeviceClock, rows: &mut [Command], truths: &[Truth]) -> Vec<(usize, Fault)> {
    let operations = [Operation {
        kind: CommandKind::Kernel,
        name: "kernel".into(),
        kernel_id: None,
        device: DeviceId(0),
        queue: QueueId(0),
        global_size: None,
        local_size: None,
        properties: Vec::new(),
    }];
    let (mut faults, mut order) = (Vec::new(), QueueOrder::default());
    for chunk in truths.chunks(100) {
        chunk.iter().for_each(|truth| clock.add(truth.sample));
        let (mut maps, mut placements) = (Vec::new(), Vec::new());
        faults.extend(clock.place(rows, &mut maps, &mut placements, |_| Some(QueueId(0))));
        order.enforce(&mut placements, rows, &operations, &maps);
    }
    faults.sort_by_key(|&(row, _)| row);
    faults
}

fn assert_placed(rows: &[Command], truths: &[Truth], duration_error_ns: u64) {
    for (row, truth) in rows.iter().zip(truths).filter(|(row, _)| row.is_timed()) {
        assert!(row.start_ns >= row.launch_ns && row.end_ns() <= truth.sample.seen_ns);
        assert!(
            row.start_ns.abs_diff(truth.start_ns) < 1_500,
            "{row:?} {}",
            truth.start_ns
        );
        assert!(
            row.duration_ns.abs_diff(50_000) <= duration_error_ns,
            "{row:?}"
        );
    }
}

#[test]
fn offset_drift_and_wrap_leave_every_start_within_the_length_of_its_call() {
    for base in [
        7,
        (1 << 32) - 3_000_000,
        (1 << 36) - 1_030_000,
        1_800_000_000_000_000_000,
    ] {
        for drift in [0.0, 30e-6, -500e-6, 0.005] {
            for bits in [32, 36, 64] {
                let clock =
                    |ns: u64| (base + (ns as f64 * (1.0 + drift)) as u64) & (!0 >> (64 - bits));
                let (mut rows, truths) = run(1000, 20_000_000, clock);
                assert_eq!(place(DeviceClock::new(1.0, None), &mut rows, &truths), []);
                assert!(rows.iter().all(Command::is_timed));
                assert_placed(&rows, &truths, (50_000.0 * f64::abs(drift)) as u64 + 1);
            }
        }
    }
}

#[test]
fn slow_ticks_that_wrap_at_a_stated_width_become_nanoseconds() {
    let (mut rows, truths) = run(1000, 1_000_000, |ns| (5 + ns / 80) % (1 << 22));
    assert_eq!(
        place(DeviceClock::new(80.0, Some(22)), &mut rows, &truths),
        []
    );
    assert_placed(&rows, &truths, 80);
}

#[test]
fn a_command_may_start_or_end_on_the_very_tick_of_a_wrap() {
    let (plain, _) = run(100, 1_000_000, |ns| ns / 80);
    let Ticks { start, end, .. } = plain[50].ticks;
    for zero in [start, start - 1, end, end - 1, end - 3] {
        let (mut rows, truths) = run(100, 1_000_000, |ns| {
            (ns / 80).wrapping_sub(zero) as u32 as u64
        });
        rows.iter_mut().for_each(|row| row.ticks.queued = 0);
        assert_eq!(
            place(DeviceClock::new(80.0, Some(32)), &mut rows, &truths),
            []
        );
        assert!(rows[50].duration_ns.abs_diff(50_000) <= 80);
    }
}

/// Places commands on a clock that wraps every 343.6 s. Each has its launch, start and end in ms.
fn on_a_narrow_clock(commands: &[[u64; 3]]) -> (Vec<Command>, Vec<(usize, Fault)>) {
    let (mut rows, mut truths) = run(commands.len(), 0, |ns| ns);
    for ((row, truth), times) in rows.iter_mut().zip(&mut truths).zip(commands) {
        let [launch_ns, start_ns, end_ns] = times.map(|ms| ms * 1_000_000);
        let [start, end] = [start_ns, end_ns].map(|ns| (12_345 + ns / 80) % (1 << 32));
        (row.launch_ns, row.ticks.queued) = (launch_ns, 0);
        (row.ticks.start, row.ticks.end) = (start, end);
        (truth.sample.returned_ns, truth.sample.seen_ns) = (launch_ns, end_ns + 30_000_000);
    }
    let faults = place(DeviceClock::new(80.0, Some(32)), &mut rows, &truths);
    (rows, faults)
}

#[test]
fn a_command_may_run_or_wait_for_many_turns_of_the_clock() {
    // These are launched at once, and each starts as the one before it ends.
    let queued = |lengths: &[u64]| {
        let mut now = 11;
        let command = |length: &u64| {
            now += length;
            [10, now - length, now]
        };
        Vec::from_iter(lengths.iter().map(command))
    };
    let cases = [
        queued(&[400_000]),
        queued(&[343_598, 5, 1_000_000, 343_000, 7, 86_400_000, 2]),
        queued(&[200_000; 9]),
        queued(&[100; 9_000]),
        // Later launches pass a long kernel on another queue, up to the start that it seems to have.
        vec![[20, 21, 343_600], [30, 343_600, 343_610], [10, 11, 400_000]],
    ];
    for commands in cases {
        let (rows, faults) = on_a_narrow_clock(&commands);
        assert_eq!(faults, []);
        for (row, [_, start, end]) in rows.iter().zip(commands) {
            assert!(
                (row.duration_ns / 1_000_000).abs_diff(end - start) <= 1,
                "{row:?}"
            );
            assert!((row.start_ns / 1_000_000).abs_diff(start) <= 30, "{row:?}");
        }
    }
}

#[test]
fn a_command_whose_turns_nothing_shows_is_left_untimed() {
    // The first waits for the host, and could as well have begun at 56 s.
    let (rows, faults) = on_a_narrow_clock(&[[10, 400_000, 400_005], [11, 400_005, 400_012]]);
    assert_eq!(faults, [(0, Fault::Ambiguous)]);
    assert_eq!(rows[1].duration_ns, 7_000_000);
}

/// Places OpenCL's commands, as above, and returns each one's duration in ms if it has one.
fn on_opencl(
    clock: DeviceClock,
    stamp: impl Fn(u64) -> u64,
    commands: &[[u64; 3]],
) -> Vec<Option<u64>> {
    let (mut rows, mut truths) = run(commands.len(), 0, |ns| ns);
    for ((row, truth), times) in rows.iter_mut().zip(&mut truths).zip(commands) {
        let [launch_ns, start_ns, end_ns] = times.map(|ms| ms * 1_000_000);
        row.launch_ns = launch_ns;
        [row.ticks.queued, row.ticks.start, row.ticks.end] =
            [launch_ns + 500, start_ns, end_ns].map(&stamp);
        (truth.sample.returned_ns, truth.sample.seen_ns) = (launch_ns + 900, end_ns + 30_000_000);
    }
    place(clock, &mut rows, &truths);
    // A command that waited behind an untimed one has only the host's bounds on its start.
    let mut has_untimed = false;
    let duration = |(row, &[_, start, _]): (&Command, &[u64; 3])| {
        has_untimed |= !row.is_timed();
        let is_placed = (row.start_ns / 1_000_000).abs_diff(start) <= 30;
        assert!(is_placed || has_untimed, "{row:?} {commands:?}");
        (row.is_timed()).then(|| (row.duration_ns + 500_000) / 1_000_000)
    };
    rows.iter().zip(commands).map(duration).collect()
}

#[test]
fn turns_are_found_where_no_width_is_stated() {
    let mut random = fastrand::Rng::with_seed(6);
    for bits in [32, 36, 64, 40, 33, 34, 35, 37, 38, 39] {
        for _ in 0..1000 {
            let base = random.u64(1..1 << bits.min(40));
            let stamp = |ns| (base + ns) & (!0 >> (64 - bits));
            // These are launched at once, and each starts as the one before it ends.
            let (mut now, longest) = (11, (3 << bits.min(40)) / 1_000_000);
            let commands = Vec::from_iter((0..random.usize(1..5)).map(|_| {
                let length = [5, random.u64(1..longest)][random.usize(..2)];
                now += length;
                [10, now - length, now]
            }));
            let found = on_opencl(DeviceClock::new(1.0, None), stamp, &commands);
            for (found, [_, start, end]) in found.into_iter().zip(&commands) {
                // At a width that no device is known to have, a command may be left untimed.
                if found.is_some() || [32, 36, 64].contains(&bits) {
                    assert_eq!(found, Some(end - start), "{bits} {base} {commands:?}");
                }
            }
        }
    }
}

#[test]
fn a_wait_behind_an_untimed_command_is_not_taken_for_a_turn() {
    let stamp = |ns: u64| (339_058_961_042 + ns) % (1 << 40);
    let commands = [[10, 11, 790_387], [10, 790_387, 790_392]];
    let found = on_opencl(DeviceClock::new(1.0, None), stamp, &commands);
    assert_eq!(found, [None, Some(5)]);
}

#[test]
fn a_wait_for_the_host_is_not_taken_for_a_turn() {
    let gated = [[10, 6_000, 6_005]];
    let on = |bits: u32| {
        let stamp = |ns| (1_000 + ns) & (!0 >> (64 - bits));
        on_opencl(DeviceClock::new(1.0, None), stamp, &gated)[0]
    };
    assert_eq!([32, 36, 64].map(on), [None, Some(5), Some(5)]);
}

#[test]
fn a_period_that_cannot_be_guessed_leaves_a_longer_command_untimed() {
    let commands = [[10, 11, 100_000], [200_000, 200_001, 600_000]];
    // It counts 32 bits of 83.333 ns, and shows that.
    let stamp = |ns: u64| (250_000_000_000 + ns) % 357_912_500_000;
    let found = on_opencl(DeviceClock::new(1.0, None), stamp, &commands);
    assert_eq!(found, [Some(99_989), None]);

    // Intel's driver hides that, except in the end of a long command.
    let mut clock = DeviceClock::new(1.0, None);
    clock.resolution.hidden_period_ns = Some(INTEL_PERIOD_NS);
    let stamp = |ns: u64| (1 << 50) + ns - u64::from(ns == 600_000_000_000) * 357_912_500_000;
    assert_eq!(on_opencl(clock, stamp, &commands), [Some(99_989), None]);
}

#[test]
fn a_clock_that_steps_loses_no_command() {
    let (mut rows, truths) = run(300, 1_000_000, |ns| {
        (1 << 50) + ns + ns / 150_500_000 * 777_000_000
    });
    assert_eq!(place(DeviceClock::new(1.0, None), &mut rows, &truths), []);
    assert_placed(&rows, &truths, 0);
}

#[test]
fn nonsense_is_left_untimed_and_moves_no_other_command() {
    let (mut rows, truths) = run(300, 1_000_000, |ns| (1 << 50) + ns);
    let shift = |ticks: &mut Ticks, by: u64| {
        [&mut ticks.queued, &mut ticks.start, &mut ticks.end]
            .into_iter()
            .for_each(|tick| *tick += by);
    };
    shift(&mut rows[0].ticks, 1 << 60);
    rows[10].ticks = Ticks::default();
    rows[20].ticks = Ticks {
        queued: 0,
        submitted: 1,
        start: 2,
        end: 3,
    };
    rows[30].ticks.end = rows[30].ticks.start - 1;
    rows[40].ticks.end = u64::MAX;
    shift(&mut rows[50].ticks, 5_000_000_000);
    shift(&mut rows[199].ticks, 1 << 55);
    let expected = [
        (0, Fault::Absurd),
        (10, Fault::Zero),
        (20, Fault::Zero),
        (30, Fault::Reversed),
        (40, Fault::Absurd),
        (50, Fault::Absurd),
        (199, Fault::Absurd),
    ];
    assert_eq!(
        place(DeviceClock::new(1.0, None), &mut rows, &truths),
        expected
    );
    assert_eq!(
        rows.iter().filter(|row| row.is_timed()).count(),
        300 - expected.len()
    );
    assert_placed(&rows, &truths, 0);
}

#[test]
fn whatever_the_timestamps_a_timed_command_lies_between_its_launch_and_its_wait() {
    let mut random = fastrand::Rng::with_seed(5);
    let (mut rows, truths) = run(5000, 100_000, |ns| ns);
    for Command { ticks, .. } in &mut rows {
        for tick in [&mut ticks.queued, &mut ticks.start, &mut ticks.end] {
            if random.u8(..4) == 0 {
                *tick = tick.wrapping_add((random.i64(..) >> random.u32(..64)) as u64);
            }
        }
    }
    let faults = place(DeviceClock::new(1.0, None), &mut rows, &truths);
    assert!((1..4000).contains(&faults.len()));
    for (row, truth) in rows.iter().zip(&truths) {
        assert!(row.start_ns >= row.launch_ns && row.end_ns() <= truth.sample.seen_ns);
    }
}
