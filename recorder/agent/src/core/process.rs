//! This process's attachment to the collector. It is made at the first GPU call, and a forked
//! child makes its own.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU16, AtomicU32};
use std::time::{Duration, Instant};
use std::{io, ptr};

use gprec_ring::{Anomaly, Geometry, Hello, Region, Session};

use crate::core::cold::Cold;
use crate::core::thread::{self, Rings};
use crate::core::{backend, environment};

/// Enough to tell processes apart, and little enough for one message.
const MAX_COMMAND_LINE_BYTES: usize = 16 << 10;

/// Under a limit on address space, the rings take at most this share of it.
const ADDRESS_SPACE_SHARE: u64 = 64;

/// How long a process waits to hear from the collector, which may have been stopped.
const GREETING_TIMEOUT: Duration = Duration::from_secs(1);

static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());
static TRIED: AtomicBool = AtomicBool::new(false);
static GENERATION: AtomicU16 = AtomicU16::new(1);

pub(crate) struct Process {
    pub(crate) session: &'static Session,
    pub(crate) region: Region,
    pub(crate) rings: Cold<Rings>,
}

impl Process {
    /// Attaches if need be. `None` if this process is not being recorded.
    #[inline]
    pub(crate) fn current() -> Option<&'static Self> {
        if !has_used_a_gpu() {
            Self::attach_once();
        }
        // SAFETY: the pointer is null, or `attach_once` leaked it.
        unsafe { CURRENT.load(Acquire).as_ref() }
    }

    #[cold]
    fn attach_once() {
        static ATTACHING: Cold<()> = Cold::new(());
        ATTACHING.with(|()| {
            if !has_used_a_gpu() {
                let process = Self::attach().map(Box::new).map(Box::into_raw);
                CURRENT.store(process.unwrap_or_default(), Release);
                TRIED.store(true, Release);
            }
        });
    }

    fn attach() -> Option<Self> {
        let session = environment::session()?;
        let created = geometry().and_then(Region::create).map_err(|error| {
            let message = format!("it could not make its shared memory: {error}");
            explain_absence("process-not-recorded", message, true);
        });
        let (region, file) = created.ok()?;
        let hello = Hello {
            apis: (backend::all().iter().filter_map(|backend| backend.table())).collect(),
            geometry: Some(region.geometry()),
            ..hello(session)
        };
        session.attach(&hello, Some(file.as_fd())).ok()?;
        // A window may be open already, and then the very first launch is to be timed.
        let began = Instant::now();
        while session.settings.watch
            && !region.knows_of_timed_windows()
            && began.elapsed() < GREETING_TIMEOUT
        {
            std::thread::sleep(GREETING_TIMEOUT / 2000);
        }
        Some(Self {
            session,
            region,
            rings: Cold::new(Rings::default()),
        })
    }
}

pub(crate) fn has_used_a_gpu() -> bool {
    TRIED.load(Acquire)
}

/// Changes at each fork, and is never 0. The collector knows only those objects that were
/// announced in this generation.
#[inline]
pub(crate) fn generation() -> u16 {
    GENERATION.load(Relaxed)
}

/// Unique in the process, whatever the API.
pub(crate) fn new_queue_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// Tells the collector why it gets no records from this process.
pub(crate) fn explain_absence(kind: &str, message: String, loss: bool) {
    if let Some(session) = environment::session() {
        let anomaly = Some(Anomaly {
            kind: kind.into(),
            message,
            loss,
        });
        let _ = session.attach(
            &Hello {
                anomaly,
                ..hello(session)
            },
            None,
        );
    }
}

fn hello(session: &Session) -> Hello {
    let read = |file| {
        let bytes = std::fs::read(file).unwrap_or_default();
        String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_COMMAND_LINE_BYTES)]).into_owned()
    };
    Hello {
        parent_pid: std::os::unix::process::parent_id(),
        rank: environment::rank(),
        name: read("/proc/self/comm").trim_end().into(),
        command_line: read("/proc/self/cmdline")
            .split_terminator('\0')
            .map(Into::into)
            .collect(),
        start_tick: session.clock.now(),
        ..Hello::default()
    }
}

/// Shared memory counts as a file: growing it past `ulimit -f` would kill the program.
fn geometry() -> io::Result<Geometry> {
    let limit = |resource| {
        let mut limit = libc::rlimit {
            rlim_cur: libc::RLIM_INFINITY,
            rlim_max: 0,
        };
        // SAFETY: `limit` is a valid place for the answer.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur
    };
    Geometry::within(limit(libc::RLIMIT_FSIZE).min(limit(libc::RLIMIT_AS) / ADDRESS_SPACE_SHARE))
        .ok_or_else(|| io::Error::other("its file size limit is too low; raise `ulimit -f`"))
}

/// Runs in a forked child, which has one thread.
pub(crate) fn leave_parent() {
    // SAFETY: the pointer is null or leaked by `attach_once`.
    if let Some(parent) = unsafe { CURRENT.swap(ptr::null_mut(), Relaxed).as_ref() } {
        // A child that was forked inside a call still returns through our wrapper. Private zeros
        // in place of the parent's rings take its record, and read as "stopped".
        let (address, length) = parent.region.extent();
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: it replaces our own mapping, for which all zeros is a valid state.
        unsafe {
            libc::mmap(
                address.cast(),
                length,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                -1,
                0,
            )
        };
    }
    TRIED.store(false, Relaxed);
    GENERATION.store(generation().checked_add(1).unwrap_or(1), Relaxed);
    thread::forget_ring();
    for backend in backend::all() {
        backend.after_fork();
    }
}
