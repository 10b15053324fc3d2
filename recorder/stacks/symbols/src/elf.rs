//! An ELF file's symbols and sections.
//!
//! The file is read and never mapped: if someone overwrote a mapped file, `gprec` would die of
//! `SIGBUS`. A large library has tens of megabytes of names, so each is read only when it is needed.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use gprec_ring::FileIdentity;
use object::read::elf::{ElfFile64, SectionHeader, Sym};
use object::{CompressedFileRange, CompressionFormat, LittleEndian as LE};
use object::{Object, ObjectSection, ReadCache, elf};
use rustc_hash::FxHashMap;

const MAX_SYMBOL_BYTES: usize = 16 << 10;

struct Function {
    start: u64,
    length: u32,
    /// The offset of its name in the table of strings.
    name: u32,
}

pub(crate) struct Elf {
    file: File,
    pub(crate) build_id: Option<Vec<u8>>,
    /// The name and checksum of a separate file of debug information.
    pub(crate) debug_link: Option<(Vec<u8>, u32)>,
    /// The path and build id of a file with the debug information that `dwz` has factored out.
    pub(crate) shared_link: Option<(Vec<u8>, Vec<u8>)>,
    /// Whether the functions are all that it has, and not only those that it exports.
    pub(crate) has_symbol_table: bool,
    functions: Vec<Function>,
    strings_offset: u64,
    sections: FxHashMap<String, CompressedFileRange>,
}

impl Elf {
    pub(crate) fn open(path: &Path) -> Option<Self> {
        // Opening a pipe would block.
        let file = File::open(path.is_file().then_some(path)?).ok()?;
        let cache = ReadCache::new(file.try_clone().ok()?);
        let parsed = ElfFile64::<LE, _>::parse(&cache).ok()?;
        let has_symbol_table = !parsed.elf_symbol_table().is_empty();
        let symbols = match has_symbol_table {
            true => parsed.elf_symbol_table(),
            false => parsed.elf_dynamic_symbol_table(),
        };
        // Of several names for one function, the look-up takes the last, and globals come last.
        let mut functions: Vec<_> = (symbols.iter())
            .filter(|symbol| symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LE))
            .map(|symbol| Function {
                start: symbol.st_value(LE),
                length: symbol.st_size(LE).try_into().unwrap_or(0),
                name: symbol.st_name(LE),
            })
            .filter(|function| function.length != 0)
            .collect();
        functions.sort_by_key(|function| function.start);
        let strings = parsed.elf_section_table().section(symbols.string_section());
        let sections = parsed.sections().filter_map(|section| {
            let name = section.name().ok()?.replace(".zdebug_", ".debug_");
            Some((name, section.compressed_file_range().ok()?))
        });
        Some(Self {
            file,
            build_id: parsed.build_id().ok().flatten().map(Vec::from),
            debug_link: (parsed.gnu_debuglink().ok().flatten())
                .map(|(name, checksum)| (name.into(), checksum)),
            shared_link: (parsed.gnu_debugaltlink().ok().flatten())
                .map(|(path, id)| (path.into(), id.into())),
            has_symbol_table,
            functions,
            strings_offset: strings.map_or(0, |strings| strings.sh_offset(LE)),
            sections: sections.collect(),
        })
    }

    pub(crate) fn is(&self, identity: &FileIdentity) -> bool {
        match identity {
            FileIdentity::BuildId(id) => self.build_id.as_ref() == Some(id),
            stamp => self.stamp().as_ref() == Some(stamp),
        }
    }

    /// Changes when the file is overwritten in place.
    pub(crate) fn stamp(&self) -> Option<FileIdentity> {
        Some(FileIdentity::stamp(&self.file.metadata().ok()?))
    }

    pub(crate) fn checksum(&self) -> Option<u32> {
        let (mut hasher, mut block, mut offset) = (crc32fast::Hasher::new(), vec![0; 1 << 20], 0);
        loop {
            match self.file.read_at(&mut block, offset).ok()? {
                0 => return Some(hasher.finalize()),
                length => {
                    hasher.update(&block[..length]);
                    offset += length as u64;
                }
            }
        }
    }

    /// Returns the symbol of the function that holds an address. The nearest one before it will not
    /// do: in a stripped library that is an unrelated function.
    pub(crate) fn symbol_at(&self, address: u64) -> Option<String> {
        let after = (self.functions).partition_point(|function| function.start <= address);
        let function = (self.functions[..after].last())
            .filter(|function| address - function.start < function.length.into())?;
        let mut bytes = vec![0; MAX_SYMBOL_BYTES];
        let offset = self.strings_offset.checked_add(function.name.into())?;
        let length = self.file.read_at(&mut bytes, offset).ok()?;
        let name = bytes[..length].split(|&byte| byte == 0).next()?;
        Some(String::from_utf8_lossy(name).into_owned()).filter(|name| !name.is_empty())
    }

    /// The size of a section once it is decompressed, or 0 if there is none.
    pub(crate) fn section_bytes(&self, name: &str) -> u64 {
        (self.sections.get(name)).map_or(0, |range| range.uncompressed_size)
    }

    /// The caller checks [`Self::section_bytes`] first.
    pub(crate) fn section(&self, name: &str) -> Option<Vec<u8>> {
        let range = self.sections.get(name)?;
        if range.offset.checked_add(range.compressed_size)? > self.file.metadata().ok()?.len() {
            return None;
        }
        let mut stored = vec![0; range.compressed_size as usize];
        self.file.read_exact_at(&mut stored, range.offset).ok()?;
        let decoder: Box<dyn Read> = match range.format {
            CompressionFormat::None => return Some(stored),
            CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(&stored[..])),
            CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(&stored[..]).ok()?),
            _ => return None,
        };
        let mut bytes = Vec::new();
        let mut decoder = decoder.take(range.uncompressed_size);
        decoder.read_to_end(&mut bytes).ok().map(|_| bytes)
    }
}
