//! The block map: plain data that turns a kernel's counter buffer into counts of blocks, lines,
//! loops and branches.
//!
//! Few blocks have a counter of their own. Every figure is a [`Count`], a sum over the *sites* that
//! do, and counts work-items: a block that each of 64 work-items runs twice has the count 128.

pub use gprec_blockmap::{Block, Branch, Count, Instructions, Line, Loop, Place, Term};

/// What the rewriter did to one program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BlockMap {
    /// The files that [`Place::file`] indexes.
    pub files: Vec<SourceFile>,
    /// The kernels that are counted.
    pub kernels: Vec<Kernel>,
    /// The kernels that are not.
    pub skipped: Vec<Skipped>,
}

/// A file of the program's source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// The name that the caller, or the module's debug information, gave it.
    pub name: String,
    /// Its text. A SPIR-V module seldom carries it.
    pub text: Option<String>,
}

/// A kernel that has to run unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    /// The kernel's name.
    pub name: String,
    /// Why, and what the user can do about it.
    pub reason: String,
}

/// A counted kernel, with every function that it can reach.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    /// The name by which the program knows it.
    pub name: String,
    /// The name of its instrumented copy in the rewritten program.
    pub entry: String,
    /// The index of the hidden argument, which is also the number of the kernel's own arguments.
    pub argument: u32,
    /// The buffer holds `sites * buckets` counts of 64 bits, as `[site][bucket]`. May be 0.
    pub sites: u32,
    /// A site's total is the wrapping sum of its buckets.
    pub buckets: u32,
    /// The names that [`Block::function`] indexes. The kernel itself is first.
    pub functions: Vec<String>,
    /// A block's id is its index. One whose count is 0 never ran.
    pub blocks: Vec<Block>,
    /// The lines on which a statement starts, each once, sorted by file and line.
    pub lines: Vec<Line>,
    /// Its loops.
    pub loops: Vec<Loop>,
    /// Its branches, other than the tests of loops in source.
    pub branches: Vec<Branch>,
}

impl Kernel {
    /// The size of the counter buffer. Never 0, as drivers refuse an empty buffer.
    pub fn buffer_bytes(&self) -> usize {
        (self.sites as usize * self.buckets as usize).max(1) * size_of::<u64>()
    }
}
