//! The names of kernels and commands: demangled for everyone, and shortened for display.

use std::sync::{Arc, Mutex};

use gprec_format::Operation;
use gprec_format::tables::CollectiveKind;
use gprec_names::demangle;
use rustc_hash::FxHashMap;
use unicode_width::UnicodeWidthStr;

use super::{communication, ellipsize, lock, printable, signature};

/// A signature that is no wider than this keeps its parameters.
const BRIEF_COLUMNS: usize = 40;

/// Two kernels are the same only if their whole `Name`s are equal.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    text: String,
    mangled: Option<String>,
    id: Option<u64>,
    is_prose: bool,
    pub(super) collective: Option<CollectiveKind>,
}

impl Name {
    pub fn new(symbol: String, id: Option<u64>) -> Arc<Self> {
        let (text, mangled) = match demangle(&symbol) {
            Some(text) => (text, Some(symbol)),
            None => (symbol, None),
        };
        Arc::new(Self {
            collective: communication::kind(&text),
            text,
            mangled,
            id,
            is_prose: false,
        })
    }

    /// Wraps a text that may or may not name a kernel, such as a cell of a query's answer.
    pub fn of_text(text: &str) -> Arc<Self> {
        Arc::new(Self {
            text: text.into(),
            collective: None,
            mangled: None,
            id: None,
            is_prose: !signature::is_signature(text),
        })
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
    /// namespaces, then all template arguments but the operation and its type, then the middle.
    /// Different kernels can have the same: a table takes its labels from [`super::ShortNames`].
    pub fn short(&self, columns: usize) -> String {
        let text = printable(&self.text);
        if text.width() <= columns.min(BRIEF_COLUMNS) {
            text
        } else if self.is_prose {
            ellipsize(&text, columns)
        } else {
            signature::shorten(&text, columns)
        }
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
