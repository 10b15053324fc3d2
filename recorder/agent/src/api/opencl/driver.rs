//! The agent's own calls to the driver. They go below us, so the trace does not show them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::function::{COUNT, Id};
use super::results::INVALID_OPERATION;
use crate::sys::words::invoke;

/// How many real functions one name can have.
pub(super) const BINDINGS: usize = 7;

/// The real function behind each of the wrappers in `thunks`.
pub(super) static TARGETS: [[AtomicUsize; BINDINGS + 1]; COUNT] =
    [const { [const { AtomicUsize::new(0) }; BINDINGS + 1] }; COUNT];

/// A real function of this name, for the agent's own calls. Objects carry their own dispatch
/// table, so any loader's function works on any object.
#[inline]
pub(super) fn real(function: usize) -> Option<usize> {
    Some(TARGETS[function][0].load(Relaxed)).filter(|&target| target != 0)
}

/// A property of an object: the function that answers it, and its number.
#[derive(Clone, Copy)]
pub(super) struct Property(pub(super) Id, pub(super) u32);

pub(super) const PLATFORM_NAME: Property = Property(Id::clGetPlatformInfo, 0x0902);
pub(super) const DEVICE_TYPE: Property = Property(Id::clGetDeviceInfo, 0x1000);
pub(super) const DEVICE_VENDOR_ID: Property = Property(Id::clGetDeviceInfo, 0x1001);
pub(super) const DEVICE_COMPUTE_UNITS: Property = Property(Id::clGetDeviceInfo, 0x1002);
pub(super) const DEVICE_MAX_GROUP_SIZE: Property = Property(Id::clGetDeviceInfo, 0x1004);
pub(super) const DEVICE_CLOCK_MHZ: Property = Property(Id::clGetDeviceInfo, 0x100c);
pub(super) const DEVICE_MEMORY_BYTES: Property = Property(Id::clGetDeviceInfo, 0x101f);
pub(super) const DEVICE_LOCAL_BYTES: Property = Property(Id::clGetDeviceInfo, 0x1023);
pub(super) const DEVICE_TIMER_RESOLUTION: Property = Property(Id::clGetDeviceInfo, 0x1025);
pub(super) const DEVICE_NAME: Property = Property(Id::clGetDeviceInfo, 0x102b);
pub(super) const DEVICE_VENDOR: Property = Property(Id::clGetDeviceInfo, 0x102c);
pub(super) const DEVICE_DRIVER: Property = Property(Id::clGetDeviceInfo, 0x102d);
pub(super) const DEVICE_VERSION: Property = Property(Id::clGetDeviceInfo, 0x102f);
pub(super) const DEVICE_EXTENSIONS: Property = Property(Id::clGetDeviceInfo, 0x1030);
pub(super) const DEVICE_PLATFORM: Property = Property(Id::clGetDeviceInfo, 0x1031);
pub(super) const DEVICE_PARENT: Property = Property(Id::clGetDeviceInfo, 0x1042);
pub(super) const DEVICE_UUID: Property = Property(Id::clGetDeviceInfo, 0x106a);
pub(super) const DEVICE_TOPOLOGY_AMD: Property = Property(Id::clGetDeviceInfo, 0x4037);
pub(super) const DEVICE_GENERATION_AMD: Property = Property(Id::clGetDeviceInfo, 0x404a);
pub(super) const DEVICE_PCI_ADDRESS: Property = Property(Id::clGetDeviceInfo, 0x410f);
pub(super) const CONTEXT_REFERENCES: Property = Property(Id::clGetContextInfo, 0x1080);
pub(super) const CONTEXT_DEVICES: Property = Property(Id::clGetContextInfo, 0x1081);
pub(super) const QUEUE_CONTEXT: Property = Property(Id::clGetCommandQueueInfo, 0x1090);
pub(super) const QUEUE_DEVICE: Property = Property(Id::clGetCommandQueueInfo, 0x1091);
pub(super) const QUEUE_REFERENCES: Property = Property(Id::clGetCommandQueueInfo, 0x1092);
pub(super) const QUEUE_PROPERTIES: Property = Property(Id::clGetCommandQueueInfo, 0x1093);
pub(super) const QUEUE_PROPERTY_LIST: Property = Property(Id::clGetCommandQueueInfo, 0x1098);
pub(super) const MEMORY_BYTES: Property = Property(Id::clGetMemObjectInfo, 0x1102);
pub(super) const MEMORY_CONTEXT: Property = Property(Id::clGetMemObjectInfo, 0x1106);
pub(super) const MEMORY_IS_SVM: Property = Property(Id::clGetMemObjectInfo, 0x1109);
pub(super) const IMAGE_PIXEL_BYTES: Property = Property(Id::clGetImageInfo, 0x1111);
pub(super) const SAMPLER_CONTEXT: Property = Property(Id::clGetSamplerInfo, 0x1151);
pub(super) const PROGRAM_CONTEXT: Property = Property(Id::clGetProgramInfo, 0x1161);
pub(super) const PROGRAM_DEVICES: Property = Property(Id::clGetProgramInfo, 0x1163);
pub(super) const PROGRAM_BINARY_SIZES: Property = Property(Id::clGetProgramInfo, 0x1165);
pub(super) const PROGRAM_BINARIES: Property = Property(Id::clGetProgramInfo, 0x1166);
pub(super) const PROGRAM_KERNEL_NAMES: Property = Property(Id::clGetProgramInfo, 0x1168);
pub(super) const KERNEL_NAME: Property = Property(Id::clGetKernelInfo, 0x1190);
pub(super) const KERNEL_CONTEXT: Property = Property(Id::clGetKernelInfo, 0x1193);
pub(super) const KERNEL_PROGRAM: Property = Property(Id::clGetKernelInfo, 0x1194);
pub(super) const EVENT_QUEUE: Property = Property(Id::clGetEventInfo, 0x11d0);
pub(super) const EVENT_REFERENCES: Property = Property(Id::clGetEventInfo, 0x11d2);
pub(super) const EVENT_STATUS: Property = Property(Id::clGetEventInfo, 0x11d3);
pub(super) const EVENT_CONTEXT: Property = Property(Id::clGetEventInfo, 0x11d4);
pub(super) const EVENT_QUEUED: Property = Property(Id::clGetEventProfilingInfo, 0x1280);
pub(super) const EVENT_SUBMITTED: Property = Property(Id::clGetEventProfilingInfo, 0x1281);
pub(super) const EVENT_START: Property = Property(Id::clGetEventProfilingInfo, 0x1282);
pub(super) const EVENT_END: Property = Property(Id::clGetEventProfilingInfo, 0x1283);

