//! What a capture says of its collectives, and which kernel carried out each.

use std::collections::BTreeMap;

use anyhow::Result;
use gprec_format::tables::{CollectiveCall, CollectiveKind, Communicator};
use rustc_hash::FxHashMap;

use super::capture::{Capture, HostCall, Span};
use super::checks::is_within;
use super::timeline::Timeline;
use crate::output::Output;

#[derive(Default)]
pub(crate) struct Collectives {
    /// The host's operators or calls, each with its span.
    pub operators: Vec<(Span, CollectiveCall)>,
    /// The same from ranges, which serve only if no operator or kernel says more.
    pub ranges: Vec<(Span, CollectiveCall)>,
    /// The kernels, each with its start, which stands in for a launch that the file lacks.
    pub kernels: Vec<CollectiveCall>,
    /// Each group, with the global ranks of its members if the file lists them all.
    pub groups: BTreeMap<u64, (Communicator, Vec<u32>)>,
}

impl Collectives {
    /// Returns a call of which no more is known than this.
    pub(crate) fn call(kind: CollectiveKind, tid: u32, time_ns: u64) -> CollectiveCall {
        CollectiveCall {
            time_ns,
            tid,
            operation: kind.name().into(),
            bytes: None,
            communicator: None,
            peer: None,
            correlation: None,
            sequence: None,
            is_captured: None,
        }
    }

    pub(super) fn correlations(&mut self) -> impl Iterator<Item = &mut u64> {
        let operators = self.operators.iter_mut().map(|(_, call)| call);
        let calls = operators.chain(&mut self.kernels);
        calls.filter_map(|call| call.correlation.as_mut())
    }

    /// Writes both tables. `graph_captures` are the times in which calls launched nothing.
    pub(super) fn write(
        self,
        capture: &Capture,
        graph_captures: &[Span],
        timeline: Timeline,
        output: &mut Output,
    ) -> Result<()> {
        let groups = self.groups.into_values().map(|(mut group, members)| {
            let place = members
                .iter()
                .position(|&member| Some(member) == capture.rank);
            group.member = group.member.or(place.map(|place| place as u32));
            group
        });
        output.write_rows(timeline.process, groups)?;

        let mut operators = match self.operators.is_empty() && self.kernels.is_empty() {
            true => self.ranges,
            false => self.operators,
        };
        operators.sort_by_key(|(span, call)| (call.tid, span[0], !span[1]));
        // An operator that encloses another, as a barrier does its all-reduce, launches nothing.
        operators.dedup_by(|inner, outer| {
            let encloses = inner.1.tid == outer.1.tid && inner.0[1] <= outer.0[1];
            if encloses {
                std::mem::swap(inner, outer);
            }
            encloses
        });
        let mut calls = tie(self.kernels, &mut operators, &capture.calls);
        calls.extend(operators.into_iter().map(|(_, call)| call));
        calls.retain(|call| timeline.is_true([call.time_ns; 2]));
        calls.sort_by_key(|call| call.time_ns);
        let calls = calls.into_iter().map(|call| CollectiveCall {
            time_ns: timeline.time_ns(call.time_ns),
            is_captured: is_within(graph_captures, call.time_ns).then_some(true),
            ..call
        });
        output.write_rows(timeline.process, calls)
    }
}

/// Gives each operator the correlation of the kernel that it launched, and returns the calls of the
/// kernels that have no operator.
fn tie(
    mut kernels: Vec<CollectiveCall>,
    operators: &mut [(Span, CollectiveCall)],
    launches: &[HostCall],
) -> Vec<CollectiveCall> {
    if kernels.is_empty() {
        return kernels;
    }
    let launches = launches.iter().map(|call| (call.cause.correlation, call));
    let launches: FxHashMap<u64, &HostCall> = launches.collect();
    kernels.retain_mut(|kernel| {
        let Some(launch) = kernel.correlation.and_then(|id| launches.get(&id)) else {
            kernel.tid = 0;
            return true;
        };
        (kernel.tid, kernel.time_ns) = (launch.cause.tid, launch.span[0].min(kernel.time_ns));
        let place = (kernel.tid, launch.span[0]);
        let before = operators.partition_point(|(span, call)| (call.tid, span[0]) <= place);
        match operators[..before].last_mut() {
            Some((span, call))
                if call.tid == kernel.tid
                    && launch.span[0] <= span[1]
                    && call.correlation.is_none() =>
            {
                call.correlation = kernel.correlation;
                false
            }
            _ => true,
        }
    });
    kernels
}

/// Reads a name such as `_allgather_base`, `ncclAllReduce` or `send 0->1`. `wait`, `init` and `coalesced` are none.
pub(crate) fn collective_kind(name: &str) -> Option<CollectiveKind> {
    use CollectiveKind::*;
    const WORDS: [(&str, CollectiveKind); 11] = [
        ("allreduce", AllReduce),
        ("allgather", AllGather),
        ("reducescatter", ReduceScatter),
        ("alltoall", AllToAll),
        ("barrier", Barrier),
        ("broadcast", Broadcast),
        ("reduce", Reduce),
        ("gather", Gather),
        ("scatter", Scatter),
        ("send", Send),
        ("recv", Receive),
    ];
    let letters = name.replace('_', "").to_ascii_lowercase();
    let found = WORDS.iter().find(|(word, _)| letters.contains(word));
    found.map(|&(_, kind)| kind)
}
