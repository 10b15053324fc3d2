//! Which launches `--blocks`, `--stalls` and `--counters` apply to.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use gprec_ring::Settings;
use regex_lite::Regex;

use crate::cold::Cold;
use crate::process::Process;

/// `None` if this process is not recorded.
pub(crate) fn settings() -> Option<&'static Settings> {
    Some(&Process::current()?.session.settings)
}

/// Whether `--kernels` chooses this kernel.
pub(crate) fn has_kernel(name: &str) -> bool {
    static PATTERN: OnceLock<Option<Regex>> = OnceLock::new();
    let pattern = PATTERN.get_or_init(|| Regex::new(settings()?.kernels.as_ref()?).ok());
    pattern
        .as_ref()
        .is_none_or(|pattern| pattern.is_match(name))
}

/// Counts a launch of a kernel, and says whether `--launches` chooses it. Ask once a launch.
pub(crate) fn has_launch(kernel_id: u64) -> bool {
    static LAUNCHES: Launches = Launches::new();
    settings().is_none_or(|settings| settings.launches.is_none())
        || LAUNCHES.choose(kernel_id).is_some()
}

/// How often each kernel has been launched. Modes that can be on together need one each.
pub(crate) struct Launches(Cold<BTreeMap<u64, u64>>);

impl Launches {
    pub(crate) const fn new() -> Self {
        Self(Cold::new(BTreeMap::new()))
    }

    /// Counts a launch. If `--launches` chooses it, gives the number of those before it.
    pub(crate) fn choose(&self, kernel_id: u64) -> Option<u64> {
        let earlier = self.0.with(|launches| {
            let seen = launches.entry(kernel_id).or_default();
            std::mem::replace(seen, *seen + 1)
        });
        let (skip, count) = settings()?.launches.unwrap_or((0, u64::MAX));
        (earlier.checked_sub(skip)? < count).then_some(earlier)
    }
}
