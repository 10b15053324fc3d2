//! Asks NVIDIA's driver for its devices, and looks for CUPTI where the agent would.

use std::ffi::{CStr, c_void};
use std::fs;

use gprec_cupti::{Error, Library as Cupti};
use libloading::Library;

type Init = unsafe extern "C" fn(u32) -> i32;
type Number = unsafe extern "C" fn(*mut u32) -> i32;
type Name = unsafe extern "C" fn(*mut u8, i32, u32) -> i32;

const NO_DEVICE: i32 = 100;

/// The first CUPTI that `attach` succeeds with and the devices' names, or lines that say what is
/// missing. The driver stays loaded too.
pub(crate) fn find(
    attach: impl FnMut(Cupti) -> Result<Cupti, u32>,
) -> Result<(Cupti, Vec<String>), Vec<String>> {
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
    // SAFETY: the driver is loaded, and `look_up` is `dlsym`.
    let cupti = unsafe { Cupti::load(version, &[], look_up, attach) }.map_err(|cause| {
        let exception = "a program that brings its own CUPTI, as PyTorch does, is timed with that";
        vec![
            format!("is recorded with no device times: {cause}"),
            exception.into(),
        ]
    })?;
    Ok((cupti, devices))
}

/// # Safety
/// `handle` must be an open handle from `dlopen`.
unsafe fn look_up(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the caller vouches for the handle.
    let address = unsafe { libc::dlsym(handle, name.as_ptr()) };
    (!address.is_null()).then(|| address.expose_provenance())
}

/// Becomes CUPTI's client for a moment, which is the first thing that the agent does with it.
fn try_to_subscribe(cupti: Cupti) -> Result<Cupti, u32> {
    type Subscribe = unsafe extern "C" fn(*mut usize, extern "C" fn(), usize) -> u32;
    type Unsubscribe = unsafe extern "C" fn(usize) -> u32;
    extern "C" fn never_enabled() {}
    let address = |name| cupti.symbol(name).ok_or(Error::NOT_IMPLEMENTED);
    let (subscribe, unsubscribe) = (address(c"cuptiSubscribe")?, address(c"cuptiUnsubscribe")?);
    let mut subscriber = 0;
    // SAFETY: those are the functions' types, and the second gets the handle from the first.
    unsafe {
        match std::mem::transmute::<usize, Subscribe>(subscribe)(&mut subscriber, never_enabled, 0)
        {
            0 => std::mem::transmute::<usize, Unsubscribe>(unsubscribe)(subscriber),
            code => return Err(code),
        };
    }
    Ok(cupti)
}

pub(super) fn describe() -> Vec<String> {
    let (cupti, devices) = match find(try_to_subscribe) {
        Ok(found) => found,
        Err(missing) => return missing,
    };
    let heading = match gprec_cupti::check_core_dumps_are_off() {
        Ok(()) => format!("can be recorded, with {}, on", cupti.path.display()),
        Err(cause) => return vec![format!("is recorded with no device times: {cause}")],
    };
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
