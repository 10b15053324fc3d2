//! Gives each process, device and queue its id, which stays the same from capture to capture.

use std::collections::{BTreeMap, BTreeSet};

use gprec_format::{
    Catalog, CommandKind, Device, DeviceId, Operation, ProcessId, Queue, QueueId, Thread,
};
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::capture::{Capture, Clock, Span, as_name};
use super::stacks::Numbers;

/// A host's name, and the number by which its clock is told from those of its namesakes.
pub(super) type Machine = (String, u32);

/// What tells a process from others, as far as files do.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Owner {
    pub machine: Machine,
    pub rank: Option<u32>,
    pub pid: Option<u32>,
}

impl Owner {
    pub(super) fn of(capture: &Capture) -> Self {
        let boot = match capture.clock {
            Clock::Boot(number) => number,
            _ => 0,
        };
        Self {
            machine: (as_name(&capture.host).into(), boot),
            rank: capture.rank,
            pid: capture.pid,
        }
    }
}

/// A process, and what its captures have used so far.
pub(super) struct Known {
    pub id: ProcessId,
    pub owner: Owner,
    pub program: Option<String>,
    pub command_line: Vec<String>,
    /// The spans of its captures, each from the base of its clock.
    pub windows: Vec<Span>,
    /// The least and the greatest correlation id.
    correlations: Option<Span>,
    pub stack_numbers: Numbers,
    /// Both are keyed by the file's numbers.
    pub devices: BTreeMap<u64, DeviceId>,
    queues: FxHashMap<(u64, u64), QueueId>,
    /// The hashes of its kernels' names.
    pub kernels: FxHashSet<u64>,
}

/// The ids of devices and queues that have been given out.
#[derive(Default)]
pub(super) struct Ids {
    shared: FxHashMap<(Machine, String), DeviceId>,
    devices: BTreeSet<u32>,
    queues: u32,
}

impl Ids {
    fn new_device(&mut self, wanted: Option<u32>) -> DeviceId {
        let mut candidates = wanted.into_iter().chain(self.devices.len() as u32..);
        DeviceId(candidates.find(|&id| self.devices.insert(id)).unwrap_or(0))
    }
}

impl Known {
    pub(super) fn new(id: ProcessId, capture: &Capture) -> Self {
        Self {
            id,
            owner: Owner::of(capture),
            program: capture.program.clone(),
            command_line: capture.command_line.clone(),
            windows: Vec::new(),
            correlations: None,
            stack_numbers: Numbers::default(),
            devices: BTreeMap::new(),
            queues: FxHashMap::default(),
            kernels: FxHashSet::default(),
        }
    }

    /// A correlation id names one call of a process, but a tool may count anew in each capture.
    pub(super) fn keep_correlations_apart(&mut self, capture: &mut Capture) {
        let calls = capture.calls.iter().map(|call| call.cause);
        let causes = calls.chain(capture.work.iter().map(|work| work.cause));
        let ids = causes.map(|cause| cause.correlation).filter(|&id| id != 0);
        let hull = |all: Span, more: Span| [all[0].min(more[0]), all[1].max(more[1])];
        let Some(mut own) = ids.map(|id| [id; 2]).reduce(hull) else {
            return;
        };
        let used = self.correlations.unwrap_or_default();
        if own[0] <= used[1] && used[0] <= own[1] {
            capture.renumber(used[1]);
            own = own.map(|id| id.saturating_add(used[1]));
        }
        self.correlations = Some(self.correlations.map_or(own, |used| hull(used, own)));
    }

    /// Returns the capture's threads, and those of its devices and queues that are new.
    pub(super) fn catalog(&mut self, capture: &Capture, ids: &mut Ids) -> Catalog {
        let process = self.id;
        let thread = |(&tid, name): (&u32, &String)| Thread {
            process,
            tid,
            name: as_name(name).into(),
        };
        let mut catalog = Catalog {
            threads: capture.threads.iter().map(thread).collect(),
            ..Catalog::default()
        };
        for (&number, gpu) in &capture.devices {
            let key = (gpu.identity.clone()).map(|identity| (self.owner.machine.clone(), identity));
            let shared = key.as_ref().and_then(|key| ids.shared.get(key));
            let known = self.devices.get(&number).or(shared).copied();
            let id = known.unwrap_or_else(|| ids.new_device(gpu.id));
            self.devices.insert(number, id);
            ids.shared.extend(key.map(|key| (key, id)));
            catalog.devices.extend(known.is_none().then(|| Device {
                id,
                api: gpu.api,
                device_type: gpu.device_type,
                name: as_name(&gpu.name).into(),
                properties: gpu.properties.clone(),
            }));
        }
        let queues = capture
            .shapes
            .iter()
            .map(|shape| (shape.device, shape.queue));
        for key @ (device, number) in BTreeSet::from_iter(queues) {
            self.queues.entry(key).or_insert_with(|| {
                let (id, kind) = (QueueId(ids.queues), capture.queues.get(&key));
                ids.queues += 1;
                let name = kind.map_or(format!("stream {number}"), |kind| {
                    as_name(&kind.name).into()
                });
                catalog.queues.push(Queue {
                    id,
                    process,
                    device: self.devices[&device],
                    in_order: kind.is_none_or(|kind| kind.in_order),
                    name: Some(name),
                });
                id
            });
        }
        let kernels = capture
            .shapes
            .iter()
            .filter(|shape| shape.kind == CommandKind::Kernel);
        let names = FxHashSet::from_iter(kernels.map(|shape| shape.name)).into_iter();
        (self.kernels).extend(names.map(|name| xxh3_64(capture.texts.get(name).as_bytes())));
        catalog
    }

    pub(super) fn operation(&self, capture: &Capture, shape: u32) -> Operation {
        let shape = &capture.shapes[shape as usize];
        let name = capture.texts.get(shape.name);
        Operation {
            kind: shape.kind,
            name: name.into(),
            // A tool's own id differs from GPU to GPU and from run to run.
            kernel_id: (shape.kind == CommandKind::Kernel).then(|| xxh3_64(name.as_bytes())),
            device: self.devices[&shape.device],
            queue: self.queues[&(shape.device, shape.queue)],
            global_size: shape.global_size,
            local_size: shape.local_size,
            properties: shape.settings.properties(),
        }
    }
}
