//! The steps of each process, with their spread and the slow ones.

use std::cmp::Reverse;

use gprec_analysis::base::units::{count, counted, duration};
use gprec_analysis::base::{Selection, Window, ellipsize, printable};
use gprec_analysis::steps::{Account, Job, Part as Period, Run, Steady, Step};

use crate::advice::{nature_of_the_steps, watched};
use crate::doc::{Document, Group, Layout, Part, Value};

/// So many slow steps are named in a sentence.
const NAMED_SLOW: usize = 5;

type Row<'a> = (&'a Run, &'a Step);

/// Returns the document of `ganalyze steps`, with at most `top` steps of `max_runs` processes.
pub(crate) fn document<'a>(
    job: &'a Job,
    selection: &Selection,
    top: usize,
    max_runs: usize,
) -> Document<'a> {
    let runs = || job.runs.iter().filter(|run| !run.steps.is_empty());
    let groups = runs().take(max_runs).map(|run| {
        let title = format!("Steps{}", owner(job, run));
        let shown = shown(run, top);
        Group {
            omitted: run.steps.len() - shown.len(),
            ..Group::new(title, shown.into_iter().map(move |step| (run, step)))
        }
    });
    let part = |of: fn(&Account) -> u64| {
        move |row: &Row| row.1.account.map(|account| Value::duration(of(&account)))
    };
    let table = Layout::<Row>::new("steps")
        .data("rank", |row| row.0.rank.map(Value::id))
        .column("step", "Step", |row| Value::id(row.1.number))
        .column("start_ns", "Start (s)", |row| Value::Time(row.1.start_ns))
        .column("duration_ns", "Duration", |row| {
            Value::duration(row.1.duration_ns)
        })
        .column("launches", "Launches", |row| Value::count(row.1.launches))
        .column("compute_ns", "Compute", part(|account| account.compute_ns))
        .column(
            "communication_ns",
            "Communication",
            part(|account| account.communication_ns),
        )
        .column(
            "transfer_ns",
            "Transfers",
            part(|account| account.transfer_ns),
        )
        .column("idle_ns", "Idle", part(|account| account.idle_ns))
        .data("kernels", |row| Value::count(row.1.kernels))
        .data("pid", |row| row.0.pid.map(Value::id))
        .column("remark", "Remark", |row| {
            row.0.remark(row.1).map(Value::text)
        })
        .groups(groups);
    let mut sentences = match job
        .main()
        .filter(|run| !run.steps.is_empty())
        .or(runs().next())
    {
        Some(run) => {
            let nature = nature_of_the_steps(run).map(|sentence| format!("- {sentence}"));
            description(job, run).into_iter().chain(nature).collect()
        }
        None => vec![absence(job, selection)],
    };
    if let more @ 1.. = runs().count().saturating_sub(max_runs) {
        let more = count(more as u64);
        sentences.push(format!(
            "- The steps of {more} more processes are left out; choose them with --rank."
        ));
    }
    let spreads = spreads(job, max_runs);
    // Programs get the steps first, and people the summary.
    match max_runs {
        usize::MAX => vec![table, spreads, trend(job)],
        _ => vec![Part::Prose(sentences), spreads, table],
    }
}

/// Returns the report's section: the steady steps of the examined processes.
pub(crate) fn overview(job: &Job) -> Document<'_> {
    let main = (job.main()).filter(|run| run.typical().is_some() || run.watched.is_some());
    let sentences = main.map(|run| description(job, run)).unwrap_or_default();
    vec![Part::Prose(sentences), spreads(job, usize::MAX)]
}

/// Returns the main process's steady steps in up to ten parts, for programs.
pub(crate) fn trend(job: &Job) -> Part<'static> {
    let parts = job.main().map(Run::trend).unwrap_or_default();
    let layout = Layout::<&Period>::new("step_trend")
        .data("start_ns", |part| Value::Time(part.start_ns))
        .data("end_ns", |part| Value::Time(part.end_ns))
        .data("steps", |part| Value::count(part.steps))
        .data("p50_ns", |part| Value::duration(part.step_ns));
    Part::Field("step_trend", layout.list(&parts))
}

