//! Describes devices, and tells them apart across processes.

use std::ffi::CStr;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use gprec_ring::{Api, Backend, DeviceNote};
use xxhash_rust::xxh3::xxh3_64;

use super::call::Call;
use super::driver::{Callee, Typed, at};
use super::table::Id;
use crate::cold::Cold;

const QUEUE_GROUP_PROPERTIES: u32 = 0x6;
/// With this kind, the timer's resolution is in ticks a second.
const DEVICE_PROPERTIES_1_2: u32 = 0x2_0006;
const DEVICE_IP_VERSION: u32 = 0x1_000f;
const INIT_DRIVER_TYPE: u32 = 0x2_0021;
const GPU: u32 = 1;
const CPU: u32 = 2;
const SUB_DEVICE: u32 = 1 << 1;
const COMPUTE: u32 = 1 << 0;

/// A bit for each type of device that the program has put to work.
static BACKENDS: AtomicU8 = AtomicU8::new(0);
static DRIVERS: Cold<Vec<usize>> = Cold::new(Vec::new());

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Properties {
    kind: u32,
    vendor: u32,
    device_id: u32,
    flags: u32,
    sub_device: u32,
    clock_mhz: u32,
    _limits: [u32; 6],
    /// In a sub-slice, sub-slices in a slice, and slices.
    execution_units: [u32; 3],
    timer_resolution: u64,
    _timestamp_bits: u32,
    kernel_timestamp_bits: u32,
    pub(super) uuid: [u8; 16],
    name: [u8; 256],
}

impl Properties {
    pub(super) fn of(device: usize) -> Self {
        Self::with_extension(device, 0)
    }

    fn with_extension(device: usize, next: usize) -> Self {
        // SAFETY: it holds only integers.
        let mut properties =
            Typed::<Self>::new(DEVICE_PROPERTIES_1_2, unsafe { std::mem::zeroed() });
        properties.next = next;
        let _ = Id::zeDeviceGetProperties.call([device, at(&mut properties)]);
        properties.body
    }

    pub(super) fn name(&self) -> String {
        let name = CStr::from_bytes_until_nul(&self.name)
            .unwrap_or_default()
            .to_string_lossy();
        let name = Some(name.trim())
            .filter(|it| !it.is_empty())
            .unwrap_or("unnamed device");
        match self.flags & SUB_DEVICE {
            0 => name.into(),
            _ => format!("{name} (sub-device {})", self.sub_device),
        }
    }

    fn backend(&self) -> Backend {
        match self.kind {
            GPU => Backend::Gpu,
            CPU => Backend::Cpu,
            _ => Backend::Accelerator,
        }
    }

    fn tick_ns(&self) -> f64 {
        match self.timer_resolution {
            // A driver from before version 1.2 answers in nanoseconds whatever it is asked.
            nanoseconds @ ..100_000 => nanoseconds as f64,
            rate => 1e9 / rate as f64,
        }
    }
}

/// An Intel GPU's architecture and release, such as 12 and 60, where the driver says.
pub(super) fn generation(device: usize) -> Option<(u32, u32)> {
    let mut version = Typed::new(DEVICE_IP_VERSION, 0_u32);
    Properties::with_extension(device, at(&mut version));
    Some((version.body >> 22, version.body >> 14 & 0xff)).filter(|it| it.0 != 0)
}

/// The type of the devices in use, if they have one.
#[inline(always)]
pub(super) fn sole_backend() -> Backend {
    const BY_BITS: [Backend; 16] = {
        let mut table = [Backend::None; 16];
        table[1 << Backend::Cpu as usize] = Backend::Cpu;
        table[1 << Backend::Gpu as usize] = Backend::Gpu;
        table[1 << Backend::Accelerator as usize] = Backend::Accelerator;
        table
    };
    BY_BITS[usize::from(BACKENDS.load(Relaxed) & 15)]
}

