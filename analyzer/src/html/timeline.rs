//! How busy each device and host was, in equal steps of time.
//!
//! A lane holds the union of its records, so a device's steps add up to its busy time in the report.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use gprec_format::{CommandKind, DeviceId};
use serde_json::json;

use super::node::Node;
use super::parts::text;
use crate::input::{Input, Inputs, records};
use crate::names::Name;
use crate::selection::{Selection, Window};

const MAX_STEPS: usize = 1000;
/// Many traces have fewer steps each.
const MIN_STEPS: usize = 125;
const STEPS_OF_ALL_TRACES: usize = 8000;
/// With more traces than this, only devices have lanes.
const MAX_HOSTS: usize = 4;
const MAX_LANES: usize = 256;
const NAME_COLUMNS: usize = 50;

#[derive(Clone, Copy)]
struct Axis {
    window: Window,
    step_ns: u64,
    steps: usize,
}

impl Axis {
    /// Each step that a span touches, with the time that it has there.
    fn spread(self, start_ns: u64, end_ns: u64) -> impl Iterator<Item = (usize, u64)> {
        let (from, to) = self.window.clip(start_ns, end_ns);
        let (mut from, to) = (
            from - self.window.start_ns,
            to.saturating_sub(self.window.start_ns),
        );
        std::iter::from_fn(move || {
            (from < to).then(|| {
                let step = from / self.step_ns;
                let until = to.min((step + 1) * self.step_ns);
                (step as usize, until - std::mem::replace(&mut from, until))
            })
        })
    }
}

/// The time in each step that some span covers. Spans come by their start.
struct Union {
    covered_until: u64,
    steps: Vec<u64>,
}

impl Union {
    fn new(axis: Axis) -> Self {
        Self {
            covered_until: 0,
            steps: vec![0; axis.steps],
        }
    }

    fn add(&mut self, axis: Axis, start_ns: u64, end_ns: u64) {
        for (step, ns) in axis.spread(start_ns.max(self.covered_until), end_ns) {
            self.steps[step] += ns;
        }
        self.covered_until = self.covered_until.max(end_ns);
    }
}

struct Lane {
    axis: Axis,
    busy: Union,
    kernels: Union,
    /// The longest record that each step has a part of.
    longest: Vec<(u64, Option<Arc<Name>>)>,
}

impl Lane {
    fn new(axis: Axis) -> Self {
        Self {
            axis,
            busy: Union::new(axis),
            kernels: Union::new(axis),
            longest: vec![(0, None); axis.steps],
        }
    }

    fn add(&mut self, start_ns: u64, end_ns: u64, name: impl Fn() -> Arc<Name>) {
        self.busy.add(self.axis, start_ns, end_ns);
        for (step, _) in self.axis.spread(start_ns, end_ns) {
            if end_ns - start_ns > self.longest[step].0 {
                self.longest[step] = (end_ns - start_ns, Some(name()));
            }
        }
    }

    fn node(self, owner: Option<&str>, name: &str, is_host: bool) -> Node {
        let mut places = BTreeMap::new();
        let mut names = Vec::new();
        let longest = self.longest.into_iter().map(|(_, name)| {
            Some(*places.entry(name?).or_insert_with_key(|name| {
                names.push(text(&name.short(NAME_COLUMNS)));
                names.len() - 1
            }))
        });
        let longest: Vec<Option<usize>> = longest.collect();
        Node::leaf(&json!({
            "owner": owner.map(text),
            "name": text(name),
            "host": is_host,
            "busy": self.busy.steps,
            "kernels": (!is_host).then_some(self.kernels.steps),
            "longest": longest,
            "names": names,
        }))
    }
}

/// `None` if nothing in the window has a time.
pub(super) fn section(inputs: &Inputs, mut window: Window) -> Result<Option<Node>> {
    let mut wall_ns = 0_u64;
    let end = |input: &Input| input.wall_ns().map(|ns| ns + input.source.offset_ns);
    inputs.analyze(end, |end| wall_ns = wall_ns.max(end.unwrap_or(0)))?;
    window.end_ns = window.end_ns.min(wall_ns);
    if window.start_ns >= window.end_ns {
        return Ok(None);
    }
    let (traces, length_ns) = (inputs.sources().len(), window.end_ns - window.start_ns);
    let step_ns =
        length_ns.div_ceil((STEPS_OF_ALL_TRACES / traces).clamp(MIN_STEPS, MAX_STEPS) as u64);
    let steps = length_ns.div_ceil(step_ns) as usize;
    let axis = Axis {
        window,
        step_ns,
        steps,
    };

    let (mut lanes, mut cut) = (Vec::new(), 0);
    inputs.analyze(
        |input| lanes_of(input, axis, traces),
        |(own, its_cut)| {
            lanes.extend(own);
            cut += its_cut + lanes.len().saturating_sub(MAX_LANES);
            lanes.truncate(MAX_LANES);
        },
    )?;
    let own = json!({
        "key": "timeline",
        "start": window.start_ns,
        "end": window.end_ns,
        "step": step_ns,
    });
    Ok((!lanes.is_empty()).then(|| Node::new(&own, lanes).lacking(cut)))
}

/// With the number of devices that got none.
fn lanes_of(input: &Input, axis: Axis, traces: usize) -> (Vec<Node>, usize) {
    let inputs = std::slice::from_ref(input);
    let owner = (traces > 1).then(
        || match input.directory.run.as_ref().and_then(|run| run.rank) {
            Some(rank) => format!("Rank {rank}"),
            None => input.name(),
        },
    );
    let mut lanes = Vec::new();
    if traces <= MAX_HOSTS {
        let mut host = None;
        for row in records::calls(inputs, axis.window) {
            let (start_ns, end_ns) = (
                row.common(row.record.start_ns),
                row.common(row.record.end_ns()),
            );
            let name = || Name::new(row.function().name.clone(), None);
            host.get_or_insert_with(|| Lane::new(axis))
                .add(start_ns, end_ns, name);
        }
        lanes.extend(host.map(|lane| lane.node(owner.as_deref(), "Host", true)));
    }

    let mut devices = BTreeMap::<DeviceId, Option<Lane>>::new();
    let all = Selection::default();
    for row in records::commands(inputs, axis.window, &all, |it| it.start_ns) {
        let (operation, command) = (row.operation(), &row.record);
        if operation.kind == CommandKind::Marker || !command.is_timed() {
            continue;
        }
        let has_room = devices.len() < MAX_LANES;
        let lane = devices.entry(operation.device);
        if let Some(lane) = lane.or_insert_with(|| has_room.then(|| Lane::new(axis))) {
            let (start_ns, end_ns) = (row.common(command.start_ns), row.common(command.end_ns()));
            lane.add(start_ns, end_ns, || Arc::clone(row.name()));
            if matches!(operation.kind, CommandKind::Kernel | CommandKind::Batch) {
                lane.kernels.add(axis, start_ns, end_ns);
            }
        }
    }
    let cut = devices.len().saturating_sub(MAX_LANES);
    lanes.extend(devices.into_iter().filter_map(|(id, lane)| {
        let name = (input.directory.devices.get(&id)).map_or("unknown", |it| &it.name);
        let name = match owner {
            Some(_) => name.to_owned(),
            None => format!("{}: {name}", id.0),
        };
        Some(lane?.node(owner.as_deref(), &name, false))
    }));
    (lanes, cut)
}
