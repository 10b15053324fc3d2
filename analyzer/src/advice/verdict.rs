//! The report's opening: how many steps, how long, what bounds them, and the next thing to do.

use gprec_analysis::base::units::duration;
use gprec_analysis::steps::{Bound, Mean, Run, Steady};
use gprec_analysis::summary::{Health, Summary};
use gprec_format::Exit;

use super::bottleneck::Subject;
use super::words::{moment, percent};
use super::{Finding, memory, rank_imbalance, standstill, stops, uneven_ranks, watched};

/// A straggler that costs the other ranks this share of their time bounds the job.
const STRAGGLER_SHARE: f64 = 0.1;

/// What follows the steps is mentioned if it takes this long, and half as long as they do.
const LEAST_SEQUEL_NS: u64 = 1_000_000_000;

pub(crate) struct Verdict {
    /// What bounds the job, by the name that JSON gives it.
    pub bound: Option<&'static str>,
    /// The steps of one process, and the medians of its steady ones.
    pub steps: u64,
    pub step_ns: Option<u64>,
    pub busy_ns: Option<u64>,
    /// The lower decile and quartile of their lengths, if the median step can stand for the run.
    pub step_p10_ns: Option<u64>,
    pub step_p25_ns: Option<u64>,
    pub mean: Option<Mean>,
    pub startup_ns: Option<u64>,
    pub after_steps_ns: Option<u64>,
    pub is_estimate: bool,
    pub text: String,
}

/// A rank that the others wait for in their collectives.
struct Late {
    clause: String,
    also_late: Option<String>,
    share: f64,
    /// The number of the finding about it.
    finding: usize,
}

impl Verdict {
    /// `is_distorted` says that measuring inside kernels changed the run's timing.
    pub(super) fn of(summary: &Summary, findings: &[Finding], is_distorted: bool) -> Self {
        let mut verdict = Self::of_the_speed(summary, findings, is_distorted);
        if let Some(run) =
            (summary.job.main()).filter(|_| summary.health.iter().any(|own| own.watched() > 0))
        {
            verdict.add_what_was_watched(summary, run, findings);
        }
        let nature = summary.job.main().and_then(nature_of_the_steps);
        verdict
            .text
            .extend(nature.map(|sentence| format!(" {sentence}")));
        if findings
            .first()
            .is_some_and(|first| first.id == memory::GROWTH)
        {
            verdict.text += " Device memory also grows with every step: see finding 1.";
        }
        if let Some(text) = stops::verdict(summary) {
            verdict.bound = summary.stops.hang.as_ref().map(|_| "hang");
            verdict.text = text;
        } else if findings.first().is_some_and(|first| first.id == memory::ID) {
            // A program that caught the error and ended well still has a speed to judge.
            let ended_well = |own: &Health| own.exit == Some(Exit::Code(0));
            verdict.text = match summary.health.iter().all(ended_well) {
                true => format!(
                    "The device ran out of memory: see finding 1. {}",
                    verdict.text
                ),
                false => "The device ran out of memory: see finding 1.".into(),
            };
        } else if let Some(found) = &summary.stops.standstill {
            let statement = standstill::statement(found);
            verdict.text = format!(
                "{statement} The rest is about the time before that. {}",
                verdict.text
            );
        }
        verdict
    }

    fn add_what_was_watched(&mut self, summary: &Summary, run: &Run, findings: &[Finding]) {
        // A window that is shorter than a step says too little of the job.
        if run.active.busy_ns() == 0 || run.steady.is_none() && run.watched.is_some() {
            let facts = watched::facts(summary, run);
            let late = Late::find(summary, run.watched.as_ref(), findings);
            self.step_ns = run.watched.as_ref().map(|steady| steady.step_ns);
            self.bound = late.as_ref().map(|_| name(Bound::Communication));
            self.text = match late {
                Some(late) => late.verdict(&facts),
                None => format!("{facts}. {}", watched::next_step(summary)),
            };
        }
        let remarks = [watched::beside_the_timed_steps(run), watched::change(run)];
        for remark in remarks.into_iter().flatten() {
            self.text += &format!(" {remark}");
        }
    }

