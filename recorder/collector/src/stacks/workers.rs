//! The two threads that serve the stacks of all processes. Each starts when it is first needed.

use std::io;
use std::sync::mpsc::Sender;

use gprec_format::ProcessId;

use super::resolver::{Answer, Job, LAST_WAIT, Resolver};
use super::sampler::{self, Request};
use crate::sink::Sink;

#[derive(Default)]
pub(crate) struct Workers {
    resolver: Option<io::Result<Resolver>>,
    sampler: Option<io::Result<Sender<Request>>>,
}

/// Returns false if the stack will not be defined.
pub(super) fn define(job: Job, sink: &mut Sink) -> bool {
    let message = match (sink.stack_workers.resolver).get_or_insert_with(Resolver::start) {
        Ok(resolver) if resolver.define(job) => return true,
        Ok(_) => "new stacks came faster than gprec could name them, so some calls have none; \
                  leave gprec a free core"
            .into(),
        Err(error) => format!(
            "calls have no stacks, because gprec could not start a thread to name them ({error}); \
             raise `ulimit -u` or `ulimit -v`"
        ),
    };
    sink.report("stacks-missing", false, || message);
    false
}

pub(super) fn flush(process: ProcessId, has_ended: bool, sink: &Sink) {
    if let Some(Ok(resolver)) = &sink.stack_workers.resolver {
        resolver.flush(process, has_ended);
    }
}

/// Returns false if no reply will come.
pub(super) fn sample(request: Request, sink: &mut Sink) -> bool {
    let timebase = sink.timebase;
    let sampler = (sink.stack_workers.sampler).get_or_insert_with(|| sampler::start(timebase));
    (sampler.as_ref()).is_ok_and(|sampler| sampler.send(request).is_ok())
}

/// Writes the definitions that are ready.
pub(crate) fn write_definitions(sink: &mut Sink) {
    while let Some(Ok(resolver)) = &sink.stack_workers.resolver
        && let Some(answer) = resolver.answer()
    {
        take(answer, sink);
    }
}

/// Waits for the last definitions, and writes them. Every process must have ended.
pub(crate) fn finish(sink: &mut Sink) {
    if let Some(Ok(resolver)) = sink.stack_workers.resolver.take()
        && !resolver.finish(|answer| take(answer, sink))
    {
        sink.report("stacks-missing", false, || {
            format!(
                "some stacks have no frames, because their libraries' symbols could not be read \
                 within {} seconds of the program's end; --stacks python reads no symbols",
                LAST_WAIT.as_secs()
            )
        });
    }
}

fn take(answer: Answer, sink: &mut Sink) {
    match answer {
        Answer::Chunk(table) => sink.write(&table),
        Answer::Nameless(path) => sink.report("stacks-without-names", false, || {
            format!(
                "stacks show only addresses in {path}, which is stripped or was replaced during \
                 the run; build it with -g to get functions and lines"
            )
        }),
    }
}
