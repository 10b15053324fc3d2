//! Time 0 is known only once every file has been read. Until then the processes wait in a temporary
//! trace, each on a clock of its own, so that memory holds one file's events at a time.

use std::os::fd::AsRawFd;

use anyhow::{Context, Result, anyhow};
use gprec_format::{
    Calls, Catalog, Chunk, Commands, Frame, Kind, ProcessId, Ranges, Trace, Writer,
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
                        process.end_ns = process.end_ns.map(|it| it + delay(process.id));
                    }
                }),
                Kind::CALLS => pass_on(&trace, frame, output, |Calls { process, rows, .. }| {
                    rows.iter_mut()
                        .for_each(|it| it.start_ns += delay(*process));
                }),
                Kind::RANGES => {
                    pass_on(&trace, frame, output, |Ranges { process, rows, .. }| {
                        rows.iter_mut()
                            .for_each(|it| it.start_ns += delay(*process));
                    })
                }
                Kind::COMMANDS => pass_on(&trace, frame, output, |commands: &mut Commands| {
                    let delay_ns = delay(commands.process);
                    commands
                        .clocks
                        .iter_mut()
                        .for_each(|it| it.host_ns += delay_ns);
                    for row in &mut commands.rows {
                        row.launch_ns += delay_ns;
                        row.start_ns += delay_ns;
                    }
                }),
                _ => Ok(()),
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
