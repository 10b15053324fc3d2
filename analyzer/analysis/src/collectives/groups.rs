//! Finds which ranks' launches belong together, and matches them one by one.
//!
//! A *channel* is one rank's launches on one communicator. Where the trace names the communicator,
//! the channels of that name are a group. Elsewhere a channel is the launches of one kind on one
//! queue, and it joins the channels whose kernels end together with its own, which finds sub-groups
//! too. Each channel is compared with a bounded number of others.

use std::collections::BTreeMap;

use gprec_format::QueueId;
use gprec_format::tables::CollectiveKind;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::align::{Fit, MIN_JITTER_NS, Sequence, align, are_alike, can_overlap, offset_ns};
use super::{Launch, Match, Participant, is_point_to_point, median, needs_all_at_once};

/// The distances at which ranks look for their peers. Layouts of parallelism are products of small
/// numbers.
const STRIDES: [usize; 20] = [
    1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512,
];

/// The longest channels of a rank, up to this many of a kind, look for peers.
const MAX_CHANNELS: usize = 8;

/// A peer's jitter is within this factor of that of the best peer. Ranks of other sub-groups run in
/// step too, but less exactly.
const JITTER_FACTOR: u64 = 8;

/// The offset between two clocks is estimated anew for so many launches, so that they may drift.
const BLOCK: usize = 32;

/// The channels of the ranks that take part in the same collectives.
pub(crate) struct Group {
    pub members: Vec<Member>,
    /// Whether the trace says that they belong together.
    pub is_named: bool,
    /// Whether each member's shift is known, and not merely assumed.
    pub is_lined_up: bool,
}

pub(crate) struct Member {
    pub participant: usize,
    /// The places of the channel's launches among the participant's.
    pub places: Vec<u32>,
    /// The group's collective `i` is the channel's launch `i + shift`.
    pub shift: isize,
}

/// Only channels with the same key can be peers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Communicator(u64),
    /// Sends and receives between two members of a communicator.
    Pair(u64, u32, u32),
    /// A kernel's kind, and its communicator if only its peers are unknown.
    Unknown(CollectiveKind, Option<u64>),
}

impl Key {
    /// Returns the key, and the queue if that is what tells a rank's channels apart.
    fn of(participant: &Participant, launch: &Launch, is_watched: bool) -> (Self, Option<QueueId>) {
        let member = participant.communicator(launch).and_then(|own| own.member);
        let kernel = &launch.kernel;
        match (launch.communicator, member.zip(launch.peer)) {
            (Some(id), _) if !is_point_to_point(launch.kind) => (Self::Communicator(id), None),
            (Some(id), Some((own, peer))) => (Self::Pair(id, own.min(peer), own.max(peer)), None),
            (Some(id), None) => (Self::Unknown(kernel.kind, Some(id)), None),
            // A graph's kernels run on whichever queues the driver picks.
            (None, _) => {
                let queue = (!kernel.in_graph && !is_watched).then_some(kernel.queue);
                (Self::Unknown(kernel.kind, None), queue)
            }
        }
    }
}

pub(super) fn find(participants: &[Participant]) -> Vec<Group> {
    let mut channels = BTreeMap::<_, Vec<Member>>::new();
    // Peers are inferred from the ends of their kernels. Without those, a kind has one group.
    let has_no_times = |own: &Participant| own.launches.iter().all(Launch::is_watched);
    let is_watched = participants.iter().all(has_no_times);
    for (index, participant) in participants.iter().enumerate() {
        let mut own = BTreeMap::<_, Vec<u32>>::new();
        for (place, launch) in (0..).zip(&participant.launches) {
            own.entry(Key::of(participant, launch, is_watched))
                .or_default()
                .push(place);
        }
        for ((key, _), places) in own {
            let alike = channels.entry((&participant.scope, key)).or_default();
            alike.push(Member {
                participant: index,
                places,
                shift: 0,
            });
        }
    }
    let groups = channels
        .into_par_iter()
        .flat_map_iter(|((_, key), members)| match key {
            Key::Unknown(..) if is_watched => vec![Group {
                is_named: false,
                ..line_up(members, participants)
            }],
            Key::Unknown(..) => infer(members, participants),
            _ => vec![line_up(members, participants)],
        });
    groups.collect()
}

