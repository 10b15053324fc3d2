//! What a command asks the device to do, and what we must know of memory and images to say so.

use gprec_ring::{Flags, Work, WorkKind};

use super::blocks::{Counters, Counts};
use super::call::Call;
use super::driver::{Callee, Typed, at};
use super::kernels;
use super::table::Id;
use crate::allocations;
use crate::handles::HandleMap;
use crate::identity::Identity;
use crate::thread::Thread;

/// The bytes of a pixel of each image, and its number of pixels above those 8 bits.
static IMAGES: HandleMap = HandleMap::new();

/// What an append does. The numbers are positions of arguments.
#[derive(Clone, Copy)]
pub(super) enum Action {
    /// The source, and the size.
    Copies(usize, usize),
    CopiesRegion,
    Fills,
    /// The region, if there is one.
    CopiesImage(Option<usize>),
    ReadsImage,
    WritesImage,
    Launches,
    /// Its counts and sizes are passed by value, in two words each.
    LaunchesWithArguments,
    /// The device reads the counts of groups.
    LaunchesIndirectly,
    Batch,
}

#[derive(Clone)]
pub(super) struct Command {
    /// The function that appended it.
    pub(super) function: u16,
    work: Work,
    kernel: Option<&'static Identity>,
    counters: Option<Counters>,
}

impl Command {
    pub(super) fn new(function: u16, work: Work) -> Self {
        Self {
            function,
            work,
            kernel: None,
            counters: None,
        }
    }

    /// Of a call that has succeeded.
    pub(super) fn of(call: &Call, action: Action) -> Self {
        let words = &call.arguments;
        let moves = |kind, bytes| Self::new(call.record.function, Work::new(kind, bytes));
        let unless_on_device = |pointer, kind| match allocations::direction(pointer, pointer) {
            WorkKind::DeviceToDevice => WorkKind::DeviceToDevice,
            _ => kind,
        };
        let by_value = |at: usize| {
            [
                words[at] as u32,
                (words[at] >> 32) as u32,
                words[at + 1] as u32,
            ]
        };
        let launch = |groups: Option<[u32; 3]>, local: [u32; 3]| {
            let (groups, local_size) = (groups.unwrap_or_default(), local.map(u64::from));
            let global_size =
                std::array::from_fn(|axis| u64::from(groups[axis]) * local_size[axis]);
            Self {
                function: call.record.function,
                work: Work {
                    global_size,
                    local_size,
                    ..Work::new(WorkKind::Kernel, 0)
                },
                kernel: Some(kernels::identity(words[1])),
                counters: None,
            }
        };
        match action {
            Action::Copies(source, size) => moves(
                allocations::direction(words[1], words[source]),
                words[size] as u64,
            ),
            Action::CopiesRegion => moves(
                allocations::direction(words[1], words[5]),
                volume(call, 6).unwrap_or(0),
            ),
            Action::Fills => moves(WorkKind::Fill, words[4] as u64),
            Action::CopiesImage(region) => {
                moves(WorkKind::DeviceToDevice, image_bytes(call, 2, region))
            }
            Action::ReadsImage => moves(
                unless_on_device(words[1], WorkKind::DeviceToHost),
                image_bytes(call, 2, Some(3)),
            ),
            Action::WritesImage => moves(
                unless_on_device(words[2], WorkKind::HostToDevice),
                image_bytes(call, 1, Some(3)),
            ),
            Action::Launches => launch(call.pointee(2), kernels::group_size(words[1])),
            Action::LaunchesWithArguments => {
                kernels::set_group_size(words[1], by_value(4));
                launch(Some(by_value(2)), by_value(4))
            }
            Action::LaunchesIndirectly => launch(None, kernels::group_size(words[1])),
            Action::Batch => moves(WorkKind::Batch, 0),
        }
    }

    pub(super) fn counted_by(mut self, counters: Option<Counters>) -> Self {
        if counters.is_some() {
            self.work.flags = Flags::INSTRUMENTED;
        }
        Self { counters, ..self }
    }

    pub(super) fn counters(&self) -> Option<&Counters> {
        self.counters.as_ref()
    }

    /// What one run of it is to bring.
    pub(super) fn expect_counts(&self) -> Option<Box<Counts>> {
        self.counters()?
            .expect(self.kernel?.id, self.work.global_size)
    }

    pub(super) fn is_kernel(&self) -> bool {
        self.kernel.is_some()
    }

    /// The work, for a launch that is about to be recorded.
    pub(super) fn announced(&self, thread: &Thread) -> Work {
        Work {
            kernel: self.kernel.map_or(0, |it| it.announced(thread)),
            ..self.work
        }
    }
}

/// A region is an origin and three extents, of which the unused may be 0.
fn volume(call: &Call, region: usize) -> Option<u64> {
    let [_, _, _, width, height, depth] = call.pointee::<[u32; 6]>(region)?;
    Some(product([width, height.max(1), depth.max(1)].map(u64::from)))
}

fn product<const N: usize>(factors: [u64; N]) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}

fn image_bytes(call: &Call, image: usize, region: Option<usize>) -> u64 {
    let image = IMAGES.get(call.arguments[image]).unwrap_or(0);
    let pixels = region.and_then(|region| volume(call, region));
    product([pixels.unwrap_or(image >> 8), image & 0xff])
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Image {
    _flags: u32,
    kind: u32,
    layout: u32,
    _type_and_swizzles: [u32; 5],
    width: u64,
    height: u32,
    depth: u32,
    layers: u32,
}

pub(super) fn image_created(call: &mut Call) {
    let Some(Typed { body: image, .. }) = call.pointee::<Typed<Image>>(2) else {
        return;
    };
    // By `ze_image_format_layout_t`. Media formats have no one size.
    let pixel_bytes = match image.layout {
        0 => 1,
        1 | 3 | 11..=13 => 2,
        43 => 3,
        2 | 4 | 5 | 9 | 10 => 4,
        44 => 6,
        6 | 7 => 8,
        45 => 12,
        8 => 16,
        _ => 0,
    };
    // By `ze_image_type_t`: 1D, its array, 2D, its array, 3D.
    let [rows, planes] = match image.kind {
        1 => [image.layers, 1],
        2 => [image.height, 1],
        3 => [image.height, image.layers],
        4 => [image.height, image.depth],
        _ => [1, 1],
    };
    let pixels = product([image.width, rows.into(), planes.into()]);
    IMAGES.insert(call.created(), pixels << 8 | pixel_bytes);
}

pub(super) fn device_allocated(call: &mut Call) {
    allocations::on_device(call.created(), call.arguments[2]);
}

pub(super) fn shared_allocated(call: &mut Call) {
    allocations::on_device(call.created(), call.arguments[3]);
}

/// Hooks `zeVirtualMemMap`.
pub(super) fn mapped(call: &mut Call) {
    allocations::on_device(call.arguments[1], call.arguments[2]);
}

/// Hooks `zeMemOpenIpcHandle`, whose last argument is its fourth word.
pub(super) fn opened(call: &mut Call) {
    let (mut start, mut bytes) = (0_usize, 0_usize);
    let arguments = [
        call.arguments[0],
        call.pointee(3).unwrap_or(0),
        at(&mut start),
        at(&mut bytes),
    ];
    if Id::zeMemGetAddressRange.call(arguments).is_ok() {
        allocations::on_device(start, bytes);
    }
}

/// Runs before another thread can be given the same address.
pub(super) fn freeing(call: &mut Call) {
    allocations::forget(&call.arguments[1..2]);
}

pub(super) fn freeing_by_policy(call: &mut Call) {
    allocations::forget(&call.arguments[2..3]);
}
