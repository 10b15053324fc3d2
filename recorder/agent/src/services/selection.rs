//! Which launches `--blocks`, `--stalls` and `--counters` apply to.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use gprec_names::demangle;
use gprec_ring::Settings;
use regex_lite::Regex;
use xxhash_rust::xxh3::xxh3_64;

use crate::core::cold::Cold;
use crate::core::process::Process;

/// Returns what the user asked for, or `None` if this process is not recorded.
pub(crate) fn settings() -> Option<&'static Settings> {
    Some(&Process::current()?.session.settings)
}

/// Whether `--kernels` chooses this kernel. As in `ganalyze`, the pattern may match either the
/// symbol or its demangled name.
pub(crate) fn has_kernel(symbol: &str) -> bool {
    static PATTERN: OnceLock<Option<Regex>> = OnceLock::new();
    /// Earlier answers, keyed by the symbol's hash. Some callers ask at every launch.
    static ANSWERS: Cold<BTreeMap<u64, bool>> = Cold::new(BTreeMap::new());

    let pattern = PATTERN.get_or_init(|| Regex::new(settings()?.kernels.as_ref()?).ok());
    let Some(pattern) = pattern else {
        return true;
    };
    let hash = xxh3_64(symbol.as_bytes());
    let known = ANSWERS.with(|answers| answers.get(&hash).copied());
    known.unwrap_or_else(|| {
        let is_chosen = pattern.is_match(symbol)
            || demangle(symbol).is_some_and(|name| pattern.is_match(&name));
        ANSWERS.with(|answers| answers.insert(hash, is_chosen));
        is_chosen
    })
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
