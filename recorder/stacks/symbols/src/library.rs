//! What one library's files say about its addresses.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gprec_ring::{FileIdentity, LibraryFile};

use crate::debug::{self, Lines, SourceFrame};
use crate::elf::Elf;
use crate::operators::Overloads;

/// DWARF is read into memory whole. The lines of installed code are worth little, so it gets less.
const MAX_OWN_DWARF_BYTES: u64 = 1 << 30;
const MAX_INSTALLED_DWARF_BYTES: u64 = 16 << 20;

pub(crate) struct Library {
    file: Elf,
    stamp: Option<FileIdentity>,
    /// A separate debug file also has the symbols that the library was stripped of.
    separate: Option<Elf>,
    lines: Option<Lines>,
    overloads: OnceCell<Overloads>,
}

impl Library {
    /// Returns `None` unless it finds the very file that the process loaded.
    pub(crate) fn open(wanted: &LibraryFile, pid: u32, is_installed: bool) -> Option<Self> {
        let path = Path::new(OsStr::from_bytes(&wanted.path));
        // The process may be in a container that was started under `gprec`.
        let inside = PathBuf::from(format!("/proc/{pid}/root")).join(path.strip_prefix("/").ok()?);
        let (file, path) = [path, &inside].into_iter().find_map(|path| {
            let file = Elf::open(path).filter(|file| file.is(&wanted.identity))?;
            Some((file, path))
        })?;
        let max_bytes = match is_installed {
            true => MAX_INSTALLED_DWARF_BYTES,
            false => MAX_OWN_DWARF_BYTES,
        };
        let is_stripped = debug::dwarf_bytes(&file) == 0;
        // The C library is on every stack, and its debug package alone would take tens of megabytes.
        let separate = (is_stripped && !is_installed).then(|| debug::separate_file(&file, path));
        let separate = separate.flatten();
        Some(Self {
            stamp: file.stamp(),
            lines: match &separate {
                Some((separate, path)) => Lines::read(separate, path, max_bytes),
                None => Lines::read(&file, path, max_bytes),
            },
            separate: (separate.map(|(file, _)| file)).filter(|file| file.has_symbol_table),
            file,
            overloads: OnceCell::new(),
        })
    }

    pub(crate) fn has_lines(&self) -> bool {
        self.lines.is_some()
    }

    /// Returns the function that holds an address, and then each call that was inlined there.
    pub(crate) fn frames_at(&self, address: u64) -> Vec<SourceFrame> {
        let found = self
            .lines
            .as_ref()
            .and_then(|lines| lines.frames_at(address));
        let mut frames = found.unwrap_or_default();
        frames.resize_with(frames.len().max(1), SourceFrame::default);
        // DWARF gives a function without linkage only its bare name, and the symbol has its scopes.
        let symbols = match &self.separate {
            Some(separate) => Some(separate),
            None => Some(&self.file).filter(|file| file.stamp() == self.stamp),
        };
        let symbol = symbols.and_then(|symbols| symbols.symbol_at(address));
        let is_mangled = symbol.as_ref().is_some_and(|name| name.starts_with("_Z"));
        if is_mangled || frames[0].symbol.is_none() {
            frames[0].symbol = symbol;
        }
        frames
    }

    pub(crate) fn operator(&self, overload: &str) -> String {
        let overloads = self.overloads.get_or_init(|| Overloads::read(&self.file));
        overloads.operator(overload)
    }
}
