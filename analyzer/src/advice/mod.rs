//! What to fix: rules that each look for one fault, and estimate the time that its fix would save.
//!
//! A rule reads the report's summary, or a `Timeline`, which joins calls with the time in which
//! the devices were idle. Timelines come from a bounded sample of a few traces, so the cost of
//! findings does not grow with the input.

mod allocations;
mod blocking_transfers;
mod bottleneck;
mod divergent_branch;
mod dominant_kernel;
mod dominant_stall;
mod failing_calls;
mod host_work;
mod inside;
mod kernel_time;
mod late_starts;
mod launch_bound;
mod lines;
pub(crate) mod memory;
mod mentions;
mod outliers;
mod rank_imbalance;
mod rebuilds;
mod small_launches;
mod small_transfers;
mod standstill;
mod stops;
mod sums;
mod survey;
mod throttling;
mod uneven_ranks;
mod verdict;
mod waits;
mod warm_up;
pub(crate) mod watched;
pub(crate) mod who;
mod words;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use gprec_analysis::base::Selection;
use gprec_analysis::input::Inputs;
use gprec_analysis::stacks::Blame;
use gprec_analysis::steps::spaced;
use gprec_analysis::summary::Summary;
use rayon::prelude::*;

use lines::Culprit;
use survey::Survey;

pub(crate) use verdict::{Verdict, nature_of_the_steps};

/// If there are more traces than this, evenly spaced ones give the timelines.
const MAX_TRACES: usize = 4;

/// The texts are plain, and hold names from the trace.
pub(crate) struct Finding {
    /// The rule's name, in kebab-case.
    pub id: &'static str,
    pub title: String,
    pub evidence: String,
    pub advice: String,
    /// What the fix would save, or `None` if the trace has no times to tell.
    pub saving_ns: Option<u64>,
    /// What it is about, from which it gets its lines of the user's code.
    pub culprit: Culprit,
}

impl Finding {
    /// Says when to fix it, if it has stopped the job or will.
    pub(crate) fn urgency(&self) -> Option<&'static str> {
        match self.id {
            stops::HANG | stops::FAULT | memory::ID => Some("fix this first"),
            memory::GROWTH => Some("fix this before a longer run"),
            _ => None,
        }
    }

    /// Whether no fix can save more than `saving_ns`. Every other saving is an estimate.
    pub(crate) fn has_bound(&self) -> bool {
        self.id == dominant_kernel::ID
    }
}

/// The time that a finding judges, and of which its saving is a share.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Steady {
        span_ns: u64,
        steps: u64,
    },
    /// The steps over which the ranks were compared.
    Steps {
        span_ns: u64,
    },
    /// The time from the first command to the last, of a run with no steady state.
    Active {
        span_ns: u64,
    },
    /// The time before the steady state. Its saving is a share of the run.
    StartUp,
    Run,
}

pub(crate) struct Findings {
    pub verdict: Verdict,
    /// At most one finding for each rule. The largest saving comes first, and start-up last.
    pub list: Vec<Finding>,
    scopes: BTreeMap<&'static str, Scope>,
    /// Which rules could not run, and why.
    pub caveats: Vec<&'static str>,
    /// The time that the report covers, which no saving exceeds.
    pub covered_ns: u64,
}

const DISTORTED: &str = "Counting or measuring inside kernels changed this run's timing, so \
    problems in its timeline were not looked for.";

