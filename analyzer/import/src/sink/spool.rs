//! Time 0 is known only once every file has been read. Until then the captures wait in a temporary
//! trace, each on a clock of its own, so that memory holds one file's events at a time.

use std::os::fd::AsRawFd;

use anyhow::{Context, Result, anyhow, bail};
use gprec_format::tables::ColumnType;
use gprec_format::{
    Calls, Catalog, Chunk, Commands, CounterSamples, Frame, Kind, PcSamples, Ranges, Table, Trace,
    Writer,
};

use crate::output::Output;

const UNWRITABLE: &str = "a temporary file cannot be written; set TMPDIR to a folder with room";

pub(super) struct Spool {
    file: std::fs::File,
    /// The writer of the real trace.
    waiting: Writer,
}

impl Spool {
    /// Takes all that is written to `output` from now on.
    pub(super) fn open(output: &mut Output) -> Result<Self> {
        let file = tempfile::tempfile().context(UNWRITABLE)?;
        let writer = file.try_clone().and_then(Writer::new).context(UNWRITABLE)?;
        let waiting = output.divert(writer);
        Ok(Self { file, waiting })
    }

    /// Passes it all on to the real trace. `delays` has each capture's first chunk, and how much
    /// later its chunks are to be.
    pub(super) fn release(self, delays: &[(u64, u64)], output: &mut Output) -> Result<()> {
        output.divert(self.waiting).finish().context(UNWRITABLE)?;
        // The file has no name, so that an interrupted import leaves nothing behind.
        let path = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let trace =
            Trace::open(path.as_ref()).map_err(|error| anyhow!("a temporary file {error}"))?;
        for (chunk, frame) in (0..).zip(trace.frames()) {
            let begun = &delays[..delays.partition_point(|&(first, _)| first <= chunk)];
            let delay_ns = begun.last().map_or(0, |&(_, delay_ns)| delay_ns);
            let delay = |time_ns: &mut u64| *time_ns += delay_ns;
            match frame.kind {
                Kind::CATALOG => pass_on(&trace, frame, output, |_: &mut Catalog| {}),
                Kind::CALLS => pass_on(&trace, frame, output, |Calls { rows, .. }| {
                    rows.iter_mut().for_each(|row| delay(&mut row.start_ns));
                }),
                Kind::RANGES => pass_on(&trace, frame, output, |Ranges { rows, .. }| {
                    rows.iter_mut().for_each(|row| delay(&mut row.start_ns));
                }),
                Kind::COMMANDS => pass_on(
                    &trace,
                    frame,
                    output,
                    |Commands { clocks, rows, .. }| {
                        clocks
                            .iter_mut()
                            .for_each(|clock| delay(&mut clock.host_ns));
                        for row in rows {
                            delay(&mut row.launch_ns);
                            delay(&mut row.start_ns);
                        }
                    },
                ),
                CounterSamples::KIND => {
                    pass_on(&trace, frame, output, |CounterSamples { rows, .. }| {
                        rows.iter_mut().for_each(|row| delay(&mut row.launch_ns));
                    })
                }
                PcSamples::KIND => pass_on(&trace, frame, output, |samples: &mut PcSamples| {
                    delay(&mut samples.start_ns);
                    delay(&mut samples.end_ns);
                }),
                kind if kind.is_table() => pass_on(&trace, frame, output, |table: &mut Table| {
                    let columns = table.columns.iter_mut();
                    let times = columns.filter(|column| column.column_type == ColumnType::Time);
                    (times.flat_map(|column| column.values.iter_mut().flatten())).for_each(delay);
                }),
                Kind::INDEX => Ok(()),
                kind => bail!("a chunk of kind {} cannot be moved in time", kind.0),
            }?;
        }
        Ok(())
    }
}

fn pass_on<C: Chunk>(
    trace: &Trace,
    frame: &Frame,
    output: &mut Output,
    delay: impl Fn(&mut C),
) -> Result<()> {
    let mut chunk = trace
        .read(frame)
        .map_err(|damage| anyhow!("a temporary file: {damage}"))?;
    delay(&mut chunk);
    output.write(&chunk)
}

#[cfg(test)]
mod tests {
    use gprec_format::tables::Row;
    use gprec_format::{Module, ProcessId, TableBuilder};

    use super::*;

    gprec_format::tables::table! {
        Beep in "beeps" {
            time_ns: u64 as Time,
            length_ns: u64 as Duration,
        }
    }

    fn spooled(chunk: &impl Chunk) -> Result<Trace> {
        let file = tempfile::NamedTempFile::new()?;
        let mut output = Output::new(file.reopen()?, "test".into(), false)?;
        let spool = Spool::open(&mut output)?;
        output.write(chunk)?;
        spool.release(&[(0, 500), (1, 900)], &mut output)?;
        output.finish()?;
        Ok(Trace::open(file.path())?)
    }

    #[test]
    fn a_table_is_moved_in_time_and_no_chunk_is_dropped_in_silence() {
        let beep = |time_ns| Beep {
            time_ns,
            length_ns: 7,
        };
        let mut builder = TableBuilder::of::<Beep>(Some(ProcessId(1)));
        builder.push(beep(20).cells());
        let trace = spooled(&builder.take().unwrap()).unwrap();
        let table: Table = trace.read(&trace.frames()[0]).unwrap();
        assert_eq!(Vec::from_iter(table.rows::<Beep>()), [beep(520)]);

        assert!(
            spooled(&Module {
                id: 0,
                bytes: Vec::new()
            })
            .is_err()
        );
    }
}
