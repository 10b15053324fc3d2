//! The way in as a layer (`cl_loader_layers`), for loaders old and new. They reach these
//! entry points through the small library in `layer/`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::function::FUNCTIONS;
use super::results::INVALID_VALUE;
use super::{call, thunks};
use crate::core::cold::Cold;
use crate::core::guard::guard;
use crate::services::harvester;
use crate::sys::libraries;

const LAYER_API_VERSION: u32 = 0x4240;
const LAYER_NAME: u32 = 0x4241;

static LOADED: AtomicBool = AtomicBool::new(false);
/// The tables that loaders were given. One that a loader copies would look leaked to a sanitizer.
static TABLES: Cold<Vec<&'static [usize]>> = Cold::new(Vec::new());

pub(super) fn is_loaded() -> bool {
    LOADED.load(Acquire)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gprec_layer_info(name: u32, room: usize, value: usize, size: usize) -> i32 {
    let answer: &[u8] = match name {
        LAYER_API_VERSION => &100_u32.to_ne_bytes(),
        LAYER_NAME => b"gprec\0",
        _ => return INVALID_VALUE,
    };
    // SAFETY: the loader passes the arguments of a query.
    unsafe { call::answer_query(answer, room, value, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gprec_layer_init(
    entries: u32,
    below: *const usize,
    our_entries: *mut u32,
    our_table: *mut *const usize,
) -> i32 {
    if below.is_null() || our_entries.is_null() || our_table.is_null() {
        return INVALID_VALUE;
    }
    // SAFETY: the loader's table has as many entries as it says.
    let below = unsafe { std::slice::from_raw_parts(below, entries as usize) };
    let Some(table) = guard(|| wrap(below)) else {
        return INVALID_VALUE;
    };
    // SAFETY: both are the loader's places for our answer.
    unsafe {
        our_entries.write(entries);
        our_table.write(table.as_ptr());
    }
    LOADED.store(true, Release);
    0
}

/// The table below us, with a wrapper in each slot that we know.
fn wrap(below: &[usize]) -> &'static [usize] {
    let table = below.to_vec().leak();
    libraries::pin(table.first().copied().unwrap_or(0));
    for (number, function) in FUNCTIONS.iter().enumerate() {
        let entry = function.slot.and_then(|slot| table.get_mut(slot));
        if let Some(entry) = entry.filter(|entry| **entry != 0) {
            *entry = thunks::bind(number, *entry);
        }
    }
    let table: &'static [usize] = table;
    TABLES.with(|tables| tables.push(table));
    table
}

/// The loader is about to unload the drivers.
#[unsafe(no_mangle)]
extern "C" fn gprec_layer_deinit() -> i32 {
    harvester::finish();
    harvester::drivers_are_going();
    0
}
