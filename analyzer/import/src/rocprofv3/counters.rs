//! Joins counter collections with the kernel trace, and writes them.

use std::collections::BTreeMap;

use anyhow::Result;
use gprec_format::{Counter, CounterSamples, MeasuredKernel, MeasuredLaunch};
use rustc_hash::FxHashMap;

use super::capture::Capture;
use crate::chunks::{CHUNK_ROWS, in_chunks};
use crate::output::Output;
use crate::sink::{Placed, Text, Work};

const CHUNK_VALUES: usize = 1 << 18;

/// Returns the index of each measurement's work, which is added if no kernel trace had it.
pub(super) fn join(capture: &mut Capture) -> Vec<usize> {
    // ROCm 6.2's kernel trace has no dispatch ids, and then the correlation ids have to do.
    let key = |work: &Work| work.dispatch.ok_or(work.cause.correlation);
    let (events, mut traced) = (&mut capture.events, FxHashMap::<_, Vec<usize>>::default());
    for (at, work) in events.work.iter().enumerate().rev() {
        traced.entry(key(work)).or_default().push(at);
    }
    let mut launches = Vec::new();
    for measured in capture.measured.values().map(|measured| measured.work) {
        // Another run's files have the same ids.
        let is_same = |&mut at: &mut usize| {
            let traced = &events.work[at];
            let spans = traced.span.zip(measured.span);
            events.shape_of(traced).name == events.shape_of(&measured).name
                && spans.is_none_or(|(a, b)| a[0] <= b[1] && b[0] <= a[1])
        };
        let mut keys = [key(&measured), Err(measured.cause.correlation)].into_iter();
        let found = keys.find_map(|key| traced.get_mut(&key)?.pop_if(is_same));
        launches.push(found.unwrap_or(events.work.len()));
        events.work.extend(found.is_none().then_some(measured));
    }
    launches
}

pub(super) fn write(
    capture: &Capture,
    launches: &[usize],
    placed: &Placed,
    output: &mut Output,
) -> Result<()> {
    let mut by_counters = BTreeMap::<Vec<Text>, Vec<_>>::new();
    for (measured, &at) in capture.measured.values().zip(launches) {
        let (command, values) = (&placed.commands[at], measured.values.values());
        let row = MeasuredLaunch {
            kernel: 0,
            correlation: command.correlation,
            launch_ns: command.launch_ns,
            values: values
                .map(|&value| value.is_finite().then_some(value))
                .collect(),
        };
        let rows = by_counters.entry(measured.values.keys().copied().collect());
        let kernel = (command.operation, measured.passes.len() as u32);
        rows.or_default().push((command.start_ns, (kernel, row)));
    }
    let kernel = |&(shape, passes): &(u32, u32)| {
        let operation = placed.operation(&capture.events, shape);
        let name_bytes = operation.name.len();
        let kernel = MeasuredKernel {
            name: operation.name,
            kernel_id: operation.kernel_id,
            device: operation.device,
            serialised: true,
            passes,
        };
        (kernel, name_bytes)
    };
    for (names, mut rows) in by_counters {
        rows.sort_by_key(|&(start_ns, _)| start_ns);
        let rows = rows.into_iter().map(|(_, row)| row);
        let max_rows = CHUNK_VALUES.div_ceil(names.len().max(1)).min(CHUNK_ROWS);
        in_chunks(
            rows,
            max_rows,
            kernel,
            |row| &mut row.kernel,
            |kernels, rows| {
                output.write(&CounterSamples {
                    process: placed.process(),
                    counters: names
                        .iter()
                        .map(|&name| describe(capture.text(name)))
                        .collect(),
                    kernels,
                    rows,
                })
            },
        )?;
    }
    Ok(())
}

/// The files give no units. Those of rocprofv3's derived counters follow from their names.
fn describe(name: &str) -> Counter {
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let (unit, ratio) = match name {
        "FETCH_SIZE" | "WRITE_SIZE" | "FetchSize" | "WriteSize" | "RDATA1_SIZE" | "WDATA1_SIZE" => {
            (Some("KiB"), false)
        }
        "ALUStalledByLDS" | "L2CacheHit" | "LDSBankConflict" | "WaveDepWait" | "WaveExec"
        | "WaveIssueWait" | "WAVE_DEP_WAIT" | "WAVE_ISSUE_WAIT" => (Some("%"), true),
        _ if ends(&[
            "Util",
            "_UTIL",
            "Utilization",
            "Rate",
            "Busy",
            "Stalled",
            "Percent",
        ]) =>
        {
            (Some("%"), true)
        }
        _ if ends(&["Latency", "WaveDuration"]) => (Some("cycles"), true),
        _ if ends(&["Insts"]) => (Some("per wave"), true),
        "AvgNumActiveThreads" | "BANDWIDTH_EA" | "LdsBankConflict" | "MAX_WAVE_SIZE" => {
            (None, true)
        }
        _ => (
            None,
            ends(&["_avr", "_min", "_max", "_NUM", "PerCU", "PerActiveCU"]),
        ),
    };
    Counter {
        name: name.into(),
        unit: unit.map(Into::into),
        ratio,
    }
}
