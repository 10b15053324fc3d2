//! Which launches can have caused a fault on the device.
//!
//! A fault is reported by some later call, and takes with it the times of all commands that the
//! driver had not handed over. But a wait that succeeded proves that what it waited for ran well.
//! So the suspects are the launches between the last such wait and the first error.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use gprec_format::{Api, Command, CommandKind, Function, Kind, Outcome, ProcessId, QueueId};
use indexmap::IndexMap;

use super::backlog::Unfinished;
use crate::base::{Name, Role};
use crate::collectives::Who;
use crate::input::Input;

/// The errors after which a device runs nothing more, without their case and underscores.
const FAULTS: [&str; 10] = [
    "illegaladdress",
    "illegalinstruction",
    "misalignedaddress",
    "invalidaddressspace",
    "invalidpc",
    "hardwarestack",
    "errorassert",
    "launchfail",
    "launchtimeout",
    "devicelost",
];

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

/// Its times are on the common time base.
pub struct Fault {
    pub who: Who,
    /// The trace's place among the inputs.
    pub trace: usize,
    pub api: Api,
    /// The first call that failed, its error and its start.
    pub call: String,
    pub error: String,
    pub time_ns: u64,
    /// The start of the last wait that succeeded.
    pub last_wait_ns: Option<u64>,
    /// In the order of their first launches.
    pub suspects: Vec<Suspect>,
    /// The commands that are stored as unfinished, and that are known to have ended.
    pub ended: u64,
}

pub struct Suspect {
    pub name: Arc<Name>,
    pub kind: CommandKind,
    pub launches: u64,
}

/// Whether a function's error says that the device has faulted.
pub(crate) fn is_fault(function: &str, error: &str) -> bool {
    let letters = error.replace('_', "").to_ascii_lowercase();
    // OpenCL has no error of its own for it. A launch that asks for too much gets this one too.
    FAULTS.iter().any(|fault| letters.contains(fault))
        || error == "CL_OUT_OF_RESOURCES" && Role::of(function) == Role::Wait
}

/// A wait that succeeded.
struct Wait {
    start_ns: u64,
    is_for_the_device: bool,
    /// The last launch since the wait before. A wait for one queue is taken to be for that one's.
    last_launch: Option<(u64, QueueId)>,
}

/// A process's first call that reported a fault, and the waits before it.
pub(super) struct FirstError {
    function: Function,
    start_ns: u64,
    end_ns: u64,
    waits: Vec<Wait>,
}

impl FirstError {
    pub(super) fn of_each_process(input: &Input) -> BTreeMap<ProcessId, Self> {
        let mut errors = BTreeMap::<ProcessId, Self>::new();
        let mut waits = BTreeMap::<ProcessId, VecDeque<Wait>>::new();
        for frame in input.frames(Kind::CALLS) {
            let Some(chunk) = input.account(frame, input.trace.pick_calls(frame, |call| call))
            else {
                continue;
            };
            let roles = Vec::from_iter(chunk.entries.iter().map(|function| {
                let (name, error) = (&function.name, function.result_name.as_deref());
                let is_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
                // A wait that runs out of time is no error, and proves nothing.
                let is_good = !function.failed && function.result.unwrap_or(0) == 0;
                let is_fault = function.failed && error.is_some_and(|error| is_fault(name, error));
                (
                    is_fault,
                    is_good && is_any(&DEVICE_WAITS),
                    is_good && is_any(&QUEUE_WAITS),
                )
            }));
            let waits = waits.entry(chunk.process).or_default();
            for call in &chunk.rows {
                let (is_fault, is_for_the_device, is_for_a_queue) = roles[call.function as usize];
                let is_earlier = || {
                    (errors.get(&chunk.process)).is_none_or(|first| call.end_ns() < first.end_ns)
                };
                if (is_for_the_device || is_for_a_queue) && is_earlier() {
                    if waits.len() == MAX_WAITS {
                        waits.pop_front();
                    }
                    waits.push_back(Wait {
                        start_ns: call.start_ns,
                        is_for_the_device,
                        last_launch: None,
                    });
                } else if is_fault && is_earlier() {
                    let error = Self {
                        function: chunk.entries[call.function as usize].clone(),
                        start_ns: call.start_ns,
                        end_ns: call.end_ns(),
                        waits: Vec::new(),
                    };
                    errors.insert(chunk.process, error);
                }
            }
        }
        for (process, error) in &mut errors {
            error
                .waits
                .extend(waits.remove(process).into_iter().flatten());
            error.waits.retain(|wait| wait.start_ns < error.end_ns);
            error.waits.sort_by_key(|wait| wait.start_ns);
        }
        errors
    }

    /// Every watched command lacks times, so those from before all known waits are taken to have run.
    pub(super) fn may_suspect(&self, command: &Command) -> bool {
        command.outcome != Outcome::Watched
            || self.waits.len() < MAX_WAITS
            || command.launch_ns >= self.waits[0].start_ns
    }

    pub(super) fn see_launch(&mut self, launch_ns: u64, queue: QueueId) {
        let next = self
            .waits
            .partition_point(|wait| wait.start_ns <= launch_ns);
        if let Some(wait) = self.waits.get_mut(next) {
            wait.last_launch = wait.last_launch.max(Some((launch_ns, queue)));
        }
    }

    /// `untimed` is in the order of the launches. A command `is_passed` if a later one of its queue
    /// has finished.
    pub(super) fn blame(
        mut self,
        input: &Input,
        process: ProcessId,
        untimed: &[Unfinished],
        is_passed: impl Fn(&Unfinished) -> bool,
    ) -> Fault {
        (untimed.iter()).for_each(|own| self.see_launch(own.launch_ns, own.queue));
        let (mut of_the_device_ns, mut of_a_queue_ns) = (0, BTreeMap::new());
        for wait in &self.waits {
            match wait.last_launch {
                _ if wait.is_for_the_device => of_the_device_ns = wait.start_ns,
                Some((_, queue)) => _ = of_a_queue_ns.insert(queue, wait.start_ns),
                None => {}
            }
        }
        let (mut suspects, mut ended) = (IndexMap::<_, u64>::new(), 0_u64);
        for own in untimed {
            let waited_ns = of_a_queue_ns.get(&own.queue).map_or(0, |&own| own);
            // Of several launches in one entry only the oldest has a time, so none can be cleared.
            let is_cleared = own.launch_ns < waited_ns.max(of_the_device_ns) || is_passed(own);
            if is_cleared && own.count == 1 {
                ended += u64::from(own.outcome == Outcome::Unfinished);
            } else if own.launch_ns <= self.end_ns && own.kind != CommandKind::Marker {
                let launches = suspects.entry((&own.name, own.kind)).or_default();
                *launches = launches.saturating_add(own.count);
            }
        }
        let suspects = suspects
            .into_iter()
            .map(|((name, kind), launches)| Suspect {
                name: Arc::clone(name),
                kind,
                launches,
            });
        Fault {
            who: Who::of(input, process),
            trace: input.source.index,
            api: self.function.api,
            call: self.function.name,
            error: self.function.result_name.unwrap_or_default(),
            time_ns: input.common(self.start_ns),
            last_wait_ns: self.waits.last().map(|wait| input.common(wait.start_ns)),
            suspects: suspects.collect(),
            ended,
        }
    }
}
