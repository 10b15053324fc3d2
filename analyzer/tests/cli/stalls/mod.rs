//! `ganalyze stalls`, and the import of Intel's dumps.

pub(crate) mod binaries;
mod dumps;
mod kernels;
mod view;

use std::collections::BTreeMap;

use gprec_format::*;
use serde_json::Value;

/// Samples by byte address and reason.
type Sums = BTreeMap<u64, BTreeMap<String, u64>>;

/// A layout as Intel's driver describes it: the first bit of every field. It shares nothing with
/// the decoder, and packs bit by bit.
struct Encoder {
    name: &'static str,
    ip_bits: usize,
    fields: Vec<(&'static str, usize)>,
}

impl Encoder {
    fn new(name: &'static str) -> Self {
        let (ip_bits, bits) = match name {
            "pvc" => (29, vec![29, 37, 45, 53, 61, 69, 77, 85, 93]),
            "xe2" => (29, vec![101, 37, 45, 53, 61, 69, 77, 85, 93, 29]),
            _ => (61, vec![133, 69, 77, 85, 93, 101, 109, 117, 125, 61]),
        };
        let reasons = "active other control pipe send dist_acc sbid sync inst_fetch ps_dep";
        Self {
            name,
            ip_bits,
            fields: reasons.split(' ').zip(bits).collect(),
        }
    }

    /// Writes the address and every counter into `report`, and leaves its other bits.
    fn pack(&self, report: &mut [u8; 64], address: u64, mut count: impl FnMut(&str) -> u8) {
        let mut put = |first: usize, bits: usize, value: u64| {
            for bit in 0..bits {
                let (byte, shift) = ((first + bit) / 8, (first + bit) % 8);
                report[byte] = report[byte] & !(1 << shift) | ((value >> bit & 1) as u8) << shift;
            }
        };
        put(0, self.ip_bits, address / 8);
        for &(reason, first) in &self.fields {
            put(first, 8, count(reason).into());
        }
    }

    fn reports(&self, samples: &[(u64, &str, u8)]) -> Vec<u8> {
        let report = |&(address, reason, count): &(u64, &str, u8)| {
            let mut report = [0; 64];
            self.pack(&mut report, address, |own| u8::from(own == reason) * count);
            report
        };
        samples.iter().flat_map(report).collect()
    }
}

fn tile_header(size: usize, tile: u32) -> Vec<u8> {
    [0xFEED_BCBA, size as u32, tile, 0]
        .map(u32::to_le_bytes)
        .concat()
}

/// A read of a PVC's sampler.
fn read(start_ns: u64, end_ns: u64, samples: &[(u64, &str, u8)]) -> StallReports {
    StallReports {
        bytes: Encoder::new("pvc").reports(samples),
        tile: Some(0),
        start_ns,
        end_ns,
        ..StallReports::default()
    }
}

fn range(name: &str, address: u64, bytes: u64, time_ns: u64) -> CodeRange {
    CodeRange {
        name: name.into(),
        address,
        bytes,
        time_ns,
        ..CodeRange::default()
    }
}

fn loaded(ranges: impl Into<Vec<CodeRange>>) -> CodeRanges {
    CodeRanges {
        loaded: ranges.into(),
        ..CodeRanges::default()
    }
}

pub(crate) fn summed(api: Api, reasons: &str, kernels: impl Into<Vec<SampledKernel>>) -> PcSamples {
    PcSamples {
        process: ProcessId(0),
        api,
        start_ns: 0,
        end_ns: 0,
        overflowed: false,
        reasons: reasons.split(' ').map(Into::into).collect(),
        kernels: kernels.into(),
    }
}

fn sums(stalls: &Value) -> Sums {
    let sites = stalls["sites"].as_array().unwrap();
    let site = |site: &Value| {
        let reasons = serde_json::from_value(site["reasons"].clone()).unwrap();
        (site["ip"].as_u64().unwrap(), reasons)
    };
    let sums: Sums = sites.iter().map(site).collect();
    assert_eq!(sums.len(), sites.len(), "an address has two rows");
    let samples: u64 = sums.values().flat_map(BTreeMap::values).sum();
    assert_eq!(stalls["samples"], samples);
    sums
}

pub(crate) fn testdata(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../testdata/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// What `ganalyze` says on standard error, when it ends with `status`.
#[track_caller]
pub(crate) fn complaint(folder: &crate::fixture::Folder, arguments: &str, status: i32) -> String {
    let output = folder.run(arguments);
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn on_one_thread(folder: &crate::fixture::Folder) -> Value {
    let mut command = folder.command(env!("CARGO_BIN_EXE_ganalyze"));
    command.env("RAYON_NUM_THREADS", "1");
    let output = command.args(["stalls", "t.gpt", "--format=json"]).output();
    serde_json::from_slice(&output.unwrap().stdout).unwrap()
}
