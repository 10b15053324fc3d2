//! Finds an event's name in its payloads.
//!
//! A payload is a structure of the program's own. The program registers a schema that describes
//! its fields, and may flag one string among them as the event's message. We keep where that
//! string is, and read nothing else of a payload, unless it is NCCL's.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::text::{self, ASCII, Domain, REGISTERED};
use crate::core::cold::Cold;
use crate::core::guard::guard;

/// The bits of `fieldMask`, which says which of a schema's attributes are set.
const HAS_NAME: u64 = 1 << 1;
const HAS_ENTRIES: u64 = 1 << 4 | 1 << 5;
const HAS_ALIGNMENT: u64 = 1 << 7;
const HAS_ID: u64 = 1 << 8;

const STATIC_SCHEMA: u64 = 1;
const DYNAMIC_SCHEMA: u64 = 2;

/// The flags of an entry.
const POINTER_OR_DEEP_COPY: u64 = 1 << 1 | 1 << 8;
const OFFSET_TO_DATA: u64 = 1 << 2 | 1 << 3;
const ARRAY_KIND: u64 = 7 << 4;
const FIXED_ARRAY: u64 = 1 << 4;
const TERMINATED_ARRAY: u64 = 2 << 4;
const MEANING: u64 = 3 << 10;
const EVENT_MESSAGE: u64 = 1 << 10;

/// The types of entry that hold a name. A payload may also have a string type as its schema.
const BYTE_STRINGS: [u64; 2] = [75, 76];
const REGISTERED_STRING: u64 = 80;

/// A schema that asks for no id gets one from here on.
static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 32);

/// Schemas, keyed by their domain and their id.
static SCHEMAS: Cold<BTreeMap<(u64, u64), Schema>> = Cold::new(BTreeMap::new());

/// `nvtxPayloadData_t`.
#[repr(C)]
pub(super) struct Payload {
    pub(super) schema: u64,
    pub(super) size: usize,
    data: *const u8,
}

/// `nvtxPayloadSchemaAttr_t`, up to its id.
#[repr(C)]
pub(super) struct SchemaAttributes {
    field_mask: u64,
    name: *const c_char,
    kind: u64,
    _flags: u64,
    entries: *const Entry,
    entry_count: usize,
    _static_size: usize,
    pack_alignment: usize,
    id: u64,
}

/// `nvtxPayloadSchemaEntry_t`.
#[repr(C)]
struct Entry {
    flags: u64,
    kind: u64,
    _name_and_description: [usize; 2],
    /// The length of an array or a string.
    length: usize,
    offset: usize,
    _semantics_and_reserved: [usize; 2],
}

#[derive(Clone)]
struct Schema {
    /// It names the events that have no message.
    name: String,
    message: Option<(usize, Storage)>,
}

/// What a payload holds at the offset of its message.
#[derive(Clone, Copy)]
enum Storage {
    /// The characters themselves: this many, or fewer and a terminator.
    Inline(usize),
    /// A pointer to such characters.
    Pointer(usize),
    Registered,
}

impl Entry {
    /// Returns `None` if it is not a string in a form that we read.
    fn storage(&self, schema_kind: u64) -> Option<Storage> {
        let longest = match (self.flags & ARRAY_KIND, self.length) {
            _ if self.flags & OFFSET_TO_DATA != 0 => return None,
            (0, _) if self.kind == REGISTERED_STRING => {
                return (self.flags & POINTER_OR_DEEP_COPY == 0).then_some(Storage::Registered);
            }
            _ if !BYTE_STRINGS.contains(&self.kind) => return None,
            (0, 0) | (TERMINATED_ARRAY, _) => usize::MAX,
            (0 | FIXED_ARRAY, length) => length,
            _ => return None,
        };
        // A static schema has no room for a string of unknown length, only for a pointer to one.
        let has_no_length = (self.flags & ARRAY_KIND, self.length) == (0, 0);
        match self.flags & POINTER_OR_DEEP_COPY != 0
            || (has_no_length && schema_kind == STATIC_SCHEMA)
        {
            true => Some(Storage::Pointer(longest)),
            false => Some(Storage::Inline(longest)),
        }
    }

    /// The size and the number of its elements, or `None` if they vary or its type is a schema.
    fn elements(&self, schema_kind: u64) -> Option<(usize, usize)> {
        match self.storage(schema_kind) {
            Some(Storage::Inline(length)) => return (length != usize::MAX).then_some((1, length)),
            Some(Storage::Pointer(_) | Storage::Registered) => return Some((8, 1)),
            None if self.flags & (POINTER_OR_DEEP_COPY | OFFSET_TO_DATA) != 0 => return None,
            None => {}
        }
        // These are the values of `NVTX_PAYLOAD_ENTRY_TYPE_*` for numbers, by their sizes.
        let size = match self.kind {
            1 | 2 | 11 | 12 | 25 | 32 => 1,
            3 | 4 | 13 | 14 | 26 | 42 | 50 => 2,
            5 | 6 | 15 | 16 | 19 | 24 | 27 | 43 | 52 | 68 | 69 | 71 | 73 => 4,
            7..=10 | 17 | 18 | 20 | 22 | 23 | 44 | 67 | 70 | 72 | 74 => 8,
            21 | 33 | 34 | 45 => 16,
            _ => return None,
        };
        match self.flags & ARRAY_KIND {
            0 => Some((size, 1)),
            FIXED_ARRAY => Some((size, self.length)),
            _ => None,
        }
    }
}

