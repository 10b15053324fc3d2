//! Counts and times that are summed over a sample, each with the weight of its segment.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// How many kernels or functions a finding names.
const NAMED: usize = 3;

#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    count: f64,
    total: f64,
}

impl Sum {
    pub(super) fn add(&mut self, weight: f64, value: u64) {
        self.count += weight;
        self.total += weight * value as f64;
    }

    pub(super) fn count(self) -> u64 {
        self.count.round() as u64
    }

    pub(super) fn total(self) -> u64 {
        self.total as u64
    }

    pub(super) fn mean(self) -> u64 {
        (self.total / self.count) as u64
    }
}

/// A sum, and its parts by key.
pub(super) struct Sums<Key> {
    pub all: Sum,
    parts: FxHashMap<Key, Sum>,
}

impl<Key: Copy + Hash + Ord> Sums<Key> {
    pub(super) fn new() -> Self {
        Self {
            all: Sum::default(),
            parts: FxHashMap::default(),
        }
    }

    pub(super) fn add(&mut self, key: Key, weight: f64, value: u64) {
        self.all.add(weight, value);
        self.parts.entry(key).or_default().add(weight, value);
    }

    pub(super) fn of(&self, key: Key) -> Sum {
        self.parts.get(&key).copied().unwrap_or_default()
    }

    /// Returns the few largest parts, without those that are under a twentieth of the first.
    pub(super) fn largest(&self) -> Vec<(Key, Sum)> {
        let mut parts: Vec<_> = self.parts.iter().map(|(&key, &sum)| (key, sum)).collect();
        parts.sort_unstable_by_key(|&(key, sum)| (Reverse(sum.total()), key));
        parts.truncate(NAMED);
        let least = parts.first().map_or(0, |first| first.1.total() / 20);
        parts.retain(|part| part.1.total() >= least);
        parts
    }

    /// Puts the largest parts in words.
    pub(super) fn describe(&self, words: impl Fn(Key, Sum) -> String) -> String {
        let parts = self.largest().into_iter();
        super::words::list(parts.map(|(key, sum)| words(key, sum)).collect())
    }
}
