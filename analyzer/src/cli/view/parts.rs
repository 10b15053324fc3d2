//! What the page asks for as its reader zooms and selects. Each answer is JSON.

use anyhow::Result;
use gprec_analysis::base::Window;
use gprec_format::MAX_TIME_NS;
use tiny_http::ResponseBox;

use super::server::{json, refusal};
use crate::out::page::{Page, parse_choice};

/// Reads `START-END` in nanoseconds, and returns its part of `whole`.
pub(super) fn window(whole: Window, query: &str) -> Option<Window> {
    let (start, end) = query.split_once('-')?;
    let end_ns = end.parse::<u64>().ok()?.min(2 * MAX_TIME_NS);
    let (start_ns, end_ns) = whole.clip(start.parse().ok()?, end_ns);
    (start_ns < end_ns).then_some(Window { start_ns, end_ns })
}

pub(super) fn no_part() -> ResponseBox {
    refusal(400, "That is no part of the timeline.")
}

fn answer(result: Result<String>) -> ResponseBox {
    result.map_or_else(|error| refusal(500, &format!("{error:#}")), json)
}

/// The query is a window.
pub(super) fn tables(page: &Page, whole: Window, query: &str) -> ResponseBox {
    window(whole, query).map_or_else(no_part, |window| answer(page.tables(window)))
}

/// The query is a window, `&`, and a list of processes.
pub(super) fn tile(page: &Page, whole: Window, query: &str) -> ResponseBox {
    let asked = (query.split_once('&'))
        .and_then(|(part, owners)| window(whole, part).zip(parse_choice(owners)));
    asked.map_or_else(no_part, |(window, choice)| {
        answer(page.tile(&choice, window))
    })
}

/// The query is a process's place in the chart of steps.
pub(super) fn steps(page: &Page, query: &str) -> ResponseBox {
    let steps = query.parse().ok().and_then(|place| page.steps(place));
    steps.map_or_else(|| refusal(400, "No process has those steps."), json)
}

/// The query is a process.
pub(super) fn gauges(page: &Page, query: &str) -> ResponseBox {
    let owner = parse_choice(query).and_then(|choice| choice.into_keys().next());
    let gauges = owner.and_then(|owner| page.gauges(owner));
    gauges.map_or_else(|| refusal(400, "The job has no such process."), json)
}
