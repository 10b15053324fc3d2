//! The collectives summed by rank, and by operation and communicator.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gprec_format::tables::CollectiveKind;

use super::Collectives;

/// The time in which some collective ran on a rank's device, in two parts.
#[derive(Clone, Copy, Default)]
pub struct RankTimes {
    /// The device also computed.
    pub hidden_ns: u64,
    pub exposed_ns: u64,
}

impl RankTimes {
    pub(crate) fn add(&mut self, other: Self) {
        self.hidden_ns = self.hidden_ns.saturating_add(other.hidden_ns);
        self.exposed_ns = self.exposed_ns.saturating_add(other.exposed_ns);
    }
}

/// The timed or watched launches of one operation on one communicator. Sums are over all of its ranks.
pub struct CollectiveRow {
    pub kind: CollectiveKind,
    pub communicator: Option<u64>,
    pub group: Option<Arc<str>>,
    /// The communicator's size, and how many ranks the traces have of it.
    pub size: Option<u32>,
    pub ranks: usize,
    pub launches: u64,
    /// These are of the launches that were timed, and `None` if none was.
    pub total_ns: Option<u128>,
    pub hidden_ns: Option<u128>,
    /// These are of the launches that were matched, and `None` if none was.
    pub matched: u64,
    pub true_ns: Option<u128>,
    pub waiting_ns: Option<u128>,
    /// The mean message of the launches whose size is known.
    pub mean_bytes: Option<u128>,
    pub bus_bytes_per_second: Option<f64>,
}

#[derive(Default)]
struct Sums {
    group: Option<Arc<str>>,
    size: Option<u32>,
    ranks: BTreeSet<usize>,
    launches: u64,
    has_times: bool,
    total_ns: u128,
    hidden_ns: u128,
    matched: u64,
    true_ns: u128,
    waiting_ns: u128,
    sized: u128,
    bytes: u128,
    bus_bytes: f64,
    bus_ns: u128,
}

impl Collectives {
    /// Returns the rows with the most time first.
    pub fn rows(&self) -> Vec<CollectiveRow> {
        let mut rows = BTreeMap::<_, Sums>::new();
        for (index, participant) in self.participants.iter().enumerate() {
            let launches = participant.launches.iter();
            for launch in launches.filter(|own| own.is_timed() || own.is_watched()) {
                let sums = rows.entry((launch.kind, launch.communicator)).or_default();
                if let Some(known) = participant
                    .communicator(launch)
                    .filter(|_| sums.size.is_none())
                {
                    (sums.group, sums.size) = (known.name.clone(), known.size);
                }
                sums.ranks.insert(index);
                sums.launches += 1;
                sums.has_times |= launch.is_timed();
                sums.total_ns += u128::from(launch.duration_ns);
                sums.hidden_ns += u128::from(launch.hidden_ns);
                if let Some(bytes) = participant.bytes(launch) {
                    sums.sized += 1;
                    sums.bytes += u128::from(bytes);
                }
                let Some(true_ns) = launch.true_ns() else {
                    continue;
                };
                sums.matched += 1;
                sums.true_ns += u128::from(true_ns);
                sums.waiting_ns += u128::from(launch.duration_ns - true_ns);
                if let Some(bytes) = participant.bus_bytes(launch) {
                    sums.bus_bytes += bytes;
                    sums.bus_ns += u128::from(true_ns);
                }
            }
        }
        let rows = rows
            .into_iter()
            .map(|((kind, communicator), sums)| CollectiveRow {
                kind,
                communicator,
                group: sums.group,
                size: sums.size,
                ranks: sums.ranks.len(),
                launches: sums.launches,
                total_ns: sums.has_times.then_some(sums.total_ns),
                hidden_ns: sums.has_times.then_some(sums.hidden_ns),
                matched: sums.matched,
                true_ns: (sums.matched > 0).then_some(sums.true_ns),
                waiting_ns: (sums.matched > 0).then_some(sums.waiting_ns),
                mean_bytes: sums.bytes.checked_div(sums.sized),
                bus_bytes_per_second: (sums.bus_ns > 0)
                    .then(|| sums.bus_bytes * 1e9 / sums.bus_ns as f64),
            });
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|row| Reverse((row.total_ns, row.launches)));
        rows
    }
}
