//! Which kernel lay at an address when a sampler was read. Code is unloaded and addresses are used
//! again, and all that is known of a report's time is that it lies between two reads.

use gprec_format::{CodeRange, CodeRanges, Kind, ProcessId};
use rustc_hash::FxHashMap;

use crate::input::Input;

/// The hardware and the driver hold reports back, so some arrive after their kernel has gone.
const LATE_NS: u64 = 200_000_000;

/// The address spaces of one trace.
pub(super) type Spaces = FxHashMap<(ProcessId, u64), Space>;

#[derive(Default)]
pub(super) struct Space {
    /// The code that has been loaded, in the order of loading.
    lives: Vec<Life>,
    /// When each life ended, in order.
    ends_ns: Vec<u64>,
}

struct Life {
    range: CodeRange,
    end_ns: u64,
}

/// Reads with the same epoch see the same code, so their reports can be summed before matching.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Epoch {
    loaded: usize,
    /// The last end before the read began, and the last that is too long ago to matter.
    ended_ns: Option<u64>,
    forgotten_ns: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Absent,
    Present,
    JustGone,
}

pub(super) enum Match<'a> {
    /// The address lies in this kernel, at this offset.
    Kernel(&'a CodeRange, u64),
    Several,
    None,
}

pub(super) fn read(input: &Input) -> Spaces {
    let mut spaces = Spaces::default();
    let mut changes: FxHashMap<_, Vec<u64>> = FxHashMap::default();
    let frames = input.frames(Kind::CODE_RANGES);
    for chunk in frames.filter_map(|frame| input.read::<CodeRanges>(frame)) {
        let mut change = |space, address, time_ns| {
            let place = ((chunk.process, space), address);
            changes.entry(place).or_default().push(time_ns);
        };
        for unload in chunk.unloaded {
            change(unload.space, unload.address, unload.time_ns);
        }
        for range in chunk.loaded {
            change(range.space, range.address, range.time_ns);
            let space = spaces.entry((chunk.process, range.space)).or_default();
            let end_ns = u64::MAX;
            space.lives.push(Life { range, end_ns });
        }
    }
    changes.values_mut().for_each(|times| times.sort_unstable());
    for (&key, space) in &mut spaces {
        for Life { range, end_ns } in &mut space.lives {
            let times = &changes[&(key, range.address)];
            let next = times.get(times.partition_point(|&time| time <= range.time_ns));
            *end_ns = next.copied().unwrap_or(u64::MAX);
            space.ends_ns.push(*end_ns);
        }
        space.lives.sort_by_key(|life| life.range.time_ns);
        space.ends_ns.sort_unstable();
    }
    spaces
}

impl Space {
    pub(super) fn epoch(&self, start_ns: u64, end_ns: u64) -> Epoch {
        let last_end = |by_ns: u64| {
            let ended = self.ends_ns.partition_point(|&end| end <= by_ns);
            self.ends_ns[..ended].last().copied()
        };
        Epoch {
            loaded: self
                .lives
                .partition_point(|life| life.range.time_ns <= end_ns),
            ended_ns: last_end(start_ns),
            forgotten_ns: start_ns.checked_sub(LATE_NS).and_then(last_end),
        }
    }

    fn state(&self, life: usize, epoch: Epoch) -> State {
        match Some(self.lives[life].end_ns) {
            end_ns if life >= epoch.loaded || end_ns <= epoch.forgotten_ns => State::Absent,
            end_ns if end_ns <= epoch.ended_ns => State::JustGone,
            _ => State::Present,
        }
    }

    /// Indexes the wanted code, for a sampler that keeps only the bits of `mask` of an address.
    fn index(&self, mask: u64, is_wanted: impl Fn(usize) -> bool) -> Index<'_> {
        let wanted = (0..self.lives.len()).filter(|&life| is_wanted(life));
        Index::new(wanted.map(|life| &self.lives[life]).collect(), mask)
    }

    pub(super) fn during(&self, epoch: Epoch, mask: u64) -> Snapshot<'_> {
        let index = |state| self.index(mask, |life| self.state(life, epoch) == state);
        Snapshot([State::Present, State::JustGone].map(index))
    }

    /// Whether an address may have changed hands between two epochs.
    pub(super) fn changes(&self, [from, to]: [Epoch; 2], mask: u64) -> impl Fn(u64) -> bool {
        let changed = self.index(mask, |life| self.state(life, from) != self.state(life, to));
        move |address| {
            changed
                .before(address)
                .last()
                .is_some_and(|entry| entry.reach > address)
        }
    }
}

/// The code that was there during a read, and that which had just gone.
pub(super) struct Snapshot<'a>([Index<'a>; 2]);

impl<'a> Snapshot<'a> {
    pub(super) fn find(&self, address: u64) -> Match<'a> {
        match self.0[0].find(address) {
            Match::None => self.0[1].find(address),
            found => found,
        }
    }
}

/// Ranges of code, sorted by their base addresses.
struct Index<'a>(Vec<Entry<'a>>);

struct Entry<'a> {
    base: u64,
    /// The furthest end of this range and all before it.
    reach: u64,
    life: &'a Life,
}

impl<'a> Index<'a> {
    fn new(mut lives: Vec<&'a Life>, mask: u64) -> Self {
        lives.sort_by_key(|life| life.range.address & mask);
        let mut reach = 0;
        let entry = |life: &'a Life| {
            let base = life.range.address & mask;
            reach = base.saturating_add(life.range.bytes).max(reach);
            Entry { base, reach, life }
        };
        Self(lives.into_iter().map(entry).collect())
    }

    fn before(&self, address: u64) -> &[Entry<'a>] {
        &self.0[..self.0.partition_point(|entry| entry.base <= address)]
    }

    /// Some drivers tell only a module's size. Of ranges that overlap at one time, the one that
    /// starts nearest is therefore meant.
    fn find(&self, address: u64) -> Match<'a> {
        let reaching = self
            .before(address)
            .iter()
            .rev()
            .take_while(|entry| entry.reach > address);
        let mut holders = reaching.filter(|entry| address - entry.base < entry.life.range.bytes);
        let Some(nearest) = holders.next() else {
            return Match::None;
        };
        let (range, end_ns) = (&nearest.life.range, nearest.life.end_ns);
        let is_rival = |Entry { base, life, .. }: &Entry| match *base == nearest.base {
            true => (&life.range.name, life.range.kernel_id) != (&range.name, range.kernel_id),
            false => life.end_ns <= range.time_ns || end_ns <= life.range.time_ns,
        };
        if holders.any(is_rival) {
            return Match::Several;
        }
        Match::Kernel(range, address - nearest.base)
    }
}

impl<'a> Match<'a> {
    pub(super) fn range(&self) -> Option<&'a CodeRange> {
        match *self {
            Self::Kernel(range, _) => Some(range),
            _ => None,
        }
    }

    pub(super) fn offset(&self) -> Option<u64> {
        match *self {
            Self::Kernel(_, offset) => Some(offset),
            _ => None,
        }
    }
}
