//! Copies what stays of a trace into a new one.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;

use gprec_format::tables::{KEPT_FROM, MemoryEvent, Row};
use gprec_format::{
    Calls, Catalog, Chunk, Commands, Exit, Frame, Kind, Outcome as Ending, Process, ProcessId,
    Ranges, Run, Status, Table, Trace, Writer,
};

use super::choice::Choice;
use super::memory::Carried;
use super::{Limit, Outcome};

/// Events get at least this part of a limit of bytes, however much the names take.
const EVENT_PARTS: u64 = 3;

/// A catalog is written in chunks of so many entries.
const CATALOG_ENTRIES: usize = 1024;

pub(super) struct Rewritten {
    pub(super) writer: Writer,
    pub(super) outcome: Outcome,
}

fn read<C: Chunk>(trace: &Trace, frame: &Frame) -> io::Result<C> {
    (trace.read(frame)).map_err(|damage| io::Error::other(damage.cause))
}

impl Rewritten {
    /// Copies from the first `length` bytes of the old file.
    pub(super) fn of(
        old: &File,
        length: u64,
        limit: Limit,
        now_ns: u64,
        writer: Writer,
    ) -> io::Result<Self> {
        let trace = Trace::of_part(old, 0..length)?;
        let last_status = trace.frames().iter().rfind(|own| own.kind == Kind::STATUS);
        let frames = trace.frames().iter();
        let frames =
            frames.filter(|frame| frame.kind != Kind::STATUS || Some(*frame) == last_status);
        let (timeless, events): (Vec<&Frame>, _) =
            (frames.clone()).partition(|frame| frame.is_timeless() || frame.kind == Kind::STATUS);
        let names_bytes: u64 = timeless.iter().map(|frame| frame.bytes()).sum();
        let (limit, crowded_by) = match limit {
            Limit::Bytes(bytes) if names_bytes > bytes - bytes / EVENT_PARTS => {
                (Limit::Bytes(bytes / EVENT_PARTS), Some(names_bytes))
            }
            Limit::Bytes(bytes) => (Limit::Bytes(bytes - names_bytes), None),
            time => (time, None),
        };
        let (choice, mut catalog) = (Choice::new(&events, limit, now_ns), whole_catalog(&trace)?);
        let earlier_ns =
            (catalog.run.as_ref()).and_then(|run| run.property(KEPT_FROM)?.parse().ok());
        let loses_any = events.iter().any(|frame| frame.start_ns < choice.from_ns);
        let kept_from_ns = loses_any.then_some(choice.from_ns).max(earlier_ns);
        let from_ns = kept_from_ns.unwrap_or(0);
        let mut new = Self {
            writer,
            outcome: Outcome {
                kept_from_ns,
                rows: [0; 2],
                crowded_by,
            },
        };

        let is_over = |process: &Process| process.end_ns.is_some_and(|end_ns| end_ns < from_ns);
        let processes = catalog.processes.iter();
        let has_any_over = processes.clone().any(is_over);
        let current = Vec::from_iter(processes.filter(|own| !is_over(own)).map(|own| own.id));
        let is_current = |process: Option<ProcessId>| {
            process.is_none_or(|id| current.binary_search(&id).is_ok())
        };
        // How a rank ended, or that any process failed, may be why the others hang.
        catalog.processes.retain(|own| {
            !is_over(own)
                || own.rank.is_some()
                || own.exit.is_some_and(|exit| exit != Exit::Code(0))
        });
        catalog.threads.retain(|own| is_current(Some(own.process)));
        catalog.queues.retain(|own| is_current(Some(own.process)));
        if let Some(run) = &mut catalog.run {
            mark(run, kept_from_ns);
        }
        new.write_catalog(catalog)?;

        let mut carried = Carried::default();
        for frame in frames.filter(|frame| frame.kind != Kind::CATALOG) {
            let is_whole = choice.keeps(frame) && frame.start_ns >= from_ns;
            if frame.kind == Kind::of_table(MemoryEvent::TABLE) && (!is_whole || carried.has_any())
            {
                let table: Table = read(&trace, frame)?;
                if is_current(table.process) {
                    carried.add(&table, choice.keeps(frame), from_ns, &mut new.writer)?;
                }
            } else if frame.is_timeless() {
                if !has_any_over || is_current(trace.owner(frame)) {
                    new.copy(&trace, frame)?;
                }
            } else if is_whole || frame.kind == Kind::STATUS {
                new.copy(&trace, frame)?;
            } else if choice.keeps(frame) {
                new.copy_end(&trace, frame, from_ns)?;
            }
        }
        carried.finish(&mut new.writer)?;
        // If the machine itself goes down, the name must not lead to data that it never wrote.
        new.writer.file()?.sync_data()?;
        Ok(new)
    }

