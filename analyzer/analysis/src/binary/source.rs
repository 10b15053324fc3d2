//! The source files that a binary's lines name, where this machine has them.

use std::collections::BTreeSet;
use std::path::Path;

use crate::base::ellipsize;

/// A trace can name any file. Only what looks like source is quoted, so that a report made from
/// someone else's trace does not carry this machine's secrets.
const SOURCE_EXTENSIONS: [&str; 14] = [
    "c", "cc", "cl", "cpp", "cu", "cuh", "cxx", "f90", "h", "hip", "hpp", "inl", "jl", "py",
];
const MAX_SOURCE_BYTES: u64 = 16 << 20;

pub fn read_source(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    let (file, extension) = (path.metadata().ok()?, path.extension()?.to_str()?);
    if !(file.is_file() && file.len() <= MAX_SOURCE_BYTES && SOURCE_EXTENSIONS.contains(&extension))
    {
        return None;
    }
    let bytes = std::fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// How much of a source is quoted around each line of interest.
#[derive(Clone, Copy)]
pub struct Margins {
    /// The number of lines that are quoted on either side.
    pub lines: u32,
    pub columns: usize,
}

/// Returns the rising `lines` and their surroundings, each with its text if known. A gap has no
/// number.
pub fn excerpt(
    text: Option<&str>,
    lines: impl Iterator<Item = u32>,
    margins: Margins,
) -> Vec<(Option<u32>, Option<String>)> {
    let text = text.unwrap_or_default().trim_start_matches('\u{feff}');
    let text: Vec<&str> = text.lines().collect();
    let (mut numbers, mut listed_to) = (BTreeSet::new(), 0);
    for line in lines {
        let last = line.saturating_add(margins.lines).min(text.len() as u32);
        numbers.extend(line.saturating_sub(margins.lines).max(listed_to + 1)..=last);
        numbers.insert(line);
        listed_to = last;
    }
    let mut rows: Vec<(Option<u32>, Option<String>)> = Vec::new();
    for number in numbers {
        let before = rows.last().and_then(|row| row.0);
        if !text.is_empty() && before.is_some_and(|before| before + 1 < number) {
            rows.push((None, Some("...".into())));
        }
        let own = text.get((number as usize).wrapping_sub(1));
        let fit = |line: &&str| ellipsize(&line.trim_end().replace('\t', "    "), margins.columns);
        rows.push((Some(number), own.map(fit)));
    }
    rows
}
