//! The driver's objects that are ours, and that the program never sees.

use crate::opencl::driver::status_of;
use crate::opencl::results::INVALID_OPERATION;
use crate::opencl::table::Id;
use crate::opencl::thunks;
use crate::words::invoke;

/// One reference, which is given up on drop.
pub(super) struct Owned {
    pub(super) handle: usize,
    release: Id,
}

impl Owned {
    pub(super) fn new(handle: usize, release: Id) -> Self {
        Self { handle, release }
    }

    /// Calls a function that returns a handle. Fails with the driver's status.
    ///
    /// # Safety
    /// `arguments` must be what the function takes, but for the last: the place for the status.
    pub(super) unsafe fn create(create: Id, arguments: &[usize], release: Id) -> Result<Self, i32> {
        let target = thunks::real(create as usize).ok_or(INVALID_OPERATION)?;
        // SAFETY: the caller vouches for the arguments.
        unsafe { Self::create_at(target, arguments, release) }
    }

    /// # Safety
    /// As for [`Self::create`], with the function's address.
    pub(super) unsafe fn create_at(
        target: usize,
        arguments: &[usize],
        release: Id,
    ) -> Result<Self, i32> {
        let mut status = 0_i32;
        let arguments = [arguments, &[&raw mut status as usize]].concat();
        // SAFETY: the caller vouches for the arguments.
        let handle = unsafe { invoke(target, &arguments) };
        // A link that fails may still give a program.
        let owned = (handle != 0).then(|| Self::new(handle, release));
        owned.filter(|_| status == 0).ok_or(status)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: every function that releases takes one handle.
        unsafe { status_of(self.release, &[self.handle]) };
    }
}
