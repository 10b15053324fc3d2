//! Writes each process's calls, commands and ranges, on a clock that starts with the run.

use anyhow::Result;
use gprec_format::{
    Api, Call, Calls, Catalog, ClockMap, Command, CommandKind, Commands, Device, DeviceId,
    DeviceType, Function, Operation, Outcome, Process, ProcessId, Queue, QueueId, Range, Ranges,
    Ticks,
};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::capture::{AgentId, Capture, HostCall, PROPERTIES, Shape, Span, Work, is_sound};
use super::chunks::{CHUNK_ROWS, in_chunks};
use crate::Output;

/// Host and GPU times are on one clock, but the GPU's are converted, and can be this much early.
const CLOCK_ERROR_NS: u64 = 1_000_000;

/// Where one process's events are in the trace.
pub(super) struct Placed {
    pub process: ProcessId,
    origin: u64,
    /// One for each of the capture's shapes.
    pub operations: Vec<Operation>,
    /// One for each piece of the capture's work, with its shape as its operation.
    pub commands: Vec<Command>,
}

impl Placed {
    pub(super) fn time_ns(&self, timestamp: u64) -> u64 {
        timestamp.saturating_sub(self.origin)
    }
}

pub(super) struct Writer<'a> {
    pub output: &'a mut Output,
    pub ranges: u64,
    /// The first timestamp of each host. They count from its boot, so hosts cannot be aligned.
    origins: FxHashMap<String, u64>,
    devices: IndexSet<(String, AgentId)>,
    queues: IndexSet<(ProcessId, DeviceId, Option<u64>)>,
    processes: u32,
}

fn spans(capture: &Capture) -> impl Iterator<Item = Span> {
    let measured = capture.measured.values().map(|it| &it.work);
    (capture.work.iter().chain(measured).filter_map(|it| it.span))
        .chain(capture.calls.iter().map(|it| it.span))
        .chain(capture.markers.iter().map(|it| it.span))
        .chain(capture.sampled.values().map(|it| it.span))
        .chain(capture.lifetime)
        .filter(|&span| is_sound(span))
}

impl<'a> Writer<'a> {
    pub(super) fn new(captures: &[Capture], output: &'a mut Output) -> Self {
        let mut origins = FxHashMap::default();
        for capture in captures {
            let origin = origins.entry(capture.host.clone()).or_insert(u64::MAX);
            *origin = spans(capture).map(|span| span[0]).fold(*origin, u64::min);
        }
        if let Some(first) = captures.first() {
            output.run.host.clone_from(&first.host);
            output.run.command_line.clone_from(&first.command_line);
        }
        Self {
            output,
            ranges: 0,
            origins,
            devices: IndexSet::new(),
            queues: IndexSet::new(),
            processes: 0,
        }
    }

    pub(super) fn process(&mut self, capture: &Capture) -> Result<Placed> {
        let mut placed = Placed {
            process: ProcessId(self.processes),
            origin: self.origins[&capture.host],
            operations: Vec::new(),
            commands: Vec::new(),
        };
        self.processes += 1;
        let start_ns = placed.time_ns(spans(capture).map(|it| it[0]).min().unwrap_or(0));
        let end_ns = placed.time_ns(spans(capture).map(|it| it[1]).max().unwrap_or(0));
        self.output.status.time_ns = self.output.status.time_ns.max(end_ns);

        let mut catalog = Catalog::default();
        let program = capture
            .command_line
            .first()
            .and_then(|it| it.rsplit('/').next());
        catalog.processes.extend(capture.pid.map(|pid| Process {
            id: placed.process,
            pid,
            parent_pid: None,
            rank: None,
            name: program.unwrap_or("program").into(),
            command_line: capture.command_line.clone(),
            start_ns,
            end_ns: Some(end_ns),
            exit: None,
        }));
        for shape in &capture.shapes {
            let operation = self.operation(capture, shape, placed.process, &mut catalog);
            placed.operations.push(operation);
        }
        self.output.write(&catalog)?;
        self.calls(capture, &placed)?;
        self.markers(capture, &placed)?;
        self.commands(capture, &mut placed)?;
        Ok(placed)
    }

