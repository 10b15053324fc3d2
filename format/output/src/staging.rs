//! The hidden folder in which a draft has a name, and how it is cleared away.
//!
//! A draft is normally there only for the moment before it is published. It is there from the start
//! on a file system that has no unnamed files, such as NFS, and once an export has more files than
//! it may keep open. A signal that can be caught then removes the folder. After SIGKILL, the next
//! run that writes beside it does, and knows it for abandoned by the lock in it being free.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, ptr, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::low_level::{emulate_default_handler, pipe};
use xxhash_rust::xxh3::xxh3_64;

const PREFIX: &str = ".gprec-draft-";
const LOCK: &str = "lock";
const CONTENT: &str = "new";

/// A lock may not show on other hosts, so their folders are left alone until they are this old.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// A folder that has no lock after this long is what is left of one that was being removed.
const LOCKED_WITHIN: Duration = Duration::from_secs(60);

const REMOVAL_ATTEMPTS: u32 = 50;
const REMOVAL_INTERVAL: Duration = Duration::from_millis(10);

/// This process's staging folders.
static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// While the guard lives, a signal waits before it ends the process.
pub(crate) fn defer_signals() -> MutexGuard<'static, Vec<PathBuf>> {
    FOLDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Staging {
    path: PathBuf,
    lock: Option<File>,
}

impl Staging {
    pub(crate) fn create(folder: &Path) -> io::Result<Self> {
        let mut folders = defer_signals();
        let directory = tempfile::Builder::new()
            .prefix(&prefix_of_this_host())
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(folder)?;
        // The lock gets its name only once it is held, so that no other run finds it free.
        let unheld = directory.path().join("unheld");
        let lock = File::create_new(&unheld)?;
        let _ = lock.try_lock();
        fs::rename(unheld, directory.path().join(LOCK))?;
        let path = directory.keep();
        folders.push(path.clone());
        Ok(Self {
            path,
            lock: Some(lock),
        })
    }

    /// The name here of a file of the draft. The folders above it are made.
    pub(crate) fn prepare(&self, relative: &Path) -> io::Result<PathBuf> {
        let path = self.path.join(CONTENT).join(relative);
        fs::create_dir_all(crate::folder_of(&path))?;
        Ok(path)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let mut folders = defer_signals();
        self.lock = None;
        remove_once_closed(&self.path);
        folders.retain(|folder| *folder != self.path);
    }
}

/// NFS and FUSE cannot remove a folder while a file in it is open, and notice a close a little late.
fn remove_once_closed(folder: &Path) {
    for _ in 0..REMOVAL_ATTEMPTS {
        if fs::remove_dir_all(folder).is_ok() || !folder.exists() {
            return;
        }
        thread::sleep(REMOVAL_INTERVAL);
    }
}

/// Closes the files in `folder` under the threads that are writing them, which are about to be ended.
fn close_files_in(folder: &Path) -> io::Result<()> {
    let (folder, null) = (
        fs::canonicalize(folder)?,
        File::options().write(true).open("/dev/null")?,
    );
    for entry in fs::read_dir("/proc/self/fd")?.flatten() {
        let number = entry
            .file_name()
            .to_str()
            .and_then(|name| name.parse().ok());
        let is_inside = fs::read_link(entry.path()).is_ok_and(|file| file.starts_with(&folder));
        if let Some(number) = number.filter(|_| is_inside) {
            // SAFETY: the descriptor stays open, so its owner's writes go on, to /dev/null. The
            // caller holds the lock that publishing needs, so nothing comes of them.
            unsafe { libc::dup2(null.as_raw_fd(), number) };
        }
    }
    Ok(())
}

fn prefix_of_this_host() -> String {
    let host = xxh3_64(rustix::system::uname().nodename().to_bytes());
    format!("{PREFIX}{:08x}-", host as u32)
}

/// Removes the staging folders that killed runs have left in `folder`.
pub(crate) fn sweep(folder: &Path) {
    let own_prefix = prefix_of_this_host();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().into_string().unwrap_or_default();
        if !name.starts_with(PREFIX) || !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            continue;
        }
        let modified = entry.metadata().and_then(|metadata| metadata.modified());
        let age = modified.ok().and_then(|time| time.elapsed().ok());
        let is_old = age > Some(ABANDONED_AFTER);
        let is_free = match File::options().write(true).open(entry.path().join(LOCK)) {
            Ok(lock) => lock.try_lock().is_ok(),
            Err(_) => age > Some(LOCKED_WITHIN),
        };
        if is_free && (is_old || name.starts_with(&own_prefix)) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

/// From now on a signal that ends the process removes its drafts first, and never falls in the
/// middle of publishing. A limit on the size of files becomes an error, as a full disk is.
///
/// A program that blocks these signals and handles them itself, as `gprec` does, need not call this.
pub fn clean_up_on_signals() -> io::Result<()> {
    let (mut woken, wake) = UnixStream::pair()?;
    let received = Arc::new(AtomicUsize::new(0));
    // `nohup` and a shell's background jobs ignore some of them, and they have to stay ignored.
    let fatal = [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter();
    for signal in fatal.filter(|&signal| !is_ignored(signal)) {
        signal_hook::flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
        pipe::register(signal, wake.try_clone()?)?;
    }
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    thread::Builder::new().spawn(move || {
        if woken.read_exact(&mut [0]).is_ok() {
            let folders = defer_signals();
            for folder in folders.iter() {
                let _ = close_files_in(folder);
                remove_once_closed(folder);
            }
            let _ = emulate_default_handler(received.load(Ordering::SeqCst) as i32);
        }
    })?;
    Ok(())
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
