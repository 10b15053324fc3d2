//! A kernel's map, at any level.

use crate::Count;

plain_data! {
    /// One counted kernel, with every function that it can reach.
    ///
    /// Rewritten source and SPIR-V come with `blocks`. Machine code comes with `instructions`
    /// only, which the analyzer folds into blocks.
    #[derive(Default)]
    pub struct KernelMap {
        /// A hash of the other fields, by which invocations refer to the map.
        pub id: u64,
        /// The id that the kernel's commands have, where it is known.
        pub kernel_id: Option<u64>,
        /// The kernel's name as the driver gave it.
        pub name: String,
        pub level: Level,
        /// The id of the module that holds the kernel's SPIR-V or machine code.
        pub module: Option<u64>,
        /// May be 0.
        pub sites: u32,
        /// What [`Place::file`] indexes.
        pub files: Vec<File>,
        /// The names that [`Block::function`] indexes. The kernel itself is first.
        pub functions: Vec<String>,
        /// A block's id is its index.
        pub blocks: Vec<Block>,
        /// The lines on which a statement starts, each once, sorted by file and line.
        pub lines: Vec<Line>,
        pub loops: Vec<Loop>,
        /// Other than the tests of loops in source.
        pub branches: Vec<Branch>,
        /// In rising order of offset.
        pub instructions: Vec<Instruction>,
        /// Whatever else is known, under lower_snake_case names.
        pub properties: Vec<(String, String)>,
    }

    /// The form in which a kernel was counted, which decides what a count counts.
    #[derive(Copy, Default)]
    pub enum Level {
        /// OpenCL C, in work-items.
        #[default]
        Source,
        /// In work-items.
        Spirv,
        /// NVIDIA's machine code, in warps.
        Sass,
        /// Intel's machine code, in hardware threads.
        Gen,
    }

    /// A file of the kernel's source.
    pub struct File {
        pub name: String,
        /// The id of the module that holds its text.
        pub module: Option<u64>,
    }

    /// A line of a file. Code from a macro is placed where the macro was used.
    #[derive(Copy, PartialOrd, Ord)]
    pub struct Place {
        /// An index into the map's files.
        pub file: u32,
        /// Lines count from 1.
        pub line: u32,
    }

    /// Code that is entered only at its start and left only at its end.
    pub struct Block {
        /// How often it ran.
        pub count: Count,
        /// An index into the map's functions.
        pub function: u32,
        /// Where it starts. `None` in SPIR-V without line information.
        pub place: Option<Place>,
        /// In source, the byte offset in its file. In SPIR-V, the word offset of its `OpLabel` in
        /// the original module.
        pub offset: u32,
        /// Its instructions by opcode, without labels and debug information. Empty in source.
        pub instructions: Vec<Instructions>,
    }

    /// The instructions of one block that share an opcode.
    pub struct Instructions {
        /// Such as `OpFMul`.
        pub opcode: String,
        /// How many the block holds.
        pub number: u32,
    }

    /// A line, which has the count of the first statement or instruction that starts on it.
    #[derive(Copy)]
    pub struct Line {
        pub place: Place,
        /// That statement's block: an index into the map's blocks.
        pub block: u32,
    }

    /// A loop. Its mean trip count is `iterations / entries`.
    pub struct Loop {
        /// The block that holds the loop statement, or else the loop's header.
        pub block: u32,
        pub place: Option<Place>,
        /// How often it was reached from outside.
        pub entries: Count,
        /// How often its body began.
        pub iterations: Count,
    }

    /// A choice between two ways: an `if`, a conditional branch, or one label of a `switch` against
    /// all its others.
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

    /// An instruction of machine code. Several may share a site.
    #[derive(Default)]
    pub struct Instruction {
        /// In bytes from the kernel's start.
        pub offset: u32,
        /// The site that counts its executions.
        pub site: u32,
        /// The site that sums the lanes, or threads of a warp, that were active in them.
        pub lanes_site: Option<u32>,
        /// The producer's number for its basic block.
        pub block: Option<u32>,
        /// Its assembly. Without it, the analyzer disassembles the map's module.
        pub text: Option<String>,
        pub place: Option<Place>,
    }

    /// A kernel that ran without counters, in all of its launches or in some.
    #[derive(PartialOrd, Ord)]
    pub struct Uncounted {
        pub name: String,
        pub kernel_id: Option<u64>,
        /// Why, and what the user can do about it.
        pub reason: String,
    }
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Spirv => "spirv",
            Self::Sass => "sass",
            Self::Gen => "gen",
        }
    }

    /// What a count counts.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Source | Self::Spirv => "work-item",
            Self::Sass => "warp",
            Self::Gen => "thread",
        }
    }
}

impl KernelMap {
    /// The property that names an Intel GPU's instruction set as `iga64 -p` does.
    pub const PLATFORM: &str = "platform";

    /// The property of a kernel whose counts were known only as rounded means over its launches.
    pub const AVERAGED: &str = "averaged";

    pub fn property(&self, name: &str) -> Option<&str> {
        let found = self.properties.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.as_str())
    }
}
