//! One process's shared memory: a header, each ring's control block, then the rings.
//!
//! It is a sealed memfd, so it has no name for another user to open, takes no room in `/dev/shm`,
//! cannot shrink under the collector, and goes away with its last mapping. Only the rings that
//! threads have written to take memory.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{self, MemfdFlags, SealFlags};
use serde::{Deserialize, Serialize};

use crate::ring::{Control, Word};
use crate::{Consumer, Producer};

const WORD_BYTES: usize = size_of::<u64>();

/// The first rings go to the program's first threads, which are usually its busiest.
const LARGE_RINGS: usize = 8;
const LARGE_RING_FACTOR: usize = 8;

/// How much of what the program does is worth writing. The collector sets it, to spare the
/// program the work; it also filters by itself, so a late change does no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Recording has stopped for good. Only the agent sets this.
    Stopped,
    Paused,
    /// Commands, and the calls that enqueue, wait, allocate or build.
    Work,
    All,
}

impl Level {
    /// Returns the least level at which the calls of a function with this role are recorded.
    #[inline]
    pub const fn of(role: crate::Role) -> Self {
        if role.is_work() {
            Self::Work
        } else {
            Self::All
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    rings: usize,
    small_ring_words: usize,
}

impl Geometry {
    const FULL: Self = Self {
        rings: 1024,
        small_ring_words: 32 << 10,
    };
    const LEAST: Self = Self {
        rings: 4,
        small_ring_words: 64,
    };

    /// The largest geometry that takes at most `bytes`.
    pub fn within(bytes: u64) -> Option<Self> {
        let smaller = |geometry: &Self| match *geometry {
            Self::LEAST => None,
            Self {
                rings,
                small_ring_words,
            } if rings * 8 >= small_ring_words => Some(Self {
                rings: rings / 2,
                small_ring_words,
            }),
            Self {
                rings,
                small_ring_words,
            } => Some(Self {
                rings,
                small_ring_words: small_ring_words / 2,
            }),
        };
        std::iter::successors(Some(Self::FULL), smaller)
            .take_while(Self::is_valid)
            .find(|geometry| geometry.bytes() as u64 <= bytes)
    }

    fn is_valid(&self) -> bool {
        let (least, full) = (Self::LEAST, Self::FULL);
        (least.rings..=full.rings).contains(&self.rings)
            && (least.small_ring_words..=full.small_ring_words).contains(&self.small_ring_words)
            && self.small_ring_words.is_power_of_two()
    }

    pub fn rings(&self) -> usize {
        self.rings
    }

    /// Where a ring's words begin, in bytes; for `rings`, where the region ends.
    fn ring_offset(&self, ring: usize) -> usize {
        let units = ring + ring.min(LARGE_RINGS) * (LARGE_RING_FACTOR - 1);
        control_offset(self.rings) + units * self.small_ring_words * WORD_BYTES
    }

    fn bytes(&self) -> usize {
        self.ring_offset(self.rings)
    }
}

fn control_offset(ring: usize) -> usize {
    size_of::<Header>() + ring * size_of::<Control>()
}

#[repr(C, align(128))]
struct Header {
    level: AtomicU32,
    /// 0 until the collector has said whether a timed window of `--watch` is open, then 1 + that.
    timed_window: AtomicU32,
    /// No ring from this one on has been written to.
    rings_used: AtomicU32,
    /// Records of threads that found every ring taken.
    dropped: AtomicU64,
}

pub struct Region {
    map: MmapRaw,
    geometry: Geometry,
}

impl Region {
    /// Makes the agent's end, and the descriptor to send to the collector.
    pub fn create(geometry: Geometry) -> io::Result<(Self, OwnedFd)> {
        let file = fs::memfd_create("gprec", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, geometry.bytes() as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        let region = Self::open(&file, geometry)?;
        // A core file would hold every ring, used or not, and writing it would allocate them all.
        let _ = region.map.advise(Advice::DontDump);
        region.header().level.store(Level::All as u32, Relaxed);
        Ok((region, file))
    }

    pub(crate) fn open(file: &OwnedFd, geometry: Geometry) -> io::Result<Self> {
        if !geometry.is_valid()
            || !fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK)
            || fs::fstat(file)?.st_size != geometry.bytes() as i64
        {
            return Err(io::Error::other(
                "its shared memory is not of the size that it states",
            ));
        }
        let map = MmapOptions::new().len(geometry.bytes()).map_raw(file)?;
        Ok(Self { map, geometry })
    }

    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// The mapping's address and length.
    pub fn extent(&self) -> (*mut u8, usize) {
        (self.map.as_mut_ptr(), self.map.len())
    }

    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: the mapping is page-aligned and begins with the header, which is all atomics,
        // so any bytes are valid and the other process may write them at any time.
        unsafe { &*self.map.as_ptr().cast() }
    }

    fn ring(&self, ring: usize) -> (&Control, &[Word]) {
        assert!(ring < self.geometry.rings);
        let (start, end) = (
            self.geometry.ring_offset(ring),
            self.geometry.ring_offset(ring + 1),
        );
        let base = self.map.as_ptr();
        // SAFETY: by the geometry, which `open` checked against the sealed size, both lie inside
        // the mapping at multiples of their alignment. Both are all atomics, as the header is.
        unsafe {
            let words = base.add(start).cast();
            (
                &*base.add(control_offset(ring)).cast(),
                std::slice::from_raw_parts(words, (end - start) / WORD_BYTES),
            )
        }
    }

    /// The writing end of a ring that has had none before.
    pub fn producer(&self, ring: usize) -> Producer<'_> {
        self.header().rings_used.fetch_max(ring as u32 + 1, Release);
        let (control, words) = self.ring(ring);
        Producer::new(control, words)
    }

