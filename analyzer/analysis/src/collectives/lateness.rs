//! Finds the rank that the others wait for.
//!
//! Collectives keep the ranks in step, so over the same collectives all take the same time. What a
//! late rank spends on more kernels, or idle until its host launches, the others spend in exposed
//! collectives. A rank is late by the smaller of those two differences, and the larger part of the
//! first gives the cause. This holds for sub-groups and pipelines too: a rank that only passes a
//! delay on has waited for it itself.

use rustc_hash::FxHashMap;

use super::{Collectives, Launch, Participant, Who, median};

/// With fewer collectives than this on a rank, a late start cannot be told from a late rank.
const MIN_COLLECTIVES: usize = 4;

/// A straggler costs the others this share of their time. Healthy hosts differ by more than healthy
/// devices do.
const MIN_SHARE_OF_KERNELS: f64 = 0.05;
const MIN_SHARE_OF_THE_HOST: f64 = 0.1;

/// A smaller share is enough if the host starves its device this many times as long as the others'.
const CLEAR_RATIO: f64 = 3.0;
const MIN_SHARE_IF_CLEAR: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The rank's device is idle, with nothing launched, while the others wait.
    Host,
    /// Its device has more to do, or is slower.
    Kernels,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Kernels => "kernels",
        }
    }
}

pub enum Judgement {
    /// Too few collectives were matched to tell.
    Unknown,
    Even,
    Late(Lateness),
}

pub struct Lateness {
    pub who: Who,
    pub cause: Cause,
    /// How much longer the median of the other ranks was held up in collectives, in all.
    pub late_ns: u64,
    /// The time, and the number of this rank's collectives, over which that was measured.
    pub span_ns: u64,
    pub collectives: usize,
    /// How much more its device worked, and how much longer it had nothing launched.
    pub working_ns: u64,
    pub starved_ns: u64,
    /// The other ranks that are at least half as late.
    pub others_late: Vec<Who>,
}

impl Lateness {
    /// Returns the share of the other ranks' time that the wait takes.
    pub fn share(&self) -> f64 {
        (self.late_ns as f64 / self.span_ns.max(1) as f64).min(1.0)
    }
}

/// A rank's time over some of its collectives.
#[derive(Clone, Copy, Default)]
struct Account {
    exposed: f64,
    working: f64,
    starved: f64,
    span: f64,
}

struct Rank<'a> {
    participant: &'a Participant,
    collectives: usize,
    /// All of the matched part of the run, with start-up's delays cut down to those that recur.
    whole: Account,
    /// The last three quarters of it, and the same without the longest delay.
    steady: Account,
    recurring: Account,
}

/// One figure of a launch.
type Figure = fn(&Launch) -> u64;
const FIGURES: [Figure; 3] = [
    |launch| launch.exposed_ns,
    |launch| launch.before.working_ns,
    |launch| launch.before.starved_ns,
];

impl Participant {
    /// Returns the timed launches of the matched part of the run by their ends, unless they are too few.
    pub(super) fn judged_launches(&self) -> Option<Vec<&Launch>> {
        let mut launches = Vec::from_iter(self.launches.iter().filter(|own| own.is_timed()));
        launches.sort_by_key(|launch| launch.end_ns());
        // Sends and receives with unknown peers may all be unmatched, and still hold the waiting.
        let is_judged = |own: &&Launch| own.matched.is_some() || super::is_point_to_point(own.kind);
        launches.truncate(launches.iter().rposition(is_judged)? + 1);
        launches.drain(..launches.iter().position(is_judged)?);
        (launches.len() >= MIN_COLLECTIVES).then_some(launches)
    }
}

/// Sets the first quarter of some launches apart as start-up.
pub(super) fn split<T>(launches: &[T]) -> (&[T], &[T]) {
    launches.split_at(launches.len() / 4)
}

impl<'a> Rank<'a> {
    fn of(participant: &'a Participant) -> Option<Self> {
        let launches = participant.judged_launches()?;
        let (start_up, steady) = split(&launches);
        let end_ns = steady.last()?.end_ns();
        let span = (end_ns - start_up.last()?.end_ns()) as f64;
        // Each of these is the steady sum, the longest, and the sum over start-up.
        let [exposed, working, starved] = FIGURES.map(|figure| {
            let longest = steady.iter().map(|&own| figure(own)).max().unwrap_or(0);
            let sum = |part: &[&Launch]| {
                part.iter()
                    .map(|&own| figure(own).min(longest) as f64)
                    .sum()
            };
            [sum(steady), longest as f64, sum(start_up)]
        });
        let account = |pick: fn([f64; 3]) -> f64, span| Account {
            exposed: pick(exposed),
            working: pick(working),
            starved: pick(starved),
            span,
        };
        let whole_span = span + exposed[2] + working[2] + starved[2];
        let recurring_span = span - exposed[1].max(working[1]).max(starved[1]);
        Some(Self {
            participant,
            collectives: launches.len(),
            whole: account(|[steady, _, start_up]| steady + start_up, whole_span),
            steady: account(|[steady, ..]| steady, span),
            recurring: account(|[steady, longest, _]| steady - longest, recurring_span),
        })
    }
}

