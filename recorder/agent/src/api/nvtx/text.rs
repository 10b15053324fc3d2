//! The ways in which a program gives NVTX a name.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};

use super::payloads::{self, Payload};
use crate::core::cold::Cold;
use crate::core::guard::guard;
use crate::sys::words::array;

/// The forms of a text. The last three are the values of `nvtxMessageType_t`.
pub(super) const IN_ATTRIBUTES: u32 = 0;
pub(super) const ASCII: u32 = 1;
pub(super) const WIDE: u32 = 2;
pub(super) const REGISTERED: u32 = 3;

/// `NVTX_PAYLOAD_TYPE_EXT`: the attributes point to an array of payloads.
const EXTENDED_PAYLOADS: u32 = 0xdfbd_0009;

/// The handle that we give the program for a domain or a registered string.
type Handle = Option<&'static String>;

/// An `nvtxDomainHandle_t`. The default domain has no name.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub(super) struct Domain(pub(super) Handle);

/// There is one for each distinct text, so that asking twice gives the same handle.
static HANDLES: Cold<BTreeSet<&'static String>> = Cold::new(BTreeSet::new());

/// `nvtxEventAttributes_t`.
#[repr(C)]
pub(super) struct Attributes {
    _version: u16,
    size: u16,
    _category_and_color: [u32; 3],
    payload_type: u32,
    payload_count: u32,
    payloads: *const Payload,
    message_type: u32,
    message: usize,
}

impl Domain {
    /// A number that no other domain of this process has.
    pub(super) fn key(self) -> u64 {
        self.0.map_or(0, |name| std::ptr::from_ref(name) as u64)
    }
}

/// # Safety
/// `address` must be 0, or what NVTX says goes with `form`.
pub(super) unsafe fn read(domain: Domain, form: u32, address: usize) -> String {
    // SAFETY: the caller vouches for it, and a wide string is read up to its terminator.
    unsafe {
        match form {
            _ if address == 0 => String::new(),
            IN_ATTRIBUTES => Attributes::at(address)
                .map_or_else(String::new, |attributes| attributes.text(domain)),
            ASCII => (CStr::from_ptr(address as *const c_char).to_string_lossy()).into(),
            WIDE => (0..)
                .map(|index| *(address as *const u32).add(index))
                .take_while(|&code| code != 0)
                .map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect(),
            REGISTERED => (*(address as *const String)).clone(),
            _ => String::new(),
        }
    }
}

impl Attributes {
    /// Returns `None` for null, and for attributes of a version that is too short.
    ///
    /// # Safety
    /// The attributes must be valid for the size that they state, and so must all they point to.
    pub(super) unsafe fn at<'a>(address: usize) -> Option<&'a Self> {
        let attributes = address as *const Self;
        // SAFETY: the caller vouches for it, and only the size is read until that has been checked.
        unsafe {
            (address != 0 && usize::from((*attributes).size) >= size_of::<Self>())
                .then(|| &*attributes)
        }
    }

    pub(super) fn payloads(&self) -> &[Payload] {
        match self.payload_type {
            // SAFETY: whoever called `at` has vouched for the array.
            EXTENDED_PAYLOADS => unsafe {
                array(self.payloads as usize, self.payload_count as usize)
            },
            _ => &[],
        }
    }

    fn text(&self, domain: Domain) -> String {
        // SAFETY: whoever called `at` has vouched for the message and the payloads.
        unsafe {
            match self.message_type {
                form @ ASCII.. => read(domain, form, self.message),
                _ => payloads::message(domain, self.payloads()),
            }
        }
    }
}

/// # Safety
/// As for [`read`].
unsafe fn intern(form: u32, address: usize) -> Handle {
    guard(|| {
        // SAFETY: the caller vouches for it.
        let text = unsafe { read(Domain::default(), form, address) };
        HANDLES.with(|handles| {
            handles.get(&text).copied().unwrap_or_else(|| {
                let handle = &*Box::leak(Box::new(text));
                handles.insert(handle);
                handle
            })
        })
    })
}

/// # Safety
/// As for [`read`].
pub(super) unsafe extern "C" fn create_domain<const FORM: u32>(name: usize) -> Domain {
    // SAFETY: the caller vouches for it.
    Domain(unsafe { intern(FORM, name) })
}

/// # Safety
/// As for [`read`].
pub(super) unsafe extern "C" fn register_string<const FORM: u32>(_: Domain, text: usize) -> Handle {
    // SAFETY: the caller vouches for it.
    unsafe { intern(FORM, text) }
}
