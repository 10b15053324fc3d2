//! Perfetto requires the slices of a track to nest, so those that only overlap need lanes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Perfetto drops slices that are nested deeper than it can count.
const MAX_DEPTH: usize = 128;

/// Places slices that arrive in the order of their start.
pub(crate) struct Lanes {
    /// On a track that nests, the ends of the open slices of lane 0, outermost first.
    stack: Option<Vec<u64>>,
    /// The other lanes hold one slice at a time: these until their end, and those none.
    taken: BinaryHeap<Reverse<(u64, usize)>>,
    free: BinaryHeap<Reverse<usize>>,
    count: usize,
}

impl Lanes {
    pub(crate) fn new(nests: bool) -> Self {
        Self {
            stack: nests.then(Vec::new),
            taken: BinaryHeap::new(),
            free: BinaryHeap::new(),
            count: nests.into(),
        }
    }

    /// The lowest lane that has room, which is at most one more than any returned before.
    pub(crate) fn place(&mut self, start_ns: u64, end_ns: u64) -> usize {
        if let Some(stack) = &mut self.stack {
            while stack.pop_if(|end| *end <= start_ns).is_some() {}
            if stack.len() < MAX_DEPTH && stack.last().is_none_or(|&outer| end_ns <= outer) {
                stack.push(end_ns);
                return 0;
            }
        }
        while let Some(&Reverse((_, lane))) = self.taken.peek().filter(|it| it.0.0 <= start_ns) {
            self.taken.pop();
            self.free.push(Reverse(lane));
        }
        let lane = self.free.pop().map_or(self.count, |lane| lane.0);
        self.count = self.count.max(lane + 1);
        self.taken.push(Reverse((end_ns, lane)));
        lane
    }
}
