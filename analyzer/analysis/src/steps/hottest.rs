//! Finds the compute kernel that ran longest, in all of a run and in its steps.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::work::{Class, Labels, Work};
use crate::base::Name;

#[derive(Clone)]
pub struct Hottest {
    pub name: Arc<Name>,
    /// Its share of the time of all compute kernels.
    pub share: f64,
}

#[derive(Clone, Copy)]
pub(super) enum Part {
    All,
    /// The steps after the first, and those of them that are not slow beside their neighbours.
    Steps,
    UsualSteps,
}

/// The time of each label in each `Part`.
#[derive(Default)]
pub(super) struct KernelTimes(FxHashMap<u32, [u64; 3]>);

impl KernelTimes {
    pub(super) fn add<'a>(&mut self, commands: impl Iterator<Item = &'a Work>, parts: &[Part]) {
        for work in commands.filter(|work| work.class == Class::Compute) {
            let times_ns = self.0.entry(work.label).or_default();
            for &part in parts {
                let time_ns = &mut times_ns[part as usize];
                *time_ns = time_ns.saturating_add(work.duration_ns());
            }
        }
    }

    pub(super) fn hottest(&self, part: Part, labels: &Labels) -> Option<Hottest> {
        let times = || (self.0.iter()).map(|(&label, times)| (times[part as usize], label));
        let (time_ns, label) = times().max().filter(|hottest| hottest.0 > 0)?;
        Some(Hottest {
            name: labels.kernel(label)?.clone(),
            share: time_ns as f64 / times().map(|kernel| kernel.0 as f64).sum::<f64>(),
        })
    }
}
