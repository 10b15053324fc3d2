//! The timeline that the page carries: its processes, the whole run and the part on which it opens
//! in bins, and as many single events as there is room for.

use std::cmp::Reverse;

use anyhow::Result;
use gprec_analysis::base::{Window, ellipsize};
use gprec_analysis::input::Inputs;
use gprec_analysis::steps::{Run, Step};
use gprec_analysis::summary::Summary;
use gprec_analysis::tracks::{Choice, Extent, Owner, Slices};
use serde_json::{Map, Value, json};

use super::cast::{self, Cast};
use super::parts::text;
use super::ranks::{self, PartInHang};
use super::tile::{self, Coarse, key, place_key};
use super::{pack, steps};

const BINS_ROOM_BYTES: usize = 280_000;
const EVENTS_ROOM_BYTES: usize = 480_000;

/// The processes share so many bins, within these limits for each.
const BINS_OF_ALL: usize = 32_000;
const MIN_BINS: usize = 160;
const MAX_BINS: usize = 4000;

/// Rather than have fewer bins than this, the page has fewer processes.
const FEWEST_BINS: usize = 40;

const MAX_OWNERS: usize = 2048;

/// With more processes than this, only the notable ones have a track for their host.
const MAX_HOSTS: usize = 16;

/// With no more than this, each opens with all its tracks.
const MAX_OPEN: usize = 3;

/// No more events than this would fit.
const MAX_EVENTS: usize = 100_000;

/// A run that is too long has the events of its usual step, and of so many of its slowest.
const SLOWEST_STEPS: usize = 4;

/// A process names so many of its devices, queues, threads and recorded windows.
const MAX_LISTED: usize = 64;
const LABEL_COLUMNS: usize = 60;

/// Returns the packed timeline and its packed tiles of events, unless the window is empty.
pub(super) fn charts(
    inputs: &Inputs,
    summary: &Summary,
    cast: &Cast,
) -> Result<Option<(Option<String>, Vec<String>)>> {
    let whole = summary.window.within(Window {
        start_ns: 0,
        end_ns: summary.wall_ns.unwrap_or(0),
    });
    if whole.start_ns == whole.end_ns || cast.owners.is_empty() {
        return Ok(None);
    }
    let at_work = cast.owners.iter().filter(|owner| !owner.devices.is_empty());
    let at_work = at_work.count().max(1);
    let open = if at_work <= MAX_OPEN {
        at_work
    } else {
        cast.notable.clamp(1, 2)
    };
    let hosts = if at_work <= MAX_HOSTS {
        MAX_HOSTS
    } else {
        cast.notable
    };
    let choice = |count: usize| -> Choice {
        let places = cast.by_interest.iter().take(count).enumerate();
        let extent = |index| {
            if index < hosts {
                Extent::All
            } else {
                Extent::Devices
            }
        };
        (places.map(|(index, &place)| (cast.owners[place].id, extent(index)))).collect()
    };

    let (count, opening) = (
        cast.owners.len().min(MAX_OWNERS),
        opening(summary, cast, whole),
    );
    let bins = (BINS_OF_ALL / at_work).clamp(MIN_BINS, MAX_BINS);
    let mut tiles = vec![Coarse::gather(inputs, &choice(count), whole, bins)?];
    if length_ns(opening) < length_ns(whole) / 2 {
        tiles.push(Coarse::gather(inputs, &choice(count), opening, bins)?);
    }
    let in_hang = Vec::from_iter(summary.stops.hang.iter().flat_map(ranks::parts_in));
    let timeline = pack::fit(BINS_ROOM_BYTES, |thinning| {
        let joined = thinning.min(bins / FEWEST_BINS);
        let count = count.div_ceil(thinning / joined);
        let mut places = Vec::from_iter(cast.by_interest.iter().copied().take(count).enumerate());
        places.sort_by_key(|&(_, place)| place);
        let owner = |(index, place): (usize, usize)| {
            describe(&cast.owners[place], summary, &in_hang, index < open)
        };
        json!({
            "start": whole.start_ns,
            "end": whole.end_ns,
            "isWindow": summary.window != Window::ALL,
            "opening": [opening.start_ns, opening.end_ns],
            "owners": Vec::from_iter(places.into_iter().map(owner)),
            "cut": cast.owners.len() - count,
            "tiles": Vec::from_iter(tiles.iter().map(|tile| tile.tile(&choice(count), joined))),
        })
    });

    // What is too large for all processes may fit for those that are open.
    let (mut details, mut room) = (Vec::new(), EVENTS_ROOM_BYTES);
    let counts = [
        Some(count).filter(|_| at_work <= MAX_HOSTS && at_work > open),
        Some(open),
    ];
    for window in [whole]
        .into_iter()
        .chain(telling_windows(summary, cast, whole))
    {
        let mut fitting = None;
        for choice in counts.into_iter().flatten().map(choice) {
            let slices = Slices::all(
                inputs,
                &choice,
                window,
                MAX_EVENTS * room / EVENTS_ROOM_BYTES,
            )?;
            let packed =
                slices.map(|slices| pack::pack(&tile::of_events(&choice, window, &slices)));
            fitting = packed.filter(|packed| packed.len() <= room);
            if fitting.is_some() {
                break;
            }
        }
        let Some(packed) = fitting else { continue };
        room -= packed.len();
        details.push(packed);
        if window == whole {
            break;
        }
    }
    Ok(Some((timeline, details)))
}

fn length_ns(window: Window) -> u64 {
    window.end_ns - window.start_ns
}