/// Aligns channels that are known to belong together.
fn line_up(mut members: Vec<Member>, participants: &[Participant]) -> Group {
    members.sort_by_key(|member| std::cmp::Reverse(member.places.len()));
    let mut guessed = 0;
    if let Some((longest, others)) = members.split_first_mut() {
        let longest = longest.sequence(participants);
        let is_guessed = |member: &mut Member| {
            let own = member.sequence(participants);
            let have_one_start = longest.is_from_the_start && own.is_from_the_start;
            let fit = align(longest, own, true);
            member.shift = fit.map_or(0, |fit| fit.shift);
            usize::from(fit.is_none() && !have_one_start)
        };
        guessed = others.par_iter_mut().map(is_guessed).sum();
    }
    Group {
        members,
        is_lined_up: guessed == 0,
        is_named: true,
    }
}

/// Returns the pairs of channels that can be peers, the best first. `channels` are in the order of
/// their participants.
fn possible_peers(channels: &[Member], participants: &[Participant]) -> Vec<(usize, usize, Fit)> {
    let indices = Vec::from_iter(0..channels.len());
    let ranks = indices.chunk_by(|&a, &b| channels[a].participant == channels[b].participant);
    let ranks = Vec::from_iter(ranks.map(|own| {
        let mut own = own.to_vec();
        own.sort_by_key(|&at| std::cmp::Reverse(channels[at].places.len()));
        own.truncate(MAX_CHANNELS);
        own
    }));
    let pairs = (0..ranks.len()).into_par_iter().flat_map_iter(|rank| {
        let mut found = Vec::new();
        for stride in STRIDES.into_iter().take_while(|&stride| stride <= rank) {
            for (&one, &other) in (ranks[rank - stride].iter())
                .flat_map(|one| ranks[rank].iter().map(move |other| (one, other)))
            {
                let [first, second] = [one, other].map(|at| channels[at].sequence(participants));
                // Peers launch about as many collectives, even if their captures differ.
                if first.len().max(second.len()) > 4 * first.len().min(second.len()) {
                    continue;
                }
                let searches = stride == 1 || ranks.len() <= 16;
                let fit = align(first, second, searches).filter(|fit| fit.is_possible);
                found.extend(fit.map(|fit| (one, other, fit)));
            }
        }
        found
    });
    let mut pairs: Vec<_> = pairs.collect();
    // The ranks of one host have one clock, if it shows them running together with any peer.
    let simultaneous = pairs.iter().filter(|pair| pair.2.is_simultaneous);
    let simultaneous = FxHashSet::from_iter(simultaneous.flat_map(|pair| [pair.0, pair.1]));
    let host = |at: usize| participants[channels[at].participant].who.host.as_ref();
    pairs.retain(|&(one, other, fit)| {
        let have_one_clock = host(one).is_some()
            && host(one) == host(other)
            && [one, other].iter().all(|at| simultaneous.contains(at));
        fit.is_simultaneous || !have_one_clock
    });
    let difference = |one: usize, other: usize| {
        (channels[one].places.len()).abs_diff(channels[other].places.len())
    };
    pairs.sort_by_key(|&(one, other, fit)| {
        (fit.jitter_ns.max(MIN_JITTER_NS), difference(one, other))
    });
    pairs
}

/// Joins channels into groups, the best peers first, so that no group has a rank twice.
fn infer(mut channels: Vec<Member>, participants: &[Participant]) -> Vec<Group> {
    let pairs = possible_peers(&channels, participants);
    let mut best_ns = vec![None; channels.len()];
    // Each channel's group, and each group's channels and participants.
    let mut group_of = Vec::from_iter(0..channels.len());
    let groups = (channels.iter().enumerate())
        .map(|(at, channel)| (vec![at], FxHashSet::from_iter([channel.participant])));
    let mut groups = Vec::from_iter(groups);
    for (one, other, fit) in pairs {
        let jitter_ns = fit.jitter_ns.max(MIN_JITTER_NS);
        let best_ns = [one, other].map(|at| *best_ns[at].get_or_insert(jitter_ns));
        let (mut kept, mut moved) = (group_of[one], group_of[other]);
        if jitter_ns / JITTER_FACTOR > best_ns[0].max(best_ns[1])
            || kept == moved
            || !groups[kept].1.is_disjoint(&groups[moved].1)
        {
            continue;
        }
        let mut change = channels[one].shift + fit.shift - channels[other].shift;
        if groups[kept].0.len() < groups[moved].0.len() {
            (kept, moved, change) = (moved, kept, -change);
        }
        let (members, ranks) = std::mem::take(&mut groups[moved]);
        for &at in &members {
            group_of[at] = kept;
            channels[at].shift += change;
        }
        groups[kept].0.extend(members);
        groups[kept].1.extend(ranks);
    }
    let mut members = BTreeMap::<usize, Vec<Member>>::new();
    for (channel, group) in channels.into_iter().zip(group_of) {
        members.entry(group).or_default().push(channel);
    }
    let group = |members| Group {
        members,
        is_named: false,
        is_lined_up: true,
    };
    members.into_values().map(group).collect()
}

