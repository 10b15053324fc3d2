//! What the counters of an instrumented kernel mean: plain data, which goes unchanged from a
//! rewriter through the agent's rings (feature `serde`) into a trace (feature `rkyv`).
//!
//! A kernel counts in *sites*. Its [`KernelMap`] turns their totals into counts of blocks, lines,
//! loops, branches and instructions, and each [`Buffer`] holds the sites of one invocation.
//!
//! These types are part of the file format, so their fields never change.

macro_rules! plain_data {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "rkyv", derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize))]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        $item
    )*};
}

mod buffer;
mod count;
mod map;
mod validate;

pub use buffer::Buffer;
pub use count::{Count, Term};
pub use map::{
    Block, Branch, File, Instruction, Instructions, KernelMap, Level, Line, Loop, Place, Uncounted,
};

/// The most counts in a [`Buffer`], and so the most sites.
pub const MAX_COUNTS: usize = 1 << 21;

/// The most that [`KernelMap::bytes`] may be.
pub const MAX_MAP_BYTES: usize = 24 << 20;
