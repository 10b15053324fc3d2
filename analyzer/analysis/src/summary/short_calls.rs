//! Counts one chunk's short calls by function and nanosecond.
//!
//! A trace can only have very many calls if they are short, and counting one takes a fraction of
//! what adding it to a histogram does.

use std::cell::Cell;

use crate::base::Line;

/// So many of a chunk's functions have a count for each of so many durations.
const FUNCTIONS: usize = 64;
const SHORT_NS: usize = 8192;

type Counts = Box<[u32; FUNCTIONS * SHORT_NS]>;

thread_local! {
    /// A buffer for the next chunk, in which every count is zero.
    static SPARE: Cell<Option<Counts>> = const { Cell::new(None) };
}

pub(super) struct ShortCalls(Counts);

impl ShortCalls {
    /// A chunk with fewer rows would not repay the reading of the counts.
    pub(super) const MIN_ROWS: u32 = 8192;

    pub(super) fn new() -> Self {
        let zeros = || {
            vec![0; FUNCTIONS * SHORT_NS]
                .try_into()
                .expect("its length")
        };
        Self(SPARE.take().unwrap_or_else(zeros))
    }

    /// Counts a call, unless it is too long, or its function too far down the chunk's table.
    #[inline]
    pub(super) fn count(&mut self, function: u32, duration_ns: u64) -> bool {
        let fits = (function as usize) < FUNCTIONS && duration_ns < SHORT_NS as u64;
        if fits {
            self.0[function as usize * SHORT_NS + duration_ns as usize] += 1;
        }
        fits
    }

    /// Hands each function of the table to `take`, with the counts of its calls, a line at a time.
    pub(super) fn drain(mut self, functions: usize, mut take: impl FnMut(usize, Line)) {
        for (function, counts) in self.0.chunks_mut(SHORT_NS).take(functions).enumerate() {
            for (line, counts) in counts.as_chunks_mut().0.iter_mut().enumerate() {
                if counts.iter().fold(0, |bits, count| bits | count) != 0 {
                    let first = (line * counts.len()) as u64;
                    take(function, Line { first, counts });
                    counts.fill(0);
                }
            }
        }
        SPARE.set(Some(self.0));
    }
}
