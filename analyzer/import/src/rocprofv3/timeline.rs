//! Writes each process's calls, commands and ranges, on a clock that starts with the run.

use anyhow::Result;
use gprec_format::{
    Api, Catalog, Command, CommandKind, Device, DeviceId, DeviceType, Operation, Process,
    ProcessId, Queue, QueueId,
};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::capture::{AgentId, Capture, PROPERTIES, Shape, is_sound};
use crate::output::Output;
use crate::timeline::{Span, Timeline};

/// Where one process's events are in the trace.
pub(super) struct Placed {
    pub process: ProcessId,
    origin: u64,
    /// An operation for each of the capture's shapes.
    pub operations: Vec<Operation>,
    /// A command for each piece of the capture's work, with its shape as its operation.
    pub commands: Vec<Command>,
}

impl Placed {
    pub(super) fn time_ns(&self, timestamp: u64) -> u64 {
        timestamp.saturating_sub(self.origin)
    }
}

pub(super) struct Writer<'a> {
    pub output: &'a mut Output,
    /// The first timestamp of each host. They count from its boot, so hosts cannot be aligned.
    origins: FxHashMap<String, u64>,
    devices: IndexSet<(String, AgentId)>,
    queues: IndexSet<(ProcessId, DeviceId, Option<u64>)>,
    processes: u32,
}

fn spans(capture: &Capture) -> impl Iterator<Item = Span> {
    let measured = capture.measured.values().map(|measured| &measured.work);
    (capture
        .work
        .iter()
        .chain(measured)
        .filter_map(|work| work.span))
    .chain(capture.calls.iter().map(|call| call.span))
    .chain(capture.markers.iter().map(|marker| marker.span))
    .chain(capture.sampled.values().map(|sampled| sampled.span))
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
        let start_ns = placed.time_ns(spans(capture).map(|span| span[0]).min().unwrap_or(0));
        let end_ns = placed.time_ns(spans(capture).map(|span| span[1]).max().unwrap_or(0));
        self.output.status.time_ns = self.output.status.time_ns.max(end_ns);

        let mut catalog = Catalog::default();
        let program = capture
            .command_line
            .first()
            .and_then(|path| path.rsplit('/').next());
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
        if !self.output.keeps_full_command_lines {
            (catalog.processes.iter_mut()).for_each(Process::mask_command_line);
        }
        for shape in &capture.shapes {
            let operation = self.operation(capture, shape, placed.process, &mut catalog);
            placed.operations.push(operation);
        }
        self.output.write(&catalog)?;

        let timeline = Timeline {
            process: placed.process,
            origin: placed.origin,
            texts: &capture.texts,
        };
        timeline.calls(&capture.calls, self.output)?;
        timeline.markers(&capture.markers, self.output)?;
        for _ in capture.work.iter().filter(|work| work.span.is_none()) {
            self.output.report("no-timestamps", false, || {
                "a counter collection has no timestamps; for times and a timeline, import the same \
                 run's kernel trace with it"
                    .into()
            });
        }
        placed.commands = timeline.join(&capture.work, &capture.calls);
        let operation = |shape| placed.operations[shape as usize].clone();
        timeline.commands(&placed.commands, operation, self.output)?;
        Ok(placed)
    }

    /// Makes a shape's operation, and adds its device and its queue to the catalog, if they are
    /// new.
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
            properties.filter_map(|(key, value)| Some((key.into(), value?.try_into().ok()?)));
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
}

/// Describes a device. `shape` is that of the first work on it.
fn describe(id: DeviceId, shape: &Shape, capture: &Capture) -> Device {
    let mut agents = capture.agents.iter();
    let (agent, label) = match shape.agent {
        AgentId::Node(node) => (
            agents.find(|agent| agent.node == node),
            format!("agent {node}"),
        ),
        AgentId::Gpu(at) => (
            agents.filter(|agent| agent.is_gpu).nth(at as usize),
            format!("GPU {at}"),
        ),
        AgentId::Cpu(at) => (
            agents.filter(|agent| !agent.is_gpu).nth(at as usize),
            format!("CPU {at}"),
        ),
    };
    let is_gpu = agent.map_or(shape.kind != CommandKind::OtherTransfer, |agent| {
        agent.is_gpu
    });
    let product = agent
        .map(|agent| agent.product.clone())
        .filter(|name| !name.is_empty());
    let mut properties = agent
        .map(|agent| agent.properties.clone())
        .unwrap_or_default();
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
