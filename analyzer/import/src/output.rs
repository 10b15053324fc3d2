//! The trace that an importer writes.

use std::fs::File;

use anyhow::{Context, Result};
use gprec_format::tables::Row;
use gprec_format::{
    Anomaly, CallsKept, Catalog, Chunk, ProcessId, Run, Status, TableBuilder, Writer,
};
use indexmap::IndexMap;

use crate::source::{Source, shortened};

const UNWRITABLE: &str = "the trace cannot be written";

/// No more kinds of events than this are named as left out.
const MAX_KINDS: usize = 12;

/// The numbers of events that are not imported, keyed by their kind and whether they are work of a
/// device.
#[derive(Default)]
pub(crate) struct LeftOut(IndexMap<(String, bool), u64>);

impl LeftOut {
    pub(crate) fn add(&mut self, kind: &str, is_work: bool, count: u64) {
        let mut key = (shortened(kind), is_work);
        if self.0.len() >= MAX_KINDS && !self.0.contains_key(&key) {
            key.0 = "further kinds".into();
        }
        if count > 0 {
            *self.0.entry(key).or_default() += count;
        }
    }

    pub(crate) fn first(&self) -> Option<&str> {
        self.0.keys().next().map(|(kind, _)| kind.as_str())
    }
}

pub(crate) struct Output {
    writer: Writer,
    /// These two are written last. An importer fills in what its files say, and adds the rows of
    /// the calls and commands that it writes to the status.
    pub run: Run,
    pub status: Status,
    pub ranges_written: u64,
    pub chunks_written: u64,
    pub keeps_full_command_lines: bool,
}

impl Output {
    pub(crate) fn new(file: File, format: String, keeps_full_command_lines: bool) -> Result<Self> {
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
            ranges_written: 0,
            chunks_written: 0,
            keeps_full_command_lines,
        })
    }

    pub(crate) fn write(&mut self, chunk: &impl Chunk) -> Result<()> {
        self.chunks_written += 1;
        self.writer.write(chunk).context(UNWRITABLE)
    }

    /// Writes one process's rows of a table, in as many chunks as they need.
    pub(crate) fn write_rows<R: Row>(
        &mut self,
        process: ProcessId,
        rows: impl Iterator<Item = R>,
    ) -> Result<()> {
        let mut builder = TableBuilder::of::<R>(Some(process));
        for row in rows {
            builder.push(row.cells());
            if builder.is_full() {
                builder.take().map_or(Ok(()), |chunk| self.write(&chunk))?;
            }
        }
        builder.take().map_or(Ok(()), |chunk| self.write(&chunk))
    }

    /// Sends the chunks from now on to another writer, and returns the one that had them.
    pub(crate) fn divert(&mut self, writer: Writer) -> Writer {
        std::mem::replace(&mut self.writer, writer)
    }

    /// Counts an anomaly, which is also shown as a warning. The first of a kind gives the message.
    pub(crate) fn report(&mut self, kind: &str, loss: bool, message: impl FnOnce() -> String) {
        self.report_many(kind, loss, 1, message);
    }

    /// Counts any number of them. `loss` says that the trace may lack work of a device because of
    /// them, and the first of which that is so gives the message.
    pub(crate) fn report_many(
        &mut self,
        kind: &str,
        loss: bool,
        count: u64,
        message: impl FnOnce() -> String,
    ) {
        let anomalies = &mut self.status.anomalies;
        match anomalies.iter_mut().find(|known| known.kind == kind) {
            _ if count == 0 => {}
            Some(known) => {
                known.count += count;
                if loss && !known.loss {
                    (known.loss, known.message) = (true, message());
                }
            }
            None => anomalies.push(Anomaly {
                kind: kind.into(),
                count,
                message: message(),
                loss,
            }),
        }
    }

    /// Says which events of a file the trace has no place for.
    pub(crate) fn leave_out(&mut self, source: &Source, kinds: &LeftOut) {
        for (kind, is_work) in [("work-not-imported", true), ("events-not-imported", false)] {
            let kinds = kinds.0.iter().filter(|((_, own), _)| *own == is_work);
            let kinds =
                Vec::from_iter(kinds.map(|((name, _), count)| format!("{count} of {name}")));
            let what = if is_work { "device work" } else { "events" };
            if !kinds.is_empty() {
                self.report(kind, is_work, || {
                    format!(
                        "{source}: {what} of other kinds left out: {}",
                        kinds.join(", ")
                    )
                });
            }
        }
    }

    /// Says what has been written. Each of `others` is a count, its noun, and the command for it.
    pub(crate) fn describe(&self, others: &[(u64, &str, &str)]) -> String {
        let own = [
            (self.status.commands_written, "command", "report"),
            (self.status.calls_written, "call", "report"),
            (self.ranges_written, "range", "report"),
        ];
        let (mut found, mut next) = (Vec::new(), "");
        for &(count, noun, command) in own.iter().chain(others).filter(|item| item.0 > 0) {
            let plural = if noun.ends_with('h') { "es" } else { "s" };
            let ending = if count == 1 { "" } else { plural };
            found.push(format!("{count} {noun}{ending}"));
            next = command;
        }
        format!("{}. Next: ganalyze {next}", found.join(", "))
    }

    /// Returns the warnings.
    pub(crate) fn finish(mut self) -> Result<Vec<String>> {
        self.run.set_masking(self.keeps_full_command_lines);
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
