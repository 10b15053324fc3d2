//! Takes the collective kernels of each process and device from one trace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gprec_format::tables::Communicator;
use gprec_format::{
    Command, CommandKind, CommandsInFlight, DeviceId, Frame, Job, Kind, Operation, Outcome,
    ProcessId,
};
use rayon::prelude::*;

use super::sweep::{Interval, Sweep, Work};
use super::{Activity, Kernel, Launch, Participant, Who, calls};
use crate::base::{Names, Window};
use crate::input::Input;

/// Keeps the last `most` launches of each participant.
pub(super) fn participants(
    input: &Input,
    window: Window,
    most: usize,
    names: &Names,
) -> Vec<Participant> {
    let mut communicators = BTreeMap::<ProcessId, BTreeMap<u64, Communicator>>::new();
    for (process, row) in input.rows::<Communicator>(Window::ALL) {
        if let Some(process) = process {
            let known = communicators.entry(process).or_default();
            // A split is announced before its size and its members are known.
            let known = known.entry(row.communicator).or_insert_with(|| row.clone());
            (known.size, known.member) = (row.size.or(known.size), row.member.or(known.member));
        }
    }
    let reader = Reader {
        input,
        window: input.own(window),
        most,
        names,
    };
    let is_whole = reader.window.start_ns == 0 && input.is_from_the_start();
    let processes = reader.frames_by_process(window).into_par_iter();
    let processes = processes.map(|(process, frames)| {
        let communicators = Arc::new(communicators.get(&process).cloned().unwrap_or_default());
        let sweeps = reader.sweep(process, &frames).into_iter();
        let sweeps = sweeps.filter(|(_, sweep)| !sweep.launches.is_empty());
        let participants = sweeps.map(|(device, sweep)| {
            let (who, mut launches) = (Who::of(input, process), Vec::from(sweep.launches));
            launches.shrink_to_fit();
            Participant {
                scope: who.rank.is_none().then(|| input.name()),
                who,
                launches,
                is_cut: sweep.is_cut,
                is_from_the_start: is_whole && !sweep.is_cut,
                times: sweep.times,
                communicators: Arc::clone(&communicators),
                device,
                world_size: (input.directory.run.as_ref()).and_then(|run| Job::of(run).world_size),
            }
        });
        (process, participants.collect())
    });
    let mut processes: BTreeMap<ProcessId, Vec<Participant>> = processes.collect();
    calls::describe(input, window, &mut processes);
    processes.into_values().flatten().collect()
}

struct Reader<'a> {
    input: &'a Input<'a>,
    /// On the trace's own clock.
    window: Window,
    most: usize,
    names: &'a Names,
}

