//! Finding the frames of a file: from its closing index, or by walking it.
//!
//! ```text
//! footer   0 "GPIX"   4 offset of the index's frame u64   12 crc of the bytes before
//! ```

use rkyv::{Archive, Deserialize, Serialize};

use crate::chunks::{ALL_TIME, Codec, Encoded, check_rowless_frame, unarchive};
use crate::frame::{FRAME_BYTES, FRAME_MAGIC, Fields, HEADER_BYTES, seal, unseal};
use crate::{Damage, Frame, Kind, MAX_CHUNK_BYTES};

const FOOTER_MAGIC: &[u8; 4] = b"GPIX";
pub(crate) const FOOTER_BYTES: usize = 16;
const ZSTD_MAGIC: [u8; 4] = zstd::zstd_safe::MAGICNUMBER.to_le_bytes();

/// A copy of every frame before the index, in file order. A file with more frames than one chunk
/// holds has an empty index, and is walked.
#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Index {
    frames: Vec<u8>,
}

impl Index {
    pub(crate) fn new(frames: impl Iterator<Item = Frame>) -> Self {
        let room = MAX_CHUNK_BYTES / 8;
        let frames: Vec<u8> = frames.flat_map(Frame::to_bytes).take(room + 1).collect();
        Self {
            frames: if frames.len() > room {
                Vec::new()
            } else {
                frames
            },
        }
    }

    /// The frames, if they exactly fill the file from its header to `end`.
    pub(crate) fn frames(&self, end: u64) -> Option<Vec<Frame>> {
        let mut offset = HEADER_BYTES as u64;
        let frames = self.frames.chunks(FRAME_BYTES).map(|bytes| {
            let frame = Frame::parse(bytes, offset).filter(|frame| frame.check_limits().is_ok())?;
            offset = frame.span().end as u64;
            Some(frame)
        });
        frames.collect::<Option<_>>().filter(|_| offset == end)
    }
}

impl Codec for Index {
    fn encode(&self) -> Result<Encoded, String> {
        Encoded::new(self, 0, ALL_TIME)
    }

    fn decode(archive: &[u8], frame: &Frame) -> Result<Self, String> {
        check_rowless_frame(frame, ALL_TIME)?;
        unarchive(archive)
    }
}

pub(crate) fn footer(index_offset: u64) -> Vec<u8> {
    seal(&[FOOTER_MAGIC, &index_offset.to_le_bytes()])
}

/// Where the index is, if `footer` is an intact footer.
pub(crate) fn index_offset(footer: &[u8]) -> Option<u64> {
    Fields(unseal(footer, FOOTER_BYTES)?.strip_prefix(FOOTER_MAGIC)?).u64()
}

/// The frame of the index that the file's footer points to.
pub(crate) fn find_index(file: &[u8]) -> Option<Frame> {
    let footer_at = file.len().checked_sub(FOOTER_BYTES)?;
    let offset = index_offset(&file[footer_at..])?;
    Frame::parse(file.get(offset as usize..)?, offset)
        .filter(|frame| frame.kind == Kind::INDEX && frame.span().end == footer_at)
}

/// Walks from frame to frame. After damage it goes on at the next intact frame.
pub(crate) struct Walk<'a> {
    file: &'a [u8],
    position: usize,
}

impl<'a> Walk<'a> {
    /// Begins at the first frame, or at a later one's offset.
    pub(crate) fn new(file: &'a [u8], from: usize) -> Self {
        Self {
            file,
            position: from.max(HEADER_BYTES),
        }
    }

    fn frame_at(&self, offset: usize) -> Option<Frame> {
        Frame::parse(&self.file[offset..], offset as u64)
    }

    fn whole_frame_at(&self, offset: usize) -> Option<Frame> {
        self.frame_at(offset)
            .filter(|frame| frame.span().end <= self.file.len())
    }

    /// The index holds copies of frames, which zstd may leave as they are. No chunk follows those.
    fn chunk_begins_at(&self, offset: usize) -> bool {
        self.whole_frame_at(offset).is_some()
            && self.file[offset + FRAME_BYTES..].starts_with(&ZSTD_MAGIC)
    }
}

impl Iterator for Walk<'_> {
    type Item = Result<Frame, Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        let start = self.position;
        if start >= self.file.len() {
            return None;
        }
        let frame = self.whole_frame_at(start);
        if let Some(frame) = frame.filter(|frame| frame.check_limits().is_ok()) {
            self.position = frame.span().end;
            return Some(Ok(frame));
        }
        let next = memchr::memmem::find_iter(&self.file[start + 1..], FRAME_MAGIC)
            .map(|found| start + 1 + found)
            .find(|&offset| self.chunk_begins_at(offset));
        self.position = next.unwrap_or(self.file.len());
        let cause = match (self.frame_at(start).map(|frame| frame.check_limits()), next) {
            (Some(Err(limit)), _) => limit,
            (_, None) => "the file is cut short, or its end is damaged".into(),
            (_, Some(_)) => "a chunk's frame is damaged".into(),
        };
        Some(Err(Damage::new(start..self.position, cause)))
    }
}
