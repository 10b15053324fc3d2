//! Runs the workload in a process group of its own, and ends that group if it makes no progress.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use gprec_format::Exit;
use rustix::fs::StatVfsMountFlags;
use rustix::process::{Pid, Resource, Rlimit, Signal};
use tempfile::TempDir;

use super::protocol::{MESSAGE_PREFIX, Message, Request, WORKLOAD_ARGUMENT};
use crate::signals;

/// A workload that reports nothing for this long has hung. Its longest steps, a build and the full
/// queue, take a second or two.
pub(super) const TIMEOUT: Duration = Duration::from_secs(20);

/// How long a process gets to end after each signal. A recorder uses it to finish its trace.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

const POLL_PERIOD: Duration = Duration::from_millis(20);

/// How much of a failed process's standard error is shown.
const LAST_LINES: usize = 4;
const LINE_CHARS: usize = 200;

/// The signal that has told us to stop, or 0.
static INTERRUPTION: AtomicI32 = AtomicI32::new(0);

/// Returns how we are to end, if a signal has told us to.
pub(super) fn interruption() -> Option<Exit> {
    let signal = INTERRUPTION.load(Relaxed);
    (signal != 0).then_some(Exit::Signal(signal))
}

/// The folder for all that the children write. It is removed on drop.
pub(super) struct Scratch {
    folder: TempDir,
    /// Whether libraries can be loaded from it, as the agent and PoCL's cached kernels are.
    allows_libraries: bool,
}

impl Scratch {
    /// From here on, a signal only sets [`interruption`], so that the folder can be removed. No
    /// child leaves a core file.
    pub(super) fn new() -> io::Result<Self> {
        extern "C" fn on_signal(signal: libc::c_int) {
            INTERRUPTION.store(signal, Relaxed);
        }
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            // SAFETY: the handler only stores to an atomic.
            unsafe {
                if libc::signal(signal, on_signal as *const () as usize) == libc::SIG_IGN {
                    libc::signal(signal, libc::SIG_IGN);
                }
            }
        }
        let no_core = Rlimit {
            current: Some(0),
            maximum: Some(0),
        };
        rustix::process::setrlimit(Resource::Core, no_core)?;
        let folder = tempfile::Builder::new()
            .prefix("gprec-self-test-")
            .tempdir()?;
        let mount = rustix::fs::statvfs(folder.path())?.f_flag;
        Ok(Self {
            folder,
            allows_libraries: !mount.contains(StatVfsMountFlags::NOEXEC),
        })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }
}

pub(super) struct Output {
    pub(super) messages: Vec<Message>,
    pub(super) failure: Option<Failure>,
}

pub(super) struct Failure {
    /// What went wrong, and in which step.
    cause: String,
    /// The end of what the driver, or the recorder, has printed.
    last_lines: Vec<String>,
}

impl Failure {
    pub(super) fn describe(self) -> Vec<String> {
        let quoted = self.last_lines.into_iter().map(|line| format!("> {line}"));
        std::iter::once(self.cause).chain(quoted).collect()
    }
}

/// Runs the workload. With `trace_folder` it runs under `gprec`, which writes its trace there.
pub(super) fn run(request: &Request, trace_folder: Option<&Path>, scratch: &Scratch) -> Output {
    let child = start(request, trace_folder, scratch);
    child.map_or_else(
        |error| Output {
            messages: Vec::new(),
            failure: Some(Failure {
                cause: format!("the workload cannot be started: {error}"),
                last_lines: Vec::new(),
            }),
        },
        supervise,
    )
}

