//! The model of a job's time: each process's run, cut into start-up, steps and the end.
//!
//! `read` streams the commands of each process to a `Cutter`, a page at a time. The cutter takes
//! the steps from the program's ranges (`marked`), or else from the sequence of its launches
//! (`sequence`, `period`), and `account` says what the devices did in each. `steady` then sets the
//! warm-up apart. `docs/steps.md` has the definitions.

mod account;
mod backlog;
mod cutter;
mod hottest;
mod layers;
mod marked;
mod period;
mod read;
mod sample;
mod sequence;
mod steady;
mod trend;
mod work;

use anyhow::Result;
use gprec_format::{Api, DeviceId, ProcessId};
use rayon::prelude::*;

use crate::base::{Selection, Window};
use crate::input::{Input, Inputs};

pub use account::{Account, Bound};
pub(crate) use account::{BRIEF_NS, MAX_DELAY_NS, is_held};
pub use hottest::Hottest;
pub use sample::spaced;
pub use steady::{Mean, Steady};
pub use trend::{Change, Part};

/// The report examines no more traces than this, and no more processes of each.
pub(crate) const EXAMINED: usize = 8;

/// A process can stand for the job if its device did this share of the work of the busiest one's.
const MAIN_SHARE: f64 = 0.75;

/// The processes of a job that ran commands, in the order of their ranks.
#[derive(Default)]
pub struct Job {
    pub runs: Vec<Run>,
    pub warnings: Vec<String>,
}

/// The time of one process. Its times are on the common time base.
pub struct Run {
    /// The index of its trace among the inputs' sources.
    pub trace: usize,
    pub process: ProcessId,
    pub rank: Option<u32>,
    pub pid: Option<u32>,
    /// The API of the device that ran its first command.
    pub api: Api,
    /// When the recording of it began.
    pub recorded_from_ns: u64,
    /// Whether another tool recorded it, which may have begun long after the program did.
    pub is_imported: bool,
    /// The range that marks the steps, unless they were found from the launches.
    pub marker: Option<String>,
    /// The name of some layer, if what was found are not steps but the layers of a model.
    pub layer: Option<String>,
    /// If only steps of the warm-up are selected, this is the median length of those that follow.
    pub later_step_ns: Option<u64>,
    /// The time from the end of the last step to that of the last command, if all of it is selected.
    pub after_steps_ns: Option<u64>,
    /// The steps whose middle lies in the selected window.
    pub steps: Vec<Step>,
    /// When the commands that were queued before the capture began ran, by the number of their step.
    pub backlog: Vec<(Window, u64)>,
    /// If only a sample was read, `steps` are those of the sample, and this estimates their number.
    pub estimated_steps: Option<u64>,
    /// This is `None` if no step has an account.
    pub steady: Option<Steady>,
    /// The same of the steps that were only watched.
    pub watched: Option<Steady>,
    /// This is false if `gprec --keep` has let the start of the run go.
    has_its_start: bool,
    /// The recorded time from the first command to the last, within the window.
    pub active: Account,
    pub has_untimed: bool,
    /// The compute kernel that ran longest: in the steps that say what bounds the job, and in all of
    /// `active`.
    pub hottest_in_steps: Option<Hottest>,
    pub hottest: Option<Hottest>,
}

#[derive(Clone, Copy)]
pub struct Step {
    /// Steps count from 0 in each process.
    pub number: u64,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// The commands that it launched, and how many of those are kernels.
    pub launches: u32,
    pub kernels: u32,
    /// When the first of those was launched, and just after the last was.
    pub launched: Window,
    /// This is `None` if some of its commands have no times, since unknown time is not idle time.
    pub account: Option<Account>,
    /// Whether it lacks an account only because commands were not to be timed.
    pub is_watched: bool,
}

impl Step {
    pub fn end_ns(&self) -> u64 {
        self.start_ns + self.duration_ns
    }
}

impl Run {
    /// Names the process by its rank, or else by its pid.
    pub fn name(&self) -> Option<String> {
        let rank = self.rank.map(|rank| format!("rank {rank}"));
        rank.or(self.pid.map(|pid| format!("pid {pid}")))
    }

