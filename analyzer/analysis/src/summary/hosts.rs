//! Finds the late rank from the hosts' calls alone, for traces that have no device times.
//!
//! Collectives keep ranks in step, so what a late host spends outside its GPU calls, the others
//! spend blocked in theirs. That a host is blocked less does not prove that it is late: it may be
//! logging while its device works. So its device must also have run dry for that long, or else it
//! must hardly ever be blocked, in which case it sets the pace.
//!
//! A slower device holds every host up alike, and does not show here. It does show where ranks meet
//! on the host, as in MPI: there its own host is the one that is blocked longest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use gprec_format::tables::{Communicator, Role, Row};
use gprec_format::{Kind, ProcessId};

use crate::base::Window;
use crate::collectives::{Cause, Collectives, Judgement, Lateness, Who};
use crate::input::{Input, Inputs};
use crate::stacks::{Blame, Moment, StackIndex};

/// The steady part of the run is judged in so many parts. A straggler is late in all but one.
const PARTS: u64 = 4;

/// So many calls of a part are read, for each process of a trace.
const MAX_CALLS: usize = 200_000;

/// With fewer collectives on a rank, or fewer launches in a part, nothing is judged.
const MIN_COLLECTIVES: usize = 8;
const MIN_LAUNCHES: usize = 4;

/// A launch or a copy that takes longer than this has waited for the device.
const BLOCKING_NS: u64 = 100_000;

/// A straggler costs the others this share of their time.
const MIN_SHARE: f64 = 0.1;

/// A host that is blocked for less than this share of its time sets the pace.
const PACING_SHARE: f64 = 0.05;

/// A part keeps so many of its longest gaps between calls, to name their line.
const KEPT_GAPS: usize = 64;

struct HostCall {
    start_ns: u64,
    end_ns: u64,
    tid: u32,
    role: Role,
}

/// What a host did in one part of the run, as shares of that part.
struct Shares {
    blocked: f64,
    /// The least time for which its device had nothing to do.
    starved: f64,
    gaps: Vec<Moment>,
}

struct Host {
    who: Who,
    trace: usize,
    span_ns: u64,
    parts: Vec<Shares>,
}

/// Returns the judgement, and for a late host the line at which it is held up.
pub(super) fn judge(
    inputs: &Inputs,
    window: Window,
    collectives: &Collectives,
) -> Result<(Judgement, Option<Blame>)> {
    let (mut hosts, mut meet_on_devices) = (Vec::new(), collectives.participants.len() > 1);
    let shared = steady_span(collectives);
    if meet_on_devices && shared.is_none() {
        return Ok((Judgement::Unknown, None));
    }
    let is_judged = |who: &Who| match collectives.participants.len() {
        0 | 1 => who.rank.is_some(),
        _ => collectives.participants.iter().any(|own| own.who == *who),
    };
    inputs.analyze(
        |input| {
            let hosts = Host::all_of(input, window, shared, is_judged);
            (hosts, input.has(Kind::of_table(Communicator::TABLE)))
        },
        |(own, has_communicators)| {
            hosts.extend(own);
            meet_on_devices |= has_communicators;
        },
    )?;
    if hosts.len() < 2 {
        return Ok((Judgement::Unknown, None));
    }
    let lateness = Vec::from_iter(
        hosts
            .iter()
            .map(|host| host.lateness(&hosts, meet_on_devices)),
    );
    let share = |at: &usize| (lateness[*at].0 * 1e9) as u64;
    let latest = (0..hosts.len()).max_by_key(share).unwrap_or(0);
    let (host, (recurring, mean)) = (&hosts[latest], lateness[latest]);
    if recurring < MIN_SHARE {
        return Ok((Judgement::Even, None));
    }
    let late_ns = (mean * host.span_ns as f64) as u64;
    let own = (collectives.participants.iter()).filter(|own| own.who == host.who);
    let launches = own.flat_map(|own| &own.launches);
    let in_span = launches.filter(|own| shared.is_some_and(|span| span.contains(own.launch_ns)));
    let also_late =
        (0..hosts.len()).filter(|&at| at != latest && lateness[at].0 >= recurring / 2.0);
    let judgement = Judgement::Late(Lateness {
        who: host.who.clone(),
        cause: [Cause::Kernels, Cause::Host][usize::from(meet_on_devices)],
        late_ns,
        span_ns: host.span_ns,
        collectives: in_span.count(),
        working_ns: 0,
        starved_ns: 0,
        others_late: also_late.map(|at| hosts[at].who.clone()).collect(),
    });
    let input = inputs.open(&inputs.sources()[host.trace])?;
    let gaps = Vec::from_iter(
        hosts
            .swap_remove(latest)
            .parts
            .into_iter()
            .flat_map(|part| part.gaps),
    );
    let index = StackIndex::read(&input).filter(|_| meet_on_devices);
    let line = index.and_then(|index| index.blame(&input, &gaps).into_iter().next());
    Ok((judgement, line))
}

