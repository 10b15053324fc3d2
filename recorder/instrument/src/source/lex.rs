//! Bytes to preprocessing tokens. Any bytes will do: a compiler also accepts anything in comments
//! and in skipped `#if` groups.

use crate::{Error, Place, limits::Budget};
use std::{fmt::Write, rc::Rc};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Name,
    Number,
    /// A string or character constant.
    Quoted,
    Punctuation,
    /// A whole line that is passed on to the device's compiler, such as a `#pragma`.
    Directive,
}

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub text: Rc<str>,
    pub kind: Kind,
    pub place: Place,
    pub offset: u32,
    /// What `__LINE__` would be here. It follows `#line`, and in a macro's expansion it is the line
    /// on which the call ends, as in clang.
    pub presumed_line: u32,
    pub starts_line: bool,
    pub after_space: bool,
    /// A macro's name met inside its own expansion, which is never expanded.
    pub inert: bool,
    /// A name that has been through macro expansion and is no macro of the program's. If it is one
    /// of the device's, that compiler would have replaced it by now.
    pub scanned: bool,
    /// The device's compiler may spell it otherwise, which shows if `#` makes a string of it.
    pub respelled: bool,
}

impl Token {
    pub(super) fn is(&self, text: &str) -> bool {
        &*self.text == text
    }

    /// Another token at the same place.
    pub(super) fn replaced(&self, kind: Kind, text: &str) -> Self {
        Self {
            kind,
            text: text.into(),
            inert: false,
            scanned: false,
            respelled: false,
            ..self.clone()
        }
    }

    /// Its share of [`crate::limits::MAX_TOKENS`].
    pub(super) fn weight(&self) -> usize {
        1 + self.text.len() / 32
    }
}

/// The tokens' text, with a space wherever the source had any.
pub(super) fn spell(tokens: &[Token]) -> String {
    let mut text = String::new();
    for token in tokens {
        if token.after_space && !text.is_empty() {
            text.push(' ');
        }
        text.push_str(&token.text);
    }
    text
}

/// The tokens' text, spaced so that no two can be read as one.
pub(super) fn spell_apart(tokens: &[Token]) -> String {
    tokens
        .iter()
        .map(|token| &*token.text)
        .collect::<Vec<_>>()
        .join(" ")
}

const LONG_PUNCTUATION: [&str; 30] = [
    "%:%:", "<<=", ">>=", "...", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||",
    "*=", "/=", "%=", "+=", "-=", "&=", "^=", "|=", "##", "<:", ":>", "<%", "%>", "%:", "::",
];

pub(super) fn lex(raw: &[u8], file: u32, budget: &mut Budget) -> Result<Vec<Token>, Error> {
    lex_lines(raw, file, budget, |_| true)
}

