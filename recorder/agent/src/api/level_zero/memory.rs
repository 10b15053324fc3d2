//! The calls that allocate and free device memory.

use gprec_ring::{MemoryEdit, MemoryKey, MemoryKind, MemoryRequest};

use super::arguments::Skip;
use super::call::Call;
use super::commands::work;
use crate::core::guard::guard;
use crate::intel::driver::structures::{ImageDescription, PhysicalMemoryDescription, Structure};
use crate::intel::driver::{Device, Handle};
use crate::services::{allocations, memory};

/// `ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY`, `_OUT_OF_DEVICE_MEMORY` and `_UNSUPPORTED_SIZE`.
const NO_ROOM: [i32; 3] = [0x7000_0002, 0x7000_0003, 0x7800_0009];

/// `ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST`.
const ON_HOST: u32 = 1 << 1;

/// Forwards a call, reports its outcome, and returns the pointer or the handle that it has made.
///
/// # Safety
/// The call's last argument must be where the driver writes that.
unsafe fn allocate(
    call: &mut Call,
    kind: MemoryKind,
    bytes: Option<u64>,
    device: Option<Device>,
) -> Option<usize> {
    call.forward();
    let last = call.words().len() - 1;
    // SAFETY: after a success the driver has written there.
    let made = (call.succeeded()).then(|| unsafe { call.arguments::<&usize>(last) });
    let made = made.flatten().copied();
    if made.is_some() || bytes != Some(0) && NO_ROOM.contains(&call.record.result) {
        memory::report(|thread| {
            let announce = |own: Device| memory::device(thread, own.word(), || own.describe());
            let request = MemoryRequest {
                kind,
                bytes,
                device: device.map(announce),
            };
            let key = made.map(|word| match kind {
                MemoryKind::Image | MemoryKind::Virtual => MemoryKey::Handle(word as u64),
                _ => MemoryKey::Pointer(word as u64),
            });
            let context = None;
            let allocated = key.map(|key| MemoryEdit::Allocated {
                key,
                request,
                context,
            });
            allocated.or(Some(MemoryEdit::Refused(request)))
        });
    }
    made
}

/// # Safety
/// As for [`allocate`].
unsafe fn allocate_pointer(
    call: &mut Call,
    kind: MemoryKind,
    bytes: usize,
    device: Option<Device>,
) {
    // SAFETY: the caller vouches for the call.
    if let Some(start) = unsafe { allocate(call, kind, Some(bytes as u64), device) } {
        guard(|| allocations::on_device(start, bytes));
    }
}

/// # Safety
/// The call must be `zeMemAllocDevice`.
pub(super) unsafe fn allocate_device(
    call: &mut Call,
    (_, bytes, _, device): (Skip<2>, usize, Skip, Option<Device>),
) {
    // SAFETY: that function returns its pointer through its last argument.
    unsafe { allocate_pointer(call, MemoryKind::Device, bytes, device) }
}

/// # Safety
/// The call must be `zeMemAllocShared`.
pub(super) unsafe fn allocate_shared(
    call: &mut Call,
    (_, bytes, _, device): (Skip<3>, usize, Skip, Option<Device>),
) {
    // SAFETY: that function returns its pointer through its last argument.
    unsafe { allocate_pointer(call, MemoryKind::Managed, bytes, device) }
}

/// # Safety
/// The call must be `zePhysicalMemCreate`.
pub(super) unsafe fn create_physical(
    call: &mut Call,
    (_, device, description): (Skip, Device, &Structure<PhysicalMemoryDescription>),
) {
    let PhysicalMemoryDescription { flags, bytes } = description.body;
    if flags & ON_HOST != 0 {
        return call.forward();
    }
    // SAFETY: that function returns its handle through its last argument.
    unsafe { allocate(call, MemoryKind::Virtual, Some(bytes), Some(device)) };
}

/// # Safety
/// The call must be `zeImageCreate`.
pub(super) unsafe fn create_image(
    call: &mut Call,
    (_, device, description): (Skip, Device, &Structure<ImageDescription>),
) {
    let image = description.body;
    // SAFETY: that function returns its handle through its last argument.
    let made = unsafe {
        allocate(
            call,
            MemoryKind::Image,
            work::image_bytes(image),
            Some(device),
        )
    };
    guard(|| made.map(|handle| work::remember_image(handle, image)));
}

fn release(call: &mut Call, key: MemoryKey) {
    call.forward();
    if call.succeeded() {
        memory::report_release(key, call.record.start);
    }
}

/// The pointer is forgotten first, as another thread can be given the same one at once.
pub(super) fn free<const POSITION: usize>(call: &mut Call, _: Skip) {
    let start = call.words()[POSITION];
    guard(|| allocations::forget(&[start]));
    release(call, MemoryKey::Pointer(start as u64));
}

pub(super) fn destroy<const POSITION: usize>(call: &mut Call, _: Skip) {
    release(call, MemoryKey::Handle(call.words()[POSITION] as u64));
}
