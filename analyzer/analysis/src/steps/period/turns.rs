//! Compares the pieces of a sequence with a typical one.

use std::cell::RefCell;
use std::ops::Range;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Launch;

/// This share of a loop's turns is like the typical one, and each of those shares as much with it.
pub(super) const MOST: f64 = 0.6;

/// Turns of no more launches than this are alike only if they are equal, or chance would do.
const SHORT_TURN: usize = 3;

/// The typical turn is the median of so many.
const SAMPLED_TURNS: usize = 15;

/// Launches, with a number for each pair of neighbours.
pub(super) struct Sequence<'a> {
    pub launches: &'a [Launch],
    pairs: IndexSet<(u32, u32), FxBuildHasher>,
    /// The pair that each launch makes with the one before it.
    pair_at: Vec<u32>,
    /// Up to each launch, how many were predicted by the pair before them, and how many could be.
    predictions: Vec<(u32, u32)>,
    /// A count for each pair, which is 0 between comparisons.
    scratch: RefCell<Vec<u32>>,
}

impl<'a> Sequence<'a> {
    pub(super) fn new(launches: &'a [Launch]) -> Self {
        let (mut pairs, mut previous) = (IndexSet::default(), u32::MAX);
        let pair_at = launches.iter().map(|launch| {
            let pair = (std::mem::replace(&mut previous, launch.token), launch.token);
            pairs.insert_full(pair).0 as u32
        });
        let pair_at: Vec<u32> = pair_at.collect();
        let (mut followers, mut sums) = (vec![None; pairs.len()], (0, 0));
        let predictions = pair_at.windows(2).map(|pair| {
            if let Some(before) = followers[pair[0] as usize].replace(pair[1]) {
                sums = (sums.0 + u32::from(before == pair[1]), sums.1 + 1);
            }
            sums
        });
        Self {
            launches,
            predictions: [(0, 0)].into_iter().chain(predictions).collect(),
            pair_at,
            scratch: RefCell::new(vec![0; pairs.len()]),
            pairs,
        }
    }

    pub(super) fn token_count(&self) -> usize {
        let tokens = self.pairs.iter().map(|pair| pair.1 as usize + 1);
        tokens.max().unwrap_or(0)
    }

    pub(super) fn pair_count(&self) -> usize {
        self.pairs.len()
    }

    pub(super) fn pair_at(&self, at: usize) -> usize {
        self.pair_at[at] as usize
    }

    /// Returns how often, in a part, a pair is followed by the same launch as when it last came.
    pub(super) fn predictability(&self, part: Range<usize>) -> f64 {
        let [first, last] = [part.start, part.end - 1].map(|at| self.predictions[at]);
        f64::from(last.0 - first.0) / f64::from((last.1 - first.1).max(1))
    }

    /// Returns the pairs of a piece that is closed to a ring, so that its neighbours do not matter.
    fn pairs_in(&self, piece: Range<usize>) -> impl Iterator<Item = usize> + Clone {
        let closing = (
            self.launches[piece.end - 1].token,
            self.launches[piece.start].token,
        );
        let inner = self.pair_at[piece.start + 1..piece.end].iter();
        (inner.map(|&pair| pair as usize)).chain(self.pairs.get_index_of(&closing))
    }
}

/// What the pieces between the places of an anchor have in common.
pub(super) struct Pattern<'a> {
    pub places: &'a [usize],
    /// The piece that is most like the others.
    pub turn: Range<usize>,
    /// The pieces that are whole turns, less those that are fragments. An anchor that an evaluation
    /// launches too makes fragments, and one that some turns lack makes too few turns.
    pub score: isize,
    /// The median number of each pair in a piece, and the sum of those.
    counts: FxHashMap<usize, u32>,
    size: usize,
}

