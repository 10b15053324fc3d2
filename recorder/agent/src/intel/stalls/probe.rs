//! Finds out what Level Zero offers on this machine.
//!
//! Sampling needs `ZET_ENABLE_METRICS=1` before the driver starts, and with that a driver whose
//! metrics fail does not start at all. So `gprec` first tries it in a process of its own.

use std::ffi::{CString, c_char};

use super::streamer;
use crate::core::guard::guard;
use crate::intel::driver::devices::{self, Root};
use crate::intel::driver::is_loaded;
use crate::intel::driver::results::{self, INSUFFICIENT_PERMISSIONS};
use crate::sys::libraries;

const NO_LOADER: &str = "no Level Zero loader; install it and Intel's driver, e.g. `apt install \
    libze1 libze-intel-gpu1` (on Debian 12 the driver is in intel-opencl-icd)";
const NO_METRICS: &str = "the Level Zero driver does not start with ZET_ENABLE_METRICS=1. It needs \
    a Data Center GPU Max or an Xe2 or later GPU, Intel's metrics-discovery and metrics-library \
    packages, and `sudo sysctl dev.xe.observation_paranoid=0` (dev.i915.perf_stream_paranoid \
    under i915)";

fn has_metrics() -> bool {
    std::env::var_os("ZET_ENABLE_METRICS").is_some_and(|value| value == "1")
}

/// An OpenCL program has not loaded the loader.
fn load_loader() -> Result<(), String> {
    if !is_loaded() {
        // SAFETY: the name is a C string, and this library is made to be opened so.
        unsafe { libc::dlopen(c"libze_loader.so.1".as_ptr(), libc::RTLD_LAZY) };
        libraries::clear_error();
    }
    is_loaded().then_some(()).ok_or_else(|| NO_LOADER.into())
}

fn roots() -> Result<Vec<Root>, String> {
    load_loader()?;
    match devices::roots() {
        Ok(roots) if !roots.is_empty() => Ok(roots),
        Err(INSUFFICIENT_PERMISSIONS) => Err(
            "no permission to use the GPU; `sudo usermod -aG render $USER`, and log in again"
                .into(),
        ),
        other => Err(format!(
            "the Level Zero loader finds no device ({}); it takes an Intel GPU, its driver \
             (`apt install libze-intel-gpu1`) and the group `render`",
            results::name(other.err().unwrap_or(0))
        )),
    }
}

pub(super) fn roots_with_metrics() -> Result<Vec<Root>, String> {
    let roots = roots()?;
    has_metrics()
        .then_some(roots)
        .ok_or_else(|| NO_METRICS.into())
}

/// For `gprec`, which opens this library to ask. Each line is `error`, `device` or, where
/// `with_stalls`, `stalls`, then a tab and a text. The caller keeps the string.
#[unsafe(no_mangle)]
extern "C" fn gprec_probe_level_zero(with_stalls: bool) -> *const c_char {
    let describe = |root: &Root| {
        let name = root
            .device
            .properties()
            .name()
            .replace(char::is_control, " ");
        let stalls =
            with_stalls.then(
                || match has_metrics().then(|| streamer::group(root.parts()[0])) {
                    Some(Ok(_)) => format!("stalls\tcan sample {name}\n"),
                    Some(Err(reason)) => format!("stalls\t{reason}\n"),
                    None => format!("stalls\t{NO_METRICS}\n"),
                },
            );
        format!("device\t{name}\n{}", stalls.unwrap_or_default())
    };
    let answer = guard(|| match roots() {
        Ok(roots) => roots.iter().map(describe).collect(),
        Err(reason) => format!("error\t{reason}\n"),
    });
    CString::new(answer.unwrap_or_default())
        .unwrap_or_default()
        .into_raw()
}
