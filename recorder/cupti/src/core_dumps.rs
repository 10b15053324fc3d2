//! GPU core dumps, which the driver turns off in a process as soon as CUPTI attaches to it.
//!
//! A dump is the only trace of a fault that may take days to recur, so it comes before ours. The
//! driver never allows dumps again once CUPTI has attached, so we have to decide before that.

/// The driver turns dumps on if one of these is 1 when it starts.
const VARIABLES: [&str; 2] = [
    "CUDA_ENABLE_COREDUMP_ON_EXCEPTION",
    "CUDA_ENABLE_USER_TRIGGERED_COREDUMP",
];

/// Fails if the user has asked for dumps. This reads the environment as it is now, as the driver
/// is about to, because programs set these variables themselves.
pub fn check_core_dumps_are_off() -> Result<(), String> {
    let is_on = |name: &&str| std::env::var(name).is_ok_and(|value| value.trim().parse() == Ok(1));
    match &Vec::from_iter(VARIABLES.into_iter().filter(is_on))[..] {
        [] => Ok(()),
        names => Err(format!(
            "the program is set to write GPU core dumps, and the driver writes none while CUPTI \
             records; unset {} to get device times instead",
            names.join(" and ")
        )),
    }
}
