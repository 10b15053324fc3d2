//! What bounds one process, in the verdict's words, and what to do about it.

use gprec_analysis::base::Window;
use gprec_analysis::base::units::{counted, duration};
use gprec_analysis::steps::{Account, Bound, Hottest, Run, Steady};
use gprec_analysis::summary::Summary;
use gprec_format::Api;

use super::words::{NAME_COLUMNS, list, percent};
use super::{Finding, inside, late_starts};

/// A kernel with this share of the time bounds the job by itself.
const ONE_KERNEL_SHARE: f64 = 0.5;

/// Slow steps are mentioned if they add this share to the steady time.
const SLOW_SHARE: f64 = 0.1;

/// Steps are uneven if the busy share of the median step is this far from that of all.
const UNEVEN_SHARE: f64 = 0.1;

/// Shares that differ by less than this are printed alike.
const ROUNDING: f64 = 0.005;

/// Copies that span less than this share of a run with no kernels say nothing of what bounds it.
const BRIEF_SHARE: f64 = 0.01;

/// Where no part has half of the time, each with this share is named.
const LARGE_SHARE: f64 = 0.2;

/// The warm-up is counted apart if at least one step in so many is of it.
const WARM_UP_PARTS: u64 = 3;

/// The findings that say what the host does while the device is idle.
const OF_THE_HOST: [&str; 3] = ["repeated-builds", "allocation-in-loop", "device-idle"];

const LATE_STARTS: &str = "That work was waiting for an event, for the driver to load or compile \
    it, or for another process on the device.";

