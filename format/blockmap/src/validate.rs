//! What makes a map well-formed, so that whoever reads one may index with it.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{Count, KernelMap, MAX_COUNTS, MAX_MAP_BYTES, Uncounted};

const MAX_NAME_BYTES: usize = 1 << 20;
const MAX_REASON_BYTES: usize = 16 << 10;

impl KernelMap {
    /// Validates the map and gives it its id.
    pub fn finish(mut self) -> Result<Self, String> {
        self.validate()?;
        self.id = 0;
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        self.id = hasher.finish();
        Ok(self)
    }

    pub fn validate(&self) -> Result<(), String> {
        for (what, size, limit) in [
            ("bytes", self.bytes(), MAX_MAP_BYTES),
            ("sites", self.sites as usize, MAX_COUNTS),
            ("bytes of name", self.name.len(), MAX_NAME_BYTES),
        ] {
            if size > limit {
                return Err(format!(
                    "a block map with {size} {what} is over the limit of {limit}"
                ));
            }
        }
        let code = &self.instructions;
        if !code.is_empty() && !self.blocks.is_empty() {
            return Err("a block map has both blocks and instructions".into());
        }
        if !code.is_sorted_by(|first, next| first.offset < next.offset) {
            return Err("a block map's instructions are not in rising order of offset".into());
        }
        let sites = (self.counts().flat_map(|count| &count.terms))
            .map(|term| term.site)
            .chain(code.iter().map(|instruction| instruction.site))
            .chain(code.iter().filter_map(|instruction| instruction.lanes_site));
        check("site", sites, self.sites as usize)?;
        let blocks = (self.lines.iter().map(|line| line.block))
            .chain(self.loops.iter().map(|a_loop| a_loop.block))
            .chain(self.branches.iter().map(|branch| branch.block));
        check("block", blocks, self.blocks.len())?;
        let functions = self.blocks.iter().map(|block| block.function);
        check("function", functions, self.functions.len())?;
        let places = (self.lines.iter().map(|line| line.place))
            .chain(self.blocks.iter().filter_map(|block| block.place))
            .chain(self.loops.iter().filter_map(|a_loop| a_loop.place))
            .chain(self.branches.iter().filter_map(|branch| branch.place))
            .chain(code.iter().filter_map(|instruction| instruction.place));
        check("file", places.map(|place| place.file), self.files.len())
    }

    /// Its size in memory, which its size in a trace does not pass.
    pub fn bytes(&self) -> usize {
        let opcodes = self.blocks.iter().flat_map(|block| &block.instructions);
        let texts = (self.files.iter().map(|file| &file.name))
            .chain(&self.functions)
            .chain(opcodes.map(|instruction| &instruction.opcode))
            .chain(
                self.instructions
                    .iter()
                    .filter_map(|instruction| instruction.text.as_ref()),
            )
            .chain(
                self.properties
                    .iter()
                    .flat_map(|property| [&property.0, &property.1]),
            )
            .chain([&self.name]);
        let lists = [
            size_of_val(&*self.files),
            size_of_val(&*self.functions),
            size_of_val(&*self.blocks),
            size_of_val(&*self.lines),
            size_of_val(&*self.loops),
            size_of_val(&*self.branches),
            size_of_val(&*self.instructions),
            size_of_val(&*self.properties),
        ];
        (lists.into_iter().chain(texts.map(String::len)))
            .chain(self.counts().map(|count| size_of_val(&*count.terms)))
            .chain(
                self.blocks
                    .iter()
                    .map(|block| size_of_val(&*block.instructions)),
            )
            .sum()
    }

    fn counts(&self) -> impl Iterator<Item = &Count> {
        let loops = self
            .loops
            .iter()
            .map(|a_loop| [&a_loop.entries, &a_loop.iterations]);
        let branches = self
            .branches
            .iter()
            .map(|branch| [&branch.taken, &branch.not_taken]);
        (self.blocks.iter().map(|block| &block.count)).chain(loops.chain(branches).flatten())
    }
}

impl Uncounted {
    /// Cuts its texts, such as a compiler's log, to what a trace takes.
    pub fn bounded(mut self) -> Self {
        let Self { name, reason, .. } = &mut self;
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
        self
    }
}

fn check(what: &str, mut indices: impl Iterator<Item = u32>, length: usize) -> Result<(), String> {
    match indices.find(|&index| index as usize >= length) {
        Some(index) => Err(format!(
            "a block map refers to {what} {index}, but has only {length}"
        )),
        None => Ok(()),
    }
}
