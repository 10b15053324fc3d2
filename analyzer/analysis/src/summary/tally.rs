//! What a report counts of each function and each command, in a form that can be merged.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use gprec_format::{Api, CommandKind, DeviceId, DeviceType, Operation, Outcome};
use rustc_hash::FxHashMap;

use super::ranks::Share;
use crate::base::{Histogram, MARKS};

/// What is known of the calls of one function, or the commands of one kind and name.
#[derive(Default)]
pub(super) struct Tally {
    pub durations: Histogram,
    /// Calls that returned an error.
    pub errors: u64,
    /// Whether the results of some calls are not known.
    pub lacks_results: bool,
    pub failures: Failures,
    /// Commands that are not among the durations, by the reason.
    pub untimed: BTreeMap<Outcome, u128>,
    pub bytes: u128,
    /// The bytes and the time of the commands of which both are known, which give a bandwidth.
    pub rated_bytes: u128,
    pub rated_ns: u128,
    /// How many of the commands have each mark.
    pub marked: [u64; MARKS.len()],
    /// What each rank launched of the commands.
    pub shares: Vec<Share>,
}

/// What the calls that returned an error took, and the names of their results.
#[derive(Default)]
pub struct Failures {
    pub total_ns: u128,
    pub results: BTreeSet<String>,
}

impl Tally {
    pub(super) fn calls(&self) -> u128 {
        u128::from(self.durations.count()) + self.untimed.values().sum::<u128>()
    }

    /// Counts as failed some calls that are among the durations already.
    pub(super) fn fail(&mut self, calls: u64, total_ns: u128, result: Option<String>) {
        self.errors += calls;
        self.failures.total_ns += total_ns;
        self.failures.results.extend(result);
    }

    fn merge(&mut self, other: Self) {
        self.durations.merge(other.durations);
        self.errors += other.errors;
        self.lacks_results |= other.lacks_results;
        self.failures.total_ns += other.failures.total_ns;
        self.failures.results.extend(other.failures.results);
        for (outcome, count) in other.untimed {
            *self.untimed.entry(outcome).or_default() += count;
        }
        self.shares.extend(other.shares);
        self.bytes += other.bytes;
        self.rated_bytes += other.rated_bytes;
        self.rated_ns += other.rated_ns;
        (self.marked.iter_mut().zip(other.marked)).for_each(|(sum, more)| *sum += more);
    }
}

/// Tallies by key. A key is looked up once a chunk, and each row then goes straight to its slot.
pub(super) struct Tallies<Key> {
    slots: FxHashMap<Key, usize>,
    pub tallies: Vec<Tally>,
}

impl<Key> Default for Tallies<Key> {
    fn default() -> Self {
        Self {
            slots: FxHashMap::default(),
            tallies: Vec::new(),
        }
    }
}

impl<Key: Hash + Eq> Tallies<Key> {
    pub(super) fn slot(&mut self, key: Key) -> usize {
        *self.slots.entry(key).or_insert_with(|| {
            self.tallies.push(Tally::default());
            self.tallies.len() - 1
        })
    }

    pub(super) fn tally(&mut self, key: Key) -> &mut Tally {
        let slot = self.slot(key);
        &mut self.tallies[slot]
    }

    pub(super) fn merge(&mut self, other: Self) {
        if self.tallies.is_empty() {
            *self = other;
        } else {
            other
                .drain()
                .for_each(|(key, tally)| self.tally(key).merge(tally));
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Key, &Tally)> {
        (self.slots.iter()).map(|(key, &slot)| (key, &self.tallies[slot]))
    }

    pub(super) fn drain(mut self) -> impl Iterator<Item = (Key, Tally)> {
        let take = move |(key, slot)| (key, std::mem::take(&mut self.tallies[slot]));
        self.slots.into_iter().map(take)
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct FunctionKey {
    pub name: String,
    pub api: Api,
    pub device_type: Option<DeviceType>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct CommandKey {
    pub device: DeviceId,
    pub kind: CommandKind,
    pub name: String,
    pub kernel_id: Option<u64>,
}

impl From<Operation> for CommandKey {
    /// Transfers are told apart by their kind alone.
    fn from(operation: Operation) -> Self {
        let (name, kernel_id) = match operation.kind {
            CommandKind::Kernel | CommandKind::Batch => (operation.name, operation.kernel_id),
            kind => (kind.name().into(), None),
        };
        Self {
            device: operation.device,
            kind: operation.kind,
            name,
            kernel_id,
        }
    }
}
