//! Finds descendants that use a GPU and cannot be recorded, so that their absence is not silent.
//!
//! A process that is started with a cleared environment loads no agent, and one in another network
//! namespace cannot reach our socket. Neither can tell us so. A thread therefore looks at each
//! descendant's memory map, less often as the descendant ages. One that lives for less than
//! [`PERIOD`] may be missed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::{agent, descendants};

const PERIOD: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Findings {
    attached: HashSet<u32>,
    /// Why each of these processes cannot attach, by its pid.
    obstacles: BTreeMap<u32, String>,
}

#[derive(Clone, Default)]
pub(crate) struct Watch(Arc<Mutex<Findings>>);

impl Watch {
    /// Call once our signals are blocked, as the thread inherits the mask. Where no thread can be
    /// started, the recording goes on without this check.
    pub(crate) fn start() -> Self {
        let watch = Self::default();
        let shared = watch.clone();
        let _ = std::thread::Builder::new().spawn(move || shared.run());
        watch
    }

    fn findings(&self) -> MutexGuard<'_, Findings> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn attached(&self, pid: u32) {
        self.findings().attached.insert(pid);
    }

    /// A message for each process that had a GPU library loaded and could not attach. One whose
    /// `LD_PRELOAD` was replaced may still have come in through a loader's own variable.
    pub(crate) fn messages(&self) -> Vec<String> {
        let findings = self.findings();
        let missing =
            (findings.obstacles.iter()).filter(|(pid, _)| !findings.attached.contains(pid));
        missing.map(|(_, message)| message.clone()).collect()
    }

    fn run(&self) {
        // For each process of the machine, the rounds since we first saw it if it is ours.
        let mut ages: HashMap<u32, Option<u64>> = HashMap::new();
        loop {
            std::thread::sleep(PERIOD);
            ages = descendants::all_pids()
                .map(|pid| match ages.get(&pid) {
                    Some(age) => (pid, age.map(|rounds| rounds + 1)),
                    None => (pid, descendants::is_ours(pid).then_some(1)),
                })
                .collect();
            for (&pid, age) in &ages {
                if age.is_some_and(u64::is_power_of_two)
                    && !self.findings().attached.contains(&pid)
                    && let Some(message) = obstacle(pid)
                {
                    self.findings().obstacles.insert(pid, message);
                }
            }
        }
    }
}

fn obstacle(pid: u32) -> Option<String> {
    let maps = descendants::memory_map(pid);
    let library = descendants::gpu_library(&maps)?;
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
    let cause = if !maps.contains(agent::FILE_PREFIX) {
        "was started with a cleared environment (env -i, sudo, a container)"
    } else if namespace(&pid.to_string())? != namespace("self")? {
        "runs in another network namespace"
    } else {
        return None;
    };
    Some(format!(
        "{} has loaded {library} and is not recorded, because it {cause}; put gprec after that step",
        descendants::describe(pid)
    ))
}
