//! Finds devices, describes them, and tells them apart across processes.

use std::ffi::CStr;

use gprec_ring::{Api, DeviceInfo, DeviceType, DeviceVendor, Location, PciAddress};
use xxhash_rust::xxh3::xxh3_64;

use super::structures::{Structure, bodies};
use super::{Device, Driver, Result, declare, listed, listed_handles};
use crate::core::cold::Cold;

const GPU: u32 = 1;
const CPU: u32 = 2;
const INTEGRATED: u32 = 1 << 0;
const SUB_DEVICE: u32 = 1 << 1;
const COMPUTE: u32 = 1 << 0;

/// The drivers that the program has listed.
static DRIVERS: Cold<Vec<Driver>> = Cold::new(Vec::new());

bodies! {
    /// With this type of structure, the timer's resolution is in ticks a second.
    Properties = 0x2_0006 {
        device_type: u32,
        vendor: u32,
        device_id: u32,
        flags: u32,
        sub_device: u32,
        pub(crate) clock_mhz: u32,
        _limits: [u32; 6],
        /// In a sub-slice, sub-slices in a slice, and slices.
        execution_units: [u32; 3],
        timer_resolution: u64,
        _timestamp_bits: u32,
        kernel_timestamp_bits: u32,
        pub(crate) uuid: [u8; 16],
        name: [u8; 256],
    }
    PciProperties = 0x1_0008 { address: [u32; 4], _speed: [u64; 2] }
    IpVersion = 0x1_000f { version: u32 }
    QueueGroupProperties = 0x6 { flags: u32, _fill_pattern_and_queues: [u64; 2] }
    DriverTypes = 0x2_0021 { flags: u32 }
}

declare! {
    fn zeInit(flags: u32);
    unsafe fn zeInitDrivers(
        count: &mut u32, drivers: *mut Option<Driver>, types: &Structure<DriverTypes>,
    );
    unsafe fn zeDriverGet(count: &mut u32, drivers: *mut Option<Driver>);
    unsafe fn zeDeviceGet(driver: Driver, count: &mut u32, devices: *mut Option<Device>);
    unsafe fn zeDeviceGetSubDevices(device: Device, count: &mut u32, tiles: *mut Option<Device>);
    fn zeDeviceGetProperties(device: Device, properties: &mut Structure<Properties>);
    unsafe fn zeDeviceGetCommandQueueGroupProperties(
        device: Device, count: &mut u32, groups: *mut Structure<QueueGroupProperties>,
    );
    fn zeDevicePciGetPropertiesExt(device: Device, properties: &mut Structure<PciProperties>);
    fn zeDeviceGetGlobalTimestamps(device: Device, host_ns: &mut u64, device_tick: &mut u64);
}

impl Properties {
    fn blank() -> Self {
        // SAFETY: the properties hold only integers.
        unsafe { std::mem::zeroed() }
    }

    pub(crate) fn name(&self) -> String {
        let name = CStr::from_bytes_until_nul(&self.name)
            .unwrap_or_default()
            .to_string_lossy();
        let name = Some(name.trim())
            .filter(|name| !name.is_empty())
            .unwrap_or("unnamed device");
        match self.flags & SUB_DEVICE {
            0 => name.into(),
            _ => format!("{name} (sub-device {})", self.sub_device),
        }
    }

    pub(crate) fn device_type(&self) -> DeviceType {
        match self.device_type {
            GPU => DeviceType::Gpu,
            CPU => DeviceType::Cpu,
            _ => DeviceType::Accelerator,
        }
    }

    pub(crate) fn tick_ns(&self) -> f64 {
        match self.timer_resolution {
            // A driver from before version 1.2 answers in nanoseconds whatever it is asked.
            nanoseconds @ ..100_000 => nanoseconds as f64,
            rate => 1e9 / rate as f64,
        }
    }
}

impl Device {
    /// What the driver does not say is zero.
    pub(crate) fn properties(self) -> Properties {
        let mut properties = Structure::new(Properties::blank());
        let _ = zeDeviceGetProperties(self, &mut properties);
        properties.body
    }

    /// An Intel GPU's architecture and release, such as 12 and 60, where the driver says.
    pub(crate) fn generation(self) -> Option<(u32, u32)> {
        let mut ip = Structure::new(IpVersion { version: 0 });
        zeDeviceGetProperties(self, &mut Structure::extended(Properties::blank(), &mut ip)).ok()?;
        let (architecture, release) = (ip.body.version >> 22, ip.body.version >> 14 & 0xff);
        (architecture != 0).then_some((architecture, release))
    }

    /// Whether each signal of an event with host scope flushes the L3 cache. It does on Intel's
    /// integrated GPUs and on its discrete ones before the Max series (`isDcFlushAllowed`).
    pub(crate) fn flushes_for_host(self) -> bool {
        let properties = self.properties();
        let is_old = || {
            self.generation()
                .is_some_and(|generation| generation < (12, 60))
        };
        properties.vendor == DeviceVendor::INTEL && (properties.flags & INTEGRATED != 0 || is_old())
    }

