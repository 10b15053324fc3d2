//! Asks the system's OpenCL loader for its devices.

use std::ffi::CStr;

use libloading::Library;

type Platforms = unsafe extern "C" fn(u32, *mut usize, *mut u32) -> i32;
type Devices = unsafe extern "C" fn(usize, u64, u32, *mut usize, *mut u32) -> i32;
type Info = unsafe extern "C" fn(usize, u32, usize, *mut u8, *mut usize) -> i32;

const PLATFORM_NAME: u32 = 0x0902;
const DEVICE_NAME: u32 = 0x102b;
const ALL_DEVICES: u64 = 0xffff_ffff;

pub(crate) fn describe() -> Vec<String> {
    match devices() {
        Err(error) => vec![
            format!("no loader: {error}"),
            "install one and a driver, e.g. `apt install ocl-icd-libopencl1 pocl-opencl-icd`"
                .into(),
        ],
        Ok(devices) if devices.is_empty() => vec![
            "the loader finds no device".into(),
            "install your GPU's driver, or for the CPU `apt install pocl-opencl-icd`".into(),
        ],
        Ok(devices) => ["can be recorded on".into()]
            .into_iter()
            .chain(devices)
            .collect(),
    }
}

fn devices() -> Result<Vec<String>, libloading::Error> {
    // SAFETY: the library is an OpenCL loader, and the types are those of the functions named.
    // It is never unloaded, since drivers do not expect that.
    let (platforms, devices, platform_info, device_info) = unsafe {
        let loader = Box::leak(Box::new(Library::new("libOpenCL.so.1")?));
        (
            *loader.get::<Platforms>(b"clGetPlatformIDs")?,
            *loader.get::<Devices>(b"clGetDeviceIDs")?,
            *loader.get::<Info>(b"clGetPlatformInfo")?,
            *loader.get::<Info>(b"clGetDeviceInfo")?,
        )
    };
    let mut lines = Vec::new();
    // SAFETY: `list` gives a buffer with the room that it says.
    for platform in list(|room, handles, count| unsafe { platforms(room, handles, count) }) {
        // SAFETY: as above.
        let ask =
            |room, handles, count| unsafe { devices(platform, ALL_DEVICES, room, handles, count) };
        for device in list(ask) {
            let device = text(device_info, device, DEVICE_NAME);
            lines.push(format!(
                "  {device} ({})",
                text(platform_info, platform, PLATFORM_NAME)
            ));
        }
    }
    Ok(lines)
}

fn list(ask: impl Fn(u32, *mut usize, *mut u32) -> i32) -> Vec<usize> {
    let (mut handles, mut count) = (vec![0; 64], 0);
    let status = ask(handles.len() as u32, handles.as_mut_ptr(), &mut count);
    handles.truncate(if status == 0 { count as usize } else { 0 });
    handles
}

fn text(info: Info, handle: usize, property: u32) -> String {
    let mut bytes = [0; 1024];
    // SAFETY: the handle came from the loader, and the buffer has the room that we say.
    unsafe {
        info(
            handle,
            property,
            bytes.len(),
            bytes.as_mut_ptr(),
            std::ptr::null_mut(),
        )
    };
    CStr::from_bytes_until_nul(&bytes)
        .unwrap_or_default()
        .to_string_lossy()
        .trim()
        .into()
}