fn main_run<'a>(summary: &'a Summary, cast: &'a Cast) -> Option<&'a Run> {
    cast.job(summary)?
        .main()
        .filter(|run| !run.steps.is_empty())
}

/// Returns when the job hung or its device faulted.
fn stop_ns(summary: &Summary) -> Option<u64> {
    let fault = summary.stops.faults.first().map(|fault| fault.time_ns);
    fault.or(summary.stops.hang.as_ref().map(|hang| hang.launch_ns))
}

/// Returns the steady steps, or else all that has work. A stop gets half of the width beside them.
fn opening(summary: &Summary, cast: &Cast, whole: Window) -> Window {
    let steps = main_run(summary, cast).and_then(|run| {
        let first = (run.steps.iter()).find(|step| run.remark(step) != Some("warm-up"))?;
        let is_typical = run.steady.is_none() || run.typical().is_some();
        let end_ns = run.steps.last()?.end_ns();
        is_typical.then_some((first.start_ns, end_ns))
    });
    let Some((start_ns, mut end_ns)) = steps else {
        return whole;
    };
    if let Some(stop_ns) = stop_ns(summary) {
        end_ns = end_ns.max(stop_ns);
        end_ns = end_ns.saturating_add(end_ns - start_ns);
    }
    Some(Window { start_ns, end_ns }.within(whole))
        .filter(|own| length_ns(*own) > 0)
        .unwrap_or(whole)
}

/// Returns the windows whose events say most, the most telling first: the time before a stop, the
/// usual step, the slowest steps, and the first.
fn telling_windows(summary: &Summary, cast: &Cast, whole: Window) -> Vec<Window> {
    let Some(run) = main_run(summary, cast) else {
        return Vec::new();
    };
    // The margin covers the same step on ranks that run a little apart.
    let around = |start_ns: u64, end_ns: u64| {
        let margin_ns = (end_ns - start_ns) / 4;
        let (start_ns, end_ns) = (start_ns.saturating_sub(margin_ns), end_ns + margin_ns);
        Window { start_ns, end_ns }.within(whole)
    };
    let usual = steps::usual(run);
    let before_stop = stop_ns(summary).zip(usual);
    let before_stop = before_stop.map(|(ns, step)| around(ns.saturating_sub(step.duration_ns), ns));
    let mut slowest = Vec::from_iter(
        run.steps
            .iter()
            .filter(|step| run.remark(step) != Some("warm-up")),
    );
    slowest.sort_by_key(|step| Reverse(step.duration_ns));
    slowest.truncate(SLOWEST_STEPS);
    let mut steps = Vec::<&Step>::new();
    for step in usual.into_iter().chain(slowest).chain(run.steps.first()) {
        if steps.iter().all(|known| known.number != step.number) {
            steps.push(step);
        }
    }
    let windows = steps
        .iter()
        .map(|step| around(step.start_ns, step.end_ns()));
    (before_stop.into_iter().chain(windows))
        .filter(|own| length_ns(*own) > 0)
        .collect()
}

/// The last of very many windows is taken to reach to the end of them all.
fn spans(windows: &[Window]) -> Vec<[u64; 2]> {
    let mut spans = Vec::from_iter(windows.iter().map(|own| [own.start_ns, own.end_ns]));
    if let Some(&[_, end_ns]) = spans.last().filter(|_| spans.len() > MAX_LISTED) {
        spans.truncate(MAX_LISTED);
        spans[MAX_LISTED - 1][1] = end_ns;
    }
    spans
}

fn label(name: &str) -> String {
    ellipsize(&text(name), LABEL_COLUMNS)
}

fn describe(owner: &Owner, summary: &Summary, in_hang: &[PartInHang], is_open: bool) -> Value {
    fn listed(entries: impl Iterator<Item = (u32, Value)>) -> Map<String, Value> {
        let entries = entries.take(MAX_LISTED);
        entries.map(|(id, value)| (id.to_string(), value)).collect()
    }
    let devices =
        (owner.devices.iter()).map(|(id, (name, model))| (id.0, json!([name, label(model)])));
    let queues = (owner.queues.iter()).map(|(id, name)| (id.0, json!(label(name))));
    let threads = (owner.threads.iter()).map(|(&tid, name)| (tid, json!(label(name))));
    let unfinished = owner.unfinished.iter().take(MAX_LISTED).map(|(&place, oldest)| {
        let name = text(&oldest.name.short(LABEL_COLUMNS));
        json!({ "place": place_key(place), "name": name, "start": oldest.start_ns, "count": oldest.count })
    });
    let stops = &summary.stops;
    let fault = stops
        .faults
        .iter()
        .find(|fault| cast::is(owner, &fault.who));
    let hang = stops.hang.as_ref().and_then(|hang| {
        let (_, role, words) = in_hang.iter().find(|(who, ..)| cast::is(owner, who))?;
        Some(json!({ "start": hang.launch_ns, "role": role, "words": words }))
    });
    json!({
        "key": key(owner.id),
        "name": cast::name(owner.who.rank, owner.who.pid),
        "pid": owner.who.pid,
        "host": owner.who.host.as_deref().map(label),
        "open": is_open,
        "end": owner.end_ns,
        "recorded": spans(&owner.recorded),
        "timed": (owner.timed != owner.recorded).then(|| spans(&owner.timed)),
        "devices": listed(devices),
        "queues": listed(queues),
        "threads": listed(threads),
        "unfinished": Vec::from_iter(unfinished),
        "hang": hang,
        "fault": fault.map(|fault| json!({ "start": fault.time_ns, "words": label(&fault.error) })),
    })
}