/// The offset and the storage of a schema's message. An entry after the first that states no
/// offset follows the one before it, aligned as a C compiler would.
fn find_message(entries: &[Entry], schema_kind: u64, packing: usize) -> Option<(usize, Storage)> {
    let (mut message, mut previous_end) = (None, Some(0_usize));
    for entry in entries {
        let elements = entry.elements(schema_kind);
        let offset = match entry.offset {
            0 => previous_end.and_then(|end| {
                end.checked_next_multiple_of(elements.map_or(1, |(size, _)| size.min(packing)))
            }),
            stated => Some(stated),
        };
        if entry.flags & MEANING == EVENT_MESSAGE {
            message = offset.zip(entry.storage(schema_kind));
        }
        previous_end = (offset.zip(elements))
            .and_then(|(offset, (size, count))| offset.checked_add(size.checked_mul(count)?));
    }
    message
}

/// Returns the schema's id, or 0 for a failure.
///
/// # Safety
/// The arguments must be valid ones of `nvtxPayloadSchemaRegister`.
pub(super) unsafe extern "C" fn register_schema(
    domain: Domain,
    attributes: Option<&SchemaAttributes>,
) -> u64 {
    let register = |attributes: &SchemaAttributes| {
        let has = |fields| attributes.field_mask & fields == fields;
        let is_structure = [STATIC_SCHEMA, DYNAMIC_SCHEMA].contains(&attributes.kind);
        let name = if has(HAS_NAME) {
            attributes.name as usize
        } else {
            0
        };
        let entries = match has(HAS_ENTRIES) && is_structure {
            // SAFETY: the schema has as many entries as it says.
            true => unsafe {
                crate::sys::words::array(attributes.entries as usize, attributes.entry_count)
            },
            false => &[],
        };
        let packing = match attributes.pack_alignment {
            alignment @ 1.. if has(HAS_ALIGNMENT) => alignment,
            _ => usize::MAX,
        };
        let schema = Schema {
            // SAFETY: the name is null or a C string.
            name: unsafe { text::read(domain, ASCII, name) },
            message: find_message(entries, attributes.kind, packing),
        };
        let id = match attributes.id {
            id @ 1.. if has(HAS_ID) => id,
            _ => NEXT_ID.fetch_add(1, Relaxed),
        };
        SCHEMAS.with(|schemas| schemas.insert((domain.key(), id), schema));
        id
    };
    guard(|| attributes.map(register)).flatten().unwrap_or(0)
}

/// The last message in an event's payloads, or else the last name among their schemas.
///
/// # Safety
/// Each payload must be laid out as its schema says.
pub(super) unsafe fn message(domain: Domain, payloads: &[Payload]) -> String {
    let mut schema_name = String::new();
    for payload in payloads.iter().rev() {
        let schema = match BYTE_STRINGS.contains(&payload.schema) {
            true => Some(Schema {
                name: String::new(),
                message: Some((0, Storage::Inline(usize::MAX))),
            }),
            false => SCHEMAS.with(|schemas| schemas.get(&(domain.key(), payload.schema)).cloned()),
        };
        let Some(Schema { name, message }) = schema else {
            continue;
        };
        // SAFETY: the caller vouches for the layout.
        let read = |(offset, storage)| unsafe { payload.read(offset, storage) };
        if let Some(message) = message.and_then(read) {
            return message;
        }
        if schema_name.is_empty() {
            schema_name = name;
        }
    }
    schema_name
}

impl Payload {
    /// Returns the payload's first bytes, and zeros for any that it lacks.
    ///
    /// # Safety
    /// The payload must be valid for its size.
    pub(super) unsafe fn start<const N: usize>(&self) -> [u8; N] {
        // SAFETY: the caller vouches for the size.
        let bytes = unsafe { crate::sys::words::array(self.data as usize, self.size.min(N)) };
        std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))
    }

    /// Returns `None` if the payload is too short to hold the message.
    ///
    /// # Safety
    /// The payload must be valid for its size, and hold this at the offset if it is long enough.
    unsafe fn read(&self, offset: usize, storage: Storage) -> Option<String> {
        let room = (self.size.checked_sub(offset)).filter(|_| !self.data.is_null())?;
        // SAFETY: the caller vouches for it. Nothing is read past the payload's end, or past a
        // string's terminator.
        unsafe {
            let field = self.data.add(offset);
            let word = || (room >= 8).then(|| field.cast::<*const u8>().read_unaligned());
            let (start, longest) = match storage {
                Storage::Inline(longest) => (field, longest.min(room)),
                Storage::Pointer(longest) => (word().filter(|start| !start.is_null())?, longest),
                Storage::Registered => {
                    return Some(text::read(Domain::default(), REGISTERED, word()? as usize));
                }
            };
            let bytes = (0..longest).map(|index| *start.add(index));
            let bytes = Vec::from_iter(bytes.take_while(|&byte| byte != 0));
            Some(String::from_utf8_lossy(&bytes).into())
        }
    }
}
