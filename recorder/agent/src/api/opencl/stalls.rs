//! `--stalls` for OpenCL: Intel's driver says where a kernel lies, and Level Zero samples it.

use gprec_ring::DeviceVendor;

use super::driver::{self, PROGRAM_BINARIES, PROGRAM_BINARY_SIZES, PROGRAM_DEVICES, Property};
use super::function::Id;
use crate::intel::stalls::{self, Code, Device};
use crate::services::identity::Identity;

const GPU: u64 = 1 << 2;

const DEBUG_DATA: Property = Property(Id::clGetProgramInfo, 0x4100);
const DEBUG_DATA_SIZES: Property = Property(Id::clGetProgramInfo, 0x4101);
const KERNEL_CODE: Property = Property(Id::clGetKernelInfo, 0x407d);
const KERNEL_ADDRESS: Property = Property(Id::clGetKernelInfo, 0x1_0010);

/// The driver answers for a program's first device, so that is the one sampled.
pub(super) fn kernel_created(kernel: usize, identity: &'static Identity) {
    if !stalls::is_wanted() {
        return;
    }
    let program = driver::KERNEL_PROGRAM.of(kernel).unwrap_or(0);
    let devices = PROGRAM_DEVICES
        .list_of::<usize>(program)
        .unwrap_or_default();
    let Some(&device) = devices.first() else {
        return;
    };
    let name = || driver::DEVICE_NAME.text_of(device).unwrap_or_default();
    let is_gpu = driver::DEVICE_TYPE.of::<u64>(device).unwrap_or(0) & GPU != 0;
    if !is_gpu || driver::DEVICE_VENDOR_ID.of(device) != Some(DeviceVendor::INTEL) {
        return stalls::refuse(&format!(
            "{} has no stall sampling under OpenCL, which takes an Intel Data Center GPU Max, or \
             an Xe2 or later GPU; NVIDIA GPUs have it under CUDA",
            name()
        ));
    }
    if devices.len() > 1 {
        stalls::refuse(&format!(
            "of an OpenCL program for several devices only the first, {}, is sampled",
            name()
        ));
    }
    let uuid = driver::DEVICE_UUID
        .list_of(device)
        .and_then(|uuid| uuid.try_into().ok());
    stalls::load(Device::Elsewhere(uuid), identity, |_| {
        Some(Code {
            owner: program,
            is_watched: false,
            address: KERNEL_ADDRESS.of(kernel)?,
            bytes: KERNEL_CODE.list_of::<u8>(kernel)?.len() as u64,
            is_exact: true,
            binaries: Box::new(move || {
                [
                    (PROGRAM_BINARY_SIZES, PROGRAM_BINARIES),
                    (DEBUG_DATA_SIZES, DEBUG_DATA),
                ]
                .map(|(sizes, data)| first_of(program, sizes, data).unwrap_or_default())
            }),
        })
    });
}

/// Such a query fills a buffer for each device.
fn first_of(program: usize, sizes: Property, data: Property) -> Option<Vec<u8>> {
    let sizes = sizes
        .list_of::<usize>(program)
        .filter(|sizes| sizes.first() > Some(&0))?;
    let mut buffers: Vec<Vec<u8>> = sizes.iter().map(|&size| vec![0; size]).collect();
    let mut addresses: Vec<usize> = buffers
        .iter_mut()
        .map(|buffer| buffer.as_mut_ptr() as usize)
        .collect();
    // SAFETY: each buffer has the size that the driver has asked for.
    unsafe { data.read(program, &mut addresses, None) }?;
    Some(buffers.swap_remove(0))
}
