//! Reads a run from a report that was saved as JSON, by this release or an earlier one.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use gprec_format::{DeviceType, Exit};
use serde::Deserialize;

use super::load::Load;
use super::{Chosen, Entry, Row, Run, Steps, Subject};
use crate::base::{Name, Selection};
use crate::steps::Mean;

const MAX_REPORT_BYTES: u64 = 256 << 20;
const HEAD_BYTES: u64 = 4 << 10;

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
    #[serde(default)]
    ranges: Vec<Row>,
    verdict: Option<Verdict>,
    #[serde(default)]
    selection: Chosen,
}

#[derive(Deserialize)]
struct Verdict {
    steps: Option<u64>,
    step_ns: Option<u64>,
    /// These two are null if the median step cannot stand for the run.
    step_p10_ns: Option<u64>,
    step_p25_ns: Option<u64>,
    step_mean_ns: Option<u64>,
    step_mean_error_ns: Option<u64>,
    after_steps_ns: Option<u64>,
}

#[derive(Deserialize)]
struct Health {
    complete: bool,
    exit_code: Option<i32>,
    signal: Option<i32>,
    calls_kept: Option<String>,
    cpu_times: Option<Load>,
}

#[derive(Deserialize)]
struct Device {
    id: Option<u64>,
    #[serde(rename = "type")]
    device_type: Option<String>,
    span_ns: Option<u64>,
    name: Option<String>,
    kernel_ns: Option<u128>,
    busy_ns: Option<u64>,
}

/// Returns the text, and the number of bytes that it was made from.
fn read_text(path: &Path, limit: u64) -> Result<(String, u64)> {
    let mut bytes = Vec::new();
    (File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)))
        .with_context(|| format!("{} cannot be read", path.display()))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok((text.into_owned(), bytes.len() as u64))
}

/// Tells a report from traces. A trace is mapped, so a pipe can only be a report.
pub fn is_saved_report(path: &Path) -> Result<bool> {
    Ok(match fs::metadata(path) {
        Ok(file) if file.is_file() => read_text(path, HEAD_BYTES)?.0.trim_start().starts_with('{'),
        Ok(file) => !file.is_dir(),
        Err(_) => false,
    })
}

fn sum(times: impl Iterator<Item = Option<u128>>) -> u128 {
    times.flatten().fold(0, u128::saturating_add)
}

impl Run {
    /// `chosen` are the options of the comparison, which made `selection`.
    pub fn read_saved(path: &Path, selection: &Selection, chosen: &Chosen) -> Result<Self> {
        let name = path.display().to_string();
        let (text, bytes) = read_text(path, MAX_REPORT_BYTES + 1)?;
        ensure!(
            bytes <= MAX_REPORT_BYTES,
            "{name} is over the limit of {} MiB for a report; compare the traces",
            MAX_REPORT_BYTES >> 20
        );
        let report: Report = serde_json::from_str(&text).map_err(|error| {
            anyhow!(
                "{name} is not a whole report: {error}; save one with `ganalyze report --format \
                 json`"
            )
        })?;
        ensure!(
            report.schema == 1,
            "{name} is a report of schema {}, and this release reads schema 1; upgrade ganalyze",
            report.schema
        );
        let (part, wanted) = (report.selection.of_the_part(), chosen.of_the_part());
        ensure!(
            wanted.is_empty() || wanted == part,
            "{name} has the totals of {}, so `{wanted}` cannot be applied to it; give `ganalyze \
             report` the same options when you save it, or compare the traces",
            part.coverage()
        );
        let listed_ns = sum(report.kernels.iter().map(|kernel| kernel.total_ns));
        let kernel_ns = sum(report.devices.iter().map(|device| device.kernel_ns));
        let is_gpu = |device: &&Device| {
            (device.device_type.as_ref()).is_some_and(|name| name != DeviceType::Cpu.name())
        };
        let gpus = BTreeSet::from_iter(report.devices.iter().filter(is_gpu).flat_map(|gpu| gpu.id));
        let entry = |subject, row: Row| {
            let id = (row.kernel_id.as_ref()).and_then(|id| u64::from_str_radix(id, 16).ok());
            let name = match subject {
                Subject::Range => Name::of_text(&row.name),
                _ => Name::new(row.symbol.as_ref().unwrap_or(&row.name).clone(), id),
            };
            let is_on_gpu = row.device.is_some_and(|device| gpus.contains(&device));
            Entry {
                subject,
                name,
                row,
                is_on_gpu,
            }
        };
        let tables = [
            (Subject::Kernel, report.kernels),
            (Subject::Batch, report.batches),
            (Subject::Transfer, report.transfers),
            (Subject::Function, report.api),
            (Subject::Range, report.ranges),
        ];
        let entries = (tables.into_iter())
            .flat_map(|(subject, rows)| rows.into_iter().map(move |row| entry(subject, row)));
        let used = (report.devices.iter()).filter(|device| device.busy_ns != Some(0));
        let entries: Vec<Entry> = entries.filter(|entry| entry.is_in(selection)).collect();
        let steps = |verdict: &Verdict| {
            Some(Steps {
                count: verdict.steps.filter(|&count| count > 0)?,
                p10_ns: verdict.step_p10_ns?,
                p25_ns: verdict.step_p25_ns?,
                p50_ns: verdict.step_ns.filter(|&step_ns| step_ns > 0)?,
                mean: (verdict.step_mean_ns.zip(verdict.step_mean_error_ns))
                    .map(|(step_ns, error_ns)| Mean { step_ns, error_ns }),
                after_ns: verdict.after_steps_ns,
                is_on_gpu: entries.iter().any(|entry| entry.is_on_gpu),
            })
        };
        let health = report.health;
        Ok(Self {
            name,
            wall_ns: report.wall_ns,
            covered_ns: report.wall_ns,
            span_ns: used.clone().filter_map(|device| device.span_ns).max(),
            steps: report.verdict.as_ref().and_then(steps),
            entries,
            device_count: used.clone().count(),
            devices: used.filter_map(|device| device.name.clone()).collect(),
            load: health.cpu_times,
            is_complete: health.complete,
            exit: (health.signal.map(Exit::Signal)).or(health.exit_code.map(Exit::Code)),
            calls_kept: health.calls_kept,
            unlisted_ns: match selection.names_kernels() {
                true => 0,
                false => kernel_ns.saturating_sub(listed_ns),
            },
            lacks_kernels: kernel_ns > listed_ns
                && (chosen.kernels().is_none() || chosen.kernels() != report.selection.kernels()),
            part,
            predates_steps: report.verdict.is_none(),
        })
    }
}