/// Returns a row for each process that has steady steps.
fn spreads(job: &Job, max_runs: usize) -> Part<'_> {
    type Row<'a> = (&'a Run, &'a Steady);
    let rows = job
        .runs
        .iter()
        .filter_map(|run| Some((run, run.steady.as_ref().or(run.watched.as_ref())?)));
    let time = |of: fn(&Steady) -> u64| move |row: &Row| Value::duration(of(row.1));
    let share = |of: fn(&Account) -> u64| {
        move |&(_, steady): &Row| {
            let (part_ns, total_ns) = (of(&steady.total), steady.total.total_ns());
            (!steady.is_watched).then(|| Value::share(part_ns.into(), total_ns.into()))
        }
    };
    Layout::<Row>::new("steady_steps")
        .column("rank", "Rank", |row| row.0.rank.map(Value::id))
        .column("pid", "Pid", |row| row.0.pid.map(Value::id))
        .shown_if(job.runs.len() > 1 && job.runs.iter().any(|run| run.rank.is_none()))
        .data("steps", |row| Value::count(row.0.step_count()))
        .data("warm_up_steps", |row| Value::count(row.1.warm_up_steps))
        .data("slow_steps", |row| Value::count(row.1.slow_steps))
        .data("startup_ns", |row| row.0.startup_ns().map(Value::duration))
        .column("p50_ns", "Median", time(|steady| steady.step_ns))
        .data("min_ns", time(|steady| steady.min_ns))
        .column("p10_ns", "p10", time(|steady| steady.p10_ns))
        .column("p90_ns", "p90", time(|steady| steady.p90_ns))
        .column("max_ns", "Max", time(|steady| steady.max_ns))
        .column("compute_share", "Compute", share(|total| total.compute_ns))
        .column(
            "communication_share",
            "Communication",
            share(|total| total.communication_ns),
        )
        .column(
            "transfer_share",
            "Transfers",
            share(|total| total.transfer_ns),
        )
        .column("idle_share", "Idle", share(|total| total.idle_ns))
        .rows("Steady steps", rows.take(max_runs))
}

/// Says whose steps they are, if there are several processes.
fn owner(job: &Job, run: &Run) -> String {
    let name = run.name().filter(|_| job.runs.len() > 1);
    name.map_or(String::new(), |name| format!(" of {name}"))
}

/// Returns the first steps, with up to half of the rows given to the slowest.
fn shown(run: &Run, top: usize) -> Vec<&Step> {
    let mut shown = slowest(run);
    shown.truncate(top / 2);
    shown.sort_by_key(|step| step.number);
    let is_shown = |step: &&Step| {
        shown
            .binary_search_by_key(&step.number, |slow| slow.number)
            .is_ok()
    };
    let first: Vec<&Step> = run
        .steps
        .iter()
        .filter(|step| !is_shown(step))
        .take(top - shown.len())
        .collect();
    shown.extend(first);
    shown.sort_by_key(|step| step.number);
    shown
}

fn slowest(run: &Run) -> Vec<&Step> {
    let is_slow = |step: &&Step| run.paced().is_some_and(|steady| steady.is_slow(step));
    let mut slow: Vec<&Step> = run.steps.iter().filter(is_slow).collect();
    slow.sort_by_key(|step| Reverse(step.duration_ns));
    slow
}

