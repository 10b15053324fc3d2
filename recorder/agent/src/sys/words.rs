//! Calls in machine words. Our wrappers pass integers and pointers on as they came, so they need
//! no declarations.

use std::ffi::{CStr, c_char};

/// Applies a macro to each argument count that a wrapped function has.
macro_rules! for_each_arity {
    ($apply:ident) => {
        $apply! {
            0: ;
            1: a;
            2: a b;
            3: a b c;
            4: a b c d;
            5: a b c d e;
            6: a b c d e f;
            7: a b c d e f g;
            8: a b c d e f g h;
            9: a b c d e f g h i;
            10: a b c d e f g h i j;
            11: a b c d e f g h i j k;
            12: a b c d e f g h i j k l;
            13: a b c d e f g h i j k l m;
            14: a b c d e f g h i j k l m n;
            16: a b c d e f g h i j k l m n o p;
        }
    };
}

pub(crate) use for_each_arity;

/// Calls a C function. A result of 32 bits comes back in the low half of the word.
///
/// # Safety
/// `target` must be a function that takes these integers and pointers.
#[inline(always)]
pub(crate) unsafe fn invoke(target: usize, arguments: &[usize]) -> usize {
    macro_rules! word {
        ($argument:ident) => {
            usize
        };
    }
    macro_rules! by_count {
        ($($count:literal: $($argument:ident)*;)*) => {
            match *arguments {
                // SAFETY: the caller vouches for the signature.
                $([$($argument),*] => unsafe {
                    type Target = unsafe extern "C-unwind" fn($(word!($argument)),*) -> usize;
                    std::mem::transmute::<usize, Target>(target)($($argument),*)
                },)*
                _ => unreachable!("no wrapper has this many arguments"),
            }
        };
    }
    for_each_arity!(by_count)
}

pub(crate) const fn c_name(with_nul: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(with_nul.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("not a C string"),
    }
}

/// The items at `address`. Null is empty.
///
/// # Safety
/// The driver must have read or written that many there, or be about to.
pub(crate) unsafe fn array<'a, T>(address: usize, length: usize) -> &'a [T] {
    match address {
        0 => &[],
        // SAFETY: the caller vouches for them.
        _ => unsafe { std::slice::from_raw_parts(address as *const T, length) },
    }
}

/// The bytes at `address`: `length` of them, or for a length of 0 a C string. Null is empty.
///
/// # Safety
/// The driver must have read the same bytes, or be about to.
pub(crate) unsafe fn bytes<'a>(address: usize, length: usize) -> &'a [u8] {
    // SAFETY: the caller vouches for them.
    unsafe {
        match (address, length) {
            (1.., 0) => CStr::from_ptr(address as *const c_char).to_bytes(),
            _ => array(address, length),
        }
    }
}
