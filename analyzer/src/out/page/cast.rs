//! The processes that the charts show, with their steps, and which of them come first where there
//! is no room for all.

use anyhow::Result;
use gprec_analysis::base::Selection;
use gprec_analysis::collectives::Who;
use gprec_analysis::input::Inputs;
use gprec_analysis::steps::{Job, Run};
use gprec_analysis::summary::Summary;
use gprec_analysis::tracks::Owner;
use indexmap::IndexSet;

/// A job with more steps than this, in all of its processes together, gets no chart of them.
const MAX_STEPS: u64 = 4_000_000;

pub(super) struct Cast {
    /// In the order of their ranks.
    pub owners: Vec<Owner>,
    /// The places of all owners, with those that the verdict is about first.
    pub by_interest: Vec<usize>,
    /// How many of those the verdict is about.
    pub notable: usize,
    steps: Steps,
}

enum Steps {
    /// The report has read all of them.
    Surveyed,
    Read(Job),
    TooMany,
}

/// Names a process as the page's script knows it, in every chart.
pub(super) fn name(rank: Option<u32>, pid: Option<u32>) -> String {
    let name = rank.map(|rank| format!("Rank {rank}"));
    (name.or(pid.map(|pid| format!("Pid {pid}")))).unwrap_or_else(|| "Program".into())
}

/// Whether `who`, whose pid may be unknown, is this owner.
pub(super) fn is(owner: &Owner, who: &Who) -> bool {
    owner.who.rank == who.rank && who.pid.is_none_or(|pid| owner.who.pid == Some(pid))
}

pub(super) fn runs(owner: &Owner, run: &Run) -> bool {
    owner.id.trace == run.trace && owner.processes.contains(&run.process)
}

impl Cast {
    pub(super) fn gather(
        inputs: &Inputs,
        selection: &Selection,
        summary: &Summary,
    ) -> Result<Self> {
        let owners = Owner::all(inputs)?;
        let (stops, straggler) = (&summary.stops, &summary.communication.straggler);
        let absent = stops.hang.iter().flat_map(|hang| hang.absent().take(2));
        let named = (stops.faults.iter().take(1).map(|fault| &fault.who))
            .chain(absent.map(|peer| &peer.who))
            .chain(stops.hang.iter().flat_map(|hang| hang.waiting.first()))
            .chain(straggler.iter().map(|straggler| &straggler.who));
        let is_at_work = |owner: &Owner| !owner.devices.is_empty();
        let place_of = |who| (owners.iter()).position(|owner| is_at_work(owner) && is(owner, who));
        let main = summary.job.main();
        let main = main.and_then(|main| owners.iter().position(|owner| runs(owner, main)));
        let mut by_interest = IndexSet::<usize>::from_iter(named.filter_map(place_of).chain(main));
        let notable = by_interest.len();
        by_interest.extend((0..owners.len()).filter(|&place| is_at_work(&owners[place])));
        by_interest.extend(0..owners.len());

        let surveyed = &summary.job.runs;
        let at_work = owners.iter().filter(|owner| is_at_work(owner));
        let processes: usize = at_work.map(|owner| owner.processes.len()).sum();
        let is_sample = surveyed.iter().any(|run| run.estimated_steps.is_some());
        let counted: u64 = surveyed.iter().map(Run::step_count).sum();
        let steps = match counted.saturating_mul(processes as u64) / surveyed.len().max(1) as u64 {
            0 => Steps::Surveyed,
            _ if !is_sample && surveyed.len() >= processes => Steps::Surveyed,
            1..=MAX_STEPS => Steps::Read(Job::whole(inputs, selection)?),
            _ => Steps::TooMany,
        };
        Ok(Self {
            owners,
            by_interest: by_interest.into_iter().collect(),
            notable,
            steps,
        })
    }

    /// Returns every step of every process, or `None` if they are too many to hold.
    pub(super) fn job<'a>(&'a self, summary: &'a Summary) -> Option<&'a Job> {
        match &self.steps {
            Steps::Surveyed => Some(&summary.job),
            Steps::Read(job) => Some(job),
            Steps::TooMany => None,
        }
    }
}
