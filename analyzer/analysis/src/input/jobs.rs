//! Finds out whether the traces that are read together are those of one job.
//!
//! A job that is run again with fewer ranks leaves the other ranks' traces from the last time in its
//! folder, and a comparison of ranks would then be of two different runs.
//!
//! The launcher's word is proof: `gprec` stores the number of ranks and the job's ids, and traces
//! that disagree on one are of different jobs. Not every launcher gives ids, and release 0.1.0 stored
//! none. Then time is the evidence, since the ranks of a job run together: on each host the trace
//! that starts first should still be running when the last one starts. That is no proof, as ranks that
//! never wait for one another may also run in turn, so it leads to a warning and never to a refusal.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use gprec_format::{Anomaly, Job, Run, Trace};

use super::peek;
use super::trace::end_ns;
use crate::base::units::{date, duration};

/// The kind of the anomaly by which a report says that traces may be of several jobs.
const MIXED_JOBS: &str = "mixed-jobs";

/// A launcher starts all the ranks of a host within this time.
const LAUNCH_NS: u64 = 5_000_000_000;

/// No host's clock is this wrong, even with the wrong time zone.
const MAX_SKEW_NS: u64 = 24 * 3600 * 1_000_000_000;

const MAX_JOBS_LISTED: usize = 3;

/// A trace whose run is known.
pub(super) struct Member<'a> {
    path: &'a Path,
    /// The folder that the user named, if that is how it was found.
    folder: Option<&'a Path>,
    run: &'a Run,
    job: Job,
}

impl<'a> Member<'a> {
    pub(super) fn new(path: &'a Path, folder: Option<&'a Path>, run: &'a Run) -> Self {
        let job = Job::of(run);
        Self {
            path,
            folder,
            run,
            job,
        }
    }

    fn is_a_rank(&self) -> bool {
        self.run.rank.is_some()
    }

    fn contradicts(&self, other: &Self) -> bool {
        let lacks_room = |job: &Job, run: &Run| {
            job.world_size
                .zip(run.rank)
                .is_some_and(|(size, rank)| rank >= size)
        };
        self.job.contradicts(&other.job)
            || lacks_room(&self.job, other.run)
            || lacks_room(&other.job, self.run)
    }
}

/// Refuses a folder that is proved to hold the ranks of several jobs. Otherwise returns the doubt,
/// if there is one, which counts as a loss where ranks would be compared wrongly.
pub(super) fn check(members: &[Member]) -> Result<Option<Anomaly>> {
    let ranks: Vec<&Member> = members.iter().filter(|member| member.is_a_rank()).collect();
    let mut folders = BTreeMap::<&Path, Vec<&Member>>::new();
    for member in members {
        if let Some(folder) = member.folder {
            folders.entry(folder).or_default().push(member);
        }
    }
    for (folder, members) in &folders {
        let ranks: Vec<&Member> = members
            .iter()
            .copied()
            .filter(|member| member.is_a_rank())
            .collect();
        if let Some(jobs) = proved_apart(&ranks) {
            bail!(
                "{} holds the traces of {jobs}; move the earlier traces away, or name the files to read",
                folder.display()
            );
        }
    }
    let proof = |members: &[&Member], loss| {
        let jobs = proved_apart(members)?;
        Some(doubt(loss, format!("these are the traces of {jobs}")))
    };
    // Traces with no ranks that the user has named one by one are meant to be read together.
    let in_a_folder = || {
        let mut folders = folders.values();
        folders.find_map(|members| proof(members, false).or_else(|| apart_in_time(members)))
    };
    Ok(proof(&ranks, true)
        .or_else(|| apart_in_time(&ranks))
        .or_else(in_a_folder))
}

fn doubt(loss: bool, evidence: String) -> Anomaly {
    Anomaly {
        kind: MIXED_JOBS.into(),
        count: 1,
        message: format!("{evidence}. All are summed here; to read one job, name only its files"),
        loss,
    }
}

/// Describes the jobs, the latest first, if the launcher's word proves that there are several.
fn proved_apart(members: &[&Member]) -> Option<String> {
    let mut members = members.to_vec();
    members.sort_by_key(|member| std::cmp::Reverse(member.run.start_unix_ns));
    // Each job is represented by one member for each different thing that its members say.
    let mut jobs: Vec<(Vec<&Member>, Vec<&Member>)> = Vec::new();
    for member in members {
        let fits = |known: &[&Member]| !known.iter().any(|other| other.contradicts(member));
        let at = jobs
            .iter()
            .position(|(known, _)| fits(known))
            .unwrap_or_else(|| {
                jobs.push(Default::default());
                jobs.len() - 1
            });
        let (known, all) = &mut jobs[at];
        let says_more =
            |other: &&Member| other.job != member.job || other.run.rank < member.run.rank;
        if known.iter().all(says_more) {
            known.retain(|other| other.job != member.job);
            known.push(member);
        }
        all.push(member);
    }
    let listed: Vec<String> = jobs
        .iter()
        .take(MAX_JOBS_LISTED)
        .map(|(_, all)| describe(all))
        .collect();
    let more = if jobs.len() > listed.len() {
        "; and others"
    } else {
        ""
    };
    (jobs.len() > 1).then(|| format!("{} different jobs: {}{more}", jobs.len(), listed.join("; ")))
}