/// A property that an object has on each device.
#[derive(Clone, Copy)]
pub(super) struct PerDevice(Id, u32);

pub(super) const BUILD_LOG: PerDevice = PerDevice(Id::clGetProgramBuildInfo, 0x1183);
pub(super) const KERNEL_GROUP_SIZE: PerDevice = PerDevice(Id::clGetKernelWorkGroupInfo, 0x11b0);
pub(super) const KERNEL_LOCAL_BYTES: PerDevice = PerDevice(Id::clGetKernelWorkGroupInfo, 0x11b2);

/// Types for which any bytes are a value.
pub(super) trait Plain: Copy + Default {}
impl Plain for u8 {}
impl Plain for i32 {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for usize {}

/// Calls a function that returns a status.
///
/// # Safety
/// The arguments must be what the function takes.
#[inline]
pub(super) unsafe fn status_of(function: Id, arguments: &[usize]) -> i32 {
    // SAFETY: the caller vouches for the arguments.
    let call = |target| unsafe { invoke(target, arguments) } as i32;
    real(function as usize).map_or(INVALID_OPERATION, call)
}

// Each function below takes a handle that the program gave us or that we hold. It is as valid as
// the program's own use of it.

impl Property {
    /// Reads the property into `value`, and its size in bytes into `size`.
    ///
    /// # Safety
    /// For a program's binaries the driver writes through the addresses in `value`, so each must
    /// then be 0 or have room for its binary.
    #[inline]
    pub(super) unsafe fn read<T: Plain>(
        self,
        handle: usize,
        value: &mut [T],
        size: Option<&mut usize>,
    ) -> Option<()> {
        let room = size_of_val(value);
        let value = if room == 0 {
            0
        } else {
            value.as_mut_ptr() as usize
        };
        let size = size.map_or(0, |size| std::ptr::from_mut(size) as usize);
        // SAFETY: every query has this signature, and `value` has that much room.
        let ask = || unsafe { status_of(self.0, &[handle, self.1 as usize, room, value, size]) };
        (handle != 0 && ask() == 0).then_some(())
    }

