//! The executable and the libraries that this thread's stacks have passed through.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use gprec_ring::{Clock, FileIdentity, LibraryFile};
use rustc_hash::FxHashMap;

use crate::image::Image;
use crate::loader::{Loader, Object};
use crate::pauses::Pauses;
use crate::unloads::Period;

/// A library that we knew has been unloaded, so nothing that was cached about addresses holds.
pub(crate) struct Stale;

pub(crate) struct Library {
    pub(crate) object: Object,
    pub(crate) image: Image,
    /// The address by which it was found.
    address: usize,
    /// `None` for one that is never unloaded.
    marks: Option<Marks>,
    pub(crate) file_name: String,
    file: Option<LibraryFile>,
}

/// What tells a library from another that has been loaded in its place. The linker gives that one
/// the same addresses if it is of the same size, and often the same `link_map`.
struct Marks {
    header: [u8; 64],
    /// Its build id and the address of that, or else the name by which it was loaded.
    build_id: Option<(usize, Vec<u8>)>,
    name: CString,
    pauses: Pauses,
}

pub(crate) struct Libraries {
    loader: Loader,
    clock: Clock,
    /// The `link_map` of each object that the program started with, and an address in it.
    permanent: Vec<(usize, usize)>,
    by_link_map: FxHashMap<usize, u32>,
    pub(crate) all: Vec<Library>,
    /// For each of them, the period in which it was last checked.
    checked: Vec<Option<Period>>,
}

impl Libraries {
    /// Starts with the objects that the program started with.
    pub(crate) fn new(loader: Loader, clock: Clock) -> Self {
        let addresses = loader.permanent_objects().into_iter();
        let with_link_map = |address| Some((loader.object_at(address)?.link_map, address));
        let mut libraries = Self {
            loader,
            clock,
            permanent: addresses.filter_map(with_link_map).collect(),
            by_link_map: FxHashMap::default(),
            all: Vec::new(),
            checked: Vec::new(),
        };
        for (_, address) in libraries.permanent.clone() {
            // SAFETY: the object is never unloaded.
            let _ = unsafe { libraries.at(address) };
        }
        libraries
    }

    /// Returns the index of the library that holds an address, if one does.
    ///
    /// # Safety
    /// That library must not be unloaded during the call. A return address on this thread's stack
    /// keeps it loaded, or else the program has a fault of its own.
    pub(crate) unsafe fn at(&mut self, address: usize) -> Result<Option<u32>, Stale> {
        let Some(object) = self.loader.object_at(address) else {
            return Ok(None);
        };
        if let Some(&index) = self.by_link_map.get(&object.link_map) {
            return self.check(index).map(|()| Some(index));
        }
        // SAFETY: the caller keeps it loaded now, and later uses come after a `check`.
        let (image, (_, _, name)) = unsafe { (Image::of(&object), object.link()) };
        let Some(image) = image else {
            return Ok(None);
        };
        let is_permanent = image.is_never_unloaded()
            || (self.permanent.iter()).any(|&(link_map, _)| link_map == object.link_map);
        let marks = (!is_permanent).then(|| Marks {
            // SAFETY: the image has found its header there.
            header: unsafe { *(image.header as *const [u8; 64]) },
            build_id: (image.build_id()).map(|id| (id.as_ptr() as usize, id.to_vec())),
            name: name.into(),
            pauses: Pauses::new(self.clock),
        });
        let path = loaded_path(name.to_bytes());
        let mut library = Library {
            object,
            image,
            address,
            marks,
            file_name: (path.file_name().unwrap_or_default().to_string_lossy()).into(),
            file: None,
        };
        if !is_permanent {
            library.file();
        }
        let index = self.all.len() as u32;
        self.by_link_map.insert(object.link_map, index);
        self.all.push(library);
        self.checked.push(None);
        Ok(Some(index))
    }

    /// Checks a library unless that has been done in this period. Its memory may be read only after
    /// [`Self::check`].
    #[inline]
    pub(crate) fn check_once(&mut self, index: u32, period: Option<Period>) -> Result<(), Stale> {
        if period.is_none() || self.checked[index as usize] != period {
            self.compare(index, period.is_some())?;
            self.checked[index as usize] = period;
        }
        Ok(())
    }

    /// Checks that the library is still the one at its addresses.
    pub(crate) fn check(&mut self, index: u32) -> Result<(), Stale> {
        self.compare(index, false)
    }

    /// Looking at a library's file takes a system call, so it is done only seldom or after a pause.
    fn compare(&mut self, index: u32, is_seldom: bool) -> Result<(), Stale> {
        let library = &mut self.all[index as usize];
        let Some(marks) = &mut library.marks else {
            return Ok(());
        };
        let has = |address: usize, bytes: &[u8]| {
            // SAFETY: it is asked only once an object of the same extent is known to be loaded
            // there, and for the build id once that also has the same header.
            unsafe { std::slice::from_raw_parts(address as *const u8, bytes.len()) == bytes }
        };
        let is_current = self.loader.object_at(library.address) == Some(library.object)
            && has(library.image.header, &marks.header)
            && match &marks.build_id {
                Some((address, id)) => has(*address, id),
                // SAFETY: the object has just been found.
                None if unsafe { library.object.link() }.2 != &*marks.name => false,
                // Only its file tells a library from a rebuilt one that differs in its lines alone.
                None => !(marks.pauses.has_paused() || is_seldom) || !library.was_rebuilt(),
            };
        if is_current { Ok(()) } else { Err(Stale) }
    }
}

impl Library {
    pub(crate) fn is_permanent(&self) -> bool {
        self.marks.is_none()
    }

    /// Describes the library's file. The library must be loaded.
    pub(crate) fn file(&mut self) -> &LibraryFile {
        let file = self.file.take().unwrap_or_else(|| self.find_file());
        self.file.insert(file)
    }

    #[cold]
    fn find_file(&self) -> LibraryFile {
        // The kernel's path holds even if the library was loaded by a relative one, or through a
        // link that has since been changed.
        let mapped = self.image.first_mapping().and_then(|range| {
            let name = format!("/proc/self/map_files/{:x}-{:x}", range.start, range.end);
            std::fs::read_link(name).ok()
        });
        // SAFETY: the library is loaded.
        let path =
            mapped.unwrap_or_else(|| loaded_path(unsafe { self.object.link() }.2.to_bytes()));
        let identity = match self.image.build_id() {
            Some(id) => FileIdentity::BuildId(id.to_vec()),
            None => stamp(&path),
        };
        let path = path.into_os_string().into_vec();
        LibraryFile {
            path: path.strip_suffix(b" (deleted)").unwrap_or(&path).to_vec(),
            identity,
        }
    }

    /// Whether its file has changed, and the new file is the one that is mapped.
    #[cold]
    fn was_rebuilt(&self) -> bool {
        self.file.as_ref().is_some_and(|file| {
            stamp(Path::new(OsStr::from_bytes(&file.path))) != file.identity
                && ![&FileIdentity::Gone, &file.identity].contains(&&self.find_file().identity)
        })
    }
}

fn stamp(path: &Path) -> FileIdentity {
    std::fs::metadata(path).map_or(FileIdentity::Gone, |metadata| {
        FileIdentity::stamp(&metadata)
    })
}

/// The path for the linker's name of an object.
fn loaded_path(name: &[u8]) -> PathBuf {
    let path = match name {
        [] => std::fs::read_link("/proc/self/exe"),
        _ => std::path::absolute(OsStr::from_bytes(name)),
    };
    path.unwrap_or_default()
}
