//! What a command asks the device to do, and what we must know of memory and images to say so.

use gprec_ring::{Flags, Work, WorkKind};

use super::block_counts::{Counters, Counts};
use super::kernels;
use crate::api::level_zero::arguments::{Created, Skip};
use crate::api::level_zero::call::Call;
use crate::core::handles::HandleMap;
use crate::core::thread::Thread;
use crate::intel::driver::structures::{ImageDescription, Structure};
use crate::intel::driver::{Context, Handle, Image, Kernel};
use crate::services::allocations;
use crate::services::identity::Identity;

/// The bytes of a pixel of each image, and its number of pixels above those 8 bits.
static IMAGES: HandleMap = HandleMap::new();

/// What an append does. The numbers are positions of arguments.
#[derive(Clone, Copy)]
pub(in crate::api::level_zero) enum Action {
    /// The source, and the size.
    Copies(usize, usize),
    /// As `Copies(2, 3)`, in the one function that has its wait list before its event.
    CopiesWithSignalLast,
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

    pub(super) fn watched_if(mut self, is_watched: bool) -> Self {
        if is_watched {
            self.work.flags = gprec_ring::Flags::WATCHED;
        }
        self
    }

    pub(super) fn is_watched(&self) -> bool {
        self.work.flags.is_watched()
    }

    /// # Safety
    /// The call must be an append that does this action, and has succeeded.
    pub(super) unsafe fn of(call: &Call, action: Action) -> Self {
        let words = call.words();
        // SAFETY: the action says which arguments are these, and the driver has read them.
        let (kernel, groups, volume) = unsafe {
            (
                || call.arguments::<Kernel>(1),
                || call.arguments::<&[u32; 3]>(2).copied(),
                |position| call.arguments::<&[u32; 6]>(position).map(volume_of),
            )
        };
        let image_bytes = |position: usize, pixels: Option<u64>| {
            let image = IMAGES.get(words[position]).unwrap_or(0);
            product([pixels.unwrap_or(image >> 8), image & 0xff])
        };
        let group_size = || kernel().map(kernels::group_size).unwrap_or_default();
        let moves = |kind, bytes| Self::new(call.record.function, Work::new(kind, bytes));
        let copies = |source: usize, size: usize| {
            moves(
                allocations::direction(words[1], words[source]),
                words[size] as u64,
            )
        };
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
                kernel: kernel().map(kernels::identity),
                counters: None,
            }
        };
        match action {
            Action::Copies(source, size) => copies(source, size),
            Action::CopiesWithSignalLast => copies(2, 3),
            Action::CopiesRegion => moves(
                allocations::direction(words[1], words[5]),
                volume(6).unwrap_or(0),
            ),
            Action::Fills => moves(WorkKind::Fill, words[4] as u64),
            Action::CopiesImage(region) => moves(
                WorkKind::DeviceToDevice,
                image_bytes(2, region.and_then(volume)),
            ),
            Action::ReadsImage => moves(
                unless_on_device(words[1], WorkKind::DeviceToHost),
                image_bytes(2, volume(3)),
            ),
            Action::WritesImage => moves(
                unless_on_device(words[2], WorkKind::HostToDevice),
                image_bytes(1, volume(3)),
            ),
            Action::Launches => launch(groups(), group_size()),
            Action::LaunchesWithArguments => {
                if let Some(kernel) = kernel() {
                    kernels::set_group_size(kernel, by_value(4));
                }
                launch(Some(by_value(2)), by_value(4))
            }
            Action::LaunchesIndirectly => launch(None, group_size()),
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

    /// Returns the block counts that one run of it is to bring.
    pub(super) fn expect_counts(&self) -> Option<Box<Counts>> {
        self.counters()?
            .expect(self.kernel?.id, self.work.global_size)
    }

    pub(super) fn is_kernel(&self) -> bool {
        self.kernel.is_some()
    }

    /// Returns the work, for a launch that is about to be recorded.
    pub(super) fn announced(&self, thread: &Thread) -> Work {
        Work {
            kernel: self.kernel.map_or(0, |kernel| kernel.announced(thread)),
            ..self.work
        }
    }
}

/// A region is an origin and three extents, of which the unused may be 0.
fn volume_of(&[_, _, _, width, height, depth]: &[u32; 6]) -> u64 {
    product([width, height.max(1), depth.max(1)].map(u64::from))
}

fn product<const N: usize>(factors: [u64; N]) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}

/// Hooks `zeImageViewCreateExt`, which has the image to view before the view.
pub(in crate::api::level_zero) fn image_view_created(
    _: &mut Call,
    (_, description, _, Created(view)): (
        Skip<2>,
        &Structure<ImageDescription>,
        Skip,
        Created<Image>,
    ),
) {
    remember_image(view.word(), description.body);
}

pub(in crate::api::level_zero) fn remember_image(handle: usize, image: ImageDescription) {
    let [pixels, pixel_bytes] = measure(image);
    IMAGES.insert(handle, pixels << 8 | pixel_bytes);
}

pub(in crate::api::level_zero) fn image_bytes(image: ImageDescription) -> Option<u64> {
    Some(product(measure(image))).filter(|&bytes| bytes > 0)
}

/// Returns the number of an image's pixels, and the bytes of each.
fn measure(image: ImageDescription) -> [u64; 2] {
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
    let [rows, planes] = match image.image_type {
        1 => [image.layers, 1],
        2 => [image.height, 1],
        3 => [image.height, image.layers],
        4 => [image.height, image.depth],
        _ => [1, 1],
    };
    [
        product([image.width, rows.into(), planes.into()]),
        pixel_bytes,
    ]
}

/// Hooks `zeVirtualMemMap`.
pub(in crate::api::level_zero) fn mapped(_: &mut Call, (_, start, bytes): (Skip, usize, usize)) {
    allocations::on_device(start, bytes);
}

/// Hooks `zeMemOpenIpcHandle`, whose last argument is its fourth word.
pub(in crate::api::level_zero) fn opened(
    _: &mut Call,
    (context, _, &address): (Context, Skip<2>, &usize),
) {
    if let Ok((start, bytes)) = context.allocation_around(address) {
        allocations::on_device(start, bytes);
    }
}

/// Runs before another thread can be given the same address.
pub(in crate::api::level_zero) fn freeing(_: &mut Call, (_, start): (Skip, usize)) {
    allocations::forget(&[start]);
}
