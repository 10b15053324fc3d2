//! Cuts the commands of one process into steps, a page at a time, so that memory stays bounded.

use std::ops::Range;

use gprec_format::{Api, Outcome, ProcessId};

use super::account::{Ledger, MAX_DELAY_NS};
use super::hottest::{KernelTimes, Part};
use super::marked::Marks;
use super::work::{Class, Labels, Wait, Work};
use super::{Account, Run, Steady, Step, backlog, layers, sequence, steady};
use crate::base::{Selection, Window, median};
use crate::input::{Input, Recorded};

/// Steps are looked for in so many commands at once, so a step has at most a third as many.
const PAGE: usize = 300_000;

/// The lengths of so many first steps are kept, selected or not, to tell which are the warm-up.
const FIRST_STEPS: usize = 64;

/// A step's commands, as indices, and its span if a range gives it.
type Turn = (Range<usize>, Option<Window>);

/// Its times are on the trace's own clock.
#[derive(Default)]
pub(super) struct Cutter {
    /// What has been read and not yet cut.
    pub works: Vec<Work>,
    pub waits: Vec<Wait>,
    pub api: Option<Api>,
    pub has_faulted: bool,
    /// The selected window, when launches were recorded, and when they were also timed.
    window: Option<Window>,
    observed: Recorded,
    recorded: Recorded,
    /// The steps to keep, unless the window chooses them.
    numbers: Option<Range<u64>>,
    marks: Option<Marks>,
    /// Whether the user named the range of the steps, so that no others will do.
    is_named: bool,
    /// How many commands the last page left over.
    carried: usize,
    /// The commands of earlier pages that end last.
    overhang: Vec<Work>,
    length: Option<usize>,
    steps: Vec<Step>,
    count: u64,
    first_lengths_ns: Vec<u64>,
    /// Commands with a lower correlation were queued before the capture began.
    first_call: Option<u32>,
    backlog: Vec<(Window, u64)>,
    /// Where the step that is left over from the last page begins.
    resume_ns: Option<u64>,
    active: Account,
    active_until_ns: Option<u64>,
    has_untimed: bool,
    kernels: KernelTimes,
}

