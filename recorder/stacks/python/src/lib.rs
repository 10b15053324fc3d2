//! Reads CPython's frames from its memory: with no GIL, and with no call into the interpreter.
//!
//! The agent reads the frames of its own thread, which cannot change while the thread is inside a
//! GPU call. The collector reads those of another process, which change at any time. Both go
//! through [`Memory`], and every function here returns `None` for bytes that make no sense, so a
//! wrong pointer costs no more than the reads that the `Memory` allows.

mod code;
mod frames;
mod layout;
mod lines;

pub use code::{Names, Place};
pub use frames::{Frame, Frames, Step};
pub use layout::{Layout, Version};

/// An interpreter's address space.
pub trait Memory {
    /// Returns exactly `length` bytes, or `None` if they cannot be read.
    fn bytes(&mut self, address: usize, length: usize) -> Option<&[u8]>;

    #[inline(always)]
    fn array<const N: usize>(&mut self, object: usize, offset: usize) -> Option<[u8; N]> {
        self.bytes(object.wrapping_add(offset), N)?.try_into().ok()
    }

    #[inline(always)]
    fn word(&mut self, object: usize, offset: usize) -> Option<usize> {
        self.array(object, offset).map(usize::from_ne_bytes)
    }

    #[inline(always)]
    fn int(&mut self, object: usize, offset: usize) -> Option<i32> {
        self.array(object, offset).map(i32::from_ne_bytes)
    }

    #[inline(always)]
    fn byte(&mut self, object: usize, offset: usize) -> Option<u8> {
        self.array(object, offset).map(u8::from_ne_bytes)
    }
}
