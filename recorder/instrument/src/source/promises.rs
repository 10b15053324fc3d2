//! Promises to the compiler that hold for the program's code, and not for its instrumented copy.
//!
//! A function marked `const` or `pure` promises to write no memory, so the compiler may merge two
//! calls of it, drop one whose result is unused, or move one out of a loop. `ivdep` and its kin
//! promise that a loop's iterations do not depend on each other through memory, so the compiler
//! may run several at once. A copy writes its counters, which breaks both promises and would lose
//! counts. Taking a promise back is always safe: it only costs an optimisation.
//!
//! The program's macros are expanded by now, so its attributes are in plain sight. The device's
//! macros are not, and some are attributes, such as clang's `__purefn`. [`without_promises`] has
//! the device's own preprocessor empty those.

use super::outline::{Outline, is_attribute};
use std::ops::Range;

const ATTRIBUTES: [&str; 5] = ["const", "pure", "reproducible", "unsequenced", "ivdep"];

/// The tokens of each such attribute in `range`, in GNU's or C23's syntax. Both allow the empty
/// item that removing one leaves in its list.
pub(super) fn attributes(unit: &Outline, range: Range<usize>) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for at in range {
        let first = match (unit.text(at), unit.text(at + 1), unit.text(at + 2)) {
            (word, "(", "(") if is_attribute(word) => at + 3,
            ("[", "[", _) => at + 2,
            _ => continue,
        };
        let list: Vec<_> = unit.level(first).collect();
        for item in list.split(|&at| unit.text(at) == ",") {
            let is_promise = |&at: &usize| ATTRIBUTES.contains(&unit.text(at).trim_matches('_'));
            if item.iter().any(is_promise) {
                found.push(item[0]..unit.after(item[item.len() - 1]));
            }
        }
    }
    found
}

/// The words of a function's declaration, outside its parameters, that may be device macros for
/// attributes. Such macros have reserved names, which start with an underscore.
pub(super) fn possible_macros(unit: &Outline, name: usize) -> impl Iterator<Item = usize> {
    let is_inside = |&at: &usize| !matches!(unit.text(at), "" | ";" | "{" | "}");
    let before = (0..name).rev().take_while(is_inside);
    let parameters = unit.parenthesis_after(name).unwrap_or(name);
    let after = (unit.after(parameters)..).take_while(is_inside);
    before.chain(after).filter(|&at| {
        let word = unit.text(at);
        let is_keyword = matches!(
            word.trim_matches('_'),
            "const" | "kernel" | "global" | "local" | "constant" | "private" | "inline"
        );
        word.starts_with('_') && !is_keyword && unit.text(at + 1) != "("
    })
}

/// Text that expands to what `word` does, less any promise in it.
pub(super) fn without_promises(word: &str) -> String {
    let spellings = ["const", "__const__", "pure", "__pure__"];
    let lines = |directive| spellings.map(|name| format!("#{directive} {name}\n"));
    format!(
        "\n{}{word}\n{}",
        lines("define").concat(),
        lines("undef").concat()
    )
}

/// A pragma, given without `#pragma`, less any promise in it. `None` if nothing is left.
pub(super) fn pragma(text: String) -> Option<String> {
    let words: Vec<_> = text.split_ascii_whitespace().take(2).collect();
    match words[..] {
        ["ivdep" | "simd", ..] | ["GCC", "ivdep"] | ["omp", "simd"] => None,
        ["clang", "loop"] => Some(text.replace("assume_safety", "enable")),
        _ => Some(text),
    }
}
