//! Files, lines and inlined calls, from DWARF in a library or in a separate file.

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gimli::{Dwarf, EndianRcSlice, LittleEndian, SectionId};

use crate::elf::Elf;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// The sections that lines and inlined calls need. Those of variables and macros are left unread.
const SECTIONS: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

type Reader = EndianRcSlice<LittleEndian>;

/// A function at an address, and the line in it that the address belongs to.
#[derive(Default)]
pub(crate) struct SourceFrame {
    pub(crate) symbol: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
}

pub(crate) struct Lines(addr2line::Context<Reader>);

/// Finds a library's separate debug file where GDB would: by its build id, and then by its link.
pub(crate) fn separate_file(library: &Elf, path: &Path) -> Option<(Elf, PathBuf)> {
    let by_link = || {
        let (name, checksum) = library.debug_link.as_ref()?;
        let folder = path.parent()?;
        let mirrored = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").ok()?);
        let folders = [folder.into(), folder.join(".debug"), mirrored];
        folders.into_iter().find_map(|folder| {
            let path = folder.join(OsStr::from_bytes(name));
            let is_its_own = |file: &Elf| match library.build_id {
                Some(_) => file.build_id == library.build_id,
                None => file.checksum() == Some(*checksum),
            };
            let has_dwarf = |file: &Elf| dwarf_bytes(file) != 0;
            Some((Elf::open(&path).filter(has_dwarf).filter(is_its_own)?, path))
        })
    };
    (library.build_id.as_deref().and_then(by_build_id)).or_else(by_link)
}

fn by_build_id(id: &[u8]) -> Option<(Elf, PathBuf)> {
    let (first, rest) = id.split_first()?;
    let mut path = format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/");
    rest.iter()
        .try_for_each(|byte| write!(path, "{byte:02x}"))
        .ok()?;
    let path = PathBuf::from(path + ".debug");
    let file = Elf::open(&path).filter(|file| file.build_id.as_deref() == Some(id))?;
    Some((file, path))
}

/// How much memory a file's DWARF takes once it is read.
pub(crate) fn dwarf_bytes(file: &Elf) -> u64 {
    let sizes = SECTIONS.map(|section| file.section_bytes(section.name()));
    sizes.into_iter().fold(0, u64::saturating_add)
}

fn load(file: &Elf) -> Option<Dwarf<Reader>> {
    let section = |id: SectionId| {
        let bytes = match SECTIONS.contains(&id) && file.section_bytes(id.name()) != 0 {
            true => file.section(id.name()).ok_or(())?,
            false => Vec::new(),
        };
        Ok::<_, ()>(Reader::new(Rc::from(bytes), LittleEndian))
    };
    Dwarf::load(section).ok()
}

impl Lines {
    pub(crate) fn read(file: &Elf, path: &Path, max_bytes: u64) -> Option<Self> {
        let fits = |file: &Elf| (1..=max_bytes).contains(&dwarf_bytes(file));
        let mut dwarf = load(Some(file).filter(|file| fits(file))?)?;
        let shared = file.shared_link.as_ref().and_then(|(name, id)| {
            let path = path
                .canonicalize()
                .ok()?
                .with_file_name(OsStr::from_bytes(name));
            let named = Elf::open(&path).filter(|file| file.build_id.as_ref() == Some(id));
            load(&named.or_else(|| Some(by_build_id(id)?.0)).filter(fits)?)
        });
        if let Some(shared) = shared {
            dwarf.set_sup(shared);
        }
        addr2line::Context::from_dwarf(dwarf).ok().map(Self)
    }

    /// Returns the function that holds an address, and then each call that was inlined there.
    pub(crate) fn frames_at(&self, address: u64) -> Option<Vec<SourceFrame>> {
        let mut found = self.0.find_frames(address).skip_all_loads().ok()?;
        let mut frames = Vec::new();
        while let Some(frame) = found.next().ok()? {
            let symbol = (frame.function).and_then(|name| Some(name.raw_name().ok()?.into_owned()));
            let location = frame.location.as_ref();
            frames.push(SourceFrame {
                symbol,
                file: location.and_then(|location| location.file).map(Into::into),
                line: (location.and_then(|location| location.line)).filter(|&line| line != 0),
            });
        }
        frames.reverse();
        Some(frames)
    }
}
