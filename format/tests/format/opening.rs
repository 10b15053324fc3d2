//! Files that are no trace, and traces that are still being written.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use gprec_format::{Trace, VERSION, Writer};

use crate::Reading;
use crate::forge::{self, HEADER_BYTES};
use crate::samples::{Sampler, written};

#[track_caller]
fn assert_refused(path: &Path, words: &str) {
    let message = Trace::open(path).err().expect("a refusal").to_string();
    assert!(message.contains(words), "{message}");
}

fn create(path: &Path) -> Writer {
    Writer::new(File::create_new(path).unwrap()).unwrap()
}

#[test]
fn each_unreadable_file_gets_its_own_message() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.gpt");
    assert_refused(&path, "No such file");
    assert_refused(folder.path(), "not a regular file");
    let chunks = &written(&Sampler::new(0).every_kind(1))[HEADER_BYTES..];
    for (bytes, words) in [
        (&b""[..], "is empty"),
        (b"\x89GPR", "cut short"),
        (b"x", "not a gprec trace"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a gprec trace"),
        (
            br#"{"traceEvents": [], "displayTimeUnit": "ns"}"#,
            "not a gprec trace",
        ),
        (&[0; 4096], "not a gprec trace"),
        (&forge::header(0), "not a gprec trace"),
        (&forge::header(u32::MAX), "version 4294967295, newer"),
        (
            &[&forge::header(VERSION + 1), chunks].concat(),
            "upgrade gprec",
        ),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_refused(&path, words);
    }
}

#[test]
fn a_named_pipe_is_refused_without_blocking() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipe");
    let name = std::ffi::CString::new(path.to_str().unwrap()).unwrap();
    // SAFETY: `name` is a C string that outlives the call.
    assert_eq!(unsafe { libc::mkfifo(name.as_ptr(), 0o600) }, 0);
    assert_refused(&path, "not a regular file");
}

#[test]
fn a_live_file_shows_each_chunk_once_it_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("live.gpt");
    let mut writer = create(&path);
    let chunks = Sampler::new(1).every_kind(5);
    for (done, chunk) in chunks.iter().enumerate() {
        let trace = Trace::open(&path).unwrap();
        chunk.write(&mut writer).unwrap();
        assert!(trace.is_live() && !trace.is_closed());
        assert_eq!(Reading::of_trace(&trace).chunks, chunks[..done]);
    }
    writer.finish().unwrap();
    let trace = Trace::open(&path).unwrap();
    assert!(!trace.is_live() && trace.is_closed());
    assert_eq!(Reading::of_trace(&trace).chunks, chunks);
}

#[test]
fn a_half_written_chunk_is_a_loss_only_once_its_writer_is_gone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("live.gpt");
    let mut writer = create(&path);
    writer.write(&Sampler::new(2).calls(5)).unwrap();
    let mut reserved = File::options().append(true).open(&path).unwrap();
    reserved.write_all(&[0; 300]).unwrap();
    assert_eq!(Trace::open(&path).unwrap().damage(), []);

    drop(writer);
    // A child that another test is starting holds the lock until it reaches `exec`.
    reserved.lock_shared().unwrap();
    let trace = Trace::open(&path).unwrap();
    assert!(!trace.is_live() && !trace.is_closed());
    Reading::of_trace(&trace).assert_one_loss("cut short");
}

#[test]
fn a_reader_that_races_the_writer_sees_a_whole_prefix() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("live.gpt");
    let mut writer = create(&path);
    let mut sampler = Sampler::new(3);
    let chunks: Vec<_> = (0..100).flat_map(|_| sampler.every_kind(3)).collect();
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| {
            chunks
                .iter()
                .for_each(|chunk| chunk.write(&mut writer).unwrap());
            writer.finish().unwrap();
        });
        loop {
            let finished = writing.is_finished();
            let reading = Reading::of_trace(&Trace::open(&path).unwrap());
            assert_eq!(reading.damage, []);
            assert!(chunks.starts_with(&reading.chunks));
            if finished {
                break assert_eq!(reading.chunks.len(), chunks.len());
            }
        }
    });
}
