//! Sums each kernel's counter values, a chunk at a time.

use std::sync::Arc;

use gprec_format::{Counter, CounterSamples, Kind};
use rustc_hash::FxHashMap;

use crate::input::Input;
use crate::names::Name;
use crate::selection::Window;

/// The launches of one kernel that have counters.
pub(super) struct Kernel {
    pub name: Arc<Name>,
    pub launches: u64,
    pub serialised: bool,
    /// The most of any launch.
    pub passes: u32,
    /// In the order in which they were asked for.
    pub counters: Vec<(Counter, Values)>,
    places: FxHashMap<Counter, usize>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Values {
    /// Those in which the counter has a value.
    pub launches: u64,
    pub sum: f64,
    /// The least and the most.
    pub range: Option<(f64, f64)>,
}

impl Values {
    fn of(value: f64) -> Self {
        Self {
            launches: 1,
            sum: value,
            range: Some((value, value)),
        }
    }

    fn merge(&mut self, other: Self) {
        self.launches += other.launches;
        self.sum += other.sum;
        let ranges = self.range.into_iter().chain(other.range);
        self.range = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }
}

impl Kernel {
    fn add(&mut self, counter: &Counter, values: Values) {
        let place = self.places.get(counter).copied().unwrap_or_else(|| {
            self.places.insert(counter.clone(), self.counters.len());
            self.counters.push((counter.clone(), Values::default()));
            self.counters.len() - 1
        });
        self.counters[place].1.merge(values);
    }

    fn count(&mut self, launches: u64, serialised: bool, passes: u32) {
        self.launches += launches;
        self.serialised |= serialised;
        self.passes = self.passes.max(passes);
    }
}

/// By symbol and id.
#[derive(Default)]
pub(super) struct Tally(FxHashMap<(String, Option<u64>), Kernel>);

impl Tally {
    /// A launch is in the window if its call began there.
    pub(super) fn of(input: &Input, window: Window) -> Self {
        let mut tally = Self::default();
        let frames = input.frames_in(Kind::COUNTERS, window).into_iter();
        for chunk in frames.filter_map(|frame| input.read(frame)) {
            tally.add(chunk, window.seen_from(input.source.offset_ns));
        }
        tally
    }

    fn add(&mut self, mut chunk: CounterSamples, window: Window) {
        chunk.rows.retain(|row| window.contains(row.launch_ns));
        chunk.rows.sort_by_key(|row| row.kernel);
        for rows in chunk.rows.chunk_by(|a, b| a.kernel == b.kernel) {
            let measured = &chunk.kernels[rows[0].kernel as usize];
            let kernel = self.kernel((measured.name.clone(), measured.kernel_id));
            kernel.count(rows.len() as u64, measured.serialised, measured.passes);
            for (at, counter) in chunk.counters.iter().enumerate() {
                let mut values = Values::default();
                let known = rows.iter().filter_map(|row| row.values[at]);
                known.for_each(|value| values.merge(Values::of(value)));
                kernel.add(counter, values);
            }
        }
    }

    fn kernel(&mut self, key: (String, Option<u64>)) -> &mut Kernel {
        self.0.entry(key).or_insert_with_key(|(symbol, id)| Kernel {
            name: Name::new(symbol.clone(), *id),
            launches: 0,
            serialised: false,
            passes: 0,
            counters: Vec::new(),
            places: FxHashMap::default(),
        })
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (key, theirs) in other.0 {
            let kernel = self.kernel(key);
            kernel.count(theirs.launches, theirs.serialised, theirs.passes);
            for (counter, values) in &theirs.counters {
                kernel.add(counter, *values);
            }
        }
    }

    pub(super) fn into_kernels(self) -> Vec<Kernel> {
        self.0.into_values().collect()
    }
}