    #[inline]
    pub(super) fn of<T: Plain>(self, handle: usize) -> Option<T> {
        let mut value = T::default();
        // SAFETY: the value holds no address.
        unsafe { self.read(handle, std::slice::from_mut(&mut value), None) }?;
        Some(value)
    }

    pub(super) fn list_of<T: Plain>(self, handle: usize) -> Option<Vec<T>> {
        let mut bytes = 0_usize;
        // SAFETY: the value holds no address.
        unsafe { self.read::<T>(handle, &mut [], Some(&mut bytes)) }?;
        let mut list = vec![T::default(); bytes.div_ceil(size_of::<T>())];
        if bytes != 0 {
            // SAFETY: the value holds no address.
            unsafe { self.read(handle, &mut list, None) }?;
        }
        Some(list)
    }

    /// A string's bytes, without the terminator.
    pub(super) fn bytes_of(self, handle: usize) -> Option<Vec<u8>> {
        let mut bytes = self.list_of::<u8>(handle)?;
        bytes.truncate(
            bytes
                .iter()
                .position(|&byte| byte == 0)
                .unwrap_or(bytes.len()),
        );
        Some(bytes)
    }

    pub(super) fn text_of(self, handle: usize) -> Option<String> {
        Some(
            String::from_utf8_lossy(&self.bytes_of(handle)?)
                .trim()
                .into(),
        )
    }
}

impl PerDevice {
    /// Reads it into `value`, which must be large enough, and gives its size in bytes.
    fn read<T: Plain>(self, handle: usize, device: usize, value: &mut [T]) -> Option<usize> {
        let (room, mut size) = (size_of_val(value), 0_usize);
        let place = if room == 0 {
            0
        } else {
            value.as_mut_ptr() as usize
        };
        let arguments = [
            handle,
            device,
            self.1 as usize,
            room,
            place,
            &raw mut size as usize,
        ];
        // SAFETY: these queries have this signature, and `value` has that much room.
        (unsafe { status_of(self.0, &arguments) } == 0).then_some(size)
    }

    pub(super) fn of(self, handle: usize, device: usize) -> Option<u64> {
        let mut value = [0];
        self.read(handle, device, &mut value).map(|_| value[0])
    }

    pub(super) fn text_of(self, handle: usize, device: usize) -> Option<String> {
        let mut bytes = vec![0_u8; self.read::<u8>(handle, device, &mut [])?];
        self.read(handle, device, &mut bytes)?;
        Some(String::from_utf8_lossy(&bytes).replace('\0', ""))
    }
}

#[inline]
pub(super) fn retain_event(event: usize) -> bool {
    // SAFETY: it takes one event.
    unsafe { status_of(Id::clRetainEvent, &[event]) == 0 }
}

#[inline]
pub(super) fn release_event(event: usize) {
    // SAFETY: it takes one event.
    unsafe { status_of(Id::clReleaseEvent, &[event]) };
}

pub(super) fn flush(queue: usize) {
    // SAFETY: it takes one queue.
    unsafe { status_of(Id::clFlush, &[queue]) };
}

/// The address of one of a platform's extension functions.
pub(super) fn extension(platform: usize, name: &std::ffi::CStr) -> Option<usize> {
    let find = real(Id::clGetExtensionFunctionAddressForPlatform as usize)?;
    // SAFETY: it takes a platform and a C string.
    Some(unsafe { invoke(find, &[platform, name.as_ptr() as usize]) })
        .filter(|&address| address != 0)
}

pub(super) fn devices(platform: usize) -> Vec<usize> {
    const ALL_TYPES: usize = 0xffff_ffff;
    let mut devices = vec![0_usize; 256];
    let mut count = 0_u32;
    let (room, list) = (devices.len(), devices.as_mut_ptr() as usize);
    // SAFETY: the list has room for as many devices as we say.
    unsafe {
        status_of(
            Id::clGetDeviceIDs,
            &[platform, ALL_TYPES, room, list, &raw mut count as usize],
        );
    }
    devices.truncate(count as usize);
    devices
}
