//! The handles by which a program gives ITT a name.
//!
//! A copy of ITT makes its own until it has found us, so ours have the same layouts. Programs read
//! their fields too.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use crate::core::cold::Cold;
use crate::core::guard::guard;

/// How the domains begin in which libraries describe their own work on the CPU. They make a task for
/// each piece of it on each thread, which would slow the program and bury the user's ranges.
const CPU_LIBRARIES: [&str; 5] = ["tbb", "dnnl", "mkldnn", "OpenCVTrace", "com.intel.open_cl"];

/// `__itt_domain`. The program skips its calls in one that is not enabled.
#[repr(C)]
pub(super) struct Domain {
    is_enabled: AtomicI32,
    name: Text,
}

/// `__itt_string_handle`.
#[repr(C)]
pub(super) struct Text {
    address: usize,
    _reserved: [usize; 4],
}

static DOMAINS: Cold<BTreeMap<CString, &Domain>> = Cold::new(BTreeMap::new());
static TEXTS: Cold<BTreeMap<CString, &Text>> = Cold::new(BTreeMap::new());
/// An event is a number, from 1.
static EVENTS: Cold<Vec<String>> = Cold::new(Vec::new());

impl Text {
    pub(super) fn get(&self) -> Cow<'_, str> {
        match self.address {
            0 => "".into(),
            // SAFETY: a handle has a C string, which lives as long as it does.
            address => unsafe { CStr::from_ptr(address as *const c_char) }.to_string_lossy(),
        }
    }
}

impl Domain {
    pub(super) fn key(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    /// Returns `None` for a domain that is not recorded, and disables it.
    pub(super) fn recorded_name(&self) -> Option<Cow<'_, str>> {
        let name = self.name.get();
        if CPU_LIBRARIES.iter().any(|start| name.starts_with(start)) {
            self.is_enabled.store(0, Relaxed);
            return None;
        }
        Some(name)
    }
}

/// Returns the one handle that a name has.
///
/// # Safety
/// `name` must be null or a C string.
unsafe fn intern<T: Sync>(
    handles: &Cold<BTreeMap<CString, &'static T>>,
    name: *const c_char,
    make: fn(Text) -> T,
) -> Option<&'static T> {
    // SAFETY: the caller vouches for it.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?;
    // The map is never emptied, so its key is the handle's text for good.
    let new = |key: &CString| {
        let (address, _reserved) = (key.as_ptr() as usize, [0; 4]);
        &*Box::leak(Box::new(make(Text { address, _reserved })))
    };
    guard(|| handles.with(|handles| *handles.entry(name.into()).or_insert_with_key(new)))
}

/// Programs write to the result without testing it, so it is never null for a name.
///
/// # Safety
/// As for [`intern`].
pub(super) unsafe extern "C" fn create_domain(name: *const c_char) -> Option<&'static Domain> {
    static NOT_RECORDED: Domain = Domain {
        is_enabled: AtomicI32::new(0),
        name: Text {
            address: 0,
            _reserved: [0; 4],
        },
    };
    let make = |name| Domain {
        is_enabled: AtomicI32::new(1),
        name,
    };
    // SAFETY: the caller vouches for it.
    unsafe { intern(&DOMAINS, name, make) }.or((!name.is_null()).then_some(&NOT_RECORDED))
}

/// # Safety
/// As for [`intern`].
pub(super) unsafe extern "C" fn create_string(name: *const c_char) -> Option<&'static Text> {
    // SAFETY: the caller vouches for it.
    unsafe { intern(&TEXTS, name, |text| text) }
}

/// # Safety
/// `name` must be null, or have `length` bytes or a terminator before that.
pub(super) unsafe extern "C" fn create_event(name: *const c_char, length: c_int) -> c_int {
    if name.is_null() {
        return 0;
    }
    // SAFETY: the caller vouches for it.
    let bytes = unsafe {
        let length = libc::strnlen(name, length.max(0) as usize);
        std::slice::from_raw_parts(name.cast(), length)
    };
    let number = |events: &mut Vec<String>| {
        let name = String::from_utf8_lossy(bytes);
        let known = events.iter().position(|known| *known == name);
        events.extend(known.is_none().then(|| name.into()));
        known.map_or(events.len(), |index| index + 1) as c_int
    };
    guard(|| EVENTS.with(number)).unwrap_or(0)
}

pub(super) fn event_name(event: c_int) -> Option<String> {
    let index = usize::try_from(event).ok()?.checked_sub(1)?;
    guard(|| EVENTS.with(|events| events.get(index).cloned()))?
}
