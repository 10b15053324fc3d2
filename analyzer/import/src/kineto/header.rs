//! What a file says beside its events.

use gprec_format::Api;
use serde_json::Value;

use crate::chrome::{Raw, arguments, loose_members};
use crate::sink::Gpu;

pub(super) const KEYS: [&str; 5] = [
    "baseTimeNanoseconds",
    "distributedInfo",
    "deviceProperties",
    "host_name",
    "hip_runtime_version",
];

arguments!(Membership {
    rank: b"rank",
    world_size: b"world_size",
});

#[derive(Default)]
pub(super) struct Header {
    /// The Unix time from which its timestamps count.
    pub base_ns: Option<u64>,
    pub rank: Option<u32>,
    pub world_size: Option<u32>,
    pub host: String,
    pub is_amd: bool,
    devices: Vec<Value>,
}

impl Header {
    /// These only describe, so an import does without one that it cannot read.
    pub(super) fn add(&mut self, key: &[u8], value: Raw) {
        match key {
            _ if value.is_absent() => {}
            b"baseTimeNanoseconds" => self.base_ns = value.count().or(self.base_ns),
            b"distributedInfo" => {
                let mut own = Membership::default();
                loose_members(value.0, &mut own);
                let number = |raw: Raw| raw.count()?.try_into().ok();
                (self.rank, self.world_size) = (number(own.rank), number(own.world_size));
            }
            b"deviceProperties" => {
                self.devices = serde_json::from_slice(value.0).unwrap_or_default()
            }
            b"host_name" => self.host = value.text().into(),
            b"hip_runtime_version" => self.is_amd = true,
            _ => {}
        }
    }

    pub(super) fn describe(&self, number: u64, api: Api) -> Gpu {
        let entries = &self.devices;
        // AMD's events count the CPUs among the devices, and its list does not.
        let numbered = (entries.iter()).find(|entry| api != Api::Hip && entry["id"] == number);
        let are_alike = (entries.iter()).all(|entry| entry["name"] == entries[0]["name"]);
        let entry = numbered.or(entries.first().filter(|_| are_alike));
        let entry = entry.unwrap_or(&Value::Null);

        let figure = |key: &str| entry[key].as_u64().map(|figure| figure.to_string());
        let capability = figure("computeMajor").zip(figure("computeMinor"));
        let properties = [
            (
                "compute_capability",
                capability.map(|(major, minor)| format!("{major}.{minor}")),
            ),
            ("compute_units", figure("numSms")),
            ("memory_bytes", figure("totalGlobalMem")),
        ];
        let mut gpu = Gpu::numbered(api, number);
        let known = properties
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), value?)));
        gpu.properties.extend(known);
        if let Some(product) = entry["name"].as_str().filter(|name| !name.is_empty()) {
            gpu.name = product.into();
        }
        gpu
    }
}
