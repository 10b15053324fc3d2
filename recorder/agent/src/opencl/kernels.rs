//! Names kernels, and tells apart those that share a name by their module and build options.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::{Acquire, Release};

use gprec_ring::{MAX_NAME_BYTES, Note};
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_64_with_seed};

use super::call::Call;
use super::driver;
use crate::cold::Cold;
use crate::handles::HandleMap;
use crate::process::generation;
use crate::thread::Thread;

/// Each program's hash of what it was made from.
static MODULES: HandleMap = HandleMap::new();
/// Each program's hash of that and its latest options.
static BUILDS: HandleMap = HandleMap::new();
/// The address of each kernel's [`Identity`].
static KERNELS: HandleMap = HandleMap::new();
/// One for each distinct kernel, however often the program creates it.
static IDENTITIES: Cold<BTreeMap<u64, &'static Identity>> = Cold::new(BTreeMap::new());

struct Identity {
    id: u64,
    name: String,
    /// The generation in which the collector was told of it.
    announced: AtomicU16,
}

/// The id of a kernel whose launch is about to be recorded.
#[inline]
pub(super) fn announced(kernel: usize, thread: &Thread) -> u64 {
    // SAFETY: the map holds addresses of leaked identities only.
    let known = KERNELS
        .get(kernel)
        .map(|address| unsafe { &*(address as *const Identity) });
    let Identity {
        id,
        name,
        announced,
    } = known.unwrap_or_else(|| identify(kernel));
    if announced.load(Acquire) != generation()
        && thread.note(&Note::Kernel {
            kernel: *id,
            name: name.clone(),
        })
    {
        announced.store(generation(), Release);
    }
    *id
}

fn identify(kernel: usize) -> &'static Identity {
    let name = driver::KERNEL_NAME
        .bytes_of(kernel)
        .unwrap_or_else(|| "unnamed kernel".into());
    let build = driver::KERNEL_PROGRAM
        .of(kernel)
        .and_then(|program| BUILDS.get(program));
    let id = xxh3_64_with_seed(&name, build.unwrap_or(0)).max(1);
    let identity = IDENTITIES.with(|identities| {
        *identities.entry(id).or_insert_with(|| {
            let name = String::from_utf8_lossy(&name);
            let name = name[..name.floor_char_boundary(MAX_NAME_BYTES)].into();
            Box::leak(Box::new(Identity {
                id,
                name,
                announced: AtomicU16::new(0),
            }))
        })
    });
    KERNELS.insert(kernel, std::ptr::from_ref(identity) as u64);
    identity
}

/// Hooks `clCreateKernel` and `clCloneKernel`.
pub(super) fn created(call: &mut Call) {
    identify(call.returned);
}

/// Hooks `clCreateKernelsInProgram`.
pub(super) fn create_all(call: &mut Call) {
    call.forward_for_list(1, |_, kernels| {
        for &kernel in kernels {
            identify(kernel);
        }
    });
}

fn loaded<'a>(program: usize, parts: impl Iterator<Item = &'a [u8]>) {
    let mut hash = Xxh3::new();
    parts.for_each(|part| hash.update(part));
    MODULES.insert(program, hash.digest());
    BUILDS.insert(program, hash.digest());
}

/// The bytes at `address`: `length` of them, or for a length of 0 a C string. Null is empty.
///
/// # Safety
/// The driver must have read the same bytes, or be about to.
unsafe fn bytes<'a>(address: usize, length: usize) -> &'a [u8] {
    // SAFETY: the caller vouches for them.
    unsafe {
        match (address, length) {
            (0, _) => &[],
            (_, 0) => CStr::from_ptr(address as *const c_char).to_bytes(),
            _ => std::slice::from_raw_parts(address as *const u8, length),
        }
    }
}

/// The strings of a call that has accepted a count, their addresses and maybe their lengths.
fn strings<'a>(call: &Call, count: usize, addresses: usize, lengths: usize) -> Vec<&'a [u8]> {
    let count = call.int(count) as usize;
    // SAFETY: the driver has read both lists, and each string.
    unsafe {
        let lengths = call
            .array::<usize>(lengths, count)
            .iter()
            .chain(std::iter::repeat(&0));
        let addresses = call.array::<usize>(addresses, count).iter();
        addresses
            .zip(lengths)
            .map(|(&address, &length)| bytes(address, length))
            .collect()
    }
}

pub(super) fn source_loaded(call: &mut Call) {
    loaded(call.returned, strings(call, 1, 2, 3).into_iter());
}

pub(super) fn binary_loaded(call: &mut Call) {
    loaded(call.returned, strings(call, 1, 4, 3).into_iter());
}

pub(super) fn il_loaded(call: &mut Call) {
    // SAFETY: the driver has read the module.
    loaded(
        call.returned,
        [unsafe { bytes(call.arguments[1], call.arguments[2]) }].into_iter(),
    );
}

pub(super) fn built_ins_loaded(call: &mut Call) {
    // SAFETY: the driver has read the names.
    loaded(
        call.returned,
        [unsafe { bytes(call.arguments[3], 0) }].into_iter(),
    );
}

/// Hooks `clBuildProgram` and `clCompileProgram`, before their callbacks can create kernels.
pub(super) fn building(call: &mut Call) {
    let program = call.arguments[0];
    // SAFETY: the driver is about to read the options.
    let options = xxh3_64(unsafe { bytes(call.arguments[3], 0) });
    let module = MODULES.get(program).unwrap_or(0);
    BUILDS.insert(program, xxh3_64_with_seed(&options.to_le_bytes(), module));
}

pub(super) fn linked(call: &mut Call) {
    // SAFETY: the driver has read the options and the list of programs.
    let (options, inputs) = unsafe {
        (
            bytes(call.arguments[3], 0),
            call.array::<usize>(5, call.int(4) as usize),
        )
    };
    let builds = inputs
        .iter()
        .flat_map(|&input| BUILDS.get(input).unwrap_or(0).to_le_bytes());
    loaded(
        call.returned,
        [options, &builds.collect::<Vec<u8>>()].into_iter(),
    );
}
