//! Turns the messages of `--stalls` into chunks. Samples are written as they come, and code ranges,
//! which come by the thousand, are gathered.

use gprec_format::{
    CodeRange, CodeRanges, CodeUnload, PcSamples, ProcessId, SampledKernel, SampledSite,
    StallLayout, StallReports,
};
use gprec_ring::{self as ring, CodeInfo, PcCount, StallMessage};

use crate::sink::{CHUNK_NAME_BYTES, CHUNK_ROWS, Sink};
use crate::vocabulary::{self, bounded};

/// Far more than any sampler has, and few enough to repeat in every chunk.
const MAX_REASONS: usize = 1024;
const MAX_REASON_BYTES: usize = 256;

pub(crate) struct StallLog {
    ranges: CodeRanges,
    name_bytes: usize,
}

impl StallLog {
    pub(crate) fn new(process: ProcessId) -> Self {
        Self {
            ranges: CodeRanges {
                process,
                ..CodeRanges::default()
            },
            name_bytes: 0,
        }
    }

    pub(crate) fn add(&mut self, message: StallMessage, sink: &mut Sink) {
        let (process, timebase) = (self.ranges.process, sink.timebase);
        let span = |[start, end]: [u64; 2]| {
            let end_ns = timebase.time_ns(end);
            (timebase.time_ns(start).min(end_ns), end_ns)
        };
        match message {
            StallMessage::Loaded {
                space,
                address,
                bytes,
                tick,
                code,
            } => {
                self.name_bytes += code.name.len();
                self.ranges.loaded.push(CodeRange {
                    space,
                    address,
                    bytes,
                    time_ns: timebase.time_ns(tick),
                    name: bounded(code.name),
                    kernel_id: code.kernel,
                    module: code.module,
                });
            }
            StallMessage::Unloaded {
                space,
                address,
                tick,
            } => self.ranges.unloaded.push(CodeUnload {
                space,
                address,
                time_ns: timebase.time_ns(tick),
            }),
            StallMessage::Reports {
                space,
                layout,
                tile,
                ticks,
                period_ns,
                overflowed,
                bytes,
            } => {
                // A trace that is cut after these reports can still name their kernels.
                self.flush(sink);
                let (start_ns, end_ns) = span(ticks);
                sink.write(&StallReports {
                    bytes,
                    process,
                    space,
                    layout: match layout {
                        ring::StallLayout::Pvc => StallLayout::PVC,
                        ring::StallLayout::Xe2 => StallLayout::XE2,
                        ring::StallLayout::Xe3p => StallLayout::XE3P,
                    },
                    tile,
                    start_ns,
                    end_ns,
                    period_ns,
                    overflowed,
                });
            }
            StallMessage::Samples {
                api,
                ticks,
                overflowed,
                reasons,
                functions,
            } => {
                let (start_ns, end_ns) = span(ticks);
                let empty = PcSamples {
                    process,
                    api: vocabulary::api(api),
                    start_ns,
                    end_ns,
                    overflowed,
                    reasons,
                    kernels: Vec::new(),
                };
                write_samples(empty, functions, sink);
            }
        }
        let rows = self.ranges.loaded.len() + self.ranges.unloaded.len();
        if rows >= CHUNK_ROWS || self.name_bytes >= CHUNK_NAME_BYTES {
            self.flush(sink);
        }
    }

    pub(crate) fn flush(&mut self, sink: &mut Sink) {
        if !(self.ranges.loaded.is_empty() && self.ranges.unloaded.is_empty()) {
            sink.write(&self.ranges);
            *self = Self::new(self.ranges.process);
        }
    }
}

/// Writes as many chunks as it takes to keep each well within the format's limits.
fn write_samples(
    mut chunk: PcSamples,
    functions: Vec<(Option<CodeInfo>, Vec<PcCount>)>,
    sink: &mut Sink,
) {
    let reasons = &chunk.reasons;
    let mut counts = functions.iter().flat_map(|(_, counts)| counts);
    if reasons.len() > MAX_REASONS
        || reasons.iter().any(|name| name.len() > MAX_REASON_BYTES)
        || counts.any(|count| count.reason as usize >= reasons.len())
    {
        return sink.report("samples-malformed", true, || {
            "some stall samples had no valid reason, and were left out".into()
        });
    }
    let (mut rows, mut name_bytes) = (0, 0);
    for (code, counts) in functions {
        let name = code.as_ref().map(|code| bounded(code.name.clone()));
        for counts in counts.chunks(CHUNK_ROWS) {
            if rows >= CHUNK_ROWS || name_bytes >= CHUNK_NAME_BYTES {
                sink.write(&chunk);
                chunk.kernels.clear();
                (rows, name_bytes) = (0, 0);
            }
            rows += counts.len();
            name_bytes += name.as_ref().map_or(0, String::len);
            let sites = counts.chunk_by(|a, b| a.offset == b.offset);
            let site = |counts: &[PcCount]| SampledSite {
                offset: code.is_some().then_some(counts[0].offset),
                counts: counts
                    .iter()
                    .map(|site| (site.reason, site.count))
                    .collect(),
                ..SampledSite::default()
            };
            chunk.kernels.push(SampledKernel {
                name: name.clone(),
                kernel_id: code.as_ref().and_then(|code| code.kernel),
                module: code.as_ref().and_then(|code| code.module),
                sites: sites.map(site).collect(),
            });
        }
    }
    if chunk.overflowed || !chunk.kernels.is_empty() {
        sink.write(&chunk);
    }
}
