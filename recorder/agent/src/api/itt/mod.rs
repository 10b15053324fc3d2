//! Ranges and marks from Intel's Instrumentation and Tracing Technology (ITT).
//!
//! ITT is a static library, so each library in the program has a copy of its own. At its first use,
//! a copy opens the file that `INTEL_LIBITTNOTIFY64` names, which is this agent, and lets it fill in
//! a list of function pointers. Those that we do not serve get what they have with no collector.

mod events;
mod names;

use std::ffi::{CStr, c_char};

use crate::services::ranges;

/// The value of `version_build` from which an entry of the list has `without_collector`.
const FIRST_KNOWN_BUILD: u64 = 20_111_111;

/// How `__itt_global` begins.
#[repr(C)]
struct Copy {
    _magic_and_version: [u64; 3],
    version_build: u64,
    _flags: [u64; 3],
    _mutex: libc::pthread_mutex_t,
    _library_handler_and_paths: [usize; 3],
    functions: *const Function,
}

/// `__itt_api_info`. The list ends at one with no name.
#[repr(C)]
struct Function {
    name: *const c_char,
    place: *mut usize,
    _before_initialisation: usize,
    without_collector: usize,
    _group: u32,
}

fn ours(name: &[u8]) -> Option<usize> {
    let function = match name.strip_prefix(b"__itt_")? {
        b"domain_create" => names::create_domain as *const (),
        b"string_handle_create" => names::create_string as *const (),
        b"event_create" => names::create_event as *const (),
        b"task_begin" => events::begin_task as *const (),
        b"task_begin_fn" => events::begin_task_of_function as *const (),
        b"task_end" => events::end_task as *const (),
        b"task_begin_overlapped" | b"region_begin" => events::begin_overlapped as *const (),
        b"task_end_overlapped" | b"region_end" => events::end_overlapped as *const (),
        b"frame_begin_v3" => events::begin_frame as *const (),
        b"frame_end_v3" => events::end_frame as *const (),
        b"marker" => events::mark as *const (),
        b"event_start" => events::start_event as *const (),
        b"event_end" => events::end_event as *const (),
        _ => return None,
    };
    Some(function as usize)
}

/// # Safety
/// Only ITT may call it.
#[unsafe(no_mangle)]
unsafe extern "C" fn __itt_api_init(copy: *const Copy, _groups: u32) {
    // SAFETY: ITT gives its own state, whose list has this layout in the builds that get past the
    // test. Each of our functions has the signature that goes with its name.
    unsafe {
        if copy.is_null() || (*copy).version_build < FIRST_KNOWN_BUILD {
            return;
        }
        let is_wanted = ranges::are_wanted();
        let functions = (0..).map(|index| (*copy).functions.add(index));
        for function in functions.take_while(|&function| !(*function).name.is_null()) {
            let ours = ours(CStr::from_ptr((*function).name).to_bytes()).filter(|_| is_wanted);
            *(*function).place = ours.unwrap_or((*function).without_collector);
        }
    }
}
