//! What a kernel's counts say, in the same terms at every level.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gprec_format::blockmap::{Count, KernelMap, Level, Place};

use super::{Kernel, Sum, machine};

pub struct Profile<'a> {
    pub kernel: &'a Kernel,
    pub sum: &'a Sum,
    /// The basic blocks, indexed by their ids.
    pub blocks: Vec<Block<'a>>,
    /// The sum of the blocks' weights.
    pub weight: u128,
    /// The source lines, in the order of their files and numbers.
    pub lines: Vec<Line>,
    pub loops: Vec<Loop>,
    pub branches: Vec<Branch>,
    /// The instructions executed, by opcode.
    pub mix: BTreeMap<&'a str, u128>,
    /// The instructions, which only machine code has.
    pub code: Vec<Instruction<'a>>,
}

#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub id: usize,
    /// The block's offset in bytes from the start of the kernel or of its SPIR-V module.
    pub offset: Option<u64>,
    pub place: Option<Place>,
    pub function: Option<&'a str>,
    pub count: u128,
    /// How many instructions the block holds, where the level has instructions.
    pub size: Option<u64>,
    /// The active lanes of all the instructions that the block executed.
    pub lanes: Option<u128>,
    /// Whether the block only fills the space behind the kernel's end.
    pub is_padding: bool,
}

#[derive(Clone, Copy)]
pub struct Line {
    pub place: Place,
    pub count: u128,
    /// The instructions that were executed for this line, which only machine code tells.
    pub instructions: Option<u128>,
}

#[derive(Clone, Copy)]
pub struct Loop {
    pub block: usize,
    pub place: Option<Place>,
    pub entries: u128,
    pub iterations: u128,
}

#[derive(Clone, Copy)]
pub struct Branch {
    pub block: usize,
    pub place: Option<Place>,
    pub taken: u128,
    pub not_taken: u128,
}

#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    pub offset: u32,
    pub block: usize,
    pub place: Option<Place>,
    pub count: u128,
    pub lanes: Option<u128>,
    pub text: Option<&'a str>,
}

impl Block<'_> {
    /// Returns the instructions that the block executed, or at the level of source its count.
    pub fn weight(&self) -> u128 {
        self.count.saturating_mul(self.size.unwrap_or(1).into())
    }
}

impl<'a> Profile<'a> {
    pub(super) fn new(kernel: &'a Kernel, sum: &'a Sum) -> Self {
        let mut profile = Self {
            kernel,
            sum,
            blocks: Vec::new(),
            weight: 0,
            lines: Vec::new(),
            loops: Vec::new(),
            branches: Vec::new(),
            mix: BTreeMap::new(),
            code: Vec::new(),
        };
        if kernel.map.instructions.is_empty() {
            profile.evaluate();
        } else {
            machine::fold(&mut profile);
        }
        profile.weight = (profile.blocks.iter().map(Block::weight)).fold(0, u128::saturating_add);
        profile
    }

    /// Fills in the profile from a map that lists its blocks itself.
    fn evaluate(&mut self) {
        let map = &self.kernel.map;
        // A map's arithmetic wraps at 64 bits.
        let totals: Vec<u64> = self.sum.sites.iter().map(|&total| total as u64).collect();
        let work_items = self.sum.work_items as u64;
        let value = |count: &Count| u128::from(count.evaluate(work_items, &totals));
        let has_code = map.level != Level::Source;
        for (id, block) in map.blocks.iter().enumerate() {
            let count = value(&block.count);
            for kind in &block.instructions {
                *self.mix.entry(&kind.opcode).or_default() += count * u128::from(kind.number);
            }
            let sizes = block.instructions.iter().map(|kind| u64::from(kind.number));
            self.blocks.push(Block {
                id,
                offset: has_code.then_some(u64::from(block.offset) * 4),
                place: block.place,
                function: Some(&map.functions[block.function as usize]),
                count,
                size: has_code.then(|| sizes.sum()),
                lanes: None,
                is_padding: false,
            });
        }
        self.lines.extend(map.lines.iter().map(|line| Line {
            place: line.place,
            count: self.blocks[line.block as usize].count,
            instructions: None,
        }));
        self.lines.sort_by_key(|line| line.place);
        self.loops.extend(map.loops.iter().map(|mapped| Loop {
            block: mapped.block as usize,
            place: mapped.place,
            entries: value(&mapped.entries),
            iterations: value(&mapped.iterations),
        }));
        self.branches
            .extend(map.branches.iter().map(|branch| Branch {
                block: branch.block as usize,
                place: branch.place,
                taken: value(&branch.taken),
                not_taken: value(&branch.not_taken),
            }));
    }

    pub fn level(&self) -> Level {
        self.kernel.map.level
    }

    /// Whether its counts are means over its launches, and not their sums.
    pub fn is_averaged(&self) -> bool {
        self.kernel.map.property(KernelMap::AVERAGED).is_some()
    }

    /// Returns a block's part of the kernel's weight, unless nothing ran.
    pub fn share(&self, block: &Block) -> Option<f64> {
        (self.weight > 0).then(|| block.weight() as f64 / self.weight as f64)
    }

    pub fn instructions(&self) -> Option<u128> {
        (self.level() != Level::Source).then_some(self.weight)
    }

    /// Returns the part of `instructions` that was credited to padding, which cannot have run.
    pub fn padding(&self) -> u128 {
        let padding = self.blocks.iter().filter(|block| block.is_padding);
        padding.map(Block::weight).sum()
    }

    pub fn lanes(&self) -> Option<u128> {
        let lanes = self.blocks.iter().map(|block| block.lanes);
        lanes.reduce(|sum, lanes| Some(sum? + lanes?))?
    }

    pub fn work_items(&self) -> Option<u128> {
        (self.sum.work_items > 0).then_some(self.sum.work_items)
    }

    pub fn file(&self, place: Place) -> &'a str {
        &self.kernel.map.files[place.file as usize].name
    }

    /// Returns each opcode with its count. The commonest come first.
    pub fn opcodes(&self) -> Vec<(&'a str, u128)> {
        let mut opcodes: Vec<_> = self
            .mix
            .iter()
            .map(|(&name, &count)| (name, count))
            .collect();
        opcodes.sort_by_key(|&(_, count)| Reverse(count));
        opcodes
    }
}
