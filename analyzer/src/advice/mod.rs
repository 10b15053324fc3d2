//! What to fix: rules that each look for one fault, and estimate the time that its fix would save.
//!
//! A rule reads the report's summary, or a `Timeline`, which joins calls with the time in which
//! the devices were idle. Timelines come from a bounded sample of a few traces, so the cost of
//! findings does not grow with the input.

mod allocations;
mod blocking_transfers;
mod divergent_branch;
mod dominant_kernel;
mod dominant_stall;
mod failing_calls;
mod host_work;
mod inside;
mod kernel_time;
mod launch_bound;
mod outliers;
mod rank_imbalance;
mod rebuilds;
mod small_launches;
mod small_transfers;
mod stops;
mod sums;
mod verdict;
mod waits;
mod warm_up;
pub(crate) mod who;
mod words;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use gprec_analysis::base::Selection;
use gprec_analysis::base::units::{count, counted};
use gprec_analysis::input::{Input, Inputs};
use gprec_analysis::summary::{Health, Summary};
use gprec_analysis::timeline::Timeline;
use gprec_format::{Kind, ProcessId};
use rayon::prelude::*;

pub(crate) use verdict::Verdict;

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
}

impl Finding {
    pub(crate) fn stops_the_job(&self) -> bool {
        [stops::HANG, stops::FAULT].contains(&self.id)
    }

    /// Whether no fix can save more than `saving_ns`. Every other saving is an estimate.
    pub(crate) fn has_bound(&self) -> bool {
        self.id == dominant_kernel::ID
    }
}

pub(crate) struct Findings {
    pub verdict: Verdict,
    /// At most one finding for each rule. The largest saving comes first.
    pub list: Vec<Finding>,
    /// Which rules could not run, and why.
    pub caveats: Vec<&'static str>,
    /// The time that the report covers, which no saving exceeds.
    pub covered_ns: u64,
}

type Rule = fn(&Timeline) -> Option<Finding>;

/// These judge launches that are there, so records that are missing do not mislead them.
const KERNEL_RULES: [Rule; 2] = [small_launches::find, outliers::find];

/// These take a gap between two commands for an idle device.
const IDLE_RULES: [Rule; 7] = [
    waits::find,
    launch_bound::find,
    small_transfers::find,
    blocking_transfers::find,
    rebuilds::find,
    allocations::find,
    warm_up::find,
];

const DISTORTED: &str = "Counting or measuring inside kernels changed this run's timing, so the \
    time line was not judged. For that, record without --blocks, --stalls and --counters.";
const INCOMPLETE: &str = "Records are missing, so a gap may not be idle time, and the rules about \
    idle devices were not applied.";
const NO_CALLS: &str = "The trace has no calls, so waits, blocking transfers, builds, allocations \
    and failures were not looked for.";

impl Findings {
    pub(crate) fn of(inputs: &Inputs, summary: &Summary, selection: &Selection) -> Result<Self> {
        let traces = inputs.sources().len();
        let examined = traces.min(MAX_TRACES);
        let surveys = (0..examined).into_par_iter().map(|step| {
            let index = step * (traces - 1) / (examined - 1).max(1);
            let (input, mut survey) = (inputs.open(&inputs.sources()[index])?, Survey::default());
            survey.examine(&input, &summary.health[index], examined, summary, selection);
            anyhow::Ok(survey)
        });
        let mut survey = Survey::default();
        for own in surveys.collect::<Vec<_>>() {
            survey.merge(own?);
        }
        let mut list = survey.worst_of_each_rule();
        // After a fault every call fails, which is no fault of the calls.
        list.extend(failing_calls::find(summary).filter(|_| summary.stops.faults.is_empty()));
        // A rank that lost records would look quick, and one that is measured slow.
        if !survey.caveats.contains(DISTORTED) && summary.health.iter().all(Health::has_all_records)
        {
            list.extend(rank_imbalance::find(summary));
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
        list.sort_by_key(|finding| (Reverse(finding.saving_ns), finding.id));
        list.splice(..0, stops::find(&summary.stops));
        Ok(Self {
            verdict: Verdict::of(summary, &list, survey.caveats.contains(DISTORTED)),
            list,
            caveats: survey.caveats.into_iter().collect(),
            covered_ns,
        })
    }
}

/// Returns what a finding must be able to save, given the time from the first command to the last.
fn least_saving_ns(span_ns: u64, run_ns: u64) -> u64 {
    (span_ns / 20).max(run_ns / 100).max(1_000_000)
}

fn is_marked(summary: &Summary) -> bool {
    let mut commands = summary.devices.iter().flat_map(|device| &device.commands);
    commands.any(|command| command.figures.marked.iter().any(|&count| count > 0))
}

/// What the examined traces showed.
#[derive(Default)]
struct Survey {
    /// The findings, each with the name of its timeline.
    found: Vec<(Finding, String)>,
    timelines: usize,
    caveats: BTreeSet<&'static str>,
    has_stalls: bool,
    has_blocks: bool,
}

impl Survey {
    fn merge(&mut self, later: Self) {
        self.found.extend(later.found);
        self.timelines += later.timelines;
        self.caveats.extend(later.caveats);
        self.has_stalls |= later.has_stalls;
        self.has_blocks |= later.has_blocks;
    }