/// Returns the time in which every rank was in the last three quarters of its collectives.
fn steady_span(collectives: &Collectives) -> Option<Window> {
    let participants = collectives.participants.iter();
    let spans = participants
        .filter(|own| own.launches.len() >= MIN_COLLECTIVES)
        .map(|own| Window {
            start_ns: own.launches[own.launches.len() / 4].launch_ns,
            end_ns: own.launches[own.launches.len() - 1].launch_ns,
        });
    (spans.reduce(Window::within)).filter(|span| span.start_ns < span.end_ns)
}

/// The same from one trace's launches, for a job that has no collectives.
fn own_steady_span(input: &Input, window: Window) -> Option<Window> {
    let frames = input.frames_in(Kind::COMMANDS, window);
    let last_ns = frames.iter().map(|frame| frame.end_ns).max()?;
    let (first_ns, end_ns) = input.own(window).clip(frames[0].start_ns, last_ns);
    Some(Window {
        start_ns: first_ns + end_ns.checked_sub(first_ns)? / 4,
        end_ns,
    })
}

impl Host {
    fn all_of(
        input: &Input,
        window: Window,
        shared: Option<Window>,
        is_judged: impl Fn(&Who) -> bool,
    ) -> Vec<Self> {
        let span = shared.map(|span| input.own(span));
        let Some(span) = span.or_else(|| own_steady_span(input, window)) else {
            return Vec::new();
        };
        let (span_ns, mut parts) = (span.end_ns - span.start_ns, BTreeMap::<_, Vec<_>>::new());
        for part in 0..PARTS {
            let (calls, part) = read_calls(
                input,
                Window {
                    start_ns: span.start_ns + span_ns / PARTS * part,
                    end_ns: span.start_ns + span_ns / PARTS * (part + 1),
                },
            );
            for (process, calls) in calls {
                (parts.entry(process).or_default()).extend(Shares::of(process, calls, part));
            }
        }
        let hosts = parts.into_iter().map(|(process, parts)| Self {
            who: Who::of(input, process),
            trace: input.source.index,
            span_ns,
            parts,
        });
        Vec::from_iter(hosts.filter(|own| own.parts.len() as u64 == PARTS && is_judged(&own.who)))
    }

    /// Returns the share of the time that this rank costs the others: the least but one of the
    /// parts, and their mean.
    fn lateness(&self, hosts: &[Self], meet_on_devices: bool) -> (f64, f64) {
        let in_part = |(at, own): (usize, &Shares)| {
            // The median of a few peers will do, which keeps many ranks from taking quadratic time.
            let others = |figure: fn(&Shares) -> f64| {
                let peers = crate::steps::spaced(hosts.len(), 16).map(|peer| &hosts[peer]);
                let peers = peers.filter(|peer| !std::ptr::eq(*peer, self));
                let mut values = Vec::from_iter(peers.map(|peer| figure(&peer.parts[at])));
                values.sort_by(f64::total_cmp);
                values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
            };
            let waited_for = others(|shares| shares.blocked) - own.blocked;
            let late = match meet_on_devices {
                false => -waited_for,
                true if own.blocked < PACING_SHARE => waited_for,
                true => waited_for.min(own.starved - others(|shares| shares.starved)),
            };
            late.max(0.0)
        };
        let mut shares = Vec::from_iter(self.parts.iter().enumerate().map(in_part));
        shares.sort_by(f64::total_cmp);
        (shares[1], shares.iter().sum::<f64>() / PARTS as f64)
    }
}

