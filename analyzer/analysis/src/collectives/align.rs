//! Lines up two ranks' sequences of collectives, with no common clock.
//!
//! The kernels of one collective end together. So if two sequences are lined up rightly, the
//! difference between their ends stays the same from one collective to the next, whatever the
//! offset and the drift of the two clocks. The mean change of that difference is the *jitter*.

use super::{Launch, median};

/// So many pairs of launches judge an alignment.
const PROBES: usize = 48;

/// If no likely alignment fits, captures may start this many collectives apart.
const MAX_SEARCHED_SHIFT: isize = 128;

/// Timestamps are this exact, with the drift of a clock from one collective to the next.
pub(super) const SLACK_NS: i64 = 20_000;

/// A jitter under this is as good as none.
pub(super) const MIN_JITTER_NS: u64 = 2_000;

/// The launches of one rank that are on one communicator, as far as is known.
#[derive(Clone, Copy)]
pub(super) struct Sequence<'a> {
    pub launches: &'a [Launch],
    pub places: &'a [u32],
    /// Whether the first of them is the first that the process ever launched there.
    pub is_from_the_start: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Fit {
    /// Launch `i` of the first sequence goes with launch `i + shift` of the second.
    pub shift: isize,
    pub jitter_ns: u64,
    /// Whether nearly all pairs are alike, and can have run at the same time.
    pub is_possible: bool,
    /// Whether they did so if the two clocks agree.
    pub is_simultaneous: bool,
}

impl<'a> Sequence<'a> {
    pub(super) fn get(self, index: isize) -> Option<&'a Launch> {
        let place = self.places.get(usize::try_from(index).ok()?)?;
        Some(&self.launches[*place as usize])
    }

    pub(super) fn len(self) -> isize {
        self.places.len() as isize
    }
}

impl Fit {
    /// A sequence that repeats fits at many shifts, so a less likely one must fit far better.
    fn beats(self, likelier: Self) -> bool {
        match (self.is_possible, likelier.is_possible) {
            (true, false) => true,
            (false, true) => false,
            _ => 3 * self.jitter_ns.max(MIN_JITTER_NS) < likelier.jitter_ns,
        }
    }
}

/// Returns `None` if the two have no timed launches to compare. Without `searches`, only the likely
/// shifts are tried.
pub(super) fn align(one: Sequence, other: Sequence, searches: bool) -> Option<Fit> {
    if let Some(shift) = by_numbers(one, other) {
        return Some(Fit {
            shift,
            jitter_ns: 0,
            is_possible: true,
            is_simultaneous: false,
        });
    }
    let (heads, tails) = (fit(one, other, 0), fit(one, other, other.len() - one.len()));
    if one.is_from_the_start && other.is_from_the_start && heads.is_some_and(|fit| fit.is_possible)
    {
        return heads;
    }
    let nearest = by_the_clock(one, other);
    let by_the_clock = (nearest - 1..=nearest + 1).filter_map(|shift| fit(one, other, shift));
    let by_the_clock = by_the_clock.filter(|fit| fit.is_possible && fit.is_simultaneous);
    let by_the_clock = by_the_clock.min_by_key(|fit| fit.jitter_ns);
    // Captures of equal length are most likely of the same steps, whatever the clocks say.
    let is_likelier = |clock: &Fit| {
        one.len() != other.len() || heads.is_none_or(|heads| clock.jitter_ns < heads.jitter_ns)
    };
    let likely = [by_the_clock.filter(is_likelier), heads, tails, by_the_clock];
    let better = |best: Fit, next: Fit| if next.beats(best) { next } else { best };
    let best = likely.into_iter().flatten().reduce(better)?;
    let is_sure = best.is_simultaneous || best.jitter_ns <= SLACK_NS as u64;
    if !searches || best.is_possible && is_sure {
        return Some(best);
    }
    let shifts = (1..=MAX_SEARCHED_SHIFT).flat_map(|shift| [shift, -shift]);
    let found = shifts.filter_map(|shift| fit(one, other, shift));
    let found = found
        .filter(|fit| fit.is_possible)
        .min_by_key(|fit| fit.jitter_ns);
    Some(found.map_or(best, |found| better(best, found)))
}