/// Returns the tokens of only those lines that `is_wanted`, given a line's text from its first token.
pub(super) fn lex_lines(
    raw: &[u8],
    file: u32,
    budget: &mut Budget,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> Result<Vec<Token>, Error> {
    let (bytes, splices) = splice(raw);
    let mut splices = splices.into_iter().peekable();
    let mut tokens = Vec::new();
    let mut at = if bytes.starts_with("\u{feff}".as_bytes()) {
        3
    } else {
        0
    };
    let (mut starts_line, mut after_space) = (true, false);
    let mut skips_line = false;
    let (mut removed, mut line, mut lines_counted_to) = (0, 1, 0);
    while at < bytes.len() {
        let rest = &bytes[at..];
        if let Some(length) = blank_length(rest) {
            starts_line |= matches!(rest[0], b'\n' | b'\r');
            after_space = true;
            at += length;
            continue;
        }
        if starts_line {
            skips_line = !is_wanted(rest);
        }
        if skips_line {
            // Only a comment or a quote can hide where the line ends.
            let is_plain = |byte: &&u8| !matches!(byte, b'\n' | b'\r' | b'/' | b'"' | b'\'');
            at += match rest.iter().take_while(is_plain).count() {
                0 => scan(rest).1,
                plain => plain,
            };
            starts_line = false;
            continue;
        }
        while let Some((_, length)) = splices.next_if(|&(position, _)| position <= at) {
            removed += length;
        }
        let offset = at + removed;
        let ends_line = |&i: &usize| raw[i] == b'\n' || (raw[i] == b'\r' && raw[i + 1] != b'\n');
        line += (lines_counted_to..offset).filter(ends_line).count() as u32;
        lines_counted_to = offset;
        let (kind, length) = scan(rest);
        let text = text_of(&rest[..length]);
        let token = Token {
            respelled: text.as_bytes() != &rest[..length],
            text,
            kind,
            place: Place { file, line },
            offset: offset as u32,
            presumed_line: line,
            starts_line,
            after_space,
            inert: false,
            scanned: false,
        };
        budget.spend(token.weight())?;
        tokens.push(token);
        (starts_line, after_space) = (false, false);
        at += length;
    }
    Ok(tokens)
}

/// The line of a trigraph that would change where a line, a string or a directive ends. Any other
/// trigraph reaches the device's compiler inside its string, or fails the copy's build.
pub(super) fn structural_trigraph(raw: &[u8]) -> Option<u32> {
    let is_structural = |at: &usize| match &raw[*at..] {
        [b'?', b'?', b'/', b'"' | b'\'' | b'\\' | b'\r' | b'\n', ..] => true,
        [b'?', b'?', b'=', ..] => {
            let mut before = raw[..*at].iter().rev();
            let last = before.find(|byte| !matches!(byte, b' ' | b'\t'));
            matches!(last, None | Some(b'\r' | b'\n'))
        }
        _ => false,
    };
    let at = (0..raw.len()).find(is_structural)?;
    Some(1 + raw[..at].iter().filter(|&&byte| byte == b'\n').count() as u32)
}

/// Joins lines that end in a backslash. Also gives where bytes were removed, and how many.
fn splice(raw: &[u8]) -> (Vec<u8>, Vec<(usize, usize)>) {
    let (mut bytes, mut splices) = (Vec::with_capacity(raw.len()), Vec::new());
    let mut at = 0;
    while at < raw.len() {
        if raw[at] == b'\\' {
            // Compilers forgive blanks between the backslash and the end of the line.
            let blanks = raw[at + 1..]
                .iter()
                .take_while(|b| matches!(b, b' ' | b'\t'))
                .count();
            let newline = match raw[at + 1 + blanks..] {
                [b'\r', b'\n', ..] => 2,
                [b'\r' | b'\n', ..] => 1,
                _ => 0,
            };
            if newline > 0 {
                splices.push((bytes.len(), 1 + blanks + newline));
                at += 1 + blanks + newline;
                continue;
            }
        }
        bytes.push(raw[at]);
        at += 1;
    }
    (bytes, splices)
}

fn line_length(rest: &[u8]) -> usize {
    rest.iter()
        .take_while(|b| !matches!(b, b'\n' | b'\r'))
        .count()
}

/// The length of the white space or comment that `rest` starts with.
fn blank_length(rest: &[u8]) -> Option<usize> {
    match rest {
        [b' ' | b'\t'..=b'\r' | 0, ..] => Some(1),
        [0xc2, 0xa0, ..] => Some(2),
        [b'/', b'/', ..] => Some(line_length(rest)),
        [b'/', b'*', body @ ..] => Some(
            body.windows(2)
                .position(|pair| pair == b"*/")
                .map_or(rest.len(), |end| end + 4),
        ),
        _ => None,
    }
}

fn scan(rest: &[u8]) -> (Kind, usize) {
    let in_name = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..);
    match *rest {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let continues = |pair: &&[u8]| {
                in_name(pair[1])
                    || matches!(pair, [_, b'.'] | [b'e' | b'E' | b'p' | b'P', b'+' | b'-'])
            };
            (
                Kind::Number,
                1 + rest.windows(2).take_while(continues).count(),
            )
        }
        [b'"' | b'\'', ..] => (Kind::Quoted, quoted_length(rest)),
        [b'L', b'"' | b'\'', ..] => (Kind::Quoted, 1 + quoted_length(&rest[1..])),
        [first, ..] if in_name(first) => {
            let continues = |&i: &usize| in_name(rest[i]) && !rest[i..].starts_with(&[0xc2, 0xa0]);
            (
                Kind::Name,
                1 + (1..rest.len()).take_while(continues).count(),
            )
        }
        _ => {
            let long = LONG_PUNCTUATION
                .iter()
                .find(|long| rest.starts_with(long.as_bytes()));
            (Kind::Punctuation, long.map_or(1, |long| long.len()))
        }
    }
}

/// An unclosed quote, as in `#error don't`, takes the rest of its line.
fn quoted_length(rest: &[u8]) -> usize {
    let mut escaped = false;
    for (at, &byte) in rest.iter().enumerate().skip(1) {
        match byte {
            b'\n' | b'\r' => return at,
            _ if byte == rest[0] && !escaped => return at + 1,
            _ => escaped = byte == b'\\' && !escaped,
        }
    }
    rest.len()
}

/// Bytes that are not UTF-8 become octal escapes, which mean the same inside quotes.
fn text_of(bytes: &[u8]) -> Rc<str> {
    match str::from_utf8(bytes) {
        Ok("<:") => "[".into(),
        Ok(":>") => "]".into(),
        Ok("<%") => "{".into(),
        Ok("%>") => "}".into(),
        Ok("%:") => "#".into(),
        Ok("%:%:") => "##".into(),
        Ok(text) => text.into(),
        Err(_) => {
            let mut text = String::new();
            for chunk in bytes.utf8_chunks() {
                text.push_str(chunk.valid());
                for byte in chunk.invalid() {
                    let _ = write!(text, "\\{byte:03o}");
                }
            }
            text.into()
        }
    }
}
