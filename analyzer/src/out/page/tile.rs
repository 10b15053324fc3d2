//! A *tile* is one window of the timeline for some processes: in bins, or with each single event.
//! The script draws the finest tile that it has for each time.

use std::sync::Arc;

use anyhow::Result;
use gprec_analysis::base::{Name, ShortNames, Window};
use gprec_analysis::input::Inputs;
use gprec_analysis::stacks::Site;
use gprec_analysis::tracks::{Binned, Bins, Choice, Extent, OwnerId, Place, Slice, Slices};
use gprec_format::ProcessId;
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::pack::differences;
use super::parts::{self, text};

const NAME_COLUMNS: usize = 80;

/// A bin's levels are in these parts of its length, rounded up so that whatever ran is seen.
const FULL_BIN: u64 = 200;

/// A range is left out of a tile of bins unless it covers so many.
const RANGE_BINS: u64 = 4;

/// What `ganalyze view` gives for one request: so many events, or else bins, of so many processes.
const SERVED_EVENTS: usize = 60_000;
const SERVED_BINS: usize = 2400;
const SERVED_OWNERS: usize = 128;

pub(super) fn key(id: OwnerId) -> String {
    format!("{}.{}", id.trace, id.process.0)
}

pub(super) fn place_key(place: Place) -> String {
    match place {
        Place::Ranges => "ranges".into(),
        Place::Samples => "samples".into(),
        Place::Host => "host".into(),
        Place::Device(id) => id.0.to_string(),
    }
}

/// Reads keys of processes, apart by commas. One with an `h` after it is wanted with its host.
pub(crate) fn parse_choice(list: &str) -> Option<Choice> {
    let owners = list.split(',').map(|key| {
        let (key, extent) =
            (key.strip_suffix('h')).map_or((key, Extent::Devices), |key| (key, Extent::All));
        let (trace, process) = key.split_once('.')?;
        let (trace, process) = (trace.parse().ok()?, ProcessId(process.parse().ok()?));
        Some((OwnerId { trace, process }, extent))
    });
    (owners.collect::<Option<Choice>>()).filter(|choice| choice.len() <= SERVED_OWNERS)
}

pub(super) fn finest(inputs: &Inputs, choice: &Choice, window: Window) -> Result<Value> {
    Ok(match Slices::all(inputs, choice, window, SERVED_EVENTS)? {
        Some(slices) => of_events(choice, window, &slices),
        None => Coarse::gather(inputs, choice, window, SERVED_BINS)?.tile(choice, 1),
    })
}

pub(super) fn of_events(choice: &Choice, window: Window, slices: &Slices) -> Value {
    let mut tables = Tables::default();
    let tracks = (slices.0.iter()).map(|(&track, slices)| tables.sliced(track, slices));
    let tracks = tracks.collect();
    tables.tile(choice, window, 0, tracks)
}

/// A window in bins, with its long ranges.
pub(super) struct Coarse {
    bins: Bins,
    ranges: Slices,
}

impl Coarse {
    pub(super) fn gather(
        inputs: &Inputs,
        choice: &Choice,
        window: Window,
        bins: usize,
    ) -> Result<Self> {
        let bins = Bins::gather(inputs, choice, window, bins)?;
        let least_ns = bins.bin_ns.saturating_mul(RANGE_BINS);
        let ranges = Slices::ranges(inputs, choice, window, least_ns)?;
        Ok(Self { bins, ranges })
    }

    /// Returns the tracks of `choice`, with each `joined` bins as one.
    pub(super) fn tile(&self, choice: &Choice, joined: usize) -> Value {
        let (mut tables, window) = (Tables::default(), self.bins.window);
        let bin_ns = self.bins.bin_ns.saturating_mul(joined as u64);
        let mut tracks = Vec::new();
        for (&track, binned) in self
            .bins
            .tracks
            .iter()
            .filter(|own| choice.contains_key(&own.0.0))
        {
            let has_names = choice[&track.0] == Extent::All;
            tracks.push(tables.binned(track, binned, (window, bin_ns, joined), has_names));
        }
        for (&track, ranges) in self
            .ranges
            .0
            .iter()
            .filter(|own| choice.contains_key(&own.0.0))
        {
            let is_long = |range: &&Slice| range.duration_ns >= bin_ns.checked_mul(RANGE_BINS);
            tracks.push(tables.sliced(track, ranges.iter().filter(is_long)));
        }
        tables.tile(choice, window, bin_ns, tracks)
    }
}

/// What the tracks of a tile refer to by number.
#[derive(Default)]
struct Tables<'a> {
    names: IndexSet<&'a Arc<Name>>,
    lines: IndexSet<&'a Site>,
    kinds: IndexSet<Kind<'a>>,
}

