//! The trace that an importer writes.

use std::fs::File;

use anyhow::{Context, Result};
use gprec_format::{Anomaly, CallsKept, Catalog, Chunk, Run, Status, Writer};

const UNWRITABLE: &str = "the trace cannot be written";

pub(crate) struct Output {
    writer: Writer,
    /// These two are written last. An importer fills in what its files say, and adds the rows of
    /// the calls and commands that it writes to the status.
    pub run: Run,
    pub status: Status,
}

impl Output {
    pub(crate) fn new(file: File, format: String) -> Result<Self> {
        Ok(Self {
            writer: Writer::new(file).context(UNWRITABLE)?,
            run: Run {
                producer: concat!("ganalyze ", env!("CARGO_PKG_VERSION")).into(),
                host: String::new(),
                command_line: Vec::new(),
                rank: None,
                start_unix_ns: None,
                calls_kept: CallsKept::All,
                properties: vec![("imported_from".into(), format)],
            },
            status: Status {
                finished: true,
                ..Status::default()
            },
        })
    }

    pub(crate) fn write(&mut self, chunk: &impl Chunk) -> Result<()> {
        self.writer.write(chunk).context(UNWRITABLE)
    }

    /// Counts an anomaly, which is also shown as a warning. The first of a kind gives the message.
    pub(crate) fn report(&mut self, kind: &str, loss: bool, message: impl FnOnce() -> String) {
        let anomalies = &mut self.status.anomalies;
        match anomalies.iter_mut().find(|known| known.kind == kind) {
            Some(known) => known.count += 1,
            None => anomalies.push(Anomaly {
                kind: kind.into(),
                count: 1,
                message: message(),
                loss,
            }),
        }
    }

    /// Returns the warnings.
    pub(crate) fn finish(mut self) -> Result<Vec<String>> {
        let catalog = Catalog {
            run: Some(self.run),
            ..Catalog::default()
        };
        (self.writer.write(&catalog))
            .and_then(|()| self.writer.write(&self.status))
            .and_then(|()| self.writer.finish())
            .context(UNWRITABLE)?;
        let warning = |anomaly: Anomaly| match anomaly.count {
            1 => anomaly.message,
            count => format!("{} (and {} more of this kind)", anomaly.message, count - 1),
        };
        Ok(self.status.anomalies.into_iter().map(warning).collect())
    }
}
