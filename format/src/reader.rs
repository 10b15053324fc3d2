//! Reads a trace. It takes any bytes: every length is bounded before it is used, every archive is
//! validated, and what cannot be read becomes a [`Damage`].

use std::cell::{Cell, RefCell};
use std::fs::{self, File, TryLockError};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{Mmap, MmapOptions, UncheckedAdvice};
use rkyv::util::AlignedVec;
use zstd::zstd_safe::DCtx;

use crate::frame::{self, FILE_MAGIC, FRAME_BYTES, HEADER_BYTES};
use crate::index::{FOOTER_BYTES, Index, Walk, find_index, index_offset};
use crate::{Chunk, Damage, Frame, Kind, OpenError, VERSION};

/// A fault can map far more than the page that it touched, up to a huge page.
const EVICTION_BYTES: usize = 2 << 20;

/// A thread keeps no larger buffer than this between chunks.
const MAX_SPARE_BYTES: usize = 2 << 20;

/// An open trace. Opening reads the frames only; threads may then read chunks in parallel.
/// Memory does not grow with the bytes read.
pub struct Trace {
    bytes: Bytes,
    /// The start of the one segment of `EVICTION_BYTES` that reading has left mapped.
    kept_mapped: AtomicUsize,
    frames: Vec<Frame>,
    damage: Vec<Damage>,
    version: u32,
    closed: bool,
    live: bool,
}

enum Bytes {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

impl Bytes {
    fn all(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Owned(bytes) => bytes,
        }
    }

