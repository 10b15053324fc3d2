//! The thread that reads the Python stack of a quiet thread, from outside its process.
//!
//! It reads `/proc/PID/mem`, which Linux allows to a process's ancestors of the same user. That
//! sends no signal and stops nothing, it cannot fault, and it takes only `open` and `pread`, which
//! no seccomp profile forbids. It works on a process that is hung or stopped. A read can block on
//! the process's memory map, which is why this is not the thread that drains the rings.
//!
//! The thread may be running, and the memory of a frame that has returned still looks like a frame.
//! So we read the chain several times, and keep only the outer frames on which all readings agree.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock};

use gprec_python::{Frame, Layout, Memory, Step, Version};
use gprec_ring::{Cut, MAX_PYTHON_FRAMES, PythonFrame, PythonThread};
use gprec_symbols::Location;
use rustc_hash::FxHashMap;

use super::definitions::Unresolved;
use crate::Timebase;

/// Two readings of a thread in a tight loop can be torn in the same way. This many are not.
const READINGS: usize = 8;

/// A longer chain is taken for a circle.
const MAX_STEPS: usize = 1 << 14;

/// Frames lie close together, so memory is read in blocks. A block never spans two pages.
const BLOCK_BYTES: usize = 1024;

/// A process's memory, which is opened for the first sample.
pub(super) struct Target {
    pid: u32,
    memory: OnceLock<io::Result<File>>,
}

pub(super) struct Request {
    pub(super) target: Arc<Target>,
    pub(super) thread: PythonThread,
    /// The index of the thread's ring, for the reply.
    pub(super) ring: usize,
    pub(super) replies: Sender<Reply>,
}

pub(super) struct Reply {
    pub(super) ring: usize,
    pub(super) time_ns: u64,
    /// `None` if the thread has no frames, or none that could be read.
    pub(super) stack: Option<Arc<Unresolved>>,
}

impl Target {
    pub(super) fn new(pid: u32) -> Arc<Self> {
        Arc::new(Self {
            pid,
            memory: OnceLock::new(),
        })
    }

    /// Returns why the memory cannot be read, once that is known.
    pub(super) fn refusal(&self) -> Option<&io::Error> {
        self.memory.get()?.as_ref().err()
    }

    fn memory(&self) -> Option<&File> {
        if self.memory.get().is_none() {
            let opened = File::open(format!("/proc/{}/mem", self.pid));
            // The memory of a process that has just ended is refused too, and that is no news.
            let command_line = || std::fs::read(format!("/proc/{}/cmdline", self.pid));
            if opened.is_ok() || command_line().is_ok_and(|text| !text.is_empty()) {
                let _ = self.memory.set(opened);
            }
        }
        self.memory.get()?.as_ref().ok()
    }
}

pub(super) fn start(timebase: Timebase) -> io::Result<Sender<Request>> {
    let (requests, inbox) = mpsc::channel::<Request>();
    let serve = move || {
        for request in inbox {
            let time_ns = timebase.now_ns();
            let memory = request.target.memory();
            let _ = request.replies.send(Reply {
                ring: request.ring,
                time_ns,
                stack: memory.and_then(|file| sample(file, request.thread)),
            });
        }
    };
    let thread = std::thread::Builder::new().name("gprec-sampler".into());
    thread.spawn(serve).map(|_| requests)
}

fn sample(file: &File, thread: PythonThread) -> Option<Arc<Unresolved>> {
    let layout = Layout::of(Version {
        minor: thread.minor_version,
        is_free_threaded: thread.is_free_threaded,
    })?;
    let memory = &mut Snapshot::new(file);
    let first = chain(layout, memory, thread)?;
    // The code objects are read between two readings that hold them, so they were alive.
    let describe = |frame: &Frame| {
        let (place, names) = (layout.place(memory, frame)?, layout.names(memory, frame)?);
        Some((!place.hides(frame)).then_some(PythonFrame {
            function: names.function,
            file: names.file,
            line: place.line,
        }))
    };
    let mut described: Vec<_> = first.iter().map_while(describe).collect();
    for _ in 1..READINGS {
        let again = chain(layout, &mut Snapshot::new(file), thread)?;
        described.truncate(agreeing_frames(&first, &again));
    }
    let frames = described.into_iter().flatten();
    let mut locations: Vec<_> = frames.map(|frame| Location::Python(frame.into())).collect();
    let excess = locations.len().saturating_sub(MAX_PYTHON_FRAMES);
    locations.drain(..excess);
    (!locations.is_empty()).then(|| Unresolved::new(locations, (excess != 0).then_some(Cut::Depth)))
}

/// Reads a thread's frames, and returns them from the outermost inward.
fn chain(
    layout: &'static Layout,
    memory: &mut impl Memory,
    thread: PythonThread,
) -> Option<Vec<Frame>> {
    let state = thread.state as usize;
    // The state may have been freed, and its memory given to another thread's.
    if layout.thread_id(memory, state)? != thread.pthread as usize {
        return None;
    }
    let (mut walk, mut frames) = (layout.frames(memory, state, || true)?, Vec::new());
    for _ in 0..MAX_STEPS {
        match walk.step(memory)? {
            Step::Frame(frame) => frames.push(frame),
            Step::Entry(_) => {}
            Step::End => {
                frames.reverse();
                return Some(frames);
            }
        }
    }
    None
}

/// Counts the outer frames that two readings share. The last may have moved on to another line:
/// it was on both.
fn agreeing_frames(first: &[Frame], second: &[Frame]) -> usize {
    let pairs = first.iter().zip(second);
    let same = pairs
        .clone()
        .take_while(|(one, other)| one == other)
        .count();
    let has_moved =
        |(one, other): (&Frame, &Frame)| (one.address, one.code) == (other.address, other.code);
    same + usize::from(pairs.skip(same).take(1).any(has_moved))
}

/// Another process's memory. Each block is read once.
struct Snapshot<'a> {
    file: &'a File,
    blocks: FxHashMap<usize, Box<[u8; BLOCK_BYTES]>>,
    /// Holds bytes that span several blocks.
    span: Vec<u8>,
}

impl<'a> Snapshot<'a> {
    fn new(file: &'a File) -> Self {
        Self {
            file,
            blocks: FxHashMap::default(),
            span: Vec::new(),
        }
    }
}

impl Memory for Snapshot<'_> {
    fn bytes(&mut self, address: usize, length: usize) -> Option<&[u8]> {
        let (block, offset) = (address / BLOCK_BYTES, address % BLOCK_BYTES);
        if offset + length > BLOCK_BYTES {
            self.span.resize(length, 0);
            self.file
                .read_exact_at(&mut self.span, address as u64)
                .ok()?;
            return Some(&self.span);
        }
        let bytes = match self.blocks.entry(block) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let mut bytes = Box::new([0; BLOCK_BYTES]);
                let start = (address - offset) as u64;
                self.file.read_exact_at(&mut *bytes, start).ok()?;
                place.insert(bytes)
            }
        };
        Some(&bytes[offset..offset + length])
    }
}
