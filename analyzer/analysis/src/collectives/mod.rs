//! Collectives: matched across ranks, so that their true time stands apart from waiting.
//!
//! A collective's kernel starts when its rank arrives, and ends when all have arrived and the data
//! has moved. So the shortest kernel of the ranks is the collective's *true time*, and the rest of
//! each other one is *waiting*. Only durations are compared, so the ranks need no common clock.
//!
//! `read` takes each process's collective kernels from a trace, with `sweep` to measure what ran
//! beside them, and `calls` adds what the program asked for. `groups` finds which sequences of
//! kernels belong together, `align` lines two of them up, and `lateness` finds who is waited for.
//! If that is nobody in particular, `uneven` measures the waits.

mod align;
mod calls;
mod groups;
mod lateness;
mod read;
mod sweep;
mod totals;
mod uneven;
mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use gprec_format::tables::{CollectiveKind, Communicator};
use gprec_format::{DeviceId, Outcome, QueueId};

use crate::base::{Name, Window, is_point_to_point};
use crate::input::{Input, Inputs};

pub(crate) use groups::{Group, Member};
pub use lateness::{Cause, Judgement, Lateness};
pub use totals::{CollectiveRow, RankTimes};
pub use uneven::Uneven;
pub use waits::Waits;

/// The report matches this many kernels of all ranks together, and each rank's last ones.
const REPORT_LAUNCHES: usize = 400_000;
const MIN_LAUNCHES_OF_A_RANK: usize = 128;

/// The collectives of one job.
#[derive(Default)]
pub struct Collectives {
    pub participants: Vec<Participant>,
    pub(crate) groups: Vec<Group>,
}

/// A process, as the user knows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Who {
    pub rank: Option<u32>,
    pub pid: Option<u32>,
    pub host: Option<String>,
}

/// One process on one device.
pub struct Participant {
    pub who: Who,
    /// Its collective kernels in the order of their launches, on the common time base.
    pub launches: Vec<Launch>,
    /// Whether earlier launches were left out to bound the memory.
    pub is_cut: bool,
    /// Whether the launches begin with the first that the process made.
    is_from_the_start: bool,
    /// These cover the launches that were left out too.
    pub times: RankTimes,
    communicators: Arc<BTreeMap<u64, Communicator>>,
    device: DeviceId,
    world_size: Option<u32>,
    /// Processes without a rank are peers only within one trace, which this then names.
    scope: Option<String>,
}

/// What many launches have in common.
pub struct Kernel {
    pub name: Arc<Name>,
    pub kind: CollectiveKind,
    pub queue: QueueId,
    in_graph: bool,
}

/// One collective kernel on one rank.
pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub kind: CollectiveKind,
    /// One rank's share, if the operation has shares. See [`Participant::bytes`].
    share_bytes: Option<u64>,
    pub communicator: Option<u64>,
    /// The other end of all of its sends and receives, or the root.
    pub peer: Option<u32>,
    sequence: Option<u64>,
    pub tid: u32,
    pub correlation: u64,
    pub outcome: Outcome,
    pub launch_ns: u64,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// The part of the duration in which the device also computed.
    pub hidden_ns: u64,
    /// The part in which it did not. Collectives that overlap share that time.
    exposed_ns: u64,
    /// What else the device did since the end of the collective before.
    before: Activity,
    /// Which collective of the job this is, if it was matched.
    pub matched: Option<Match>,
}

#[derive(Clone, Copy)]
pub struct Match {
    /// The same on every rank that took part.
    pub id: u32,
    pub true_ns: u64,
}

/// How a device spent the time in which no collective was exposed.
#[derive(Clone, Copy, Default)]
struct Activity {
    /// It ran kernels or transfers.
    working_ns: u64,
    /// It was idle, and its next command had not been launched.
    starved_ns: u64,
}

impl Collectives {
    /// Reads every collective of the window.
    pub fn all(inputs: &Inputs, window: Window) -> Result<Self> {
        Self::gather(inputs, window, usize::MAX, |_| true)
    }

    /// Reads the traces that are chosen in bounded memory, given the number of their processes.
    pub(crate) fn bounded(
        inputs: &Inputs,
        window: Window,
        processes: usize,
        is_chosen: impl Fn(&Input) -> bool + Sync,
    ) -> Result<Self> {
        let most = (REPORT_LAUNCHES / processes.max(1)).max(MIN_LAUNCHES_OF_A_RANK);
        Self::gather(inputs, window, most, is_chosen)
    }

    fn gather(
        inputs: &Inputs,
        window: Window,
        most: usize,
        is_chosen: impl Fn(&Input) -> bool + Sync,
    ) -> Result<Self> {
        let mut participants = Vec::new();
        let names = crate::base::Names::default();
        inputs.analyze(
            |input| match is_chosen(input) {
                true => read::participants(input, window, most, &names),
                false => Vec::new(),
            },
            |own| participants.extend(own),
        )?;
        // Several captures of one process are one participant.
        let key = |own: &Participant| (own.scope.clone(), own.who.clone(), own.device);
        participants.sort_by_cached_key(key);
        participants.dedup_by(|later, first| {
            let is_same = key(later) == key(first);
            if is_same {
                first.launches.append(&mut later.launches);
                first.is_cut |= later.is_cut;
                first.times.add(later.times);
                Arc::make_mut(&mut first.communicators).extend((*later.communicators).clone());
            }
            is_same
        });
        for participant in &mut participants {
            (participant.launches).sort_by_key(|launch| (launch.launch_ns, launch.start_ns));
        }
        count_members(&mut participants);
        let groups = groups::find(&participants);
        let mut next_id = 0;
        for group in &groups {
            group.match_launches(&mut participants, &mut next_id);
        }
        Ok(Self {
            participants,
            groups,
        })
    }

