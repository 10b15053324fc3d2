//! Measures the ranks' waits for one another, whoever is late.
//!
//! A job can lose much time that way and have no straggler: a different rank may be late each time,
//! most ranks may be late, or the ranks may be the stages of a pipeline.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::lateness::split;
use super::{Activity, Cause, Collectives, Launch, Participant};
use crate::base::is_point_to_point;

/// The mean rank must wait for this share of its time, even without its longest wait.
const MIN_SHARE: f64 = 0.1;

/// Its times are those of the mean rank, over the last three quarters of its collectives.
pub struct Uneven {
    /// Why the last rank to arrive was late. This is `None` if most of the wait is for the message of
    /// one peer, as in a pipeline.
    pub cause: Option<Cause>,
    /// The exposed time of the collectives: in waiting, and in moving data.
    pub waiting_ns: u64,
    pub moving_ns: u64,
    pub span_ns: u64,
}

impl Uneven {
    pub fn share(&self) -> f64 {
        self.waiting_ns as f64 / self.span_ns.max(1) as f64
    }
}

/// Sums over all ranks.
#[derive(Default)]
struct Sums {
    waiting: f64,
    longest: f64,
    for_one_peer: f64,
    moving: f64,
    span: f64,
    /// How much longer the last rank's device had worked, and had been starved, than the waiting one's.
    working: f64,
    starved: f64,
}

impl Collectives {
    /// Returns `None` if the waits are slight, or if what the late ranks did does not explain them.
    pub fn unevenness(&self) -> Option<Uneven> {
        let judged = (self.participants.iter()).filter_map(Participant::judged_launches);
        let judged = Vec::from_iter(judged);
        let before = activities(&judged);
        let launches = (judged.iter().flatten()).zip(before.iter().flatten());
        let last = launches.filter(|(own, _)| own.waiting_ns() == Some(0));
        let last: FxHashMap<u32, &Activity> = last
            .filter_map(|(own, before)| Some((own.matched?.id, before)))
            .collect();
        let (mut sums, ranks) = (Sums::default(), judged.len() as f64);
        for (launches, before) in judged.iter().zip(&before) {
            let (start_up, steady) = split(launches);
            sums.span += (steady.last()?.end_ns() - start_up.last()?.end_ns()) as f64;
            sums.longest += steady.iter().map(|own| own.exposed_wait_ns()).max()? as f64;
            for (launch, own) in steady.iter().zip(split(before).1) {
                let last = launch.matched.and_then(|found| last.get(&found.id));
                sums.add(launch, own, last.unwrap_or(&own));
            }
        }
        let is_explained = sums.working.max(0.0) + sums.starved.max(0.0) >= sums.waiting / 2.0;
        let cause = match sums.working > sums.starved {
            _ if sums.for_one_peer > sums.waiting / 2.0 => None,
            _ if !is_explained => return None,
            true => Some(Cause::Kernels),
            false => Some(Cause::Host),
        };
        (sums.waiting - sums.longest > MIN_SHARE * sums.span).then(|| Uneven {
            cause,
            waiting_ns: (sums.waiting / ranks) as u64,
            moving_ns: (sums.moving / ranks) as u64,
            span_ns: (sums.span / ranks) as u64,
        })
    }
}

/// Returns, for each rank's launches, what its device has done since it last met the same ranks. Other
/// collectives may lie in between, as those of tensor parallelism do between those of the gradients.
fn activities(ranks: &[Vec<&Launch>]) -> Vec<Vec<Activity>> {
    // A hash of the ranks that take part stands for them.
    let mut members = FxHashMap::<u32, u64>::default();
    for (rank, launches) in ranks.iter().enumerate() {
        for found in launches.iter().filter_map(|own| own.matched) {
            let hash = members.entry(found.id).or_default();
            *hash = FxBuildHasher.hash_one((*hash, rank));
        }
    }
    let of_rank = |launches: &Vec<&Launch>| {
        let (mut total, mut met) = (Activity::default(), FxHashMap::default());
        let since_last = launches.iter().map(|launch| {
            total.working_ns += launch.before.working_ns;
            total.starved_ns += launch.before.starved_ns;
            let group = launch.matched.map(|found| members[&found.id]);
            let then: Activity = met.insert(group, total).unwrap_or_default();
            Activity {
                working_ns: total.working_ns - then.working_ns,
                starved_ns: total.starved_ns - then.starved_ns,
            }
        });
        since_last.collect()
    };
    ranks.iter().map(of_rank).collect()
}

impl Sums {
    /// Takes what the launch's own rank had been doing, and what the one that came last had.
    fn add(&mut self, launch: &Launch, own: &Activity, last: &Activity) {
        let waiting = launch.exposed_wait_ns() as f64;
        self.waiting += waiting;
        self.moving += launch.exposed_ns as f64 - waiting;
        if is_point_to_point(launch.kind) {
            self.for_one_peer += waiting;
        } else if waiting > 0.0 {
            self.working += last.working_ns as f64 - own.working_ns as f64;
            self.starved += last.starved_ns as f64 - own.starved_ns as f64;
        }
    }
}
