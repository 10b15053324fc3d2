//! What the names of functions and transfers mean, in any tool's file.

use gprec_format::{Api, CommandKind};

/// Returns the API that has a function, or `Other` for any other name.
pub(crate) fn api_of(function: &str) -> Api {
    match function.trim_start_matches('_').as_bytes() {
        [b'c', b'u', b'd', b'a', b'A'..=b'Z', ..] | [b'c', b'u', b'A'..=b'Z', ..] => Api::Cuda,
        [b'h', b'i', b'p', b'A'..=b'Z', ..] => Api::Hip,
        [b'c', b'l', b'A'..=b'Z', ..] => Api::OpenCl,
        // SYCL's Unified Runtime, and the plugin interface before it, run on Level Zero.
        [b'z', b'e', b'A'..=b'Z', ..]
        | [b'z', b'e', b'l' | b's' | b't' | b'x', b'A'..=b'Z', ..]
        | [b'u', b'r', b'A'..=b'Z', ..]
        | [b'p', b'i', b'A'..=b'Z', ..]
        | [b'p', b'i', b'e', b'x', b't', b'A'..=b'Z', ..] => Api::LevelZero,
        _ => Api::Other,
    }
}

/// What a function says of the device's work.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// It launches at least one kernel.
    Launch,
    /// It returns once the device has done all its work.
    DeviceWait,
    /// Launches between these two go into a graph, and do not run.
    BeginCapture,
    EndCapture,
    Other,
}

impl Purpose {
    pub(super) fn of(function: &str) -> Self {
        const WORDS: [(&str, Purpose); 11] = [
            ("LaunchKernel", Purpose::Launch),
            ("KernelLaunch", Purpose::Launch),
            ("LaunchCooperativeKernel", Purpose::Launch),
            ("GraphLaunch", Purpose::Launch),
            ("EnqueueNDRangeKernel", Purpose::Launch),
            ("DeviceSynchronize", Purpose::DeviceWait),
            ("cuCtxSynchronize", Purpose::DeviceWait),
            ("ThreadSynchronize", Purpose::DeviceWait),
            ("StreamBeginCapture", Purpose::BeginCapture),
            ("StreamBeginRecapture", Purpose::BeginCapture),
            ("StreamEndCapture", Purpose::EndCapture),
        ];
        if api_of(function) == Api::Other {
            return Self::Other;
        }
        let found = WORDS.iter().find(|(word, _)| function.contains(word));
        found.map_or(Self::Other, |&(_, purpose)| purpose)
    }
}

/// Whether a CUDA function failed, and the name of its result. The runtime and the driver agree on
/// these numbers.
pub(super) fn cuda_result(function: &str, result: i32) -> (bool, Option<String>) {
    const NOT_READY: i32 = 600;
    #[rustfmt::skip]
    const NAMES: [(i32, &str, &str); 15] = [
        (0, "cudaSuccess", "CUDA_SUCCESS"),
        (1, "cudaErrorInvalidValue", "CUDA_ERROR_INVALID_VALUE"),
        (2, "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY"),
        (4, "cudaErrorCudartUnloading", "CUDA_ERROR_DEINITIALIZED"),
        (201, "cudaErrorDeviceUninitialized", "CUDA_ERROR_INVALID_CONTEXT"),
        (400, "cudaErrorInvalidResourceHandle", "CUDA_ERROR_INVALID_HANDLE"),
        (500, "cudaErrorSymbolNotFound", "CUDA_ERROR_NOT_FOUND"),
        (NOT_READY, "cudaErrorNotReady", "CUDA_ERROR_NOT_READY"),
        (700, "cudaErrorIllegalAddress", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        (701, "cudaErrorLaunchOutOfResources", "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"),
        (702, "cudaErrorLaunchTimeout", "CUDA_ERROR_LAUNCH_TIMEOUT"),
        (710, "cudaErrorAssert", "CUDA_ERROR_ASSERT"),
        (715, "cudaErrorIllegalInstruction", "CUDA_ERROR_ILLEGAL_INSTRUCTION"),
        (716, "cudaErrorMisalignedAddress", "CUDA_ERROR_MISALIGNED_ADDRESS"),
        (719, "cudaErrorLaunchFailure", "CUDA_ERROR_LAUNCH_FAILED"),
    ];
    let names = NAMES.iter().find(|(code, ..)| *code == result);
    let name = names.map(|&(_, runtime, driver)| match function.starts_with("cuda") {
        true => runtime.into(),
        false => driver.into(),
    });
    (![0, NOT_READY].contains(&result), name)
}

/// Reads a direction such as `HtoD` or `M2D`. `M` is memory that the driver does not know, `A` an
/// array, and `P` a peer.
pub(crate) fn direction(text: &str) -> Option<CommandKind> {
    let is_device = |letter| match letter {
        b'D' | b'A' | b'P' => Some(true),
        b'H' | b'M' => Some(false),
        _ => None,
    };
    let (&[from, b't', b'o', to] | &[from, b'2', to]) = text.as_bytes() else {
        return None;
    };
    Some(match (is_device(from), is_device(to)) {
        (Some(false), Some(true)) => CommandKind::HostToDevice,
        (Some(true), Some(false)) => CommandKind::DeviceToHost,
        (Some(true), Some(true)) => CommandKind::DeviceToDevice,
        _ => CommandKind::OtherTransfer,
    })
}

/// Returns the kind of a command of OpenCL or Level Zero that is named after its function, as in
/// `clEnqueueMemcpyINTEL( MtoD )`. Any other name is a kernel's.
pub(crate) fn kind_of_command(name: &str) -> CommandKind {
    use CommandKind::*;
    #[rustfmt::skip]
    const WORDS: [(&str, CommandKind); 16] = [
        ("Kernel", Kernel), ("Task", Kernel), ("CommandBuffer", Batch),
        ("Fill", Fill), ("Memset", Fill),
        ("Unmap", OtherTransfer), ("Map", Map),
        ("Read", DeviceToHost), ("WriteBuffer", HostToDevice), ("WriteImage", HostToDevice),
        ("EnqueueCopy", DeviceToDevice),
        ("Copy", OtherTransfer), ("Memcpy", OtherTransfer), ("Migrate", OtherTransfer),
        ("Prefetch", OtherTransfer), ("", Marker),
    ];
    if !name.starts_with("clEnqueue") && !name.starts_with("zeCommandListAppend") {
        return Kernel;
    }
    let (function, tags) = name.split_once('(').unwrap_or((name, ""));
    let stated = tags.split([' ', ';', ')']).find_map(direction);
    let found = WORDS.iter().find(|(word, _)| function.contains(word));
    stated.or(found.map(|&(_, kind)| kind)).unwrap_or(Marker)
}