    /// Adds its device and its queue to the catalog, if they are new.
    fn operation(
        &mut self,
        capture: &Capture,
        shape: &Shape,
        process: ProcessId,
        catalog: &mut Catalog,
    ) -> Operation {
        let (device, is_new) = self
            .devices
            .insert_full((capture.host.clone(), shape.agent));
        let device = DeviceId(device as u32);
        catalog
            .devices
            .extend(is_new.then(|| describe(device, shape, capture)));
        let (queue, is_new) = self.queues.insert_full((process, device, shape.queue));
        let queue = QueueId(queue as u32);
        catalog.queues.extend(is_new.then(|| {
            Queue {
                id: queue,
                process,
                device,
                // Kernels of different streams overlap on one hardware queue.
                in_order: false,
                name: Some(
                    shape
                        .queue
                        .map_or("copies".into(), |id| format!("HSA queue {id}")),
                ),
            }
        }));
        let name = capture.text(shape.name);
        let properties = PROPERTIES.into_iter().zip(shape.properties);
        let properties =
            properties.filter_map(|(key, it)| Some((key.into(), it?.try_into().ok()?)));
        Operation {
            kind: shape.kind,
            name: name.into(),
            // rocprofv3's own id differs from GPU to GPU and from run to run.
            kernel_id: (shape.kind == CommandKind::Kernel).then(|| xxh3_64(name.as_bytes())),
            device,
            queue,
            global_size: shape.global_size,
            local_size: shape.local_size,
            properties: properties.collect(),
        }
    }

    /// The events whose times can be true, as the start and duration of each, by their end.
    fn timed<'e, T>(
        &mut self,
        events: &'e [T],
        span: impl Fn(&T) -> Span,
        placed: &Placed,
    ) -> Vec<(u64, u64, &'e T)> {
        let mut timed = Vec::with_capacity(events.len());
        for event in events {
            match span(event) {
                [start, end] if is_sound([start, end]) => {
                    timed.push((placed.time_ns(start), end - start, event))
                }
                [start, end] => self.output.report("call-not-timed", true, || {
                    format!("a call or range from {start} to {end} cannot be true, and is left out")
                }),
            }
        }
        timed.sort_by_key(|&(start_ns, duration_ns, _)| start_ns + duration_ns);
        timed
    }

    fn calls(&mut self, capture: &Capture, placed: &Placed) -> Result<()> {
        let calls = self.timed(&capture.calls, |call| call.span, placed);
        self.output.status.calls_written += calls.len() as u64;
        let rows = calls.into_iter().map(|(start_ns, duration_ns, call)| {
            let row = Call {
                function: 0,
                tid: call.cause.tid,
                start_ns,
                duration_ns,
                correlation: call.cause.correlation,
            };
            ((call.name, call.api), row)
        });
        let function = |&(name, api): &(u32, Api)| {
            let function = Function {
                name: capture.text(name).into(),
                api,
                backend: Some(DeviceType::Gpu),
                result: None,
                result_name: None,
                failed: false,
            };
            (function, capture.text(name).len())
        };
        let process = placed.process;
        in_chunks(
            rows,
            CHUNK_ROWS,
            function,
            |row| &mut row.function,
            |functions, rows| {
                self.output.write(&Calls {
                    process,
                    functions,
                    rows,
                })
            },
        )
    }

    fn markers(&mut self, capture: &Capture, placed: &Placed) -> Result<()> {
        let markers = self.timed(&capture.markers, |marker| marker.span, placed);
        self.ranges += markers.len() as u64;
        let rows = markers.into_iter().map(|(start_ns, duration_ns, marker)| {
            let row = Range {
                name: 0,
                tid: marker.tid,
                scope: marker.scope,
                finished: true,
                start_ns,
                duration_ns,
            };
            (marker.name, row)
        });
        let name = |&name: &u32| (capture.text(name).to_owned(), capture.text(name).len());
        let process = placed.process;
        in_chunks(
            rows,
            CHUNK_ROWS,
            name,
            |row| &mut row.name,
            |names, rows| {
                self.output.write(&Ranges {
                    process,
                    names,
                    rows,
                })
            },
        )
    }

    fn commands(&mut self, capture: &Capture, placed: &mut Placed) -> Result<()> {
        let calls = capture
            .calls
            .iter()
            .filter(|it| it.cause.correlation != 0 && is_sound(it.span));
        let calls: FxHashMap<_, _> = calls.map(|call| (call.cause.correlation, call)).collect();
        for work in &capture.work {
            let command = command(work, calls.get(&work.cause.correlation).copied(), placed);
            let name = &placed.operations[work.shape as usize].name;
            match command.outcome {
                Outcome::BadTimestamps => self.output.report("bad-timestamps", false, || {
                    let Ticks { start, end, .. } = command.ticks;
                    format!("{name:.80} ran from {start} to {end}, which cannot be true; it is not timed")
                }),
                Outcome::NoTimestamps => self.output.report("no-timestamps", false, || {
                    "a counter collection has no timestamps; for times and a timeline, import the \
                     same run's kernel trace with it"
                        .into()
                }),
                _ => {}
            }
            placed.commands.push(command);
        }

        let mut rows: Vec<&Command> = placed.commands.iter().collect();
        rows.sort_by_key(|row| (row.launch_ns, row.start_ns));
        self.output.status.commands_written += rows.len() as u64;
        let operation = |&shape: &u32| {
            let operation = &placed.operations[shape as usize];
            (operation.clone(), operation.name.len())
        };
        let rows = rows.into_iter().map(|&row| (row.operation, row));
        in_chunks(
            rows,
            CHUNK_ROWS,
            operation,
            |row| &mut row.operation,
            |operations, rows| {
                self.output.write(&Commands {
                    process: placed.process,
                    operations,
                    clocks: vec![ClockMap {
                        tick: placed.origin,
                        ..ClockMap::IDENTITY
                    }],
                    rows,
                })
            },
        )
    }
}

