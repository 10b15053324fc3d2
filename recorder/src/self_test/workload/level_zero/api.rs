//! The part of Level Zero's interface that the workload uses.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use anyhow::{Result, ensure};

/// Every handle in this folder comes from the driver, and none is destroyed.
pub(super) type Handle = *mut c_void;

pub(super) const INIT_GPU_ONLY: u32 = 1 << 0;
pub(super) const DEVICE_TYPE_GPU: u32 = 1;
pub(super) const GROUP_COMPUTE: u32 = 1 << 0;
pub(super) const QUEUE_IN_ORDER: u32 = 1 << 1;
pub(super) const QUEUE_ASYNCHRONOUS: u32 = 2;
pub(super) const POOL_HOST_VISIBLE: u32 = 1 << 0;
pub(super) const POOL_TIMESTAMPS: u32 = 1 << 2;
pub(super) const SCOPE_HOST: u32 = 1 << 2;
/// A counter-based event for immediate and regular lists, which the host can see.
pub(super) const COUNTER_BASED: u32 = 0b111;
pub(super) const COUNTER_TIMESTAMPS: u32 = 1 << 4;
pub(super) const FORMAT_SPIRV: u32 = 0;
pub(super) const HANDLE_TYPE_CONTEXT: u32 = 2;
pub(super) const FOREVER: u64 = u64::MAX;

/// Declares structures that begin with their type's number and a pointer to an extension.
macro_rules! structures {
    ($($(#[$doc:meta])* $name:ident = $number:literal { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub(super) struct $name {
            pub(super) structure_type: u32,
            pub(super) next: *mut c_void,
            $(pub(super) $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                // SAFETY: the fields are integers and raw pointers.
                Self { structure_type: $number, ..unsafe { std::mem::zeroed() } }
            }
        }
    )*};
}

structures! {
    DriverProperties = 0x1 { uuid: [u8; 16], version: u32 }
    /// With this type's number, the timer's resolution is in ticks a second.
    DeviceProperties = 0x2_0006 {
        device_type: u32,
        vendor_id: u32,
        device_id: u32,
        flags: u32,
        sub_device: u32,
        clock_mhz: u32,
        max_allocation: u64,
        limits_and_units: [u32; 7],
        timer_resolution: u64,
        timestamp_bits: u32,
        kernel_timestamp_bits: u32,
        uuid: [u8; 16],
        name: [u8; 256],
    }
    QueueGroupProperties = 0x6 { flags: u32, max_fill_pattern: usize, queues: u32 }
    ContextDescription = 0xd { flags: u32 }
    QueueDescription = 0xe { ordinal: u32, index: u32, flags: u32, mode: u32, priority: u32 }
    ListDescription = 0xf { ordinal: u32, flags: u32 }
    PoolDescription = 0x10 { flags: u32, count: u32 }
    EventDescription = 0x11 { index: u32, signal_scope: u32, wait_scope: u32 }
    CounterEventDescription = 0x3_001c { flags: u32, signal_scope: u32, wait_scope: u32 }
    HostMemoryDescription = 0x16 { flags: u32 }
    ModuleDescription = 0x1b {
        format: u32,
        size: usize,
        code: *const u8,
        build_flags: *const c_char,
        constants: *const c_void,
    }
    KernelDescription = 0x1d { flags: u32, name: *const c_char }
}

/// A count of groups, or the size of one.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Extents(pub(super) [u32; 3]);

