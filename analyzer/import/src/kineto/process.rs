//! Writes one file's process: its threads, devices and streams, and then its events.

use std::collections::BTreeSet;

use anyhow::Result;
use gprec_format::{
    Api, Catalog, Command, CommandKind, Device, DeviceId, DeviceType, Operation, Process,
    ProcessId, Queue, QueueId, Thread,
};
use rustc_hash::FxHashMap;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::capture::{Capture, Shape};
use crate::output::Output;
use crate::source::Source;
use crate::timeline::{Span, Timeline, as_name};

/// The host, rank and pid of a process, which may have written several files.
pub(super) type Owner = (String, Option<u32>, u32);

pub(super) fn owner(capture: &Capture) -> Owner {
    let pid = capture.pids.first().copied().unwrap_or(0);
    (capture.header.host.clone(), capture.header.rank, pid)
}

/// The ids that have been given out.
#[derive(Default)]
pub(super) struct Ids {
    /// A device's number means something only to its own process.
    devices: FxHashMap<(Owner, u32), DeviceId>,
    taken: BTreeSet<u32>,
    queues: u32,
}

impl Ids {
    /// A device keeps its number, unless another has it.
    fn device(&mut self, owner: Owner, number: u32) -> DeviceId {
        *self.devices.entry((owner, number)).or_insert_with(|| {
            let mut candidates = std::iter::once(number).chain(self.taken.len() as u32..);
            DeviceId(
                candidates
                    .find(|&id| self.taken.insert(id))
                    .unwrap_or(number),
            )
        })
    }
}

/// The start of `extent` becomes time 0.
pub(super) fn write(
    source: &Source,
    mut capture: Capture,
    (process, extent): (ProcessId, Span),
    ids: &mut Ids,
    output: &mut Output,
) -> Result<()> {
    let mut catalog = host_entries(&capture, process, extent);
    let (mut devices, mut queues) = (FxHashMap::default(), FxHashMap::default());
    let api = api(&capture);
    let streams: BTreeSet<_> = capture
        .shapes
        .iter()
        .map(|shape| (shape.device, shape.stream))
        .collect();
    for (number, stream) in streams {
        let device = *devices.entry(number).or_insert_with(|| {
            let id = ids.device(owner(&capture), number);
            catalog.devices.push(describe(id, number, api, &capture));
            id
        });
        let id = QueueId(ids.queues);
        ids.queues += 1;
        queues.insert((number, stream), (device, id));
        catalog.queues.push(Queue {
            id,
            process,
            device,
            in_order: true,
            name: Some(format!("stream {stream}")),
        });
    }
    for number in capture.tensors.devices(api, devices.keys().copied()) {
        devices.entry(number).or_insert_with(|| {
            let id = ids.device(owner(&capture), number);
            catalog.devices.push(describe(id, number, api, &capture));
            id
        });
    }
    output.write(&catalog)?;

    // Each list is freed once it is written, which makes room for the commands.
    let timeline = Timeline {
        process,
        origin: extent[0],
        texts: &capture.texts,
    };
    timeline.markers(&std::mem::take(&mut capture.markers), output)?;
    let scopes = std::mem::take(&mut capture.scopes);
    let mut tensors = std::mem::take(&mut capture.tensors);
    super::stacks::write(scopes, &capture.calls, &mut tensors, &timeline, output)?;
    tensors.write(process, extent, &devices, output)?;
    timeline.calls(&capture.calls, output)?;
    let whose = (process, capture.header.rank);
    std::mem::take(&mut capture.collectives).write(whose, extent[0], &capture.calls, output)?;
    let commands = timeline.join(&std::mem::take(&mut capture.work), &capture.calls);
    check_launches(source, &commands, &capture, extent[0], output);
    let operation = |shape: u32| {
        let shape = &capture.shapes[shape as usize];
        operation(
            shape,
            capture.texts.get(shape.name),
            queues[&(shape.device, shape.stream)],
        )
    };
    timeline.commands(&commands, operation, output)
}

