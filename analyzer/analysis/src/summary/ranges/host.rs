//! How often each name occurs, and how long its ranges last on the host.
//!
//! A range inside another of its name, as in a recursion, adds no time. Ranges are stored in the
//! order of their ends, so a walk from the last to the first meets each outer range before those
//! inside it, and has to remember only one range for each name and thread.

use gprec_format::{Frame, Kind, ProcessId, Ranges, Scope};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{RangeSummary, Totals};
use crate::base::Window;
use crate::input::Input;

type Span = (u64, u64);

/// A chunk's ranges of one name and thread.
#[derive(Default)]
struct Namesakes {
    calls: u128,
    /// Those that lie inside no other of the chunk, from the last to the first.
    outermost: Vec<Span>,
}

/// The names of a chunk, and its ranges by name and thread. A range that any thread can end has no
/// thread, and is inside no other: such ranges overlap when they stand for concurrent requests.
struct Grouped {
    process: ProcessId,
    names: Vec<String>,
    groups: FxHashMap<(u32, Option<u32>), Namesakes>,
}

/// What is known of one name from the chunks that have been walked.
#[derive(Default)]
struct Walked {
    totals: Totals,
    /// The rank and the pid of each process. An import has several entries for one that was
    /// captured several times.
    processes: FxHashSet<(Option<u32>, Option<u32>)>,
    /// The earliest outermost range of each thread.
    earliest: FxHashMap<(ProcessId, u32), Span>,
}

fn contains(outer: Span, inner: Span) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

pub(super) fn summarize(input: &Input, window: Window) -> RangeSummary {
    let window = input.own(window);
    let frames = input.frames(Kind::RANGES).rev();
    let frames: Vec<&Frame> = frames.filter(|frame| window.touches(frame)).collect();
    let mut names = FxHashMap::<String, Walked>::default();
    for batch in frames.chunks(4 * rayon::current_num_threads()) {
        let chunks = batch.par_iter().filter_map(|frame| input.read(frame));
        let chunks: Vec<Grouped> = chunks.map(|chunk| group(chunk, window)).collect();
        for chunk in chunks {
            let (process, directory) = (chunk.process, &input.directory);
            let owner = (directory.rank(process), directory.pid(process));
            for ((name, tid), mut namesakes) in chunk.groups {
                let walked = names.entry(chunk.names[name as usize].clone()).or_default();
                if let Some(tid) = tid {
                    let (spans, thread) = (&mut namesakes.outermost, (process, tid));
                    if let Some(&outer) = walked.earliest.get(&thread) {
                        spans.retain(|&span| !contains(outer, span));
                    }
                    (walked.earliest).extend(spans.last().map(|&span| (thread, span)));
                }
                let lengths = namesakes.outermost.iter().map(|span| span.1 - span.0);
                walked.totals.total_ns += lengths.map(u128::from).sum::<u128>();
                walked.totals.calls += namesakes.calls;
                walked.processes.insert(owner);
            }
        }
    }
    let by_name = names.into_iter().map(|(name, walked)| {
        let totals = Totals {
            processes: walked.processes.len() as u64,
            ..walked.totals
        };
        (name, totals)
    });
    RangeSummary {
        by_name: by_name.collect(),
        ..RangeSummary::default()
    }
}

fn group(mut chunk: Ranges, window: Window) -> Grouped {
    (chunk.rows).retain(|row| row.scope != Scope::Instant && window.contains(row.start_ns));
    (chunk.rows).sort_by_key(|row| (row.end_ns(), row.duration_ns));
    let mut groups = FxHashMap::<_, Namesakes>::default();
    for row in chunk.rows.iter().rev() {
        let (span, tid) = (
            (row.start_ns, row.end_ns()),
            (row.scope == Scope::Thread).then_some(row.tid),
        );
        let namesakes = groups.entry((row.name, tid)).or_default();
        namesakes.calls += 1;
        let outer = namesakes.outermost.last().filter(|_| tid.is_some());
        if !outer.is_some_and(|&outer| contains(outer, span)) {
            namesakes.outermost.push(span);
        }
    }
    Grouped {
        process: chunk.process,
        names: chunk.names,
        groups,
    }
}