/// What many slices share: the activity, the name, the queue or thread, the line and the operator.
type Kind<'a> = (&'static str, usize, u32, Option<usize>, Option<&'a str>);

impl<'a> Tables<'a> {
    fn binned(
        &mut self,
        (owner, place): (OwnerId, Place),
        track: &'a Binned,
        (window, bin_ns, joined): (Window, u64, usize),
        has_names: bool,
    ) -> Value {
        let sums =
            |bins: &[u64]| Vec::from_iter(bins.chunks(joined).map(|bins| bins.iter().sum::<u64>()));
        let level = |bins: &Vec<u64>| {
            let parts = sums(bins).into_iter().zip(0_u64..).map(|(ns, bin)| {
                let length_ns = bin_ns.min(window.end_ns - window.start_ns - bin * bin_ns);
                (u128::from(ns) * u128::from(FULL_BIN)).div_ceil(length_ns.into()) as i64
            });
            Vec::from_iter(parts)
        };
        let [first, second, all] = track.levels.each_ref().map(level);
        let above = |upper: &[i64], lower: &[i64]| {
            Vec::from_iter(upper.iter().zip(lower).map(|(upper, lower)| upper - lower))
        };
        let longest = has_names.then(|| {
            let longest = track.longest.chunks(joined).map(|bins| {
                let (_, name) = bins.iter().max_by_key(|(ns, _)| ns)?;
                Some(self.names.insert_full(name.as_ref()?).0)
            });
            Vec::from_iter(longest)
        });
        // Spans that the bins no longer tell apart are joined.
        let mut unknown = Vec::from_iter(track.unknown.iter().map(|span| {
            let (start_ns, end_ns) = window.clip(span.start_ns, span.end_ns);
            [start_ns, end_ns]
        }));
        unknown.dedup_by(|later, first| {
            let is_near = later[0].saturating_sub(first[1]) < bin_ns;
            first[1] = if is_near { later[1] } else { first[1] };
            is_near
        });
        json!({
            "owner": key(owner),
            "place": place_key(place),
            "rows": Vec::from_iter(track.rows.iter().take(64)),
            "busy": track.levels[2].iter().sum::<u64>(),
            "parts": [&first, &above(&second, &first), &above(&all, &second)],
            "untimed": (!unknown.is_empty()).then(|| sums(&track.untimed)),
            "unknown": unknown,
            "longest": longest,
        })
    }

    fn sliced(
        &mut self,
        (owner, place): (OwnerId, Place),
        slices: impl IntoIterator<Item = &'a Slice>,
    ) -> Value {
        let slices = Vec::from_iter(slices);
        let kinds = slices.iter().map(|slice| {
            let name = self.names.insert_full(&slice.name).0;
            let line = (slice.line.as_ref()).map(|line| self.lines.insert_full(line).0);
            let operator = slice.operator.as_deref();
            (self
                .kinds
                .insert_full((slice.activity.name(), name, slice.row, line, operator)))
            .0
        });
        let kinds = Vec::from_iter(kinds);
        let delays = slices.iter().map(|slice| slice.start_ns - slice.launch_ns);
        json!({
            "owner": key(owner),
            "place": place_key(place),
            "kind": kinds,
            "start": differences(slices.iter().map(|slice| slice.start_ns)),
            "length": Vec::from_iter(slices.iter().map(|slice| slice.duration_ns)),
            "delay": matches!(place, Place::Device(_)).then(|| Vec::from_iter(delays)),
        })
    }

    /// A tile of events has a `bin_ns` of 0.
    fn tile(self, choice: &Choice, window: Window, bin_ns: u64, tracks: Vec<Value>) -> Value {
        let mut labels = ShortNames::new(NAME_COLUMNS, self.names.iter().copied());
        // Only an event leads to its row of a table, which takes its whole name.
        let name = |name: &&Arc<Name>| {
            json!([
                text(&labels.label(name)),
                (bin_ns == 0).then(|| text(name.text()))
            ])
        };
        let kind = |&(activity, name, row, line, operator): &Kind| {
            json!([activity, name, row, line, operator.map(text)])
        };
        let owner = |(&id, &extent): (&OwnerId, &Extent)| (key(id), json!(extent == Extent::All));
        json!({
            "start": window.start_ns,
            "end": window.end_ns,
            "bin": bin_ns,
            "full": FULL_BIN,
            "owners": Value::Object(choice.iter().map(owner).collect()),
            "names": Vec::from_iter(self.names.iter().map(name)),
            "lines": Vec::from_iter(self.lines.iter().map(|line| parts::line(line))),
            "kinds": Vec::from_iter(self.kinds.iter().map(kind)),
            "tracks": tracks,
        })
    }
}
