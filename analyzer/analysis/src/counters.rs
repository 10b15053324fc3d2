//! Hardware counters by kernel, for any vendor, summed a chunk at a time.

use std::sync::Arc;

use anyhow::Result;
use gprec_format::{Counter, CounterSamples, Kind};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::base::{Name, Selection, Window};
use crate::input::{Input, Inputs};

pub struct Counters {
    /// The selected kernels, in the order of their names.
    pub kernels: Vec<Kernel>,
    pub warnings: Vec<String>,
    /// Why there are no counters, if no trace has any.
    pub absence: Option<String>,
}

/// The launches of one kernel that have counters.
pub struct Kernel {
    pub name: Arc<Name>,
    pub launches: u64,
    pub serialised: bool,
    /// The most passes that any launch took.
    pub passes: u32,
    /// The counters, in the order in which they were asked for.
    counters: IndexMap<Counter, Values, FxBuildHasher>,
}

/// One counter of one kernel.
pub struct Row<'a> {
    pub kernel: &'a Kernel,
    pub counter: &'a Counter,
    /// The launches in which the counter has a value. If there is none, the figures are `None`.
    pub launches: u64,
    /// A ratio has no total.
    pub total: Option<f64>,
    pub mean: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
}

#[derive(Clone, Copy, Default)]
struct Values {
    launches: u64,
    sum: f64,
    /// The least value and the greatest.
    range: Option<(f64, f64)>,
}

impl Counters {
    pub fn gather(inputs: &Inputs, selection: &Selection) -> Result<Self> {
        let (mut tally, mut warnings, mut absences) = (Tally::default(), Vec::new(), Vec::new());
        let analysis = |input: &Input| {
            let tally = Tally::of(input, selection.window);
            let warnings: Vec<_> = recorder_warnings(input).chain(input.warning()).collect();
            (tally, warnings, absence(input))
        };
        inputs.analyze(analysis, |(own_tally, own_warnings, absence)| {
            tally.merge(own_tally);
            warnings.extend(own_warnings);
            absences.push(absence);
        })?;
        warnings.dedup();
        let mut kernels: Vec<Kernel> = tally.0.into_values().collect();
        kernels.retain(|kernel| selection.keeps_kernel(&kernel.name));
        kernels.sort_by(|a, b| a.name.cmp(&b.name));
        let absence = absences.into_iter().reduce(|first, next| next.and(first));
        Ok(Self {
            kernels,
            warnings,
            absence: absence.flatten(),
        })
    }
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
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.counters.iter().map(|(counter, values)| {
            let sum = (values.launches > 0).then_some(values.sum);
            let (min, max) = values.range.unzip();
            Row {
                kernel: self,
                counter,
                launches: values.launches,
                total: sum.filter(|_| !counter.ratio),
                mean: sum.map(|sum| sum / values.launches as f64),
                min,
                max,
            }
        })
    }

    fn add(&mut self, counter: &Counter, values: Values) {
        self.counters
            .entry(counter.clone())
            .or_default()
            .merge(values);
    }

    fn count(&mut self, launches: u64, serialised: bool, passes: u32) {
        self.launches += launches;
        self.serialised |= serialised;
        self.passes = self.passes.max(passes);
    }
}

/// The kernels' sums, keyed by symbol and id.
#[derive(Default)]
struct Tally(FxHashMap<(String, Option<u64>), Kernel>);

impl Tally {
    /// A launch is in the window if its call began there.
    fn of(input: &Input, window: Window) -> Self {
        let mut tally = Self::default();
        let frames = input.frames_in(Kind::COUNTERS, window).into_iter();
        for chunk in frames.filter_map(|frame| input.read(frame)) {
            tally.add(chunk, input.own(window));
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
            counters: IndexMap::default(),
        })
    }

    fn merge(&mut self, other: Self) {
        for (key, theirs) in other.0 {
            let kernel = self.kernel(key);
            kernel.count(theirs.launches, theirs.serialised, theirs.passes);
            for (counter, values) in &theirs.counters {
                kernel.add(counter, *values);
            }
        }
    }
}

/// Returns what the recorder said about counters that it did not read.
fn recorder_warnings(input: &Input) -> impl Iterator<Item = String> {
    let anomalies = input.anomalies();
    let about_counters = |kind: &str| kind.starts_with("counters") || kind == "nothing-recorded";
    (anomalies.filter(move |anomaly| about_counters(&anomaly.kind))).map(|anomaly| {
        match anomaly.count {
            1 => anomaly.message.clone(),
            count => format!("{} ({count} times)", anomaly.message),
        }
    })
}

/// Says why a trace has no counters, and how to get them. Returns `None` if it has some.
fn absence(input: &Input) -> Option<String> {
    if input.has(Kind::COUNTERS) {
        return None;
    }
    let properties = input.directory.run.iter().flat_map(|run| &run.properties);
    let mut properties = properties.map(|(key, value)| (key.as_str(), value.as_str()));
    let remedy = properties.find_map(|property| match property {
        ("counters", _) => Some(
            "none were read, although --counters was given. `gprec --counters list` says what \
             they need",
        ),
        ("imported_from", "rocprofv3" | "rocpd") => Some(
            "collect them with `rocprofv3 --pmc NAMES -- PROGRAM`, and import its database or \
             its counter_collection.csv",
        ),
        _ => None,
    });
    let remedy = remedy.unwrap_or(
        "record with `gprec --counters default -- PROGRAM`, which reads them in OpenCL on AMD \
         GPUs and in CUDA",
    );
    Some(format!(
        "{} has no hardware counters: {remedy}",
        input.name()
    ))
}