impl<'a> Pattern<'a> {
    /// Returns `None` unless most pieces are alike.
    pub(super) fn of(sequence: &Sequence, places: &'a [usize]) -> Option<Self> {
        let pieces: Vec<Range<usize>> = places.windows(2).map(|pair| pair[0]..pair[1]).collect();
        let mut pattern = Self::median(sequence, places, &pieces);
        let common = pieces
            .iter()
            .map(|piece| pattern.common(sequence, piece.clone()));
        let common: Vec<usize> = common.collect();
        let likeness = |at: &usize| pattern.likeness(common[*at], pieces[*at].len());
        let alike = (0..pieces.len()).filter(|at| likeness(at) >= pattern.least_likeness());
        let alike: Vec<usize> = alike.collect();
        let (first, last) = (*alike.first()?, *alike.last()?);
        let best = *alike
            .iter()
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;

        let covered: usize = alike.iter().map(|&at| pieces[at].len()).sum();
        let span = pieces[last].end - pieces[first].start;
        // A few kernels in no order make pieces that are alike by chance.
        let equal = alike.iter().filter(|at| likeness(at) == 1.0).count();
        let is_ordered = 2 * equal > last + 1 - first
            || sequence.predictability(pieces[first].start..pieces[last].end) >= MOST;
        let least_share = if pieces[best].len() == 1 { 0.8 } else { MOST };
        let is_loop = alike.len() >= 2
            && alike.len() as f64 >= least_share * (last + 1 - first) as f64
            && covered >= span / 3
            && is_ordered;

        // A turn that something else follows lacks the pair that would close it.
        let closed = |at: usize| common[at] + usize::from(pieces[at].len() > pattern.size);
        let common: Vec<usize> = (0..pieces.len()).map(closed).collect();
        let mut sorted = common[first..=last].to_vec();
        let usual = *sorted.select_nth_unstable((last - first) / 2).1;
        let is_whole = |common: &&usize| 4 * **common >= 3 * usual;
        let whole = common.iter().filter(is_whole).count();
        let fragments = common[first..=last]
            .iter()
            .filter(|common| !is_whole(common));
        pattern.score = whole as isize - fragments.count() as isize;
        pattern.turn = pieces[best].clone();
        is_loop.then_some(pattern)
    }

    fn median(sequence: &Sequence, places: &'a [usize], pieces: &[Range<usize>]) -> Self {
        let sampled = pieces.len().min(SAMPLED_TURNS);
        let mut seen = FxHashMap::<usize, [u32; SAMPLED_TURNS]>::default();
        for sample in 0..sampled {
            // Each sample is shifted by one more, lest all fall on turns of one kind.
            let (from, to) = (
                sample * pieces.len() / sampled,
                (sample + 1) * pieces.len() / sampled,
            );
            for pair in sequence.pairs_in(pieces[from + sample % (to - from)].clone()) {
                seen.entry(pair).or_default()[sample] += 1;
            }
        }
        let medians = seen.into_iter().filter_map(|(pair, mut counts)| {
            let median = *counts[..sampled].select_nth_unstable((sampled - 1) / 2).1;
            (median > 0).then_some((pair, median))
        });
        let counts: FxHashMap<usize, u32> = medians.collect();
        Self {
            places,
            turn: 0..0,
            score: 0,
            size: counts.values().map(|&count| count as usize).sum(),
            counts,
        }
    }

    pub(super) fn has_pair(&self, pair: usize) -> bool {
        self.counts.contains_key(&pair)
    }

    /// Returns how many of the typical turn's pairs a piece has.
    fn common(&self, sequence: &Sequence, piece: Range<usize>) -> usize {
        let (mut seen, pairs) = (sequence.scratch.borrow_mut(), sequence.pairs_in(piece));
        let common = pairs.clone().filter(|&pair| {
            seen[pair] += 1;
            self.counts
                .get(&pair)
                .is_some_and(|&count| seen[pair] <= count)
        });
        let common = common.count();
        pairs.for_each(|pair| seen[pair] = 0);
        common
    }

    fn likeness(&self, common: usize, length: usize) -> f64 {
        2.0 * common as f64 / (self.size + length) as f64
    }

    fn least_likeness(&self) -> f64 {
        if self.size <= SHORT_TURN { 1.0 } else { MOST }
    }

    pub(super) fn is_like(&self, sequence: &Sequence, piece: Range<usize>) -> bool {
        !piece.is_empty() && self.likeness_of(sequence, piece) >= self.least_likeness()
    }

    pub(super) fn likeness_of(&self, sequence: &Sequence, piece: Range<usize>) -> f64 {
        self.likeness(self.common(sequence, piece.clone()), piece.len())
    }

    /// Returns the share of the typical turn that a piece holds, whatever else it does.
    pub(super) fn held_by(&self, sequence: &Sequence, piece: Range<usize>) -> f64 {
        self.common(sequence, piece) as f64 / self.size as f64
    }
}