    fn examine(
        &mut self,
        input: &Input,
        health: &Health,
        traces: usize,
        summary: &Summary,
        selection: &Selection,
    ) {
        let has = |kind| input.has(kind);
        let has_stalls = has(Kind::STALL_REPORTS) || has(Kind::PC_SAMPLES);
        self.has_stalls |= has_stalls;
        self.has_blocks |= has(Kind::BLOCK_COUNTS);
        if !has(Kind::COMMANDS) {
            return;
        }
        if is_marked(summary) || has_stalls || has(Kind::BLOCK_COUNTS) || has(Kind::COUNTERS) {
            self.caveats.insert(DISTORTED);
            return;
        }
        let is_whole = health.has_all_records();
        self.caveats.extend((!is_whole).then_some(INCOMPLETE));
        self.caveats.extend((!has(Kind::CALLS)).then_some(NO_CALLS));

        for timeline in Timeline::all_of(input, traces, selection) {
            let least_ns = least_saving_ns(timeline.span_ns(), timeline.length_ns);
            let matters = |finding: &Finding| finding.saving_ns >= Some(least_ns);
            let apply = |rules: &[Rule]| {
                let found = rules.iter().filter_map(|rule| rule(&timeline));
                Vec::from_iter(found.filter(matters))
            };
            let mut found = apply(&KERNEL_RULES);
            // Those rules say why a kernel takes its time, which is the better advice.
            let dominant = dominant_kernel::find(&timeline).filter(|dominant| {
                let explains =
                    |other: &Finding| other.saving_ns >= dominant.saving_ns.map(|ns| ns / 4);
                matters(dominant) && !found.iter().any(explains)
            });
            if is_whole {
                found.extend(dominant);
                found.extend(apply(&IDLE_RULES));
                let rest = host_work::find(&timeline, &found);
                found.extend(rest.filter(matters));
            }
            for mut finding in found {
                finding.evidence.extend(sample_caveat(&timeline));
                finding.saving_ns = finding.saving_ns.map(|ns| ns.min(timeline.length_ns));
                self.found.push((finding, name(input, timeline.process)));
            }
            self.timelines += 1;
        }
    }

    /// Ranks run side by side, so their savings do not add up.
    fn worst_of_each_rule(&mut self) -> Vec<Finding> {
        (self.found).sort_by_key(|(finding, _)| (finding.id, Reverse(finding.saving_ns)));
        let mut found = self.found.drain(..).peekable();
        let mut worst = Vec::new();
        while let Some((mut finding, name)) = found.next() {
            let alike = std::iter::from_fn(|| found.next_if(|(next, _)| next.id == finding.id));
            let shown_by = 1 + alike.count();
            if self.timelines > 1 {
                let examined = counted(self.timelines as u64, "time line");
                finding.evidence += &format!(
                    " Seen in {shown_by} of the {examined} examined; these figures are of {name}."
                );
            }
            worst.push(finding);
        }
        worst
    }
}

/// Names a timeline by its first process.
fn name(input: &Input, process: ProcessId) -> String {
    let trace = words::short(&input.name());
    match (input.directory.rank(process), input.directory.pid(process)) {
        (Some(rank), _) => format!("rank {rank}"),
        (None, Some(pid)) => format!("pid {pid} in {trace}"),
        (None, None) => trace,
    }
}

/// Returns the sentence that follows evidence which comes from a sample.
fn sample_caveat(timeline: &Timeline) -> Option<String> {
    let share = match timeline.sampled? {
        ..0.001 => "under 0.1%".into(),
        share => words::percent(share),
    };
    let segments = count(timeline.segments.len() as u64);
    Some(format!(
        " These are estimates from a sample: {segments} stretches, {share} of the time."
    ))
}
