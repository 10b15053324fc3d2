//! The ranges by which a program marks its own steps.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gprec_format::{ProcessId, Ranges, Scope};
use rayon::prelude::*;
use regex_lite::Regex;

use crate::base::Window;
use crate::input::Input;

/// PyTorch's profiler gives its steps this name and a number.
const PROFILER_STEP: &str = "ProfilerStep#";

static USUAL_NAMES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^(train(ing)?[ _])?(step|iter|iteration)[ #_:]*\d*$").expect("it is valid")
});

pub(super) struct Marks {
    /// The ranges' name, without its number.
    pub name: String,
    /// Whether only the name suggests steps. A range "step" may be around the optimizer's alone.
    pub is_guess: bool,
    /// The ranges in order, without those that begin inside another.
    pub spans: Vec<Window>,
}

/// Returns the marks of each process: ranges that match `wanted`, or else those that an importer has
/// named, or those of a usual name.
pub(super) fn find(input: &Input, wanted: Option<&Regex>) -> BTreeMap<ProcessId, Marks> {
    let stated = input.property("step_range");
    let is_guess = |name: &str| match wanted {
        Some(pattern) => pattern.is_match(name).then_some(false),
        None if name.starts_with(PROFILER_STEP) || stated == Some(name) => Some(false),
        None => USUAL_NAMES.is_match(name).then_some(true),
    };
    let found = input.read_all::<Ranges>().flat_map_iter(|chunk| {
        let guesses: Vec<_> = chunk.names.iter().map(|name| is_guess(name)).collect();
        let mut marks = BTreeMap::<bool, Marks>::new();
        for range in &chunk.rows {
            let is_span = range.finished && range.scope != Scope::Instant;
            let Some(is_guess) = guesses[range.name as usize].filter(|_| is_span) else {
                continue;
            };
            let is_number = |letter: char| letter.is_ascii_digit() || " #_:".contains(letter);
            let marks = marks.entry(is_guess).or_insert_with(|| Marks {
                name: chunk.names[range.name as usize]
                    .trim_end_matches(is_number)
                    .into(),
                is_guess,
                spans: Vec::new(),
            });
            marks.spans.push(Window {
                start_ns: range.start_ns,
                end_ns: range.end_ns(),
            });
        }
        marks.into_values().map(move |marks| (chunk.process, marks))
    });
    let mut all = BTreeMap::<ProcessId, Marks>::new();
    for (process, marks) in found.collect::<Vec<_>>() {
        match all.get_mut(&process) {
            Some(known) if known.is_guess == marks.is_guess => known.spans.extend(marks.spans),
            Some(_) if marks.is_guess => {}
            _ => _ = all.insert(process, marks),
        }
    }
    for Marks { spans, .. } in all.values_mut() {
        spans.sort_by_key(|span| (span.start_ns, u64::MAX - span.end_ns));
        spans.dedup_by(|inner, outer| inner.start_ns < outer.end_ns);
    }
    all
}
