//! rocprofv3's CSV and JSON files.
//!
//! Their rows are in no order, and refer to rows of other files of the same process. So `csv` and
//! `json` read each process into a `Capture`, which `timeline`, `counters` and `samples` write.

mod capture;
mod counters;
mod csv;
mod json;
mod samples;
mod table;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::output::Output;
use crate::source::{Source, decode};
use capture::Capture;

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

/// What follows the prefix in the names of rocprofv3's files.
const SUFFIXES: [&str; 13] = [
    "results",
    "agent_info",
    "kernel_trace",
    "memory_copy_trace",
    "counter_collection",
    "pc_sampling",
    "hip_api_trace",
    "hsa_api_trace",
    "rccl_api_trace",
    "marker_api_trace",
    "regions_trace",
    "rocdecode_api_trace",
    "rocjpeg_api_trace",
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Json,
    Csv,
    Database,
    /// What `--output-format` writes for other tools, often into the same folder.
    Timeline,
}

fn kind_of(source: &Source, head: &[u8]) -> Option<Kind> {
    let text = decode(head);
    let name = source.path.to_string_lossy();
    if head.starts_with(SQLITE_MAGIC) {
        Some(Kind::Database)
    } else if text.trim_start().starts_with('{') {
        text.contains(json::TOP_KEY).then_some(Kind::Json)
    } else if table::has_header(&text) {
        Some(Kind::Csv)
    } else {
        let extensions = [".pftrace", ".otf2", ".def", ".evt"];
        let is_timeline = name.contains("_results")
            && extensions.iter().any(|extension| name.ends_with(extension));
        is_timeline.then_some(Kind::Timeline)
    }
}

pub(crate) fn recognises(source: &Source, head: &[u8]) -> bool {
    kind_of(source, head).is_some()
}

/// The files of one process lie in one folder and begin alike.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Stem {
    folder: PathBuf,
    prefix: String,
}

/// Returns a file's stem, and its name whether or not it is compressed.
fn identify(source: &Source) -> (Stem, String) {
    let path = std::fs::canonicalize(&source.path).unwrap_or_else(|_| source.path.clone());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let suffix = SUFFIXES
        .iter()
        .filter_map(|suffix| name.rfind(suffix))
        .max();
    let stem = Stem {
        folder: path.parent().map(Into::into).unwrap_or_default(),
        prefix: name[..suffix.unwrap_or(0)].trim_end_matches('_').into(),
    };
    (stem, name.trim_end_matches(".gz").into())
}

pub(crate) fn import(sources: &[Source], output: &mut Output) -> Result<String> {
    let (mut stems, mut seen) = (BTreeMap::<Stem, Vec<_>>::new(), BTreeSet::new());
    for source in sources {
        let Some(kind) = kind_of(source, &source.head()?) else {
            bail!(
                "{source} has neither the header of a rocprofv3 CSV file nor the key {}",
                json::TOP_KEY
            );
        };
        let (stem, name) = identify(source);
        if seen.insert((stem.clone(), name)) {
            stems.entry(stem).or_default().push((kind, source));
        }
    }

    let (mut captures, mut unused) = (Vec::new(), Vec::new());
    for (stem, files) in stems {
        // A run's formats all hold the same events, and its JSON holds them all.
        let has_json = !stem.prefix.is_empty() && files.iter().any(|file| file.0 == Kind::Json);
        let mut processes = BTreeMap::new();
        for (kind, source) in files {
            match kind {
                Kind::Json => unused.extend(json::read(source, &mut captures)?),
                _ if has_json => {}
                Kind::Csv => unused.extend(csv::read(source, &mut processes, output)?),
                Kind::Database => unused.push(format!(
                    "{source} is a database. If it is rocprofv3's, convert it with `rocpd convert \
                     -i {source} --output-format csv`, and import the CSV files"
                )),
                Kind::Timeline => unused.push(format!(
                    "{source} is for another viewer; run rocprofv3 with `--output-format csv` or \
                     `json`"
                )),
            }
        }
        captures.extend(processes.into_values().map(|capture| Capture {
            // Unless the user chose a prefix, it is the pid.
            pid: capture.pid.or(stem.prefix.parse().ok()),
            ..capture
        }));
    }
    write(captures, unused, output)
}

/// `unused` says of some files why they gave no events.
fn write(captures: Vec<Capture>, unused: Vec<String>, output: &mut Output) -> Result<String> {
    let (mut captures, idle): (Vec<_>, Vec<_>) =
        captures.into_iter().partition(Capture::has_events);
    if captures.is_empty() {
        let agents = "agent_info.csv describes the GPUs, but holds no events; import it together \
                      with the run's other files, such as kernel_trace.csv";
        bail!("{}", unused.first().map_or(agents, String::as_str));
    }
    for reason in unused {
        output.report("file-not-imported", false, || reason);
    }
    // Files that were renamed no longer begin alike.
    if let [described] = &idle[..] {
        for capture in captures
            .iter_mut()
            .filter(|capture| capture.agents.is_empty())
        {
            capture.agents.clone_from(&described.agents);
        }
    }

    let mut writer = timeline::Writer::new(&captures, output);
    let (mut measured, mut samples) = (0, 0);
    for mut capture in captures {
        let launches = counters::join(&mut capture);
        let placed = writer.process(&capture)?;
        counters::write(&capture, &launches, &placed, writer.output)?;
        samples += samples::write(&capture, &placed, writer.output)?;
        measured += launches.len() as u64;
    }
    Ok(output.describe(&[
        (measured, "counted launch", "counters"),
        (samples, "sample", "stalls"),
    ]))
}
