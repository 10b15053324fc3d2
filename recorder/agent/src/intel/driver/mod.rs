//! The agent's own calls to Level Zero, with typed handles and structures.
//!
//! These calls go straight to the loader, so the trace does not show them. Nothing here knows of
//! interception: OpenCL's `--stalls` uses this module too.
//!
//! # Safety
//!
//! A handle can be made only by the driver, or by `unsafe` code from an argument of the program's.
//! A call with it is then as valid as the program's own use of that object. Whoever keeps a handle
//! must forget it when the program destroys the object, which the hooks in `api` see to.

mod calls;
pub(crate) mod devices;
pub(crate) mod results;
pub(crate) mod structures;

use std::ffi::CStr;
use std::num::NonZeroUsize;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use calls::is_loaded;

use crate::sys::libraries;
use crate::sys::loader::Loader;

pub(crate) static LOADER: Loader = Loader::new("libze_loader");

/// The error is the driver's `ze_result_t`.
pub(crate) type Result<T = ()> = std::result::Result<T, i32>;

pub(crate) trait Handle: Copy {
    /// Returns `None` for a null handle.
    ///
    /// # Safety
    /// The word must be null, or a handle of this type.
    unsafe fn from_word(word: usize) -> Option<Self>;

    fn word(self) -> usize;
}

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[repr(transparent)]
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub(crate) struct $name(NonZeroUsize);

        impl Handle for $name {
            #[inline(always)]
            unsafe fn from_word(word: usize) -> Option<Self> {
                NonZeroUsize::new(word).map(Self)
            }

            #[inline(always)]
            fn word(self) -> usize {
                self.0.get()
            }
        }
    )*};
}

handles! {
    Driver Device Context CommandQueue CommandList Fence EventPool Event Graph Image Module Kernel
    BuildLog MetricGroup MetricStreamer
}

/// One of the loader's functions, which is looked up when it is first called.
struct Symbol {
    name: &'static CStr,
    address: AtomicUsize,
}

impl Symbol {
    const fn new(name: &'static CStr) -> Self {
        Self {
            name,
            address: AtomicUsize::new(0),
        }
    }

    #[inline]
    fn address(&self) -> Option<usize> {
        match self.address.load(Relaxed) {
            0 => self.find(),
            address => Some(address),
        }
    }

    #[cold]
    fn find(&self) -> Option<usize> {
        let found = LOADER.find(self.name, 0, false);
        libraries::clear_error();
        LOADER.adopt(found?);
        self.address.store(found?, Relaxed);
        found
    }
}

/// Declares functions of the loader that return a `ze_result_t`. As in an `unsafe extern` block, a
/// declaration vouches for the signature. One that is not `unsafe` also vouches that the driver
/// touches no more memory than the types of the arguments give it.
macro_rules! declare {
    ($($($qualifier:ident)+ ($($argument:ident: $type:ty),* $(,)?);)*) => {
        $(declare!(@one $($qualifier)+ ($($argument: $type),*));)*
    };
    (@one fn $name:ident $arguments:tt) => { declare!(@body [] $name $arguments); };
    (@one unsafe fn $name:ident $arguments:tt) => { declare!(@body [unsafe] $name $arguments); };
    (@body [$($unsafe:tt)?] $name:ident ($($argument:ident: $type:ty),*)) => {
        #[inline]
        #[allow(non_snake_case, clippy::too_many_arguments)]
        $($unsafe)? fn $name($($argument: $type),*) -> super::Result {
            static SYMBOL: super::Symbol =
                super::Symbol::new(crate::sys::words::c_name(concat!(stringify!($name), "\0")));
            type Function = unsafe extern "C-unwind" fn($($type),*) -> i32;
            let address = SYMBOL.address().ok_or(super::results::UNINITIALIZED)?;
            // SAFETY: the loader's function of this name has the declared signature.
            match unsafe { std::mem::transmute::<usize, Function>(address)($($argument),*) } {
                0 => Ok(()),
                result => Err(result),
            }
        }
    };
}

use declare;

/// Runs a call that writes the object that it makes to its last argument.
fn created<T>(create: impl FnOnce(&mut Option<T>) -> Result) -> Result<T> {
    let mut object = None;
    create(&mut object)?;
    object.ok_or(results::UNINITIALIZED)
}

/// Runs a query that takes a count and an array: first for the count, then with that much room.
/// The array is null the first time. A failure gives an empty list.
fn listed<T: Clone, Count>(blank: T, query: impl Fn(&mut Count, *mut T) -> Result) -> Vec<T>
where
    Count: Copy + Default + TryInto<usize>,
{
    let length = |count: Count| count.try_into().unwrap_or(0);
    let mut count = Count::default();
    if query(&mut count, std::ptr::null_mut()).is_err() || length(count) == 0 {
        return Vec::new();
    }
    let mut list = vec![blank; length(count)];
    let is_filled = query(&mut count, list.as_mut_ptr()).is_ok();
    list.truncate(if is_filled { length(count) } else { 0 });
    list
}

/// As [`listed`], for a list of handles.
fn listed_handles<H: Handle>(query: impl Fn(&mut u32, *mut Option<H>) -> Result) -> Vec<H> {
    listed(None, query).into_iter().flatten().collect()
}
