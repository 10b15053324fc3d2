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
    static LAUNCHES: Cold<BTreeMap<u64, u64>> = Cold::new(BTreeMap::new());
    settings()
        .and_then(|settings| settings.launches)
        .is_none_or(|(skip, count)| {
            let earlier = LAUNCHES.with(|launches| {
                let seen = launches.entry(kernel_id).or_default();
                std::mem::replace(seen, *seen + 1)
            });
            earlier.checked_sub(skip).is_some_and(|taken| taken < count)
        })
}
