//! What a trace holds, which its frames and catalog tell, and whether its file is whole.

use std::collections::BTreeMap;

use gprec_format::{Device, Exit, Kind, Process, Run};

use crate::input::{Input, KindNames, Losses};

pub struct Contents {
    pub trace: String,
    pub bytes: u64,
    pub version: u32,
    pub state: &'static str,
    pub wall_ns: Option<u64>,
    pub exit: Option<Exit>,
    pub run: Option<Run>,
    pub processes: Vec<Process>,
    pub devices: Vec<Device>,
    pub chunks: Vec<Chunks>,
    pub warning: Option<String>,
}

/// All the chunks of one kind.
pub struct Chunks {
    kind: Kind,
    pub name: String,
    pub count: u64,
    pub rows: u64,
    pub bytes: u64,
}

impl Contents {
    pub fn of(input: &Input) -> Self {
        let (mut chunks, names) = (BTreeMap::new(), KindNames::of(&input.trace));
        for frame in input.trace.frames() {
            let kind = frame.kind;
            let chunks = chunks.entry(kind).or_insert_with(|| Chunks {
                kind,
                name: names.get(kind),
                count: 0,
                rows: 0,
                bytes: 0,
            });
            chunks.count += 1;
            chunks.rows += u64::from(frame.rows);
            chunks.bytes += u64::from(frame.packed_bytes);
        }
        Self {
            trace: input.name(),
            bytes: input.trace.file_bytes(),
            version: input.trace.version(),
            state: match (input.trace.is_closed(), input.trace.is_live()) {
                (true, _) => "closed",
                (_, true) => "live",
                _ => "unfinished",
            },
            wall_ns: input.wall_ns(),
            exit: input.status.as_ref().and_then(|status| status.exit),
            run: input.directory.run.clone(),
            processes: input.directory.processes.values().cloned().collect(),
            devices: input.directory.devices.values().cloned().collect(),
            chunks: chunks.into_values().collect(),
            warning: input.warning(),
        }
    }

    pub fn rows(&self, kind: Kind) -> u64 {
        let chunks = self.chunks.iter().find(|chunks| chunks.kind == kind);
        chunks.map_or(0, |chunks| chunks.rows)
    }
}

const FAULTS_OF_FILES: [&str; 4] = ["file-cut", "listing-cut", "bad-events", "bad-header"];

/// What decoding every chunk of a trace has shown.
pub struct Integrity {
    pub trace: String,
    pub chunks: u64,
    pub live: bool,
    pub losses: Losses,
    /// What is wrong with the trace, or `None` if it is whole.
    pub fault: Option<String>,
}

impl Integrity {
    pub fn of(input: &Input) -> Self {
        input.verify(|_| true);
        let (losses, live) = (input.losses(), input.trace.is_live());
        // Of another tool's file, the importer has found what is wrong.
        let mut faults = input.anomalies().filter(|_| input.source.is_temporary);
        let foreign = faults.find(|anomaly| FAULTS_OF_FILES.contains(&&*anomaly.kind));
        let foreign = foreign.map(|anomaly| anomaly.message.clone());
        let unfinished = live.then(|| "the trace is unfinished: it is still being written".into());
        Self {
            trace: input.name(),
            chunks: input.trace.frames().len() as u64,
            live,
            fault: losses.describe().or(unfinished).or(foreign),
            losses,
        }
    }
}
