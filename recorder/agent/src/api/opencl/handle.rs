//! OpenCL handles with types, and references to the objects that the application never sees.
//!
//! A driver dereferences every handle that it is given. So a number becomes a [`Handle`] only in
//! `unsafe` code, where an intercepted call vouches for it, and the code that uses it is safe.

use std::marker::PhantomData;

use super::call::Call;
use super::driver::{self, status_of};
use super::function::Id;
use super::results::INVALID_OPERATION;
use crate::sys::words::invoke;

/// A type of OpenCL object.
pub(super) trait Kind: Copy {
    const RELEASE: Id;
}

macro_rules! kinds {
    ($($kind:ident: $release:ident),*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum $kind {}

        impl Kind for $kind {
            const RELEASE: Id = Id::$release;
        }
    )*};
}

kinds! {
    ClContext: clReleaseContext,
    ClDevice: clReleaseDevice,
    ClEvent: clReleaseEvent,
    ClKernel: clReleaseKernel,
    ClMem: clReleaseMemObject,
    ClProgram: clReleaseProgram,
    ClQueue: clReleaseCommandQueue
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(super) struct Handle<K>(usize, PhantomData<K>);

impl<K: Kind> Handle<K> {
    /// # Safety
    /// Whenever the result goes to the driver, `raw` must be a live object of this kind, or a value
    /// that the application is giving to the driver as one.
    pub(super) unsafe fn new(raw: usize) -> Self {
        Self(raw, PhantomData)
    }

    pub(super) fn raw(self) -> usize {
        self.0
    }
}

impl Handle<ClQueue> {
    pub(super) fn device(self) -> Option<Handle<ClDevice>> {
        driver::QUEUE_DEVICE.of(self.0).map(from_driver)
    }

    pub(super) fn context(self) -> Option<Handle<ClContext>> {
        driver::QUEUE_CONTEXT.of(self.0).map(from_driver)
    }
}

impl Handle<ClKernel> {
    pub(super) fn context(self) -> Option<Handle<ClContext>> {
        driver::KERNEL_CONTEXT.of(self.0).map(from_driver)
    }
}

impl Handle<ClProgram> {
    pub(super) fn context(self) -> Option<Handle<ClContext>> {
        driver::PROGRAM_CONTEXT.of(self.0).map(from_driver)
    }

    pub(super) fn devices(self) -> Vec<Handle<ClDevice>> {
        let devices = driver::PROGRAM_DEVICES.list_of(self.0).into_iter();
        devices.flatten().map(from_driver).collect()
    }
}

impl Handle<ClContext> {
    pub(super) fn devices(self) -> Vec<Handle<ClDevice>> {
        let devices = driver::CONTEXT_DEVICES.list_of(self.0).into_iter();
        devices.flatten().map(from_driver).collect()
    }
}

impl Handle<ClDevice> {
    /// The device of which this is a sub-device. Some drivers call a root device its own parent.
    pub(super) fn parent(self) -> Option<Self> {
        let parent = driver::DEVICE_PARENT.of::<usize>(self.0)?;
        (parent != 0 && parent != self.0).then(|| from_driver(parent))
    }
}

/// Only for the queries above: what they return lives as long as the object that was asked.
fn from_driver<K>(raw: usize) -> Handle<K> {
    Handle(raw, PhantomData)
}

/// The address of one of the driver's functions. That of an extension depends on the platform.
#[derive(Clone, Copy)]
pub(super) struct DriverFunction(usize);

impl DriverFunction {
    /// The function to which this call is forwarded.
    pub(super) fn of(call: &Call) -> Self {
        Self(call.target)
    }

    /// # Safety
    /// `arguments` must be what the function takes.
    pub(super) unsafe fn call(self, arguments: &[usize]) -> usize {
        // SAFETY: the address is a function's, and the caller vouches for the arguments.
        unsafe { invoke(self.0, arguments) }
    }
}

/// One reference to an object of ours, which is given up on drop.
pub(super) struct Owned<K: Kind>(Handle<K>);

impl<K: Kind> Owned<K> {
    /// # Safety
    /// `raw` must be an object of this kind, and the caller must hand over a reference to it.
    pub(super) unsafe fn new(raw: usize) -> Self {
        Self(Handle(raw, PhantomData))
    }

    /// Calls a function that creates an object. Fails with the driver's status.
    ///
    /// # Safety
    /// The function must return an object of this kind. `arguments` must be what it takes, but for
    /// the last, which is the place for the status.
    pub(super) unsafe fn create(create: Id, arguments: &[usize]) -> Result<Self, i32> {
        let function = driver::real(create as usize).ok_or(INVALID_OPERATION)?;
        // SAFETY: the caller vouches for the function and its arguments.
        unsafe { Self::create_with(DriverFunction(function), arguments) }
    }

    /// # Safety
    /// As for [`Self::create`].
    pub(super) unsafe fn create_with(
        create: DriverFunction,
        arguments: &[usize],
    ) -> Result<Self, i32> {
        let mut status = 0_i32;
        let arguments = [arguments, &[&raw mut status as usize]].concat();
        // SAFETY: the caller vouches for the arguments.
        let raw = unsafe { create.call(&arguments) };
        // SAFETY: the new object's one reference is ours, even that of a link that has failed.
        let owned = (raw != 0).then(|| unsafe { Self::new(raw) });
        owned.filter(|_| status == 0).ok_or(status)
    }

    pub(super) fn raw(&self) -> usize {
        self.0.0
    }
}

impl Owned<ClEvent> {
    /// Takes a reference of our own to an event.
    pub(super) fn retain(event: Handle<ClEvent>) -> Option<Self> {
        driver::retain_event(event.0).then(|| Self(event))
    }

    /// Returns the last status of the event's command, or `None` while it has not ended.
    pub(super) fn final_status(&self) -> Option<i32> {
        let status = driver::EVENT_STATUS
            .of(self.raw())
            .unwrap_or(INVALID_OPERATION);
        (status <= 0).then_some(status)
    }
}

impl<K: Kind> Drop for Owned<K> {
    fn drop(&mut self) {
        // SAFETY: the function takes one object of this kind, and we hold a reference to this one.
        unsafe { status_of(K::RELEASE, &[self.raw()]) };
    }
}
