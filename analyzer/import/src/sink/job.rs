//! Puts the captures on one clock, and says which job, ranks and windows they are.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use gprec_format::tables::CaptureWindow;
use gprec_format::{Catalog, Job, MAX_TIME_NS, Process};
use rustc_hash::FxHashMap;

use super::capture::{Clock, Span, as_name};
use super::process::Known;
use crate::output::Output;

/// The time that is put between two captures of which only the order is known.
const PAUSE_NS: u64 = 1_000_000_000;

/// What is remembered of a capture that has been written.
pub(super) struct Written {
    pub source: String,
    /// An index into the sink's processes.
    pub process: usize,
    pub clock: Clock,
    pub extent: Option<Span>,
    pub world_size: Option<u32>,
    /// The number of chunks that were written before its own.
    pub first_chunk: u64,
}

impl Written {
    fn length_ns(&self) -> u64 {
        self.extent.map_or(0, |[start, end]| end - start)
    }
}

impl Clock {
    fn base_ns(self) -> Option<u64> {
        match self {
            Self::Unix(base_ns) => Some(base_ns),
            _ => None,
        }
    }

    /// Returns a span as Unix times, if the clock tells those.
    pub(super) fn place(self, span: Span) -> Span {
        span.map(|time| time.saturating_add(self.base_ns().unwrap_or(0)))
    }
}

/// Sets the run's start and length, and returns how much later than the run each capture starts.
pub(super) fn align(
    captures: &[Written],
    processes: &[Known],
    output: &mut Output,
) -> Result<Vec<u64>> {
    // Kineto's base changes four times a year, so a file that has lost its own can borrow one.
    let common_ns = captures.iter().filter_map(|own| own.clock.base_ns()).max();
    let mut next_ns = FxHashMap::<usize, u64>::default();
    // Each start is on the calendar, or else on the clock of a machine.
    let mut starts = Vec::new();
    for capture in captures {
        let (source, machine) = (&capture.source, &processes[capture.process].owner.machine);
        let Some([start, end]) = capture.extent else {
            starts.push(None);
            continue;
        };
        starts.push(Some(match (capture.clock, common_ns) {
            (Clock::Unix(base_ns), _) | (Clock::Unstated, Some(base_ns)) => {
                ensure!(
                    base_ns.saturating_add(end) <= MAX_TIME_NS,
                    "{source} ends after the year 2116; check the time that it counts from"
                );
                if capture.clock == Clock::Unstated {
                    output.report("base-time-assumed", false, || {
                        format!("{source} has no `baseTimeNanoseconds`, so it is placed by another file's")
                    });
                }
                (None, base_ns + start)
            }
            (Clock::Unstated | Clock::Boot(_), _) => (Some(machine), start),
            (Clock::Own, _) => {
                let next_ns = next_ns.entry(capture.process).or_default();
                if *next_ns > 0 {
                    output.report("capture-not-dated", false, || {
                        format!("{source} does not say when it began, so it is placed 1 s after the capture before it")
                    });
                }
                let start_ns = *next_ns;
                *next_ns += capture.length_ns() + PAUSE_NS;
                (Some(machine), start_ns)
            }
        }));
    }

    let mut origins = BTreeMap::new();
    for &(machine, start_ns) in starts.iter().flatten() {
        let origin = origins.entry(machine).or_insert(start_ns);
        *origin = start_ns.min(*origin);
    }
    if origins.len() > 1 {
        output.report("hosts-not-aligned", false, || {
            format!(
                "the files are on the clocks of {} machines, so each machine's first event is \
                 placed at time 0",
                origins.len()
            )
        });
    }
    output.run.start_unix_ns = origins.get(&None).copied();
    let delay =
        |start: Option<_>| start.map_or(0, |(machine, start_ns)| start_ns - origins[&machine]);
    let delays_ns: Vec<u64> = starts.into_iter().map(delay).collect();
    let ends_ns = (captures.iter().zip(&delays_ns)).map(|(own, delay)| delay + own.length_ns());
    output.status.time_ns = ends_ns.max().unwrap_or(0);
    Ok(delays_ns)
}

