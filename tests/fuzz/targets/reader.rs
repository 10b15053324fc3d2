//! The trace reader. Random bytes never pass a checksum, so the first byte of an input chooses
//! how much of a valid file is built around the rest.

#![no_main]

#[path = "../../../format/tests/format/forge.rs"]
#[allow(dead_code)]
mod forge;
#[path = "../../../format/tests/format/samples.rs"]
mod samples;

use std::path::Path;

use forge::{FOOTER_BYTES, FRAME_BYTES, Forged, HEADER_BYTES};
use gprec_format::{Kind, MAX_CHUNK_BYTES, MAX_ROWS, MAX_TIME_NS, Trace};
use samples::{AnyChunk, Sampler, written};

const AS_IT_IS: u8 = 0;
const WITH_CHECKSUMS: u8 = 1;
const AS_AN_ARCHIVE: u8 = 2;

libfuzzer_sys::fuzz_target!(
    init: if let Some(corpus) = std::env::var_os("GPREC_FUZZ_CORPUS") {
        write_seeds(corpus.as_ref());
    },
    |input: &[u8]| {
        let file = match input {
            [AS_IT_IS, file @ ..] => Some(file.to_vec()),
            [WITH_CHECKSUMS, file @ ..] => Some(with_checksums(file.to_vec())),
            [AS_AN_ARCHIVE, rest @ ..] => around_archive(rest),
            _ => None,
        };
        if let Some(trace) = file.and_then(|file| Trace::from_bytes(file).ok()) {
            check(&trace);
        }
    }
);

fn check(trace: &Trace) {
    for lost in trace.damage() {
        assert!(lost.bytes > 0 && lost.offset + lost.bytes <= trace.file_bytes());
    }
    let mut end = 0;
    for frame in trace.frames() {
        assert!(forge::span(frame).start >= end);
        end = forge::span(frame).end;
        assert!(end as u64 <= trace.file_bytes());
        assert!(frame.rows as usize <= MAX_ROWS && frame.archive_bytes as usize <= MAX_CHUNK_BYTES);
        assert!(frame.start_ns <= frame.end_ns && frame.end_ns <= MAX_TIME_NS);
        if let Ok(Some(chunk)) = AnyChunk::read(trace, frame) {
            chunk.assert_usable();
            assert_round_trip(chunk);
        }
    }
}

/// Whatever the reader accepts, the writer must take and keep.
fn assert_round_trip(chunk: AnyChunk) {
    let trace = Trace::from_bytes(written(std::slice::from_ref(&chunk))).unwrap();
    match (
        chunk,
        AnyChunk::read(&trace, &trace.frames()[0]).unwrap().unwrap(),
    ) {
        // A clock map may hold a NaN, which equals nothing.
        (AnyChunk::Commands(chunk), AnyChunk::Commands(again)) => {
            assert_eq!(chunk.rows, again.rows)
        }
        (chunk, again) => assert_eq!(chunk, again),
    }
}

/// Makes the checksums of the header, the footer and all that looks like a frame hold.
fn with_checksums(mut file: Vec<u8>) -> Vec<u8> {
    fn seal(structure: &mut [u8]) {
        let (fields, checksum) = structure.split_last_chunk_mut().unwrap();
        *checksum = crc32fast::hash(fields).to_le_bytes();
    }
    if file.len() < HEADER_BYTES + FOOTER_BYTES {
        return file;
    }
    seal(&mut file[..HEADER_BYTES]);
    for offset in 0..file.len().saturating_sub(FRAME_BYTES) {
        if file[offset..].starts_with(b"GPCK") {
            let (frame, rest) = file[offset..].split_at_mut(FRAME_BYTES);
            let packed_bytes = u32::from_le_bytes(frame[8..12].try_into().unwrap());
            let packed = rest.get(..packed_bytes as usize).unwrap_or_default();
            frame[36..40].copy_from_slice(&crc32fast::hash(packed).to_le_bytes());
            seal(frame);
        }
    }
    let footer = file.last_chunk_mut::<FOOTER_BYTES>().unwrap();
    if footer.starts_with(b"GPIX") {
        seal(footer);
    }
    file
}

/// The byte stands for a table from 128 on.
fn kind_of(byte: u8) -> u32 {
    match byte {
        128.. => Kind::of_table("samples").0,
        _ => byte.into(),
    }
}

/// Takes a byte each for kind and rows, the frame's two times, and then the archive.
fn around_archive(input: &[u8]) -> Option<Vec<u8>> {
    let (&[kind, rows], input) = input.split_first_chunk()?;
    let (start_ns, input) = input.split_first_chunk()?;
    let (end_ns, archive) = input.split_first_chunk()?;
    let chunk = Forged {
        rows: rows.into(),
        start_ns: u64::from_le_bytes(*start_ns),
        end_ns: u64::from_le_bytes(*end_ns),
        ..Forged::new(kind_of(kind), archive)
    };
    Some(if chunk.kind == Kind::INDEX.0 {
        forge::closed_by(&[], &chunk)
    } else {
        forge::unclosed(&[chunk])
    })
}

fn write_seeds(corpus: &Path) {
    let mut seeds = Vec::new();
    for seed in 0..8 {
        let mut chunks = Sampler::new(seed).every_kind(seed as usize);
        chunks.push(AnyChunk::Table(Sampler::new(seed).table(seed as usize)));
        let file = written(&chunks);
        for frame in Trace::from_bytes(file.clone()).unwrap().frames() {
            let fields = [AS_AN_ARCHIVE, frame.kind.0.min(128) as u8, frame.rows as u8];
            let times = [frame.start_ns, frame.end_ns].map(u64::to_le_bytes);
            let archive = Forged::copy(&file, frame).archive();
            seeds.push([&fields[..], times.as_flattened(), &archive].concat());
        }
        seeds.extend([AS_IT_IS, WITH_CHECKSUMS].map(|mode| [&[mode], &file[..]].concat()));
    }
    for (number, seed) in seeds.iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}
