//! NVIDIA's part of `gprec --counters list`.

use std::collections::BTreeSet;
use std::ffi::CStr;

use gprec_cupti::{
    Catalogue, DEFAULT_METRICS, Error, Library, Metric, OLDEST_WITH_COUNTERS, Profiler,
};

use crate::check::cuda;

const SUFFIXES: [&str; 2] = [
    "The names are Nsight Compute's. Its other suffixes work too, such as .max and",
    ".sum.per_second, and a name without one gets the suffix shown here.",
];

pub(super) fn describe() -> Vec<String> {
    let default = DEFAULT_METRICS.map(|(name, meaning)| format!("  {name:66}{meaning}"));
    let of_this_machine = cuda::find(Ok).and_then(|(cupti, devices)| list(&cupti, &devices));
    let of_this_machine = of_this_machine.unwrap_or_else(|missing| {
        let heading = "Each GPU has thousands more, which cannot be listed here:".to_owned();
        let missing = missing.iter().map(|line| format!("  {line}"));
        [heading].into_iter().chain(missing).collect()
    });
    let heading = ["`default` stands for:".to_owned()];
    [&heading[..], &default, &[String::new()], &of_this_machine].concat()
}

fn list(cupti: &Library, devices: &[String]) -> Result<Vec<String>, Vec<String>> {
    let library = cupti.clone();
    let symbols = move |name: &CStr| library.symbol(name);
    // SAFETY: the symbols are CUPTI's, and it stays loaded. One that is too old lacks them.
    let profiler = unsafe { Profiler::new(&cupti.path, Box::new(symbols)) };
    let explain = |Error { function, code }| {
        let (function, release) = (function.to_string_lossy(), OLDEST_WITH_COUNTERS.0);
        vec![
            format!(
                "{function} of {} fails with result {code}",
                cupti.path.display()
            ),
            format!("counters need the CUPTI of CUDA {release} or later; see `gprec --check`"),
        ]
    };
    let (mut lines, mut chips) = (SUFFIXES.map(String::from).to_vec(), BTreeSet::new());
    for (ordinal, device) in (0..).zip(devices) {
        let chip = profiler.chip(ordinal).map_err(explain)?;
        if chips.insert(chip.clone()) {
            let metrics =
                Catalogue::new(&profiler, &chip, None).and_then(|catalogue| catalogue.metrics());
            lines.extend([String::new(), format!("{device} has:")]);
            let line = |metric: Metric| format!("  {:64}  {}", metric.name, metric.description);
            lines.extend(metrics.map_err(explain)?.into_iter().map(line));
        }
    }
    Ok(lines)
}