    /// Copies the chunks that were written to the old file while the others were being copied.
    pub(super) fn append(&mut self, old: &File, span: Range<u64>) -> io::Result<()> {
        let trace = Trace::of_part(old, span)?;
        (trace.frames().iter()).try_for_each(|frame| self.copy(&trace, frame))
    }

    /// A status counts the rows before it, by which a reader tells what damage has taken.
    fn copy(&mut self, trace: &Trace, frame: &Frame) -> io::Result<()> {
        let [calls, commands] = &mut self.outcome.rows;
        match frame.kind {
            Kind::CALLS => *calls += u64::from(frame.rows),
            Kind::COMMANDS => *commands += u64::from(frame.rows),
            Kind::STATUS => {
                return self.writer.write(&Status {
                    calls_written: *calls,
                    commands_written: *commands,
                    ..read(trace, frame)?
                });
            }
            _ => {}
        }
        self.writer.copy(trace, frame)
    }

    /// Cuts calls, commands and ranges at one time, so that the first of each kind fit together.
    /// Other rows from before that time do no harm.
    fn copy_end(&mut self, trace: &Trace, frame: &Frame, from_ns: u64) -> io::Result<()> {
        let [calls, commands] = &mut self.outcome.rows;
        match frame.kind {
            Kind::CALLS => {
                let mut chunk: Calls = read(trace, frame)?;
                chunk.rows.retain(|call| call.end_ns() >= from_ns);
                *calls += chunk.rows.len() as u64;
                self.writer.write(&chunk)
            }
            Kind::COMMANDS => {
                let mut chunk: Commands = read(trace, frame)?;
                (chunk.rows)
                    .retain(|own| own.end_ns() >= from_ns || own.outcome == Ending::Unfinished);
                *commands += chunk.rows.len() as u64;
                self.writer.write(&chunk)
            }
            Kind::RANGES => {
                let mut chunk: Ranges = read(trace, frame)?;
                chunk.rows.retain(|range| range.end_ns() >= from_ns);
                self.writer.write(&chunk)
            }
            _ => self.copy(trace, frame),
        }
    }

    fn write_catalog(&mut self, mut whole: Catalog) -> io::Result<()> {
        fn some<T>(entries: &mut Vec<T>) -> Vec<T> {
            entries.split_off(entries.len().saturating_sub(CATALOG_ENTRIES))
        }
        while whole != Catalog::default() {
            self.writer.write(&Catalog {
                run: whole.run.take(),
                processes: some(&mut whole.processes),
                threads: some(&mut whole.threads),
                devices: some(&mut whole.devices),
                queues: some(&mut whole.queues),
            })?;
        }
        Ok(())
    }
}

/// Says in a run's properties where the trace now begins.
pub(crate) fn mark(run: &mut Run, kept_from_ns: Option<u64>) {
    run.properties.retain(|(name, _)| name != KEPT_FROM);
    (run.properties).extend(kept_from_ns.map(|ns| (KEPT_FROM.into(), ns.to_string())));
}

/// Returns the latest entry for each id, in the order of the ids.
fn whole_catalog(trace: &Trace) -> io::Result<Catalog> {
    let (mut whole, mut processes, mut threads) =
        (Catalog::default(), BTreeMap::new(), BTreeMap::new());
    for frame in (trace.frames().iter()).filter(|frame| frame.kind == Kind::CATALOG) {
        let part: Catalog = read(trace, frame)?;
        whole.run = part.run.or(whole.run);
        processes.extend(part.processes.into_iter().map(|own| (own.id, own)));
        threads.extend((part.threads.into_iter()).map(|own| ((own.process, own.tid), own)));
        whole.devices.extend(part.devices);
        whole.queues.extend(part.queues);
    }
    whole.processes = processes.into_values().collect();
    whole.threads = threads.into_values().collect();
    Ok(whole)
}