/// The time that is judged: the steady steps, or else all from the first command to the last.
pub(super) struct Subject<'a> {
    summary: &'a Summary,
    run: &'a Run,
    steady: Option<&'a Steady>,
    account: Account,
    hottest: Option<&'a Hottest>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(summary: &'a Summary, run: &'a Run) -> Self {
        let steady = run.typical();
        Self {
            summary,
            run,
            steady,
            account: steady.map_or(run.active, |steady| steady.usual),
            hottest: steady
                .map_or(&run.hottest, |_| &run.hottest_in_steps)
                .as_ref(),
        }
    }

    /// Returns what bounds the process, if that is known, and the verdict's sentences.
    pub(super) fn explain(
        &self,
        findings: &[Finding],
        is_distorted: bool,
    ) -> (Option<Bound>, String) {
        let is_gapless =
            self.summary.is_gapless() && (self.steady.is_some() || !self.run.has_untimed);
        let (facts, mut found) = (self.facts(), None);
        let text = match self.account.bound() {
            _ if is_distorted => format!(
                "{facts}, but measuring inside kernels changed the timing. To see what bounds the \
                 job, record it without {}.",
                match self.tool() {
                    Some(_) => "counters and PC sampling",
                    None => "--blocks, --stalls and --counters",
                }
            ),
            _ if self.only_copied_briefly() => format!(
                "{facts}. The program ran no kernel, and its copies span under 1% of the run, so \
                 its time went to the host."
            ),
            None | Some(Bound::Host | Bound::Launches) if !is_gapless => format!(
                "{facts}, but records or times are missing, so the rest may not be idle time. The \
                 health at the top of the report says what is missing."
            ),
            None => format!(
                "{facts}. The largest part of the idle time lies between launches and their start. {}{}",
                start_with(findings, &[late_starts::ID]).unwrap_or(LATE_STARTS.into()),
                self.other_limits(None),
            ),
            Some(bound) => {
                found = Some(bound);
                let (cause, next) = self.diagnosis(bound, findings);
                let (doubt, others) = (self.doubt(bound), self.other_limits(Some(bound)));
                match self.slow_steps() {
                    Some((slow, true)) => {
                        let next =
                            start_with(findings, &OF_THE_HOST).map(|next| format!(" {next}"));
                        let next = next.unwrap_or_default();
                        format!(
                            "{facts}.{slow}{next} Without those steps, the job would be bound by {cause}."
                        )
                    }
                    slow => {
                        let slow = slow.map(|(sentence, _)| sentence).unwrap_or_default();
                        format!("{facts}. The job is bound by {cause}. {next}{others}{doubt}{slow}")
                    }
                }
            }
        };
        (found, text)
    }

    fn share(&self, time_ns: u64) -> f64 {
        time_ns as f64 / self.account.total_ns().max(1) as f64
    }

    /// Names what the shares are of, which is not all the time if rare slow steps take much of it.
    fn whole(&self) -> &'static str {
        let is_part = self.steady.is_some_and(|own| own.usual != own.total);
        match is_part && self.slow_steps().is_some() {
            true => "a usual step",
            false => "the time",
        }
    }

    /// The top kernel's share of all the time, and not only of the compute.
    fn hottest_share(&self) -> f64 {
        self.hottest.map_or(0.0, |hottest| hottest.share) * self.share(self.account.compute_ns)
    }

    /// A job that is stopped while it loads its model looks like this.
    fn only_copied_briefly(&self) -> bool {
        let (account, summary) = (self.run.active, self.summary);
        let run_ns = summary.wall_ns.filter(|_| summary.window == Window::ALL);
        account.busy_ns() == account.transfer_ns
            && !self.run.has_untimed
            && (account.total_ns() as f64) < BRIEF_SHARE * run_ns.unwrap_or(0) as f64
    }

    pub(super) fn facts(&self) -> String {
        let (run, account) = (self.run, self.account);
        let name = run.name().filter(|_| self.summary.job.runs.len() > 1);
        let place = name.map_or(String::new(), |name| format!(" on {name}"));
        let Some(steady) = self.steady else {
            let lack = match run.steps.is_empty() {
                true => "No steps were found",
                false => "Most work lies outside the steps",
            };
            let span = match run.estimated_steps {
                Some(_) => "a sample of the run".into(),
                None => format!(
                    "the {} from its first command to its last",
                    duration(account.total_ns())
                ),
            };
            let busy = percent(self.share(account.busy_ns()));
            return format!("{lack}{place}, and the device was busy for {busy} of {span}");
        };
        // If steps differ much, the medians do not show what bounds them.
        let share = self.share(account.busy_ns());
        let median_share = steady.busy_ns as f64 / steady.step_ns.max(1) as f64;
        // The verdict goes on to give the share of communication or of one kernel, which must not
        // exceed the busy share.
        let is_typical = (share - median_share).abs() < UNEVEN_SHARE
            && self.share(account.communication_ns) <= median_share
            && self.hottest_share() <= median_share + ROUNDING;
        let (steps, warm_up) = match WARM_UP_PARTS * steady.warm_up_steps >= run.step_count() {
            true => (
                run.step_count() - steady.warm_up_steps,
                format!(
                    ", after {} that took {}",
                    counted(steady.warm_up_steps, "warm-up step"),
                    duration(steady.window.start_ns - run.steps[0].start_ns)
                ),
            ),
            false => (run.step_count(), String::new()),
        };
        let busy = match is_typical {
            true => format!(
                "{} ({}) of {}",
                duration(steady.busy_ns),
                percent(median_share),
                if steps == 1 { "it" } else { "each" }
            ),
            false => format!("{} of {}", percent(share), self.whole()),
        };
        format!(
            "In {}{} of {}{place}{warm_up}, the device was busy for {busy}",
            if run.estimated_steps.is_some() {
                "about "
            } else {
                ""
            },
            counted(steps, "step"),
            duration(steady.step_ns),
        )
    }

    /// Returns the profiler whose files were imported, if any were.
    fn tool(&self) -> Option<&str> {
        let mut traces = self.summary.health.iter();
        traces.find_map(|trace| trace.imported_from.as_deref())
    }

    /// Says how the way in which the job was seen may have led to its bound.
    fn doubt(&self, bound: Bound) -> &'static str {
        let tool = self.tool();
        match bound {
            Bound::Launches | Bound::Host
                if tool.is_some() && self.summary.functions.is_empty() =>
            {
                " That is inferred from the gaps alone. Record the API calls too, since the host may \
                 instead be waiting for each kernel."
            }
            Bound::Launches | Bound::Host if tool == Some("kineto") => {
                " PyTorch's profiler slows the host, so the device may be less idle without it."
            }
            Bound::Launches if tool.is_none() && self.run.api == Api::Cuda => {
                " Recording also slows each launch, so use `gprec --watch` for a more exact step \
                 time."
            }
            Bound::Communication
                if self.summary.job.runs.len() == 1 && self.summary.devices.len() == 1 =>
            {
                " This report has only one rank, so that time may also include waiting for a slower \
                 rank."
            }
            Bound::Communication if self.summary.communication.some_ranks_of.is_some() => {
                " Some of the job's ranks are not in this report, so that time may also include \
                 waiting for one of those."
            }
            _ => "",
        }
    }

    /// Names the other large parts of the time, if the one that bounds the job is under half of it.
    fn other_limits(&self, bound: Option<Bound>) -> String {
        let account = self.account;
        let parts = [
            (Some(Bound::Kernels), account.compute_ns, "compute"),
            (
                Some(Bound::Communication),
                account.communication_ns,
                "exposed communication",
            ),
            (
                Some(Bound::Transfers),
                account.transfer_ns + account.staging_ns,
                "transfers",
            ),
            (Some(Bound::Launches), account.launching_ns, "launches"),
            (
                Some(Bound::Host),
                account.host_ns(),
                "the host's other work",
            ),
            (None, account.held_ns, "work that starts late"),
        ];
        let parts = parts.map(|(bound, ns, name)| (bound, self.share(ns), name));
        let large = Vec::from_iter(parts.iter().filter(|part| part.1 >= LARGE_SHARE));
        let is_mixed = large.iter().all(|part| part.1 < 0.5)
            && (large.iter()).any(|part| ![bound, Some(Bound::Kernels)].contains(&part.0));
        let shares = (large.iter()).map(|(_, share, name)| format!("{name} {}", percent(*share)));
        match is_mixed {
            true => format!(
                " No part of the time dominates, though: {}.",
                list(shares.collect())
            ),
            false => String::new(),
        }
    }

    /// Returns a sentence on the slow steps, and whether they take most of the time though they are
    /// too rare to be part of the account.
    fn slow_steps(&self) -> Option<(String, bool)> {
        let steady = self.steady?;
        let share = steady.slow_excess_ns as f64 / steady.total.total_ns().max(1) as f64;
        let (steps, lost) = (counted(steady.slow_steps, "slow step"), percent(share));
        let sentence =
            format!(" {lost} of the time is lost in {steps}, which `ganalyze steps` shows.");
        (share >= SLOW_SHARE).then_some((sentence, share >= 0.5 && steady.usual != steady.total))
    }

    /// Returns what bounds the job, and the sentence that says what to do next.
    fn diagnosis(&self, bound: Bound, findings: &[Finding]) -> (String, String) {
        let (account, whole) = (self.account, self.whole());
        let or_finding =
            |ids: &[&str], otherwise: &str| start_with(findings, ids).unwrap_or(otherwise.into());
        match bound {
            Bound::Kernels => {
                let (cause, mut next) = self.kernels(findings);
                let first = findings.get(..1).unwrap_or_default();
                next.extend(start_with(first, &OF_THE_HOST).map(|first| format!(" {first}")));
                (
                    cause,
                    or_finding(&["too-few-work-items", "outlier-launches"], &next),
                )
            }
            Bound::Launches => (
                "launches: the host cannot launch kernels as fast as the device runs them".into(),
                match (findings.iter().find(|finding| finding.saving_ns.is_some()))
                    .is_some_and(|first| first.id == "wait-after-launch")
                {
                    true => "Launch more work before each wait.".into(),
                    false => self.fewer_launches().into(),
                },
            ),
            Bound::Host => (
                "the host's work between launches".into(),
                or_finding(
                    &OF_THE_HOST,
                    "Shorten that work, or overlap it with the device's; `ganalyze log` shows the calls around it.",
                ),
            ),
            Bound::Transfers => (
                format!(
                    "transfers, which take {} of {whole}, including the host's part in them",
                    percent(self.share(account.transfer_ns + account.staging_ns))
                ),
                or_finding(
                    &["small-transfers", "blocking-transfers"],
                    "Move less data, or overlap the transfers with kernels on a queue of their own.",
                ),
            ),
            Bound::Communication => (
                format!(
                    "communication, which runs with no compute to overlap it for {} of {whole}",
                    percent(self.share(account.communication_ns))
                ),
                "Overlap the collectives with compute, or send less.".into(),
            ),
        }
    }

    fn fewer_launches(&self) -> &'static str {
        let steps = self.run.steps.iter();
        let launches_graphs = self
            .summary
            .functions
            .iter()
            .any(|function| function.figures.name.text().contains("GraphLaunch"));
        match self.run.api {
            _ if launches_graphs || steps.map(|step| step.launches).max() == Some(1) => {
                "Do more work in each launch."
            }
            Api::Cuda => {
                "Fuse kernels, use a larger batch, or replay the launches as a CUDA graph."
            }
            Api::Hip => "Fuse kernels, use a larger batch, or replay the launches as a HIP graph.",
            Api::LevelZero => {
                "Fuse kernels, give each more work, or replay them from a command list."
            }
            Api::OpenCl | Api::Other => "Fuse kernels, or give each more work.",
        }
    }

    fn kernels(&self, findings: &[Finding]) -> (String, String) {
        let Some(hottest) = self.hottest else {
            return (
                "its kernels".into(),
                "The table of kernels shows which take the most time.".into(),
            );
        };
        let (share, whole) = (self.hottest_share(), self.whole());
        let (kernel, part) = (hottest.name.short(NAME_COLUMNS), percent(share));
        if share < ONE_KERNEL_SHARE {
            let is_all = self.share(self.account.compute_ns) >= 1.0 - LARGE_SHARE
                && findings.iter().all(|finding| finding.saving_ns.is_none());
            let only = match is_all {
                true => "Only faster kernels or less work will help much. ",
                false => "",
            };
            let next = format!("{only}The top kernel is {kernel}, with {part} of {whole}.");
            return ("its kernels".into(), next);
        }
        let ran_it = self.summary.devices.iter().filter(|device| {
            let mut commands = device.commands.iter();
            commands.any(|command| command.figures.name.symbol() == hottest.name.symbol())
        });
        let device = ran_it.filter_map(|device| device.device.as_ref()).next();
        let next = device.map(|device| inside::command(&hottest.name, device));
        (
            format!("one kernel, {kernel}, which takes {part} of {whole}"),
            next.unwrap_or("Look inside it with `gprec --blocks` or `gprec --stalls`.".into()),
        )
    }
}

/// Points to the first finding that has one of these ids.
fn start_with(findings: &[Finding], ids: &[&str]) -> Option<String> {
    let mut numbered = findings.iter().zip(1..);
    let (finding, number) = numbered.find(|(finding, _)| ids.contains(&finding.id))?;
    let line = (finding.culprit.lines().first()).filter(|line| line.share >= 0.5);
    Some(format!(
        "Start with finding {number}: {}{}.",
        lower_first(&finding.title),
        line.map_or(String::new(), |line| format!(", {}", line.phrase()))
    ))
}

fn lower_first(title: &str) -> String {
    let mut letters = title.chars();
    let first = letters.next().into_iter().flat_map(char::to_lowercase);
    first.chain(letters).collect()
}
