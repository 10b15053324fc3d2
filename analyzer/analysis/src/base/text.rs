//! Makes text from a trace safe to print, and fits it to a width.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Whether a terminal would act on the character: a control, or a change of writing direction.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out the characters that a terminal would act on, as in `\n` and `\u{1b}`.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Cuts out the middle of a text that is wider than `columns`.
pub fn ellipsize(text: &str, columns: usize) -> String {
    fn bytes_within(characters: impl Iterator<Item = char>, columns: usize) -> usize {
        let mut width = 0;
        let fitting = characters.take_while(|character| {
            width += character.width().unwrap_or(0);
            width <= columns
        });
        fitting.map(char::len_utf8).sum()
    }
    if text.width() <= columns {
        return text.to_owned();
    }
    let tail_columns = columns / 3;
    let (head, rest) = text.split_at(bytes_within(text.chars(), columns - tail_columns - 1));
    let tail = &rest[rest.len() - bytes_within(rest.chars().rev(), tail_columns)..];
    format!("{head}…{tail}")
}