/// Describes a job, as in `t.2.gpt and t.3.gpt (of 4 ranks, started 2026-01-01T10:00:00Z)`.
fn describe(job: &[&Member]) -> String {
    let mut job = job.to_vec();
    job.sort_by_key(|member| member.run.rank);
    let [first, last] = [job[0], job[job.len() - 1]].map(|member| member.path.display());
    let files = match job.len() {
        1 => first.to_string(),
        2 => format!("{first} and {last}"),
        count => format!("{count} traces from {first} to {last}"),
    };
    let size = job.iter().find_map(|member| member.job.world_size);
    let start_ns = job
        .iter()
        .filter_map(|member| member.run.start_unix_ns)
        .min();

    let facts = [
        size.map(|size| format!("of {size} ranks")),
        start_ns.map(|ns| format!("started {}", date(ns))),
    ];
    let facts: Vec<String> = facts.into_iter().flatten().collect();
    match facts.is_empty() {
        true => files,
        false => format!("{files} ({})", facts.join(", ")),
    }
}

/// Compares the first trace to start with the last: on each host, of each rank, and then of all.
fn apart_in_time(members: &[&Member]) -> Option<Anomaly> {
    let mut members = members.to_vec();
    members.retain(|member| member.run.start_unix_ns.is_some());
    members.sort_by_key(|member| member.run.start_unix_ns);
    let (mut hosts, mut ranks) = (BTreeMap::new(), BTreeMap::new());
    for &member in &members {
        hosts.entry(&member.run.host).or_insert([member; 2])[1] = member;
        ranks.entry(member.run.rank).or_insert([member; 2])[1] = member;
    }
    let all = [*members.first()?, *members.last()?];
    let pairs = hosts.into_values().chain([all]).chain(ranks.into_values());
    let doubts = pairs.filter_map(|[first, last]| compare(first, last));
    doubts.min_by_key(|doubt| !doubt.loss)
}

fn compare(first: &Member, last: &Member) -> Option<Anomaly> {
    if first.path == last.path || first.job.is_same_launch(&last.job) {
        return None;
    }
    let last_start_ns = last.run.start_unix_ns?;
    let is_one_host = first.run.host == last.run.host && !first.run.host.is_empty();
    let are_two_ranks = first.is_a_rank() && last.is_a_rank() && first.run.rank != last.run.rank;
    // An imported trace covers only the steps that were profiled, and not its rank's whole life.
    let is_imported = first.run.property("imported_from").is_some();
    let start_together = last_start_ns - first.run.start_unix_ns? <= LAUNCH_NS;
    let displaced = last.path.with_added_extension("old");
    if are_two_ranks && start_together && !displaced.exists() {
        return None;
    }
    let span = lifetime(first.path)?;
    let gap_ns = last_start_ns
        .checked_sub(span.end)
        .filter(|&gap_ns| gap_ns > 0)?;
    let is_left_over = lifetime(&displaced).is_some_and(|earlier| {
        // Another host's clock can put a new trace before the old job, but hardly right within it.
        if span.start < earlier.end {
            return is_one_host || earlier.start < span.end;
        }
        // Ranks that are over in a moment may not overlap. One that has run again has an `.old`.
        let has_run_again = first.path.with_added_extension("old").exists();
        is_one_host && span.start - earlier.end < gap_ns && !has_run_again
    });
    if start_together && !is_left_over && (are_two_ranks || !is_one_host) {
        return None;
    }
    let (first, last, gap) = (first.path.display(), last.path.display(), duration(gap_ns));
    let fact = format!("{first} ended {gap} before {last} began");
    Some(if is_left_over {
        let evidence = format!(
            "{fact}, and seems to be left from the job of {}",
            displaced.display()
        );
        doubt(are_two_ranks && !is_imported, evidence)
    } else if is_one_host || gap_ns > MAX_SKEW_NS {
        let evidence = format!("{fact}, so they seem to be of different runs");
        doubt(are_two_ranks && !is_imported, evidence)
    } else {
        let evidence =
            format!("{fact}, so either they are of different runs or their hosts' clocks differ");
        doubt(false, evidence)
    })
}

/// Returns when a trace was being recorded, in Unix time. A live one has no end yet.
fn lifetime(path: &Path) -> Option<std::ops::Range<u64>> {
    let trace = Trace::open(path).ok()?;
    let start_ns = peek::run_of(&trace)?.start_unix_ns?;
    let length_ns = end_ns(&trace).unwrap_or(0);
    Some(
        start_ns..if trace.is_live() {
            u64::MAX
        } else {
            start_ns + length_ns
        },
    )
}
