//! The names of kernels and commands: demangled for everyone, and shortened for display.

use std::sync::{Arc, Mutex};

use gprec_format::Operation;
use gprec_names::demangle;
use rustc_hash::FxHashMap;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::lock;

/// A signature that is no wider than this keeps its parameters.
const BRIEF_COLUMNS: usize = 40;

/// Two kernels are the same only if their whole `Name`s are equal.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    text: String,
    mangled: Option<String>,
    id: Option<u64>,
}

impl Name {
    pub fn new(symbol: String, id: Option<u64>) -> Arc<Self> {
        let (text, mangled) = match demangle(&symbol) {
            Some(text) => (text, Some(symbol)),
            None => (symbol, None),
        };
        Arc::new(Self { text, mangled, id })
    }

    /// Returns the whole name, demangled.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn mangled(&self) -> Option<&str> {
        self.mangled.as_deref()
    }

    /// Returns the name as the trace has it.
    pub fn symbol(&self) -> &str {
        self.mangled().unwrap_or(&self.text)
    }

    pub fn hex_id(&self) -> Option<String> {
        self.id.map(|id| format!("{id:016x}"))
    }

    /// Returns a form that is safe to print and at most `columns` wide. Parameters go first, then
    /// namespaces, then template arguments from the innermost out, then the middle.
    pub fn short(&self, columns: usize) -> String {
        let text = printable(&self.text);
        if text.width() <= columns.min(BRIEF_COLUMNS) {
            return text;
        }
        let bare = without_parameters(text.strip_prefix("void ").unwrap_or(&text));
        if bare.width() <= columns {
            return bare.to_owned();
        }
        let local = without_namespaces(bare);
        [usize::MAX, 3, 2, 1]
            .into_iter()
            .map(|depth| collapse_templates(&local, depth))
            .find(|candidate| candidate.width() <= columns)
            .unwrap_or_else(|| ellipsize(&local, columns))
    }
}

/// Demangles each name once, for any number of threads.
#[derive(Default)]
pub struct Names(Mutex<FxHashMap<Symbol, Arc<Name>>>);

/// A symbol as the trace has it, with the kernel's id.
type Symbol = (String, Option<u64>);

impl Names {
    pub fn of(&self, operation: &Operation) -> Arc<Name> {
        self.get((operation.name.clone(), operation.kernel_id))
    }

    pub fn get(&self, symbol: Symbol) -> Arc<Name> {
        let known = || lock(&self.0);
        if let Some(name) = known().get(&symbol) {
            return Arc::clone(name);
        }
        let name = Name::new(symbol.0.clone(), symbol.1);
        Arc::clone(known().entry(symbol).or_insert(name))
    }
}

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

fn without_parameters(signature: &str) -> &str {
    let mut depth = 0;
    for (at, character) in signature.char_indices().rev() {
        match character {
            ')' => depth += 1,
            _ if depth == 0 => break,
            '(' if depth == 1 && at > 0 => return &signature[..at],
            '(' => depth -= 1,
            _ => {}
        }
    }
    signature
}

fn without_namespaces(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let parts = name.split_inclusive("::").map(|part| {
        let scope = part.strip_suffix("::");
        let before = scope.map(|scope| {
            scope.trim_end_matches(|letter: char| letter.is_alphanumeric() || letter == '_')
        });
        // A template or a function that encloses a name is no namespace, and stays.
        before
            .filter(|&before| Some(before) != scope)
            .unwrap_or(part)
    });
    parts.collect()
}

/// Replaces the template arguments that are nested deeper than `keep` with an ellipsis.
fn collapse_templates(name: &str, keep: usize) -> String {
    let mut collapsed = String::new();
    let mut depth = 0_usize;
    for character in name.chars() {
        if character == '>' {
            depth = depth.saturating_sub(1);
        }
        if depth <= keep {
            collapsed.push(character);
        }
        if character == '<' {
            if depth == keep {
                collapsed.push('…');
            }
            depth += 1;
        }
    }
    collapsed
}