    /// Unmaps the pages around `span`, which would otherwise count as this process's memory.
    fn evict(&self, span: Range<usize>) {
        if let Self::Mapped(map) = self {
            let start = span.start - span.start % EVICTION_BYTES;
            let end = span.end.next_multiple_of(EVICTION_BYTES).min(map.len());
            // SAFETY: the range is inside a shared, read-only mapping of a file, so the same
            // bytes come back at the next access.
            let _ = unsafe {
                map.unchecked_advise_range(UncheckedAdvice::DontNeed, start, end - start)
            };
        }
    }
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        // Opening a named pipe would block.
        if !fs::metadata(path)?.is_file() {
            return Err(OpenError::NotAFile);
        }
        let file = File::open(path)?;
        // A file that has lost its name since we opened it was replaced under `gprec --keep`.
        let live = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
            || file.metadata()?.nlink() == 0
                && fs::metadata(path).is_ok_and(|new| new.nlink() != 0);
        // SAFETY: a writer only appends and never shortens the file, so mapped pages stay valid.
        // The one chunk that it may be filling has no frame yet, and is not parsed.
        let map = unsafe { Mmap::map(&file) }?;
        Self::new(Bytes::Mapped(map), live)
    }

    /// Opens the chunks that a [`crate::Writer`] has put between two of its lengths.
    pub fn of_part(file: &File, span: Range<u64>) -> std::io::Result<Self> {
        // SAFETY: the writer has written these bytes, and never changes them.
        let map = unsafe { MmapOptions::new().len(span.end as usize).map(file) }?;
        let mut trace = Self {
            bytes: Bytes::Mapped(map),
            kept_mapped: AtomicUsize::new(0),
            frames: Vec::new(),
            damage: Vec::new(),
            version: VERSION,
            closed: false,
            live: false,
        };
        trace.walk(span.start as usize);
        match trace.damage.first() {
            Some(damage) => Err(std::io::Error::other(damage.cause.clone())),
            None => Ok(trace),
        }
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, OpenError> {
        Self::new(Bytes::Owned(bytes), false)
    }

    fn new(bytes: Bytes, live: bool) -> Result<Self, OpenError> {
        let (version, damage) = read_header(bytes.all())?;
        let index = find_index(bytes.all());
        let mut trace = Self {
            bytes,
            kept_mapped: AtomicUsize::new(0),
            frames: Vec::new(),
            damage: Vec::from_iter(damage),
            version,
            closed: index.is_some(),
            live: live && index.is_none(),
        };
        match index.and_then(|index| trace.indexed_frames(index)) {
            Some(frames) => trace.frames = frames,
            None => trace.walk(0),
        }
        // An index that could not be read is stated as lost here, and not again when it is read.
        if let Some(index) = index
            && trace.damage.iter().any(|lost| lost.offset == index.offset)
        {
            trace.frames.retain(|frame| *frame != index);
            trace.damage.sort_by_key(|lost| lost.offset);
            trace.damage.dedup_by_key(|lost| lost.offset);
        }
        Ok(trace)
    }

    fn indexed_frames(&mut self, index: Frame) -> Option<Vec<Frame>> {
        let listed = self
            .read::<Index>(&index)
            .map_err(|damage| self.damage.push(damage));
        let mut frames = listed.ok()?.frames(index.offset)?;
        frames.push(index);
        Some(frames)
    }

    fn walk(&mut self, from: usize) {
        let file = self.bytes.all();
        let end = file.len() - if self.closed { FOOTER_BYTES } else { 0 };
        let mut evicted = from;
        for step in Walk::new(&file[..end], from) {
            match step {
                Ok(frame) => {
                    self.frames.push(frame);
                    if frame.span().start > evicted + EVICTION_BYTES {
                        self.bytes.evict(evicted..frame.span().start);
                        evicted = frame.span().start;
                    }
                }
                // The writer is still filling this chunk.
                Err(damage) if self.live && damage.offset + damage.bytes == end as u64 => {}
                Err(damage) => self.damage.push(damage),
            }
        }
        self.bytes.evict(evicted..end);
    }

    /// Every chunk's frame, in the order written.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// What opening found to be lost. Reading a chunk can find more.
    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    pub fn version(&self) -> u32 {
        self.version
    }

    pub fn file_bytes(&self) -> u64 {
        self.bytes.all().len() as u64
    }

    /// Whether the writer finished the file. If not, it is live, or cut, or its writer was killed.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Whether a recorder was still writing the file when it was opened.
    pub fn is_live(&self) -> bool {
        self.live
    }

    /// Decodes the chunk behind one of this trace's frames, which must be of `C`'s kind.
    pub fn read<C: Chunk>(&self, frame: &Frame) -> Result<C, Damage> {
        self.decode(frame, C::KIND, |archive| C::decode(archive, frame))
    }

    pub(crate) fn decode<T>(
        &self,
        frame: &Frame,
        kind: Kind,
        decode: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<T, Damage> {
        if frame.kind.family() != kind {
            return Err(Damage::new(frame.span(), "the chunk is of another kind"));
        }
        self.unpack(frame, decode)
    }

    /// Hands a chunk's bytes to `take` as the file has them, with its frame first.
    pub(crate) fn with_packed<T>(&self, frame: &Frame, take: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let taken = self.bytes.all().get(frame.span()).map(take);
        self.release(frame.span());
        taken
    }

    /// Hands a chunk's archive to `decode`.
    pub(crate) fn unpack<T>(
        &self,
        frame: &Frame,
        decode: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<T, Damage> {
        let mut buffer = SPARE.take();
        let decoded = self.decompress(frame, &mut buffer).and_then(decode);
        if buffer.len() <= MAX_SPARE_BYTES {
            SPARE.set(buffer);
        }
        decoded.map_err(|cause| Damage::new(frame.span(), cause))
    }

    fn decompress<'a>(
        &self,
        frame: &Frame,
        buffer: &'a mut AlignedVec,
    ) -> Result<&'a [u8], String> {
        frame.check_limits()?;
        let chunk = self.bytes.all().get(frame.span());
        let archive = decompress(
            frame,
            chunk.ok_or("the chunk lies outside the file")?,
            buffer,
        );
        self.release(frame.span());
        Ok(archive?)
    }

    /// Evicts a segment only once reading has moved on, or each small chunk would fault it back.
    fn release(&self, span: Range<usize>) {
        let segment = span.start - span.start % EVICTION_BYTES;
        if span.end > segment + EVICTION_BYTES {
            return self.bytes.evict(span);
        }
        let before = self.kept_mapped.swap(segment, Ordering::Relaxed);
        if before != segment {
            self.bytes.evict(before..before + EVICTION_BYTES);
        }
    }
}