    /// Says what sets one of its steps apart, if anything does.
    pub fn remark(&self, step: &Step) -> Option<&'static str> {
        match self.steady_of(step) {
            _ if step.account.is_none() && !step.is_watched => Some("untimed"),
            Some(steady) if steady.is_warm_up(step) => Some("warm-up"),
            Some(steady) if steady.is_slow(step) => Some("slow"),
            _ => None,
        }
    }

    /// Returns the steady steps of this step's kind.
    pub fn steady_of(&self, step: &Step) -> Option<&Steady> {
        [&self.steady, &self.watched][usize::from(step.is_watched)].as_ref()
    }

    /// Returns the steady steps that best give the length of a step: the timed ones, or the watched
    /// ones if those are more.
    pub fn paced(&self) -> Option<&Steady> {
        let both = self.watched.iter().chain(&self.steady);
        both.max_by_key(|steady| steady.steps)
    }

    pub fn step_count(&self) -> u64 {
        self.estimated_steps.unwrap_or(self.steps.len() as u64)
    }

    /// Returns the time before the steady steps: start-up, and the steps of the warm-up.
    pub fn startup_ns(&self) -> Option<u64> {
        let both = self.steady.iter().chain(&self.watched);
        let steady = both.min_by_key(|steady| steady.window.start_ns)?;
        let is_known =
            self.has_its_start && self.estimated_steps.is_none() && self.steps[0].number == 0;
        is_known.then(|| steady.window.start_ns.saturating_sub(self.recorded_from_ns))
    }

    /// Returns the steady state, unless most of the devices' work was done outside the steps.
    pub fn typical(&self) -> Option<&Steady> {
        let accounts = self.steps.iter().filter_map(|step| step.account);
        let busy_ns: u64 = accounts.map(|account| account.busy_ns()).sum();
        (self.steady.as_ref()).filter(|_| busy_ns >= self.active.busy_ns() / 3)
    }

    /// Returns the steady state, if its median step can stand for the run in a comparison. It cannot
    /// if a few long steps hold most of the devices' work.
    pub fn comparable(&self) -> Option<&Steady> {
        if let Some(watched) = self.paced().filter(|steady| steady.is_watched) {
            return Some(watched);
        }
        self.typical().filter(|steady| {
            let mean_busy_ns = steady.total.busy_ns() / steady.steps.max(1);
            steady.step_ns > mean_busy_ns / 3
        })
    }
}

/// Finds every step of each process of one trace, whatever window is selected.
pub fn of_trace(input: &Input, selection: &Selection) -> Vec<Run> {
    let step_range = selection.step_range.clone();
    read::runs(
        input,
        &Selection {
            step_range,
            ..Selection::ALL
        },
        Window::ALL,
        None,
    )
}

impl Job {
    /// Finds every step of every process.
    pub fn whole(inputs: &Inputs, selection: &Selection) -> Result<Self> {
        let found = inputs.map(|input| {
            let runs = read::runs(input, selection, Window::ALL, None);
            (runs, input.gaps())
        })?;
        let (runs, warnings): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        Ok(Self::new(runs.into_iter().enumerate(), warnings.concat()))
    }

    /// Examines a few processes, and only a sample of a very long run, so that the cost does not
    /// grow with the job.
    pub fn survey(inputs: &Inputs, selection: &Selection) -> Result<Self> {
        let traces: Vec<usize> = sample::spaced(inputs.sources().len(), EXAMINED).collect();
        Self::survey_some(inputs, selection, &traces, |_, _| true)
    }

    /// The same for these traces, and for the processes that use the devices that are wanted of each.
    pub(crate) fn survey_some(
        inputs: &Inputs,
        selection: &Selection,
        traces: &[usize],
        is_wanted: impl Fn(usize, DeviceId) -> bool + Sync,
    ) -> Result<Self> {
        let found = traces.par_iter().map(|&trace| {
            let input = inputs.open(&inputs.sources()[trace])?;
            let is_wanted = |device| is_wanted(trace, device);
            Ok((
                trace,
                sample::runs(&input, selection, traces.len(), is_wanted),
            ))
        });
        Ok(Self::new(found.collect::<Result<Vec<_>>>()?, Vec::new()))
    }

    fn new(traces: impl IntoIterator<Item = (usize, Vec<Run>)>, warnings: Vec<String>) -> Self {
        let numbered = |(trace, runs): (usize, Vec<Run>)| {
            runs.into_iter().map(move |run| Run { trace, ..run })
        };
        let mut runs: Vec<Run> = traces.into_iter().flat_map(numbered).collect();
        runs.sort_by_key(|run| run.rank);
        Self { runs, warnings }
    }

    /// Returns the process that stands for the job: the one that kept its devices busy longest, or
    /// with no device times, one that has steps. A rank with far less to compute than another is
    /// passed over, since its device is busy waiting for that one.
    pub fn main(&self) -> Option<&Run> {
        let work_ns = |run: &Run| (run.active.compute_ns + run.active.transfer_ns) as f64;
        let least_ns = MAIN_SHARE * self.runs.iter().map(work_ns).fold(0.0, f64::max);
        let runs = self
            .runs
            .iter()
            .rev()
            .filter(|run| work_ns(run) >= least_ns);
        runs.max_by_key(|run| (run.active.busy_ns(), run.watched.is_some()))
    }

    /// Returns the time in which any process was in one of these steps.
    pub fn window_of(&self, numbers: &std::ops::Range<u64>) -> Option<Window> {
        let steps = || {
            let all = self.runs.iter().flat_map(|run| &run.steps);
            all.filter(|step| numbers.contains(&step.number))
        };
        Some(Window {
            start_ns: steps().map(|step| step.start_ns).min()?,
            end_ns: steps().map(Step::end_ns).max()?,
        })
    }
}
