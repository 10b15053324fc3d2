//! A kernel's counters as the device left them.

use crate::MAX_COUNTS;

plain_data! {
    /// The counters of one invocation, or of several that were read together.
    pub struct Buffer {
        /// The id of the kernel's map.
        pub map: u64,
        /// Which launch of its kernel this is, where the producer numbers them.
        pub launch: Option<u64>,
        /// How many launches it sums.
        pub launches: u64,
        /// The work-items of all those launches, or 0 if the map's counts do not depend on it.
        pub work_items: u64,
        pub tiles: u32,
        pub buckets: u32,
        /// `[site][tile][bucket]`.
        pub counts: Vec<u64>,
    }
}

impl Buffer {
    /// One launch, on one tile.
    pub fn new(map: u64, buckets: u32, counts: Vec<u64>) -> Self {
        Self {
            map,
            launch: None,
            launches: 1,
            work_items: 0,
            tiles: 1,
            buckets,
            counts,
        }
    }

    pub fn validate(&self) -> Result<(), String> {
        let (counts, tiles, buckets) = (self.counts.len(), self.tiles, self.buckets);
        if counts > MAX_COUNTS {
            return Err(format!(
                "a buffer of {counts} counts is over the limit of {MAX_COUNTS}"
            ));
        }
        if self.per_site() == 0 || !counts.is_multiple_of(self.per_site()) {
            return Err(format!(
                "{counts} counts do not make sites of {tiles} tiles and {buckets} buckets"
            ));
        }
        Ok(())
    }

    fn per_site(&self) -> usize {
        self.tiles as usize * self.buckets as usize
    }

    /// Each site's wrapping sum over its tiles and buckets.
    ///
    /// # Panics
    /// If there are no tiles or no buckets.
    pub fn site_totals(&self) -> impl ExactSizeIterator<Item = u64> {
        self.counts.chunks_exact(self.per_site()).map(sum)
    }

    /// Sums the buckets of a buffer that is over the limit. Its totals stay the same.
    pub fn fitted(mut self) -> Self {
        if self.counts.len() > MAX_COUNTS && self.buckets > 1 {
            self.counts = self.counts.chunks(self.buckets as usize).map(sum).collect();
            self.buckets = 1;
        }
        self
    }
}

fn sum(counts: &[u64]) -> u64 {
    counts.iter().fold(0, |sum, &count| sum.wrapping_add(count))
}