#[derive(Default)]
#[repr(C)]
pub(super) struct KernelTimestamps {
    pub(super) global_start: u64,
    pub(super) global_end: u64,
    context: [u64; 2],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct ComponentVersion {
    pub(super) name: [u8; 64],
    pub(super) specification: u32,
    pub(super) version: [i32; 3],
}

super::super::functions!(Functions {
    fn zeInit(u32) -> u32;
    fn zeDriverGet(&mut u32, *mut Handle) -> u32;
    fn zeDriverGetProperties(Handle, &mut DriverProperties) -> u32;
    fn zeDriverGetExtensionFunctionAddress(Handle, *const c_char, &mut Handle) -> u32;
    fn zeDeviceGet(Handle, &mut u32, *mut Handle) -> u32;
    fn zeDeviceGetProperties(Handle, &mut DeviceProperties) -> u32;
    fn zeDeviceGetCommandQueueGroupProperties(Handle, &mut u32, *mut QueueGroupProperties) -> u32;
    fn zeContextCreate(Handle, &ContextDescription, &mut Handle) -> u32;
    fn zeMemAllocHost(Handle, &HostMemoryDescription, usize, usize, &mut Handle) -> u32;
    fn zeModuleCreate(Handle, Handle, &ModuleDescription, &mut Handle, *mut Handle) -> u32;
    fn zeKernelCreate(Handle, &KernelDescription, &mut Handle) -> u32;
    fn zeKernelSetGroupSize(Handle, u32, u32, u32) -> u32;
    fn zeKernelSetArgumentValue(Handle, u32, usize, &Handle) -> u32;
    fn zeCommandQueueCreate(Handle, Handle, &QueueDescription, &mut Handle) -> u32;
    fn zeCommandQueueExecuteCommandLists(Handle, u32, &Handle, Handle) -> u32;
    fn zeCommandQueueSynchronize(Handle, u64) -> u32;
    fn zeCommandListCreate(Handle, Handle, &ListDescription, &mut Handle) -> u32;
    fn zeCommandListCreateImmediate(Handle, Handle, &QueueDescription, &mut Handle) -> u32;
    fn zeCommandListClose(Handle) -> u32;
    fn zeCommandListReset(Handle) -> u32;
    fn zeCommandListAppendLaunchKernel(Handle, Handle, &Extents, Handle, u32, *const Handle) -> u32;
    fn zeCommandListAppendBarrier(Handle, Handle, u32, *const Handle) -> u32;
    fn zeCommandListAppendWaitOnEvents(Handle, u32, &Handle) -> u32;
    fn zeEventPoolCreate(Handle, &PoolDescription, u32, &Handle, &mut Handle) -> u32;
    fn zeEventCreate(Handle, &EventDescription, &mut Handle) -> u32;
    fn zeEventHostSignal(Handle) -> u32;
    fn zeEventHostReset(Handle) -> u32;
    fn zeEventHostSynchronize(Handle, u64) -> u32;
    fn zeEventQueryKernelTimestamp(Handle, &mut KernelTimestamps) -> u32;
});

// The loader or the driver may lack these.
pub(super) type GetLoaderVersions = unsafe extern "C" fn(&mut usize, *mut ComponentVersion) -> u32;
pub(super) type TranslateHandle = unsafe extern "C" fn(u32, Handle, &mut Handle) -> u32;
pub(super) type SynchronizeList = unsafe extern "C" fn(Handle, u64) -> u32;
pub(super) type CreateCounterEvent =
    unsafe extern "C" fn(Handle, Handle, &CounterEventDescription, &mut Handle) -> u32;
pub(super) type LaunchWithArguments = unsafe extern "C" fn(
    Handle,
    Handle,
    Extents,
    Extents,
    &&Handle,
    *const c_void,
    Handle,
    u32,
    *const Handle,
) -> u32;

/// Calls a function and checks its result. It must stand in an `unsafe` block.
macro_rules! call {
    ($ze:expr, $name:ident($($argument:expr),* $(,)?)) => {
        api::check(stringify!($name), ($ze.$name)($($argument),*))
    };
}

/// Calls a function whose last argument is the place for a new object, and returns that.
macro_rules! create {
    ($ze:expr, $name:ident($($argument:expr),* $(,)?)) => {{
        let mut object = std::ptr::null_mut();
        call!($ze, $name($($argument,)* &mut object)).map(|()| object)
    }};
}

pub(super) use {call, create};

pub(super) fn check(function: &str, result: u32) -> Result<()> {
    ensure!(result == 0, "{function} failed with {result:#x}");
    Ok(())
}

/// Reads a list from a function that takes the place of its length, and its own place or null.
pub(super) fn list<T: Clone>(
    blank: T,
    ask: impl Fn(&mut u32, *mut T) -> Result<()>,
) -> Result<Vec<T>> {
    let mut count = 0;
    ask(&mut count, null_mut())?;
    let mut items = vec![blank; count as usize];
    if count != 0 {
        ask(&mut count, items.as_mut_ptr())?;
    }
    Ok(items)
}
