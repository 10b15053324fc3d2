//! The source files that a binary's lines name, where this machine has them.

use std::collections::BTreeSet;
use std::path::Path;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// A trace can name any file. Only what looks like source is quoted, so that a report made from
/// someone else's trace does not carry this machine's secrets.
const SOURCE_EXTENSIONS: [&str; 14] = [
    "c", "cc", "cl", "cpp", "cu", "cuh", "cxx", "f90", "h", "hip", "hpp", "inl", "jl", "py",
];
const MAX_SOURCE_BYTES: u64 = 16 << 20;

/// A long line goes on in so many rows.
const MAX_ROWS: usize = 4;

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
/// number, and nor has the rest of a long line.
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
        let before = rows.iter().rev().find_map(|row| row.0);
        if !text.is_empty() && before.is_some_and(|before| before + 1 < number) {
            rows.push((None, Some("...".into())));
        }
        let own = text.get((number as usize).wrapping_sub(1));
        let pieces = own.map(|line| wrap(&line.trim_end().replace('\t', "    "), margins.columns));
        let mut pieces = pieces.into_iter().flatten();
        rows.push((Some(number), pieces.next()));
        rows.extend(pieces.map(|piece| (None, Some(piece))));
    }
    rows
}

/// Breaks a line at spaces into rows of `columns`. What `MAX_ROWS` cannot hold is cut from its end.
fn wrap(line: &str, columns: usize) -> Vec<String> {
    let indent = line.len() - line.trim_start_matches(' ').len();
    let indent = " ".repeat((indent + 4).min(columns / 2));
    let (mut rows, mut rest) = (Vec::new(), line.to_owned());
    while rest.width() > columns {
        let mut width = 0;
        let is_past = |&(_, character): &(usize, char)| {
            width += character.width().unwrap_or(0);
            width >= columns
        };
        let end = (rest.char_indices().find(is_past)).map_or(rest.len(), |(at, _)| at);
        if rows.len() + 1 == MAX_ROWS {
            rest = format!("{}…", &rest[..end]);
            break;
        }
        let space = rest[..end].rfind(' ').filter(|&at| at > indent.len());
        let (row, more) = rest.split_at(space.unwrap_or(end));
        rows.push(row.to_owned());
        rest = format!("{indent}{}", more.trim_start());
    }
    rows.push(rest);
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_goes_on_in_rows_without_a_number() {
        let text = format!("  sum += a[i] * b[i] + c[i];\n{}", "x".repeat(100));
        let margins = Margins {
            lines: 0,
            columns: 20,
        };
        let rows = excerpt(Some(&text), [1, 2].into_iter(), margins);
        let rows = Vec::from_iter(rows.iter().map(|row| (row.0, row.1.as_deref().unwrap())));
        let first = [(Some(1), "  sum += a[i] *"), (None, "      b[i] + c[i];")];
        assert_eq!((&rows[..2], rows[2].0), (&first[..], Some(2)));
        assert_eq!(rows[5..], [(None, "    xxxxxxxxxxxxxxx…")]);
    }
}
