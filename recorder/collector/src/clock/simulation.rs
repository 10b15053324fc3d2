//! A seeded property test. It simulates programs on each API, with queues that fill and drain and
//! clocks that drift and wrap, and compares the chunks that come out with the true times.

use std::collections::VecDeque;

use fastrand::Rng;
use gprec_format::{CallsKept, Command, Commands, Kind, ProcessId, Run, Trace, Writer};
use gprec_ring::{
    Activity, Api, Call, Clock, ClockReading, Completion, DeviceInfo, DeviceType, Ending, Launch,
    Origin, Resources, Work, WorkKind, monotonic_ns,
};

use crate::commands::CommandLog;
use crate::sink::Sink;
use crate::vocabulary::Vocabulary;
use crate::{Timebase, Windows};

/// What a driver gives besides each command's start and end.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Driver {
    OpenCl,
    /// Its "queued" stamp is the same as the start.
    OpenClQueuedLate,
    LevelZero,
    LevelZeroWithoutReadings,
    /// Its readings are this many nanoseconds off.
    LevelZeroMisread(i64),
    Cuda,
}

#[derive(Clone, Copy, Debug)]
struct Device {
    driver: Driver,
    tick_ns: f64,
    bits: u8,
    first_tick: u64,
    drift: f64,
    /// The drift swings by this much, over about a minute.
    wander: f64,
}

impl Device {
    fn random(driver: Driver, random: &mut Rng) -> Self {
        let (tick_ns, bits) = match driver {
            Driver::OpenCl | Driver::OpenClQueuedLate => (1.0, [32, 36, 64][random.usize(..3)]),
            Driver::Cuda => (1.0, 64),
            _ => [(80.0, 32), (52.083, 64), (10.0, 28)][random.usize(..3)],
        };
        let until_wrap = (random.f64() * 3e9 / tick_ns) as u64 % (1 << bits.min(60));
        Self {
            driver,
            tick_ns,
            bits,
            first_tick: (1 << bits.min(60)) - until_wrap,
            drift: [0.0, 20e-6, 500e-6][random.usize(..3)] * (random.f64() * 2.0 - 1.0),
            wander: random.f64() * 2e-6,
        }
    }

    fn stamp(&self, host_ns: u64) -> u64 {
        let host_ns = host_ns as f64;
        let own_ns = host_ns * (1.0 + self.drift) + self.wander * 1e10 * (host_ns / 1e10).sin();
        (self.first_tick + (own_ns / self.tick_ns) as u64) & (!0 >> (64 - self.bits))
    }
}

#[derive(Clone, Copy, Debug)]
struct Truth {
    queue: u32,
    launch_ns: u64,
    start_ns: u64,
    end_ns: u64,
    seen_ns: u64,
}

const CALL_NS: u64 = 4_000;
const READING_NS: u64 = 20_000;

/// Phases of launches on in-order queues. A phase launches faster or slower than the device works,
/// and may end with a wait. Otherwise commands are seen at the next of the regular polls.
fn program(random: &mut Rng, poll_ns: u64, length_ns: u64) -> Vec<Truth> {
    let (mut truths, mut now_ns) = (Vec::<Truth>::new(), 1_000_000);
    let mut idle_at = vec![0; random.usize(1..4)];
    while now_ns.max(*idle_at.iter().max().unwrap()) < length_ns {
        let kernel_ns = poll_ns / [2, 10, 100, 2000][random.usize(..4)];
        let pace_ns = kernel_ns * [0, 1, 4, 30][random.usize(..4)] / 10 + CALL_NS;
        let count = random
            .u64(1..800)
            .min(length_ns / 3 / kernel_ns.max(pace_ns));
        for _ in 0..count {
            let queue = random.usize(..idle_at.len());
            let start_ns = (now_ns + random.u64(3_000..20_000)).max(idle_at[queue]);
            let end_ns = start_ns + kernel_ns / 2 + random.u64(..kernel_ns);
            // Most commands of a full queue follow one another with no gap at all.
            idle_at[queue] = end_ns + [0, 0, 700][random.usize(..3)];
            truths.push(Truth {
                queue: queue as u32,
                launch_ns: now_ns,
                start_ns,
                end_ns,
                seen_ns: (end_ns + 2_000).next_multiple_of(poll_ns),
            });
            now_ns += pace_ns;
        }
        if random.u8(..3) == 0 {
            now_ns = now_ns.max(*idle_at.iter().max().unwrap()) + random.u64(5_000..60_000);
            for truth in &mut truths {
                truth.seen_ns = truth.seen_ns.min(now_ns);
            }
            now_ns += random.u64(..poll_ns) * random.u64(..2) * 20;
        }
    }
    truths
}

/// The collector's side, with the session's ticks counted from `origin`.
struct Recorder {
    log: CommandLog,
    sink: Sink,
    names: Vocabulary,
    origin: u64,
    device: Device,
}

