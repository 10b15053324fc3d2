//! How busy each device and host was, in equal bins of time.
//!
//! A track holds the union of its records, so a device's bins add up to its busy time in the
//! report.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use gprec_format::{CommandKind, DeviceId};

use crate::base::{Name, Selection, Window};
use crate::input::{Input, Inputs, records};

const MAX_BINS: usize = 1000;
/// Many traces have fewer bins each.
const MIN_BINS: usize = 125;
const BINS_OF_ALL_TRACES: usize = 8000;
/// With more traces than this, only devices have tracks.
const MAX_HOSTS: usize = 4;
const MAX_TRACKS: usize = 256;

pub struct Utilisation {
    /// The time that the bins cover. The last one may be shorter than the others.
    pub window: Window,
    pub bin_ns: u64,
    pub tracks: Vec<Track>,
    /// How many more tracks there would have been.
    pub omitted: usize,
}

#[derive(Clone, Copy)]
struct Axis {
    window: Window,
    bin_ns: u64,
    bins: usize,
}

impl Axis {
    /// Each bin that a span touches, with the time that it has there.
    fn spread(self, start_ns: u64, end_ns: u64) -> impl Iterator<Item = (usize, u64)> {
        let (from, to) = self.window.clip(start_ns, end_ns);
        let (mut from, to) = (
            from - self.window.start_ns,
            to.saturating_sub(self.window.start_ns),
        );
        std::iter::from_fn(move || {
            (from < to).then(|| {
                let bin = from / self.bin_ns;
                let until = to.min((bin + 1) * self.bin_ns);
                (bin as usize, until - std::mem::replace(&mut from, until))
            })
        })
    }
}

/// The time in each bin that some span covers. Spans come by their start.
pub struct Union {
    covered_until: u64,
    pub bins: Vec<u64>,
}

impl Union {
    fn new(axis: Axis) -> Self {
        Self {
            covered_until: 0,
            bins: vec![0; axis.bins],
        }
    }

    fn add(&mut self, axis: Axis, start_ns: u64, end_ns: u64) {
        for (bin, ns) in axis.spread(start_ns.max(self.covered_until), end_ns) {
            self.bins[bin] += ns;
        }
        self.covered_until = self.covered_until.max(end_ns);
    }
}

/// A host or a device.
pub struct Track {
    /// The rank or the trace that it belongs to, if there are several.
    pub owner: Option<String>,
    pub name: String,
    pub is_host: bool,
    axis: Axis,
    pub busy: Union,
    pub kernels: Union,
    /// The longest record that each bin has a part of.
    pub longest: Vec<(u64, Option<Arc<Name>>)>,
}

impl Track {
    fn new(axis: Axis, owner: Option<String>, name: String, is_host: bool) -> Self {
        Self {
            owner,
            name,
            is_host,
            axis,
            busy: Union::new(axis),
            kernels: Union::new(axis),
            longest: vec![(0, None); axis.bins],
        }
    }

    fn add(&mut self, start_ns: u64, end_ns: u64, name: impl Fn() -> Arc<Name>) {
        self.busy.add(self.axis, start_ns, end_ns);
        for (bin, _) in self.axis.spread(start_ns, end_ns) {
            if end_ns - start_ns > self.longest[bin].0 {
                self.longest[bin] = (end_ns - start_ns, Some(name()));
            }
        }
    }
}

/// Returns `None` if nothing in the window has a time.
pub fn gather(inputs: &Inputs, selection: &Selection) -> Result<Option<Utilisation>> {
    let ends = inputs.map(|input| input.wall_ns().map_or(0, |ns| input.common(ns)))?;
    let mut window = selection.window;
    window.end_ns = window.end_ns.min(ends.into_iter().max().unwrap_or(0));
    if window.start_ns >= window.end_ns {
        return Ok(None);
    }
    let (traces, length_ns) = (inputs.sources().len(), window.end_ns - window.start_ns);
    let bin_ns = length_ns.div_ceil((BINS_OF_ALL_TRACES / traces).clamp(MIN_BINS, MAX_BINS) as u64);
    let bins = length_ns.div_ceil(bin_ns) as usize;
    let axis = Axis {
        window,
        bin_ns,
        bins,
    };

    let (mut tracks, mut omitted) = (Vec::new(), 0);
    inputs.analyze(
        |input| tracks_of(input, axis, traces),
        |(own, own_omitted)| {
            tracks.extend(own);
            omitted += own_omitted + tracks.len().saturating_sub(MAX_TRACKS);
            tracks.truncate(MAX_TRACKS);
        },
    )?;
    Ok((!tracks.is_empty()).then_some(Utilisation {
        window,
        bin_ns,
        tracks,
        omitted,
    }))
}

/// Returns one trace's tracks, and the number of its devices that got none.
fn tracks_of(input: &Input, axis: Axis, traces: usize) -> (Vec<Track>, usize) {
    let inputs = std::slice::from_ref(input);
    let owner = (traces > 1).then(|| match input.directory.run_rank() {
        Some(rank) => format!("Rank {rank}"),
        None => input.name(),
    });
    let mut tracks = Vec::new();
    if traces <= MAX_HOSTS {
        let mut host = None;
        for row in records::calls(inputs, axis.window) {
            let (start_ns, end_ns) = (
                row.common(row.record.start_ns),
                row.common(row.record.end_ns()),
            );
            let name = || Name::new(row.function().name.clone(), None);
            host.get_or_insert_with(|| Track::new(axis, owner.clone(), "Host".into(), true))
                .add(start_ns, end_ns, name);
        }
        tracks.extend(host);
    }

    let mut devices = BTreeMap::<DeviceId, Option<Track>>::new();
    let new_track = |id: DeviceId| {
        let name = (input.directory.devices.get(&id)).map_or("unknown", |device| &device.name);
        let name = match owner {
            Some(_) => name.to_owned(),
            None => format!("{}: {name}", id.0),
        };
        Track::new(axis, owner.clone(), name, false)
    };
    let all = Selection {
        window: axis.window,
        ..Selection::ALL
    };
    for row in records::commands(inputs, &all, |command| command.start_ns) {
        let (operation, command) = (row.operation(), &row.record);
        if operation.kind == CommandKind::Marker || !command.is_timed() {
            continue;
        }
        let has_room = devices.len() < MAX_TRACKS;
        let track = devices.entry(operation.device);
        if let Some(track) = track.or_insert_with(|| has_room.then(|| new_track(operation.device)))
        {
            let (start_ns, end_ns) = (row.common(command.start_ns), row.common(command.end_ns()));
            track.add(start_ns, end_ns, || Arc::clone(row.name()));
            if matches!(operation.kind, CommandKind::Kernel | CommandKind::Batch) {
                track.kernels.add(axis, start_ns, end_ns);
            }
        }
    }
    let omitted = devices.len().saturating_sub(MAX_TRACKS);
    tracks.extend(devices.into_values().flatten());
    (tracks, omitted)
}