/// Returns each process's launches, copies and waits, and how much of `part` those cover.
fn read_calls(input: &Input, mut part: Window) -> (BTreeMap<ProcessId, Vec<HostCall>>, Window) {
    let (mut calls, roles) = (BTreeMap::<_, Vec<_>>::new(), input.roles());
    let mut frames = Vec::from_iter(
        input
            .frames(Kind::CALLS)
            .filter(|frame| part.touches(frame)),
    );
    frames.sort_by_key(|frame| frame.start_ns);
    for frame in frames {
        if calls.values().any(|own| own.len() > MAX_CALLS) && frame.start_ns > part.start_ns {
            part.end_ns = part.end_ns.min(frame.start_ns);
            break;
        }
        let Some(chunk) = input.account(frame, input.trace.pick_calls(frame, |call| call)) else {
            continue;
        };
        let roles = Vec::from_iter(
            chunk
                .entries
                .iter()
                .map(|entry| roles.blocking(&entry.name)),
        );
        let rows = chunk.rows.iter().filter_map(|call| {
            Some(HostCall {
                start_ns: call.start_ns,
                end_ns: call.end_ns(),
                tid: call.tid,
                role: roles[call.function as usize]?,
            })
        });
        let rows = rows.filter(|call| part.overlaps(call.start_ns, call.end_ns));
        calls.entry(chunk.process).or_default().extend(rows);
    }
    (calls, part)
}

impl Shares {
    /// No command has a time, so each is taken to last as long as it can on average: as if the
    /// device were never idle. A wait shows when the device has really finished.
    fn of(process: ProcessId, mut calls: Vec<HostCall>, part: Window) -> Option<Self> {
        calls.retain(|call| call.start_ns < part.end_ns);
        calls.sort_by_key(|call| call.start_ns);
        let length_ns = (part.end_ns - part.start_ns).max(1);
        let launches = calls.iter().filter(|call| call.role != Role::Wait).count();
        if launches < MIN_LAUNCHES {
            return None;
        }
        let each_ns = length_ns / launches as u64;
        let (mut blocked_ns, mut starved_ns, mut gaps) = (0, 0, Vec::new());
        let (mut busy_until_ns, mut in_calls_until_ns) = (part.start_ns, part.start_ns);
        for call in &calls {
            let (start_ns, end_ns) = part.clip(call.start_ns, call.end_ns);
            if call.role != Role::Wait {
                let dry_ns = start_ns.saturating_sub(busy_until_ns);
                starved_ns += dry_ns;
                busy_until_ns = busy_until_ns.max(start_ns) + each_ns;
                if start_ns > in_calls_until_ns + BLOCKING_NS {
                    let span = Window {
                        start_ns: in_calls_until_ns,
                        end_ns: start_ns,
                    };
                    gaps.push((dry_ns > 0, call.tid, span));
                }
            }
            if call.role == Role::Wait || call.end_ns - call.start_ns > BLOCKING_NS {
                blocked_ns += end_ns.saturating_sub(start_ns.max(in_calls_until_ns));
                busy_until_ns = match call.role {
                    Role::Launch => busy_until_ns.max(end_ns),
                    _ => end_ns,
                };
            }
            in_calls_until_ns = in_calls_until_ns.max(end_ns);
        }
        starved_ns += part.end_ns.saturating_sub(busy_until_ns);
        let blocked = blocked_ns as f64 / length_ns as f64;
        gaps.retain(|&(is_dry, ..)| is_dry || blocked < PACING_SHARE);
        let gaps = gaps.into_iter().map(|(_, tid, span)| Moment {
            process,
            tid,
            span,
            weight: span.end_ns - span.start_ns,
        });
        let mut gaps = Vec::from_iter(gaps);
        gaps.sort_by_key(|gap| Reverse(gap.weight));
        gaps.truncate(KEPT_GAPS);
        gaps.shrink_to_fit();
        Some(Self {
            blocked,
            starved: starved_ns as f64 / length_ns as f64,
            gaps,
        })
    }
}
