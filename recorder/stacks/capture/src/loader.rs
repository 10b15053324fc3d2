//! Questions to the dynamic linker that take none of its locks.
//!
//! `dl_iterate_phdr`, `dladdr` and `dlsym` all lock. A thread can hold those locks while it waits
//! for one that our caller holds, such as the GIL, and a child that is forked while we hold one
//! inherits it locked. `_dl_find_object` has neither fault.

use std::ffi::{CStr, c_char, c_int};

/// The public part of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic: usize,
    next: *const LinkMap,
}

/// `struct dl_find_object`.
#[repr(C)]
#[derive(Default)]
struct Answer {
    _flags: u64,
    object: Object,
    _reserved: [u64; 7],
}

/// A loaded executable or library. Another that is loaded after it has gone can compare equal.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Object {
    pub(crate) start: usize,
    end: usize,
    pub(crate) link_map: usize,
    pub(crate) eh_frame_header: usize,
}

impl Object {
    /// Returns what was added to the file's addresses, the address of its dynamic section, and the
    /// name by which it was loaded, which is empty for the executable.
    ///
    /// # Safety
    /// The object must stay loaded while the name is used.
    pub(crate) unsafe fn link<'a>(&self) -> (usize, usize, &'a CStr) {
        // SAFETY: the linker keeps the map and its name as long as the object.
        unsafe {
            let map = &*(self.link_map as *const LinkMap);
            let name = (!map.name.is_null()).then(|| CStr::from_ptr(map.name));
            (map.bias, map.dynamic, name.unwrap_or_default())
        }
    }
}

#[derive(Clone, Copy)]
pub struct Loader(unsafe extern "C" fn(usize, *mut Answer) -> c_int);

impl Loader {
    /// Returns `None` before glibc 2.35, unless the distribution has added the function. This
    /// look-up does lock, so make it when the agent is loaded.
    pub fn find() -> Option<Self> {
        let (name, version) = (c"_dl_find_object".as_ptr(), c"GLIBC_2.35".as_ptr());
        // SAFETY: both are C strings, and the function of that name has the type of our field.
        // `dlerror` keeps a failure from the program.
        unsafe {
            let address = libc::dlvsym(libc::RTLD_DEFAULT, name, version);
            if address.is_null() {
                libc::dlerror();
            }
            std::mem::transmute::<*mut libc::c_void, Option<_>>(address).map(Self)
        }
    }

    #[inline]
    pub(crate) fn object_at(self, address: usize) -> Option<Object> {
        let mut answer = Answer::default();
        // SAFETY: it takes any address, and a place for the answer.
        (unsafe { self.0(address, &mut answer) } == 0).then_some(answer.object)
    }

    /// Returns an address in each object that is sure to stay loaded.
    ///
    /// The linker's list begins with the objects that the program started with, and one of those is
    /// the linker itself. The entries before that one never change, so they need no lock.
    pub(crate) fn permanent_objects(self) -> Vec<usize> {
        // SAFETY: the call has no precondition.
        let [program, linker] =
            [libc::AT_PHDR, libc::AT_BASE].map(|key| unsafe { libc::getauxval(key) } as usize);
        let link_map = |address| Some(self.object_at(address)?.link_map as *const LinkMap);
        let (Some(mut entry), Some(last)) = (link_map(program), link_map(linker)) else {
            return Vec::new();
        };
        let mut addresses = Vec::new();
        while entry != last && !entry.is_null() {
            // SAFETY: the entry comes before the linker's, so it is never freed.
            let map = unsafe { &*entry };
            addresses.push(map.dynamic);
            entry = map.next;
        }
        addresses
    }
}