/// Says where the steps come from, what precedes them, and which were slow.
fn description(job: &Job, run: &Run) -> Vec<String> {
    let source = match &run.marker {
        Some(name) => format!("marked by the range {}", ellipsize(&printable(name), 60)),
        None => "found from the sequence of launches".into(),
    };
    let (owner, about) = (
        owner(job, run),
        if run.estimated_steps.is_some() {
            "about "
        } else {
            ""
        },
    );
    let mut opening = format!("Steps{owner}: {about}{}, {source}", count(run.step_count()));
    let Some(steady) = run.paced() else {
        return vec![
            opening,
            "- Every step has commands with no device times, so the steps' time cannot be broken \
             down."
                .into(),
        ];
    };
    let is_unusual =
        |step: &Step| steady.holds(step) && u64::from(step.launches) != steady.launches;
    let place = match run.step_count() {
        1 => "",
        _ if run.steps.iter().any(is_unusual) => " in the median step",
        _ => " in each",
    };
    opening += &format!("; {}{place}", launches(steady.launches));
    let mut lines = vec![opening];
    if steady.is_watched {
        let which = if run.steady.is_some() {
            "Most steps have"
        } else {
            "The steps have"
        };
        lines.push(format!(
            "- {which} no device times, so they are measured on the host, and their \
            time cannot be broken down."
        ));
    }
    lines.extend(trend_sentence(run));
    if run.estimated_steps.is_some() {
        let sampled = counted(run.steps.len() as u64, "step");
        lines.push(format!(
            "- The figures come from a sample of {sampled}; `ganalyze steps` reads all of them."
        ));
        return lines;
    }
    // A capture of a few steps has no start-up.
    if let Some(startup_ns) = run.startup_ns().filter(|&ns| ns > steady.step_ns) {
        let warm_up_ns = steady.window.start_ns - run.steps[0].start_ns;
        let warm_up = match steady.warm_up_steps {
            0 => String::new(),
            1 => format!(", with {} in the first step", duration(warm_up_ns)),
            steps => format!(", with {} in the first {steps} steps", duration(warm_up_ns)),
        };
        let steady_ns = match steady.is_watched {
            true => steady.window.end_ns - steady.window.start_ns,
            false => steady.total.total_ns(),
        };
        let (startup, steady_time) = (duration(startup_ns), duration(steady_ns));
        let before = match run.is_imported {
            true => "The time before the steady steps was",
            false => "Start-up took",
        };
        lines.push(format!(
            "- {before} {startup}{warm_up}. The steady steps took {steady_time}."
        ));
    }
    let slow = slowest(run);
    if !slow.is_empty() {
        let named = slow.iter().take(NAMED_SLOW);
        let named =
            named.map(|step| format!("step {} ({})", step.number, duration(step.duration_ns)));
        let more = if slow.len() > NAMED_SLOW {
            ", and more"
        } else {
            ""
        };
        lines.push(format!(
            "- {} took {} more than median steps would have: {}{more}.",
            counted(steady.slow_steps, "slow step"),
            duration(steady.slow_excess_ns),
            Vec::from_iter(named).join(", "),
        ));
    }
    lines
}

fn trend_sentence(run: &Run) -> Option<String> {
    let parts = run.trend();
    let medians = || parts.iter().map(|part| part.step_ns);
    let (least, most) = (duration(medians().min()?), duration(medians().max()?));
    let parts = parts.len();
    let even = format!(
        "There is no trend: in {parts} parts of the run, the median step took between {least} and \
         {most}."
    );
    Some(format!("- {}", watched::change(run).unwrap_or(even)))
}

fn launches(number: u64) -> String {
    format!(
        "{} launch{}",
        count(number),
        if number == 1 { "" } else { "es" }
    )
}

fn absence(job: &Job, selection: &Selection) -> String {
    let reason = match &selection.step_range {
        _ if job.runs.is_empty() => "the trace has no commands".into(),
        _ if selection.window != Window::ALL => "none lies in the chosen part of the run".into(),
        Some(pattern) => {
            format!("no finished range matches {pattern}; `ganalyze report` lists the ranges")
        }
        None => {
            "no sequence of launches repeats 3 times and holds most of the work. If the program \
            marks its steps with a range, name it with --step-range"
                .into()
        }
    };
    format!("Steps: none, since {reason}.")
}
