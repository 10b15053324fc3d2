//! Time 0 is known only once every file has been read. Until then the processes wait in a temporary
//! trace, each on a clock of its own, so that memory holds one file's events at a time.

use std::os::fd::AsRawFd;

use anyhow::{Context, Result, anyhow, bail};
use gprec_format::tables::ColumnType;
use gprec_format::{
    Calls, Catalog, Chunk, Commands, Frame, Kind, ProcessId, Ranges, Table, Trace, Writer,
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

    /// Passes it all on to the real trace, each process later by its entry of `delays_ns`.
    pub(super) fn release(self, delays_ns: &[u64], output: &mut Output) -> Result<()> {
        output.divert(self.waiting).finish().context(UNWRITABLE)?;
        // The file has no name, so that an interrupted import leaves nothing behind.
        let path = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let trace =
            Trace::open(path.as_ref()).map_err(|error| anyhow!("a temporary file {error}"))?;
        let delay = |process: ProcessId| delays_ns[process.0 as usize];
        for frame in trace.frames() {
            match frame.kind {
                Kind::CATALOG => pass_on(&trace, frame, output, |catalog: &mut Catalog| {
                    for process in &mut catalog.processes {
                        process.start_ns += delay(process.id);
                        process.end_ns = process.end_ns.map(|end_ns| end_ns + delay(process.id));
                    }
                }),
                Kind::CALLS => pass_on(&trace, frame, output, |Calls { process, rows, .. }| {
                    rows.iter_mut()
                        .for_each(|row| row.start_ns += delay(*process));
                }),
                Kind::RANGES => {
                    pass_on(&trace, frame, output, |Ranges { process, rows, .. }| {
                        rows.iter_mut()
                            .for_each(|row| row.start_ns += delay(*process));
                    })
                }
                Kind::COMMANDS => pass_on(&trace, frame, output, |commands: &mut Commands| {
                    let delay_ns = delay(commands.process);
                    commands
                        .clocks
                        .iter_mut()
                        .for_each(|clock| clock.host_ns += delay_ns);
                    for row in &mut commands.rows {
                        row.launch_ns += delay_ns;
                        row.start_ns += delay_ns;
                    }
                }),
                kind if kind.is_table() => pass_on(&trace, frame, output, |table: &mut Table| {
                    let delay_ns = table.process.map_or(0, delay);
                    for column in &mut table.columns {
                        if column.column_type == ColumnType::Time {
                            column
                                .values
                                .iter_mut()
                                .flatten()
                                .for_each(|time| *time += delay_ns);
                        }
                    }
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
    use gprec_format::{Module, TableBuilder};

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
        spool.release(&[0, 500], &mut output)?;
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
