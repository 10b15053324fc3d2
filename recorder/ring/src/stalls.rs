//! The messages of `--stalls`. Times are ticks of the session's clock.

use serde::{Deserialize, Serialize};

use crate::Api;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StallMessage {
    /// A kernel's code is on a device, from before its first launch.
    Loaded {
        /// Any number that tells this process's sampled devices apart, such as a PCI address.
        space: u64,
        address: u64,
        bytes: u64,
        tick: u64,
        code: CodeInfo,
    },
    /// Take `tick`, and then read the sampler before the address is used again: an address that
    /// two kernels held within the ticks of one read matches neither.
    Unloaded { space: u64, address: u64, tick: u64 },
    /// One read of Intel's sampler, of 16 MiB at most.
    Reports {
        space: u64,
        layout: StallLayout,
        /// The tile that was read, or `None` if the bytes have multi-tile headers.
        tile: Option<u32>,
        /// Before the last read, whether or not that was empty, and after this one.
        ticks: [u64; 2],
        period_ns: Option<u64>,
        /// Whether the driver said that it had dropped reports.
        overflowed: bool,
        bytes: Vec<u8>,
    },
    /// Samples that the driver has summed.
    Samples {
        api: Api,
        ticks: [u64; 2],
        overflowed: bool,
        /// In lower_snake_case, and such that their counts can be added.
        reasons: Vec<String>,
        /// `None` holds the samples that are in no known function.
        functions: Vec<(Option<CodeInfo>, Vec<PcCount>)>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StallLayout {
    Pvc,
    /// Xe2 and Xe3.
    Xe2,
    Xe3p,
}

/// A kernel or device function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CodeInfo {
    /// Its symbol in the module.
    pub name: String,
    /// The id that the kernel's launches have.
    pub kernel: Option<u64>,
    /// The hash of its stored binary.
    pub module: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PcCount {
    /// In bytes from the function's symbol.
    pub offset: u64,
    /// An index into the message's reasons.
    pub reason: u32,
    pub count: u64,
}
