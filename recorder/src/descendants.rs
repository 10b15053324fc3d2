//! Follows the processes below us. We adopt orphans, so all of them stay below us.

use std::collections::HashMap;
use std::fs;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use gprec_format::Exit;
use rustix::process::{self, Pid, WaitOptions};

/// The start of the file name of each library through which a process can come to be recorded.
const GPU_LIBRARIES: [&str; 4] = [
    "/libOpenCL",
    "/libze_loader",
    "/libcuda.so",
    "/libcudart.so",
];

/// A child of ours that is no part of the program, though it may load a GPU library; or 0.
static OVERLOOKED: AtomicU32 = AtomicU32::new(0);

pub(crate) fn overlook(pid: u32) {
    OVERLOOKED.store(pid, Relaxed);
}

pub(crate) fn adopt_orphans() {
    // Without it we only know less about children that outlive their parents.
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

/// Reaps the children that have ended.
pub(crate) fn reap() -> impl Iterator<Item = (u32, Exit)> {
    std::iter::from_fn(|| {
        let (pid, status) = process::wait(WaitOptions::NOHANG).ok()??;
        let _ = OVERLOOKED.compare_exchange(pid.as_raw_nonzero().get() as u32, 0, Relaxed, Relaxed);
        let exit = status
            .exit_status()
            .map(Exit::Code)
            .or(status.terminating_signal().map(Exit::Signal));
        Some((pid.as_raw_nonzero().get() as u32, exit?))
    })
}

struct Stat {
    parent: u32,
    /// A process whose main thread has left shows as a zombie while its other threads run.
    has_ended: bool,
}

fn stat(pid: u32) -> Option<Stat> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
    let (state, parent, threads) = (*fields.first()?, fields.get(1)?, *fields.get(17)?);
    Some(Stat {
        parent: parent.parse().ok()?,
        has_ended: "ZX".contains(state) && ["0", "1"].contains(&threads),
    })
}

/// Whether a process that is not our own child has ended. We learn of our own by reaping them.
pub(crate) fn has_ended_elsewhere(pid: u32) -> bool {
    match stat(pid) {
        Some(stat) => stat.has_ended && stat.parent != std::process::id(),
        None => Pid::from_raw(pid as i32)
            .is_some_and(|pid| process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH)),
    }
}

/// Every process of the machine, but for the one that we overlook.
pub(crate) fn all_pids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| pid != OVERLOOKED.load(Relaxed))
}

/// Whether a process is a descendant of this one.
pub(crate) fn is_ours(pid: u32) -> bool {
    let parent = |&pid: &u32| Some(stat(pid)?.parent);
    std::iter::successors(parent(&pid), parent).any(|ancestor| ancestor == std::process::id())
}

/// Every descendant that is still running, other than `except`.
pub(crate) fn living(except: Option<u32>) -> Vec<u32> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    for (pid, stat) in all_pids().filter_map(|pid| Some((pid, stat(pid)?))) {
        if !stat.has_ended && Some(pid) != except {
            children.entry(stat.parent).or_default().push(pid);
        }
    }
    let mut found = children.remove(&std::process::id()).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    found
}

/// A process by its name and pid, for a message.
pub(crate) fn describe(pid: u32) -> String {
    let name = fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
    format!("{} (pid {pid})", String::from_utf8_lossy(&name).trim_end())
}

pub(crate) fn memory_map(pid: u32) -> String {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).into_owned()
}

/// The name of a GPU library in a [`memory_map`].
pub(crate) fn gpu_library(maps: &str) -> Option<&'static str> {
    let found = GPU_LIBRARIES.iter().find(|library| maps.contains(*library));
    found.map(|library| library.trim_start_matches('/'))
}

pub(crate) fn has_a_gpu_library(pid: u32) -> bool {
    gpu_library(&memory_map(pid)).is_some()
}
