//! Measures the ranks' waits for one another, whoever is late.
//!
//! A job can lose much time that way and have no straggler: a different rank may be late each time,
//! most ranks may be late, or the ranks may be the stages of a pipeline.

use rustc_hash::FxHashMap;

use super::{Activity, Cause, Collectives, Launch, is_point_to_point};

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
        let launches = self.participants.iter().flat_map(|own| &own.launches);
        let last = launches.filter(|own| own.waiting_ns() == Some(0));
        let last: FxHashMap<u32, Activity> = last
            .filter_map(|own| Some((own.matched?.id, own.before)))
            .collect();
        let (mut sums, mut ranks) = (Sums::default(), 0.0);
        for participant in &self.participants {
            let launches = participant.judged_launches();
            let Some((start_up, steady)) = launches.as_deref().map(super::lateness::split) else {
                continue;
            };
            ranks += 1.0;
            sums.span += (steady.last()?.end_ns() - start_up.last()?.end_ns()) as f64;
            sums.longest += steady.iter().map(|own| own.exposed_wait_ns()).max()? as f64;
            for launch in steady {
                sums.add(launch, launch.matched.and_then(|own| last.get(&own.id)));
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

impl Sums {
    /// `last` is what the rank that came last had been doing.
    fn add(&mut self, launch: &Launch, last: Option<&Activity>) {
        let waiting = launch.exposed_wait_ns() as f64;
        self.waiting += waiting;
        self.moving += launch.exposed_ns as f64 - waiting;
        if is_point_to_point(launch.kind) {
            self.for_one_peer += waiting;
        } else if let Some(last) = last.filter(|_| waiting > 0.0) {
            self.working += last.working_ns as f64 - launch.before.working_ns as f64;
            self.starved += last.starved_ns as f64 - launch.before.starved_ns as f64;
        }
    }
}