impl Member {
    fn sequence<'a>(&'a self, participants: &'a [Participant]) -> Sequence<'a> {
        Sequence {
            launches: &participants[self.participant].launches,
            places: &self.places,
            is_from_the_start: participants[self.participant].is_from_the_start,
        }
    }

    /// Returns this rank's launch of the group's collective with this number.
    pub(crate) fn launch<'a>(
        &'a self,
        number: isize,
        participants: &'a [Participant],
    ) -> Option<&'a Launch> {
        self.sequence(participants).get(number + self.shift)
    }
}

impl Group {
    /// Returns the number of the first collective that some member has not launched.
    pub(crate) fn first_lacking(&self) -> isize {
        let ends = (self.members.iter()).map(|own| own.places.len() as isize - own.shift);
        ends.min().unwrap_or(0)
    }

    /// Gives each launch its true time, if nine in ten of the members have a launch that fits it.
    /// With fewer, the rank that came last may well be among the rest.
    pub(super) fn match_launches(&self, participants: &mut [Participant], next_id: &mut u32) {
        let needed = (self.members.len() * 9).div_ceil(10).max(2);
        let longest = self.members.iter().max_by_key(|member| member.places.len());
        let Some(longest) = longest.filter(|_| self.members.len() > 1) else {
            return;
        };
        let first = -longest.shift;
        let numbers = first..first + longest.places.len() as isize;
        for from in numbers.clone().step_by(BLOCK) {
            let block = from..numbers.end.min(from + BLOCK as isize);
            let mut present = vec![Vec::new(); block.len()];
            for member in &self.members {
                for number in self.fitting(longest, member, block.clone(), participants) {
                    let place = member.places[(number + member.shift) as usize] as usize;
                    present[(number - from) as usize].push((member.participant, place));
                }
            }
            for launches in present.iter().filter(|launches| launches.len() >= needed) {
                let durations = (launches.iter())
                    .map(|&(participant, at)| participants[participant].launches[at].duration_ns);
                let matched = durations.min().map(|true_ns| Match {
                    id: *next_id,
                    true_ns,
                });
                *next_id = next_id.wrapping_add(1);
                for &(participant, at) in launches {
                    participants[participant].launches[at].matched = matched;
                }
            }
        }
    }

    /// Returns the numbers of the collectives in which two members' launches can belong together.
    fn fitting(
        &self,
        one: &Member,
        other: &Member,
        numbers: std::ops::Range<isize>,
        participants: &[Participant],
    ) -> Vec<isize> {
        let pairs = numbers.filter_map(|number| {
            let timed =
                |member| Member::launch(member, number, participants).filter(|own| own.is_timed());
            Some((number, timed(one)?, timed(other)?))
        });
        let pairs = Vec::from_iter(pairs);
        let mut offsets = Vec::from_iter(pairs.iter().map(|(_, one, other)| offset_ns(one, other)));
        if offsets.is_empty() {
            return Vec::new();
        }
        let ahead_ns = median(&mut offsets);
        let fitting = pairs.into_iter().filter(|(_, one, other)| {
            let is_trusted = self.is_named && !needs_all_at_once(one.kind);
            are_alike(one, other) && (is_trusted || can_overlap(one, other, ahead_ns))
        });
        fitting.map(|(number, ..)| number).collect()
    }
}