    /// Whether a group of engines can run kernels, and not only copy.
    pub(crate) fn computes(self, ordinal: u32) -> bool {
        let blank = Structure::new(QueueGroupProperties {
            flags: 0,
            _fill_pattern_and_queues: [0; 2],
        });
        // SAFETY: `listed` gives as much room as it says.
        let groups = listed(blank, |count, groups| unsafe {
            zeDeviceGetCommandQueueGroupProperties(self, count, groups)
        });
        (groups.get(ordinal as usize)).is_some_and(|group| group.body.flags & COMPUTE != 0)
    }

    /// Reads the clock that stamps the device's commands.
    pub(crate) fn read_clock(self) -> Result<u64> {
        let mut tick = 0;
        zeDeviceGetGlobalTimestamps(self, &mut 0, &mut tick).map(|()| tick)
    }

    fn pci_address(self) -> Option<PciAddress> {
        let mut properties = Structure::new(PciProperties {
            address: [0; 4],
            _speed: [0; 2],
        });
        zeDevicePciGetPropertiesExt(self, &mut properties).ok()?;
        let [domain, bus, device, function] = properties.body.address;
        let domain = Some(domain);
        Some(PciAddress {
            domain,
            bus,
            device,
            function,
        })
    }

    pub(crate) fn describe(self) -> DeviceInfo {
        let device = self.properties();
        let units =
            (device.execution_units.map(u64::from).into_iter()).fold(1, u64::saturating_mul);
        let properties = [
            ("vendor_id", format!("{:#06x}", device.vendor)),
            ("device_id", format!("{:#06x}", device.device_id)),
            ("compute_units", units.to_string()),
            ("clock_mhz", device.clock_mhz.to_string()),
            ("timer_resolution_ns", device.tick_ns().to_string()),
            ("timestamp_bits", device.kernel_timestamp_bits.to_string()),
        ];
        let identity = format!("{:?}", (Api::LevelZero, device.uuid, device.name()));
        DeviceInfo {
            identity: xxh3_64(identity.as_bytes()),
            api: Api::LevelZero,
            device_type: device.device_type(),
            vendor_id: Some(device.vendor),
            name: device.name(),
            properties: properties.map(|(key, value)| (key.into(), value)).into(),
            tick_ns: device.tick_ns(),
            valid_bits: Some(device.kernel_timestamp_bits as u8).filter(|&bits| bits != 0),
            location: Location {
                uuid: None,
                pci: self.pci_address(),
            },
        }
    }
}

/// Remembers drivers that the program has listed, so that [`roots`] need not start any.
pub(crate) fn remember_drivers(listed: &[Option<Driver>]) {
    DRIVERS.with(|drivers| {
        drivers.retain(|&driver| !listed.contains(&Some(driver)));
        drivers.extend(listed.iter().flatten());
    });
}

/// A device that is no part of another.
#[derive(Clone)]
pub(crate) struct Root {
    pub(crate) driver: Driver,
    pub(crate) device: Device,
    pub(crate) tiles: Vec<Device>,
}

impl Root {
    /// Returns its tiles, or itself if it has none.
    pub(crate) fn parts(&self) -> Vec<Device> {
        if self.tiles.is_empty() {
            vec![self.device]
        } else {
            self.tiles.clone()
        }
    }
}

/// Returns the devices of the program's drivers. If it has none, this starts those of GPUs.
pub(crate) fn roots() -> Result<Vec<Root>> {
    let mut drivers = DRIVERS.with(|drivers| drivers.clone());
    if drivers.is_empty() {
        drivers = start_drivers()?;
    }
    let of_driver = |driver| {
        // SAFETY: `listed_handles` gives as much room as it says.
        let devices = listed_handles(|count, room| unsafe { zeDeviceGet(driver, count, room) });
        devices.into_iter().map(move |device| Root {
            driver,
            device,
            // SAFETY: as above.
            tiles: listed_handles(|count, room| unsafe {
                zeDeviceGetSubDevices(device, count, room)
            }),
        })
    };
    Ok(drivers.into_iter().flat_map(of_driver).collect())
}

/// The first `zeInit` decides which drivers the process has, so it is the second choice.
fn start_drivers() -> Result<Vec<Driver>> {
    let (mut drivers, types) = ([None; 16], Structure::new(DriverTypes { flags: GPU }));
    let mut count = drivers.len() as u32;
    // SAFETY: the count is that of the array.
    let started = unsafe { zeInitDrivers(&mut count, drivers.as_mut_ptr(), &types) };
    if started.is_ok() && drivers[0].is_some() {
        return Ok(drivers.into_iter().take(count as usize).flatten().collect());
    }
    zeInit(GPU)?;
    // SAFETY: `listed_handles` gives as much room as it says.
    Ok(listed_handles(|count, room| unsafe {
        zeDriverGet(count, room)
    }))
}