/// Writes the processes, and fills in the run.
pub(super) fn describe(
    captures: &[Written],
    delays_ns: &[u64],
    mut processes: Vec<Known>,
    output: &mut Output,
) -> Result<()> {
    identify_job(captures, &processes, output);
    processes.iter_mut().for_each(|known| known.windows.clear());
    for (capture, &start_ns) in captures.iter().zip(delays_ns) {
        let windows = &mut processes[capture.process].windows;
        windows.push([start_ns, start_ns + capture.length_ns()]);
    }
    processes
        .iter_mut()
        .for_each(|known| known.windows.sort_unstable());
    assume_ranks(&mut processes, output);

    let first = &processes[0];
    let owners = || processes.iter().map(|known| &known.owner);
    if owners().all(|owner| owner.machine.0 == first.owner.machine.0) {
        output.run.host.clone_from(&first.owner.machine.0);
    }
    output.run.rank =
        (first.owner.rank).filter(|_| owners().all(|own| own.rank == first.owner.rank));
    if output.run.command_line.is_empty() {
        output.run.command_line.clone_from(&first.command_line);
    }

    let mut entries = Vec::new();
    for known in processes {
        if known.windows.len() > 1 {
            let window = |&[start_ns, end_ns]: &Span| CaptureWindow { start_ns, end_ns };
            output.write_rows(known.id, known.windows.iter().map(window))?;
        }
        let ([start_ns, end_ns], owner) = (known.lifetime(), &known.owner);
        if owner.pid.is_none() && owner.rank.is_none() {
            continue;
        }
        let path = known.program.as_ref().or(known.command_line.first());
        let name = path.and_then(|path| path.rsplit('/').next());
        let mut entry = Process {
            id: known.id,
            pid: owner.pid.unwrap_or(0),
            parent_pid: None,
            rank: owner.rank,
            name: as_name(name.unwrap_or("program")).into(),
            command_line: known.command_line.clone(),
            start_ns,
            end_ns: Some(end_ns),
            exit: None,
        };
        if !output.keeps_full_command_lines {
            entry.mask_command_line();
        }
        entries.push(entry);
    }
    entries.chunks(1024).try_for_each(|processes| {
        output.write(&Catalog {
            processes: processes.into(),
            ..Catalog::default()
        })
    })
}

impl Known {
    fn lifetime(&self) -> Span {
        let ends = self.windows.iter().map(|window| window[1]);
        [self.windows[0][0], ends.max().unwrap_or(0)]
    }
}

/// Most tools do not see the ranks that a launcher gives. Processes that run at the same time, each
/// on devices of its own and with a kernel in common, are taken for ranks all the same.
fn assume_ranks(processes: &mut [Known], output: &mut Output) {
    if processes.iter().any(|known| known.owner.rank.is_some()) {
        return;
    }
    let workers = processes
        .iter_mut()
        .filter(|known| !known.kernels.is_empty());
    let mut workers = Vec::from_iter(workers);
    let lifetimes = || workers.iter().map(|known| known.lifetime());
    let run_together = lifetimes().map(|own| own[0]).max() < lifetimes().map(|own| own[1]).min();
    let mut devices = BTreeSet::new();
    let are_ranks = workers.len() > 1
        && run_together
        && workers.iter().all(|known| {
            let own = BTreeSet::from_iter(known.devices.values());
            !known.kernels.is_disjoint(&workers[0].kernels)
                && own.into_iter().all(|&id| devices.insert(id))
        });
    if !are_ranks {
        return;
    }
    // Shorter names come first, so that node2 comes before node10.
    workers.sort_by_cached_key(|known| {
        let (owner, device) = (&known.owner, known.devices.keys().next().copied());
        (
            owner.machine.0.len(),
            owner.machine.clone(),
            device,
            owner.pid,
        )
    });
    let count = workers.len();
    (workers.into_iter().zip(0..)).for_each(|(known, rank)| known.owner.rank = Some(rank));
    output.report("ranks-assumed", false, || {
        format!(
            "no ranks were recorded, so the {count} processes are numbered by host, device and pid"
        )
    });
}

/// A tool's folder gains new files at every run, so it often holds several jobs.
fn identify_job(captures: &[Written], processes: &[Known], output: &mut Output) {
    let (mut sized, mut ranks) = (None::<&Written>, FxHashMap::default());
    let mut evidence = None;
    // The helpers that a rank starts inherit its variables, but launch nothing.
    let any_launches = processes.iter().any(|known| !known.kernels.is_empty());
    for capture in captures {
        let (source, owner) = (&capture.source, &processes[capture.process].owner);
        if let Some(size) = capture.world_size {
            let first = *sized.get_or_insert(capture);
            if let Some(first_size) = first.world_size.filter(|&first_size| first_size != size) {
                let first = &first.source;
                evidence = Some(format!(
                    "{first} is of {first_size} ranks, and {source} of {size}"
                ));
            }
        }
        let is_helper = any_launches && processes[capture.process].kernels.is_empty();
        if let Some(rank) = owner.rank.filter(|_| !is_helper) {
            let first: &Written = ranks.entry(rank).or_insert(capture);
            if processes[first.process].owner != *owner {
                evidence.get_or_insert_with(|| {
                    format!(
                        "{} and {source} are rank {rank} in different processes",
                        first.source
                    )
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
                world_size: sized.and_then(|capture| capture.world_size),
                ..Job::default()
            };
            output.run.properties.extend(job.into_properties());
        }
    }
}
