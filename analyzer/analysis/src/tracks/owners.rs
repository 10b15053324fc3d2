//! The processes that have tracks, with all that does not depend on the window in view.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use gprec_format::{CommandKind, DeviceId, ProcessId, QueueId};

use super::{OwnerId, Place};
use crate::base::{Name, Window};
use crate::collectives::Who;
use crate::input::{Input, Inputs, Recorded};

/// Its times are on the common time base.
pub struct Owner {
    pub id: OwnerId,
    pub who: Who,
    /// Its captures, of which a recording has one.
    pub processes: Vec<ProcessId>,
    /// Each device's label, such as `GPU 0`, and its model.
    pub devices: BTreeMap<DeviceId, (String, String)>,
    pub queues: BTreeMap<QueueId, String>,
    pub threads: BTreeMap<u32, String>,
    /// The times in which its work would have been recorded, and in which it would have been timed.
    pub recorded: Vec<Window>,
    pub timed: Vec<Window>,
    /// When it ended, or else when it was last seen.
    pub end_ns: u64,
    pub unfinished: BTreeMap<Place, Unfinished>,
}

/// The oldest call or command of a track that was not seen to end.
pub struct Unfinished {
    pub name: Arc<Name>,
    pub start_ns: u64,
    /// How many there are on the track, with this one.
    pub count: u64,
}

/// Gives each process of a trace its owner.
pub(super) fn ids(input: &Input) -> BTreeMap<ProcessId, OwnerId> {
    let directory = &input.directory;
    let of_queues = directory.queues.values().map(|queue| queue.process);
    // Damage can take the whole catalog, and leave the first process's chunks.
    let first = directory.processes.is_empty().then_some(ProcessId(0));
    let processes = directory.processes.keys().copied();
    let mut firsts = BTreeMap::new();
    let owned = processes.chain(of_queues).chain(first).map(|process| {
        let who = (directory.rank(process), directory.pid(process));
        let trace = input.source.index;
        let owner = firsts.entry(who).or_insert(OwnerId { trace, process });
        (process, *owner)
    });
    owned.collect()
}

impl Owner {
    /// Returns every process, in the order of their ranks.
    pub fn all(inputs: &Inputs) -> Result<Vec<Self>> {
        let mut owners = Vec::new();
        inputs.analyze(Self::all_of, |own| owners.extend(own))?;
        owners.sort_by_key(|owner| (owner.who.rank.is_none(), owner.who.rank));
        Ok(owners)
    }

    fn all_of(input: &Input) -> Vec<Self> {
        let (ids, directory) = (ids(input), &input.directory);
        let mut captures = BTreeMap::<OwnerId, Vec<ProcessId>>::new();
        for (&process, &id) in &ids {
            captures.entry(id).or_default().push(process);
        }
        let new = |(id, processes)| (id, Self::new(input, id, processes));
        let mut owners = BTreeMap::from_iter(captures.into_iter().map(new));
        let mut update = |process, change: &mut dyn FnMut(&mut Self)| {
            let owner = ids.get(&process).and_then(|id| owners.get_mut(id));
            owner.into_iter().for_each(change);
        };
        for queue in directory.queues.values() {
            update(queue.process, &mut |owner| {
                owner.add_device(input, queue.device);
                (owner.queues).insert(queue.id, directory.queue_label(queue.id));
            });
        }
        for ((process, tid), name) in &directory.threads {
            update(*process, &mut |owner| {
                owner.threads.insert(*tid, name.clone());
            });
        }
        for call in (input.status.iter()).flat_map(|status| &status.calls_in_flight) {
            update(call.process, &mut |owner| {
                let name = Name::new(call.name.clone(), None);
                owner.add_unfinished(Place::Host, name, input.common(call.start_ns), 1);
            });
        }
        let commands = (input.status.iter()).flat_map(|status| &status.commands_in_flight);
        for entry in commands.filter(|entry| entry.operation.kind != CommandKind::Marker) {
            update(entry.process, &mut |owner| {
                let (operation, start_ns) = (&entry.operation, input.common(entry.launch_ns));
                let name = Name::new(operation.name.clone(), operation.kernel_id);
                owner.add_device(input, operation.device);
                owner.add_unfinished(Place::Device(operation.device), name, start_ns, entry.count);
            });
        }
        owners.into_values().collect()
    }

    fn new(input: &Input, id: OwnerId, processes: Vec<ProcessId>) -> Self {
        let wall_ns = input.wall_ns().unwrap_or(0);
        let ends = processes.iter().map(|process| {
            let entry = input.directory.processes.get(process);
            entry.and_then(|entry| entry.end_ns).unwrap_or(wall_ns)
        });
        let whole = Window {
            start_ns: 0,
            end_ns: wall_ns,
        };
        let common = |times: Recorded| {
            Vec::from_iter(times.parts(whole).map(|part| Window {
                start_ns: input.common(part.start_ns),
                end_ns: input.common(part.end_ns),
            }))
        };
        Self {
            id,
            who: Who::of(input, id.process),
            devices: BTreeMap::new(),
            queues: BTreeMap::new(),
            threads: BTreeMap::new(),
            recorded: common(input.observed(processes.iter().copied())),
            timed: common(input.recorded(processes.iter().copied())),
            end_ns: input.common(ends.max().unwrap_or(wall_ns)),
            unfinished: BTreeMap::new(),
            processes,
        }
    }

    fn add_device(&mut self, input: &Input, id: DeviceId) {
        self.devices.entry(id).or_insert_with(|| {
            let entry = input.directory.devices.get(&id);
            let model = entry.map_or(String::new(), |device| device.name.clone());
            (input.directory.device_label(id), model)
        });
    }

    fn add_unfinished(&mut self, place: Place, name: Arc<Name>, start_ns: u64, count: u64) {
        let oldest = self.unfinished.entry(place).or_insert(Unfinished {
            name: Arc::clone(&name),
            start_ns,
            count: 0,
        });
        oldest.count = oldest.count.saturating_add(count);
        if start_ns < oldest.start_ns {
            (oldest.name, oldest.start_ns) = (name, start_ns);
        }
    }
}
