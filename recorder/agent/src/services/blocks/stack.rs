//! Gives the rewriters, and a driver's compiler, the stack that they need.

use std::mem::MaybeUninit;
use std::ptr;

use crate::sys::threads::without_signals;

const ENOUGH_BYTES: usize = 4 << 20;
const OWN_BYTES: usize = 16 << 20;

/// Runs `work` here if this thread has the stack for it, and else on a thread of ours.
///
/// Here is safer. A thread that is inside `dlopen` or a driver's callback holds locks, and another
/// thread might wait for them for ever.
pub(crate) fn with_stack<T: Send>(
    work: impl FnOnce() -> Result<T, String> + Send,
) -> Result<T, String> {
    if bytes_left().is_some_and(|bytes| bytes >= ENOUGH_BYTES) {
        return work();
    }
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new()
            .name("gprec-rewrite".into())
            .stack_size(OWN_BYTES);
        let worker = without_signals(|| builder.spawn_scoped(scope, work)).map_err(|error| {
            format!("no thread could be started to rewrite it ({error}); raise `ulimit -u`")
        })?;
        worker
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// `None` on a stack that is not the thread's own, such as a coroutine's.
fn bytes_left() -> Option<usize> {
    let mut attributes = MaybeUninit::uninit();
    let (mut bottom, mut length) = (ptr::null_mut(), 0);
    // SAFETY: the first call fills the attributes that the others use.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut bottom, &mut length);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    let left = (&raw const length as usize).checked_sub(bottom as usize)?;
    (left <= length).then_some(left)
}
