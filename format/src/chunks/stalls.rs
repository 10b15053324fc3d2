//! Samples of instruction pointers with their stall reasons, and where each kernel's code lay.

use rkyv::{Archive, Deserialize, Serialize};

use super::{
    ALL_TIME, Codec, Encoded, check_indices, check_names, check_rowless_frame, check_times,
    unarchive,
};
use crate::{Api, Frame, ProcessId};

/// Code of one process that was put on a device or taken off it.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize)]
pub struct CodeRanges {
    pub process: ProcessId,
    pub loaded: Vec<CodeRange>,
    pub unloaded: Vec<CodeUnload>,
}

/// A kernel's code. It lasts until it is unloaded, or other code is loaded at its address.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize)]
pub struct CodeRange {
    /// Tells the process's devices apart, whose addresses have nothing to do with each other.
    pub space: u64,
    /// In full, although some samplers keep only the low bits.
    pub address: u64,
    pub bytes: u64,
    pub time_ns: u64,
    /// The kernel's symbol in its module.
    pub name: String,
    pub kernel_id: Option<u64>,
    /// The hash of the module that holds the kernel's binary.
    pub module: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct CodeUnload {
    pub space: u64,
    pub address: u64,
    pub time_ns: u64,
}

/// Where the fields of an Intel report lie. A number, so that later chips can be added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct StallLayout(pub u32);

impl StallLayout {
    pub const PVC: Self = Self(0);
    /// Xe2 and Xe3.
    pub const XE2: Self = Self(1);
    pub const XE3P: Self = Self(2);
}

/// One read of Intel's EU stall sampler, as the driver gave it.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize)]
pub struct StallReports {
    pub bytes: Vec<u8>,
    pub process: ProcessId,
    /// The address space of the [`CodeRange`]s that the reports' addresses refer to.
    pub space: u64,
    pub layout: StallLayout,
    /// The tile that the bare reports are from. `None` if `bytes` have multi-tile headers.
    pub tile: Option<u32>,
    /// The read before this one, and this one. A report has no time of its own.
    pub start_ns: u64,
    pub end_ns: u64,
    pub period_ns: Option<u64>,
    /// Whether the driver said that it had dropped reports.
    pub overflowed: bool,
}

/// Samples that their source has already summed or placed, as NVIDIA's and AMD's are.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct PcSamples {
    pub process: ProcessId,
    /// Whose names the reasons are: NVIDIA's for CUDA, AMD's for HIP.
    pub api: Api,
    pub start_ns: u64,
    pub end_ns: u64,
    /// Whether the sampler lost samples.
    pub overflowed: bool,
    /// In lower_snake_case. A sample has one reason, so the counts can be added.
    pub reasons: Vec<String>,
    pub kernels: Vec<SampledKernel>,
}

#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize)]
pub struct SampledKernel {
    /// The symbol of the kernel or device function. `None` for samples that match none.
    pub name: Option<String>,
    pub kernel_id: Option<u64>,
    /// The hash of the module that holds its binary, from which what a site lacks is filled in.
    pub module: Option<u64>,
    pub sites: Vec<SampledSite>,
}

/// One instruction, with as much as its source knew of it.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize)]
pub struct SampledSite {
    pub address: Option<u64>,
    /// In bytes from the symbol.
    pub offset: Option<u64>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub instruction: Option<String>,
    /// An index into [`PcSamples::reasons`], which the reader has checked, and its samples.
    pub counts: Vec<(u32, u64)>,
}

impl CodeRanges {
    fn validate(&self) -> Result<(u64, u64), String> {
        check_names(self.loaded.iter().map(|range| &range.name))?;
        check_times(self.loaded.iter().map(|range| range.time_ns))?;
        check_times(self.unloaded.iter().map(|unload| unload.time_ns))?;
        Ok(ALL_TIME)
    }
}

impl StallReports {
    pub const REPORT_BYTES: usize = 64;
    pub const TILE_HEADER_BYTES: usize = 16;
    pub const TILE_MAGIC: [u8; 4] = 0xFEED_BCBA_u32.to_le_bytes();

    /// Reads the multi-tile header that `bytes` begin with: the tile, and its bytes of reports.
    pub fn tile_header(bytes: &[u8]) -> Result<(u32, usize), String> {
        let ([magic, size, tile, _, ..], _) = bytes.as_chunks() else {
            return Err("a multi-tile header is cut short".into());
        };
        if *magic != Self::TILE_MAGIC {
            return Err(
                "a multi-tile header is missing, or the one before it states a wrong size".into(),
            );
        }
        match u32::from_le_bytes(*size) as usize {
            size if size.is_multiple_of(Self::REPORT_BYTES) => {
                Ok((u32::from_le_bytes(*tile), size))
            }
            size => Err(format!(
                "a multi-tile header states a size of {size} bytes, which is no multiple of a \
                 report's 64"
            )),
        }
    }

    fn validate(&self) -> Result<(u64, u64), String> {
        span(self.start_ns, self.end_ns)
    }
}

impl PcSamples {
    fn validate(&self) -> Result<(u64, u64), String> {
        check_names(&self.reasons)?;
        check_names(self.kernels.iter().flat_map(|kernel| &kernel.name))?;
        let sites = self.kernels.iter().flat_map(|kernel| &kernel.sites);
        let reasons = sites.flat_map(|site| &site.counts).map(|count| count.0);
        check_indices(reasons, self.reasons.len())?;
        span(self.start_ns, self.end_ns)
    }
}

fn span(start_ns: u64, end_ns: u64) -> Result<(u64, u64), String> {
    if start_ns > end_ns {
        return Err("a chunk of samples ends before it starts".into());
    }
    check_times([end_ns]).map(|()| (start_ns, end_ns))
}

macro_rules! archived_whole {
    ($($chunk:ty),*) => {$(
        impl Codec for $chunk {
            fn encode(&self) -> Result<Encoded, String> {
                Encoded::new(self, 0, self.validate()?)
            }

            fn decode(archive: &[u8], frame: &Frame) -> Result<Self, String> {
                let chunk: Self = unarchive(archive)?;
                check_rowless_frame(frame, chunk.validate()?).map(|()| chunk)
            }
        }
    )*};
}

archived_whole!(CodeRanges, StallReports, PcSamples);
