//! One side of a comparison.

use std::collections::BTreeSet;
use std::sync::Arc;

use gprec_format::{CommandKind, DeviceType, Exit};
use serde::Deserialize;

use super::Chosen;
use super::load::Load;
use crate::base::{Name, Selection};
use crate::steps::{Job, Mean};
use crate::summary::{DeviceSummary, Figures, RangeRow, Summary};

pub struct Run {
    pub name: String,
    pub wall_ns: Option<u64>,
    /// How much of that time was read.
    pub(super) covered_ns: Option<u64>,
    /// The longest time from a device's first command to its last.
    pub(super) span_ns: Option<u64>,
    pub steps: Option<Steps>,
    /// The rows of the report's tables, in the report's order.
    pub(super) entries: Vec<Entry>,
    /// The names of the devices that did any work.
    pub(super) devices: BTreeSet<String>,
    /// How many devices did any work.
    pub(super) device_count: usize,
    pub(super) load: Option<Load>,
    pub(super) is_complete: bool,
    pub(super) exit: Option<Exit>,
    pub(super) calls_kept: Option<String>,
    /// The time of the kernels that were left out when it was saved.
    pub(super) unlisted_ns: u128,
    /// Whether any that were left out may be among those to compare.
    pub(super) lacks_kernels: bool,
    /// The options that chose the part of the run which it covers.
    pub(super) part: Chosen,
    /// Whether it was saved by a release that found no steps.
    pub(super) predates_steps: bool,
}

/// The steps of one rank, with the times of the steady ones.
#[derive(Clone, Copy)]
pub struct Steps {
    pub count: u64,
    pub p10_ns: u64,
    pub(super) p25_ns: u64,
    pub p50_ns: u64,
    pub(super) mean: Option<Mean>,
    /// The time from the end of the last step to that of the last command.
    pub(super) after_ns: Option<u64>,
    /// Whether any of their work ran on a device other than the host's own cores.
    pub(super) is_on_gpu: bool,
}

impl Steps {
    fn of(job: &Job, is_on_gpu: bool) -> Option<Self> {
        let run = job.main()?;
        let steady = run.comparable()?;
        Some(Self {
            count: run.step_count(),
            p10_ns: steady.p10_ns,
            p25_ns: steady.p25_ns,
            p50_ns: steady.step_ns,
            mean: steady.mean,
            after_ns: run.after_steps_ns,
            is_on_gpu,
        })
    }

    pub(super) fn total_ns(self) -> f64 {
        self.count as f64 * self.p50_ns as f64
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Kernel,
    Batch,
    Transfer,
    Function,
    Range,
}

impl Subject {
    pub(super) fn is_command(self) -> bool {
        matches!(self, Self::Kernel | Self::Batch | Self::Transfer)
    }
}

pub struct Entry {
    pub subject: Subject,
    pub name: Arc<Name>,
    pub row: Row,
    /// Whether it ran on a device other than the host's own cores.
    pub(super) is_on_gpu: bool,
}

/// What a comparison needs of a row of any of the report's tables. A saved report has these keys.
#[derive(Default, Deserialize)]
pub struct Row {
    pub device: Option<u64>,
    #[serde(rename = "backend")]
    pub device_type: Option<String>,
    pub calls: u128,
    timed: Option<u128>,
    pub total_ns: Option<u128>,
    pub min_ns: Option<u64>,
    pub p25_ns: Option<u64>,
    pub p50_ns: Option<u64>,
    pub max_ns: Option<u64>,
    /// Only a range has these two.
    kernel_ns: Option<u128>,
    transfer_ns: Option<u128>,
    instrumented: Option<u64>,
    serialised: Option<u64>,
    /// Only a saved report's rows have these three, from which the entry's name is made.
    #[serde(alias = "kind")]
    pub(super) name: String,
    pub(super) symbol: Option<String>,
    pub(super) kernel_id: Option<String>,
}

impl Row {
    pub(super) fn timed(&self) -> u128 {
        self.timed.unwrap_or(self.calls)
    }

    /// Returns the device time of the commands that were launched in a range.
    pub fn launched_ns(&self) -> Option<u128> {
        Some(self.kernel_ns?.saturating_add(self.transfer_ns?))
    }
}

impl Entry {
    fn new(
        subject: Subject,
        figures: &Figures,
        device: Option<&DeviceSummary>,
        device_type: Option<&str>,
    ) -> Self {
        let (times, [instrumented, serialised]) = (figures.times, figures.marked.map(Some));
        let row = Row {
            device: device.map(|device| device.id),
            device_type: device_type.map(String::from),
            calls: figures.calls,
            timed: Some(figures.timed().into()),
            total_ns: times.map(|times| times.total),
            min_ns: times.map(|times| times.min),
            p25_ns: times.map(|times| times.p25),
            p50_ns: times.map(|times| times.p50),
            max_ns: times.map(|times| times.max),
            instrumented,
            serialised,
            ..Row::default()
        };
        let name = Arc::clone(&figures.name);
        let device = device.and_then(|device| device.device.as_ref());
        let is_on_gpu = device.is_some_and(|device| device.device_type != DeviceType::Cpu);
        Self {
            subject,
            name,
            row,
            is_on_gpu,
        }
    }

    fn of_range(range: RangeRow) -> Self {
        let row = Row {
            calls: range.calls,
            total_ns: Some(range.total_ns),
            kernel_ns: range.work.map(|work| work.kernel_ns),
            transfer_ns: range.work.map(|work| work.transfer_ns),
            ..Row::default()
        };
        Self {
            subject: Subject::Range,
            name: Name::of_text(range.name),
            row,
            is_on_gpu: false,
        }
    }