fn host_entries(capture: &Capture, process: ProcessId, [start, end]: Span) -> Catalog {
    let (_, rank, pid) = owner(capture);
    let name = capture.labels.get(&(pid, None));
    let threads = capture.labels.range((pid, None)..=(pid, Some(u32::MAX)));
    let threads = threads.filter_map(|(&(_, tid), &name)| {
        Some(Thread {
            process,
            tid: tid?,
            name: capture.texts.get(name).into(),
        })
    });
    Catalog {
        processes: vec![Process {
            id: process,
            pid,
            parent_pid: None,
            rank,
            name: name
                .map_or("program", |&text| capture.texts.get(text))
                .into(),
            command_line: Vec::new(),
            start_ns: 0,
            end_ns: Some(end - start),
            exit: None,
        }],
        threads: threads.collect(),
        ..Catalog::default()
    }
}

/// The GPU's clock is sometimes converted badly, which moves work out of its ranges.
fn check_launches(
    source: &Source,
    commands: &[Command],
    capture: &Capture,
    origin: u64,
    output: &mut Output,
) {
    let calls = capture
        .calls
        .iter()
        .filter(|call| call.cause.correlation != 0);
    let starts: FxHashMap<_, _> = calls
        .map(|call| (call.cause.correlation, call.span[0]))
        .collect();
    for command in commands.iter().filter(|command| command.is_timed()) {
        let call = starts.get(&command.correlation).copied().unwrap_or(0);
        if let early_ns @ 1.. = call.saturating_sub(origin + command.start_ns) {
            output.report("command-before-launch", false, || {
                format!(
                    "{source}: a command starts {early_ns} ns before the call that launched it, so \
                     the GPU's clock is off; durations hold, but it may count in the wrong range"
                )
            });
        }
    }
}

fn operation(shape: &Shape, name: &str, (device, queue): (DeviceId, QueueId)) -> Operation {
    let properties = [
        ("registers_per_thread", shape.registers),
        ("shared_bytes", shape.launch.shared_bytes),
        ("in_graph", shape.launch.in_graph.then_some(1)),
    ];
    let known = |(key, value): (&str, Option<u64>)| Some((key.into(), value?.try_into().ok()?));
    Operation {
        kind: shape.kind,
        name: name.into(),
        kernel_id: (shape.kind == CommandKind::Kernel).then(|| xxh3_64(name.as_bytes())),
        device,
        queue,
        global_size: shape.launch.global_size(),
        local_size: shape.launch.block,
        properties: properties.into_iter().filter_map(known).collect(),
    }
}

/// HIP's calls have CUDA's category, so only their names tell.
fn api(capture: &Capture) -> Api {
    let mut apis = capture.calls.iter().map(|call| call.api);
    let described = if capture.header.is_amd {
        Api::Hip
    } else {
        Api::Other
    };
    apis.find(|&api| api != Api::Other).unwrap_or(described)
}

fn describe(id: DeviceId, number: u32, api: Api, capture: &Capture) -> Device {
    let entries = capture
        .header
        .devices
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    // AMD's events count the CPUs among the devices, and its list does not.
    let numbered = entries
        .iter()
        .find(|entry| api != Api::Hip && entry["id"] == number);
    let are_alike = entries
        .iter()
        .all(|entry| entry["name"] == entries[0]["name"]);
    let entry = numbered
        .or(entries.first().filter(|_| are_alike))
        .unwrap_or(&Value::Null);

    let figure = |key: &str| entry[key].as_u64().map(|figure| figure.to_string());
    let capability = figure("computeMajor").zip(figure("computeMinor"));
    let properties = [
        ("ordinal", Some(number.to_string())),
        (
            "compute_capability",
            capability.map(|(major, minor)| format!("{major}.{minor}")),
        ),
        ("compute_units", figure("numSms")),
        ("memory_bytes", figure("totalGlobalMem")),
    ];
    let vendor = match api {
        Api::Cuda => "NVIDIA ",
        Api::Hip => "AMD ",
        _ => "",
    };
    let product = entry["name"].as_str().filter(|name| !name.is_empty());
    Device {
        id,
        api,
        device_type: DeviceType::Gpu,
        name: product.map_or(format!("{vendor}GPU {number}"), |name| as_name(name).into()),
        properties: (properties.into_iter())
            .filter_map(|(key, value)| Some((key.into(), value?)))
            .collect(),
    }
}
