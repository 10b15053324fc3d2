//! One side of a comparison.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gprec_format::{CommandKind, DeviceType, Exit};
use serde::Deserialize;

use crate::base::{Name, Selection};
use crate::summary::{Figures, Summary};

pub(super) type DeviceTimes = BTreeMap<Option<u64>, u128>;

pub struct Run {
    pub name: String,
    pub wall_ns: Option<u64>,
    /// The rows of the report's tables, in the report's order.
    pub(super) entries: Vec<Entry>,
    /// The names of the devices that did any work.
    pub(super) devices: BTreeSet<String>,
    pub(super) is_complete: bool,
    pub(super) has_failed: bool,
    pub(super) calls_kept: Option<String>,
    /// Whether it was saved with only some of its kernels.
    pub(super) lacks_kernels: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Kernel,
    Batch,
    Transfer,
    Function,
}

pub struct Entry {
    pub subject: Subject,
    pub name: Arc<Name>,
    pub row: Row,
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
}

impl Entry {
    fn new(
        subject: Subject,
        figures: &Figures,
        device: Option<u64>,
        device_type: Option<&str>,
    ) -> Self {
        let (times, [instrumented, serialised]) = (figures.times, figures.marked.map(Some));
        let row = Row {
            device,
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
        Self { subject, name, row }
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
    pub fn of(name: String, summary: &Summary, selection: &Selection) -> Self {
        let mut entries = Vec::new();
        let mut add = |subject, mut rows: Vec<&Figures>, device, device_type| {
            rows.sort_by(|a, b| a.compare(b, |figures| Some(figures.times?.total)));
            let rows = rows
                .into_iter()
                .map(|figures| Entry::new(subject, figures, device, device_type));
            entries.extend(rows.filter(|entry| entry.is_in(selection)));
        };
        for device in &summary.devices {
            let (id, of) = (Some(device.id), |kind| device.figures(kind).collect());
            add(Subject::Kernel, of(CommandKind::Kernel), id, None);
            add(Subject::Batch, of(CommandKind::Batch), id, None);
            add(Subject::Transfer, device.transfers().collect(), id, None);
        }
        for functions in summary.function_groups() {
            let device_type = functions[0].device_type.map(DeviceType::name);
            let rows = functions.into_iter().map(|function| &function.figures);
            add(Subject::Function, rows.collect(), None, device_type);
        }
        entries.sort_by_key(|entry| entry.subject);
        let used =
            (summary.devices.iter()).filter(|device| device.busy_ns > 0 || !device.is_timed());
        Self {
            name,
            wall_ns: summary.wall_ns,
            entries,
            devices: used
                .filter_map(|used| Some(used.device.as_ref()?.name.clone()))
                .collect(),
            is_complete: summary.is_complete(),
            has_failed: summary.exit().is_some_and(|exit| exit != Exit::Code(0)),
            calls_kept: summary.calls_kept().map(String::from),
            lacks_kernels: false,
        }
    }

    pub(super) fn device_ns(&self) -> DeviceTimes {
        let mut times = DeviceTimes::new();
        for Entry { row, .. } in &self.entries {
            let time = times.entry(row.device).or_default();
            *time = time.saturating_add(row.total_ns.unwrap_or(0));
        }
        times
    }

    fn doubts(&self) -> impl Iterator<Item = String> {
        let is_marked = |entry: &Entry| entry.row.instrumented.max(entry.row.serialised) > Some(0);
        let doubts = [
            (
                !self.is_complete,
                "is incomplete, so what it lacks can look new or gone; its report says why",
            ),
            (self.has_failed, "is of a program that failed"),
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