    /// Returns how many ranks were read and how many the job has, if some were not read.
    pub(crate) fn some_ranks_of(&self) -> Option<(u32, u32)> {
        let participants = self.participants.iter();
        let read = BTreeSet::from_iter(participants.clone().filter_map(|own| own.who.rank));
        let all = participants.filter_map(|own| own.world_size).max()?;
        Some((read.len() as u32, all)).filter(|&(read, all)| (1..all).contains(&read))
    }
}

/// Gives a communicator whose size no trace states the number of those that use it, if the traces
/// have every rank of the job.
fn count_members(participants: &mut [Participant]) {
    let ranks = BTreeSet::from_iter(participants.iter().filter_map(|own| own.who.rank));
    if participants
        .iter()
        .any(|own| own.world_size != Some(ranks.len() as u32))
    {
        return;
    }
    let used = Vec::from_iter(participants.iter().map(|own| {
        let launched = own.launches.iter().filter_map(|launch| launch.communicator);
        BTreeSet::from_iter(launched.chain(own.communicators.keys().copied()))
    }));
    let mut users = BTreeMap::<u64, u32>::new();
    (used.iter().flatten()).for_each(|&id| *users.entry(id).or_default() += 1);
    for (participant, used) in participants.iter_mut().zip(used) {
        for communicator in used {
            let known = Arc::make_mut(&mut participant.communicators).entry(communicator);
            let known = known.or_insert(Communicator {
                communicator,
                size: None,
                member: None,
                name: None,
            });
            known.size = known
                .size
                .or(Some(users[&communicator]).filter(|&size| size > 1));
        }
    }
}

impl Who {
    pub(crate) fn of(input: &Input, process: gprec_format::ProcessId) -> Self {
        Self {
            rank: input.directory.rank(process),
            pid: input.directory.pid(process),
            host: input.directory.host().map(String::from),
        }
    }
}

impl Participant {
    pub fn communicator(&self, launch: &Launch) -> Option<&Communicator> {
        self.communicators.get(&launch.communicator?)
    }

    pub(crate) fn membership(&self, communicator: u64) -> Option<&Communicator> {
        self.communicators.get(&communicator)
    }

    /// Returns the number of ranks in a launch's communicator.
    pub fn size(&self, launch: &Launch) -> Option<u32> {
        self.communicator(launch)?.size
    }

    /// Returns the size of the whole message, as nccl-tests counts it.
    pub fn bytes(&self, launch: &Launch) -> Option<u64> {
        match launch.kind.has_shares() {
            true => launch.share_bytes?.checked_mul(self.size(launch)?.into()),
            false => launch.share_bytes,
        }
    }

    /// Returns the bytes that cross the slowest link, which over the true time is bus bandwidth.
    pub fn bus_bytes(&self, launch: &Launch) -> Option<f64> {
        let of_the_others = || {
            let size = f64::from(self.size(launch).filter(|&size| size > 0)?);
            Some((size - 1.0) / size)
        };
        let factor = match launch.kind {
            CollectiveKind::Barrier | CollectiveKind::Other => return None,
            CollectiveKind::AllReduce => 2.0 * of_the_others()?,
            kind if kind.has_shares() => of_the_others()?,
            _ => 1.0,
        };
        Some(self.bytes(launch)? as f64 * factor)
    }
}

impl Launch {
    pub fn is_timed(&self) -> bool {
        self.outcome == Outcome::Timed
    }

    pub fn is_watched(&self) -> bool {
        self.outcome == Outcome::Watched
    }

    /// Whether all that it moves goes to or comes from one known peer.
    pub(crate) fn is_between_two(&self) -> bool {
        is_point_to_point(self.kind) && self.peer.is_some()
    }

    pub fn end_ns(&self) -> u64 {
        self.start_ns + self.duration_ns
    }

    pub fn true_ns(&self) -> Option<u64> {
        Some(self.matched?.true_ns)
    }

    pub fn waiting_ns(&self) -> Option<u64> {
        Some(self.duration_ns - self.true_ns()?)
    }

    /// Returns the part of the waiting that certainly held the device up.
    fn exposed_wait_ns(&self) -> u64 {
        (self.true_ns()).map_or(0, |true_ns| self.exposed_ns.saturating_sub(true_ns))
    }
}

/// Whether no rank can finish before every rank has begun. A root or a sender can, if a buffer
/// takes its message.
fn needs_all_at_once(kind: CollectiveKind) -> bool {
    use CollectiveKind::{AllGather, AllReduce, AllToAll, Barrier, ReduceScatter};
    matches!(
        kind,
        AllReduce | AllGather | ReduceScatter | AllToAll | Barrier
    )
}

/// Returns the middle value, or the mean of the two in the middle. `values` must not be empty.
fn median(values: &mut [i64]) -> i64 {
    values.sort_unstable();
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
