//! Names the program's ranges in which some of the host's time was spent.
//!
//! The time is summed over a tree of nested ranges. The answer is the innermost ranges that still
//! hold most of it: `decode_images` and not the `step` around it, nor the many operators inside it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Segment, Thread, Timeline};
use crate::base::{is_autograd_range, is_autograd_thread};

/// A range is named only if it holds this share of the time.
const MIN_SHARE: f64 = 0.15;

/// Inner ranges stand in for an outer one if those that are named hold this share of its time.
const MIN_INNER_SHARE: f64 = 0.7;

/// Only the threads with the most time are looked at.
const MAX_THREADS: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Range {
    pub name: u32,
    /// Its tid is 0 if the range is of the whole process.
    pub thread: Thread,
    pub start_ns: u64,
    pub end_ns: u64,
}

/// The time in each node, keyed by its parent's index and its name. A root has no parent.
type Tree = IndexMap<(Option<usize>, u32), f64, FxBuildHasher>;

/// Spans in order and apart, each with the length of all those before it.
#[derive(Default)]
struct Spans(Vec<(u64, u64, u64)>);

impl Spans {
    fn before_ns(&self, time_ns: u64) -> u64 {
        let begun = &self.0[..self.0.partition_point(|span| span.0 < time_ns)];
        let last = begun.last();
        last.map_or(0, |&(start, end, before)| before + end.min(time_ns) - start)
    }

    fn total_ns(&self) -> u64 {
        self.before_ns(u64::MAX)
    }
}

impl Timeline<'_> {
    /// Returns the ranges that cover some spans of the host's time, each with its part of them. The
    /// largest part comes first. `spans` gives those of a segment in order, each with its thread.
    pub fn ranges_over<'s, Found: Iterator<Item = (Thread, u64, u64)>>(
        &'s self,
        spans: impl Fn(&'s Segment) -> Found,
    ) -> Vec<(&'s str, u64)> {
        let (mut tree, mut total_ns) = (Tree::default(), 0.0);
        for segment in &self.segments {
            let mut threads = BTreeMap::<Thread, Spans>::new();
            for (thread, start_ns, end_ns) in spans(segment) {
                let own = threads.entry(thread).or_default();
                own.0.push((start_ns, end_ns, own.total_ns()));
                total_ns += segment.weight * (end_ns - start_ns) as f64;
            }
            let mut threads = Vec::from_iter(threads);
            threads.sort_by_key(|(_, spans)| Reverse(spans.total_ns()));
            for (thread, spans) in threads.iter().take(MAX_THREADS) {
                self.add_thread(segment, *thread, spans, &mut tree);
            }
        }
        tree.values_mut().for_each(|ns| *ns = ns.round());
        let heavy = (tree.iter().enumerate()).filter(|(_, (_, ns))| **ns >= MIN_SHARE * total_ns);
        let mut children = BTreeMap::<Option<usize>, Vec<_>>::new();
        for (node, (&(parent, name), &ns)) in heavy {
            children.entry(parent).or_default().push((node, name, ns));
        }
        let mut named = BTreeMap::<&str, u64>::new();
        let mut open = children.remove(&None).unwrap_or_default();
        while let Some((node, name, ns)) = open.pop() {
            let name = self.tables.range_names[name as usize].as_str();
            let inner = children.remove(&Some(node)).unwrap_or_default();
            let inner_ns: f64 = inner.iter().map(|child| child.2).sum();
            if inner_ns >= MIN_INNER_SHARE * ns && !name.contains("DataLoader") {
                open.extend(inner);
            } else {
                *named.entry(name).or_default() += ns as u64;
            }
        }
        let mut named = Vec::from_iter(named);
        named.sort_by_key(|&(_, ns)| Reverse(ns));
        named
    }

    fn add_thread(&self, segment: &Segment, thread: Thread, spans: &Spans, tree: &mut Tree) {
        let owners = [thread, Thread(thread.0, 0), self.caller_of(segment, thread)];
        let ranges = segment.ranges.iter();
        let mut ranges = Vec::from_iter(ranges.filter(|range| owners.contains(&range.thread)));
        ranges.sort_by_key(|range| (range.start_ns, Reverse(range.end_ns)));
        let mut stack = Vec::<(usize, u64)>::new();
        for range in ranges {
            while stack.pop_if(|open| open.1 <= range.start_ns).is_some() {}
            let end_ns = (stack.last()).map_or(range.end_ns, |open| open.1.min(range.end_ns));
            let covered_ns = spans.before_ns(end_ns) - spans.before_ns(range.start_ns);
            if covered_ns > 0 {
                let node = tree.entry((stack.last().map(|open| open.0), range.name));
                stack.push((node.index(), end_ns));
                *node.or_default() += segment.weight * covered_ns as f64;
            }
        }
    }

    /// Returns the thread that called `backward()` if this one is autograd's, and else itself.
    fn caller_of(&self, segment: &Segment, thread: Thread) -> Thread {
        let evaluates = |range: &Range| {
            range.thread == thread
                && is_autograd_range(&self.tables.range_names[range.name as usize])
        };
        let name = self.directory.thread_name(thread.0, thread.1);
        let is_main = self.directory.pid(thread.0) == Some(thread.1);
        if is_main
            || !(name.is_some_and(is_autograd_thread) || segment.ranges.iter().any(evaluates))
        {
            return thread;
        }
        let mut launches = BTreeMap::<Thread, usize>::new();
        for work in &segment.works {
            if work.thread.0 == thread.0 && work.thread != thread {
                *launches.entry(work.thread).or_default() += 1;
            }
        }
        let busiest = launches.into_iter().max_by_key(|&(_, count)| count);
        busiest.map_or(thread, |(caller, _)| caller)
    }
}
