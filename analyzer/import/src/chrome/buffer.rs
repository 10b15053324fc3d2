//! Moves through a file of JSON piece by piece, and holds little more than one piece.

use std::io::{ErrorKind, Read};

use anyhow::{Context, Error, Result, ensure};

use super::json::{Cursor, Fault, Scanned};

/// The buffer is small enough to stay in a core's cache.
const BUFFER_BYTES: usize = 256 << 10;

/// The most that one event, or one member beside the events, may take.
const MAX_PIECE_BYTES: usize = 64 << 20;

/// Why a file was not read to its end.
pub(super) enum Stop {
    /// The file ends too soon, at this place.
    Cut(String),
    /// Something else was expected at this byte of the buffer. The piece has not been passed.
    Malformed(usize, &'static str),
    Failed(Error),
}

pub(super) struct Buffer<R> {
    reader: R,
    bytes: Vec<u8>,
    /// The bytes from `start` to `end` are still to be scanned.
    start: usize,
    end: usize,
    /// The byte at which the last piece began.
    pub last_piece: usize,
    is_last: bool,
    /// The lines before the buffer, and the bytes of its first line that lie before it.
    passed: (u64, u64),
}

impl<R: Read> Buffer<R> {
    pub(super) fn new(reader: R) -> Self {
        Self {
            reader,
            bytes: vec![0; BUFFER_BYTES],
            start: 0,
            end: 0,
            last_piece: 0,
            is_last: false,
            passed: (0, 0),
        }
    }

    /// Scans the next piece. If that runs out of bytes it begins again with more, so it must have
    /// no effect until it has read all that it needs.
    #[inline]
    pub(super) fn piece<T>(
        &mut self,
        mut scan: impl FnMut(&mut Cursor) -> Scanned<T>,
    ) -> Result<T, Stop> {
        loop {
            let mut cursor = Cursor::new(&self.bytes[self.start..self.end]);
            match scan(&mut cursor) {
                Ok(value) => {
                    self.last_piece = self.start;
                    self.start += cursor.at;
                    return Ok(value);
                }
                Err(Fault::Short) if self.is_last => return Err(Stop::Cut(self.place(self.end))),
                Err(Fault::Short) => self.refill().map_err(Stop::Failed)?,
                Err(Fault::Expected(what)) => {
                    return Err(Stop::Malformed(self.start + cursor.at, what));
                }
            }
        }
    }

    fn refill(&mut self) -> Result<()> {
        if self.end - self.start == self.bytes.len() {
            ensure!(
                self.bytes.len() < MAX_PIECE_BYTES,
                "{}: the value that begins here is over the limit of {} MiB; is a quote missing?",
                self.place(self.start),
                MAX_PIECE_BYTES >> 20
            );
            self.bytes.resize(self.bytes.len() * 2, 0);
        }
        self.passed = self.before(self.start);
        self.bytes.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        while self.end < self.bytes.len() && !self.is_last {
            let read = match self.reader.read(&mut self.bytes[self.end..]) {
                // This is how gzip says that its file is cut.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => 0,
                read => {
                    read.with_context(|| format!("unreadable after {}", self.place(self.end)))?
                }
            };
            self.end += read;
            self.is_last = read == 0;
        }
        Ok(())
    }

    /// The whole lines before a byte of the buffer, and the bytes before it in its own line.
    fn before(&self, at: usize) -> (u64, u64) {
        let bytes = &self.bytes[..at];
        let lines = self.passed.0 + memchr::memchr_iter(b'\n', bytes).count() as u64;
        let columns = memchr::memrchr(b'\n', bytes).map(|end| (at - end - 1) as u64);
        (lines, columns.unwrap_or(self.passed.1 + at as u64))
    }

    pub(super) fn place(&self, at: usize) -> String {
        let (lines, columns) = self.before(at);
        format!("line {}, column {}", lines + 1, columns + 1)
    }

    pub(super) fn malformed(&self, at: usize, expected: &str) -> String {
        let found = String::from_utf8_lossy(&self.bytes[at..self.end.min(at + 200)]);
        let found = Vec::from_iter(found.split_whitespace()).join(" ");
        format!(
            "{}: expected {expected}, but found `{found:.40}`",
            self.place(at)
        )
    }
}