/// Without the call that launched it, a command counts as launched when it started.
fn command(work: &Work, call: Option<&HostCall>, placed: &Placed) -> Command {
    let span = work.span.filter(|&span| is_sound(span));
    let is_its_cause = |call: &&HostCall| {
        [0, call.cause.tid].contains(&work.cause.tid)
            && span.is_none_or(|[start, _]| call.span[0].saturating_sub(start) <= CLOCK_ERROR_NS)
    };
    let call = call.filter(is_its_cause);
    let starts = span.into_iter().chain(call.map(|call| call.span));
    let launch_ns = placed.time_ns(starts.map(|it| it[0]).min().unwrap_or(0));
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
        start_ns: span.map_or(launch_ns, |_| placed.time_ns(start)),
        duration_ns: span.map_or(0, |_| end - start),
        bytes: work.bytes,
        ticks: Ticks {
            start,
            end,
            ..Ticks::default()
        },
    }
}

/// `shape` is that of the first work on it.
fn describe(id: DeviceId, shape: &Shape, capture: &Capture) -> Device {
    let mut agents = capture.agents.iter();
    let (agent, label) = match shape.agent {
        AgentId::Node(node) => (agents.find(|it| it.node == node), format!("agent {node}")),
        AgentId::Gpu(at) => (
            agents.filter(|it| it.is_gpu).nth(at as usize),
            format!("GPU {at}"),
        ),
        AgentId::Cpu(at) => (
            agents.filter(|it| !it.is_gpu).nth(at as usize),
            format!("CPU {at}"),
        ),
    };
    let is_gpu = agent.map_or(shape.kind != CommandKind::OtherTransfer, |it| it.is_gpu);
    let product = agent
        .map(|it| it.product.clone())
        .filter(|it| !it.is_empty());
    let mut properties = agent.map(|it| it.properties.clone()).unwrap_or_default();
    properties.push(("agent".into(), label.clone()));
    Device {
        id,
        api: Api::Hip,
        device_type: if is_gpu {
            DeviceType::Gpu
        } else {
            DeviceType::Cpu
        },
        name: product.unwrap_or_else(|| format!("AMD {label}")),
        properties,
    }
}