impl<'a> Reader<'a> {
    /// Returns the frames of the processes that have collectives. Each is swept alone, so that
    /// memory holds the chunks of a few, however many there are.
    fn frames_by_process(&self, window: Window) -> BTreeMap<ProcessId, Vec<&'a Frame>> {
        let input = self.input;
        let frames = input.frames_in(Kind::COMMANDS, window);
        let mut known = input.directory.processes.keys();
        // Only a caller that knows which traces have collectives sets a bound.
        if let (Some(&only), None, ..usize::MAX) = (known.next(), known.next(), self.most) {
            return BTreeMap::from([(only, frames)]);
        }
        let owners = frames.into_par_iter().filter_map(|frame| {
            let chunk = input.account(frame, input.trace.pick_commands(frame, |_| ()))?;
            let has_any = chunk
                .entries
                .iter()
                .any(|entry| self.kernel(entry).is_some());
            Some((chunk.process, frame, has_any))
        });
        let (mut by_process, mut wanted) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (process, frame, has_any) in owners.collect::<Vec<_>>() {
            by_process.entry(process).or_default().push(frame);
            wanted.extend(has_any.then_some(process));
        }
        let in_flight = self
            .in_flight()
            .filter(|entry| self.kernel(&entry.operation).is_some());
        wanted.extend(in_flight.map(|entry| entry.process));
        let frames = |process| (process, by_process.remove(&process).unwrap_or_default());
        wanted.into_iter().map(frames).collect()
    }

    /// Returns the commands of a live or cut trace that are in no chunk yet.
    fn in_flight(&self) -> impl Iterator<Item = &'a CommandsInFlight> {
        let entries = (self.input.status.iter()).flat_map(|status| &status.commands_in_flight);
        entries.filter(|entry| !entry.written && self.window.contains(entry.launch_ns))
    }

    /// Takes the frames in the order of their starts.
    fn sweep(&self, process: ProcessId, frames: &[&Frame]) -> BTreeMap<DeviceId, Sweep> {
        let mut sweeps = BTreeMap::<DeviceId, Sweep>::new();
        let new_sweep = || Sweep::keeping(self.most);
        let mut pending = Vec::<(DeviceId, Interval)>::new();
        let mut sorted = 0;
        for (index, frame) in frames.iter().enumerate() {
            let chunk = self.input.trace.pick_commands(frame, |command| command);
            if let Some(chunk) = self.input.account(frame, chunk) {
                let kernels = Vec::from_iter(chunk.entries.iter().map(|entry| self.kernel(entry)));
                for command in &chunk.rows {
                    let operation = &chunk.entries[command.operation as usize];
                    let kernel = kernels[command.operation as usize].as_ref();
                    let kernel = kernel.filter(|_| self.window.contains(command.start_ns));
                    let launch = kernel.map(|kernel| self.launch(kernel, command));
                    let is_collective = kernels[command.operation as usize].is_some();
                    let work = match (launch, operation.kind) {
                        (Some(launch), _) if !command.is_timed() => {
                            let sweep = sweeps.entry(operation.device).or_insert_with(new_sweep);
                            sweep.keep(launch);
                            continue;
                        }
                        (Some(launch), _) => Work::Collective(Box::new(launch)),
                        (None, CommandKind::Marker) => continue,
                        (None, _) if is_collective || !command.is_timed() => continue,
                        (None, CommandKind::Kernel | CommandKind::Batch) => Work::Compute,
                        (None, _) => Work::Transfer,
                    };
                    let interval = Interval {
                        launch_ns: command.launch_ns,
                        start_ns: command.start_ns,
                        end_ns: command.end_ns(),
                        work,
                    };
                    pending.push((operation.device, interval));
                }
            }
            // No later chunk has a command that starts before its frame does. Sorting waits until
            // the list has doubled, so that chunks which all overlap take no quadratic time.
            let watermark = frames.get(index + 1).map(|next| next.start_ns);
            if watermark.is_some() && pending.len() < 2 * sorted {
                continue;
            }
            pending.sort_by_key(|(_, interval)| interval.start_ns);
            let watermark = watermark.unwrap_or(u64::MAX);
            let ready = pending.partition_point(|(_, interval)| interval.start_ns < watermark);
            for (device, interval) in pending.drain(..ready) {
                sweeps.entry(device).or_insert_with(new_sweep).add(interval);
            }
            sorted = pending.len();
        }
        sweeps.values_mut().for_each(Sweep::finish);

        // A status has the launch time of only the oldest of each kernel's unfinished commands.
        for entry in self.in_flight().filter(|entry| entry.process == process) {
            if let Some(kernel) = self.kernel(&entry.operation) {
                let oldest = Command {
                    operation: 0,
                    clock: 0,
                    tid: entry.tid,
                    outcome: Outcome::Unfinished,
                    correlation: 0,
                    launch_ns: entry.launch_ns,
                    start_ns: entry.launch_ns,
                    duration_ns: 0,
                    bytes: 0,
                    ticks: Default::default(),
                };
                let sweep = sweeps.entry(entry.operation.device);
                (sweep.or_insert_with(new_sweep)).keep(self.launch(&kernel, &oldest));
            }
        }
        sweeps
    }

    fn kernel(&self, operation: &Operation) -> Option<Arc<Kernel>> {
        if operation.kind != CommandKind::Kernel {
            return None;
        }
        let name = self.names.of(operation);
        let mut properties = operation.properties.iter();
        Some(Arc::new(Kernel {
            kind: name.collective()?,
            name,
            queue: operation.queue,
            in_graph: properties.any(|(key, value)| key == "in_graph" && *value != 0),
        }))
    }

    fn launch(&self, kernel: &Arc<Kernel>, command: &Command) -> Launch {
        Launch {
            kernel: Arc::clone(kernel),
            kind: kernel.kind,
            share_bytes: None,
            communicator: None,
            peer: None,
            sequence: None,
            tid: command.tid,
            correlation: command.correlation,
            outcome: command.outcome,
            launch_ns: self.input.common(command.launch_ns),
            start_ns: self.input.common(command.start_ns),
            duration_ns: command.duration_ns,
            hidden_ns: 0,
            exposed_ns: 0,
            before: Activity::default(),
            matched: None,
        }
    }
}