impl Account {
    /// Returns the median of each figure.
    fn typical(accounts: impl Iterator<Item = Self> + Clone) -> Self {
        let typical = |figure: fn(Self) -> f64| {
            let mut values = Vec::from_iter(accounts.clone().map(|own| figure(own) as i64));
            median(&mut values) as f64
        };
        Self {
            exposed: typical(|own| own.exposed),
            working: typical(|own| own.working),
            starved: typical(|own| own.starved),
            span: typical(|own| own.span),
        }
    }

    /// Returns how late this rank is against another, and why.
    fn lateness(self, others: Self) -> (f64, Cause) {
        let (working, starved) = (self.working - others.working, self.starved - others.starved);
        let cause = if working > starved {
            Cause::Kernels
        } else {
            Cause::Host
        };
        // A host that is equally slow everywhere starves a slower device less.
        let explained = working.max(0.0) + starved.max(0.0);
        ((others.exposed - self.exposed).min(explained), cause)
    }

    fn stands_out(self, others: Self) -> bool {
        let (late, cause) = self.lateness(others);
        let share = match cause {
            Cause::Host if self.starved >= CLEAR_RATIO * others.starved => MIN_SHARE_IF_CLEAR,
            Cause::Host => MIN_SHARE_OF_THE_HOST,
            Cause::Kernels => MIN_SHARE_OF_KERNELS,
        };
        late > 0.0 && late >= share * others.span
    }
}

impl Collectives {
    pub fn judge(&self) -> Judgement {
        let ranks = Vec::from_iter(self.participants.iter().filter_map(Rank::of));
        if ranks.len() < 2 {
            return Judgement::Unknown;
        }
        // A rank that has far less of the run, as after a crash, is compared with no other.
        let usual = Account::typical(ranks.iter().map(|rank| rank.steady));
        let is_comparable = |rank: &&Rank| (0.5..=2.0).contains(&(rank.steady.span / usual.span));
        let ranks = Vec::from_iter(ranks.iter().filter(is_comparable));
        // Against the rank that waits most, the latest is found even if half of the ranks are late.
        let by = |figure: &dyn Fn(&Rank) -> f64| {
            (0..ranks.len()).max_by(|&a, &b| {
                figure(ranks[a])
                    .total_cmp(&figure(ranks[b]))
                    .then(b.cmp(&a))
            })
        };
        let Some(earliest) = by(&|rank| rank.steady.exposed).filter(|_| ranks.len() > 1) else {
            return Judgement::Unknown;
        };
        let behind = |rank: &Rank| rank.steady.lateness(ranks[earliest].steady).0;
        let latest = by(&behind).unwrap_or(earliest);
        let late = ranks[latest];
        let others = |pick: fn(&Rank) -> Account| {
            let others = ranks.iter().enumerate().filter(|&(at, _)| at != latest);
            Account::typical(others.map(move |(_, rank)| pick(rank)))
        };
        let steady = others(|rank| rank.steady);
        if !late.steady.stands_out(steady)
            || !late.recurring.stands_out(others(|rank| rank.recurring))
            || self.may_be_late_by_chance(late.participant)
        {
            return Judgement::Even;
        }
        let (whole, (steady_ns, cause)) = (others(|rank| rank.whole), late.steady.lateness(steady));
        let also_late = ranks
            .iter()
            .filter(|rank| rank.steady.lateness(steady).0 >= steady_ns / 2.0)
            .map(|rank| &rank.participant.who)
            .filter(|who| **who != late.participant.who);
        Judgement::Late(Lateness {
            who: late.participant.who.clone(),
            cause,
            late_ns: (whole.exposed - late.whole.exposed).max(steady_ns) as u64,
            span_ns: whole.span as u64,
            collectives: late.collectives,
            working_ns: (late.whole.working - whole.working) as u64,
            starved_ns: (late.whole.starved - whole.starved) as u64,
            others_late: also_late.cloned().collect(),
        })
    }

    /// Where every rank's delays vary at random, some rank waits least. So one that often waits too
    /// must wait less than its peers by more standard errors than chance gives any of so many ranks.
    fn may_be_late_by_chance(&self, late: &Participant) -> bool {
        let launches = late.judged_launches().unwrap_or_default();
        let steady = split(&launches).1.iter();
        let steady = steady.filter(|own| super::needs_all_at_once(own.kind));
        // Each of its collectives has its own wait, and the sum and the number of all ranks' waits.
        let waits = steady.filter_map(|own| Some((own.matched?.id, (own.exposed_wait_ns(), 0, 0))));
        let mut waits: FxHashMap<u32, (u64, u64, u64)> = waits.collect();
        for launch in self.participants.iter().flat_map(|own| &own.launches) {
            if let Some((_, sum, ranks)) = launch.matched.and_then(|own| waits.get_mut(&own.id)) {
                (*sum, *ranks) = (sum.saturating_add(launch.exposed_wait_ns()), *ranks + 1);
            }
        }
        let (mut own_ns, mut less_ns, mut squares) = (0.0, 0.0, 0.0);
        for (own, sum, ranks) in waits.into_values() {
            let less = (sum - own) as f64 / (ranks - 1).max(1) as f64 - own as f64;
            (own_ns, less_ns, squares) =
                (own_ns + own as f64, less_ns + less, squares + less * less);
        }
        let greatest_by_chance = (2.0 * (self.participants.len() as f64).ln()).sqrt() + 1.0;
        2.0 * own_ns > less_ns && (0.0..greatest_by_chance * squares.sqrt()).contains(&less_ns)
    }
}
