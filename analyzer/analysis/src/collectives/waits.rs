//! Who waited for whom. In each matched collective, the others waited for the rank that came last,
//! which is the one whose kernel was shortest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Collectives, Who};

/// A process keeps so many of those that it waited for.
const MAX_AWAITED: usize = 4;

/// One process, over its matched collectives.
pub struct Waits {
    pub who: Who,
    pub matched: u64,
    /// How long it waited, and for whom longest, by their places in the list.
    pub waited_ns: u64,
    pub waited_for: Vec<(usize, u64)>,
    /// How often it came last and kept another waiting.
    pub came_last: u64,
    /// How many others waited for it, and the sum of their waits.
    pub waiters: u64,
    pub awaited_ns: u64,
    /// The time from its first matched collective to the end of its last.
    pub span_ns: u64,
}

impl Collectives {
    /// Returns the processes that have matched collectives.
    pub fn waits(&self) -> Vec<Waits> {
        let mut processes = BTreeMap::<&Who, Vec<_>>::new();
        for participant in &self.participants {
            let launches = participant.launches.iter();
            let matched = launches.filter_map(|launch| Some((launch, launch.matched?)));
            (processes.entry(&participant.who).or_default()).extend(matched);
        }
        processes.retain(|_, matched| !matched.is_empty());

        // Each collective has its last process, and whether that has been counted yet.
        let mut last = FxHashMap::<u32, (usize, bool)>::default();
        let mut waits = Vec::new();
        for (place, (&who, matched)) in processes.iter().enumerate() {
            let (mut first_ns, mut end_ns) = (u64::MAX, 0);
            for (launch, found) in matched {
                (first_ns, end_ns) = (first_ns.min(launch.start_ns), end_ns.max(launch.end_ns()));
                if launch.duration_ns == found.true_ns {
                    last.entry(found.id).or_insert((place, false));
                }
            }
            waits.push(Waits {
                who: who.clone(),
                matched: matched.len() as u64,
                waited_ns: 0,
                waited_for: Vec::new(),
                came_last: 0,
                waiters: 0,
                awaited_ns: 0,
                span_ns: end_ns - first_ns,
            });
        }
        for (place, matched) in processes.values().enumerate() {
            let mut awaited = FxHashMap::<usize, u64>::default();
            for (launch, found) in matched {
                let waited_ns = launch.duration_ns - found.true_ns;
                waits[place].waited_ns = waits[place].waited_ns.saturating_add(waited_ns);
                let other = last.get_mut(&found.id);
                if let Some((other, is_counted)) =
                    other.filter(|own| own.0 != place && waited_ns > 0)
                {
                    waits[*other].came_last += u64::from(!std::mem::replace(is_counted, true));
                    let sum = awaited.entry(*other).or_default();
                    *sum = sum.saturating_add(waited_ns);
                }
            }
            let mut awaited = Vec::from_iter(awaited);
            for &(other, waited_ns) in &awaited {
                waits[other].waiters += 1;
                waits[other].awaited_ns = waits[other].awaited_ns.saturating_add(waited_ns);
            }
            awaited.sort_unstable_by_key(|&(other, waited_ns)| (Reverse(waited_ns), other));
            awaited.truncate(MAX_AWAITED);
            waits[place].waited_for = awaited;
        }
        waits
    }
}
