//! The fixed-size structures of the file: its header, and the frame before each chunk.
//!
//! ```text
//! header   0 magic[8]   8 version u32   12 crc of the bytes before
//! frame    0 "GPCK"     4 kind u32       8 packed bytes u32   12 archive bytes u32
//!         16 start u64 24 end u64       32 rows u32           36 crc of the packed bytes
//!         40 crc of the bytes before
//! ```

use std::ops::Range;

use crate::chunks::{ALL_TIME, check_times};
use crate::{Kind, MAX_CHUNK_BYTES, MAX_ROWS};

pub(crate) const FILE_MAGIC: &[u8; 8] = b"\x89GPREC\r\n";
pub(crate) const HEADER_BYTES: usize = 16;
pub(crate) const FRAME_MAGIC: &[u8; 4] = b"GPCK";
pub(crate) const FRAME_BYTES: usize = 44;

/// Where a chunk lies and what it holds: enough to choose it without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub kind: Kind,
    /// No record of the chunk starts, or is launched, before this time.
    pub start_ns: u64,
    /// No record of the chunk ends after this time.
    pub end_ns: u64,
    pub rows: u32,
    /// The frame's position in the file.
    pub offset: u64,
    pub packed_bytes: u32,
    pub archive_bytes: u32,
    pub(crate) checksum: u32,
}

impl Frame {
    pub(crate) fn to_bytes(self) -> Vec<u8> {
        seal(&[
            FRAME_MAGIC,
            &self.kind.0.to_le_bytes(),
            &self.packed_bytes.to_le_bytes(),
            &self.archive_bytes.to_le_bytes(),
            &self.start_ns.to_le_bytes(),
            &self.end_ns.to_le_bytes(),
            &self.rows.to_le_bytes(),
            &self.checksum.to_le_bytes(),
        ])
    }

    /// Parses the frame that `bytes` begin with, if it is intact.
    pub(crate) fn parse(bytes: &[u8], offset: u64) -> Option<Self> {
        let mut fields = Fields(unseal(bytes, FRAME_BYTES)?.strip_prefix(FRAME_MAGIC)?);
        Some(Self {
            kind: Kind(fields.u32()?),
            packed_bytes: fields.u32()?,
            archive_bytes: fields.u32()?,
            start_ns: fields.u64()?,
            end_ns: fields.u64()?,
            rows: fields.u32()?,
            checksum: fields.u32()?,
            offset,
        })
    }

    /// How many bytes of the file the frame and its chunk take.
    pub fn bytes(&self) -> u64 {
        self.span().len() as u64
    }

    /// Whether the chunk holds what other chunks refer to, and no event with a time of its own.
    pub fn is_timeless(&self) -> bool {
        self.kind.describes() || (self.start_ns, self.end_ns) == ALL_TIME
    }

    /// The bytes of the file that the frame and its chunk take.
    pub(crate) fn span(&self) -> Range<usize> {
        let start = self.offset as usize;
        start..start.saturating_add(FRAME_BYTES + self.packed_bytes as usize)
    }

    /// Callers compute with a frame's numbers without reading its chunk, so none is handed out
    /// before it has passed this.
    pub(crate) fn check_limits(&self) -> Result<(), String> {
        if self.start_ns > self.end_ns {
            return Err("a chunk's frame ends before it starts".into());
        }
        check_times([self.end_ns])?;
        let bytes = self.packed_bytes.max(self.archive_bytes);
        check_limits(bytes as usize, self.rows as usize)
    }
}

pub(crate) fn check_limits(bytes: usize, rows: usize) -> Result<(), String> {
    if bytes > MAX_CHUNK_BYTES {
        return Err(format!(
            "a chunk of {bytes} bytes is over the limit of {MAX_CHUNK_BYTES}"
        ));
    }
    if rows > MAX_ROWS {
        return Err(format!(
            "a chunk of {rows} rows is over the limit of {MAX_ROWS}"
        ));
    }
    Ok(())
}

pub(crate) fn header(version: u32) -> Vec<u8> {
    seal(&[FILE_MAGIC, &version.to_le_bytes()])
}

/// The version in the header that `bytes` begin with, whether or not the header is intact.
pub(crate) fn stated_version(bytes: &[u8]) -> Option<u32> {
    Fields(bytes.get(FILE_MAGIC.len()..)?).u32()
}

/// Joins `fields` and appends their checksum.
pub(crate) fn seal(fields: &[&[u8]]) -> Vec<u8> {
    let mut bytes = fields.concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// The fields of the sealed structure of `length` bytes that `bytes` begin with.
pub(crate) fn unseal(bytes: &[u8], length: usize) -> Option<&[u8]> {
    let (fields, checksum) = bytes.get(..length)?.split_last_chunk()?;
    (crc32fast::hash(fields) == u32::from_le_bytes(*checksum)).then_some(fields)
}

/// Takes little-endian integers from the front of a slice.
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    pub(crate) fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }
}