    /// The reading end of every ring that is in use.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = Consumer<'_>> {
        let used = self.header().rings_used.load(Acquire) as usize;
        (0..used.min(self.geometry.rings)).map(|ring| {
            let (control, words) = self.ring(ring);
            Consumer::new(control, words)
        })
    }

    #[inline(always)]
    pub fn records(&self, level: Level) -> bool {
        self.header().level.load(Relaxed) >= level as u32
    }

    /// Has no effect once the level is `Stopped`.
    pub fn set_level(&self, level: Level) {
        let unless_stopped =
            |old| (old != Level::Stopped as u32 && old != level as u32).then_some(level as u32);
        let _ = self
            .header()
            .level
            .fetch_update(Release, Relaxed, unless_stopped);
    }

    #[inline(always)]
    pub fn is_in_a_timed_window(&self) -> bool {
        self.header().timed_window.load(Relaxed) == 2
    }

    pub fn knows_of_timed_windows(&self) -> bool {
        self.header().timed_window.load(Relaxed) != 0
    }

    pub fn set_timed_window(&self, is_open: bool) {
        // A store would take the line from every thread that reads the level, at each pass.
        let (word, state) = (&self.header().timed_window, 1 + u32::from(is_open));
        if word.load(Relaxed) != state {
            word.store(state, Relaxed);
        }
    }

    pub fn count_dropped(&self) {
        self.header().dropped.fetch_add(1, Relaxed);
    }

    /// The records of threads that found every ring taken.
    pub fn dropped_without_ring(&self) -> u64 {
        self.header().dropped.load(Relaxed)
    }

    /// Every record that the process has dropped.
    pub fn dropped(&self) -> u64 {
        let without_ring = self.dropped_without_ring();
        self.consumers()
            .fold(without_ring, |sum, ring| sum.saturating_add(ring.dropped()))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_geometry_fits_its_budget() {
        assert_eq!(Geometry::within(u64::MAX), Some(Geometry::FULL));
        assert_eq!(Geometry::within(1024), None);
        for budget in (15..30).map(|bits| 1 << bits) {
            let bytes = Geometry::within(budget).unwrap().bytes() as u64;
            assert!(bytes <= budget && bytes > budget / 4, "{bytes} of {budget}");
        }
    }

    #[test]
    fn a_second_mapping_reads_each_ring_apart() {
        let geometry = Geometry::within(1 << 20).unwrap();
        let (agent, file) = Region::create(geometry).unwrap();
        for ring in 0..geometry.rings() {
            let producer = agent.producer(ring);
            assert!(producer.try_push(&vec![ring as u64; producer.capacity()]));
        }
        let collector = Region::open(&file, geometry).unwrap();
        assert_eq!(collector.consumers().len(), geometry.rings());
        let mut words = Vec::new();
        for (ring, consumer) in collector.consumers().enumerate() {
            consumer.drain(&mut 0, &mut words).unwrap();
            assert!(!words.is_empty() && words.iter().all(|&word| word == ring as u64));
        }
    }

    #[test]
    fn a_geometry_that_lies_is_refused() {
        let (_, file) = Region::create(Geometry::LEAST).unwrap();
        assert!(Region::open(&file, Geometry::FULL).is_err());
        assert!(
            Region::open(
                &file,
                Geometry {
                    rings: usize::MAX,
                    ..Geometry::LEAST
                }
            )
            .is_err()
        );
    }

    #[test]
    fn a_stopped_region_stays_stopped() {
        let (region, _) = Region::create(Geometry::LEAST).unwrap();
        region.set_level(Level::Stopped);
        region.set_level(Level::All);
        assert!(!region.records(Level::Paused));
    }
}