    fn of_the_speed(summary: &Summary, findings: &[Finding], is_distorted: bool) -> Self {
        let run = summary.job.main();
        let steady = run.and_then(Run::typical);
        let mut verdict = Self {
            bound: None,
            steps: run.map_or(0, Run::step_count),
            step_ns: run.and_then(|run| Some(run.steady.as_ref()?.step_ns)),
            busy_ns: run.and_then(|run| Some(run.steady.as_ref()?.busy_ns)),
            step_p10_ns: run.and_then(|run| Some(run.comparable()?.p10_ns)),
            step_p25_ns: run.and_then(|run| Some(run.comparable()?.p25_ns)),
            mean: run.and_then(|run| run.comparable()?.mean),
            startup_ns: run.and_then(Run::startup_ns),
            after_steps_ns: run.and_then(|run| run.after_steps_ns),
            is_estimate: run.is_some_and(|run| run.estimated_steps.is_some()),
            text: "No command has device times, so there is nothing to judge.".into(),
        };
        let Some(run) = run.filter(|run| run.active.busy_ns() > 0) else {
            return verdict;
        };
        let subject = Subject::new(summary, run);
        let late = Late::find(summary, steady, findings);
        if let Some(late) = late.as_ref().filter(|late| late.share >= STRAGGLER_SHARE) {
            verdict.bound = Some(name(Bound::Communication));
            verdict.text = late.verdict(&subject.facts());
            return verdict;
        }
        let (bound, text) = subject.explain(findings, is_distorted);
        (verdict.bound, verdict.text) = (bound.map(name), text);
        if let Some(Late { clause, .. }) = late {
            verdict.text += &format!(" The ranks also wait for {clause}.");
        } else if let Some(at) = findings.iter().position(|own| own.id == rank_imbalance::ID) {
            verdict.text += &format!(
                " One rank's kernels take longer than the others': see finding {}.",
                at + 1
            );
        } else if let Some(uneven) = &summary.communication.uneven
            && let Some(at) = findings.iter().position(|own| own.id == uneven_ranks::ID)
        {
            let (share, finding) = (percent(uneven.share()), at + 1);
            if bound == Some(Bound::Communication) && uneven.waiting_ns > uneven.moving_ns {
                verdict.text = format!(
                    "{}. The job is bound by the ranks' waits for one another, and not by the \
                     network. On average, those take {share} of a rank's time. Start with finding \
                     {finding}.",
                    subject.facts()
                );
            } else {
                verdict.text += &format!(
                    " The ranks also wait for one another for {share} of the time: see finding \
                     {finding}."
                );
            }
        }
        verdict
    }
}

/// Says so if the steps are not the job's usual ones, or are only a part of the job.
pub(crate) fn nature_of_the_steps(run: &Run) -> Option<String> {
    let layers = run.layer.as_ref().map(|layer| {
        format!(
            "These steps are probably the model's layers, since ranges such as {layer} do not \
             repeat. Capture a longer time to see whole steps."
        )
    });
    let warm_up = run.later_step_ns.map(|step_ns| {
        format!(
            "The selected steps are all warm-up, and later ones take about {}.",
            duration(step_ns)
        )
    });
    layers.or(warm_up).or_else(|| what_follows_the_steps(run))
}

fn what_follows_the_steps(run: &Run) -> Option<String> {
    let (steps, after_ns) = (run.typical()?.window, run.after_steps_ns?);
    (after_ns >= LEAST_SEQUEL_NS.max((steps.end_ns - steps.start_ns) / 2)).then(|| {
        format!(
            "After its last step, the job went on using the device for another {}; `--start {}` \
             shows that part.",
            duration(after_ns),
            moment(steps.end_ns)
        )
    })
}

fn name(bound: Bound) -> &'static str {
    match bound {
        Bound::Kernels => "kernels",
        Bound::Launches => "launches",
        Bound::Host => "host",
        Bound::Transfers => "transfers",
        Bound::Communication => "communication",
    }
}

impl Late {
    fn find(summary: &Summary, steady: Option<&Steady>, findings: &[Finding]) -> Option<Self> {
        let straggler = summary.communication.straggler.as_ref()?;
        let lateness = straggler.measured.as_ref()?;
        let share = lateness.share();
        let place = findings
            .iter()
            .position(|finding| finding.id == rank_imbalance::ID)?;
        let cost = match steady {
            Some(steady) => format!(
                "about {} of each step",
                duration((share * steady.step_ns as f64) as u64)
            ),
            None => format!("{} of the time", percent(share)),
        };
        Some(Self {
            clause: format!(
                "{}. That costs the other ranks {cost}",
                rank_imbalance::clause(summary, straggler)
            ),
            also_late: rank_imbalance::also_late(lateness),
            share,
            finding: place + 1,
        })
    }

    fn verdict(&self, facts: &str) -> String {
        let (clause, finding) = (&self.clause, self.finding);
        let also = (self.also_late.as_ref()).map_or(String::new(), |also| format!(" {also}"));
        format!(
            "{facts}. The job is bound by the wait for {clause}.{also} Start with finding \
            {finding}."
        )
    }
}
