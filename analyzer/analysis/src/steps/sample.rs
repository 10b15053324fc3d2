//! Reads no more of a trace than the report's verdict needs.

use std::collections::{BTreeMap, BTreeSet};

use gprec_format::{DeviceId, Frame, Kind, ProcessId};
use rayon::prelude::*;

use super::{EXAMINED, Run, Steady, read};
use crate::base::{Selection, Window};
use crate::input::Input;

/// Traces that together have no more commands than this are read whole at once.
const SMALL: u64 = 500_000;

/// If a sample shows steps, then up to so many commands and steps are read whole as well.
const MAX_COMMANDS: u64 = 5_000_000;
const MAX_STEPS: u64 = 300_000;

const PARTS: u64 = 3;
const PART_COMMANDS: u64 = 40_000;

/// Returns at most `most` evenly spaced indices below `count`, with the first and the last.
pub fn spaced(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let taken = count.min(most);
    (0..taken).map(move |at| at * (count - 1) / (taken - 1).max(1))
}

fn rows(frames: &[&Frame]) -> u64 {
    frames.iter().map(|frame| u64::from(frame.rows)).sum()
}

/// `traces` is the number of traces that share the budget. Of the processes that use a device that
/// `is_wanted`, a few are read.
pub(super) fn runs(
    input: &Input,
    selection: &Selection,
    traces: usize,
    is_wanted: impl Fn(DeviceId) -> bool,
) -> Vec<Run> {
    let users = |is_wanted: &dyn Fn(DeviceId) -> bool| {
        let queues = input
            .directory
            .queues
            .values()
            .filter(|queue| is_wanted(queue.device));
        Vec::from_iter(queues.map(|queue| queue.process).collect::<BTreeSet<_>>())
    };
    let (processes, wanted) = (users(&|_| true), users(&is_wanted));
    let chosen = BTreeSet::from_iter(spaced(wanted.len(), EXAMINED).map(|at| wanted[at]));
    let chosen = (chosen.len() < processes.len()).then_some(chosen);
    let read = |part| read::runs(input, selection, part, chosen.as_ref());

    let commands = rows(&input.frames_in(Kind::COMMANDS, Window::ALL));
    let frames = input.frames_in(Kind::COMMANDS, selection.window);
    let part_commands = PART_COMMANDS * processes.len().max(1) as u64;
    if commands <= (SMALL / traces as u64).max(2 * PARTS * part_commands) {
        return read(Window::ALL);
    }
    let parts = parts(input, &frames, part_commands);
    let sampled = parts.par_iter().flat_map_iter(|part| read(part.0));
    let mut runs = BTreeMap::<ProcessId, Run>::new();
    for run in sampled.collect::<Vec<_>>() {
        match runs.get_mut(&run.process) {
            Some(first) => first.absorb(run),
            None => _ = runs.insert(run.process, run),
        }
    }
    let scale = rows(&frames) as f64 / parts.iter().map(|part| part.1).sum::<f64>().max(1.0);
    for run in runs.values_mut() {
        run.steady = Steady::of(&run.steps, false);
        run.watched = Steady::of(&run.steps, true);
        (run.layer, run.later_step_ns, run.after_steps_ns) = (None, None, None);
        run.estimated_steps = Some((run.steps.len() as f64 * scale).round() as u64);
    }
    let steps: u64 = runs.values().map(Run::step_count).sum();
    let is_affordable =
        commands <= MAX_COMMANDS / traces as u64 && steps <= MAX_STEPS / traces as u64;
    match steps > 0 && is_affordable {
        true => read(Window::ALL),
        false => runs.into_values().collect(),
    }
}

/// Returns evenly spaced parts of about `wanted` commands, each with an estimate of their number.
fn parts(input: &Input, frames: &[&Frame], wanted: u64) -> Vec<(Window, f64)> {
    let until = |time_ns: u64| -> f64 {
        let share = |frame: &Frame| {
            let length_ns = (frame.end_ns - frame.start_ns).max(1);
            time_ns.saturating_sub(frame.start_ns).min(length_ns) as f64 / length_ns as f64
        };
        frames
            .iter()
            .map(|frame| f64::from(frame.rows) * share(frame))
            .sum()
    };
    let mut edges: Vec<u64> = frames
        .iter()
        .flat_map(|frame| [frame.start_ns, frame.end_ns + 1])
        .collect();
    edges.sort_unstable();
    let time_of = |commands: f64| {
        let at = edges
            .partition_point(|&ns| until(ns) < commands)
            .clamp(1, edges.len() - 1);
        let (from_ns, to_ns) = (edges[at - 1], edges[at]);
        let share = (commands - until(from_ns)) / (until(to_ns) - until(from_ns)).max(1.0);
        input.common(from_ns + (share.clamp(0.0, 1.0) * (to_ns - from_ns) as f64) as u64)
    };
    let all = rows(frames) as f64;
    let count = match all as u64 {
        0 => 0,
        few if few <= PARTS * wanted => 1,
        _ => PARTS,
    };
    let wanted = if count == 1 { all } else { wanted as f64 };
    let parts = (0..count).map(|part| {
        let first = (part as f64 + 0.5) * all / count as f64 - wanted / 2.0;
        let (start_ns, end_ns) = (time_of(first), time_of(first + wanted));
        (Window { start_ns, end_ns }, wanted)
    });
    parts.collect()
}

impl Run {
    /// Adds a later part of the same process's sample.
    fn absorb(&mut self, later: Self) {
        self.steps.extend(later.steps);
        self.active += later.active;
        self.has_untimed |= later.has_untimed;
        self.hottest = later.hottest.or(self.hottest.take());
        self.hottest_in_steps = later.hottest_in_steps.or(self.hottest_in_steps.take());
    }
}