impl Recorder {
    fn new(device: Device, file: &tempfile::NamedTempFile) -> Self {
        let run = Run {
            producer: "test".into(),
            host: "host".into(),
            command_line: Vec::new(),
            rank: None,
            start_unix_ns: None,
            calls_kept: CallsKept::All,
            properties: Vec::new(),
        };
        let timebase = Timebase::start(Clock::Monotonic);
        let writer = Writer::new(file.reopen().unwrap()).unwrap();
        let mut sink = Sink::new(writer, run, timebase, Windows::default());
        let mut log = CommandLog::new(ProcessId(0));
        let is_opencl = matches!(device.driver, Driver::OpenCl | Driver::OpenClQueuedLate);
        let info = DeviceInfo {
            location: Default::default(),
            identity: 1,
            api: Api::LevelZero,
            device_type: DeviceType::Gpu,
            vendor_id: None,
            name: "device".into(),
            properties: Vec::new(),
            tick_ns: device.tick_ns,
            valid_bits: (!is_opencl).then_some(device.bits),
        };
        (0..3).for_each(|queue| log.define_queue(queue, true, None, &info, &mut sink));
        let now = monotonic_ns();
        Self {
            log,
            sink,
            names: Vocabulary::new(Vec::new()),
            origin: now - timebase.time_ns(now),
            device,
        }
    }

    fn read_clock(&mut self, host_ns: u64) {
        let error_ns = match self.device.driver {
            Driver::Cuda => return self.log.read_clocks(self.device.stamp(host_ns), host_ns),
            Driver::LevelZero => 0,
            Driver::LevelZeroMisread(error_ns) => error_ns,
            _ => return,
        };
        let reading = ClockReading {
            queue: 0,
            device_tick: (self.device)
                .stamp((host_ns + READING_NS / 2).saturating_add_signed(error_ns)),
            before: self.origin + host_ns,
            after: self.origin + host_ns + READING_NS,
        };
        self.log.add_clock_reading(reading, &self.sink);
    }

    fn add(&mut self, command: u64, truth: &Truth) {
        let call = Call {
            function: 0,
            device_type: DeviceType::Gpu,
            result: 0,
            start: self.origin + truth.launch_ns,
            end: self.origin + truth.launch_ns + CALL_NS,
        };
        let [start, end] = [truth.start_ns, truth.end_ns].map(|ns| self.device.stamp(ns));
        let queued = match self.device.driver {
            Driver::OpenCl => self.device.stamp(truth.launch_ns + 1_000),
            Driver::OpenClQueuedLate => start,
            Driver::Cuda => {
                return self.add_traced(Origin { call, command }, truth.queue, start, end);
            }
            _ => 0,
        };
        let launch = Launch {
            call,
            command,
            queue: truth.queue,
            work: Work::new(WorkKind::Kernel, 0),
        };
        self.log.launched(&launch, 1, command, &self.sink);
        let completion = Completion {
            command,
            seen: self.origin + truth.seen_ns,
            ending: Ending::Timed([queued, queued, start, end]),
        };
        self.log.completed(completion, &self.names, &mut self.sink);
    }

    fn add_traced(&mut self, origin: Origin, queue: u32, start: u64, end: u64) {
        (self.log).originated(&origin, 1, Some(origin.command), &self.sink);
        let activity = Activity {
            graph_node: 0,
            command: origin.command,
            function: 0,
            queue,
            kind: WorkKind::Kernel,
            kernel: 0,
            bytes: 0,
            groups: [1; 3],
            group_size: [1; 3],
            resources: Resources::default(),
            has_ended: true,
            start,
            end,
        };
        self.log
            .reported(&activity, None, &self.names, &mut self.sink);
    }
}

/// Returns a row for each truth, in the same order, and the commands that others overtook.
fn record(
    device: Device,
    truths: &[Truth],
    poll_ns: u64,
    random: &mut Rng,
) -> (Vec<Command>, Vec<u64>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut recorder = Recorder::new(device, &file);
    let mut arrivals: Vec<(u64, &Truth)> = (1..).zip(truths).collect();
    arrivals.sort_by_key(|(_, truth)| truth.seen_ns);
    let (mut arrivals, mut overtaken) = (VecDeque::from(arrivals), Vec::new());
    for poll in 0.. {
        let now_ns = poll * poll_ns;
        recorder.read_clock(now_ns);
        while let Some(&(command, truth)) = arrivals.front()
            && truth.seen_ns <= now_ns
        {
            recorder.add(command, truth);
            arrivals.pop_front();
        }
        if arrivals.is_empty() {
            break;
        }
        if poll % 10 == 9 {
            // A completion may get into an earlier chunk than its predecessor's, by another ring.
            let is_due = |(_, truth): &(u64, &Truth)| truth.seen_ns <= now_ns + poll_ns;
            if random.bool()
                && arrivals.get(1).is_some_and(is_due)
                && let Some((command, truth)) = arrivals.remove(1)
            {
                recorder.add(command, truth);
                overtaken.push(arrivals[0].0);
            }
            recorder.log.flush(&mut recorder.sink);
        }
    }
    recorder.log.flush(&mut recorder.sink);
    let status = recorder.sink.status(true);
    recorder.sink.finish(&status).unwrap();

    let trace = Trace::open(file.path()).unwrap();
    let frames = (trace.frames().iter()).filter(|frame| frame.kind == Kind::COMMANDS);
    let mut rows: Vec<Command> = frames
        .flat_map(|frame| trace.read::<Commands>(frame).unwrap().rows)
        .collect();
    rows.sort_by_key(|row| row.correlation);
    (rows, overtaken)
}

