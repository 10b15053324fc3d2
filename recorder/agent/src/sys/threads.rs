//! Threads, sleeps and locks that the program cannot notice.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

/// How long to wait for another thread's lock. The wait has to end: that thread may be stuck
/// on a lock that the driver holds while it runs the callback that we are in.
const LOCK_TIMEOUT: Duration = Duration::from_millis(250);

pub(crate) fn spawn_without_signals(name: &str, run: fn()) -> std::io::Result<()> {
    without_signals(|| std::thread::Builder::new().name(name.into()).spawn(run)).map(drop)
}

/// Start our threads inside this: the program's signals must go to the program's threads.
pub(crate) fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each call fills the set that the next one reads.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let spawned = spawn();
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    spawned
}

/// Takes a lock. Returns `None` if it stays taken, or its holder panicked.
pub(crate) fn lock_briefly<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    let mut began = None;
    loop {
        match mutex.try_lock() {
            Ok(guard) => return Some(guard),
            Err(TryLockError::Poisoned(_)) => return None,
            Err(TryLockError::WouldBlock) => match began.get_or_insert_with(Instant::now).elapsed()
            {
                waited if waited > LOCK_TIMEOUT => return None,
                waited if waited > Duration::from_micros(200) => sleep(Duration::from_micros(50)),
                _ => std::thread::yield_now(),
            },
        }
    }
}

/// Sleeps by a raw system call, since libc's sleeps are points at which a thread is cancelled.
pub(crate) fn sleep(time: Duration) {
    let time = libc::timespec {
        tv_sec: time.as_secs() as i64,
        tv_nsec: time.subsec_nanos().into(),
    };
    // SAFETY: the first pointer is to a valid time, and the second may be null.
    unsafe { libc::syscall(libc::SYS_nanosleep, &time, 0_usize) };
}
