//! The kernel launches in flight on one measured GPU, and the harvest of their counters.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use gprec_amd::Plan;
use gprec_ring::{CounterMessage, CounterValue, Level, Message};

use super::extension::{Extension, WaitList};
use super::measurement::{Begun, Measurement, poll};
use crate::api::opencl::handle::{ClEvent, ClQueue, Handle, Owned};
use crate::core::thread::Thread;

/// How long we wait for a queue that makes no progress.
pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a harvest waits for an End once its kernel has ended. The program may exit as soon as
/// it has seen the kernel end, so the values cannot be left for later.
const END_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Gpu {
    extension: Extension,
    plan: Plan,
    /// The queues that have launches in flight. The program may have released one since, so these
    /// keys never go to the driver.
    queues: BTreeMap<Handle<ClQueue>, QueueState>,
}

#[derive(Default)]
struct QueueState {
    /// The oldest launch comes first.
    launches: VecDeque<Launch>,
    /// How many of the launches are measured.
    measured: usize,
    /// Whether we have given up waiting for this queue. Until it is empty, no value can be trusted.
    is_stalled: bool,
}

struct Launch {
    /// This is `None` if the driver has refused the kernel after our Begin.
    kernel: Option<Kernel>,
    measurement: Option<Measurement>,
    /// Whether a harvest has already spent [`END_TIMEOUT`] on it.
    is_overdue: bool,
}

pub(super) struct Kernel {
    /// The id of the launch's record.
    pub(super) command: u64,
    pub(super) event: Owned<ClEvent>,
}

/// Why a chosen launch has no values.
pub(super) enum NoValues {
    /// The driver gave this status.
    Failed(i32),
    Overlapped,
}

impl Gpu {
    pub(super) fn new(extension: Extension, plan: Plan) -> Self {
        Self {
            extension,
            plan,
            queues: BTreeMap::new(),
        }
    }

    /// Waits for the kernels that must not overlap a new launch on `queue`. Their queues need no
    /// flush: the driver adds one when it is first asked about an unfinished command.
    pub(super) fn wait_for_other_queues(
        &mut self,
        queue: Handle<ClQueue>,
        is_chosen: bool,
        thread: &Thread,
    ) {
        for (&other, state) in &mut self.queues {
            let must_wait = other != queue && (is_chosen || state.measured > 0);
            while must_wait && !state.launches.is_empty() && !state.is_stalled {
                state.is_stalled = !poll(STALL_TIMEOUT, || state.harvest(&self.plan, thread));
            }
        }
        self.harvest(thread);
    }

    pub(super) fn begin(&self, queue: Handle<ClQueue>, after: WaitList) -> Result<Begun, NoValues> {
        if self.queues.values().any(|state| state.is_stalled) {
            return Err(NoValues::Overlapped);
        }
        Ok(Begun::new(self.extension, queue, &self.plan.events, after)?)
    }

    pub(super) fn add(
        &mut self,
        queue: Handle<ClQueue>,
        kernel: Option<Kernel>,
        measurement: Option<Measurement>,
    ) {
        if kernel.is_none() && measurement.is_none() {
            return;
        }
        let state = self.queues.entry(queue).or_default();
        state.measured += usize::from(measurement.is_some());
        state.launches.push_back(Launch {
            kernel,
            measurement,
            is_overdue: false,
        });
    }

    pub(super) fn has_measurements_on(&self, queue: Handle<ClQueue>) -> bool {
        self.queues
            .get(&queue)
            .is_some_and(|state| state.measured > 0)
    }

    pub(super) fn harvest(&mut self, thread: &Thread) {
        self.queues.retain(|_, state| {
            state.harvest(&self.plan, thread);
            !state.launches.is_empty()
        });
    }
}

impl QueueState {
    /// Sends the values of the launches that have ended, and returns whether there were any.
    fn harvest(&mut self, plan: &Plan, thread: &Thread) -> bool {
        let before = self.launches.len();
        while self.launches.front_mut().is_some_and(Launch::has_ended)
            && let Some(launch) = self.launches.pop_front()
        {
            self.measured -= usize::from(launch.measurement.is_some());
            if let (Some(kernel), Some(measurement)) = (launch.kernel, launch.measurement)
                && kernel.event.final_status() == Some(0)
            {
                match measurement.values() {
                    _ if self.is_stalled => NoValues::Overlapped.report(thread),
                    Ok(values) => send(kernel.command, &values, plan, thread),
                    Err(status) => NoValues::Failed(status).report(thread),
                }
            }
        }
        self.launches.len() < before
    }
}

impl Launch {
    fn has_ended(&mut self) -> bool {
        let timeout = match &self.kernel {
            Some(kernel) if kernel.event.final_status().is_none() => return false,
            Some(_) if !self.is_overdue => END_TIMEOUT,
            _ => Duration::ZERO,
        };
        let measurement = self.measurement.as_ref();
        let has_ended = poll(timeout, || measurement.is_none_or(Measurement::has_ended));
        self.is_overdue = !has_ended;
        has_ended
    }
}

fn send(command: u64, event_values: &[u64], plan: &Plan, thread: &Thread) {
    let values = plan.measures.iter().map(|measure| CounterValue {
        name: measure.name.clone(),
        unit: measure.unit.map(Into::into),
        ratio: measure.is_ratio(),
        value: measure.value(event_values),
    });
    if thread.records(Level::Paused) {
        thread.send(&Message::Counters(CounterMessage {
            command,
            passes: 1,
            values: values.collect(),
        }));
    }
}

impl From<i32> for NoValues {
    fn from(status: i32) -> Self {
        Self::Failed(status)
    }
}

impl NoValues {
    pub(super) fn report(self, thread: &Thread) {
        let (kind, message) = match self {
            Self::Failed(status) => (
                "counters-failed",
                format!(
                    "a launch has no counters, as the driver failed to read them (status \
                     {status}); AMD_LOG_LEVEL=1 makes it say why"
                ),
            ),
            Self::Overlapped => (
                "counters-overlapped",
                format!(
                    "a launch has no counters, as it could not run alone: a kernel on another \
                     queue had not ended after {} s. It may wait for a user event",
                    STALL_TIMEOUT.as_secs()
                ),
            ),
        };
        thread.report(kind, message, true);
    }
}
