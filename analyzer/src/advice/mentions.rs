//! The lines, kernels, functions and ranges that the verdict and the findings name, so that the
//! page can link each to its row.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gprec_analysis::summary::Summary;
use gprec_format::CommandKind;

use super::Findings;
use super::words::{NAME_COLUMNS, short};

/// The key of a table, and the whole name of one of its rows.
pub(crate) type Target = (&'static str, String);

impl Findings {
    /// Returns the targets by the words that stand for them. Of several kernels with one short name,
    /// the target is the one with most time.
    pub(crate) fn mentions(&self, summary: &Summary) -> BTreeMap<String, Target> {
        let mut prose = self.verdict.text.clone();
        for finding in &self.list {
            prose.extend([
                " ",
                &finding.title,
                " ",
                &finding.evidence,
                " ",
                &finding.advice,
            ]);
        }
        let mut mentions = BTreeMap::new();
        let mut offer = |words: String, table, name: &str| {
            if !words.is_empty() && prose.contains(&words) {
                mentions.entry(words).or_insert((table, name.to_owned()));
            }
        };
        for blame in self.list.iter().flat_map(|own| own.culprit.lines()) {
            for line in blame.since.iter().chain([&blame.line]) {
                offer(line.label(), "lines", &line.full_label());
            }
        }
        let kernels =
            (summary.devices.iter()).flat_map(|device| device.figures(CommandKind::Kernel));
        let mut kernels = Vec::from_iter(kernels);
        kernels.sort_by_key(|kernel| Reverse(kernel.total_ns()));
        let mut seen = rustc_hash::FxHashSet::default();
        for kernel in kernels.iter().filter(|kernel| seen.insert(&kernel.name)) {
            offer(
                kernel.name.short(NAME_COLUMNS),
                "kernels",
                kernel.name.text(),
            );
        }
        for name in summary.functions.iter().map(|own| own.figures.name.text()) {
            offer(short(name), "api", name);
        }
        // A range can be named like any word of a sentence, such as `step`.
        for range in summary.ranges.rows() {
            if !range.name.chars().all(|letter| letter.is_ascii_lowercase()) {
                offer(short(range.name), "ranges", range.name);
            }
        }
        mentions
    }
}
