//! Why threads waited, by kernel, source line and instruction, for any vendor.

mod absence;
mod gather;
mod hotspots;
mod intel;
mod place;
mod profile;
mod ranges;
mod reasons;
mod sums;

use std::collections::BTreeSet;

use anyhow::Result;

use crate::base::Selection;
use crate::input::Inputs;

pub use hotspots::{Hotspot, hotspots};
pub use profile::{Counts, Kernel, Place};
pub use reasons::{UNKNOWN, Vendor};

pub struct Stalls {
    /// The selected kernels. Those with most samples come first.
    pub kernels: Vec<Kernel>,
    /// Whether the window has any sample, whatever kernels were selected.
    pub has_any: bool,
    pub overflowed: bool,
    /// What may have taken samples away.
    pub warnings: Vec<String>,
    /// What `look_inside` could not find out, and how to get it.
    pub hints: BTreeSet<String>,
}

/// One sampled instruction.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub kernel: &'a Kernel,
    pub place: &'a Place,
    pub counts: &'a Counts,
}

impl<'a> Site<'a> {
    /// Returns this site once for each reason that has samples here, with the reason and their
    /// number.
    pub fn by_reason(self) -> impl Iterator<Item = (Self, &'a str, u64)> {
        let sampled = self.kernel.sampled(self.counts);
        sampled.map(move |(reason, samples)| (self, &**reason, samples))
    }
}

impl Stalls {
    pub fn gather(inputs: &Inputs, selection: &Selection) -> Result<Self> {
        let profile = gather::gather(inputs, selection.window)?;
        Ok(Self {
            has_any: !profile.is_empty(),
            overflowed: profile.overflowed,
            warnings: profile.warnings(),
            hints: BTreeSet::new(),
            kernels: profile.into_kernels(selection),
        })
    }

    /// Gives the first `kernels` that have a name their lines and instructions. Disassembly is
    /// slow, so callers ask for only the kernels that they show.
    pub fn look_inside(&mut self, inputs: &Inputs, kernels: usize) -> Result<()> {
        let named = self
            .kernels
            .iter_mut()
            .filter(|kernel| kernel.name.is_some());
        self.hints = place::fill_in(named.take(kernels).collect(), inputs)?;
        Ok(())
    }

    /// Returns every sampled instruction, kernel by kernel, in the order of the code.
    pub fn sites(&self) -> impl Iterator<Item = Site<'_>> {
        let kernels = self.kernels.iter();
        kernels.flat_map(|kernel| {
            (kernel.sites.iter()).map(move |(place, counts)| Site {
                kernel,
                place,
                counts,
            })
        })
    }

    pub fn samples(&self) -> u128 {
        self.kernels
            .iter()
            .map(|kernel| kernel.counts.total())
            .sum()
    }
}
