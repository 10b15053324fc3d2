//! The kernel launches in flight on one measured GPU, and the harvest of their counters.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use gprec_amd::Plan;
use gprec_ring::{CounterNote, CounterValue, Level, Note};

use super::extension::{Extension, Reading, WaitList, ending, poll};
use crate::opencl::driver;
use crate::thread::Thread;

/// How long a launch waits for another queue that makes no progress.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

/// How long an End may take after its kernel. A program can exit as soon as the kernel has ended.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Launch {
    /// The command and its event, to which we hold a reference. `None` if the launch failed.
    pub(super) kernel: Option<(u64, usize)>,
    pub(super) reading: Option<Reading>,
}

/// One queue's launches, oldest first.
#[derive(Default)]
struct Lane {
    launches: VecDeque<Launch>,
    readings: usize,
    /// Whether we have given up waiting for it. Until it is empty, no value can be trusted.
    is_stalled: bool,
}

pub(super) struct Gpu {
    extension: Extension,
    plan: Plan,
    /// By queue, which the events keep alive. No lane is empty.
    lanes: BTreeMap<usize, Lane>,
}

impl Gpu {
    pub(super) fn new(extension: Extension, plan: Plan) -> Self {
        Self {
            extension,
            plan,
            lanes: BTreeMap::new(),
        }
    }

    /// Makes way for a launch, and begins its counters if it is chosen.
    pub(super) fn prepare(
        &mut self,
        queue: usize,
        is_chosen: bool,
        wait_list: WaitList,
        thread: &Thread,
    ) -> Option<Reading> {
        let others = self.lanes.iter_mut().filter(|(other, _)| **other != queue);
        for (&other, lane) in others.filter(|(_, lane)| is_chosen || lane.readings > 0) {
            driver::flush(other);
            while !lane.launches.is_empty() && !lane.is_stalled {
                let progress = || lane.harvest(&self.plan, thread).then_some(());
                lane.is_stalled = poll(PATIENCE, progress).is_none();
            }
        }
        self.harvest(thread);
        if !is_chosen {
            return None;
        }
        if self.lanes.values().any(|lane| lane.is_stalled) {
            report_overlap(thread);
            return None;
        }
        let begun = self.extension.begin(queue, &self.plan.events, wait_list);
        begun.map_err(|status| report_failure(status, thread)).ok()
    }

    pub(super) fn add(&mut self, queue: usize, mut launch: Launch, wait_list: WaitList) {
        if let Some(reading) = &mut launch.reading {
            // Without an End the reading gives no values, and the harvest reports that.
            let _ = reading.end(queue, wait_list);
        } else if launch.kernel.is_none() {
            return;
        }
        let lane = self.lanes.entry(queue).or_default();
        lane.readings += usize::from(launch.reading.is_some());
        lane.launches.push_back(launch);
    }

    pub(super) fn harvest(&mut self, thread: &Thread) {
        self.lanes.retain(|_, lane| {
            lane.harvest(&self.plan, thread);
            !lane.launches.is_empty()
        });
    }
}

impl Lane {
    /// Returns whether any launch had ended.
    fn harvest(&mut self, plan: &Plan, thread: &Thread) -> bool {
        let before = self.launches.len();
        while self.launches.front().is_some_and(Launch::has_ended)
            && let Some(Launch { kernel, reading }) = self.launches.pop_front()
        {
            self.readings -= usize::from(reading.is_some());
            let Some((command, event)) = kernel else {
                continue;
            };
            match reading.filter(|_| ending(event) == Some(0)) {
                Some(_) if self.is_stalled => report_overlap(thread),
                Some(reading) => send(command, &reading, plan, thread),
                None => {}
            }
            driver::release_event(event);
        }
        self.launches.len() < before
    }
}

impl Launch {
    fn has_ended(&self) -> bool {
        let patience = match self.kernel {
            Some((_, event)) if ending(event).is_none() => return false,
            Some(_) => LINGER,
            None => Duration::ZERO,
        };
        let reading = self.reading.as_ref();
        reading.is_none_or(|reading| poll(patience, || reading.outcome()).is_some())
    }
}

fn send(command: u64, reading: &Reading, plan: &Plan, thread: &Thread) {
    let outcome = reading.outcome().unwrap_or(Ok(()));
    let read = match outcome.and_then(|()| reading.values()) {
        Ok(read) => read,
        Err(status) => return report_failure(status, thread),
    };
    let values = plan.measures.iter().map(|measure| CounterValue {
        name: measure.name.clone(),
        unit: measure.unit.map(Into::into),
        ratio: measure.is_ratio(),
        value: measure.value(&read),
    });
    if thread.records(Level::Paused) {
        thread.note(&Note::Counters(CounterNote {
            command,
            passes: 1,
            values: values.collect(),
        }));
    }
}

fn report_failure(status: i32, thread: &Thread) {
    let message = format!(
        "a launch has no counters, as the driver failed to read them (status {status}); \
         AMD_LOG_LEVEL=1 makes it say why"
    );
    thread.report("counters-failed", message, true);
}

fn report_overlap(thread: &Thread) {
    let message = format!(
        "a launch has no counters, as it could not run alone: a kernel on another queue had not \
         ended after {} s. It may wait for a user event",
        PATIENCE.as_secs()
    );
    thread.report("counters-overlapped", message, true);
}
