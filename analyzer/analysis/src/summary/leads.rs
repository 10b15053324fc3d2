//! What the report says of the job as a whole: its collectives, its straggler, and why it stopped.
//!
//! The tallies tell which traces have collectives or unfinished work. No other is read again.

use std::sync::Arc;

use anyhow::Result;
use gprec_format::{CommandKind, Exit, Outcome};

use super::tally::{FunctionKey, Tallies};
use super::{DeviceSummary, Health, Imbalance, InFlight, Summary, hidden_waits, hosts};
use crate::base::{Distribution, Name, Selection, Window, is_fault};
use crate::collectives::{
    Cause, CollectiveRow, Collectives, Judgement, Lateness, Uneven, Waits, Who,
};
use crate::input::{Input, Inputs};
use crate::stacks::Blame;
use crate::steps::Job;
use crate::stops::{Fault, Signs, Steps, Stops, UsualTimes, UsualWaits, may_end_in_a_pause};

#[derive(Default)]
pub struct Communication {
    pub rows: Vec<CollectiveRow>,
    /// Whether only each rank's last collectives were matched, to bound the memory.
    pub is_cut: bool,
    pub evidence: Evidence,
    /// How many processes have collectives, or hidden waits.
    pub participants: usize,
    /// How many ranks have collectives here, and how many the job has, if those are more.
    pub some_ranks_of: Option<(u32, u32)>,
    pub straggler: Option<Straggler>,
    /// The ranks' waits for one another, if those are long and there is no straggler.
    pub uneven: Option<Uneven>,
    pub waits: Vec<Waits>,
}

/// What the judgement of the straggler rests on.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Evidence {
    /// The collectives show who waits for whom.
    Collectives,
    /// The hosts' calls show it, for lack of device times.
    Hosts,
    /// The ranks wait in this kernel, which is not known by its name to communicate.
    HiddenWaits(Arc<Name>),
    /// Nothing shows it, so only the kernels' times are compared.
    #[default]
    KernelTimes,
    /// A window has too few collectives, and its kernels' times differ by chance.
    TooLittle,
}

pub struct Straggler {
    pub who: Who,
    pub cause: Cause,
    /// How long the other ranks waited for it in all. If no collective shows that, how much longer
    /// its kernels took.
    pub late_ns: u128,
    pub measured: Option<Lateness>,
    /// Where its host is held up, if the judgement is from the hosts' calls.
    pub line: Option<Blame>,
}

/// What one trace's tallies say of it.
#[derive(Clone, Copy)]
pub(super) struct Leads {
    /// How many of its devices ran collectives, or of its ranks if those are more.
    participants: usize,
    signs: Signs,
}

impl Leads {
    pub(super) fn of(
        input: &Input,
        window: Window,
        devices: &[DeviceSummary],
        functions: &Tallies<FunctionKey>,
        health: &Health,
    ) -> Self {
        let communicates = |device: &&DeviceSummary| {
            (device.figures(CommandKind::Kernel)).any(|kernel| kernel.name.is_collective())
        };
        let participants = match devices.iter().filter(communicates).count() {
            0 => 0,
            count => count.max(input.directory.processes.len()),
        };
        let listed = (health.commands_in_flight.iter()).filter(|entry| entry.origin.is_some());
        let listed: u128 = listed.map(|entry| entry.count).sum();
        let has_faulted = functions.iter().any(|(key, tally)| {
            let mut errors = tally.failures.results.iter();
            errors.any(|error| is_fault(&key.name, error))
        });
        let has_watched = health.watched() > 0 || input.timed_windows.is_some();
        let signs = Signs {
            has_watched,
            may_wait_unseen: has_watched && participants > 0 && health.exit != Some(Exit::Code(0)),
            may_stand_still: health.exit != Some(Exit::Code(0)) && may_end_in_a_pause(input),
            is_in_flight: listed > 0 || !health.calls_in_flight.is_empty(),
            has_unlisted: health.untimed.get(&Outcome::Unfinished) > Some(&listed),
            may_have_faulted: has_faulted || window != Window::ALL && listed > 0,
            has_failed: health.exit.is_some_and(|exit| exit != Exit::Code(0)),
        };
        Self {
            participants,
            signs,
        }
    }
}

