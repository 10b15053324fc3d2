//! Sums of 8-bit counters by instruction pointer: the inner loop of Intel's decoder.
//!
//! A large program's sums outgrow the processor's cache, and a standard hash map then spends longer
//! on misses than zstd does on the reports. Here an entry is half a cache line, and is fetched
//! ahead of its use.

pub(super) const COUNTERS: usize = 10;

/// How many reports ahead an entry is fetched.
const LEAD: usize = 24;

/// So many counts of 255 still fit 16 bits.
const MAX_REPORTS: u16 = 257;
const MAX_FULL_ENTRIES: usize = 1 << 16;

#[derive(Clone, Copy)]
#[repr(align(32))]
pub(super) struct Entry {
    pub ip: u64,
    pub counts: [u16; COUNTERS],
    reports: u16,
}

/// No instruction pointer has 64 bits.
const VACANT: Entry = Entry::new(u64::MAX);

impl Entry {
    const fn new(ip: u64) -> Self {
        Self {
            ip,
            counts: [0; COUNTERS],
            reports: 0,
        }
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.ip))
    }
}

pub(super) struct Sums {
    /// A hash table with open addressing, whose length is a power of two.
    table: Vec<Entry>,
    occupied: usize,
    full: Vec<Entry>,
}

impl Default for Sums {
    fn default() -> Self {
        Self {
            table: vec![VACANT; 1024],
            occupied: 0,
            full: Vec::new(),
        }
    }
}

impl Sums {
    /// Takes reports, and a way to read a report's pointer and its counters.
    #[inline(always)]
    pub(super) fn add<R>(
        &mut self,
        reports: &[R],
        ip: impl Fn(&R) -> u64,
        counts: impl Fn(&R) -> [u8; 16],
    ) {
        for (index, report) in reports.iter().enumerate() {
            if let Some(later) = reports.get(index + LEAD) {
                prefetch(&self.table[self.home(ip(later))]);
            }
            if self.occupied * 8 > self.table.len() * 5 {
                self.grow();
            }
            let at = self.place(ip(report));
            let entry = &mut self.table[at];
            for (sum, count) in entry.counts.iter_mut().zip(counts(report)) {
                *sum += u16::from(count);
            }
            entry.reports += 1;
            if entry.reports == MAX_REPORTS {
                self.full.push(entry.take());
            }
        }
    }

    /// Whether it is time to take all entries.
    pub(super) fn is_large(&self) -> bool {
        self.full.len() >= MAX_FULL_ENTRIES
    }

    /// Takes the sums of the chosen pointers, in order. A pointer can have several.
    pub(super) fn take(&mut self, is_chosen: impl Fn(u64) -> bool) -> Vec<Entry> {
        let is_taken = |entry: &Entry| entry.reports > 0 && is_chosen(entry.ip);
        let entries = self.table.iter_mut().filter(|entry| is_taken(entry));
        let mut taken: Vec<Entry> = entries.map(Entry::take).collect();
        taken.extend(self.full.extract_if(.., |entry| is_taken(entry)));
        taken.sort_unstable_by_key(|entry| entry.ip);
        taken
    }

    #[inline(always)]
    fn home(&self, ip: u64) -> usize {
        let mixed = (ip ^ ip >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> (u64::BITS - self.table.len().trailing_zeros())) as usize
    }

    #[inline(always)]
    fn place(&mut self, ip: u64) -> usize {
        let mut at = self.home(ip);
        while self.table[at].ip != ip {
            if self.table[at].ip == VACANT.ip {
                self.table[at].ip = ip;
                self.occupied += 1;
            } else {
                at = (at + 1) & (self.table.len() - 1);
            }
        }
        at
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![VACANT; self.table.len() * 2];
        self.occupied = 0;
        for entry in std::mem::replace(&mut self.table, larger) {
            if entry.reports > 0 {
                let at = self.place(entry.ip);
                self.table[at] = entry;
            }
        }
    }
}

#[inline(always)]
fn prefetch(_entry: &Entry) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it has no effect but on the cache.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_entry).cast());
    }
}
