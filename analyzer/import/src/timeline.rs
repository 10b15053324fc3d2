//! Calls, ranges and device work with the times that a file gave them, and how they are written.

use std::cmp::Reverse;

use anyhow::Result;
use gprec_format::{
    Api, Call, Calls, ClockMap, Command, Commands, DeviceType, Function, MAX_NAME_BYTES,
    MAX_TIME_NS, Operation, Outcome, ProcessId, Range, Ranges, Scope, Ticks,
};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::chunks::{CHUNK_ROWS, in_chunks};
use crate::output::Output;

/// Host and GPU times are on one clock, but the GPU's are converted, and can be this much early.
const CLOCK_ERROR_NS: u64 = 1_000_000;

/// An index into [`Texts`].
pub(crate) type Text = u32;

/// A start and an end.
pub(crate) type Span = [u64; 2];

#[derive(Default)]
pub(crate) struct Texts(IndexSet<String, FxBuildHasher>);

impl Texts {
    pub(crate) fn intern(&mut self, text: &str) -> Text {
        let text = as_name(text);
        let known = self.0.get_index_of(text);
        known.unwrap_or_else(|| self.0.insert_full(text.into()).0) as Text
    }

    pub(crate) fn get(&self, text: Text) -> &str {
        &self.0[text as usize]
    }
}

/// Returns as much of a text as a name may hold.
pub(crate) fn as_name(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_NAME_BYTES)]
}

#[derive(Clone, Copy)]
pub(crate) struct Work {
    /// An index into the process's operations.
    pub shape: u32,
    pub dispatch: Option<u64>,
    pub cause: Cause,
    pub span: Option<Span>,
    pub bytes: u64,
}

/// The call behind an event. Each is 0 where it is not known.
#[derive(Clone, Copy)]
pub(crate) struct Cause {
    pub tid: u32,
    pub correlation: u64,
}

pub(crate) struct HostCall {
    pub name: Text,
    pub api: Api,
    pub cause: Cause,
    pub span: Span,
}

pub(crate) struct Marker {
    pub name: Text,
    pub scope: Scope,
    pub tid: u32,
    pub span: Span,
}

/// Where one process's events go in the trace.
pub(crate) struct Timeline<'a> {
    pub process: ProcessId,
    /// The timestamp that becomes time 0. An event that starts before it has no true time.
    pub origin: u64,
    pub texts: &'a Texts,
}

