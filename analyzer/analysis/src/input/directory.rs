//! A trace's catalog chunks, merged. Damage can take any entry away, so every look-up can fail.

use std::collections::BTreeMap;

use gprec_format::{
    Catalog, Device, DeviceId, DeviceType, Process, ProcessId, Queue, QueueId, Run,
    mask_command_line,
};

#[derive(Default)]
pub struct Directory {
    pub run: Option<Run>,
    pub processes: BTreeMap<ProcessId, Process>,
    pub threads: BTreeMap<(ProcessId, u32), String>,
    pub devices: BTreeMap<DeviceId, Device>,
    pub queues: BTreeMap<QueueId, Queue>,
}

impl Directory {
    pub(super) fn update(&mut self, catalog: Catalog) {
        self.run = catalog.run.or(self.run.take());
        for process in catalog.processes {
            self.processes.insert(process.id, process);
        }
        for thread in catalog.threads {
            self.threads
                .insert((thread.process, thread.tid), thread.name);
        }
        for device in catalog.devices {
            self.devices.insert(device.id, device);
        }
        for queue in catalog.queues {
            self.queues.insert(queue.id, queue);
        }
    }

    /// Release 0.1.0 stored every argument, so its traces are masked here, before anything shows them.
    pub(super) fn mask_command_lines(&mut self) {
        if self
            .run
            .as_ref()
            .is_some_and(Run::has_showable_command_lines)
        {
            return;
        }
        if let Some(run) = &mut self.run {
            run.command_line = mask_command_line(&run.command_line);
        }
        (self.processes.values_mut()).for_each(Process::mask_command_line);
    }

    /// An imported trace may not know its host.
    pub fn host(&self) -> Option<&str> {
        Some(&*self.run.as_ref()?.host).filter(|host| !host.is_empty())
    }

    /// Returns how many numbers its devices take, where those of several traces are numbered on.
    pub fn device_ids(&self) -> u64 {
        let last = self.devices.keys().last();
        // A trace whose catalog is lost still has a device.
        last.map_or(self.run.is_none().into(), |id| u64::from(id.0) + 1)
    }

    pub fn pid(&self, process: ProcessId) -> Option<u32> {
        Some(self.processes.get(&process)?.pid)
    }

    pub fn rank(&self, process: ProcessId) -> Option<u32> {
        let own = self.processes.get(&process).and_then(|entry| entry.rank);
        own.or_else(|| self.run_rank())
    }

    /// Returns the rank of the run as a whole.
    pub fn run_rank(&self) -> Option<u32> {
        self.run.as_ref()?.rank
    }

    /// Returns the rank of each process, and then the run's, in case the catalog has lost a
    /// process.
    pub fn ranks(&self) -> impl Iterator<Item = u32> {
        let own = self.processes.values().filter_map(|process| process.rank);
        own.chain(self.run_rank())
    }

    /// Returns a text such as `GPU 0`, with the number by which the program knows the device.
    pub fn device_label(&self, id: DeviceId) -> String {
        let Some(device) = self.devices.get(&id) else {
            return format!("Device {}", id.0);
        };
        let kind = match device.device_type {
            DeviceType::Gpu => "GPU",
            DeviceType::Cpu => "CPU",
            DeviceType::Accelerator => "Accelerator",
        };
        let ordinal = device.properties.iter().find(|(key, _)| key == "ordinal");
        let ordinal = ordinal.and_then(|(_, number)| number.parse().ok());
        format!("{kind} {}", ordinal.unwrap_or(id.0))
    }

    /// Returns a text such as `stream 7`, or `queue 2` if the API has no name for it.
    pub fn queue_label(&self, id: QueueId) -> String {
        let name = self.queues.get(&id).and_then(|queue| queue.name.clone());
        name.unwrap_or_else(|| format!("queue {}", id.0))
    }

    pub fn thread_name(&self, process: ProcessId, tid: u32) -> Option<&str> {
        self.threads.get(&(process, tid)).map(String::as_str)
    }
}
