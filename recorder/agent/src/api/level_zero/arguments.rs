//! Gives types to the machine words of an intercepted call.
//!
//! A hook declares the arguments that it needs as a tuple, in the order of the API's own signature,
//! and leaves off those at the end that it does not. The row of `table` that names the hook vouches
//! for that signature, so the hook itself can be safe code.

use std::ffi::{CStr, c_char};
use std::slice::Iter;

use crate::intel::driver::{
    CommandList, CommandQueue, Context, Device, Driver, Event, EventPool, Fence, Graph, Handle,
    Image, Kernel, Module,
};
use crate::sys::words::array;

pub(super) trait Argument: Sized {
    /// Takes the words of one argument. Returns `None` for a null that the API does not allow, and
    /// the hook is then left out: the driver will refuse the call, or has.
    ///
    /// # Safety
    /// The words must be an argument of this type. What it points to must be initialised, and must
    /// outlive the result.
    unsafe fn take(words: &mut Iter<usize>) -> Option<Self>;
}

/// A size, or an address that is only compared.
impl Argument for usize {
    #[inline(always)]
    unsafe fn take(words: &mut Iter<usize>) -> Option<Self> {
        words.next().copied()
    }
}

/// The upper half of its word is undefined.
impl Argument for u32 {
    #[inline(always)]
    unsafe fn take(words: &mut Iter<usize>) -> Option<Self> {
        words.next().map(|&word| word as u32)
    }
}

/// This many words that the hook does not need.
pub(super) struct Skip<const WORDS: usize = 1>;

impl<const WORDS: usize> Argument for Skip<WORDS> {
    #[inline(always)]
    unsafe fn take(words: &mut Iter<usize>) -> Option<Self> {
        words.nth(WORDS - 1).map(|_| Self)
    }
}

/// An argument that may be null.
impl<T: Argument> Argument for Option<T> {
    #[inline(always)]
    unsafe fn take(words: &mut Iter<usize>) -> Option<Self> {
        // SAFETY: the caller's promise holds for the argument that is not null.
        Some(unsafe { T::take(words) })
    }
}

impl<T> Argument for &T {
    #[inline(always)]
    unsafe fn take(words: &mut Iter<usize>) -> Option<Self> {
        // SAFETY: the caller vouches for the pointer.
        unsafe { (*words.next()? as *const T).as_ref() }
    }
}

/// An answer that the driver has written, and that the hook may change.
impl<T> Argument for &mut T {
    #[inline(always)]
    unsafe fn take(words: &mut Iter<usize>) -> Option<Self> {
        // SAFETY: the caller vouches for the pointer.
        unsafe { (*words.next()? as *mut T).as_mut() }
    }
}

impl Argument for &CStr {
    unsafe fn take(words: &mut Iter<usize>) -> Option<Self> {
        let address = words.next().filter(|&&address| address != 0)?;
        // SAFETY: the caller vouches for the string.
        Some(unsafe { CStr::from_ptr(*address as *const c_char) })
    }
}

/// Two arguments: a count, and an array of so many handles.
impl<H: Handle> Argument for &[Option<H>] {
    #[inline(always)]
    unsafe fn take(words: &mut Iter<usize>) -> Option<Self> {
        let (count, address) = (*words.next()? as u32, *words.next()?);
        // SAFETY: the caller vouches for the array, and `Option<H>` is a handle that may be null.
        Some(unsafe { array(address, count as usize) })
    }
}

/// Two arguments: a pointer to a count, and an array that the driver has filled with so many.
pub(super) struct Listed<'a, H>(pub(super) &'a [Option<H>]);

impl<H: Handle> Argument for Listed<'_, H> {
    unsafe fn take(words: &mut Iter<usize>) -> Option<Self> {
        // SAFETY: the caller vouches for both pointers.
        unsafe {
            let (&count, address) = <(&u32, usize)>::take(words)?;
            Some(Self(array(address, count as usize)))
        }
    }
}

/// The handle that the driver has made, and written through a pointer.
pub(super) struct Created<H>(pub(super) H);

impl<H: Handle> Argument for Created<H> {
    unsafe fn take(words: &mut Iter<usize>) -> Option<Self> {
        // SAFETY: the caller vouches for the pointer, and for the handle behind it.
        unsafe { H::from_word(*<&usize>::take(words)?).map(Self) }
    }
}

macro_rules! handles {
    ($($name:ident)*) => {$(
        impl Argument for $name {
            #[inline(always)]
            unsafe fn take(words: &mut Iter<usize>) -> Option<Self> {
                // SAFETY: the caller vouches for the handle.
                unsafe { Self::from_word(*words.next()?) }
            }
        }
    )*};
}

handles! {
    Driver Device Context CommandQueue CommandList Fence EventPool Event Graph Image Module Kernel
}

macro_rules! tuples {
    ($(($($part:ident)*))*) => {$(
        impl<$($part: Argument),*> Argument for ($($part,)*) {
            #[inline(always)]
            unsafe fn take(words: &mut Iter<usize>) -> Option<Self> {
                // SAFETY: the caller vouches for each argument.
                Some(unsafe { ($($part::take(words)?,)*) })
            }
        }
    )*};
}

tuples! { (A B) (A B C) (A B C D) (A B C D E) }
