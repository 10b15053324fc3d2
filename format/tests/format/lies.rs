//! Files whose checksums hold and whose content does not.

use gprec_format::{Kind, MAX_CHUNK_BYTES, MAX_ROWS, MAX_TIME_NS};

use crate::Reading;
use crate::forge::{self, FOOTER_BYTES, Forged};
use crate::samples::{AnyChunk, Sampler, written};

const CALLS: usize = 1;
const COMMANDS: usize = 2;

/// The sizes of the root structures of those two kinds; see `docs/format.md`.
const CALLS_ROOT_BYTES: usize = 104;
const COMMANDS_ROOT_BYTES: usize = 240;
const COLUMN_BYTES: usize = 16;

fn honest(seed: u64) -> (Vec<AnyChunk>, Vec<Forged>) {
    let chunks = Sampler::new(seed).every_kind(6);
    let file = written(&chunks);
    let reading = Reading::of(&file);
    let copies = reading
        .data_frames()
        .map(|frame| Forged::copy(&file, frame));
    (chunks, copies.collect())
}

/// Tells one lie about one chunk, in a file with an index and in one without.
#[track_caller]
fn assert_only_the_liar_is_lost(liar: usize, cause: &str, lie: impl Fn(&mut Forged)) {
    let (mut chunks, mut forged) = honest(0);
    lie(&mut forged[liar]);
    chunks.remove(liar);
    for file in [forge::closed(&forged), forge::unclosed(&forged)] {
        let reading = Reading::of(&file);
        reading.assert_one_loss(cause);
        assert_eq!(reading.chunks, chunks);
        for frame in &reading.frames {
            assert!(frame.rows as usize <= MAX_ROWS);
            assert!(frame.archive_bytes as usize <= MAX_CHUNK_BYTES);
            assert!(frame.start_ns <= frame.end_ns && frame.end_ns <= MAX_TIME_NS);
        }
    }
}

#[test]
fn frames_that_lie() {
    for liar in 0..4 {
        let lie = |cause, lie: fn(&mut Forged)| assert_only_the_liar_is_lost(liar, cause, lie);
        lie("over the limit", |chunk| chunk.packed_bytes = u32::MAX);
        lie("over the limit", |chunk| chunk.archive_bytes = u32::MAX);
        lie("over the limit", |chunk| chunk.rows = u32::MAX);
        lie("over the limit", |chunk| chunk.end_ns = u64::MAX);
        lie("ends before", |chunk| chunk.start_ns = chunk.end_ns + 1);
        lie("", |chunk| chunk.packed_bytes = 1 << 20);
        lie("size", |chunk| chunk.archive_bytes += 1);
        lie("size", |chunk| chunk.archive_bytes = 0);
        lie("rows", |chunk| chunk.rows = MAX_ROWS as u32);
        lie("", |chunk| {
            (chunk.start_ns, chunk.end_ns) = (12_345, 12_345)
        });
        lie("malformed", |chunk| *chunk = chunk.with_archive(&[]));
        lie("decompress", |chunk| {
            chunk.packed.pop();
            chunk.packed_bytes -= 1;
        });
    }
    for liar in [CALLS, COMMANDS] {
        assert_only_the_liar_is_lost(liar, "rows", |chunk| chunk.rows = 0);
    }
}

/// Makes one column hold `value` in every row.
fn set_column(chunk: &mut Forged, root_bytes: usize, column: usize, value: u64) {
    let mut archive = chunk.archive();
    let at = archive.len() - root_bytes + column * COLUMN_BYTES;
    archive[at..at + 8].copy_from_slice(&value.to_le_bytes());
    archive[at + 12..at + 16].fill(0);
    *chunk = chunk.with_archive(&archive);
}

#[test]
fn columns_that_lie() {
    for (column, value, cause) in [
        (0, 3, "past the end"),
        (0, 1 << 32, "32-bit"),
        (1, 1 << 32, "32-bit"),
        (3, u64::MAX, "over the limit"),
    ] {
        assert_only_the_liar_is_lost(CALLS, cause, |chunk| {
            set_column(chunk, CALLS_ROOT_BYTES, column, value)
        });
    }
    for (column, value, cause) in [
        (0, 3, "past the end"),
        (0, 1 << 32, "32-bit"),
        (1, 1 << 32, "no clock"),
        (2, 1 << 32, "32-bit"),
        (3, 5, "unknown outcome"),
        (12, 2, "contradict"),
    ] {
        assert_only_the_liar_is_lost(COMMANDS, cause, |chunk| {
            set_column(chunk, COMMANDS_ROOT_BYTES, column, value)
        });
    }
}

/// Every length, pointer and tag of an archive lies in some aligned word.
#[test]
fn any_word_of_an_archive_replaced() {
    for chunk in honest(1).1 {
        let archive = chunk.archive();
        let mut refused = 0;
        for word in (0..archive.len()).step_by(4) {
            for value in [0, 1, -1, -64, i32::MAX, i32::MIN] {
                let mut changed = archive.clone();
                changed[word..word + 4].copy_from_slice(&value.to_le_bytes());
                let reading = Reading::of(&forge::unclosed(&[chunk.with_archive(&changed)]));
                assert_eq!(reading.chunks.len() + reading.damage.len(), 1);
                refused += reading.damage.len();
                reading.chunks.iter().for_each(AnyChunk::assert_usable);
            }
        }
        assert!(refused > 0);
    }
}

#[test]
fn an_index_that_does_not_fit_the_file_is_ignored() {
    let (chunks, forged) = honest(2);
    let twice = [forged.clone(), forged.clone()].concat();
    for listed in [&forged[..0], &forged[..3], &twice] {
        let reading = Reading::of(&forge::closed_by(&forged, &Forged::index(listed)));
        assert_eq!(reading.chunks, chunks);
        assert_eq!(reading.damage, []);
        assert!(reading.closed);
    }
}

#[test]
fn an_unreadable_index_is_one_loss() {
    let (chunks, forged) = honest(3);
    let too_large = Forged {
        archive_bytes: u32::MAX,
        ..Forged::index(&forged)
    };
    for (index, cause) in [
        (Forged::new(0, &[0x7f; 8]), "malformed"),
        (too_large, "limit"),
    ] {
        let reading = Reading::of(&forge::closed_by(&forged, &index));
        assert_eq!(reading.chunks, chunks);
        reading.assert_one_loss(cause);
    }
}

#[test]
fn a_footer_that_points_elsewhere() {
    let (chunks, forged) = honest(4);
    let file = forge::closed(&forged);
    let body = &file[..file.len() - FOOTER_BYTES];
    for offset in [0, 16, 17, body.len() as u64, file.len() as u64, u64::MAX] {
        let reading = Reading::of(&[body, &forge::footer(offset)].concat());
        assert_eq!(reading.chunks, chunks);
        assert!(!reading.closed);
        reading.assert_one_loss("its end is damaged");
    }
}

#[test]
fn unknown_kinds_are_listed_and_skipped() {
    let (chunks, mut forged) = honest(5);
    forged.insert(0, Forged::new(1_000, b"from a later release"));
    forged.insert(3, Forged::new(u32::MAX, &[]));
    for file in [forge::closed(&forged), forge::unclosed(&forged)] {
        let reading = Reading::of(&file);
        assert_eq!(reading.chunks, chunks);
        assert_eq!(reading.damage, []);
        let kinds = reading.frames.iter().map(|frame| frame.kind);
        let unknown: Vec<_> = kinds.filter(|kind| kind.name().is_none()).collect();
        assert_eq!(unknown, [Kind(1_000), Kind(u32::MAX)]);
    }
}
