//! The JSON of PyTorch's profiler, whose library is called Kineto: Chrome's trace events.
//!
//! A file is one process. Its events are grouped by source, not by time, and what its times count
//! from may come last. So `file` streams it into a `Capture`, which `process` sorts and writes.

mod buffer;
mod capture;
mod collectives;
mod event;
mod file;
mod json;
mod memory;
mod names;
mod process;
mod scopes;
mod spool;
mod stacks;

use anyhow::{Result, bail, ensure};
use gprec_format::{Job, MAX_TIME_NS, ProcessId};
use rustc_hash::FxHashMap;

use crate::output::Output;
use crate::source::{SEARCHED_BYTES, Source, decode};
use crate::timeline::Span;
use capture::Capture;
use process::{Ids, Owner};
use spool::Spool;

/// The year 2001 in Unix time. A timestamp that is later than this needs no base.
const DATED_NS: u64 = 1_000_000_000_000_000_000;

pub(crate) fn recognises(source: &Source, head: &[u8]) -> Result<bool> {
    const EVENTS: &str = "\"traceEvents\"";
    let text = decode(head);
    Ok(match text.trim_start().chars().next() {
        Some('{') => {
            text.contains(EVENTS)
                || (text.contains("\"schemaVersion\"") && text.contains("\"deviceProperties\""))
                || decode(&source.first(SEARCHED_BYTES)?).contains(EVENTS)
        }
        Some('[') => ["\"ph\"", "\"ts\"", "\"pid\""]
            .iter()
            .all(|key| text.contains(key)),
        _ => false,
    })
}

/// What is remembered of a file that has been written.
struct Written<'a> {
    source: &'a Source,
    owner: Owner,
    world_size: Option<u32>,
    extent: Span,
    events: u64,
    /// The Unix time of its timestamp 0, if the file tells.
    base_ns: Option<u64>,
}

pub(crate) fn import(
    sources: &[Source],
    python_frames: bool,
    output: &mut Output,
) -> Result<String> {
    let spool = (sources.len() > 1)
        .then(|| Spool::open(output))
        .transpose()?;
    let (mut files, mut ids) = (Vec::<Written>::new(), Ids::default());
    let (mut unused, mut stack_frames_left_out) = (Vec::new(), 0);
    for source in sources {
        let mut capture = file::read(source, python_frames, output)?;
        let Some(extent) = capture.extent() else {
            unused.push(why_empty(source, &capture));
            continue;
        };
        ensure!(
            extent[1] <= MAX_TIME_NS,
            "{source} has an event that ends after the year 2116; are its times microseconds?"
        );
        let file = Written {
            source,
            owner: process::owner(&capture),
            world_size: capture.header.world_size,
            extent,
            events: capture.events,
            base_ns: (extent[0] > DATED_NS)
                .then_some(0)
                .or(capture.header.base_ns),
        };
        let is_same = |other: &&Written| {
            (&other.owner, other.extent, other.events) == (&file.owner, extent, file.events)
        };
        if let Some(Written { source: first, .. }) = files.iter().find(is_same) {
            unused.push(format!(
                "{source} has the events of {first}, which count once"
            ));
            continue;
        }
        report_doubts(source, &capture, output);
        stack_frames_left_out += capture.stack_frames_left_out;
        capture.complete();
        let place = (ProcessId(files.len() as u32), extent);
        process::write(source, capture, place, &mut ids, output)?;
        files.push(file);
    }
    if files.is_empty() {
        bail!(
            "{}",
            unused
                .first()
                .map_or("there is no file to import", String::as_str)
        );
    }
    for reason in unused {
        output.report("file-not-imported", false, || reason);
    }

    identify_job(&files, output);
    let delays_ns = align(&files, output)?;
    if let Some(spool) = spool {
        spool.release(&delays_ns, output)?;
    }
    let (host, rank, _) = &files[0].owner;
    if files.iter().all(|file| file.owner.0 == *host) {
        output.run.host.clone_from(host);
    }
    output.run.rank = rank.filter(|_| files.iter().all(|file| file.owner.1 == *rank));
    let imported = output.describe(&[]);
    Ok(match stack_frames_left_out {
        0 => imported,
        count => format!("{imported} (--python-frames would add {count} ranges)"),
    })
}

