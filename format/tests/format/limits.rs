//! Each limit is reachable, and what is past it is refused within 1 GB.

use std::io::ErrorKind;

use gprec_format::*;

use crate::Reading;
use crate::forge::{self, Forged};
use crate::samples::{AnyChunk, Sampler, written};

fn with_names_of(bytes: usize) -> Vec<AnyChunk> {
    let name = "n".repeat(bytes);
    let mut chunks = Sampler::new(0).every_kind(1);
    for chunk in &mut chunks {
        *match chunk {
            AnyChunk::Catalog(catalog) => &mut catalog.devices[0].name,
            AnyChunk::Status(status) => &mut status.calls_in_flight[0].name,
            AnyChunk::Calls(calls) => &mut calls.functions[0].name,
            AnyChunk::Commands(commands) => &mut commands.operations[0].name,
            AnyChunk::Table(table) => &mut table.name,
        } = name.clone();
    }
    chunks
}

#[test]
fn the_longest_name_survives() {
    let chunks = with_names_of(MAX_NAME_BYTES);
    assert!(Reading::of(&written(&chunks)).chunks == chunks);
}

#[test]
fn the_writer_refuses_what_no_reader_would_take_and_goes_on() {
    let mut sampler = Sampler::new(1);
    let mut refused = with_names_of(MAX_NAME_BYTES + 1);
    refused.push(AnyChunk::Calls(sampler.calls(MAX_ROWS + 1)));
    let mut calls = |change: fn(&mut Calls)| {
        let mut calls = sampler.calls(1);
        change(&mut calls);
        refused.push(AnyChunk::Calls(calls));
    };
    calls(|calls| calls.rows[0].start_ns = MAX_TIME_NS + 1);
    calls(|calls| calls.rows[0].duration_ns = u64::MAX);
    calls(|calls| calls.functions.clear());
    calls(|calls| {
        calls.functions[0].name = "n".repeat(MAX_NAME_BYTES);
        calls.functions = vec![calls.functions[0].clone(); MAX_CHUNK_BYTES / MAX_NAME_BYTES];
    });
    let mut commands = |change: fn(&mut Commands)| {
        let mut commands = sampler.commands(1);
        change(&mut commands);
        refused.push(AnyChunk::Commands(commands));
    };
    commands(|commands| commands.clocks.clear());
    commands(|commands| commands.operations.clear());
    commands(|commands| (commands.rows[0].launch_ns, commands.rows[0].start_ns) = (2, 1));

    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(file.reopen().unwrap()).unwrap();
    for chunk in refused {
        assert_eq!(
            chunk.write(&mut writer).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    }
    writer.write(&Status::default()).unwrap();
    writer.finish().unwrap();
    let reading = Reading::of_trace(&Trace::open(file.path()).unwrap());
    assert_eq!(reading.chunks, [AnyChunk::Status(Status::default())]);
    assert_eq!(reading.damage, []);
}

/// Runs `body` in a copy of this test program that has 1 GB of address space.
fn under_a_memory_cap(body: fn()) {
    const CAPPED: &str = "GPREC_TEST_CAPPED";
    if std::env::var_os(CAPPED).is_some() {
        return body();
    }
    let output = std::process::Command::new("sh")
        .args(["-c", r#"ulimit -v 1048576 && exec "$0" --exact "$1""#])
        .arg(std::env::current_exe().unwrap())
        .arg(std::thread::current().name().unwrap())
        .env(CAPPED, "1")
        .output()
        .unwrap();
    let passed = String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed");
    assert!(passed, "{output:?}");
}

/// A zstd frame of `blocks` times 128 KiB of zeros that claims to hold `stated` bytes.
fn zeros(blocks: usize, stated: u32) -> Forged {
    let mut packed = [&[0x28, 0xb5, 0x2f, 0xfd, 0xa0][..], &stated.to_le_bytes()].concat();
    for block in 1..=blocks {
        packed.extend([2 | u8::from(block == blocks), 0, 0x10, 0]);
    }
    Forged {
        packed_bytes: packed.len() as u32,
        archive_bytes: stated,
        packed,
        ..Forged::new(99, &[])
    }
}

#[test]
fn compression_bombs_are_refused() {
    under_a_memory_cap(|| {
        let read = |chunk| Reading::of(&forge::closed(&[chunk]));
        let limit = MAX_CHUNK_BYTES as u32;
        assert_eq!(read(zeros(512, limit)).damage, []);
        read(zeros(513, limit + (128 << 10))).assert_one_loss("over the limit of 67108864");
        read(zeros(1 << 14, 2 << 30)).assert_one_loss("over the limit of 67108864");
        read(zeros(1 << 14, limit)).assert_one_loss("does not decompress");
        let understated = Forged {
            archive_bytes: 100,
            ..zeros(1 << 14, 2 << 30)
        };
        read(understated).assert_one_loss("not of the size");
    });
}

/// A catalog of `count` threads that all have the one name of `name_bytes` bytes.
fn threads_sharing_a_name(count: usize, name_bytes: u32) -> Forged {
    let mut archive = vec![b'n'; name_bytes as usize];
    let length = (name_bytes & 0x3f) | 0x80 | (name_bytes & !0x3f) << 2;
    for _ in 0..count {
        archive.extend([0; 8]);
        let back = -(archive.len() as i32);
        archive.extend(length.to_le_bytes().into_iter().chain(back.to_le_bytes()));
    }
    // The root ends with four lists, of which the threads are the second. The rest stays empty.
    let root = archive.len() as i32;
    archive.extend([0; 72]);
    for (target, list) in [
        (0, 0),
        (name_bytes as i32, count as u32),
        (root, 0),
        (root, 0),
    ] {
        let pointer = target - archive.len() as i32;
        archive.extend(pointer.to_le_bytes().into_iter().chain(list.to_le_bytes()));
    }
    Forged::new(Kind::CATALOG.0, &archive)
}

#[test]
fn names_cannot_be_too_long_or_shared() {
    under_a_memory_cap(|| {
        let read =
            |count, bytes| Reading::of(&forge::closed(&[threads_sharing_a_name(count, bytes)]));
        let limit = MAX_NAME_BYTES as u32;
        assert_eq!(read(1, limit).damage, []);
        read(1, limit + 8).assert_one_loss("over the limit of 1048576");
        read(100_000, limit).assert_one_loss("malformed");
    });
}

/// Of all that an archive can hold, one-byte strings grow the most when they are decoded.
#[test]
fn the_costliest_legal_chunk_is_read() {
    under_a_memory_cap(|| {
        let count = MAX_CHUNK_BYTES / 8 - 100;
        let mut catalog = Sampler::new(2).catalog();
        (catalog.run, catalog.threads, catalog.devices) = Default::default();
        catalog.processes.truncate(1);
        catalog.processes[0].command_line = vec!["x".into(); count];
        let file = written(&[AnyChunk::Catalog(catalog)]);
        let reading = Reading::of(&file);
        assert!(matches!(&reading.chunks[..], [AnyChunk::Catalog(catalog)]
            if catalog.processes[0].command_line.len() == count));
    });
}