    /// A user who names kernels asks about those alone.
    pub(super) fn is_in(&self, selection: &Selection) -> bool {
        match self.subject {
            Subject::Kernel => selection.keeps_kernel(&self.name),
            _ => !selection.names_kernels(),
        }
    }
}

impl Run {
    pub fn of(name: String, summary: &Summary, selection: &Selection, chosen: &Chosen) -> Self {
        let mut entries = Vec::new();
        let mut add = |subject, mut rows: Vec<&Figures>, device, device_type| {
            rows.sort_by(|a, b| a.compare(b, |figures| Some(figures.times?.total)));
            let rows = rows
                .into_iter()
                .map(|figures| Entry::new(subject, figures, device, device_type));
            entries.extend(rows.filter(|entry| entry.is_in(selection)));
        };
        for device in &summary.devices {
            let (own, of) = (Some(device), |kind| device.figures(kind).collect());
            add(Subject::Kernel, of(CommandKind::Kernel), own, None);
            add(Subject::Batch, of(CommandKind::Batch), own, None);
            add(Subject::Transfer, device.transfers().collect(), own, None);
        }
        for functions in summary.function_groups() {
            let device_type = functions[0].device_type.map(DeviceType::name);
            let rows = functions.into_iter().map(|function| &function.figures);
            add(Subject::Function, rows.collect(), None, device_type);
        }
        let ranges = summary.ranges.rows().into_iter().map(Entry::of_range);
        entries.extend(ranges.filter(|entry| entry.is_in(selection)));
        entries.sort_by_key(|entry| entry.subject);
        let used =
            (summary.devices.iter()).filter(|device| device.busy_ns > 0 || !device.is_timed());
        Self {
            name,
            wall_ns: summary.wall_ns,
            covered_ns: summary.wall_ns.map(|_| summary.covered_ns()),
            span_ns: used.clone().map(|used| used.span_ns).max(),
            steps: Steps::of(&summary.job, entries.iter().any(|entry| entry.is_on_gpu)),
            entries,
            device_count: used.clone().count(),
            devices: used
                .filter_map(|used| Some(used.device.as_ref()?.name.clone()))
                .collect(),
            load: summary.cpu_times().map(Load::from),
            is_complete: summary.is_complete(),
            exit: summary.exit(),
            calls_kept: summary.calls_kept().map(String::from),
            unlisted_ns: 0,
            lacks_kernels: false,
            part: chosen.of_the_part(),
            predates_steps: false,
        }
    }

    pub fn has_timed_work(&self) -> bool {
        let is_timed = |entry: &Entry| entry.subject.is_command() && entry.row.total_ns > Some(0);
        self.entries.iter().any(is_timed)
    }

    pub(super) fn is_on_gpu(&self) -> bool {
        self.entries.iter().any(|entry| entry.is_on_gpu)
    }

    /// Returns how many devices share the work of a step.
    pub(super) fn ranks(&self) -> f64 {
        self.device_count.max(1) as f64
    }

    /// Says why this run is no measure of its program, if it is none.
    pub(super) fn fault(&self) -> Option<String> {
        let fault = match self.exit {
            Some(Exit::Signal(signal)) => {
                format!("records a program that was killed by signal {signal}")
            }
            Some(Exit::Code(code)) if code != 0 => {
                format!("records a program that failed with status {code}")
            }
            _ if !self.is_complete => "is incomplete; its report says why".into(),
            _ => return None,
        };
        Some(format!("{} {fault}", self.name))
    }

    fn doubts(&self) -> impl Iterator<Item = String> {
        let is_marked = |entry: &Entry| entry.row.instrumented.max(entry.row.serialised) > Some(0);
        let doubts = [
            (
                self.lacks_kernels,
                "lists only some of its kernels; save it without --top and --kernels",
            ),
            (
                self.entries.iter().any(is_marked),
                "has launches that were instrumented or serialised, which changes their times",
            ),
        ];
        let found = doubts.into_iter().filter(|(is_so, _)| *is_so);
        found.map(|(_, doubt)| format!("{} {doubt}", self.name))
    }
}

/// Returns the reasons not to trust a comparison of the two.
pub(super) fn doubts(base: &Run, new: &Run) -> Vec<String> {
    let mut doubts: Vec<String> = base.doubts().chain(new.doubts()).collect();
    doubts.dedup();
    for (old, other) in [(base, new), (new, base)] {
        if old.predates_steps && other.steps.is_some() {
            doubts.push(format!(
                "{} is from a release that found no steps; save it again",
                old.name
            ));
        }
    }
    if base.part != new.part {
        let [base, new] =
            [base, new].map(|run| format!("{} covers {}", run.name, run.part.coverage()));
        doubts.push(format!("{base}, but {new}"));
    }
    if base.devices != new.devices && !base.devices.is_empty() && !new.devices.is_empty() {
        let list = |run: &Run| Vec::from_iter(run.devices.iter().cloned()).join(" and ");
        let (base, new) = (list(base), list(new));
        doubts.push(format!("the devices differ: {base}, then {new}"));
    }
    if let (Some(base), Some(new)) = (&base.calls_kept, &new.calls_kept)
        && base != new
    {
        doubts.push(format!(
            "the calls that were kept differ ({base}, then {new}), so functions can look new or gone"
        ));
    }
    doubts
}
