//! For each kernel, the line and the reason with the most stalled samples.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::{Kernel, Stalls};
use crate::base::{Name, Selection};
use crate::input::Inputs;

/// Only the kernels with most samples are looked into, as that takes a disassembler.
const MAX_KERNELS: usize = 3;

/// These threads were ready, and only others took their turn.
const READY: [&str; 2] = ["not_selected", "arbiter_not_win"];

pub struct Hotspot {
    pub kernel: Option<Arc<Name>>,
    pub reason: Arc<str>,
    pub meaning: &'static str,
    pub line: Option<(Arc<str>, u32)>,
    /// The instruction's offset, or else its address. It is used only if there is no line.
    pub offset: u64,
    pub how_to_get_lines: &'static str,
    pub samples: u128,
    pub kernel_samples: u128,
}

pub fn hotspots(inputs: &Inputs, selection: &Selection) -> Result<Vec<Hotspot>> {
    let mut stalls = Stalls::gather(inputs, selection)?;
    stalls.kernels.truncate(MAX_KERNELS);
    stalls.look_inside(inputs, MAX_KERNELS)?;
    Ok(stalls.kernels.iter().filter_map(hotspot).collect())
}

fn hotspot(kernel: &Kernel) -> Option<Hotspot> {
    let mut stalls = BTreeMap::<_, u128>::new();
    for (place, counts) in &kernel.sites {
        let line = place.file.as_ref().zip(place.line);
        let offset = place.offset.or(place.address).filter(|_| line.is_none());
        for (reason, samples) in kernel.sampled(counts) {
            if kernel.vendor.is_stall(reason) && !READY.contains(&&**reason) {
                *stalls.entry((line, offset, reason)).or_default() += u128::from(samples);
            }
        }
    }
    stalls.retain(|(line, offset, _), _| line.is_some() || offset.is_some());
    let ((line, offset, reason), samples) = stalls.into_iter().max_by_key(|stall| stall.1)?;
    Some(Hotspot {
        kernel: kernel.name.clone(),
        reason: Arc::clone(reason),
        meaning: kernel.vendor.explain(reason),
        line: line.map(|(file, line)| (Arc::clone(file), line)),
        offset: offset.unwrap_or(0),
        how_to_get_lines: kernel.vendor.how_to_get_lines(),
        samples,
        kernel_samples: kernel.counts.total(),
    })
}