impl Cutter {
    /// `part` is what will be read.
    pub(super) fn new(
        input: &Input,
        process: ProcessId,
        selection: &Selection,
        part: Window,
        mut marks: Option<Marks>,
    ) -> Self {
        if let Some(Marks { spans, .. }) = &mut marks {
            spans.retain(|span| part.contains(span.start_ns) && part.contains(span.end_ns));
        }
        Self {
            window: Some(input.own(selection.window)),
            observed: input.observed([process]),
            recorded: input.recorded([process]),
            numbers: selection
                .steps
                .clone()
                .filter(|_| part == input.own(Window::ALL)),
            marks,
            is_named: selection.step_range.is_some(),
            ..Self::default()
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.works.len() >= self.carried + PAGE
    }

    /// Cuts what was launched before `until_ns`. Unless that is the end, the last step is left
    /// over, since it may go on.
    pub(super) fn cut_until(&mut self, until_ns: u64) {
        let mut works = std::mem::take(&mut self.works);
        if self.active_until_ns.is_none() && self.marks.is_none() && self.first_call.is_none() {
            self.first_call = backlog::move_to_the_front(&mut works);
        }
        works.sort_by_key(|work| (work.launch_ns, work.call));
        self.waits.sort_by_key(|wait| wait.start_ns);
        let is_end = until_ns == u64::MAX;
        let page = &works[..works.partition_point(|work| work.launch_ns < until_ns)];
        if !is_end && page.len() < PAGE / 2 {
            (self.carried, self.works) = (works.len() - PAGE / 2, works);
            return;
        }
        let turns = self.turns(page, until_ns);
        let mut spans = self.spans(page, &turns);
        // A step that has not ended is a part of the end of the run. A fault also takes the times of
        // earlier steps, but no wait succeeds after it.
        let last_wait = self.waits.last().filter(|_| self.has_faulted);
        let waited_ns = last_wait.map_or(0, |wait| wait.start_ns);
        let has_ended = |(commands, _): &Turn| {
            let mut works = page[commands.clone()].iter();
            works.all(|work| work.outcome != Outcome::Unfinished || work.launch_ns < waited_ns)
        };
        let (steps, done) = match turns.last() {
            _ if is_end => (
                turns.iter().rposition(has_ended).map_or(0, |at| at + 1),
                page.len(),
            ),
            Some((last, _)) if last.start >= page.len() / 4 => (turns.len() - 1, last.start),
            _ => (turns.len(), page.len()),
        };
        self.resume_ns = spans.get(steps).map(|span| span.start_ns);
        spans.truncate(steps);
        if let Some(marks) = &mut self.marks {
            marks.spans.drain(..steps);
        }

        let ledger = Ledger::new(self.overhang.iter().chain(&works));
        let length_ns = |span: &Window| span.end_ns - span.start_ns;
        let median_ns = median(spans.iter().map(length_ns)).unwrap_or(0);
        for ((commands, _), span) in turns.into_iter().zip(spans) {
            let is_usual = length_ns(&span) as f64 <= steady::SLOW_FACTOR * median_ns as f64;
            self.add_step(&page[commands], span, is_usual, &ledger);
        }
        self.add_active(&page[..done], &ledger);
        let starts = works[done..].iter().map(|work| work.start_ns);
        let last_ns = self.active_until_ns.min(starts.chain(self.resume_ns).min());
        let overhangs = |work: &Work| Some(work.end_ns) >= last_ns.or(self.active_until_ns);
        self.overhang.retain(overhangs);
        // Filtering first keeps a whole page's capacity out of `overhang`, which outlives the page.
        self.overhang.extend(works.drain(..done).filter(overhangs));
        let first_ns = works.first().map_or(until_ns, |work| work.launch_ns);
        self.waits.retain(|wait| wait.start_ns >= first_ns);
        (self.carried, self.works) = (works.len(), works);
    }

    fn turns(&mut self, page: &[Work], until_ns: u64) -> Vec<Turn> {
        let index = |time_ns: u64| page.partition_point(|work| work.launch_ns < time_ns);
        if let Some(marks) = &self.marks {
            let spans =
                &marks.spans[..marks.spans.partition_point(|span| span.start_ns < until_ns)];
            let inside = |span: &Window| index(span.end_ns) - index(span.start_ns);
            let (first, last) = (spans.first(), spans.last());
            let between = first
                .zip(last)
                .map(|(first, last)| index(last.end_ns) - index(first.start_ns));
            let is_most = spans.len() > 1
                && 2 * spans.iter().map(inside).sum::<usize>() > between.unwrap_or(0);
            if !marks.is_guess || self.count > 0 || is_most {
                let turns = spans.iter().enumerate().map(|(at, span)| {
                    // What lies between two ranges, such as loading a batch, is part of a step.
                    let next = marks.spans.get(at + 1).map(|next| next.start_ns);
                    let next = next.filter(|&next| self.is_unbroken(span.start_ns, next));
                    let end_ns = next.unwrap_or(span.end_ns);
                    (
                        index(span.start_ns)..index(end_ns),
                        Some(Window { end_ns, ..*span }),
                    )
                });
                // PyTorch's profiler opens one more range as it stops.
                let mut turns: Vec<Turn> = turns.collect();
                while until_ns == u64::MAX && turns.pop_if(|turn| turn.0.is_empty()).is_some() {}
                return turns;
            }
            self.marks = None;
        }
        let found = (!self.is_named).then(|| sequence::find(page, &self.waits, self.length));
        let Some(found) = found.flatten() else {
            return Vec::new();
        };
        self.length = Some(found.length);
        // A turn that a pause of the recording cut holds the halves of two steps.
        let is_whole = |commands: &Range<usize>| {
            self.is_unbroken(
                page[commands.start].launch_ns,
                page[commands.end - 1].launch_ns,
            )
        };
        let steps = found.steps.into_iter().filter(is_whole);
        steps.map(|commands| (commands, None)).collect()
    }

    /// Whether no recording began between two times.
    fn is_unbroken(&self, start_ns: u64, end_ns: u64) -> bool {
        let begun = |ns: u64| {
            self.observed
                .windows()
                .partition_point(|window| window.start_ns <= ns)
        };
        begun(start_ns).max(1) >= begun(end_ns)
    }

    /// A step runs from the end of the device's work for the one before it, to the end of its own.
    /// With no device times, that end is the end of the host's last wait for the work.
    /// Ranges give the times instead, unless the host ran so far ahead that they say nothing.
    fn spans(&self, page: &[Work], turns: &[Turn]) -> Vec<Window> {
        let commands = |turn: &Turn| page[turn.0.clone()].iter();
        let end = |turn: &Turn| commands(turn).map(|work| work.end_ns).max();
        let is_ahead = |turn: &&Turn| {
            let late = |span: Window| span.end_ns + (span.end_ns - span.start_ns) / 2;
            turn.1.is_some_and(|span| end(turn) > Some(late(span)))
        };
        let marked: Option<Vec<Window>> = turns.iter().map(|turn| turn.1).collect();
        if let Some(spans) =
            marked.filter(|_| 2 * turns.iter().filter(is_ahead).count() <= turns.len())
        {
            return spans;
        }
        let (mut spans, mut end_ns) = (Vec::new(), None);
        for (at, turn) in turns.iter().enumerate() {
            let launched = commands(turn).next().map(|work| work.launch_ns);
            let launch_ns = (turn.1.map(|span| span.start_ns).or(launched)).unwrap_or(0);
            let start_ns = match end_ns.or(self.resume_ns.filter(|_| turn.0.start == 0)) {
                Some(end_ns) if self.is_unbroken(end_ns, launch_ns) => end_ns,
                _ => launch_ns.max(spans.last().map_or(0, |last: &Window| last.end_ns)),
            };
            // A long kernel on a queue of its own does not hold up the next step.
            let next = turns.get(at + 1).into_iter().flat_map(commands);
            let next =
                next.filter(|work| work.class == Class::Compute && work.outcome == Outcome::Timed);
            let next_ns = next.map(|work| work.start_ns).min().unwrap_or(u64::MAX);
            let own_end_ns = end(turn).max(self.last_wait_ns(page, turn.0.clone()));
            let own_end_ns = own_end_ns.unwrap_or(launch_ns).min(next_ns).max(start_ns);
            // Nothing says when a command with no times ended, so the next step starts at its launch.
            let is_known =
                commands(turn).all(|work| work.outcome == Outcome::Timed || work.is_watched());
            end_ns = is_known.then_some(own_end_ns);
            spans.push(Window {
                start_ns,
                end_ns: own_end_ns,
            });
        }
        spans
    }

    /// Returns when a watched step's threads ended their last wait before the next launch.
    fn last_wait_ns(&self, page: &[Work], commands: Range<usize>) -> Option<u64> {
        let next_ns = page
            .get(commands.end)
            .map_or(u64::MAX, |next| next.launch_ns);
        let commands = &page[commands];
        let last = commands.last().filter(|last| last.is_watched())?;
        let first_after = |ns: u64| self.waits.partition_point(|wait| wait.start_ns < ns);
        let waits = &self.waits[first_after(last.launch_ns)..first_after(next_ns)];
        // A wait that comes much later is the next step's, which has not launched yet.
        let mut end_ns = None;
        for wait in waits {
            let since_ns = end_ns.unwrap_or(last.launch_ns);
            let is_prompt = wait.start_ns.saturating_sub(since_ns) < MAX_DELAY_NS;
            if (end_ns.is_none() || is_prompt) && commands.iter().any(|own| own.tid == wait.tid) {
                end_ns = Some(wait.end_ns.min(next_ns));
            }
        }
        end_ns
    }

    fn add_step(&mut self, commands: &[Work], span: Window, is_usual: bool, ledger: &Ledger) {
        let number = self.count;
        self.count += 1;
        if self.first_lengths_ns.len() < FIRST_STEPS {
            self.first_lengths_ns.push(span.end_ns - span.start_ns);
        }
        let middle_ns = span.start_ns.midpoint(span.end_ns);
        let is_inside = self.window.is_none_or(|window| window.contains(middle_ns));
        if !self
            .numbers
            .as_ref()
            .map_or(is_inside, |numbers| numbers.contains(&number))
        {
            return;
        }
        let is_timed = commands.iter().all(|work| work.outcome == Outcome::Timed);
        let earlier = commands
            .iter()
            .take_while(|work| Some(work.call) < self.first_call);
        let starts = earlier.map(|work| Window {
            start_ns: work.start_ns,
            end_ns: work.start_ns + 1,
        });
        (self.backlog).extend(starts.reduce(Window::hull).map(|starts| (starts, number)));
        if number > 0 {
            let parts = [Part::Steps, Part::UsualSteps];
            self.kernels
                .add(commands.iter(), &parts[..1 + usize::from(is_usual)]);
        }
        self.steps.push(Step {
            number,
            start_ns: span.start_ns,
            duration_ns: span.end_ns - span.start_ns,
            launches: commands.len() as u32,
            kernels: commands
                .iter()
                .filter(|work| work.class.is_kernel())
                .count() as u32,
            launched: Window {
                start_ns: commands.first().map_or(0, |work| work.launch_ns),
                end_ns: commands
                    .last()
                    .map_or(0, |work| work.launch_ns.saturating_add(1)),
            },
            is_watched: commands.iter().any(Work::is_watched)
                && (commands.iter())
                    .all(|work| work.outcome == Outcome::Timed || work.is_watched()),
            account: is_timed.then(|| ledger.between(span.start_ns, span.end_ns)),
        });
    }

    fn add_active(&mut self, commands: &[Work], ledger: &Ledger) {
        let window = self.window.unwrap_or(Window::ALL);
        let selected = || {
            commands
                .iter()
                .filter(|work| window.overlaps(work.start_ns, work.end_ns))
        };
        self.kernels.add(selected(), &[Part::All]);
        self.has_untimed |= selected().any(|work| work.outcome != Outcome::Timed);
        let timed = || {
            commands
                .iter()
                .filter(|work| work.outcome == Outcome::Timed)
        };
        let first_ns = self
            .active_until_ns
            .or(timed().map(|work| work.start_ns).min());
        let last_ns = timed()
            .map(|work| work.end_ns)
            .max()
            .max(self.active_until_ns);
        let Some((first_ns, last_ns)) = first_ns.zip(last_ns) else {
            return;
        };
        self.active_until_ns = Some(last_ns);
        let (start_ns, end_ns) = window.clip(first_ns, last_ns);
        // What was launched while recording was on can run after it went off.
        let mut from_ns = start_ns;
        for next in self.recorded.windows().iter().skip(1) {
            if (from_ns..end_ns).contains(&next.start_ns) {
                let earlier = timed().filter(|work| work.launch_ns < next.start_ns);
                let until_ns = earlier.map(|work| work.end_ns).max().unwrap_or(from_ns);
                self.active += ledger.between(from_ns, until_ns.min(next.start_ns));
                from_ns = next.start_ns;
            }
        }
        self.active += ledger.between(from_ns, end_ns);
    }

    fn after_steps_ns(&self) -> Option<u64> {
        let (last, end_ns) = (self.steps.last()?, self.active_until_ns?);
        let is_selected = self.numbers.is_none() && end_ns <= self.window?.end_ns;
        let is_known = last.number + 1 == self.count && self.is_unbroken(last.end_ns(), end_ns);
        (is_selected && is_known).then(|| end_ns.saturating_sub(last.end_ns()))
    }

    /// Returns `None` if the process launched nothing.
    pub(super) fn finish(
        mut self,
        input: &Input,
        process: ProcessId,
        labels: &Labels,
    ) -> Option<Run> {
        let api = self.api?;
        self.cut_until(u64::MAX);
        // No watched command is ever unfinished, so only a call that has not returned shows that.
        let mut in_flight = input.status.iter().flat_map(|own| &own.calls_in_flight);
        if in_flight.any(|call| call.process == process) {
            (self.steps).pop_if(|last| last.is_watched && last.number + 1 == self.count);
        }
        let later_step_ns = self.steps.last().and_then(|last| {
            let (warm_up, median_ns) = steady::warm_up(&self.first_lengths_ns);
            (last.number < warm_up as u64).then_some(median_ns)
        });
        let after_steps_ns = self.after_steps_ns();
        for Step {
            start_ns, launched, ..
        } in &mut self.steps
        {
            for time_ns in [start_ns, &mut launched.start_ns, &mut launched.end_ns] {
                *time_ns = input.common(*time_ns);
            }
        }
        for (starts, _) in &mut self.backlog {
            (starts.start_ns, starts.end_ns) =
                (input.common(starts.start_ns), input.common(starts.end_ns));
        }
        let recorded_ns = self
            .observed
            .windows()
            .first()
            .map_or(0, |window| window.start_ns);
        let steady = Steady::of(&self.steps, false);
        let judged = match steady.as_ref().is_some_and(|own| own.usual != own.total) {
            true => Part::UsualSteps,
            false => Part::Steps,
        };
        Some(Run {
            trace: 0,
            process,
            rank: input.directory.rank(process),
            pid: input.directory.pid(process),
            api,
            recorded_from_ns: input.common(recorded_ns),
            is_imported: input.property("imported_from").is_some(),
            estimated_steps: None,
            steady,
            watched: Steady::of(&self.steps, true),
            has_its_start: input.kept_from_ns().is_none(),
            active: self.active,
            has_untimed: self.has_untimed,
            hottest: self.kernels.hottest(Part::All, labels),
            hottest_in_steps: self.kernels.hottest(judged, labels),
            layer: match self.marks {
                Some(_) => None,
                None => layers::example(input, process, self.count as usize),
            },
            later_step_ns,
            after_steps_ns,
            backlog: self.backlog,
            marker: self.marks.map(|marks| marks.name),
            steps: self.steps,
        })
    }
}
