//! Which errors of an API say that the device has faulted.

use gprec_format::Function;

use super::Role;

/// The errors after which a device runs nothing more, without their case and underscores.
const FAULTS: [&str; 10] = [
    "illegaladdress",
    "illegalinstruction",
    "misalignedaddress",
    "invalidaddressspace",
    "invalidpc",
    "hardwarestack",
    "errorassert",
    "launchfail",
    "launchtimeout",
    "devicelost",
];

/// Whether a function's error says that the device has faulted.
pub(crate) fn is_fault(function: &str, error: &str) -> bool {
    let letters = error.replace('_', "").to_ascii_lowercase();
    // OpenCL has no error of its own for it. A launch that asks for too much gets this one too.
    FAULTS.iter().any(|fault| letters.contains(fault))
        || error == "CL_OUT_OF_RESOURCES" && Role::of(function) == Role::Wait
}

pub(crate) fn reports_a_fault(function: &Function) -> bool {
    let error = function.result_name.as_deref();
    function.failed && error.is_some_and(|error| is_fault(&function.name, error))
}
