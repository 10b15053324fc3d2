//! How a work-item's private counters reach the buffer: the choices that both rewriters share.

/// How counters reach the buffer. Either way is exact on any device; they differ in speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    /// Each work-item ends with an atomic add for each counter that is not 0, neighbours into
    /// neighbouring buckets. For GPUs, where that is cheap and local memory limits occupancy.
    PerItem,
    /// Work-items leave their counters in local memory, and after a barrier one of them adds up the
    /// group's. For CPUs, where an atomic costs more than a short work-item and stops the compiler
    /// from vectorising the kernel.
    ///
    /// Counters that do not fit are flushed per item. So are those of a kernel that has both a
    /// barrier and an early return: work-items that left early must not meet a barrier of ours.
    PerGroup {
        /// The most local memory to add to a kernel. Half the device's is a good choice.
        local_bytes: u32,
    },
}

/// A CPU's threads take runs of consecutive groups. Giving each run of 2^5 groups a cache line of
/// buckets keeps that line with one core.
pub(crate) const GROUP_RUN_SHIFT: u32 = 5;
pub(crate) const BUCKETS_PER_CACHE_LINE: u32 = 8;
/// Rows of local memory whose length is a large power of two would all fall into one cache set,
/// which triples the cost.
pub(crate) const ROW_PADDING: u32 = 8;
/// No device has larger groups, so more local memory than this for each site would lie idle.
const LARGEST_GROUP: u32 = 8192;

impl Flush {
    pub(crate) fn buckets(self) -> u32 {
        match self {
            Self::PerItem => 1024,
            Self::PerGroup { .. } => 256,
        }
    }

    /// How many counters a kernel keeps in local memory; `None` if it flushes per item.
    pub(crate) fn scratch(self, sites: u32, may_skip_barrier: bool) -> Option<u32> {
        let Self::PerGroup { local_bytes } = self else {
            return None;
        };
        let length = (local_bytes / 8).min(sites.saturating_mul(LARGEST_GROUP + ROW_PADDING));
        (length > 0 && !may_skip_barrier).then_some(length)
    }
}
