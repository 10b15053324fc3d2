//! Turns rows into the text of their cells, for the formats that people read.

use std::sync::Arc;

use gprec_analysis::base::{Name, ellipsize, printable, units};
use rustc_hash::FxHashMap;

use super::{Column, Group, Value};

/// So many rows decide the columns of a table that may be too long to hold.
const SAMPLE_ROWS: usize = 1000;

/// This leaves room for ` #` and eight digits of a kernel's id.
const TAG_COLUMNS: usize = 10;

pub(super) struct Heading {
    pub text: &'static str,
    pub is_numeric: bool,
}

/// One group of a table, ready to print.
pub(super) struct Grid<'a> {
    pub title: String,
    pub headings: Vec<Heading>,
    /// The first rows, which for most tables are all of them.
    pub sample: Vec<Vec<String>>,
    pub rest: Box<dyn Iterator<Item = Vec<String>> + 'a>,
    pub footer: Option<String>,
}

impl<'a> Grid<'a> {
    /// Returns `None` if there is nothing to show. Columns with no known value are left out.
    pub(super) fn new(
        columns: &[Column],
        mut group: Group<'a, Vec<Value>>,
        cell_columns: usize,
    ) -> Option<Self> {
        let sample: Vec<_> = group.rows.by_ref().take(SAMPLE_ROWS).collect();
        let known = |at: usize| {
            let mut values = sample.iter().map(|row| &row[at]);
            values.find(|value| !matches!(value, Value::Null))
        };
        let (shown, headings): (Vec<_>, Vec<_>) = (columns.iter().enumerate())
            .filter(|&(at, _)| sample.len() == SAMPLE_ROWS || known(at).is_some())
            .filter_map(|(at, column)| {
                let (text, is_numeric) = (column.heading?, known(at).is_none_or(is_numeric));
                Some((at, Heading { text, is_numeric }))
            })
            .unzip();
        if shown.is_empty() {
            return None;
        }
        let mut labels = Labels::new(cell_columns);
        for value in sample.iter().flatten() {
            if let Value::Name(name) = value {
                labels.meet(name);
            }
        }
        let mut cells =
            move |row: Vec<Value>| shown.iter().map(|&at| labels.cell(&row[at])).collect();
        Some(Self {
            title: printable(&group.title),
            headings,
            sample: sample.into_iter().map(&mut cells).collect(),
            rest: Box::new(group.rows.map(cells)),
            footer: (group.omitted > 0).then(|| {
                let more = units::count(group.omitted as u64);
                format!("and {more} more; --top N shows N")
            }),
        })
    }
}

pub(crate) fn is_numeric(value: &Value) -> bool {
    !matches!(
        value,
        Value::Bool(_) | Value::Bar(..) | Value::Text(_) | Value::Name(_) | Value::List(_)
    )
}

/// Shortens names, and tags the different kernels that would then look the same.
pub(crate) struct Labels {
    columns: usize,
    /// Each name's short form, and its place among the names that have that form.
    short: FxHashMap<Arc<Name>, (String, usize)>,
    namesakes: FxHashMap<String, usize>,
}

impl Labels {
    pub(crate) fn new(columns: usize) -> Self {
        Self {
            columns,
            short: FxHashMap::default(),
            namesakes: FxHashMap::default(),
        }
    }

    pub(crate) fn meet(&mut self, name: &Arc<Name>) -> (String, usize) {
        let entry = self.short.entry(Arc::clone(name)).or_insert_with(|| {
            let short = name.short(self.columns - TAG_COLUMNS);
            let namesakes = self.namesakes.entry(short.clone()).or_default();
            *namesakes += 1;
            (short, *namesakes)
        });
        entry.clone()
    }

    fn label(&mut self, name: &Arc<Name>) -> String {
        let (short, place) = self.meet(name);
        if self.namesakes[&short] == 1 {
            return short;
        }
        match name.hex_id() {
            Some(id) => format!("{short} #{}", &id[8..]),
            None => format!("{short} #{place}"),
        }
    }

    pub(crate) fn cell(&mut self, value: &Value) -> String {
        match value {
            Value::Null | Value::Object(_) => "-".into(),
            Value::Bool(true) => "yes".into(),
            Value::Bool(false) => "no".into(),
            Value::Id(id) => id.to_string(),
            Value::Count(count) => units::count(*count),
            Value::Bytes(bytes) => units::bytes(*bytes as f64),
            Value::Duration(ns) => units::duration(*ns),
            Value::Time(ns) => units::time(*ns),
            Value::BytesPerSecond(rate) => units::bytes(*rate) + "/s",
            Value::Number(number) => units::number(*number),
            Value::Share(share) => format!("{:.1}%", share * 100.0),
            Value::Change(change) => format!("{:+.1}%", change * 100.0),
            Value::Mean(mean) => format!("{mean:.1}"),
            Value::Bar(share, columns) => units::bar(*share, *columns),
            Value::Text(text) => ellipsize(&printable(text), self.columns),
            Value::Name(name) => self.label(name),
            Value::List(items) => {
                let items: Vec<_> = items.iter().map(|item| self.cell(item)).collect();
                items.join(" ")
            }
        }
    }
}
