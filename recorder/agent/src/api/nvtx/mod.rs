//! NVTX ranges and marks. They need neither CUPTI nor CUDA, and work before CUDA has started.
//!
//! NVTX is a library of headers, so each library in the program has a copy of its own. At its
//! first use, a copy opens the file that `NVTX_INJECTION64_PATH` names, which is this agent, and
//! lets it fill in a table of function pointers. Each extension of NVTX has a further table, and
//! reaches us through a second entry point. Functions that we leave unset do nothing.
//!
//! Each event goes to the ring at once and leaves nothing to harvest, so this is no `Backend`.

mod events;
mod nccl;
mod payloads;
mod text;

use self::events::{
    end, end_in, end_with_payloads, mark, mark_in, mark_with_payloads, pop, pop_in,
    pop_with_payloads, push, push_with_attributes, push_with_payloads, start, start_in,
    start_with_payloads,
};
use self::text::{ASCII, IN_ATTRIBUTES, WIDE, create_domain, register_string};
use crate::services::ranges;

const CALLBACKS_TABLE: u32 = 1;
const CORE_MODULE: u32 = 1;
const DOMAINS_MODULE: u32 = 5;

const PAYLOAD_EXTENSION: u16 = 2;
/// The versions of that extension whose slots we know. NCCL has the first, and CUDA 13 the second.
const PAYLOAD_VERSIONS: [u16; 2] = [0x103, 0x104];

/// `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks {
    _size: usize,
    function_table: unsafe extern "C" fn(u32, *mut *const *mut usize, *mut u32) -> i32,
}

/// How `nvtxExtModuleInfo_t` begins.
#[repr(C)]
struct Extension {
    _nvtx_version: u16,
    _size: u16,
    id: u16,
    version: u16,
    segment_count: usize,
    segments: *const Segment,
}

/// `nvtxExtModuleSegment_t`.
#[repr(C)]
struct Segment {
    _id: usize,
    slot_count: usize,
    slots: *mut usize,
}

/// Pairs the address of each function with the id that NVTX's headers give it.
macro_rules! by_id {
    ($($id:literal $function:expr),*) => { [$(($id, $function as *const () as usize)),*] };
}

/// # Safety
/// Only NVTX may call it.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    export_table: unsafe extern "C" fn(u32) -> *const Callbacks,
) -> i32 {
    let core = by_id!(
        1 mark::<IN_ATTRIBUTES>, 2 mark::<ASCII>, 3 mark::<WIDE>,
        4 start::<IN_ATTRIBUTES>, 5 start::<ASCII>, 6 start::<WIDE>, 7 end,
        8 push::<IN_ATTRIBUTES>, 9 push::<ASCII>, 10 push::<WIDE>, 11 pop
    );
    let domains = by_id!(
        1 mark_in::<IN_ATTRIBUTES>, 2 start_in::<IN_ATTRIBUTES>, 3 end_in,
        4 push_with_attributes, 5 pop_in,
        10 register_string::<ASCII>, 11 register_string::<WIDE>,
        12 create_domain::<ASCII>, 13 create_domain::<WIDE>
    );
    // SAFETY: NVTX gives null or its table, and for each module the places of its functions,
    // from id 0 to `last`. Each function above has the signature that goes with its id.
    unsafe {
        let Some(callbacks) = export_table(CALLBACKS_TABLE)
            .as_ref()
            .filter(|_| ranges::are_wanted())
        else {
            return 0;
        };
        for (module, functions) in [(CORE_MODULE, &core[..]), (DOMAINS_MODULE, &domains)] {
            let (mut places, mut last) = (std::ptr::null(), 0);
            if (callbacks.function_table)(module, &mut places, &mut last) != 0 {
                for &(id, function) in functions.iter().filter(|(id, _)| *id <= last) {
                    if let Some(place) = (*places.add(id as usize)).as_mut() {
                        *place = function;
                    }
                }
            }
        }
    }
    1
}

/// Only the payload extension opens and closes ranges. A program may mix its functions with those
/// above: NCCL pushes its init ranges with `nvtxDomainRangePushEx`, and pops them with
/// `nvtxRangePopPayload`.
///
/// # Safety
/// Only NVTX may call it.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(extension: &Extension) -> i32 {
    extern "C" fn is_domain_enabled() -> u8 {
        1
    }
    if !ranges::are_wanted() {
        return 0;
    }
    if extension.id == PAYLOAD_EXTENSION
        && PAYLOAD_VERSIONS.contains(&extension.version)
        && extension.segment_count != 0
    {
        let functions = by_id!(
            0 payloads::register_schema, 2 mark_with_payloads,
            3 push_with_payloads, 4 pop_with_payloads,
            5 start_with_payloads, 6 end_with_payloads, 7 is_domain_enabled
        );
        // SAFETY: there is a first segment, with as many slots as it says. Each function above has
        // the signature that goes with its slot, less any last arguments that it does not read.
        unsafe {
            let segment = &*extension.segments;
            for (id, function) in functions
                .into_iter()
                .filter(|(id, _)| *id < segment.slot_count)
            {
                segment.slots.add(id).write(function);
            }
        }
    }
    1
}
