//! NVTX ranges and marks. Each copy of NVTX in the program lets us fill in its table of functions,
//! so ranges need no CUPTI, and work before CUDA has started.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gprec_ring::{ActivityNote, Edge, Level, MAX_NAME_BYTES, Note};

use crate::cold::Cold;
use crate::guard::guard;
use crate::thread::Thread;

const CALLBACKS_TABLE: u32 = 1;
const CORE_MODULE: u32 = 1;
const DOMAINS_MODULE: u32 = 5;

/// The values of `nvtxMessageType_t`.
const ASCII: u32 = 1;
const WIDE: u32 = 2;
const REGISTERED: u32 = 3;

/// A domain or a registered string. The default domain is `None`.
type Handle = Option<&'static String>;

/// One for each distinct text, so that a handle stays valid and asking twice gives the same.
static HANDLES: Cold<BTreeSet<&'static String>> = Cold::new(BTreeSet::new());
static LAST_RANGE: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// How many ranges this thread has pushed and not popped, in all domains.
    static DEPTH: Cell<i32> = const { Cell::new(0) };
}

/// `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks {
    _size: usize,
    function_table: unsafe extern "C" fn(u32, *mut *const *mut usize, *mut u32) -> i32,
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    _version: u16,
    size: u16,
    _before: [u32; 7],
    message_type: u32,
    message: usize,
}

/// How a function is given its text: as one of the message types, or inside [`Attributes`].
const IN_ATTRIBUTES: u32 = 0;

/// # Safety
/// `address` must be 0, or what NVTX says goes with `form`.
unsafe fn text(form: u32, address: usize) -> String {
    // SAFETY: the caller vouches for it, and a wide string is read up to its terminator.
    unsafe {
        match form {
            _ if address == 0 => String::new(),
            IN_ATTRIBUTES => match &*(address as *const Attributes) {
                it if usize::from(it.size) < size_of::<Attributes>() => String::new(),
                it if it.message_type == IN_ATTRIBUTES => String::new(),
                it => text(it.message_type, it.message),
            },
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

/// Records an edge. `edge` makes it from the range's name, which has the domain's in front.
fn record(domain: Handle, form: u32, address: usize, edge: impl FnOnce(String) -> Edge) {
    guard(|| {
        if let Some(thread) = Thread::current().filter(|it| it.records(Level::Paused)) {
            // SAFETY: the address is the program's argument to a function that takes this form.
            let mut name = unsafe { text(form, address) };
            if let Some(domain) = domain {
                name = format!("{domain}:{name}");
            }
            name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
            let (tick, edge) = (thread.now(), edge(name));
            thread.note(&Note::Activity(ActivityNote::Range { tick, edge }));
        }
    });
}

fn key(domain: Handle) -> u64 {
    domain.map_or(0, |name| std::ptr::from_ref(name) as u64)
}

extern "C" fn mark_in<const FORM: u32>(domain: Handle, text: usize) {
    record(domain, FORM, text, |name| Edge::Mark { name });
}

extern "C" fn start_in<const FORM: u32>(domain: Handle, text: usize) -> u64 {
    let id = LAST_RANGE.fetch_add(1, Relaxed) + 1;
    record(domain, FORM, text, |name| Edge::Start { id, name });
    id
}

extern "C" fn end_in(_: Handle, id: u64) {
    record(None, ASCII, 0, |_| Edge::End { id });
}

extern "C" fn push_in<const FORM: u32>(domain: Handle, text: usize) -> i32 {
    let push = |name| Edge::Push {
        domain: key(domain),
        name,
    };
    record(domain, FORM, text, push);
    DEPTH.replace(DEPTH.get().saturating_add(1))
}

extern "C" fn pop_in(domain: Handle) -> i32 {
    let domain = key(domain);
    record(None, ASCII, 0, |_| Edge::Pop { domain });
    DEPTH.replace((DEPTH.get() - 1).max(0)) - 1
}

extern "C" fn mark<const FORM: u32>(text: usize) {
    mark_in::<FORM>(None, text);
}

extern "C" fn start<const FORM: u32>(text: usize) -> u64 {
    start_in::<FORM>(None, text)
}

extern "C" fn end(id: u64) {
    end_in(None, id);
}

extern "C" fn push<const FORM: u32>(text: usize) -> i32 {
    push_in::<FORM>(None, text)
}

extern "C" fn pop() -> i32 {
    pop_in(None)
}

extern "C" fn handle<const FORM: u32>(address: usize) -> Handle {
    guard(|| {
        // SAFETY: the address is the program's argument to a function that takes this form.
        let text = unsafe { text(FORM, address) };
        HANDLES.with(|handles| {
            handles.get(&text).copied().unwrap_or_else(|| {
                let handle = &*Box::leak(Box::new(text));
                handles.insert(handle);
                handle
            })
        })
    })
}

extern "C" fn register<const FORM: u32>(_: Handle, text: usize) -> Handle {
    handle::<FORM>(text)
}

/// NVTX finds it through `NVTX_INJECTION64_PATH`. What we leave unset does nothing.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    export_table: unsafe extern "C" fn(u32) -> *const Callbacks,
) -> i32 {
    macro_rules! by_id {
        ($($id:literal $function:expr),*) => { [$(($id, $function as *const () as usize)),*] };
    }
    let core = by_id!(
        1 mark::<IN_ATTRIBUTES>, 2 mark::<ASCII>, 3 mark::<WIDE>,
        4 start::<IN_ATTRIBUTES>, 5 start::<ASCII>, 6 start::<WIDE>, 7 end,
        8 push::<IN_ATTRIBUTES>, 9 push::<ASCII>, 10 push::<WIDE>, 11 pop
    );
    let domains = by_id!(
        1 mark_in::<IN_ATTRIBUTES>, 2 start_in::<IN_ATTRIBUTES>, 3 end_in,
        4 push_in::<IN_ATTRIBUTES>, 5 pop_in,
        10 register::<ASCII>, 11 register::<WIDE>, 12 handle::<ASCII>, 13 handle::<WIDE>
    );
    // SAFETY: NVTX gives null or its table, and for each module the places of its functions,
    // from id 0 to `last`. Each function above has the signature that goes with its id.
    unsafe {
        let is_wanted = guard(super::is_skipped) == Some(false);
        let Some(callbacks) = export_table(CALLBACKS_TABLE).as_ref().filter(|_| is_wanted) else {
            return 0;
        };
        for (module, functions) in [(CORE_MODULE, &core[..]), (DOMAINS_MODULE, &domains)] {
            let (mut places, mut last) = (std::ptr::null(), 0);
            if (callbacks.function_table)(module, &mut places, &mut last) != 0 {
                for &(id, function) in functions.iter().filter(|it| it.0 <= last) {
                    if let Some(place) = (*places.add(id as usize)).as_mut() {
                        *place = function;
                    }
                }
            }
        }
    }
    1
}