impl Summary {
    /// `leads` has an entry for each trace.
    pub(super) fn follow(&mut self, inputs: &Inputs, leads: &[Leads]) -> Result<()> {
        let participants = leads.iter().map(|leads| leads.participants).sum();
        let mut collectives = Collectives::default();
        if participants > 0 {
            let is_chosen = |input: &Input| leads[input.source.index].participants > 0;
            collectives = Collectives::bounded(inputs, self.window, participants, is_chosen)?;
        }
        self.imbalance.add_collectives(&collectives);
        let (mut judgement, mut line) = (collectives.judge(), None);
        let is_part = self.window != Window::ALL && collectives.participants.len() > 1;
        let mut evidence = match judgement {
            Judgement::Unknown if is_part => Evidence::TooLittle,
            Judgement::Unknown => Evidence::KernelTimes,
            Judgement::Even | Judgement::Late(_) => Evidence::Collectives,
        };
        let has_watched = self.health.iter().any(|own| own.watched() > 0);
        let has_peers = collectives.participants.len() > 1 || self.imbalance.ranks.len() > 1;
        if has_watched && has_peers && !matches!(judgement, Judgement::Late(_)) {
            // A timed window may have missed what the rest of the run shows.
            let by_hosts = hosts::judge(inputs, self.window, &collectives)?;
            let tells_more = match (&by_hosts.0, &judgement) {
                (Judgement::Even, Judgement::Unknown) => self.imbalance.overall.is_none(),
                (by_hosts, _) => matches!(by_hosts, Judgement::Late(_)),
            };
            if tells_more {
                ((judgement, line), evidence) = (by_hosts, Evidence::Hosts);
            }
        }
        if !matches!(judgement, Judgement::Late(_))
            && let Some((lateness, kernel)) =
                hidden_waits::judge(inputs, self.window, &self.imbalance)?
        {
            (judgement, evidence) = (Judgement::Late(lateness), Evidence::HiddenWaits(kernel));
        }
        let judged = (judgement, evidence);
        self.communication = Communication::of(&collectives, &self.imbalance, judged, line);

        // How a run ended is a fact about all of it, like its health.
        let signs = Vec::from_iter(leads.iter().map(|leads| leads.signs));
        let mut in_flight = self.health.iter().flat_map(|own| &own.commands_in_flight);
        let may_wait = in_flight.any(|entry| entry.name.is_collective())
            || signs
                .iter()
                .any(|signs| signs.has_watched && signs.is_in_flight);
        if self.window != Window::ALL && (may_wait || signs.iter().any(|own| own.may_wait_unseen)) {
            let participants = participants.max(leads.len());
            drop(collectives);
            collectives = Collectives::bounded(inputs, Window::ALL, participants, |_| true)?;
        }
        let usual = || (self.usual_times(), self.usual_waits());
        let steps = || match self.window {
            Window::ALL => Ok(Steps::of(&self.job)),
            _ => Ok(Steps::of(&Job::survey(inputs, &Selection::ALL)?)),
        };
        self.stops = Stops::find(inputs, &signs, usual, &collectives, steps)?;
        for fault in &self.stops.faults {
            self.health[fault.trace].clear_the_innocent(fault, self.window);
        }
        Ok(())
    }

    fn usual_times(&self) -> UsualTimes<'_> {
        let mut usual = UsualTimes::default();
        let commands = self.devices.iter().flat_map(|device| &device.commands);
        for figures in commands.map(|command| &command.figures) {
            let time_ns = match figures.times {
                None => continue,
                Some(times) if figures.name.is_collective() => typical_wait_ns(times),
                Some(times) => times.max,
            };
            let longest_ns = usual.entry(&figures.name).or_default();
            *longest_ns = time_ns.max(*longest_ns);
        }
        usual
    }

    fn usual_waits(&self) -> UsualWaits {
        let waits = (self.functions.iter()).filter(|own| own.may_block);
        let times = || waits.clone().filter_map(|own| own.figures.times);
        UsualWaits {
            typical_ns: times().map(typical_wait_ns).max().unwrap_or(0),
            longest_ns: times().map(|times| times.max).max().unwrap_or(0),
        }
    }
}

/// Returns how long a wait is in the steady state. The longest is often one of start-up.
fn typical_wait_ns(times: Distribution) -> u64 {
    if times.count >= 200 {
        times.p99
    } else {
        times.p25
    }
}

impl Communication {
    /// Whether anything shows who waits for whom.
    pub fn is_judged(&self) -> bool {
        matches!(
            self.evidence,
            Evidence::Collectives | Evidence::Hosts | Evidence::HiddenWaits(_)
        )
    }

    fn of(
        collectives: &Collectives,
        imbalance: &Imbalance,
        (judgement, evidence): (Judgement, Evidence),
        line: Option<Blame>,
    ) -> Self {
        let straggler = match judgement {
            Judgement::Even => None,
            Judgement::Unknown if evidence == Evidence::TooLittle => None,
            Judgement::Late(lateness) => Some(Straggler {
                who: lateness.who.clone(),
                cause: lateness.cause,
                late_ns: lateness.late_ns.into(),
                measured: Some(lateness),
                line,
            }),
            Judgement::Unknown => imbalance.busiest().map(|(rank, spread)| Straggler {
                who: Who {
                    rank: Some(rank.rank),
                    pid: None,
                    host: rank.host.clone(),
                },
                cause: Cause::Kernels,
                late_ns: spread.max_ns - spread.others_ns,
                measured: None,
                line: None,
            }),
        };
        let is_even = straggler.is_none() && evidence == Evidence::Collectives;
        Self {
            uneven: is_even.then(|| collectives.unevenness()).flatten(),
            rows: collectives.rows(),
            is_cut: collectives.participants.iter().any(|own| own.is_cut),
            participants: match evidence {
                Evidence::HiddenWaits(_) => imbalance.ranks.len(),
                _ => collectives.participants.len(),
            },
            evidence,
            some_ranks_of: collectives.some_ranks_of(),
            straggler,
            waits: collectives.waits(),
        }
    }
}

impl Health {
    /// Of a process that faulted, only the suspects are unfinished. The others ended, and the fault
    /// took their times.
    fn clear_the_innocent(&mut self, fault: &Fault, window: Window) {
        self.commands_in_flight.retain(|entry| match &entry.origin {
            Some(origin) => origin.pid != fault.who.pid,
            None => entry.is_suspect,
        });
        self.commands_in_flight
            .extend(fault.suspects.iter().map(|suspect| InFlight {
                name: suspect.name.clone(),
                kind: Some(suspect.kind),
                count: suspect.launches.into(),
                origin: None,
                is_behind: false,
                is_suspect: true,
            }));
        if window == Window::ALL
            && let Some(unfinished) = self.untimed.get_mut(&Outcome::Unfinished)
        {
            let ended = u128::from(fault.ended).min(*unfinished);
            *unfinished -= ended;
            *self.untimed.entry(Outcome::NoTimestamps).or_default() += ended;
            self.untimed.retain(|_, count| *count > 0);
        }
    }
}