fn why_empty(source: &Source, capture: &Capture) -> String {
    match &capture.unknown {
        _ if !capture.is_empty() => format!("no event of {source} has times that can be true"),
        _ if capture.stack_frames_left_out > 0 => {
            format!("{source} holds only Python frames; give --python-frames to import them")
        }
        Some((_, first)) => format!(
            "{source} is a Chrome trace, but not from PyTorch's profiler: its first category is \
             {first}"
        ),
        None => format!(
            "{source} holds no operators, calls or kernels in `traceEvents`; did the profiler's \
             schedule reach an active step?"
        ),
    }
}

fn report_doubts(source: &Source, capture: &Capture, output: &mut Output) {
    if let Some((count, first)) = &capture.unknown {
        output.report("events-not-imported", false, || {
            format!("{source}: events of unknown categories are left out: {count}, first {first}")
        });
    }
    if capture.pids.len() > 1 {
        output.report("merged-processes", false, || {
            format!(
                "{source} holds {} processes, which are imported as one, so work may be tied to \
                 the wrong call; import the files that it was merged from",
                capture.pids.len()
            )
        });
    }
}

/// A folder of PyTorch's traces gains new files at every run, so it often holds several jobs.
fn identify_job(files: &[Written], output: &mut Output) {
    let (mut sized, mut ranks) = (None::<&Written>, FxHashMap::default());
    let mut evidence = None;
    for file in files {
        if let Some(size) = file.world_size {
            let first = *sized.get_or_insert(file);
            if let Some(first_size) = first.world_size.filter(|&first_size| first_size != size) {
                let (first, file) = (first.source, file.source);
                evidence = Some(format!(
                    "{first} is of {first_size} ranks, and {file} of {size}"
                ));
            }
        }
        if let (_, Some(rank), _) = file.owner {
            let first: &Written = ranks.entry(rank).or_insert(file);
            if first.owner != file.owner {
                let (first, file) = (first.source, file.source);
                evidence.get_or_insert_with(|| {
                    format!("{first} and {file} are rank {rank} in different processes")
                });
            }
        }
    }
    match evidence {
        Some(evidence) => output.report("mixed-jobs", true, || {
            format!("{evidence}, so they are of different jobs; import each job's files into a trace of its own")
        }),
        None => {
            let job = Job {
                world_size: sized.and_then(|file| file.world_size),
                ..Job::default()
            };
            output.run.properties.extend(job.into_properties());
        }
    }
}

/// Sets the run's start and length, and returns how much later than the run each file starts.
fn align(files: &[Written], output: &mut Output) -> Result<Vec<u64>> {
    // Kineto's base changes four times a year, so a file that has lost its own can borrow one.
    let common_ns = files.iter().filter_map(|file| file.base_ns).max();
    let mut starts_ns = Vec::new();
    for Written {
        source,
        base_ns,
        extent,
        ..
    } in files
    {
        if base_ns.is_none() && common_ns.is_some() {
            output.report("base-time-assumed", false, || {
                format!("{source} has no `baseTimeNanoseconds`, so it is placed by another file's")
            });
        }
        let base_ns = base_ns.or(common_ns).unwrap_or(0);
        ensure!(
            base_ns + extent[1] <= MAX_TIME_NS,
            "{source} ends after the year 2116; check its `baseTimeNanoseconds`"
        );
        starts_ns.push(base_ns + extent[0]);
    }
    let origin_ns = starts_ns.iter().copied().min().unwrap_or(0);
    let delays_ns: Vec<u64> = starts_ns
        .iter()
        .map(|start_ns| start_ns - origin_ns)
        .collect();
    let ends_ns = files
        .iter()
        .zip(&delays_ns)
        .map(|(file, delay)| delay + file.extent[1] - file.extent[0]);
    output.status.time_ns = ends_ns.max().unwrap_or(0);
    output.run.start_unix_ns = common_ns.map(|_| origin_ns);
    Ok(delays_ns)
}
