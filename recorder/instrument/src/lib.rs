//! Kernel rewriters that count basic blocks.

mod map;

pub use map::*;
