//! Asks NVIDIA's driver for its devices, and looks for CUPTI where the agent would.

use std::ffi::CStr;
use std::fs;
use std::path::PathBuf;

use gprec_ring::{cupti_advice, cupti_candidates};
use libloading::Library;

type Init = unsafe extern "C" fn(u32) -> i32;
type Number = unsafe extern "C" fn(*mut u32) -> i32;
type Name = unsafe extern "C" fn(*mut u8, i32, u32) -> i32;

const NO_DEVICE: i32 = 100;

/// CUPTI's path and the devices' names, or lines that say what is missing. Both libraries stay
/// loaded.
pub(crate) fn find() -> Result<(PathBuf, Vec<String>), Vec<String>> {
    let (version, devices) = match ask_driver() {
        Err(error) => {
            let advice = "install NVIDIA's driver; in a container, pass `--gpus all`";
            return Err(vec![format!("no driver: {error}"), advice.into()]);
        }
        Ok((_, Err(NO_DEVICE))) => {
            return Err(vec![
                "the driver finds no device; check CUDA_VISIBLE_DEVICES".into(),
            ]);
        }
        Ok((_, Err(status))) => {
            return Err(vec![format!(
                "the driver does not start (error {status}); try nvidia-smi"
            )]);
        }
        Ok((version, Ok(devices))) => (version, devices),
    };
    // SAFETY: each candidate is CUPTI, which starts nothing when it is loaded.
    let loads = |path: &PathBuf| unsafe { Library::new(path) }.map(std::mem::forget).is_ok();
    let Some(cupti) = cupti_candidates(version, &[]).into_iter().find(loads) else {
        let exception = "a program that brings its own, as PyTorch does, is recorded all the same";
        return Err(vec![cupti_advice(version), exception.into()]);
    };
    Ok((cupti, devices))
}

pub(super) fn describe() -> Vec<String> {
    let (cupti, devices) = match find() {
        Ok(found) => found,
        Err(missing) => return missing,
    };
    let heading = format!("can be recorded, with {}, on", cupti.display());
    let restriction = is_restricted().then(|| {
        "--stalls, --blocks and --counters need root, or the nvidia module loaded with \
         NVreg_RestrictProfilingToAdminUsers=0"
            .into()
    });
    let devices = devices.iter().map(|name| format!("  {name}"));
    [heading]
        .into_iter()
        .chain(devices)
        .chain(restriction)
        .collect()
}

/// The driver's version, and its devices or why it does not start.
fn ask_driver() -> Result<(u32, Result<Vec<String>, i32>), libloading::Error> {
    // SAFETY: the types are those of the functions named, and each gets a place for its answer
    // with the room that we say. The driver is never unloaded, since it does not expect that.
    unsafe {
        let driver = Box::leak(Box::new(Library::new("libcuda.so.1")?));
        let (mut version, mut count) = (0, 0);
        driver.get::<Number>(b"cuDriverGetVersion")?(&mut version);
        if let status @ 1.. = driver.get::<Init>(b"cuInit")?(0) {
            return Ok((version, Err(status)));
        }
        driver.get::<Number>(b"cuDeviceGetCount")?(&mut count);
        let get_name = driver.get::<Name>(b"cuDeviceGetName")?;
        let name = |ordinal| {
            let mut bytes = [0; 256];
            get_name(bytes.as_mut_ptr(), bytes.len() as i32, ordinal);
            let name = CStr::from_bytes_until_nul(&bytes).unwrap_or_default();
            name.to_string_lossy().into()
        };
        Ok((version, Ok((0..count).map(name).collect())))
    }
}

fn is_restricted() -> bool {
    let parameters = fs::read_to_string("/proc/driver/nvidia/params").unwrap_or_default();
    parameters.contains("RmProfilingAdminOnly: 1") && !rustix::process::geteuid().is_root()
}
