//! What is written is read back, under frames that describe it.

use gprec_format::*;

use crate::Reading;
use crate::forge::{self, Forged};
use crate::samples::{AnyChunk, Sampler, written};

#[track_caller]
fn assert_round_trip(chunks: &[AnyChunk]) -> Reading {
    let reading = Reading::of(&written(chunks));
    assert_eq!(reading.damage, []);
    assert!(reading.closed);
    assert!(reading.chunks == chunks, "the chunks changed");
    reading
}

#[test]
fn every_kind_with_extreme_values() {
    for seed in 0..300 {
        assert_round_trip(&Sampler::new(seed).every_kind(seed as usize % 20));
    }
}

#[test]
fn chunks_of_every_size_class() {
    for rows in [255, 256, 257, 511, 512, 513, MAX_ROWS] {
        assert_round_trip(&Sampler::new(1).every_kind(rows));
    }
}

#[test]
fn empty_chunks_and_an_empty_trace() {
    assert_round_trip(&[]);
    assert_round_trip(&[
        AnyChunk::Catalog(Catalog::default()),
        AnyChunk::Status(Status::default()),
        AnyChunk::Calls(Calls::default()),
        AnyChunk::Commands(Commands::default()),
    ]);
}

#[test]
fn columns_of_every_width() {
    for bits in 0..64 {
        let mut commands = Sampler::new(bits).commands(3);
        for (row, distance) in commands
            .rows
            .iter_mut()
            .zip([0, (1 << bits) - 1, 1 << bits])
        {
            row.bytes = 7 + distance;
        }
        assert_round_trip(&[AnyChunk::Commands(commands)]);
    }
}

#[test]
fn frames_cover_their_rows() {
    let mut sampler = Sampler::new(2);
    let mut calls = sampler.calls(3);
    for (call, times) in calls.rows.iter_mut().zip([(50, 5), (10, 90), (60, 1)]) {
        (call.start_ns, call.duration_ns) = times;
    }
    let mut commands = sampler.commands(2);
    for (row, times) in commands.rows.iter_mut().zip([(30, 400, 20), (20, 35, 5)]) {
        row.outcome = Outcome::Timed;
        (row.launch_ns, row.start_ns, row.duration_ns) = times;
    }
    let reading = assert_round_trip(&[AnyChunk::Calls(calls), AnyChunk::Commands(commands)]);
    let stated: Vec<_> = reading
        .data_frames()
        .map(|frame| (frame.kind, frame.rows, frame.start_ns, frame.end_ns))
        .collect();
    assert_eq!(stated, [(Kind(3), 3, 10, 100), (Kind(4), 2, 20, 420)]);
}

/// Times that follow from the clock map cost nothing, whichever way the driver submits.
#[test]
fn regular_commands_take_almost_no_space() {
    for submits_at_once in [true, false] {
        let mut commands = Sampler::new(3).commands(0);
        commands.clocks = vec![ClockMap {
            tick: 1 << 50,
            ..ClockMap::IDENTITY
        }];
        commands.rows.extend((0..10_000).map(|row| {
            let queued = (1 << 50) + row * 1_000;
            let start = (1 << 50) + row * 3_000;
            Command {
                operation: 0,
                clock: 0,
                tid: 7,
                outcome: Outcome::Timed,
                correlation: row,
                launch_ns: row * 1_000,
                start_ns: row * 3_000,
                duration_ns: 3_000,
                bytes: 0,
                ticks: Ticks {
                    queued,
                    submitted: if submits_at_once { queued } else { start },
                    start,
                    end: start + 3_000,
                },
            }
        }));
        let reading = assert_round_trip(&[AnyChunk::Commands(commands)]);
        assert!(reading.frames[0].packed_bytes < 1_000);
    }
}

#[test]
fn the_writer_follows_the_specification() {
    let file = written(&Sampler::new(4).every_kind(9));
    let frames = Reading::of(&file).frames;
    let copies: Vec<_> = frames
        .iter()
        .map(|frame| Forged::copy(&file, frame))
        .collect();
    let (index, chunks) = copies.split_last().unwrap();
    assert_eq!(file, forge::closed_by(chunks, index));
    assert_eq!(index.archive(), Forged::index(chunks).archive());
}

#[test]
fn a_chunk_is_not_read_as_another_kind() {
    let trace = Trace::from_bytes(written(&Sampler::new(5).every_kind(1))).unwrap();
    let lost = trace.read::<Calls>(&trace.frames()[0]).unwrap_err();
    assert!(lost.cause.contains("another kind"));
}
