//! State behind a lock of its own, with which a forked child starts anew.
//!
//! Unlike a [`crate::core::cold::Cold`], it may be held across calls to a driver, so `fork` cannot
//! wait for it. The child leaves the parent's copy alone, whoever held it.

use std::marker::PhantomData;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

pub(crate) struct PerProcess<T: 'static>(AtomicPtr<Mutex<T>>, PhantomData<&'static Mutex<T>>);

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    /// Returns `None` until this process has called [`Self::get`].
    #[inline]
    pub(crate) fn existing(&self) -> Option<&'static Mutex<T>> {
        // SAFETY: the pointer is null or leaked by `get`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    #[inline]
    pub(crate) fn get(&self) -> &'static Mutex<T> {
        loop {
            if let Some(state) = self.existing() {
                return state;
            }
            let new = Box::into_raw(Box::default());
            let _ = (self.0).compare_exchange(ptr::null_mut(), new, AcqRel, Acquire);
        }
    }

    /// Makes a forked child start anew.
    pub(crate) fn forget(&self) {
        self.0.store(ptr::null_mut(), Relaxed);
    }
}