fn start(request: &Request, trace_folder: Option<&Path>, scratch: &Scratch) -> io::Result<Child> {
    if interruption().is_some() {
        return Err(io::ErrorKind::Interrupted.into());
    }
    let gprec = std::env::current_exe()?;
    let mut command = Command::new(&gprec);
    if let (Some(folder), Request::Run { target, .. }) = (trace_folder, request) {
        let output = folder
            .join("trace.gpt")
            .to_string_lossy()
            .replace('%', "%%");
        command.args([
            "--quiet",
            "--api",
            target.api.option(),
            "--output",
            &output,
            "--",
        ]);
        command.arg(&gprec);
    }
    command
        .args([WORKLOAD_ARGUMENT, &serde_json::to_string(request)?])
        .env("CUDA_CACHE_PATH", scratch.path())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0);
    if scratch.allows_libraries {
        // The drivers' compilers keep their caches and temporary files there.
        command.envs(["XDG_CACHE_HOME", "TMPDIR"].map(|name| (name, scratch.path())));
    }
    signals::restore_in(&mut command).spawn()
}

/// Reads a pipe on a thread of its own. That is never joined, since a process that hangs in the
/// kernel's driver cannot be killed, and keeps its pipes open.
fn lines_of(pipe: Option<impl Read + Send + 'static>) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        for line in BufReader::new(pipe?).split(b'\n').map_while(Result::ok) {
            sender.send(String::from_utf8_lossy(&line).into()).ok()?;
        }
        Some(())
    });
    receiver
}

fn supervise(mut child: Child) -> Output {
    let (stdout, stderr) = (lines_of(child.stdout.take()), lines_of(child.stderr.take()));
    let parse = |line: String| serde_json::from_str(line.strip_prefix(MESSAGE_PREFIX)?).ok();
    let mut messages: Vec<Message> = Vec::new();
    let mut last_progress = Instant::now();
    let status = loop {
        let status = wait_for(&mut child, POLL_PERIOD);
        for message in stdout.try_iter().filter_map(parse) {
            messages.push(message);
            last_progress = Instant::now();
        }
        if status.is_some() || last_progress.elapsed() > TIMEOUT || interruption().is_some() {
            break status;
        }
    };
    if status.is_none() {
        for signal in [Signal::TERM, Signal::KILL] {
            // The group is still ours, because we have not reaped its leader.
            let _ = rustix::process::kill_process_group(Pid::from_child(&child), signal);
            if wait_for(&mut child, EXIT_TIMEOUT).is_some() {
                break;
            }
        }
    }
    messages.extend(rest_of(&stdout).filter_map(parse));
    let failure = cause_of_failure(status, &messages).map(|cause| {
        let lines = rest_of(&stderr).filter(|line| !line.trim().is_empty());
        let lines: Vec<String> = lines
            .map(|line| line.chars().take(LINE_CHARS).collect())
            .collect();
        let last_lines = lines[lines.len().saturating_sub(LAST_LINES)..].to_vec();
        Failure { cause, last_lines }
    });
    Output { messages, failure }
}

/// Returns the lines up to the pipe's end, or as many as come in time.
fn rest_of(lines: &Receiver<String>) -> impl Iterator<Item = String> {
    let deadline = Instant::now() + EXIT_TIMEOUT;
    std::iter::from_fn(move || {
        lines
            .recv_timeout(deadline.checked_duration_since(Instant::now())?)
            .ok()
    })
}

fn wait_for(child: &mut Child, timeout: Duration) -> Option<ExitStatus> {
    let began = Instant::now();
    loop {
        match child.try_wait() {
            Ok(None) if began.elapsed() < timeout => std::thread::sleep(POLL_PERIOD),
            status => return status.ok().flatten(),
        }
    }
}

/// A process that we had to end has no `status`.
fn cause_of_failure(status: Option<ExitStatus>, messages: &[Message]) -> Option<String> {
    let what = match (status, messages.last()) {
        (_, Some(Message::Error(error))) => error.clone(),
        (Some(status), _) if status.success() => return None,
        (Some(status), _) if status.signal().is_some() => format!("it crashed with {status}"),
        (Some(status), _) => format!("it ended with {status}"),
        (None, _) => format!("it hung for {} s", TIMEOUT.as_secs()),
    };
    let step = messages.iter().rev().find_map(|message| match message {
        Message::Step(step) => Some(step.as_str()),
        _ => None,
    });
    Some(format!("while {}, {what}", step.unwrap_or("starting")))
}