impl Findings {
    pub(crate) fn of(inputs: &Inputs, summary: &Summary, selection: &Selection) -> Result<Self> {
        let examined = examined(inputs, summary);
        let surveys = examined.par_iter().map(|&index| {
            let (input, mut survey) = (inputs.open(&inputs.sources()[index])?, Survey::default());
            survey.examine(&input, index, examined.len(), summary, selection);
            anyhow::Ok(survey)
        });
        let mut survey = Survey::default();
        for own in surveys.collect::<Vec<_>>() {
            survey.merge(own?);
        }
        let worst = survey.worst_of_each_rule();
        let mut scopes =
            BTreeMap::from_iter(worst.iter().map(|(finding, scope)| (finding.id, *scope)));
        let mut list = Vec::from_iter(worst.into_iter().map(|(finding, _)| finding));
        let out_of_memory = memory::find(summary);
        // After a fault every call fails, which is no fault of the calls.
        list.extend(
            failing_calls::find(summary, out_of_memory.is_some())
                .filter(|_| summary.stops.faults.is_empty()),
        );
        // A rank that lost records would look quick, and one that is measured slow.
        let mut uneven = None;
        if !survey.caveats.contains(DISTORTED) && summary.is_gapless() {
            list.extend(rank_imbalance::find(summary));
            uneven = uneven_ranks::find(summary);
        }
        for (finding, scope) in uneven.into_iter().chain(throttling::find(summary)) {
            scopes.insert(finding.id, scope);
            list.push(finding);
        }
        if survey.has_stalls {
            list.extend(dominant_stall::find(inputs, summary, selection)?);
        }
        if survey.has_blocks {
            list.extend(divergent_branch::find(inputs, summary, selection)?);
        }

        // Threads and devices work side by side, so a sum over them can pass the run's length.
        let covered_ns = summary.covered_ns();
        for finding in &mut list {
            finding.saving_ns = finding.saving_ns.map(|ns| ns.min(covered_ns));
        }
        // Ranks wait for one another in their steps, and a long start-up must not dilute that.
        let run = summary
            .job
            .main()
            .filter(|run| run.estimated_steps.is_none())
            .filter(|run| run.typical().is_some() || run.watched.is_some());
        let steps = run.iter().flat_map(|run| &run.steps);
        let straggler = summary.communication.straggler.as_ref();
        let span_ns = match straggler.and_then(|own| own.measured.as_ref()) {
            // This leaves out what start-up adds to the first steps, as the saving does.
            Some(lateness) if run.is_some() => lateness.span_ns,
            _ => steps.map(|step| step.duration_ns).sum(),
        };
        let imbalance = list.iter().find(|finding| finding.id == rank_imbalance::ID);
        let inside = imbalance.filter(|finding| finding.saving_ns.is_some_and(|ns| ns < span_ns));
        scopes.extend(inside.map(|finding| (finding.id, Scope::Steps { span_ns })));
        let is_startup = |finding: &Finding| scopes.get(finding.id) == Some(&Scope::StartUp);
        list.sort_by_key(|finding| (is_startup(finding), Reverse(finding.saving_ns), finding.id));
        list.splice(..0, out_of_memory.or_else(|| memory::find_growth(summary)));
        list.splice(..0, stops::find(inputs, summary)?);
        for finding in &mut list {
            lines::name(finding, inputs, summary)?;
        }
        // The verdict is about the steady state, so it points to no finding about start-up.
        let lasting = &list[..list.partition_point(|finding| !is_startup(finding))];
        Ok(Self {
            verdict: Verdict::of(summary, lasting, survey.caveats.contains(DISTORTED)),
            list,
            scopes,
            caveats: survey.caveats.into_iter().collect(),
            covered_ns,
        })
    }

    /// Returns the lines of the finding about a hang.
    pub(crate) fn hang_lines(&self) -> &[Blame] {
        self.lines_of(stops::HANG)
    }

    pub(crate) fn straggler_lines(&self) -> &[Blame] {
        self.lines_of(rank_imbalance::ID)
    }

    fn lines_of(&self, id: &str) -> &[Blame] {
        let finding = self.list.iter().find(|finding| finding.id == id);
        finding.map_or(&[], |finding| finding.culprit.lines())
    }

    pub(crate) fn scope(&self, finding: &Finding) -> Scope {
        self.scopes.get(finding.id).copied().unwrap_or(Scope::Run)
    }
}

/// Returns the traces that give the timelines. Of many, they are some of those whose steps were
/// looked for, and always the one that the verdict is about.
fn examined(inputs: &Inputs, summary: &Summary) -> Vec<usize> {
    let mut traces = Vec::from_iter(0..inputs.sources().len());
    if traces.len() <= MAX_TRACES {
        return traces;
    }
    let surveyed = BTreeSet::from_iter(summary.job.runs.iter().map(|run| run.trace));
    traces.retain(|trace| surveyed.is_empty() || surveyed.contains(trace));
    let mut chosen = Vec::from_iter(spaced(traces.len(), MAX_TRACES).map(|at| traces[at]));
    let middle = chosen.len() / 2;
    if let Some(main) = summary
        .job
        .main()
        .filter(|main| !chosen.contains(&main.trace))
    {
        chosen[middle] = main.trace;
    }
    chosen
}

/// Returns what a finding must be able to save, given the time from the first command to the last.
fn least_saving_ns(span_ns: u64, run_ns: u64) -> u64 {
    (span_ns / 20).max(run_ns / 100).max(1_000_000)
}
