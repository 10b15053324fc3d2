//! Signals. The program gets each exactly once, starts with the dispositions that we were given,
//! and we end the way it did.
//!
//! We block every signal and read them from a descriptor. One that was sent to us alone is passed
//! on; one that was sent to the process group has reached the program already. Nothing in a signal
//! says which it was, so an idle child in our group serves as a sentinel: if the signal is pending
//! there too, it went to the group.

use std::fs::{self, File};
use std::io::{self, Read};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::ptr;
use std::sync::OnceLock;
use std::time::Duration;

use gprec_format::Exit;
use libc::{c_int, sigset_t};
use rustix::process::{Resource, Rlimit};

/// The dispositions that we, or Rust's start-up code, change.
const CHANGED: [c_int; 2] = [libc::SIGPIPE, libc::SIGCHLD];

/// The signal mask and those dispositions, as we inherited them.
static INHERITED: OnceLock<(sigset_t, [libc::sighandler_t; 2])> = OnceLock::new();

/// Runs before Rust's start-up code, which ignores SIGPIPE.
#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER: extern "C" fn() = {
    extern "C" fn remember() {
        // SAFETY: setting the default disposition is always sound.
        let handlers = CHANGED.map(|signal| unsafe { libc::signal(signal, libc::SIG_DFL) });
        let _ = INHERITED.set((change_mask(libc::SIG_BLOCK, &set_of([])), handlers));
    }
    remember
};

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: all zeros is the empty set, and a number that is not a signal is only an error.
    unsafe {
        signals
            .into_iter()
            .for_each(|signal| _ = libc::sigaddset(set.as_mut_ptr(), signal));
        set.assume_init()
    }
}

/// Returns the mask as it was.
fn change_mask(how: c_int, set: &sigset_t) -> sigset_t {
    let mut before = set_of([]);
    // SAFETY: both sets are valid.
    unsafe { libc::sigprocmask(how, set, &mut before) };
    before
}

/// Makes a child start as if we had not been there.
pub(crate) fn restore_in(command: &mut Command) -> &mut Command {
    let restore = || {
        if let Some((mask, handlers)) = INHERITED.get() {
            for (signal, &handler) in CHANGED.into_iter().zip(handlers) {
                // SAFETY: an inherited disposition is to ignore or the default, never a function.
                unsafe { libc::signal(signal, handler) };
            }
            change_mask(libc::SIG_SETMASK, mask);
        }
        Ok(())
    };
    // SAFETY: the closure makes only calls that are safe between `fork` and `exec`.
    unsafe { command.pre_exec(restore) }
}

/// Lets a signal have its default effect on us.
fn suffer(signal: c_int) {
    let before = change_mask(libc::SIG_UNBLOCK, &set_of([signal]));
    // SAFETY: we have no handler that the signal could run.
    unsafe { libc::raise(signal) };
    change_mask(libc::SIG_SETMASK, &before);
}

pub(crate) fn end_as(exit: Exit) -> ExitCode {
    match exit {
        Exit::Code(code) => ExitCode::from(code as u8),
        Exit::Signal(signal) => {
            // A core file of ours would overwrite the program's.
            let _ = rustix::process::setrlimit(
                Resource::Core,
                Rlimit {
                    current: Some(0),
                    maximum: Some(0),
                },
            );
            let _ = rustix::process::set_dumpable_behavior(
                rustix::process::DumpableBehavior::NotDumpable,
            );
            // SAFETY: setting the default disposition is always sound.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
            suffer(signal);
            ExitCode::from(128 + signal as u8)
        }
    }
}

/// A signal that another process or the terminal sent.
#[derive(Clone, Copy)]
pub(crate) struct Received {
    pub(crate) signal: c_int,
    pub(crate) reached_our_group: bool,
}

impl Received {
    /// Sends it to the program unless it has it already, and then stops if it says to.
    pub(crate) fn pass_on(self, program: Option<u32>) {
        if let Some(pid) = program.map(|pid| pid as libc::pid_t) {
            // SAFETY: the calls take integers, and the pid is of a child that we have not reaped.
            unsafe {
                if !self.reached_our_group || libc::getpgid(pid) != libc::getpgrp() {
                    libc::kill(pid, self.signal);
                }
            }
        }
        if self.signal == libc::SIGTSTP {
            suffer(self.signal);
        }
    }
}

pub(crate) struct Signals {
    pending: File,
    sentinel: Option<Child>,
}

impl Signals {
    pub(crate) fn take_over() -> io::Result<Self> {
        // The terminal stops us together with the program when that reads or writes out of turn.
        let ours = |signal: &c_int| ![libc::SIGTTIN, libc::SIGTTOU].contains(signal);
        let set = set_of((1..=libc::SIGRTMAX()).filter(ours));
        change_mask(libc::SIG_BLOCK, &set);
        // SAFETY: the set is valid, and a descriptor that the call returns is new and ours.
        let pending = unsafe {
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        Ok(Self {
            pending,
            sentinel: None,
        })
    }

    /// Starts a fresh sentinel, and returns the signals that were pending in the last one.
    pub(crate) fn renew_sentinel(&mut self) -> Option<u64> {
        // It keeps our mask, and ends when we do, because its input does.
        let mut idle = Command::new("/bin/cat");
        idle.env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let last = mem::replace(&mut self.sentinel, idle.spawn().ok())?;
        let status = fs::read_to_string(format!("/proc/{}/status", last.id())).ok()?;
        let pending = status
            .lines()
            .find_map(|line| line.strip_prefix("ShdPnd:"))?;
        u64::from_str_radix(pending.trim(), 16).ok()
    }

    pub(crate) fn sentinel_pid(&self) -> Option<u32> {
        self.sentinel.as_ref().map(Child::id)
    }

    /// The signals since the last call, but for those that our own doings raised.
    pub(crate) fn receive(&mut self) -> Vec<Received> {
        let is_for_the_program = |info: &libc::signalfd_siginfo| {
            let is_own_limit =
                info.ssi_signo == libc::SIGXCPU as u32 && info.ssi_code == libc::SI_KERNEL;
            info.ssi_signo != libc::SIGCHLD as u32
                && info.ssi_pid != std::process::id()
                && !is_own_limit
        };
        let mut infos: Vec<_> = std::iter::from_fn(|| self.next())
            .filter(is_for_the_program)
            .collect();
        if infos.is_empty() {
            return Vec::new();
        }
        // Tools such as `timeout` signal us and then the group, and schedulers each process in
        // turn.
        std::thread::sleep(Duration::from_millis(2));
        infos.extend(std::iter::from_fn(|| self.next()).filter(is_for_the_program));
        let pending_in_group = self.renew_sentinel();
        let received = |info: libc::signalfd_siginfo| Received {
            signal: info.ssi_signo as c_int,
            reached_our_group: pending_in_group.map_or(info.ssi_code == libc::SI_KERNEL, |set| {
                set >> (info.ssi_signo - 1) & 1 != 0
            }),
        };
        infos.into_iter().map(received).collect()
    }

    fn next(&mut self) -> Option<libc::signalfd_siginfo> {
        let mut bytes = [0_u8; size_of::<libc::signalfd_siginfo>()];
        self.pending.read_exact(&mut bytes).ok()?;
        // SAFETY: the kernel has written one such structure, which is all integers.
        Some(unsafe { ptr::read_unaligned(bytes.as_ptr().cast()) })
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pending.as_fd()
    }
}

impl Drop for Signals {
    /// Leaves no orphan behind.
    fn drop(&mut self) {
        self.sentinel.as_mut().map(Child::wait);
    }
}
