//! Reads device binaries: which source line and which instruction lie at an offset from a symbol.
//!
//! It takes NVIDIA's cubins, Intel's zebins, and Intel's older container or its debug part alone.
//! The bytes come from a trace, so nothing in them is believed.

mod disassembly;
mod elf;
mod intel;
mod lines;
mod source;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

pub use lines::LineTable;
pub use source::{Margins, excerpt, read_source};

/// Instructions by their offset from a symbol.
pub type Listing = BTreeMap<u64, String>;

pub struct Binary<'a> {
    isa: Isa<'a>,
    sections: Vec<Code<'a>>,
    symbols: FxHashMap<&'a [u8], Symbol>,
}

enum Isa<'a> {
    /// NVIDIA's code comes with the whole cubin, which is what `nvdisasm` takes.
    Nvidia(&'a [u8]),
    /// Intel's code comes with `iga64`'s name for the platform, if it is one that we know.
    Intel(Option<&'static str>),
}

/// A kernel's code, with the functions that were placed behind it.
#[derive(Default)]
struct Code<'a> {
    name: &'a [u8],
    bytes: &'a [u8],
    lines: Vec<lines::Row>,
}

#[derive(Clone, Copy, Default)]
struct Symbol {
    section: usize,
    offset: u64,
    /// The symbol's index in the ELF symbol table.
    index: usize,
}

impl<'a> Binary<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if bytes.starts_with(intel::MAGIC) {
            return intel::older_container(None, Some(bytes));
        }
        let elf = elf::Elf::parse(bytes)?;
        match elf.section_of_type(intel::DEVICE_BINARY) {
            Some(code) => intel::older_container(Some(code), elf.section_of_type(intel::DEBUG)),
            None if elf.is_cubin() => elf.binary(Isa::Nvidia(bytes)),
            None => elf.binary(Isa::Intel(intel::zebin_platform(&elf))),
        }
    }

    /// Returns a symbol's line table, which is empty if the symbol is missing or was built without
    /// one.
    pub fn lines(&self, symbol: &str) -> LineTable<'_> {
        let table =
            |symbol: &Symbol| LineTable::new(&self.sections[symbol.section].lines, symbol.offset);
        let symbol = self.symbols.get(symbol.as_bytes());
        symbol.map(table).unwrap_or_default()
    }

    /// Disassembles Intel's code that has no container, and so does not say what GPU it is for.
    pub fn disassemble_bare(code: &[u8], platform: Option<&str>) -> Result<Listing> {
        let platform = platform.context("its code came without the name of its platform")?;
        disassembly::intel(code, Some(platform))
    }

    /// Runs the vendor's disassembler. If that is missing, the error says how to get it.
    pub fn disassemble(&self, symbols: &[&str]) -> Result<FxHashMap<String, Listing>> {
        let find = |name: &&str| Some((name.to_string(), *self.symbols.get(name.as_bytes())?));
        let found: Vec<(String, Symbol)> = symbols.iter().filter_map(find).collect();
        if found.is_empty() {
            return Ok(FxHashMap::default());
        }
        let listings: FxHashMap<Vec<u8>, Listing> = match self.isa {
            Isa::Nvidia(cubin) => {
                disassembly::nvidia(cubin, found.iter().map(|(_, symbol)| symbol.index))?
            }
            Isa::Intel(platform) => (found
                .iter()
                .map(|(_, symbol)| &self.sections[symbol.section]))
            .map(|code| Ok((code.name.into(), disassembly::intel(code.bytes, platform)?)))
            .collect::<Result<_>>()?,
        };
        let from_symbol = |(name, symbol): (String, Symbol)| {
            let listing = listings.get(self.sections[symbol.section].name)?;
            let rest = listing.range(symbol.offset..);
            let rest = rest.map(|(offset, text)| (offset - symbol.offset, text.clone()));
            Some((name, rest.collect()))
        };
        Ok(found.into_iter().filter_map(from_symbol).collect())
    }
}
