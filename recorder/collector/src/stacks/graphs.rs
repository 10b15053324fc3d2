//! The stack at which each node of a process's graphs was made.

use rustc_hash::FxHashMap;

/// A node is forgotten once this many others have been made or run since it last ran, or at most
/// twice as many. Its end is of no use for that, because its last run is reported after it.
const REMEMBERED_NODES: usize = 1 << 19;

/// An instantiated graph's node is a copy of a node, which may be a copy in turn.
const MAX_COPIES: usize = 16;

#[derive(Clone, Copy)]
enum Source {
    Stack(u32),
    CopyOf(u64),
}

/// Threads' records come in any order, so a copy may be heard of before its original.
#[derive(Default)]
pub(super) struct GraphNodes {
    /// This generation and the one before.
    nodes: [FxHashMap<u64, Source>; 2],
}

impl GraphNodes {
    fn insert(&mut self, node: u64, source: Source) {
        if self.nodes[0].len() >= REMEMBERED_NODES {
            self.nodes.swap(0, 1);
            self.nodes[0].clear();
        }
        self.nodes[0].insert(node, source);
    }

    fn get(&self, node: u64) -> Option<Source> {
        self.nodes
            .iter()
            .find_map(|nodes| nodes.get(&node))
            .copied()
    }

    /// A copy is also reported as made, at the stack of the call that copied it.
    pub(super) fn made(&mut self, node: u64, stack: u32) {
        if self.get(node).is_none() {
            self.insert(node, Source::Stack(stack));
        }
    }

    pub(super) fn copied(&mut self, node: u64, original: u64) {
        self.insert(node, Source::CopyOf(original));
    }

    pub(super) fn stack(&mut self, node: u64) -> Option<u32> {
        if let Some(&Source::Stack(stack)) = self.nodes[0].get(&node) {
            return Some(stack);
        }
        let mut original = node;
        for _ in 0..MAX_COPIES {
            match self.get(original)? {
                Source::CopyOf(earlier) => original = earlier,
                source @ Source::Stack(stack) => {
                    self.insert(node, source);
                    return Some(stack);
                }
            }
        }
        None
    }
}