/// How far a start may be from the truth. With no true anchor, a full queue hides a slow clock,
/// and 500 ppm of a run's 30 seconds are 15 ms.
const ANCHORED_NS: u64 = 50_000;
const UNANCHORED_NS: u64 = 15_000_000;

fn allowed_error_ns(device: &Device, truth: &Truth) -> u64 {
    let waited_ns = (truth.seen_ns - truth.launch_ns) as f64;
    match device.driver {
        Driver::LevelZero | Driver::Cuda => ANCHORED_NS,
        // This anchor is at the launch, so the clock may drift unseen from there on.
        Driver::OpenCl if device.bits > 32 || waited_ns < 4e9 => {
            ANCHORED_NS + (2.0 * waited_ns * (device.drift.abs() + device.wander)) as u64
        }
        _ => UNANCHORED_NS,
    }
}

fn check(driver: Driver) {
    check_with(driver, |_, _| {});
}

fn check_with(driver: Driver, change: impl Fn(&mut Device, u8)) {
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let mut device = Device::random(driver, &mut random);
        change(&mut device, seed as u8);
        // A tracer's times must not lie far in the collector's future, so those runs are brief.
        let (poll_ns, length_ns) = match driver {
            Driver::Cuda => (10_000_000, 500_000_000),
            _ => (50_000_000, 30_000_000_000),
        };
        let truths = program(&mut random, poll_ns, length_ns);
        let (rows, overtaken) = record(device, &truths, poll_ns, &mut random);
        assert_eq!(rows.len(), truths.len());

        let (mut ends, mut total_ns, mut true_total_ns) = ([0; 3], 0, 0);
        for (row, truth) in rows.iter().zip(&truths) {
            let case = || format!("seed {seed}: {device:?}\n{truth:?}\n{row:?}");
            assert!(row.is_timed(), "{}", case());
            let predecessor_end = std::mem::replace(&mut ends[truth.queue as usize], row.end_ns());
            assert!(row.start_ns >= predecessor_end, "{}", case());
            assert!(row.start_ns >= truth.launch_ns, "{}", case());
            assert!(
                driver == Driver::Cuda || row.end_ns() <= truth.seen_ns,
                "{}",
                case()
            );
            let error_ns = allowed_error_ns(&device, truth);
            assert!(
                row.start_ns.abs_diff(truth.start_ns) <= error_ns,
                "{}",
                case()
            );
            // An overtaken command gets the room that its neighbours have left.
            let true_ns = truth.end_ns - truth.start_ns;
            let is_true = row.duration_ns.abs_diff(true_ns) <= true_ns / 45 + 200;
            let is_excused = error_ns == UNANCHORED_NS || overtaken.contains(&row.correlation);
            assert!(is_true || is_excused, "{}", case());
            (total_ns, true_total_ns) = (total_ns + row.duration_ns, true_total_ns + true_ns);
        }
        assert!(
            total_ns.abs_diff(true_total_ns) <= true_total_ns / 1000,
            "seed {seed}"
        );
    }
}

#[test]
fn opencl_keeps_order_and_time_over_backlog_drift_and_wraps() {
    check(Driver::OpenCl);
}

#[test]
fn so_it_does_at_any_width() {
    check_with(Driver::OpenCl, |device, seed| {
        let until_wrap = (1 << device.bits.min(60)) - device.first_tick;
        device.bits = 33 + seed / 2;
        device.first_tick = (1 << device.bits) - until_wrap;
    });
}

#[test]
fn level_zero_keeps_order_and_time_over_backlog_drift_and_wraps() {
    check(Driver::LevelZero);
}

#[test]
fn cuda_keeps_order_and_time_over_backlog_and_drift() {
    check(Driver::Cuda);
}

#[test]
fn order_is_kept_where_anchors_are_missing_or_wrong() {
    for driver in [
        Driver::OpenClQueuedLate,
        Driver::LevelZeroWithoutReadings,
        Driver::LevelZeroMisread(-300_000_000),
        Driver::LevelZeroMisread(-5_000_000),
        Driver::LevelZeroMisread(5_000_000),
    ] {
        check(driver);
    }
}
