//! One side of a comparison. Traces are read through their JSON report, so that a saved report
//! and the traces that it was made from cannot compare differently.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use crate::input::Inputs;
use crate::names::Name;
use crate::report;
use crate::selection::Selection;

const MAX_REPORT_BYTES: u64 = 256 << 20;
const HEAD_BYTES: u64 = 4 << 10;

pub(super) type DeviceTimes = BTreeMap<Option<u64>, u128>;

pub(super) struct Origin {
    path: PathBuf,
    /// `None` for a saved report.
    traces: Option<Inputs>,
}

pub(super) struct Run {
    pub name: String,
    pub wall_ns: Option<u64>,
    pub entries: Vec<Entry>,
    /// The names of the devices that did any work.
    devices: BTreeSet<String>,
    health: Health,
    lacks_kernels: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Kernel,
    Batch,
    Transfer,
    Function,
}

pub(super) struct Entry {
    pub subject: Subject,
    pub name: Arc<Name>,
    pub row: Row,
}

/// What a comparison needs of a row of any of the report's tables.
#[derive(Deserialize)]
pub(super) struct Row {
    #[serde(alias = "kind")]
    name: String,
    symbol: Option<String>,
    kernel_id: Option<String>,
    pub device: Option<u64>,
    pub backend: Option<String>,
    pub calls: u128,
    timed: Option<u128>,
    pub total_ns: Option<u128>,
    pub min_ns: Option<u64>,
    pub p25_ns: Option<u64>,
    pub p50_ns: Option<u64>,
    pub max_ns: Option<u64>,
    instrumented: Option<u64>,
    serialised: Option<u64>,
}

impl Row {
    pub(super) fn timed(&self) -> u128 {
        self.timed.unwrap_or(self.calls)
    }
}

#[derive(Deserialize)]
struct Report {
    schema: u32,
    wall_ns: Option<u64>,
    health: Health,
    devices: Vec<Device>,
    kernels: Vec<Row>,
    #[serde(default)]
    batches: Vec<Row>,
    transfers: Vec<Row>,
    api: Vec<Row>,
}

#[derive(Deserialize)]
struct Health {
    complete: bool,
    exit_code: Option<i32>,
    signal: Option<i32>,
    calls_kept: Option<String>,
}

#[derive(Deserialize)]
struct Device {
    name: Option<String>,
    kernel_ns: Option<u128>,
    busy_ns: Option<u64>,
}

fn read_text(path: &Path, limit: u64) -> Result<(String, u64)> {
    let mut bytes = Vec::new();
    (File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)))
        .with_context(|| format!("{} cannot be read", path.display()))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok((text.into_owned(), bytes.len() as u64))
}

impl Origin {
    pub(super) fn find(path: &Path) -> Result<Self> {
        // A trace is mapped, so a pipe can only be a report.
        let is_report = match fs::metadata(path) {
            Ok(it) if it.is_file() => read_text(path, HEAD_BYTES)?.0.trim_start().starts_with('{'),
            Ok(it) => !it.is_dir(),
            Err(_) => false,
        };
        let traces = (!is_report).then(|| Inputs::find(&path.to_owned().into()));
        Ok(Self {
            path: path.into(),
            traces: traces.transpose()?,
        })
    }

    pub(super) fn includes(&self, path: &Path) -> bool {
        match &self.traces {
            Some(traces) => traces.include(path),
            None => fs::canonicalize(path)
                .is_ok_and(|path| fs::canonicalize(&self.path).is_ok_and(|own| own == path)),
        }
    }

    pub(super) fn read(&self, selection: &Selection) -> Result<Run> {
        let name = self.path.display().to_string();
        let json = match &self.traces {
            Some(traces) => report::whole_json(traces, selection.window()?)?,
            None => {
                let (text, bytes) = read_text(&self.path, MAX_REPORT_BYTES + 1)?;
                let limit = MAX_REPORT_BYTES >> 20;
                ensure!(
                    bytes <= MAX_REPORT_BYTES,
                    "{name} is over the limit of {limit} MiB for a report; compare the traces"
                );
                text.into_bytes()
            }
        };
        let report: Report = serde_json::from_slice(&json).map_err(|error| {
            anyhow!(
                "{name} is not a whole report: {error}; save one with `ganalyze report --format \
                 json`, or turn another tool's file into a trace with `ganalyze import`"
            )
        })?;
        ensure!(
            report.schema == 1,
            "{name} is a report of schema {}, and this release reads schema 1; upgrade ganalyze",
            report.schema
        );
        Ok(Run::new(name, report, selection))
    }
}

fn sum(times: impl Iterator<Item = Option<u128>>) -> u128 {
    times.flatten().fold(0, u128::saturating_add)
}

impl Run {
    fn new(name: String, report: Report, selection: &Selection) -> Self {
        let lacks_kernels = sum(report.kernels.iter().map(|it| it.total_ns))
            < sum(report.devices.iter().map(|it| it.kernel_ns));
        let tables = [
            (Subject::Kernel, report.kernels),
            (Subject::Batch, report.batches),
            (Subject::Transfer, report.transfers),
            (Subject::Function, report.api),
        ];
        let entries = tables.into_iter().flat_map(|(subject, rows)| {
            rows.into_iter().map(move |row| {
                let id = (row.kernel_id.as_ref()).and_then(|it| u64::from_str_radix(it, 16).ok());
                let name = Name::new(row.symbol.as_ref().unwrap_or(&row.name).clone(), id);
                Entry { subject, name, row }
            })
        });
        // To name kernels is to ask about them alone.
        let is_kept = |entry: &Entry| match entry.subject {
            Subject::Kernel => selection.keeps_kernel(&entry.name),
            _ => !selection.names_kernels(),
        };
        let used = report
            .devices
            .into_iter()
            .filter(|it| it.busy_ns != Some(0));
        Self {
            name,
            wall_ns: report.wall_ns,
            entries: entries.filter(is_kept).collect(),
            devices: used.filter_map(|device| device.name).collect(),
            health: report.health,
            lacks_kernels: lacks_kernels && !selection.names_kernels(),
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
        let health = &self.health;
        let is_marked = |it: &Entry| it.row.instrumented.max(it.row.serialised) > Some(0);
        let doubts = [
            (
                !health.complete,
                "is incomplete, so what it lacks can look new or gone; its report says why",
            ),
            (
                health.signal.is_some() || health.exit_code.is_some_and(|code| code != 0),
                "is of a program that failed",
            ),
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

/// The reasons not to trust a comparison of the two.
pub(super) fn doubts(base: &Run, new: &Run) -> Vec<String> {
    let mut doubts: Vec<String> = base.doubts().chain(new.doubts()).collect();
    doubts.dedup();
    if base.devices != new.devices && !base.devices.is_empty() && !new.devices.is_empty() {
        let list = |run: &Run| Vec::from_iter(run.devices.iter().cloned()).join(" and ");
        let (base, new) = (list(base), list(new));
        doubts.push(format!("the devices differ: {base}, then {new}"));
    }
    if let (Some(base), Some(new)) = (&base.health.calls_kept, &new.health.calls_kept)
        && base != new
    {
        doubts.push(format!(
            "the calls that were kept differ ({base}, then {new}), so functions can look new or gone"
        ));
    }
    doubts
}
