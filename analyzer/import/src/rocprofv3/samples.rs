//! Gives PC samples the kernel of their dispatch, and writes them.

use std::collections::BTreeMap;

use anyhow::Result;
use gprec_format::{Api, PcSamples, SampledKernel, SampledSite};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::capture::{Capture, Sampled, Site};
use crate::output::Output;
use crate::sink::{Placed, Text};

/// Dispatches that begin within this time share chunks, which is what a window of time chooses.
const PERIOD_NS: u64 = 100_000_000;

/// A sample further than this from its dispatch is of another run, which had the same ids.
const NEAR_NS: u64 = 1_000_000_000;

/// A chunk ends once its sites take this much.
const CHUNK_BYTES: usize = 4 << 20;

/// Numbers of samples, keyed by the kernel's shape if it is known, then by site and by reason.
type Counts = BTreeMap<(Option<u32>, Site), BTreeMap<Text, u64>>;

/// Returns the number of samples.
pub(super) fn write(capture: &Capture, placed: &Placed, output: &mut Output) -> Result<u64> {
    let dispatches = capture
        .events
        .work
        .iter()
        .filter_map(|work| Some((work.dispatch?, work)));
    let dispatches: FxHashMap<_, _> = dispatches.collect();
    let (mut periods, mut all, mut unmatched) = (BTreeMap::new(), 0, 0);
    for (id, Sampled { span, counts }) in &capture.sampled {
        let is_near = |its: [u64; 2]| {
            span[0].saturating_sub(its[1]) <= NEAR_NS && its[0].saturating_sub(span[1]) <= NEAR_NS
        };
        let work = dispatches
            .get(id)
            .filter(|work| work.span.is_none_or(is_near));
        let [start_ns, end_ns] = span.map(|time| placed.time_ns(time));
        let (covered, sums) =
            (periods.entry(start_ns / PERIOD_NS)).or_insert(([start_ns, end_ns], Counts::new()));
        *covered = [covered[0].min(start_ns), covered[1].max(end_ns)];
        for (&(site, reason), &count) in counts {
            let reasons = sums.entry((work.map(|work| work.shape), site)).or_default();
            *reasons.entry(reason).or_default() += count;
            all += count;
            unmatched += if work.is_none() { count } else { 0 };
        }
    }
    if unmatched > 0 {
        output.report("samples-without-kernel", false, || {
            format!(
                "{unmatched} of {all} samples match no kernel; for their names, import the same \
                 run's kernel trace with them"
            )
        });
    }
    for (span, counts) in periods.into_values() {
        write_period(span, counts, capture, placed, output)?;
    }
    Ok(all)
}

fn write_period(
    [start_ns, end_ns]: [u64; 2],
    counts: Counts,
    capture: &Capture,
    placed: &Placed,
    output: &mut Output,
) -> Result<()> {
    let mut counts = counts.into_iter().peekable();
    while counts.peek().is_some() {
        let (mut reasons, mut kernels, mut bytes) = (IndexSet::new(), BTreeMap::new(), 0);
        while bytes < CHUNK_BYTES
            && let Some(((shape, site), by_reason)) = counts.next()
        {
            let kernel = kernels.entry(shape).or_insert_with(|| {
                let operation = shape.map(|shape| placed.operation(&capture.events, shape));
                let operation = operation.as_ref();
                bytes += operation.map_or(0, |operation| operation.name.len());
                SampledKernel {
                    name: operation.map(|operation| operation.name.clone()),
                    kernel_id: operation.and_then(|operation| operation.kernel_id),
                    ..SampledKernel::default()
                }
            });
            let (comment, instruction) =
                (capture.text(site.comment), capture.text(site.instruction));
            let (file, line) = place(comment).unzip();
            let numbered = |(reason, count)| (reasons.insert_full(reason).0 as u32, count);
            bytes += size_of::<SampledSite>() + comment.len() + instruction.len();
            kernel.sites.push(SampledSite {
                address: site.address,
                offset: None,
                file,
                line,
                instruction: (!instruction.is_empty()).then(|| instruction.into()),
                counts: by_reason.into_iter().map(numbered).collect(),
            });
        }
        output.write(&PcSamples {
            process: placed.process(),
            api: Api::Hip,
            start_ns,
            end_ns,
            overflowed: false,
            reasons: reasons
                .iter()
                .map(|&reason| capture.text(reason).into())
                .collect(),
            kernels: kernels.into_values().collect(),
        })?;
    }
    Ok(())
}

/// Returns the file and line of a comment such as `scale.hip:12`. Callers of inlined code follow
/// arrows.
fn place(comment: &str) -> Option<(String, u32)> {
    let (file, line) = comment.split(" -> ").next()?.rsplit_once(':')?;
    Some((file.into(), line.trim().parse().ok()?))
}
