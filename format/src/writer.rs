//! Appends chunks to a trace, so that the file is readable after each of them.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{Ordering, fence};

use memmap2::MmapOptions;
use zstd::Encoder;
use zstd::zstd_safe::{self, CCtx, CParameter};

use crate::frame::{self, FRAME_BYTES, HEADER_BYTES};
use crate::index::{Index, footer};
use crate::{Chunk, Frame, Trace, VERSION};

/// Columns of times are noise with few repeats: higher levels cost time and gain nothing.
const ZSTD_LEVEL: i32 = 1;

/// With fewer rows, a Huffman table for each byte plane costs more than it saves.
const MIN_ROWS_FOR_A_BLOCK_PER_PLANE: usize = 512;

/// Writes a trace. It holds a lock on the file, by which readers know that the trace is live.
pub struct Writer {
    file: File,
    length: u64,
    context: CCtx<'static>,
}

impl Writer {
    /// Starts a trace in a regular file that is open for reading and writing, and holds no more
    /// than a header.
    pub fn new(file: File) -> io::Result<Self> {
        // Without locks, as on some network file systems, a live trace only looks unfinished.
        let _ = file.try_lock();
        let mut context = CCtx::create();
        for parameter in [
            CParameter::CompressionLevel(ZSTD_LEVEL),
            CParameter::MinMatch(7),
        ] {
            context.set_parameter(parameter).map_err(zstd_error)?;
        }
        let mut writer = Self {
            file,
            length: 0,
            context,
        };
        writer.append(&frame::header(VERSION), &[])?;
        Ok(writer)
    }

    /// Appends a chunk. One that breaks a limit is refused with `InvalidInput`.
    pub fn write<C: Chunk>(&mut self, chunk: &C) -> io::Result<()> {
        let invalid = |cause| io::Error::new(io::ErrorKind::InvalidInput, cause);
        let encoded = chunk.encode().map_err(invalid)?;
        frame::check_limits(encoded.archive.len(), encoded.rows).map_err(invalid)?;
        let packed = self.compress(&encoded.archive, encoded.rows)?;
        frame::check_limits(packed.len(), encoded.rows).map_err(invalid)?;
        let frame = Frame {
            kind: chunk.own_kind().unwrap_or(C::KIND),
            start_ns: encoded.start_ns,
            end_ns: encoded.end_ns,
            rows: encoded.rows as u32,
            offset: self.length,
            packed_bytes: packed.len() as u32,
            archive_bytes: encoded.archive.len() as u32,
            checksum: crc32fast::hash(&packed),
        };
        self.append(&frame.to_bytes(), &packed)
    }

    /// Appends a chunk of another trace as it is.
    pub fn copy(&mut self, trace: &Trace, frame: &Frame) -> io::Result<()> {
        let append = |bytes: &[u8]| self.append(&bytes[..FRAME_BYTES], &bytes[FRAME_BYTES..]);
        (trace.with_packed(frame, append)).unwrap_or(Err(io::ErrorKind::InvalidInput.into()))
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Another descriptor of the file, for [`Trace::of_part`].
    pub fn file(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Lets go of a file that another has replaced. If the user has given it a name of their own, it
    /// is finished, so that it does not read as cut short.
    pub fn retire(self) {
        if self.file.metadata().is_ok_and(|file| file.nlink() != 0) {
            let _ = self.finish();
        }
    }

    /// Writes the index and the footer, and returns the file's length.
    pub fn finish(mut self) -> io::Result<u64> {
        let index_offset = self.length;
        self.write(&Index::new(self.written_frames()))?;
        self.append(&footer(index_offset), &[])?;
        Ok(self.length)
    }

    /// Reads the frames back, so that the writer's memory need not grow with the trace.
    fn written_frames(&self) -> impl Iterator<Item = Frame> {
        let frame_at = |offset: u64| {
            let mut bytes = [0; FRAME_BYTES];
            self.file.read_exact_at(&mut bytes, offset).ok()?;
            Frame::parse(&bytes, offset)
        };
        std::iter::successors(frame_at(HEADER_BYTES as u64), move |frame| {
            frame_at(frame.span().end as u64)
        })
    }

    /// An archive begins with byte planes of `rows` bytes each. Their statistics differ, so each
    /// gets a zstd block, and with it a Huffman table, of its own.
    fn compress(&mut self, archive: &[u8], rows: usize) -> io::Result<Vec<u8>> {
        let block = if rows < MIN_ROWS_FOR_A_BLOCK_PER_PLANE {
            archive.len()
        } else {
            rows
        };
        let mut encoder = Encoder::with_context(Vec::new(), &mut self.context);
        encoder.set_pledged_src_size(Some(archive.len() as u64))?;
        for plane in archive.chunks(block.max(1)) {
            encoder.write_all(plane)?;
            encoder.flush()?;
        }
        encoder.finish()
    }

    /// Writes `head` after `body`, so that a reader that sees a frame also sees its chunk.
    fn append(&mut self, head: &[u8], body: &[u8]) -> io::Result<()> {
        let bytes = head.len() + body.len();
        // Reserving the space makes a full disk an error here, and not a SIGBUS below.
        // SAFETY: the call takes a descriptor that we own and two integers.
        let error = unsafe {
            libc::posix_fallocate(self.file.as_raw_fd(), self.length as i64, bytes as i64)
        };
        if error != 0 {
            return Err(io::Error::from_raw_os_error(error));
        }
        // SAFETY: the range has just been allocated, and nobody else writes to the file.
        let mut map = unsafe {
            MmapOptions::new()
                .offset(self.length)
                .len(bytes)
                .map_mut(&self.file)
        }?;
        map[head.len()..].copy_from_slice(body);
        fence(Ordering::Release);
        map[..head.len()].copy_from_slice(head);
        self.length += bytes as u64;
        Ok(())
    }
}

fn zstd_error(code: usize) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}
