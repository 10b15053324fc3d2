//! How busy each track was, in equal bins of time.
//!
//! A track holds the union of its records, so a device's bins add up to its busy time in the
//! report. A long window is cut into parts that are read in parallel, each clipping its records.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use gprec_format::{Kind, Outcome};
use rayon::prelude::*;

use super::{Activity, Choice, Chosen, OwnerId, Place, read_chosen};
use crate::base::{Name, Role, Selection, Window};
use crate::input::{Inputs, records};

/// A part of a window has at least about so many records.
const PART_RECORDS: usize = 200_000;

pub struct Bins {
    /// The time that the bins cover. The last one may be shorter than the others.
    pub window: Window,
    pub bin_ns: u64,
    pub tracks: BTreeMap<(OwnerId, Place), Binned>,
}

pub struct Binned {
    /// The time in each bin that three growing sets of records cover. On a device they are compute,
    /// that with communication, and all. On a host the first two are the waits, and the last is all.
    pub levels: [Vec<u64>; 3],
    /// How many commands with no times were launched in each bin.
    pub untimed: Vec<u64>,
    /// The longest record that each bin has a part of.
    pub longest: Vec<(u64, Option<Arc<Name>>)>,
    /// The queues or the threads that it has records of.
    pub rows: BTreeSet<u32>,
    /// The times in which a command that has no times may have run: from its launch to the start of
    /// the next timed command. Those that share a bin are joined.
    pub unknown: Vec<Window>,
    covered_until: [u64; 3],
    first_timed_ns: Option<u64>,
}

#[derive(Clone, Copy)]
struct Axis {
    start_ns: u64,
    bin_ns: u64,
    bins: usize,
    /// The part that is being read.
    part: Window,
}

impl Axis {
    /// Returns each bin that a span touches, with the time that it has there.
    fn spread(self, start_ns: u64, end_ns: u64) -> impl Iterator<Item = (usize, u64)> {
        let (from, to) = self.part.clip(start_ns, end_ns);
        let (mut from, to) = (from - self.start_ns, to.saturating_sub(self.start_ns));
        std::iter::from_fn(move || {
            (from < to).then(|| {
                let bin = from / self.bin_ns;
                let until = to.min((bin + 1) * self.bin_ns);
                (bin as usize, until - std::mem::replace(&mut from, until))
            })
        })
    }
}

impl Binned {
    fn new(axis: Axis) -> Self {
        Self {
            levels: std::array::from_fn(|_| vec![0; axis.bins]),
            untimed: vec![0; axis.bins],
            longest: vec![(0, None); axis.bins],
            rows: BTreeSet::new(),
            unknown: Vec::new(),
            covered_until: [0; 3],
            first_timed_ns: None,
        }
    }

    /// Spans come by their start.
    fn add(
        &mut self,
        axis: Axis,
        activity: Activity,
        (start_ns, end_ns): (u64, u64),
        name: impl Fn() -> Arc<Name>,
    ) {
        let first_level = match activity {
            Activity::Compute | Activity::Wait => 0,
            Activity::Communication => 1,
            _ => 2,
        };
        let levels = self.levels.iter_mut().zip(&mut self.covered_until);
        for (bins, covered_until) in levels.skip(first_level) {
            for (bin, ns) in axis.spread(start_ns.max(*covered_until), end_ns) {
                bins[bin] += ns;
            }
            *covered_until = end_ns.max(*covered_until);
        }
        for (bin, _) in axis.spread(start_ns, end_ns) {
            if end_ns - start_ns > self.longest[bin].0 {
                self.longest[bin] = (end_ns - start_ns, Some(name()));
            }
        }
        if axis.part.contains(start_ns) {
            self.first_timed_ns.get_or_insert(start_ns);
            self.end_unknown(start_ns);
        }
    }

    fn add_untimed(&mut self, axis: Axis, launch_ns: u64) {
        (axis.spread(launch_ns, launch_ns + 1)).for_each(|(bin, _)| self.untimed[bin] += 1);
        match self.unknown.last_mut() {
            Some(last) if launch_ns.saturating_sub(last.end_ns) < axis.bin_ns => {
                last.end_ns = u64::MAX;
            }
            _ => self.unknown.push(Window {
                start_ns: launch_ns,
                end_ns: u64::MAX,
            }),
        }
    }

    fn end_unknown(&mut self, time_ns: u64) {
        if let Some(last) = self.unknown.last_mut() {
            last.end_ns = last.end_ns.min(time_ns);
        }
    }

