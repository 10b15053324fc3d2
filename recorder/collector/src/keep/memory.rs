//! Carries over the memory that is still held from the time that is let go.
//!
//! An allocation and its free cancel if both go. What is left is the allocations that outlive that
//! time, and the frees of allocations that stay, and with those the level reads as it did.
//! They keep their times, since rows that the collector has not yet written must come after them.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use gprec_format::tables::{MemoryChange, MemoryEvent, Row};
use gprec_format::{ProcessId, Table, TableBuilder, Writer};

type Key = (Option<u32>, Arc<str>, u64);

/// The rows of one process that have been let go and have not cancelled.
#[derive(Default)]
struct Remainder {
    held: BTreeMap<Key, MemoryEvent>,
    freed: Vec<MemoryEvent>,
}

#[derive(Default)]
pub(super) struct Carried(BTreeMap<Option<ProcessId>, Remainder>);

impl Carried {
    /// Takes the next chunk. Its rows from `from_ns` on stay, if it `is_kept`.
    pub(super) fn add(
        &mut self,
        table: &Table,
        is_kept: bool,
        from_ns: u64,
        writer: &mut Writer,
    ) -> io::Result<()> {
        let (remainder, mut kept) = (self.0.entry(table.process).or_default(), Vec::new());
        for row in table.rows::<MemoryEvent>() {
            let key = (row.address).map(|address| (row.device, Arc::clone(&row.kind), address));
            match (row.event, key) {
                _ if is_kept && row.time_ns >= from_ns => kept.push(row),
                (MemoryChange::Allocate, Some(key)) => _ = remainder.held.insert(key, row),
                (MemoryChange::Free, Some(key)) => {
                    let is_unmatched = remainder.held.remove(&key).is_none();
                    (remainder.freed)
                        .extend((is_unmatched && row.time_ns >= from_ns).then_some(row));
                }
                _ => {}
            }
        }
        if is_kept {
            self.write(table.process, writer)?;
            write_rows(table.process, kept, writer)?;
        }
        Ok(())
    }

    /// Writes a process's remainder, which must come before its next rows that stay.
    fn write(&mut self, process: Option<ProcessId>, writer: &mut Writer) -> io::Result<()> {
        let Remainder { held, freed } = self.0.remove(&process).unwrap_or_default();
        let mut rows = Vec::from_iter(freed.into_iter().chain(held.into_values()));
        rows.sort_by_key(|row| row.time_ns);
        write_rows(process, rows, writer)
    }

    pub(super) fn finish(mut self, writer: &mut Writer) -> io::Result<()> {
        let processes = Vec::from_iter(self.0.keys().copied());
        (processes.into_iter()).try_for_each(|process| self.write(process, writer))
    }

    pub(super) fn has_any(&self) -> bool {
        !self.0.is_empty()
    }
}

fn write_rows(
    process: Option<ProcessId>,
    rows: Vec<MemoryEvent>,
    writer: &mut Writer,
) -> io::Result<()> {
    let mut builder = TableBuilder::of::<MemoryEvent>(process);
    for (row, left) in rows.iter().zip((0..rows.len()).rev()) {
        builder.push(row.cells());
        if (left == 0 || builder.is_full())
            && let Some(table) = builder.take()
        {
            writer.write(&table)?;
        }
    }
    Ok(())
}