impl Timeline<'_> {
    pub(crate) fn is_true(&self, [start, end]: Span) -> bool {
        self.origin <= start && start <= end && end - self.origin <= MAX_TIME_NS
    }

    /// Returns the events whose times can be true, in the order in which they ended.
    fn timed<'e, T>(
        &self,
        events: &'e [T],
        span: impl Fn(&T) -> Span,
        output: &mut Output,
    ) -> Vec<&'e T> {
        let mut timed = Vec::with_capacity(events.len());
        for event in events {
            match span(event) {
                span if self.is_true(span) => timed.push(event),
                [start, end] => output.report("call-not-timed", true, || {
                    format!("a call or range from {start} to {end} cannot be true, and is left out")
                }),
            }
        }
        timed.sort_by_key(|event| (span(event)[1], Reverse(span(event)[0])));
        timed
    }

    pub(crate) fn calls(&self, calls: &[HostCall], output: &mut Output) -> Result<()> {
        let calls = self.timed(calls, |call| call.span, output);
        output.status.calls_written += calls.len() as u64;
        let rows = calls.into_iter().map(|call| {
            let row = Call {
                function: 0,
                tid: call.cause.tid,
                start_ns: call.span[0] - self.origin,
                duration_ns: call.span[1] - call.span[0],
                correlation: call.cause.correlation,
            };
            ((call.name, call.api), row)
        });
        let function = |&(name, api): &(Text, Api)| {
            let function = Function {
                name: self.texts.get(name).into(),
                api,
                backend: Some(DeviceType::Gpu),
                result: None,
                result_name: None,
                failed: false,
            };
            (function, self.texts.get(name).len())
        };
        in_chunks(
            rows,
            CHUNK_ROWS,
            function,
            |row| &mut row.function,
            |functions, rows| {
                output.write(&Calls {
                    process: self.process,
                    functions,
                    rows,
                })
            },
        )
    }

    pub(crate) fn markers(&self, markers: &[Marker], output: &mut Output) -> Result<()> {
        let markers = self.timed(markers, |marker| marker.span, output);
        output.ranges_written += markers.len() as u64;
        let rows = markers.into_iter().map(|marker| {
            let row = Range {
                name: 0,
                tid: marker.tid,
                scope: marker.scope,
                finished: true,
                start_ns: marker.span[0] - self.origin,
                duration_ns: marker.span[1] - marker.span[0],
            };
            (marker.name, row)
        });
        let name = |&name: &Text| (self.texts.get(name).to_owned(), self.texts.get(name).len());
        in_chunks(
            rows,
            CHUNK_ROWS,
            name,
            |row| &mut row.name,
            |names, rows| {
                output.write(&Ranges {
                    process: self.process,
                    names,
                    rows,
                })
            },
        )
    }

    /// Returns a command for each piece of work, with its shape as its operation.
    pub(crate) fn join(&self, work: &[Work], calls: &[HostCall]) -> Vec<Command> {
        let calls =
            (calls.iter()).filter(|call| call.cause.correlation != 0 && self.is_true(call.span));
        let calls: FxHashMap<_, _> = calls.map(|call| (call.cause.correlation, call)).collect();
        let command = |work: &Work| self.command(work, calls.get(&work.cause.correlation).copied());
        work.iter().map(command).collect()
    }

    /// Without the call that launched it, a command counts as launched when it started.
    fn command(&self, work: &Work, call: Option<&HostCall>) -> Command {
        let span = work.span.filter(|&span| self.is_true(span));
        let is_its_cause = |call: &&HostCall| {
            [0, call.cause.tid].contains(&work.cause.tid)
                && span
                    .is_none_or(|[start, _]| call.span[0].saturating_sub(start) <= CLOCK_ERROR_NS)
        };
        let call = call.filter(is_its_cause);
        let starts = span.into_iter().chain(call.map(|call| call.span));
        let launch_ns = starts.map(|span| span[0] - self.origin).min().unwrap_or(0);
        let [start, end] = work.span.unwrap_or_default();
        Command {
            operation: work.shape,
            clock: 0,
            tid: call.map_or(work.cause.tid, |call| call.cause.tid),
            outcome: match (work.span, span) {
                (None, _) => Outcome::NoTimestamps,
                (_, None) => Outcome::BadTimestamps,
                _ => Outcome::Timed,
            },
            correlation: work.cause.correlation,
            launch_ns,
            start_ns: span.map_or(launch_ns, |_| start - self.origin),
            duration_ns: span.map_or(0, |_| end - start),
            bytes: work.bytes,
            ticks: Ticks {
                start,
                end,
                ..Ticks::default()
            },
        }
    }

    /// `operation` describes a shape.
    pub(crate) fn commands(
        &self,
        commands: &[Command],
        operation: impl Fn(u32) -> Operation,
        output: &mut Output,
    ) -> Result<()> {
        for command in commands {
            if command.outcome == Outcome::BadTimestamps {
                output.report("bad-timestamps", false, || {
                    let name = operation(command.operation).name;
                    let Ticks { start, end, .. } = command.ticks;
                    format!(
                        "{name:.80} ran from {start} to {end}, which cannot be true; it is not timed"
                    )
                });
            }
        }
        let mut rows: Vec<&Command> = commands.iter().collect();
        rows.sort_by_key(|row| (row.launch_ns, row.start_ns));
        output.status.commands_written += rows.len() as u64;
        let entry = |&shape: &u32| {
            let operation = operation(shape);
            let name_bytes = operation.name.len();
            (operation, name_bytes)
        };
        in_chunks(
            rows.into_iter().map(|&row| (row.operation, row)),
            CHUNK_ROWS,
            entry,
            |row| &mut row.operation,
            |operations, rows| {
                output.write(&Commands {
                    process: self.process,
                    operations,
                    clocks: vec![ClockMap {
                        tick: self.origin,
                        ..ClockMap::IDENTITY
                    }],
                    rows,
                })
            },
        )
    }
}
