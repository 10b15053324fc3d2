//! `ganalyze counters`: hardware counters by kernel, for any vendor.

mod tally;
mod view;

use std::num::NonZeroUsize;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use gprec_format::Kind;

use crate::console::warn;
use crate::input::{Input, Inputs, Paths};
use crate::output::OutputOptions;
use crate::selection::{Selection, Window};
use crate::table::{Document, Part};
use tally::{Kernel, Tally};

/// How many kernels people see, unless they ask.
const DEFAULT_KERNELS: usize = 10;

#[derive(Args)]
#[command(after_help = "\
Examples:
  gprec --counters default -- ./app
  ganalyze counters trace.gpt
  ganalyze counters trace.gpt --kernels gemm --format csv")]
pub(crate) struct Counters {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    output: OutputOptions,
    /// Keep the first N kernels [default: 10; all in JSON and CSV]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Order the kernels by this
    #[arg(long, value_enum, value_name = "COLUMN", default_value_t)]
    sort: Sort,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Sort {
    #[default]
    Launches,
    Name,
}

impl Counters {
    pub(crate) fn run(&self) -> Result<()> {
        let (window, format) = (self.selection.window()?, self.output.format);
        let inputs = Inputs::find(&self.paths)?;
        let output = self.output.open(&inputs)?;
        let Gathered {
            kernels,
            warnings,
            absence,
        } = gather(&inputs, window, &self.selection, self.sort)?;
        warnings.iter().for_each(warn);
        if let Some(absence) = absence {
            bail!("{absence}");
        }
        if kernels.is_empty() {
            warn("--kernels, --start and --end leave no launch with counters");
        }
        let top = match self.top {
            Some(top) => top.get(),
            None if format.is_for_people() => DEFAULT_KERNELS,
            None => usize::MAX,
        };
        output.print(view::document(&kernels, top), format)
    }
}

/// Hands `take` a row for each kernel and counter, and returns the warnings.
#[cfg(feature = "frames")]
pub(crate) fn flat(
    inputs: &Inputs,
    selection: &Selection,
    take: &mut crate::data::TakeDocument,
) -> Result<Vec<String>> {
    let Gathered {
        kernels, warnings, ..
    } = gather(inputs, selection.window()?, selection, Sort::Name)?;
    take(view::document(&kernels, usize::MAX))?;
    Ok(warnings)
}

/// Shows the counters to the HTML page, if the traces have any.
pub(crate) fn for_page<T>(
    inputs: &Inputs,
    selection: &Selection,
    show: impl FnOnce(Document) -> T,
) -> Result<Option<T>> {
    let Gathered {
        kernels, warnings, ..
    } = gather(inputs, selection.window()?, selection, Sort::Launches)?;
    let mut document = view::document(&kernels, usize::MAX);
    document.insert(0, Part::Prose(warnings));
    Ok((!kernels.is_empty()).then(|| show(document)))
}

struct Gathered {
    kernels: Vec<Kernel>,
    warnings: Vec<String>,
    /// Why there are no counters, if no trace has any.
    absence: Option<String>,
}

fn gather(inputs: &Inputs, window: Window, selection: &Selection, sort: Sort) -> Result<Gathered> {
    let (mut tally, mut warnings, mut absences) = (Tally::default(), Vec::new(), Vec::new());
    let analysis = |input: &Input| {
        let tally = Tally::of(input, window);
        let warnings: Vec<_> = complaints(input).chain(input.warning()).collect();
        (tally, warnings, absence(input))
    };
    inputs.analyze(analysis, |(its_tally, its_warnings, absence)| {
        tally.merge(its_tally);
        warnings.extend(its_warnings);
        absences.push(absence);
    })?;
    warnings.dedup();
    let mut kernels = tally.into_kernels();
    kernels.retain(|kernel| selection.keeps_kernel(&kernel.name));
    kernels.sort_by(|a, b| a.name.cmp(&b.name));
    if let Sort::Launches = sort {
        kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.launches));
    }
    let absences = absences.into_iter().collect::<Option<Vec<_>>>();
    Ok(Gathered {
        kernels,
        warnings,
        absence: absences.and_then(|all| all.into_iter().next()),
    })
}

/// What the recorder said about counters that it did not read.
fn complaints(input: &Input) -> impl Iterator<Item = String> {
    let anomalies = input.status.iter().flat_map(|status| &status.anomalies);
    let about_counters = |kind: &str| kind.starts_with("counters") || kind == "nothing-recorded";
    (anomalies.filter(move |it| about_counters(&it.kind))).map(|it| match it.count {
        1 => it.message.clone(),
        count => format!("{} ({count} times)", it.message),
    })
}

/// Why a trace has no counters, and how to get them. `None` if it has some.
fn absence(input: &Input) -> Option<String> {
    if input.frames(Kind::COUNTERS).next().is_some() {
        return None;
    }
    let properties = input.directory.run.iter().flat_map(|run| &run.properties);
    let mut properties = properties.map(|(key, value)| (key.as_str(), value.as_str()));
    let cure = properties.find_map(|property| match property {
        ("counters", _) => Some(
            "none were read, although --counters was given. `gprec --counters list` says what \
             they need",
        ),
        ("imported_from", "rocprofv3") => Some(
            "collect them with `rocprofv3 --pmc NAMES --output-format csv -- PROGRAM`, and import \
             its counter_collection.csv",
        ),
        _ => None,
    });
    let cure = cure.unwrap_or(
        "record with `gprec --counters default -- PROGRAM`, which reads them in OpenCL on AMD \
         GPUs and in CUDA",
    );
    Some(format!("{} has no hardware counters: {cure}", input.name()))
}
