//! The agent's own calls to the driver. They go below us, so the trace does not show them.
//!
//! Each takes handles that the program gave us or that we hold, and pointers to our own variables
//! of the types that the API declares. It is as valid as the program's own use of those handles.

use std::ffi::CStr;

use gprec_ring::Ending;

use super::preload::{self, LOADER};
use super::results::{DEVICE_LOST, NOT_READY, UNINITIALIZED};
use super::table::Id;
use crate::libraries;
use crate::words::invoke;

/// How nearly every structure of the API begins, and the rest of it.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Typed<T> {
    pub(super) kind: u32,
    /// The address of a structure that extends it.
    pub(super) next: usize,
    pub(super) body: T,
}

impl<T> Typed<T> {
    pub(super) fn new(kind: u32, body: T) -> Self {
        Self {
            kind,
            next: 0,
            body,
        }
    }

    /// The extension of this kind, which the driver has read or is about to.
    pub(super) fn extension<U: Copy>(&self, kind: u32) -> Option<U> {
        let mut address = self.next;
        // SAFETY: every structure of a chain begins so, and `U` is the body of this kind.
        unsafe {
            while let Some(link) = read::<Typed<()>>(address) {
                if link.kind == kind {
                    return read::<Typed<U>>(address).map(|it| it.body);
                }
                address = link.next;
            }
        }
        None
    }
}

/// # Safety
/// `address` must be 0, or that of a `T`.
pub(super) unsafe fn read<T: Copy>(address: usize) -> Option<T> {
    // SAFETY: the caller vouches for it.
    (address != 0).then(|| unsafe { (address as *const T).read_unaligned() })
}

/// The word that lets the driver read and write a variable.
pub(super) fn at<T: ?Sized>(variable: &mut T) -> usize {
    std::ptr::from_mut(variable).expose_provenance()
}

/// A function of the loader or of a driver: one of our table, or an address.
pub(super) trait Callee: Copy {
    fn address(self) -> Option<usize>;

    #[inline]
    fn call<const N: usize>(self, arguments: [usize; N]) -> Result<(), i32> {
        // SAFETY: see the top of this file.
        match unsafe { invoke(self.address().ok_or(UNINITIALIZED)?, &arguments) } as i32 {
            0 => Ok(()),
            result => Err(result),
        }
    }

    /// Calls a function whose last argument, left 0 here, takes the handle that it makes.
    fn create<const N: usize>(self, mut arguments: [usize; N]) -> Result<usize, i32> {
        let mut created = 0_usize;
        arguments[N - 1] = at(&mut created);
        self.call(arguments).map(|()| created)
    }

    /// Calls a function whose last arguments, left 0 here, are a count and a list to fill. A
    /// count of 32 bits is the low half of our word.
    fn list<T: Clone, const N: usize>(self, mut arguments: [usize; N], blank: T) -> Vec<T> {
        let mut count = 0_usize;
        arguments[N - 2] = at(&mut count);
        if self.call(arguments).is_err() || count == 0 {
            return Vec::new();
        }
        let mut list = vec![blank; count];
        (arguments[N - 2], arguments[N - 1]) = (at(&mut count), at(&mut list[..]));
        let filled = self.call(arguments).is_ok();
        list.truncate(if filled { count } else { 0 });
        list
    }
}

impl Callee for Id {
    #[inline]
    fn address(self) -> Option<usize> {
        preload::real(self as usize)
    }
}

impl Callee for Option<usize> {
    fn address(self) -> Option<usize> {
        self
    }
}

/// One of the loader's functions that our table does not have.
pub(super) fn function(name: &CStr) -> Option<usize> {
    let found = LOADER.find(name, 0, false);
    libraries::clear_error();
    found
}

#[inline]
pub(super) fn is_signalled(event: usize) -> bool {
    Id::zeEventQueryStatus.call([event]).is_ok()
}

#[inline]
pub(super) fn reset(event: usize) -> bool {
    Id::zeEventHostReset.call([event]).is_ok()
}

/// Appends a barrier: it waits for all that comes before it in the list. `signal` may be 0.
pub(super) fn barrier(list: usize, signal: usize) -> Result<(), i32> {
    Id::zeCommandListAppendBarrier.call([list, signal, 0, 0])
}

/// A start and an end on the device's wall clock, then the same in its context's own time.
pub(super) type Timestamps = [u64; 4];

pub(super) fn timed([start, end, ..]: Timestamps) -> Ending {
    Ending::Timed([0, 0, start, end])
}

/// How the command that signals an event ended; `None` while it has not.
#[inline]
pub(super) fn ending(event: usize) -> Option<Ending> {
    let mut stamps = Timestamps::default();
    // The status comes first: asked for the timestamps of an unfinished counter-based event,
    // Intel's driver waits.
    let read = Id::zeEventQueryStatus
        .call([event])
        .and_then(|()| Id::zeEventQueryKernelTimestamp.call([event, at(&mut stamps)]));
    match read {
        Ok(()) => Some(timed(stamps)),
        Err(NOT_READY) => None,
        Err(DEVICE_LOST) => Some(Ending::Failed(DEVICE_LOST)),
        Err(_) => Some(Ending::NoTimestamps),
    }
}
