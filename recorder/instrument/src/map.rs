//! The block map: plain data that turns a kernel's counter buffer into counts of blocks, lines,
//! loops and branches.
//!
//! Few blocks have a counter of their own. Every figure is a [`Count`], a sum over the *sites* that
//! do, and counts work-items: a block that each of 64 work-items runs twice has the count 128.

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
    /// The name of its counting version in the rewritten program.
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

/// How often something ran: `per_item * work-items + Σ factor * total of site`.
///
/// The arithmetic wraps at 2^64, and the result is exact. Being linear, it holds for one launch and
/// for the sums over many.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Count {
    /// The factor of the launch's number of work-items: the product of its global sizes.
    pub per_item: i64,
    /// Sorted by site, with no factor of 0.
    pub terms: Vec<Term>,
}

/// One site's part in a [`Count`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// The site's index in the kernel's buffer.
    pub site: u32,
    /// What its total is multiplied by.
    pub factor: i64,
}

impl Count {
    /// The count, given each site's total over its buckets.
    ///
    /// # Panics
    /// If `site_totals` is shorter than [`Kernel::sites`].
    pub fn evaluate(&self, work_items: u64, site_totals: &[u64]) -> u64 {
        let base = work_items.wrapping_mul(self.per_item as u64);
        self.terms.iter().fold(base, |sum, term| {
            sum.wrapping_add(site_totals[term.site as usize].wrapping_mul(term.factor as u64))
        })
    }
}

/// A line of a file. Code from a macro is placed where the macro was used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// An index into [`BlockMap::files`].
    pub file: u32,
    /// From 1.
    pub line: u32,
}

/// Code that is entered only at its start and left only at its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// How often it ran.
    pub count: Count,
    /// An index into [`Kernel::functions`].
    pub function: u32,
    /// Where it starts. `None` in SPIR-V without line information.
    pub place: Option<Place>,
    /// In source, the byte offset in its file. In SPIR-V, the word offset of its `OpLabel` in the
    /// original module.
    pub offset: u32,
    /// Its instructions by opcode, without labels and debug information. Empty in source.
    pub instructions: Vec<Instructions>,
}

/// The instructions of one block that share an opcode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instructions {
    /// Such as `OpFMul`.
    pub opcode: String,
    /// How many the block holds.
    pub number: u32,
}

/// A line, which has the count of the first statement or instruction that starts on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    /// The line.
    pub place: Place,
    /// That statement's block: an index into [`Kernel::blocks`].
    pub block: u32,
}

/// A loop. Its mean trip count is `iterations / entries`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The block that holds the loop statement, or in SPIR-V the loop's header.
    pub block: u32,
    /// Where it is.
    pub place: Option<Place>,
    /// How often it was reached from outside.
    pub entries: Count,
    /// How often its body began.
    pub iterations: Count,
}

/// A choice between two ways: an `if`, a conditional branch, or one label of a `switch` against
/// all its others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The block that makes the choice.
    pub block: u32,
    /// Where the `if`, the branch or the label is.
    pub place: Option<Place>,
    /// How often the condition held, or the label was jumped to.
    pub taken: Count,
    /// How often not.
    pub not_taken: Count,
}