/// Returns the shift that the collectives' own numbers give, if they have any in common.
fn by_numbers(one: Sequence, other: Sequence) -> Option<isize> {
    let find = |own: Sequence, number: u64| {
        (0..own.len()).find(|&at| {
            own.get(at)
                .is_some_and(|launch| launch.sequence == Some(number))
        })
    };
    let first = one.get(0)?.sequence?.max(other.get(0)?.sequence?);
    Some(find(other, first)? - find(one, first)?)
}

/// Returns the shift that would be right if the two had one clock.
fn by_the_clock(one: Sequence, other: Sequence) -> isize {
    let middle = one.len() / 2;
    let end_ns = one.get(middle).map_or(0, Launch::end_ns);
    let is_earlier = |&place: &u32| other.launches[place as usize].end_ns() < end_ns;
    let after = other.places.partition_point(is_earlier) as isize;
    let distance = |&at: &isize| {
        other
            .get(at)
            .map_or(u64::MAX, |own| own.end_ns().abs_diff(end_ns))
    };
    [after - 1, after]
        .into_iter()
        .min_by_key(distance)
        .unwrap_or(after)
        - middle
}

fn fit(one: Sequence, other: Sequence, shift: isize) -> Option<Fit> {
    let (from, until) = ((-shift).max(0), one.len().min(other.len() - shift));
    // Few pairs fit by chance, so most of the shorter sequence must be among them.
    let shorter = one.len().min(other.len());
    if until - from < (shorter / 2 + 1).max(shorter.min(4)).min(PROBES as isize) {
        return None;
    }
    // The start of a run is the least regular part of it.
    let from = from + (until - from - PROBES as isize).max(0) / 2;
    let pairs = (from..until).filter_map(|at| one.get(at).zip(other.get(at + shift)));
    let pairs = pairs.filter(|(one, other)| one.is_timed() && other.is_timed());
    let pairs = Vec::from_iter(pairs.take(PROBES));
    let mut offsets = Vec::from_iter(pairs.iter().map(|(one, other)| offset_ns(one, other)));
    let changes = offsets
        .windows(2)
        .map(|two| u128::from(two[0].abs_diff(two[1])));
    let jitter_ns = changes.sum::<u128>() / offsets.len().checked_sub(1)?.max(1) as u128;
    let offset_ns = median(&mut offsets);
    let are_nearly_all = |ahead_ns: i64| {
        let fitting = (pairs.iter())
            .filter(|(one, other)| are_alike(one, other) && can_overlap(one, other, ahead_ns));
        fitting.count() * 10 >= pairs.len() * 9
    };
    Some(Fit {
        shift,
        jitter_ns: jitter_ns as u64,
        is_possible: are_nearly_all(offset_ns),
        is_simultaneous: are_nearly_all(0),
    })
}

/// Returns how much later `other` ends than `one`. Times are under 2^63.
pub(super) fn offset_ns(one: &Launch, other: &Launch) -> i64 {
    other.end_ns() as i64 - one.end_ns() as i64
}

/// Whether two launches can be of one collective. The ranks of an all-to-all may differ in size.
pub(super) fn are_alike(one: &Launch, other: &Launch) -> bool {
    use gprec_format::tables::CollectiveKind::AllReduce;
    let sizes = one.share_bytes.zip(other.share_bytes);
    one.kernel.kind == other.kernel.kind
        && (one.kind != AllReduce || sizes.is_none_or(|(one, other)| one == other))
}

/// Whether two launches overlap, either if the clock of `other` is ahead by `ahead_ns`, or if the
/// clocks agree.
pub(super) fn can_overlap(one: &Launch, other: &Launch, ahead_ns: i64) -> bool {
    [ahead_ns, 0].into_iter().any(|ahead_ns| {
        let later_ns = offset_ns(one, other).saturating_sub(ahead_ns);
        let longest_ns = if later_ns > 0 { other } else { one }.duration_ns;
        later_ns.unsigned_abs() <= longest_ns + SLACK_NS as u64
    })
}
