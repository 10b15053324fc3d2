//! Writes a capture's calls, ranges and commands, on a clock that starts with its first event.

use std::cmp::Reverse;

use anyhow::Result;
use gprec_format::{
    Api, Call, Calls, ClockMap, Command, Commands, DeviceType, Function, Operation, Outcome,
    ProcessId, Range, Ranges, Ticks,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::capture::{Capture, HostCall, Marker, Span, Text, Texts, Work};
use super::checks::{SLACK_NS, holds};
use super::vocabulary::{api_of, cuda_result};
use crate::chunks::{CHUNK_ROWS, in_chunks};
use crate::output::Output;

/// Where one capture's events go in the trace.
#[derive(Clone, Copy)]
pub(super) struct Timeline<'a> {
    /// The name of the file, for messages.
    pub source: &'a str,
    pub process: ProcessId,
    /// Its start becomes time 0. An event that does not lie within it has no true time.
    pub extent: Span,
}

impl Timeline<'_> {
    pub(super) fn is_true(&self, span: Span) -> bool {
        holds(self.extent, span)
    }

    pub(super) fn time_ns(&self, timestamp: u64) -> u64 {
        timestamp - self.extent[0]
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
                [start, end] => output.report("call-not-timed", false, || {
                    format!(
                        "{}: a call or range from {start} to {end} cannot be true, and is left out",
                        self.source
                    )
                }),
            }
        }
        timed.sort_by_key(|event| (span(event)[1], Reverse(span(event)[0])));
        timed
    }

    pub(super) fn calls(&self, capture: &Capture, output: &mut Output) -> Result<()> {
        let calls = self.timed(&capture.calls, |call| call.span, output);
        output.status.calls_written += calls.len() as u64;
        let rows = calls.into_iter().map(|call| {
            let row = Call {
                function: 0,
                tid: call.cause.tid,
                start_ns: self.time_ns(call.span[0]),
                duration_ns: call.span[1] - call.span[0],
                correlation: call.cause.correlation,
            };
            ((call.name, call.result), row)
        });
        let mut types = capture.devices.values().map(|device| device.device_type);
        let first = types.next().unwrap_or(DeviceType::Gpu);
        let backend = types.all(|other| other == first).then_some(first);
        let function = |&(name, result): &(Text, Option<i32>)| {
            let name = capture.texts.get(name);
            let (failed, result_name) =
                result.map_or((false, None), |code| cuda_result(name, code));
            let api = api_of(name);
            let function = Function {
                name: name.into(),
                api,
                backend: match api {
                    Api::OpenCl => backend,
                    _ => Some(DeviceType::Gpu),
                },
                result,
                result_name,
                failed,
            };
            (function, name.len())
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

    pub(super) fn markers(
        &self,
        mut markers: Vec<Marker>,
        texts: &Texts,
        output: &mut Output,
    ) -> Result<()> {
        for open in markers.iter_mut().filter(|marker| !marker.finished) {
            open.span[1] = self.extent[1];
        }
        let markers = self.timed(&markers, |marker| marker.span, output);
        output.ranges_written += markers.len() as u64;
        let rows = markers.into_iter().map(|marker| {
            let row = Range {
                name: 0,
                tid: marker.tid,
                scope: marker.scope,
                finished: marker.finished,
                start_ns: self.time_ns(marker.span[0]),
                duration_ns: marker.span[1] - marker.span[0],
            };
            (marker.name, row)
        });
        let name = |&name: &Text| (texts.get(name).to_owned(), texts.get(name).len());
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

    /// Returns a command for each piece of work, with its shape as its operation. `overlong` has the
    /// indices of the work whose times are known to be false.
    pub(super) fn join(
        &self,
        capture: &Capture,
        overlong: &FxHashSet<usize>,
        output: &mut Output,
    ) -> Vec<Command> {
        let calls = capture.calls.iter();
        let calls = calls.filter(|call| call.cause.correlation != 0 && self.is_true(call.span));
        let calls: FxHashMap<_, _> = calls.map(|call| (call.cause.correlation, call)).collect();
        let command = |(at, work): (usize, &Work)| {
            let span = (work.span).filter(|&span| self.is_true(span) && !overlong.contains(&at));
            let call = calls.get(&work.cause.correlation).copied();
            let call = call.filter(|call| [0, call.cause.tid].contains(&work.cause.tid));
            let name = || capture.texts.get(capture.shape_of(work).name);
            self.report_doubts(work, span, call, name, output);
            self.command(work, span, call)
        };
        capture.work.iter().enumerate().map(command).collect()
    }

    fn report_doubts<'n>(
        &self,
        work: &Work,
        span: Option<Span>,
        call: Option<&HostCall>,
        name: impl Fn() -> &'n str,
        output: &mut Output,
    ) {
        let source = self.source;
        if let (Some([start, end]), None) = (work.span, span) {
            output.report("bad-timestamps", false, || {
                let name = name();
                format!(
                    "{source}: {name:.80} ran from {start} to {end}, which cannot be true; it is \
                     not timed"
                )
            });
        }
        // The GPU's clock is sometimes converted badly, which moves work out of its ranges.
        if let Some((call, [start, _])) = call.zip(span)
            && let early_ns @ 1.. = call.span[0].saturating_sub(start)
        {
            output.report("command-before-launch", false, || {
                format!(
                    "{source}: a command starts {early_ns} ns before the call that launched it, so \
                     the GPU's clock is off; durations hold, but it may count in the wrong range"
                )
            });
        }
    }

    /// Without the call that launched it, a command counts as launched when it started.
    fn command(&self, work: &Work, span: Option<Span>, call: Option<&HostCall>) -> Command {
        let call = call.filter(|call| {
            span.is_none_or(|[start, _]| call.span[0].saturating_sub(start) <= SLACK_NS)
        });
        let starts = span.into_iter().chain(call.map(|call| call.span));
        let launch_ns = starts.map(|span| self.time_ns(span[0])).min().unwrap_or(0);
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
            start_ns: span.map_or(launch_ns, |_| self.time_ns(start)),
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
    pub(super) fn commands(
        &self,
        commands: &[Command],
        operation: impl Fn(u32) -> Operation,
        output: &mut Output,
    ) -> Result<()> {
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
                        tick: self.extent[0],
                        ..ClockMap::IDENTITY
                    }],
                    rows,
                })
            },
        )
    }
}
