//! The JSON of PyTorch's profiler, whose library is called Kineto: Chrome's trace events.
//!
//! A file is one process. Its events are grouped by source, not by time, and what its times count
//! from may come last.

mod collectives;
mod event;
mod header;
mod memory;
mod reader;

use anyhow::Result;

use crate::chrome;
use crate::output::Output;
use crate::sink::{Capture, import_each};
use crate::source::Source;
use reader::Reader;

pub(crate) fn import(
    sources: &[&Source],
    python_frames: bool,
    output: &mut Output,
) -> Result<String> {
    let mut stack_frames_left_out = 0;
    import_each(sources, output, |source, output| {
        let mut reader = Reader::new(python_frames);
        chrome::read(source, &mut reader, output)?;
        stack_frames_left_out += reader.stack_frames_left_out;
        report_doubts(source, &reader, output);
        Ok(vec![Capture {
            why_empty: Some(why_empty(source, &reader)),
            ..reader.finish()
        }])
    })?;
    let imported = output.describe(&[]);
    Ok(match stack_frames_left_out {
        0 => imported,
        count => format!("{imported} (--python-frames would add {count} ranges)"),
    })
}

fn why_empty(source: &Source, reader: &Reader) -> String {
    match reader.left_out.first() {
        _ if reader.stack_frames_left_out > 0 => format!(
            "{source} holds only Python frames; `ganalyze import --python-frames` imports them"
        ),
        Some(kind) => format!(
            "{source} is a Chrome trace, but not from PyTorch's profiler, unitrace, cliloader or \
             JAX: its first events are of {kind}"
        ),
        None => format!(
            "{source} holds no operators, calls or kernels in `traceEvents`; did the profiler's \
             schedule reach an active step?"
        ),
    }
}

fn report_doubts(source: &Source, reader: &Reader, output: &mut Output) {
    output.leave_out(source, &reader.left_out);
    if reader.pids.len() > 1 {
        output.report("merged-processes", false, || {
            format!(
                "{source} holds {} processes, which are imported as one, so work may be tied to \
                 the wrong call; import the files that it was merged from",
                reader.pids.len()
            )
        });
    }
}
