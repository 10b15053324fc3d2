//! The functions behind `include/gprec_blocks.h`, through which a GTPin tool hands us its counts.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};

use gprec_ring::Level as Recording;
use gprec_ring::blockmap::{Buffer, Instruction, KernelMap, Level, MAX_COUNTS};

use super::{Counted, uncounted};
use crate::core::cold::Cold;
use crate::core::guard::guard;
use crate::core::thread::Thread;
use crate::services::{modules, selection};

const NONE: u32 = u32::MAX;

/// A buffer of 2 GiB. More is taken for a mistake, and is not read.
const MAX_GIVEN_COUNTS: u64 = 1 << 28;

/// The kernels, keyed by the ids of their maps, which are the tool's handles.
static KERNELS: Cold<BTreeMap<u64, &'static Counted>> = Cold::new(BTreeMap::new());

#[repr(C)]
struct GivenInstruction {
    offset: u32,
    block: u32,
    count_site: u32,
    lanes_site: u32,
    text: *const c_char,
}

#[repr(C)]
struct GivenKernel {
    name: *const c_char,
    instructions: *const GivenInstruction,
    instruction_count: u32,
    sites: u32,
    binary: *const u8,
    binary_size: usize,
    platform: *const c_char,
}

/// # Safety
/// `text` must be null or a C string.
unsafe fn string(text: *const c_char) -> Option<String> {
    // SAFETY: the caller vouches for it.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
}

/// # Safety
/// `items` must be null or point to `length` items.
unsafe fn slice<'a, T>(items: *const T, length: usize) -> Option<&'a [T]> {
    // SAFETY: the caller vouches for them.
    (!items.is_null() && length > 0).then(|| unsafe { std::slice::from_raw_parts(items, length) })
}

/// Runs `work` if the process is recorded, and otherwise returns 0.
fn if_recorded<T: Default>(work: impl FnOnce(&Thread) -> Option<T>) -> T {
    let thread = Thread::current().filter(|thread| thread.records(Recording::Paused));
    let outcome = thread.and_then(|thread| guard(|| work(thread)));
    outcome.flatten().unwrap_or_default()
}

fn find(kernel: u64) -> Option<&'static Counted> {
    KERNELS.with(|kernels| kernels.get(&kernel).copied())
}

fn blame_tool(name: &str, fault: &str, thread: &Thread) {
    let reason = format!("{fault}; check what the GTPin tool passes against gprec_blocks.h");
    uncounted(None, name, &reason, thread);
}

impl GivenKernel {
    /// # Safety
    /// Its pointers must be as the header describes them.
    unsafe fn to_map(&self, name: String, thread: &Thread) -> Result<Counted, String> {
        let length = self.instruction_count as usize;
        if length > MAX_COUNTS {
            return Err(format!(
                "{length} instructions are over the limit of {MAX_COUNTS}"
            ));
        }
        // SAFETY: the caller vouches for all three.
        let (given, binary, platform) = unsafe {
            let binary = slice(self.binary, self.binary_size);
            (
                slice(self.instructions, length),
                binary,
                string(self.platform),
            )
        };
        let given = given.ok_or("the kernel has no instructions")?;
        let instructions = given.iter().map(|instruction| Instruction {
            offset: instruction.offset,
            site: instruction.count_site,
            lanes_site: Some(instruction.lanes_site).filter(|&site| site != NONE),
            block: Some(instruction.block).filter(|&block| block != NONE),
            // SAFETY: the caller vouches for it.
            text: unsafe { string(instruction.text) },
            place: None,
        });
        let mut instructions: Vec<_> = instructions.collect();
        instructions.sort_by_key(|instruction| instruction.offset);
        Counted::new(KernelMap {
            name,
            level: Level::Gen,
            module: binary.map(|bytes| modules::store(bytes, thread)),
            sites: self.sites,
            instructions,
            properties: Vec::from_iter(
                platform.map(|platform| (KernelMap::PLATFORM.into(), platform)),
            ),
            ..KernelMap::default()
        })
    }
}

/// # Safety
/// The kernel's pointers must be as the header describes them.
#[unsafe(no_mangle)]
unsafe extern "C" fn gprec_blocks_add_kernel_v1(kernel: Option<&GivenKernel>) -> u64 {
    if_recorded(|thread| {
        // SAFETY: the caller vouches for it.
        let name = unsafe { string(kernel?.name) }.unwrap_or("unnamed kernel".into());
        if !selection::has_kernel(&name) {
            return None;
        }
        // SAFETY: as above.
        let counted = unsafe { kernel?.to_map(name.clone(), thread) };
        let counted = counted
            .map_err(|fault| blame_tool(&name, &fault, thread))
            .ok()?;
        let id = counted.map().id;
        KERNELS.with(|kernels| {
            (kernels.entry(id)).or_insert_with(|| Box::leak(Box::new(counted)));
        });
        Some(id)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gprec_blocks_wants_launch_v1(kernel: u64) -> c_int {
    if_recorded(|thread| {
        find(kernel)?;
        Some((thread.records(Recording::Work) && selection::has_launch(kernel)).into())
    })
}

/// # Safety
/// `counts` must be null, or hold a count for each of the kernel's sites, tiles and buckets.
#[unsafe(no_mangle)]
unsafe extern "C" fn gprec_blocks_add_counts_v1(
    kernel: u64,
    launch: u64,
    tiles: u32,
    buckets: u32,
    counts: *const u64,
) -> c_int {
    if_recorded(|thread| {
        let counted = find(kernel)?;
        let KernelMap { name, sites, .. } = counted.map();
        let length = (u64::from(tiles) * u64::from(buckets)).checked_mul((*sites).into());
        let length = length.filter(|&length| length <= MAX_GIVEN_COUNTS);
        // SAFETY: the caller vouches for them.
        let Some(counts) = length.and_then(|length| unsafe { slice(counts, length as usize) })
        else {
            let fault = format!(
                "a buffer of {sites} sites, {tiles} tiles and {buckets} buckets is null, empty or \
                 over the limit of {MAX_GIVEN_COUNTS} counts"
            );
            blame_tool(name, &fault, thread);
            return None;
        };
        let buffer = Buffer {
            launch: Some(launch),
            tiles,
            ..Buffer::new(kernel, buckets, counts.into())
        };
        Some(counted.send(None, buffer, thread).into())
    })
}
