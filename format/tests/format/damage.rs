//! Accidents: whatever is cut or flipped, every whole chunk is read and the loss is stated.

use std::ops::Range;

use gprec_format::{Frame, OpenError, Trace};

use crate::Reading;
use crate::forge::{self, FOOTER_BYTES, FRAME_BYTES, Forged, HEADER_BYTES, span};
use crate::samples::{AnyChunk, Sampler, written};

struct Original {
    file: Vec<u8>,
    chunks: Vec<AnyChunk>,
    frames: Vec<Frame>,
}

impl Original {
    fn new(seed: u64) -> Self {
        let chunks = Sampler::new(seed).every_kind(4);
        let file = written(&chunks);
        let frames = Reading::of(&file).frames;
        Self {
            file,
            chunks,
            frames,
        }
    }

    fn without_index(mut self) -> Self {
        self.file
            .truncate(self.frames.pop().unwrap().offset as usize);
        self
    }

    /// Checks that `reading` has just the chunks that lie outside `harmed`, and invents no frame.
    #[track_caller]
    fn assert_rest_is_read(&self, reading: &Reading, harmed: &Range<usize>) {
        let whole = self.chunks.iter().zip(&self.frames).filter(|(_, frame)| {
            span(frame).end <= harmed.start || span(frame).start >= harmed.end
        });
        let whole = whole.map(|(chunk, _)| chunk);
        assert!(whole.eq(&reading.chunks), "harm at {harmed:?}");
        let is_real = |frame| self.frames.contains(frame);
        assert!(reading.frames.iter().all(is_real), "harm at {harmed:?}");
    }
}

fn losses_at(reading: &Reading, offset: usize) -> usize {
    let spans = reading
        .damage
        .iter()
        .map(|lost| lost.offset..lost.offset + lost.bytes);
    spans.filter(|span| span.contains(&(offset as u64))).count()
}

#[test]
fn a_cut_at_every_offset() {
    for original in (0..2).map(Original::new) {
        for length in 1..HEADER_BYTES {
            let error = Trace::from_bytes(original.file[..length].to_vec()).err();
            assert!(matches!(error, Some(OpenError::CutHeader)), "{error:?}");
        }
        for length in HEADER_BYTES..original.file.len() {
            let reading = Reading::of(&original.file[..length]);
            original.assert_rest_is_read(&reading, &(length..usize::MAX));
            assert!(!reading.closed);
            let kept = reading
                .frames
                .last()
                .map_or(HEADER_BYTES, |frame| span(frame).end);
            if kept == length {
                assert_eq!(reading.damage, []);
            } else {
                reading.assert_one_loss("cut short");
                let lost = &reading.damage[0];
                assert_eq!(
                    (lost.offset, lost.bytes),
                    (kept as u64, (length - kept) as u64)
                );
            }
        }
    }
}

#[test]
fn every_byte_flipped() {
    let mut rng = fastrand::Rng::with_seed(0);
    for original in [Original::new(2), Original::new(3).without_index()] {
        for offset in 0..original.file.len() {
            let mut file = original.file.clone();
            file[offset] ^= rng.u8(1..);
            let reading = Reading::of(&file);
            original.assert_rest_is_read(&reading, &(offset..offset + 1));
            assert_eq!(reading.damage.len(), 1, "at {offset}: {:?}", reading.damage);
            assert_eq!(losses_at(&reading, offset), 1, "at {offset}");
        }
    }
}

#[test]
fn a_run_of_bytes_overwritten_anywhere() {
    let original = Original::new(4);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..1_000 {
        let start = rng.usize(..original.file.len());
        let harmed = start..original.file.len().min(start + rng.usize(1..600));
        let mut file = original.file.clone();
        file[harmed.clone()]
            .iter_mut()
            .for_each(|byte| *byte ^= rng.u8(1..));
        let reading = Reading::of(&file);
        original.assert_rest_is_read(&reading, &harmed);
        assert!(
            harmed
                .clone()
                .all(|offset| losses_at(&reading, offset) == 1),
            "{harmed:?}"
        );
    }
}

#[test]
fn the_first_sector_zeroed() {
    let mut original = Original::new(5);
    original.file[..512].fill(0);
    let reading = Reading::of(&original.file);
    original.assert_rest_is_read(&reading, &(0..512));
    assert!(reading.damage[0].cause.contains("header"));
}

#[test]
fn space_that_a_killed_writer_reserved_and_never_filled() {
    let mut original = Original::new(6).without_index();
    original.file.extend([0; 5_000]);
    let reading = Reading::of(&original.file);
    assert_eq!(reading.chunks, original.chunks);
    reading.assert_one_loss("cut short");
}

#[test]
fn bytes_put_between_chunks() {
    let original = Original::new(7);
    let (before, after) = original.file.split_at(original.frames[2].offset as usize);
    let reading = Reading::of(&[before, b"GPCKGPC", after].concat());
    assert_eq!(reading.chunks, original.chunks);
    assert_eq!(reading.damage[0].bytes, 7);
}

/// zstd stores what it cannot compress as it is, so an index can show whole frames.
#[test]
fn frames_inside_a_damaged_index_are_not_taken_for_chunks() {
    let chunks = [
        Forged::new(99, b"a"),
        Forged::new(99, b"b"),
        Forged::new(99, b"c"),
    ];
    let mut index = Forged::index(&chunks);
    let archive = index.archive();
    let one_stored_block = ((archive.len() as u32) << 3 | 1).to_le_bytes();
    let zstd_header = [0x28, 0xb5, 0x2f, 0xfd, 0x20, archive.len() as u8];
    index.packed = [&zstd_header[..], &one_stored_block[..3], &archive].concat();
    index.packed_bytes = index.packed.len() as u32;
    let mut file = forge::closed_by(&chunks, &index);
    assert_eq!(Reading::of(&file).damage, []);

    let index_offset = file.len() - FOOTER_BYTES - index.packed.len() - FRAME_BYTES;
    file[index_offset] ^= 1;
    let reading = Reading::of(&file);
    assert_eq!(reading.frames.len(), 3);
    reading.assert_one_loss("its end is damaged");
}
