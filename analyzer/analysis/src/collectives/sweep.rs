//! Walks through one device's commands in time, and measures what ran beside each collective.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rustc_hash::FxHashMap;

use super::{Activity, Launch, RankTimes};

pub(super) enum Work {
    Compute,
    Transfer,
    Collective(Box<Launch>),
}

/// A timed command.
pub(super) struct Interval {
    pub launch_ns: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    pub work: Work,
}

#[derive(Default)]
pub(super) struct Sweep {
    /// The last launches that have ended, and whether there were others before them.
    pub launches: VecDeque<Launch>,
    pub is_cut: bool,
    pub times: RankTimes,
    most: usize,
    /// All before this time is accounted for.
    now_ns: Option<u64>,
    compute_until_ns: u64,
    transfers_until_ns: u64,
    /// All compute so far.
    compute_ns: u64,
    /// What has happened since the last collective ended.
    activity: Activity,
    /// The end of each running collective, with its key in `running`.
    ends: BinaryHeap<Reverse<(u64, u64)>>,
    /// Each running collective, with `compute_ns` at its start.
    running: FxHashMap<u64, (Box<Launch>, u64)>,
    next_key: u64,
}

impl Sweep {
    pub(super) fn keeping(most: usize) -> Self {
        Self {
            most,
            ..Self::default()
        }
    }

    /// Takes commands in the order of their starts.
    pub(super) fn add(&mut self, interval: Interval) {
        self.advance(interval.start_ns, interval.launch_ns);
        let end_ns = interval.end_ns;
        match interval.work {
            Work::Compute => self.compute_until_ns = self.compute_until_ns.max(end_ns),
            Work::Transfer => self.transfers_until_ns = self.transfers_until_ns.max(end_ns),
            Work::Collective(launch) => {
                self.next_key += 1;
                self.ends.push(Reverse((end_ns, self.next_key)));
                self.running
                    .insert(self.next_key, (launch, self.compute_ns));
            }
        }
    }

    pub(super) fn finish(&mut self) {
        let last = self.ends.iter().map(|end| end.0.0).max();
        self.advance(last.unwrap_or(0), 0);
    }

    pub(super) fn keep(&mut self, launch: Launch) {
        if self.launches.len() == self.most {
            self.launches.pop_front();
            self.is_cut = true;
        }
        self.launches.push_back(launch);
    }

    /// Accounts for the time up to `until_ns`, when a command starts that was launched at
    /// `launch_ns`.
    fn advance(&mut self, until_ns: u64, launch_ns: u64) {
        let mut now_ns = self.now_ns.unwrap_or(until_ns);
        while let Some(&Reverse((end_ns, key))) = self.ends.peek() {
            let next_ns = end_ns.min(until_ns).max(now_ns);
            let computed_ns = self.compute(now_ns, next_ns) - now_ns;
            let exposed_ns = next_ns - now_ns - computed_ns;
            self.times.hidden_ns += computed_ns;
            self.times.exposed_ns += exposed_ns;
            if let Some((launch, _)) = self.running.get_mut(&key) {
                launch.exposed_ns += exposed_ns;
            }
            now_ns = next_ns;
            if end_ns > until_ns {
                break;
            }
            self.ends.pop();
            if let Some((mut launch, compute_at_start_ns)) = self.running.remove(&key) {
                launch.hidden_ns = self.compute_ns - compute_at_start_ns;
                launch.before = std::mem::take(&mut self.activity);
                self.keep(*launch);
            }
        }
        if now_ns < until_ns {
            let computed_until_ns = self.compute(now_ns, until_ns);
            let busy_until_ns = self.transfers_until_ns.clamp(computed_until_ns, until_ns);
            self.activity.working_ns += busy_until_ns - computed_until_ns;
            self.activity.starved_ns += launch_ns.clamp(busy_until_ns, until_ns) - busy_until_ns;
        }
        self.now_ns = Some(now_ns.max(until_ns));
    }

    /// Counts the compute between two times, and returns when it stops.
    fn compute(&mut self, from_ns: u64, until_ns: u64) -> u64 {
        let stop_ns = self.compute_until_ns.clamp(from_ns, until_ns);
        self.compute_ns += stop_ns - from_ns;
        self.activity.working_ns += stop_ns - from_ns;
        stop_ns
    }
}
