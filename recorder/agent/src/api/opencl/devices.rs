//! Describes devices, and tells them apart across processes.

use gprec_ring::{Api, DeviceInfo, DeviceType, Location, PciAddress};
use xxhash_rust::xxh3::xxh3_64;

use super::call::Call;
use super::driver;
use crate::core::cold::Cold;

/// Each sub-device, with its parent and its place in the partition.
static SUB_DEVICES: Cold<Vec<(usize, usize, usize)>> = Cold::new(Vec::new());

pub(super) fn device_type(device: usize) -> Option<DeviceType> {
    const CPU: u64 = 1 << 1;
    const GPU: u64 = 1 << 2;
    // A simulator claims every type at once; it stands in for a GPU.
    driver::DEVICE_TYPE
        .of::<u64>(device)
        .map(|bits| match bits {
            _ if bits & GPU != 0 => DeviceType::Gpu,
            _ if bits & CPU != 0 => DeviceType::Cpu,
            _ => DeviceType::Accelerator,
        })
}

/// Hooks `clCreateSubDevices`.
pub(super) fn partition(call: &mut Call) {
    call.forward_for_list(2, |call, created| {
        SUB_DEVICES.with(|known| {
            known.retain(|(device, ..)| !created.contains(device));
            let parent = call.arguments[0];
            known.extend(
                created
                    .iter()
                    .enumerate()
                    .map(|(place, &device)| (device, parent, place)),
            );
        });
    });
}

/// The device at the top, and the places that lead from it down to `device`.
fn ancestry(mut device: usize) -> (usize, Vec<usize>) {
    SUB_DEVICES.with(|known| {
        let mut places = Vec::new();
        while let Some(&(_, parent, place)) = known.iter().find(|entry| entry.0 == device)
            && places.len() < known.len()
        {
            places.insert(0, place);
            device = parent;
        }
        (device, places)
    })
}

fn pci_address(device: usize, extensions: &str) -> Option<PciAddress> {
    if extensions.contains("cl_khr_pci_bus_info") {
        let fields = driver::DEVICE_PCI_ADDRESS.list_of(device)?;
        let [domain, bus, device, function] = fields.try_into().ok()?;
        let domain = Some(domain);
        return Some(PciAddress {
            domain,
            bus,
            device,
            function,
        });
    }
    // A `cl_device_topology_amd` has 24 bytes, and ends with these three.
    let topology = (extensions.contains("cl_amd_device_attribute_query"))
        .then(|| driver::DEVICE_TOPOLOGY_AMD.list_of::<u8>(device))??;
    let [.., bus, device, function] = <[u8; 24]>::try_from(topology).ok()?.map(u32::from);
    Some(PciAddress {
        domain: None,
        bus,
        device,
        function,
    })
}

pub(super) fn describe(device: usize) -> DeviceInfo {
    let (root, places) = ancestry(device);
    let platform = driver::DEVICE_PLATFORM.of::<usize>(root).unwrap_or(0);
    let number = |value: Option<u64>| value.map(|value| value.to_string());
    let properties = [
        ("platform", driver::PLATFORM_NAME.text_of(platform)),
        ("vendor", driver::DEVICE_VENDOR.text_of(device)),
        ("driver", driver::DEVICE_DRIVER.text_of(device)),
        ("version", driver::DEVICE_VERSION.text_of(device)),
        (
            "compute_units",
            number(
                driver::DEVICE_COMPUTE_UNITS
                    .of::<u32>(device)
                    .map(u64::from),
            ),
        ),
        (
            "max_work_group_size",
            number(driver::DEVICE_MAX_GROUP_SIZE.of(device)),
        ),
        (
            "clock_mhz",
            number(driver::DEVICE_CLOCK_MHZ.of::<u32>(device).map(u64::from)),
        ),
        (
            "memory_bytes",
            number(driver::DEVICE_MEMORY_BYTES.of(device)),
        ),
        (
            "timer_resolution_ns",
            number(driver::DEVICE_TIMER_RESOLUTION.of(device)),
        ),
    ];
    let mut name = driver::DEVICE_NAME
        .text_of(device)
        .unwrap_or_else(|| "unnamed device".into());
    if !places.is_empty() {
        let path: Vec<String> = places.iter().map(usize::to_string).collect();
        name += &format!(" (sub-device {})", path.join("."));
    }
    // Ranks often see one device each, all at position 0, so a UUID comes before the position.
    let extensions = driver::DEVICE_EXTENSIONS.text_of(root).unwrap_or_default();
    let uuid = extensions
        .contains("cl_khr_device_uuid")
        .then(|| driver::DEVICE_UUID.list_of(root));
    let uuid = uuid
        .flatten()
        .filter(|uuid: &Vec<u8>| uuid.iter().any(|&byte| byte != 0));
    let location = Location {
        uuid: uuid.as_deref().and_then(|uuid| uuid.try_into().ok()),
        pci: pci_address(root, &extensions),
    };
    let place = uuid.ok_or_else(|| {
        driver::devices(platform)
            .iter()
            .position(|&device| device == root)
    });
    let (platform_name, driver_version) = (&properties[0].1, &properties[2].1);
    DeviceInfo {
        identity: xxh3_64(
            format!("{:?}", (platform_name, driver_version, &name, place)).as_bytes(),
        ),
        api: Api::OpenCl,
        device_type: device_type(device).unwrap_or(DeviceType::Accelerator),
        vendor_id: driver::DEVICE_VENDOR_ID.of(device),
        name,
        properties: properties
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), value?)))
            .collect(),
        tick_ns: 1.0,
        valid_bits: None,
        location,
    }
}
