//! Chooses the time that each timeline covers: with steps, the steady state apart from start-up.

use std::collections::BTreeMap;

use gprec_format::{DeviceId, ProcessId};

use crate::base::Window;
use crate::input::Directory;
use crate::steps::Run;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The steps after the warm-up.
    Steady,
    /// All of a run that has no steady state.
    Run,
    /// What comes before the steady state.
    StartUp,
}

/// Processes that share devices, directly or not.
#[derive(Default)]
pub(super) struct Group {
    pub processes: Vec<ProcessId>,
    /// The steady state of each process that has one, on the common time base.
    steady: Vec<Window>,
    /// The most steady steps that any of them has.
    pub steps: u64,
    /// Whether its steps were looked for. Of a large job's processes, only some are examined.
    is_examined: bool,
}

impl Group {
    /// Returns the groups of one trace by their first process. `runs` are those of that trace.
    pub(super) fn all_of(directory: &Directory, runs: &[&Run]) -> BTreeMap<ProcessId, Self> {
        let mut leaders = leaders(directory);
        for run in runs {
            leaders.entry(run.process).or_insert(run.process);
        }
        let mut groups = BTreeMap::<ProcessId, Self>::new();
        for (&process, &leader) in &leaders {
            groups.entry(leader).or_default().processes.push(process);
        }
        for run in runs {
            let group = groups.entry(leaders[&run.process]).or_default();
            group.is_examined = true;
            if let Some(steady) = run.typical() {
                group.steady.push(steady.window);
                let sampled = run.estimated_steps.map(|_| {
                    let mean_ns = steady.total.total_ns() / steady.steps.max(1);
                    (steady.window.end_ns - steady.window.start_ns) / mean_ns.max(1)
                });
                group.steps = group.steps.max(sampled.unwrap_or(steady.steps));
            }
        }
        if groups.values().any(|group| !group.steady.is_empty()) {
            groups.retain(|_, group| group.is_examined);
        }
        groups
    }

    /// Returns the windows of a phase, on the common time base. There are none if it lacks the phase.
    pub(super) fn windows(&self, phase: Phase) -> Vec<Window> {
        let first_ns = self.steady.iter().map(|window| window.start_ns).min();
        match (phase, first_ns) {
            (Phase::Steady, _) => self.steady.clone(),
            (Phase::Run, None) => vec![Window::ALL],
            (Phase::StartUp, Some(end_ns)) => vec![Window {
                start_ns: 0,
                end_ns,
            }],
            _ => Vec::new(),
        }
    }
}

/// Maps each process to the first of those with which it shares devices, directly or not.
fn leaders(directory: &Directory) -> BTreeMap<ProcessId, ProcessId> {
    let mut of_process = BTreeMap::<ProcessId, ProcessId>::new();
    let mut of_device = BTreeMap::<DeviceId, ProcessId>::new();
    let mut is_settled = false;
    while !is_settled {
        is_settled = true;
        for queue in directory.queues.values() {
            let own = of_process.entry(queue.process).or_insert(queue.process);
            let shared = of_device.entry(queue.device).or_insert(*own);
            is_settled &= own == shared;
            *own = (*own).min(*shared);
            *shared = *own;
        }
    }
    of_process
}
