//! Lists what recurs at regular distances in a sequence of launches.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::turns::{MOST, Sequence};

/// Anchors whose distances differ by less than this factor are of one loop.
pub(super) const SAME_LOOP: f64 = 1.25;

/// So many anchors of each loop are tried.
const TRIED: usize = 5;

struct Anchor {
    places: Vec<usize>,
    /// The median distance between the places.
    distance: usize,
    /// The launches that lie between places of about that distance.
    covered: usize,
}

impl Anchor {
    /// Returns `None` if its distances alone show that it cuts no loop. That test is a lenient one,
    /// since start-up may hold many more of an anchor.
    fn new(sequence: &Sequence, places: Vec<usize>) -> Option<Self> {
        let middle = places.len().checked_sub(3)?.div_ceil(2);
        let mut distances: Vec<usize> = places.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let distance = *distances.select_nth_unstable(middle).1;
        let all = distances.len();
        let equal = distances.iter().filter(|&&other| other == distance).count();
        let is_ordered =
            2 * equal > all || sequence.predictability(places[0]..places[all]) >= MOST / 1.5;
        distances.retain(|&other| (distance.div_ceil(2)..=2 * distance).contains(&other));
        let is_regular = distances.len() >= 2 && 2 * distances.len() >= all;
        (is_ordered && is_regular).then(|| Self {
            places,
            distance,
            covered: distances.iter().sum(),
        })
    }
}

/// Returns the places of the anchors to try, in a group for each loop, from the shortest turn up.
pub(super) fn groups(sequence: &Sequence) -> Vec<Vec<Vec<usize>>> {
    let launches = sequence.launches;
    let mut of_token = vec![Vec::new(); sequence.token_count()];
    let mut of_pair = vec![Vec::new(); 2 * sequence.pair_count()];
    let mut of_wait = Vec::new();
    for (at, launch) in launches.iter().enumerate() {
        let follows_wait = at == 0 || launches[at - 1].is_waited;
        of_token[launch.token as usize].push(at);
        of_pair[2 * sequence.pair_at(at) + usize::from(follows_wait)].push(at);
        of_wait.extend(follows_wait.then_some(at));
    }
    let all = of_token.into_iter().chain([of_wait]).chain(of_pair);
    let mut anchors: Vec<Anchor> = all
        .filter_map(|places| Anchor::new(sequence, places))
        .collect();
    anchors.sort_by_key(|anchor| anchor.distance);
    let mut groups = Vec::<Vec<Anchor>>::new();
    for anchor in anchors {
        match groups.last_mut() {
            Some(group) if anchor.distance as f64 <= SAME_LOOP * group[0].distance as f64 => {
                group.push(anchor);
            }
            _ => groups.push(vec![anchor]),
        }
    }
    groups.into_iter().map(representatives).collect()
}

/// Anchors that recur equally often cut alike, so one stands for them all.
fn representatives(group: Vec<Anchor>) -> Vec<Vec<usize>> {
    let most = group.iter().map(|anchor| anchor.covered).max().unwrap_or(0);
    let mut by_count = BTreeMap::<usize, (usize, Vec<usize>)>::new();
    for anchor in group
        .into_iter()
        .filter(|anchor| anchor.covered >= most / 2)
    {
        let count = anchor.places.len();
        by_count.entry(count).or_insert((0, anchor.places)).0 += 1;
    }
    let mut kinds: Vec<_> = by_count.into_values().collect();
    kinds.sort_by_key(|(peers, places)| Reverse((*peers, places.len())));
    kinds
        .into_iter()
        .take(TRIED)
        .map(|(_, places)| places)
        .collect()
}
