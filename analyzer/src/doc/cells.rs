//! Turns rows into the text of their cells, for the formats that people read.

use std::sync::Arc;

use gprec_analysis::base::{Name, ShortNames, printable, units};
use unicode_width::UnicodeWidthStr;

use super::{Column, Group, Value};

/// So many rows decide the columns of a table that may be too long to hold.
const SAMPLE_ROWS: usize = 1000;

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
        let values = (sample.iter()).flat_map(|row| shown.iter().map(|&at| &row[at]));
        let mut labels = Labels::new(cell_columns, values);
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

/// Makes the text of cells. Different names never get the same, however long they are.
pub(crate) struct Labels {
    columns: usize,
    names: ShortNames,
}

impl Labels {
    /// The names among `values` are told apart by their differences, and any later ones by a number.
    pub(crate) fn new<'a>(columns: usize, values: impl IntoIterator<Item = &'a Value>) -> Self {
        let names = values.into_iter().filter_map(|value| match value {
            Value::Name(name) => Some(Arc::clone(name)),
            Value::Text(text) if printable(text).width() > columns => Some(Name::of_text(text)),
            _ => None,
        });
        let names = ShortNames::new(columns, &names.collect::<Vec<_>>());
        Self { columns, names }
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
            Value::Text(text) => match printable(text) {
                whole if whole.width() <= self.columns => whole,
                _ => self.names.label(&Name::of_text(text)),
            },
            Value::Name(name) => self.names.label(name),
            Value::List(items) => {
                let items: Vec<_> = items.iter().map(|item| self.cell(item)).collect();
                items.join(" ")
            }
        }
    }
}
