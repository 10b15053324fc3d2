//! Keeps the agent's own troubles from the program: its panics, and its changes to `errno`.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Once, OnceLock};

use crate::thread::Thread;

/// Runs the agent's bookkeeping. After a panic it returns `None`, and recording is over.
///
/// The call that the program asked for must run outside it: a thread that is cancelled inside the
/// driver has to unwind through our frames, and a guard would abort it.
#[inline(always)]
pub(crate) fn guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    // The collector reports the panic; the program's standard error is its own. The hook belongs
    // to our copy of the standard library, so a Rust program keeps its hook.
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| panic::set_hook(Box::new(|_| {})));

    // SAFETY: the call has no precondition, and returns this thread's `errno`.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: that variable lives as long as the thread.
    let saved = unsafe { *errno };
    let outcome = panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str);
        give_up(
            cause
                .or(panic.downcast_ref::<&str>().copied())
                .unwrap_or("unknown cause"),
        );
    });
    // SAFETY: as above.
    unsafe { *errno = saved };
    outcome.ok()
}

#[cold]
fn give_up(cause: &str) {
    let _ = panic::catch_unwind(|| {
        if let Some(thread) = Thread::if_claimed() {
            let message = format!(
                "recording stopped on a bug in gprec ({cause}); the program ran on. \
                 Please report it"
            );
            thread.report("agent-fault", message, true);
            thread.stop_recording();
        }
    });
}

/// `GPREC_FAULT=panic` shows that a bug of ours does not reach the program.
#[inline]
pub(crate) fn inject_fault() {
    static WANTED: OnceLock<bool> = OnceLock::new();
    let wanted = || std::env::var_os("GPREC_FAULT").is_some_and(|fault| fault == "panic");
    if *WANTED.get_or_init(wanted) {
        panic!("GPREC_FAULT asked for it");
    }
}
