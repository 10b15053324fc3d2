//! The collector on real shared memory, with a test in the agent's place.

use std::os::fd::AsFd;

use gprec_format::{Calls, Commands, Kind, Outcome, Trace};
use gprec_ring::{
    Api, ApiTable, Call, Clock, Completion, DeviceInfo, DeviceType, Ending, FunctionInfo, Geometry,
    Launch, Listener, Message, Producer, Session, Work, WorkKind, message_pieces, monotonic_ns,
};

use super::*;

mod stalls;

fn collector_for(file: &tempfile::NamedTempFile) -> Collector {
    let run = Run {
        producer: "test".into(),
        host: "host".into(),
        command_line: Vec::new(),
        rank: None,
        start_unix_ns: None,
        calls_kept: CallsKept::All,
        properties: Vec::new(),
    };
    let writer = Writer::new(file.reopen().unwrap()).unwrap();
    let timebase = Timebase::start(Clock::Monotonic);
    Collector::new(writer, run, timebase, Windows::default())
}

/// Runs `agent` on a region, with a way to make the collector take a pass over it.
fn record(agent: impl FnOnce(&Region, &mut dyn FnMut())) -> (Trace, Status) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut collector = collector_for(&file);
    let session = Session {
        socket: file.path().display().to_string(),
        clock: Clock::Monotonic,
        settings: Default::default(),
    };
    let mut listener = Listener::bind(&session).unwrap();
    let geometry = Geometry::within(8 << 20).unwrap();
    let (region, memory) = Region::create(geometry).unwrap();
    let functions = vec![FunctionInfo {
        name: "launch".into(),
        role: gprec_ring::Role::Launch,
    }];
    let apis = vec![ApiTable {
        api: Api::OpenCl,
        first: 0,
        functions,
        results: Vec::new(),
    }];
    let hello = Hello {
        apis,
        geometry: Some(geometry),
        ..Hello::default()
    };
    session.attach(&hello, Some(memory.as_fd())).unwrap();
    let (hello, mapped) = listener.accept().remove(0).outcome.unwrap();
    collector.attach(1, hello, mapped);

    agent(&region, &mut || _ = collector.drain());
    let summary = collector.finish(None);
    summary.written.unwrap();
    (Trace::open(file.path()).unwrap(), summary.status)
}

fn chunks<C: gprec_format::Chunk>(trace: &Trace, kind: Kind) -> Vec<C> {
    let frames = trace.frames().iter().filter(|frame| frame.kind == kind);
    frames.map(|frame| trace.read(frame).unwrap()).collect()
}

fn definitions() -> Vec<u64> {
    let device = DeviceInfo {
        location: Default::default(),
        identity: 1,
        api: Api::OpenCl,
        device_type: DeviceType::Gpu,
        vendor_id: None,
        name: "device".into(),
        properties: Vec::new(),
        tick_ns: 1.0,
        valid_bits: None,
    };
    let messages = [
        Message::Queue {
            queue: 0,
            in_order: true,
            device,
            stream: None,
        },
        Message::Kernel {
            kernel: 9,
            name: "k".into(),
        },
    ];
    messages
        .iter()
        .flat_map(|message| message_pieces(message, 64).flatten())
        .collect()
}

/// A launch, and the completion of its command after 300 ns on the device.
fn command(command: u64) -> ([u64; 13], [u64; 7]) {
    let start = monotonic_ns();
    let call = Call {
        function: 0,
        device_type: DeviceType::Gpu,
        result: 0,
        start,
        end: start + 100,
    };
    let work = Work {
        kernel: 9,
        ..Work::new(WorkKind::Kernel, 0)
    };
    let ending = Ending::Timed([50, 60, 200, 500].map(|after| start + after));
    let completion = Completion {
        command,
        seen: start + 1000,
        ending,
    };
    (
        Launch {
            call,
            command,
            queue: 0,
            work,
        }
        .words(),
        completion.words(),
    )
}

fn push(producer: &Producer, words: &[u64]) {
    assert!(producer.try_push(words));
}

#[test]
fn a_completion_drained_before_its_launch_and_its_names_still_finds_them() {
    let (trace, status) = record(|region, drain| {
        let [first, second] = [0, 1].map(|ring| region.producer(ring));
        let (launch, completion) = command(1);
        push(&first, &completion);
        drain();
        push(&second, &launch);
        push(&second, &definitions());
        push(&second, &command(2).0);
    });
    let [commands] = chunks::<Commands>(&trace, Kind::COMMANDS)
        .try_into()
        .unwrap();
    let rows: Vec<_> = commands
        .rows
        .iter()
        .map(|row| (row.outcome, row.duration_ns))
        .collect();
    assert_eq!(rows, [(Outcome::Timed, 300), (Outcome::Unfinished, 0)]);
    assert_eq!(commands.operations[0].name, "k");
    let [calls] = chunks::<Calls>(&trace, Kind::CALLS).try_into().unwrap();
    assert_eq!(calls.rows[0].correlation, commands.rows[0].correlation);
    assert_eq!(status.commands_in_flight[0].count, 1);
}

#[test]
fn overwritten_rings_leave_a_well_formed_trace_that_says_so() {
    let mut random = fastrand::Rng::with_seed(6);
    let (trace, status) = record(|region, drain| {
        let producer = region.producer(0);
        push(&producer, &definitions());
        for id in 0..5000 {
            let (launch, completion) = command(id);
            let mut words = [&definitions()[..], &launch, &completion].concat();
            for _ in 0..random.usize(..3) {
                let at = random.usize(..words.len());
                words[at] ^= random.u64(..) >> random.u32(..64);
            }
            push(&producer, &words);
            drain();
        }
    });
    assert!(
        trace
            .frames()
            .iter()
            .all(|frame| trace.verify(frame).is_ok())
    );
    assert!(status.commands_written > 1000);
    assert!(
        status
            .anomalies
            .iter()
            .any(|anomaly| anomaly.kind == "ring-overwritten" && anomaly.loss)
    );
}

#[test]
fn the_run_ends_with_its_last_process() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut collector = collector_for(&file);
    let before = collector.now_ns();
    collector.process_ended(1, Some(Exit::Code(0)));
    let after = collector.now_ns();
    std::thread::sleep(std::time::Duration::from_millis(2));
    let status = collector.finish(Some(Exit::Code(0))).status;
    assert!((before..=after).contains(&status.time_ns));
}
