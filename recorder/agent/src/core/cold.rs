//! State that changes seldom, behind one lock that `fork` takes too.
//!
//! With a lock each, a child could inherit one that another thread held, and never get it.

use std::cell::{Cell, UnsafeCell};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

static LOCK: Mutex<()> = Mutex::new(());

thread_local! {
    static HELD_FOR_FORK: Cell<Option<MutexGuard<'static, ()>>> = const { Cell::new(None) };
}

pub(crate) struct Cold<T>(UnsafeCell<T>);

// SAFETY: the value is reached only through `with`, under the lock.
unsafe impl<T: Send> Sync for Cold<T> {}

impl<T> Cold<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// `work` must be brief, and must use neither a driver, nor a ring, nor another `Cold`.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        static HANDLERS: Once = Once::new();
        // SAFETY: the handlers are functions of this library, which is never unloaded.
        HANDLERS.call_once(|| unsafe {
            libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
        });
        let _held = lock();
        // SAFETY: the lock is held and is not reentrant, so this is the only reference.
        work(unsafe { &mut *self.0.get() })
    }
}

fn lock() -> MutexGuard<'static, ()> {
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

// A thread whose locals are already destroyed forks without the lock.
extern "C" fn before_fork() {
    let _ = HELD_FOR_FORK.try_with(|held| held.set(Some(lock())));
}

extern "C" fn in_parent() {
    let _ = HELD_FOR_FORK.try_with(Cell::take);
}

extern "C" fn in_child() {
    in_parent();
    crate::core::process::leave_parent();
}
