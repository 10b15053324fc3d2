//! Which of the launches that have no times may still be running, or may have faulted.
//!
//! A fault takes with it the times of all commands that the driver had not handed over, and a
//! blocking copy holds them back. But a wait that succeeded proves that what it waited for ran well.
//! So the suspects are the launches since the last such wait.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use gprec_format::{Command, CommandKind, Kind, Outcome, ProcessId, QueueId};
use indexmap::IndexMap;

use super::backlog::Unfinished;
use super::fault::FirstError;
use crate::base::{Name, reports_a_fault};
use crate::input::Input;

/// These wait for every queue.
const DEVICE_WAITS: [&str; 3] = ["DeviceSynchronize", "CtxSynchronize", "ThreadSynchronize"];

/// These wait for one queue, which the trace does not name.
const QUEUE_WAITS: [&str; 4] = [
    "StreamSynchronize",
    "clFinish",
    "zeCommandQueueSynchronize",
    "zeCommandListHostSynchronize",
];

/// So many of a process's last waits are kept.
const MAX_WAITS: usize = 256;

#[derive(Clone)]
pub struct Suspect {
    pub name: Arc<Name>,
    pub kind: CommandKind,
    pub launches: u64,
}

impl Suspect {
    /// Sums launches by name, in the order in which the names first come.
    pub(super) fn sum(all: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut sums = IndexMap::<_, u64>::new();
        for own in all {
            let launches = sums.entry((own.name, own.kind)).or_default();
            *launches = launches.saturating_add(own.launches);
        }
        let suspects = sums.into_iter().map(|((name, kind), launches)| Self {
            name,
            kind,
            launches,
        });
        suspects.collect()
    }

    pub(super) fn among<'a>(commands: impl Iterator<Item = &'a Unfinished>) -> Vec<Self> {
        let work = commands.filter(|own| own.kind != CommandKind::Marker);
        Self::sum(work.map(|own| Self {
            name: Arc::clone(&own.name),
            kind: own.kind,
            launches: own.count,
        }))
    }
}

/// A wait that succeeded.
struct Wait {
    start_ns: u64,
    is_for_the_device: bool,
    /// The last launch since the wait before. A wait for one queue is taken to be for that one's.
    last_launch: Option<(u64, QueueId)>,
}

/// A process's last waits that succeeded, up to its first fault if it had one.
#[derive(Default)]
pub(super) struct Waits {
    list: VecDeque<Wait>,
    pub error: Option<FirstError>,
}

impl Waits {
    pub(super) fn of_each_process(input: &Input) -> BTreeMap<ProcessId, Self> {
        let mut processes = BTreeMap::<ProcessId, Self>::new();
        for frame in input.frames(Kind::CALLS) {
            let Some(chunk) = input.account(frame, input.trace.pick_calls(frame, |call| call))
            else {
                continue;
            };
            let roles = Vec::from_iter(chunk.entries.iter().map(|function| {
                let is_any = |words: &[&str]| words.iter().any(|word| function.name.contains(word));
                // A wait that runs out of time is no error, and proves nothing.
                let is_good = !function.failed && function.result.unwrap_or(0) == 0;
                (
                    reports_a_fault(function),
                    is_good && is_any(&DEVICE_WAITS),
                    is_good && is_any(&QUEUE_WAITS),
                )
            }));
            let Self { list, error } = processes.entry(chunk.process).or_default();
            for call in &chunk.rows {
                let (is_fault, is_for_the_device, is_for_a_queue) = roles[call.function as usize];
                if (error.as_ref()).is_some_and(|first| call.end_ns() >= first.end_ns) {
                    continue;
                }
                if is_for_the_device || is_for_a_queue {
                    if list.len() == MAX_WAITS {
                        list.pop_front();
                    }
                    list.push_back(Wait {
                        start_ns: call.start_ns,
                        is_for_the_device,
                        last_launch: None,
                    });
                } else if is_fault {
                    *error = Some(FirstError {
                        function: chunk.entries[call.function as usize].clone(),
                        start_ns: call.start_ns,
                        end_ns: call.end_ns(),
                    });
                }
            }
        }
        for Self { list, error } in processes.values_mut() {
            list.retain(|wait| (error.as_ref()).is_none_or(|error| wait.start_ns < error.end_ns));
            list.make_contiguous().sort_by_key(|wait| wait.start_ns);
        }
        processes
    }

    pub(super) fn last_ns(&self) -> Option<u64> {
        Some(self.list.back()?.start_ns)
    }

    /// Whether a command with no times can have caused the fault. Every watched command lacks
    /// times, so those from before all known waits are taken to have run.
    pub(super) fn may_have_faulted(&self, command: &Command) -> bool {
        self.error.is_some()
            && (command.outcome != Outcome::Watched
                || self.list.len() < MAX_WAITS
                || command.launch_ns >= self.list[0].start_ns)
    }

    pub(super) fn see_launch(&mut self, launch_ns: u64, queue: QueueId) {
        let next = self.list.partition_point(|wait| wait.start_ns <= launch_ns);
        if let Some(wait) = self.list.get_mut(next) {
            wait.last_launch = wait.last_launch.max(Some((launch_ns, queue)));
        }
    }

    /// Removes the commands that are known to have ended, and returns how many of those are stored
    /// as unfinished. A command `is_passed` if a later one of its queue has finished.
    pub(super) fn clear(
        &mut self,
        untimed: &mut Vec<Unfinished>,
        is_passed: impl Fn(&Unfinished) -> bool,
    ) -> u64 {
        (untimed.iter()).for_each(|own| self.see_launch(own.launch_ns, own.queue));
        let (mut of_the_device_ns, mut of_a_queue_ns) = (0, BTreeMap::new());
        for wait in &self.list {
            match wait.last_launch {
                _ if wait.is_for_the_device => of_the_device_ns = wait.start_ns,
                Some((_, queue)) => _ = of_a_queue_ns.insert(queue, wait.start_ns),
                None => {}
            }
        }
        // Of several launches in one entry only the oldest has a time, so none can be cleared.
        let cleared = untimed.extract_if(.., |own| {
            let waited_ns = of_a_queue_ns.get(&own.queue).map_or(0, |&own| own);
            own.count == 1 && (own.launch_ns < waited_ns.max(of_the_device_ns) || is_passed(own))
        });
        cleared
            .filter(|own| own.outcome == Outcome::Unfinished)
            .count() as u64
    }
}