/// Notes that a call has made something on a device.
pub(super) fn put_to_work(device: usize, call: &mut Call) {
    call.record.backend = Properties::of(device).backend();
    BACKENDS.fetch_or(1 << call.record.backend as u8, Relaxed);
}

/// Whether a group of engines can run kernels, and not only copy.
pub(super) fn computes(device: usize, ordinal: u32) -> bool {
    // The first word of the properties holds the flags.
    let blank = Typed::new(QUEUE_GROUP_PROPERTIES, [0_u64; 3]);
    let groups = Id::zeDeviceGetCommandQueueGroupProperties.list([device, 0, 0], blank);
    groups
        .get(ordinal as usize)
        .is_some_and(|group| group.body[0] as u32 & COMPUTE != 0)
}

pub(super) fn describe(device: usize) -> DeviceNote {
    let it = Properties::of(device);
    let units = it
        .execution_units
        .iter()
        .map(|&n| u64::from(n))
        .fold(1, u64::saturating_mul);
    let properties = [
        ("vendor_id", format!("{:#06x}", it.vendor)),
        ("device_id", format!("{:#06x}", it.device_id)),
        ("compute_units", units.to_string()),
        ("clock_mhz", it.clock_mhz.to_string()),
        ("timer_resolution_ns", it.tick_ns().to_string()),
        ("timestamp_bits", it.kernel_timestamp_bits.to_string()),
    ];
    DeviceNote {
        identity: xxh3_64(format!("{:?}", (Api::LevelZero, it.uuid, it.name())).as_bytes()),
        api: Api::LevelZero,
        backend: it.backend(),
        name: it.name(),
        properties: properties.map(|(key, value)| (key.into(), value)).into(),
        tick_ns: it.tick_ns(),
        valid_bits: Some(it.kernel_timestamp_bits as u8).filter(|&bits| bits != 0),
    }
}

/// Hooks `zeDriverGet` and `zeInitDrivers`.
pub(super) fn drivers_listed(call: &mut Call) {
    let listed = call.handles(1, call.pointee(0).unwrap_or(0));
    DRIVERS.with(|drivers| {
        drivers.retain(|driver| !listed.contains(driver));
        drivers.extend(listed);
    });
}

/// A device that is no part of another.
#[derive(Clone)]
pub(super) struct Root {
    pub(super) driver: usize,
    pub(super) handle: usize,
    pub(super) tiles: Vec<usize>,
}

impl Root {
    /// Its tiles, or itself if it has none.
    pub(super) fn parts(&self) -> Vec<usize> {
        if self.tiles.is_empty() {
            vec![self.handle]
        } else {
            self.tiles.clone()
        }
    }
}

/// The devices of the program's drivers. If it has none, this starts those of GPUs.
pub(super) fn roots() -> Result<Vec<Root>, i32> {
    let mut drivers = DRIVERS.with(|drivers| drivers.clone());
    if drivers.is_empty() {
        drivers = start_drivers()?;
    }
    let of_driver = |driver| {
        let devices = Id::zeDeviceGet.list([driver, 0, 0], 0_usize);
        devices.into_iter().map(move |handle| Root {
            driver,
            handle,
            tiles: Id::zeDeviceGetSubDevices.list([handle, 0, 0], 0),
        })
    };
    Ok(drivers.into_iter().flat_map(of_driver).collect())
}

/// The first `zeInit` decides which drivers the process has, so it is the second choice.
fn start_drivers() -> Result<Vec<usize>, i32> {
    let (mut drivers, mut kinds) = ([0_usize; 16], Typed::new(INIT_DRIVER_TYPE, GPU));
    let mut count = drivers.len() as u32;
    if Id::zeInitDrivers
        .call([at(&mut count), at(&mut drivers), at(&mut kinds)])
        .is_ok()
        && drivers[0] != 0
    {
        return Ok(drivers.into_iter().take(count as usize).collect());
    }
    Id::zeInit.call([GPU as usize])?;
    Ok(Id::zeDriverGet.list([0, 0], 0))
}
