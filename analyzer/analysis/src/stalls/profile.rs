//! Samples summed by kernel and site, in one shape for every vendor.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::reasons::Vendor;
use crate::base::units::counted;
use crate::base::{Name, Selection};

#[derive(Default)]
pub(super) struct Profile {
    kernels: FxHashMap<Identity, Tally>,
    pub overflowed: bool,
    /// Samples at an address that several kernels held within one read.
    pub contested: u128,
    pub faults: BTreeSet<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Identity {
    vendor: Vendor,
    symbol: Option<String>,
    id: Option<u64>,
    /// The module tells apart kernels that have one name and no id.
    module: Option<u64>,
}

/// One kernel's samples while they are being summed.
#[derive(Default)]
pub(super) struct Tally {
    reasons: Vec<Arc<str>>,
    sites: FxHashMap<Place, Counts>,
}

/// Where one instruction lies. Places sort in the order of the code.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub offset: Option<u64>,
    pub address: Option<u64>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    pub instruction: Option<Arc<str>>,
    /// The binary from which the rest can be filled in.
    pub module: Option<u64>,
}

/// Samples for each of a kernel's reasons. Those past the end are 0.
#[derive(Clone, Default)]
pub struct Counts(Vec<u64>);

/// A kernel, or without a name the samples that match none.
pub struct Kernel {
    pub vendor: Vendor,
    pub name: Option<Arc<Name>>,
    pub reasons: Vec<Arc<str>>,
    pub counts: Counts,
    pub sites: Vec<(Place, Counts)>,
}

impl Profile {
    pub(super) fn tally(
        &mut self,
        vendor: Vendor,
        symbol: Option<String>,
        id: Option<u64>,
        module: Option<u64>,
    ) -> &mut Tally {
        let identity = Identity {
            vendor,
            symbol,
            id,
            module: module.filter(|_| id.is_none()),
        };
        self.kernels.entry(identity).or_default()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.kernels.values().all(|tally| tally.sites.is_empty())
    }

    /// Returns the selected kernels, those with most samples first.
    pub(super) fn into_kernels(self, selection: &Selection) -> Vec<Kernel> {
        let mut tallies: Vec<_> = self.kernels.into_iter().collect();
        tallies.sort_by(|a, b| a.0.cmp(&b.0));
        let kernels = tallies.into_iter().map(|(identity, tally)| {
            let mut kernel = Kernel {
                vendor: identity.vendor,
                name: identity.symbol.map(|symbol| Name::new(symbol, identity.id)),
                reasons: tally.reasons,
                counts: tally.sites.values().sum(),
                sites: tally.sites.into_iter().collect(),
            };
            kernel.order_sites();
            kernel
        });
        let is_kept = |kernel: &Kernel| match &kernel.name {
            Some(name) => selection.keeps_kernel(name),
            None => !selection.names_kernels(),
        };
        let mut kernels: Vec<_> = kernels.filter(is_kept).collect();
        kernels.retain(|kernel| !kernel.sites.is_empty());
        kernels.sort_by_key(|kernel| Reverse(kernel.counts.total()));
        kernels
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let overflow = self.overflowed.then(|| {
            "the sampler's buffer overflowed and samples were dropped, so counts are too low, \
             most of all in busy phases"
                .into()
        });
        let contested = (self.contested > 0).then(|| {
            format!(
                "{} are at addresses that passed from one kernel to another between two reads of \
                 the sampler, and are given to neither",
                counted(self.contested, "sample")
            )
        });
        let faults = self.faults.iter().cloned();
        faults.chain(overflow).chain(contested).collect()
    }
}

impl Tally {
    /// Returns where each of these reasons lies in this kernel's counts.
    pub(super) fn columns<'a>(&mut self, reasons: impl Iterator<Item = &'a str>) -> Vec<usize> {
        let column = |reason: &str| {
            let known = self.reasons.iter().position(|known| **known == *reason);
            known.unwrap_or_else(|| {
                self.reasons.push(reason.into());
                self.reasons.len() - 1
            })
        };
        reasons.map(column).collect()
    }

    /// Adds samples at a place. `counts` pairs each reason's column with its samples.
    pub(super) fn add(&mut self, place: Place, counts: impl Iterator<Item = (usize, u64)>) {
        let new = || Counts(Vec::with_capacity(self.reasons.len()));
        self.sites.entry(place).or_insert_with(new).add(counts);
    }
}

impl Kernel {
    /// Puts the sites in the order of the code, and joins those at the same place.
    pub(super) fn order_sites(&mut self) {
        self.sites.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        self.sites.dedup_by(|later, first| {
            let is_same = later.0 == first.0;
            if is_same {
                first.1.merge(&later.1);
            }
            is_same
        });
    }

    pub fn has_lines(&self) -> bool {
        self.sites.iter().any(|(place, _)| place.line.is_some())
    }

    /// Returns every reason of this kernel, with its part of `counts`.
    pub fn named<'a>(&'a self, counts: &'a Counts) -> impl Iterator<Item = (&'a Arc<str>, u64)> {
        let counts = counts.0.iter().copied().chain(std::iter::repeat(0));
        self.reasons.iter().zip(counts)
    }

    /// Returns the reasons that have samples in `counts`, with their numbers.
    pub fn sampled<'a>(&'a self, counts: &'a Counts) -> impl Iterator<Item = (&'a Arc<str>, u64)> {
        self.named(counts).filter(|&(_, samples)| samples > 0)
    }

    /// Sums the samples of the sites by `key`, and leaves out the sites for which it is `None`.
    pub fn sum_by<'a, Key: Ord>(
        &'a self,
        key: impl Fn(&'a Place) -> Option<Key>,
    ) -> BTreeMap<Key, Counts> {
        let mut sums = BTreeMap::<Key, Counts>::new();
        for (place, counts) in &self.sites {
            if let Some(key) = key(place).filter(|_| counts.total() > 0) {
                sums.entry(key).or_default().merge(counts);
            }
        }
        sums
    }
}

impl Counts {
    fn add(&mut self, counts: impl Iterator<Item = (usize, u64)>) {
        for (column, samples) in counts {
            if column >= self.0.len() {
                self.0.resize(column + 1, 0);
            }
            self.0[column] = self.0[column].saturating_add(samples);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.add(other.0.iter().copied().enumerate());
    }

    pub fn total(&self) -> u128 {
        self.0.iter().copied().map(u128::from).sum()
    }
}

impl<'a> std::iter::Sum<&'a Counts> for Counts {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum.merge(part));
        sum
    }
}
