//! What is Intel's own in its binaries: the older container, and the numbers of its platforms.
//!
//! ```text
//! device binary  magic, version, core, pointer size, kernels, stepping, size of a patch list,
//!                that list; then for each kernel: checksum, hash[2], the sizes of its name, patch
//!                list, code and three state heaps, unpadded size; name, code, heaps, patch list
//! debug data     magic, version, size, core, stepping, pointer size, kernels; then for each
//!                kernel: the sizes of its name, ELF file and a second blob; those three
//! ```

use anyhow::{Context, Result};

use super::elf::Elf;
use super::{Binary, Code, Isa, Symbol};

pub(super) const MAGIC: &[u8] = b"CTNI";

/// The types of the older container's sections.
pub(super) const DEVICE_BINARY: u32 = 0xff00_0005;
pub(super) const DEBUG: u32 = 0xff00_0008;

/// `iga64`'s name for a platform, its core family, and its product families.
const PLATFORMS: [(&str, u32, &[u32]); 7] = [
    ("12p1", 18, &[29, 30, 31, 32, 33, 1210]),
    ("xehp", 0x0c05, &[1250]),
    ("xehpg", 0x0c07, &[1270, 1272, 1273]),
    ("xehpc", 0x0c08, &[1271]),
    ("xe2", 0x0c09, &[1274, 1275]),
    ("xe3", 0x1e00, &[1300, 1340]),
    ("xe3p", 0x2300, &[1360, 1380]),
];

fn platform_of_core(core: u32) -> Option<&'static str> {
    Some(PLATFORMS.iter().find(|platform| platform.1 == core)?.0)
}

pub(super) fn zebin_platform(elf: &Elf) -> Option<&'static str> {
    let mut notes = Fields(elf.section(".note.intelgt.compat")?);
    loop {
        let [owner_bytes, value_bytes, kind] = notes.words().ok()?;
        notes.take(owner_bytes.checked_next_multiple_of(4)?).ok()?;
        let value = notes.take(value_bytes.checked_next_multiple_of(4)?).ok()?;
        let platform = match (kind, Fields(value).words()) {
            (1, Ok([product])) => (PLATFORMS
                .iter()
                .find(|(_, _, products)| products.contains(&product)))
            .map(|&(name, _, _)| name),
            (2, Ok([core])) => platform_of_core(core),
            _ => None,
        };
        if platform.is_some() {
            return platform;
        }
    }
}

/// The debug data has each kernel's code too, so either part will do.
pub(super) fn older_container<'a>(
    code: Option<&'a [u8]>,
    debug: Option<&'a [u8]>,
) -> Result<Binary<'a>> {
    let mut binary = Binary {
        isa: Isa::Intel(None),
        sections: Vec::new(),
        symbols: Default::default(),
    };
    if let Some(mut fields) = debug.filter(|bytes| !bytes.is_empty()).map(Fields) {
        let [_, _, _, core, _, _, kernels] = fields.words()?;
        binary.isa = Isa::Intel(platform_of_core(core));
        for _ in 0..kernels {
            let [name, elf, blob] = fields.words()?;
            let (name, elf) = (fields.name(name)?, fields.take(elf)?);
            fields.take(blob)?;
            if !elf.is_empty() {
                let own = Elf::parse(elf)?.binary(Isa::Intel(None))?.sections;
                let own = own.into_iter().next().unwrap_or_default();
                *kernel(&mut binary, name) = Code { name, ..own };
            }
        }
    }
    if let Some(mut fields) = code.map(Fields) {
        let [_, _, core, _, kernels, _, patches] = fields.words()?;
        binary.isa = Isa::Intel(platform_of_core(core));
        fields.take(patches)?;
        for _ in 0..kernels {
            let [_, _, _, name, patches, code, general, dynamic, surface, _] = fields.words()?;
            let name = fields.name(name)?;
            kernel(&mut binary, name).bytes = fields.take(code)?;
            for bytes in [general, dynamic, surface, patches] {
                fields.take(bytes)?;
            }
        }
    }
    Ok(binary)
}

fn kernel<'b, 'a>(binary: &'b mut Binary<'a>, name: &'a [u8]) -> &'b mut Code<'a> {
    let symbol = binary.symbols.entry(name).or_insert_with(|| {
        binary.sections.push(Code {
            name,
            ..Code::default()
        });
        Symbol {
            section: binary.sections.len() - 1,
            ..Symbol::default()
        }
    });
    &mut binary.sections[symbol.section]
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take(&mut self, bytes: u32) -> Result<&'a [u8]> {
        let taken = self.0.split_off(..bytes as usize);
        taken.context("it is shorter than its headers say")
    }

    fn words<const N: usize>(&mut self) -> Result<[u32; N]> {
        let (words, _) = self.take(4 * N as u32)?.as_chunks();
        Ok(std::array::from_fn(|at| u32::from_le_bytes(words[at])))
    }

    fn name(&mut self, bytes: u32) -> Result<&'a [u8]> {
        let padded = self.take(bytes)?;
        Ok(padded.split(|&byte| byte == 0).next().unwrap_or(padded))
    }
}