thread_local! {
    /// Making one runs `cpuid`, which in a virtual machine costs more than a small chunk does.
    static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    /// The buffer of the last archive, which need not be cleared for the next.
    static SPARE: Cell<AlignedVec> = Cell::default();
}

fn decompress<'a>(
    frame: &Frame,
    chunk: &[u8],
    buffer: &'a mut AlignedVec,
) -> Result<&'a [u8], &'static str> {
    let (frame_bytes, packed) = chunk.split_at(FRAME_BYTES);
    if frame_bytes != frame.to_bytes() || crc32fast::hash(packed) != frame.checksum {
        return Err("a chunk fails its checksum");
    }
    let length = frame.archive_bytes as usize;
    if zstd::zstd_safe::get_frame_content_size(packed).ok() != Some(Some(length as u64)) {
        return Err("a chunk is not of the size that its frame states");
    }
    buffer.resize(length.max(buffer.len()), 0);
    let archive = &mut buffer[..length];
    match CONTEXT.with_borrow_mut(|context| context.decompress(archive, packed)) {
        Ok(written) if written == length => Ok(archive),
        _ => Err("a chunk does not decompress"),
    }
}

/// Whether a regular file is a trace, even one that is damaged, cut short or of a newer version.
pub fn is_trace(file: &File) -> std::io::Result<bool> {
    let mut magic = [0; FILE_MAGIC.len()];
    if file.read_exact_at(&mut magic, 0).is_ok() && magic == *FILE_MAGIC {
        return Ok(true);
    }
    let mut head = [0; HEADER_BYTES + FRAME_BYTES];
    let has_a_frame = file.read_exact_at(&mut head, 0).is_ok()
        && Frame::parse(&head[HEADER_BYTES..], 0).is_some();
    let mut tail = [0; FOOTER_BYTES];
    let footer_at = file.metadata()?.len().saturating_sub(FOOTER_BYTES as u64);
    let has_a_footer =
        file.read_exact_at(&mut tail, footer_at).is_ok() && index_offset(&tail).is_some();
    Ok(has_a_frame || has_a_footer)
}

/// Returns the version. A damaged header is forgiven if an intact frame or index follows it.
fn read_header(file: &[u8]) -> Result<(u32, Option<Damage>), OpenError> {
    let has_magic = file
        .iter()
        .zip(FILE_MAGIC)
        .all(|(byte, magic)| byte == magic);
    let version = match frame::stated_version(file) {
        Some(version) if file.len() >= HEADER_BYTES => version,
        _ if file.is_empty() => return Err(OpenError::Empty),
        _ if has_magic => return Err(OpenError::CutHeader),
        _ => return Err(OpenError::Foreign),
    };
    if file.starts_with(&frame::header(version)) {
        return match version {
            0 => Err(OpenError::Foreign),
            1..=VERSION => Ok((version, None)),
            _ => Err(OpenError::Newer(version)),
        };
    }
    if Frame::parse(&file[HEADER_BYTES..], 0).is_some() || find_index(file).is_some() {
        let cause = match version {
            0..=VERSION => "the file's header is damaged".into(),
            _ => format!("the file's header is damaged: it names the newer version {version}"),
        };
        return Ok((VERSION, Some(Damage::new(0..HEADER_BYTES, cause))));
    }
    match version {
        _ if !has_magic => Err(OpenError::Foreign),
        0..=VERSION => Err(OpenError::CutHeader),
        _ => Err(OpenError::Newer(version)),
    }
}
