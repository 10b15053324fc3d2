//! AMD's part of `gprec --counters list`.

use crate::check::opencl;

const PLATFORM: &str = "(AMD Accelerated Parallel Processing)";

pub(super) fn describe() -> Vec<String> {
    let devices = opencl::describe();
    let amds = devices
        .iter()
        .filter_map(|device| device.strip_suffix(PLATFORM));
    let amds: Vec<_> = amds.map(str::trim).collect();
    let here = match amds[..] {
        [] => "This machine has no AMD GPU with AMD's driver (the package rocm-opencl-runtime)."
            .into(),
        _ => format!("This machine has {}.", amds.join(", ")),
    };
    [vec![here, String::new()], gprec_amd::describe()].concat()
}