    fn append(&mut self, later: Self) {
        let sums = self.levels.iter_mut().chain([&mut self.untimed]);
        for (sums, more) in sums.zip(later.levels.iter().chain([&later.untimed])) {
            (sums.iter_mut().zip(more)).for_each(|(sum, more)| *sum += more);
        }
        for (longest, other) in self.longest.iter_mut().zip(later.longest) {
            if other.0 > longest.0 {
                *longest = other;
            }
        }
        self.rows.extend(later.rows);
        self.first_timed_ns = self.first_timed_ns.or(later.first_timed_ns);
        let next_unknown_ns = later.unknown.first().map(|span| span.start_ns);
        let next_ns = later.first_timed_ns.into_iter().chain(next_unknown_ns);
        self.end_unknown(next_ns.min().unwrap_or(u64::MAX));
        self.unknown.extend(later.unknown);
    }
}

type Tracks = BTreeMap<(OwnerId, Place), Binned>;

impl Bins {
    /// Reads `window`, which must have a length, in at most `most` bins.
    pub fn gather(inputs: &Inputs, choice: &Choice, window: Window, most: usize) -> Result<Self> {
        let length_ns = window.end_ns - window.start_ns;
        let bin_ns = length_ns.div_ceil(most as u64);
        let axis = Axis {
            start_ns: window.start_ns,
            bin_ns,
            bins: length_ns.div_ceil(bin_ns) as usize,
            part: window,
        };
        let tracks = read_chosen(inputs, choice, |chosen| read_in_parts(chosen, axis))?;
        Ok(Self {
            window,
            bin_ns,
            tracks: tracks.into_iter().flatten().collect(),
        })
    }
}

fn read_in_parts(chosen: &Chosen, axis: Axis) -> Tracks {
    let frames = chosen.input.frames_in(Kind::COMMANDS, axis.part);
    let records: usize = frames.iter().map(|frame| frame.rows as usize).sum();
    let count = (records / PART_RECORDS).clamp(1, rayon::current_num_threads() * 2);
    let part_ns = (axis.part.end_ns - axis.start_ns).div_ceil(count as u64);
    let parts = (0..count as u64).into_par_iter().map(|index| {
        let start_ns = axis.start_ns + index * part_ns;
        let end_ns = start_ns + part_ns;
        let part = Window { start_ns, end_ns }.within(axis.part);
        read_part(chosen, Axis { part, ..axis })
    });
    let joined = parts.reduce_with(|mut tracks, later| {
        for (key, track) in later {
            match tracks.get_mut(&key) {
                Some(known) => known.append(track),
                None => _ = tracks.insert(key, track),
            }
        }
        tracks
    });
    joined.unwrap_or_default()
}

fn read_part(chosen: &Chosen, axis: Axis) -> Tracks {
    let (inputs, mut tracks) = (std::slice::from_ref(chosen.input), Tracks::new());
    if chosen.has_hosts() {
        let roles = chosen.input.roles();
        let mut functions = BTreeMap::<String, (Activity, Arc<Name>)>::new();
        for row in records::calls(inputs, axis.part) {
            let Some(owner) = chosen.owner(row.shared.process, Place::Host) else {
                continue;
            };
            let (call, function) = (&row.record, &row.function().name);
            if !functions.contains_key(function) {
                let activity = match roles.of(function) {
                    Role::Wait => Activity::Wait,
                    _ => Activity::Call,
                };
                let name = Name::new(function.clone(), None);
                functions.insert(function.clone(), (activity, name));
            }
            let (activity, name) = &functions[function];
            let track = (tracks.entry((owner, Place::Host))).or_insert_with(|| Binned::new(axis));
            let span = (row.common(call.start_ns), row.common(call.end_ns()));
            track.add(axis, *activity, span, || Arc::clone(name));
            track.rows.insert(call.tid);
        }
    }
    let selection = Selection {
        window: axis.part,
        ..Selection::ALL
    };
    for row in records::commands(inputs, &selection, |command| command.start_ns) {
        let (operation, command) = (row.operation(), &row.record);
        let place = Place::Device(operation.device);
        let owner = chosen.owner(row.shared.process, place);
        let Some((owner, activity)) = owner.zip(Activity::of_command(operation.kind, row.name()))
        else {
            continue;
        };
        let track = (tracks.entry((owner, place))).or_insert_with(|| Binned::new(axis));
        let span = (row.common(command.start_ns), row.common(command.end_ns()));
        match command.outcome {
            Outcome::Timed => track.add(axis, activity, span, || Arc::clone(row.name())),
            _ => track.add_untimed(axis, span.0),
        }
        track.rows.insert(operation.queue.0);
    }
    tracks
}
