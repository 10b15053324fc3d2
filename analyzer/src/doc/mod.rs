//! A document of sentences and tables, which is what a view returns. It says what its values mean,
//! and each format decides how they look.

mod cells;
mod csv;
mod format;
mod json;
mod markdown;
mod text;

use std::rc::Rc;
use std::sync::Arc;

use gprec_analysis::base::Name;

pub(crate) use cells::{Labels, is_numeric};
#[cfg(feature = "frames")]
pub(crate) use csv::push_inert;
pub(crate) use format::Format;

/// A whole result, in the order in which it is read.
pub(crate) type Document<'a> = Vec<Part<'a>>;

pub(crate) enum Part<'a> {
    /// Sentences for people, one an item. Programs get the same facts from fields.
    Prose(Vec<String>),
    /// A value for JSON.
    Field(&'static str, Value),
    /// A JSON object.
    Object(&'static str, Document<'a>),
    Table(Table<'a>),
}

/// A view of the inside of kernels. The page shows one kernel at a time.
pub(crate) struct Inside<'a> {
    pub overview: Document<'a>,
    /// Each kernel's document under its name. The busiest comes first.
    pub kernels: Vec<(Value, Document<'a>)>,
}

/// Numbers carry their unit, by which they are scaled for people. Programs get them as they are.
#[derive(Clone, Debug)]
pub(crate) enum Value {
    /// The value is not known.
    Null,
    Bool(bool),
    /// A number that names something, such as a pid or a result.
    Id(i128),
    Count(u128),
    Bytes(u128),
    /// A length of time, in nanoseconds.
    Duration(u128),
    /// Nanoseconds since the start of the earliest trace.
    Time(u64),
    BytesPerSecond(f64),
    /// A number that need not be whole, in a unit that another column gives.
    Number(f64),
    /// A share, from 0 to 1.
    Share(f64),
    /// A share that was gained or lost.
    Change(f64),
    /// A mean, such as the trips of a loop for each entry.
    Mean(f64),
    /// A share that people see as a bar, which in text is at most so many columns long.
    Bar(f64, usize),
    Text(String),
    /// A kernel's or a command's name, which is shortened for people.
    Name(Arc<Name>),
    List(Vec<Value>),
    /// An object for programs, under keys that the trace supplies.
    Object(Vec<(Arc<str>, Value)>),
}

impl Value {
    pub(crate) fn id(id: impl Into<i128>) -> Self {
        Self::Id(id.into())
    }

    pub(crate) fn count(count: impl Into<u128>) -> Self {
        Self::Count(count.into())
    }

    pub(crate) fn bytes(bytes: impl Into<u128>) -> Self {
        Self::Bytes(bytes.into())
    }

    pub(crate) fn duration(ns: impl Into<u128>) -> Self {
        Self::Duration(ns.into())
    }

    pub(crate) fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub(crate) fn name(name: &Arc<Name>) -> Self {
        Self::Name(Arc::clone(name))
    }

    pub(crate) fn mean(total: u128, number: u128) -> Self {
        (number > 0)
            .then(|| Self::Mean(total as f64 / number as f64))
            .into()
    }

    pub(crate) fn bar(part: u128, whole: u128, columns: usize) -> Self {
        Self::Bar(part as f64 / whole.max(part).max(1) as f64, columns)
    }

    pub(crate) fn share(part: u128, whole: u128) -> Self {
        (whole > 0)
            .then(|| Self::Share(part as f64 / whole as f64))
            .into()
    }
}

impl From<Option<Value>> for Value {
    fn from(value: Option<Value>) -> Self {
        value.unwrap_or(Self::Null)
    }
}

/// Programs get the columns that have a key, and people those that have a heading.
#[derive(Clone, Copy)]
pub(crate) struct Column {
    pub key: Option<&'static str>,
    pub heading: Option<&'static str>,
    /// What the HTML page draws from a column that no other format has.
    pub figure: Option<&'static str>,
}

/// Rows are made as they are printed, so a table can be larger than memory.
pub(crate) struct Table<'a> {
    pub key: &'static str,
    pub columns: Vec<Column>,
    pub groups: Vec<Group<'a, Vec<Value>>>,
}

/// Rows that people see under one title. Programs get the rows of all groups as one list.
pub(crate) struct Group<'a, Row> {
    pub title: String,
    pub rows: Box<dyn Iterator<Item = Row> + 'a>,
    /// How many more rows there were.
    pub omitted: usize,
}

impl<'a, Row: 'a> Group<'a, Row> {
    pub(crate) fn new(title: impl Into<String>, rows: impl IntoIterator<Item = Row> + 'a) -> Self {
        Self {
            title: title.into(),
            rows: Box::new(rows.into_iter()),
            omitted: 0,
        }
    }

    /// Makes a group of the first `top` rows.
    pub(crate) fn top(title: impl Into<String>, mut rows: Vec<Row>, top: usize) -> Self {
        let omitted = rows.len().saturating_sub(top);
        rows.truncate(top);
        Self {
            omitted,
            ..Self::new(title, rows)
        }
    }
}

type Cell<'a, Row> = Box<dyn Fn(&Row) -> Value + 'a>;

/// Builds a table from rows of any type, declaring each column together with its cell.
pub(crate) struct Layout<'a, Row> {
    key: &'static str,
    columns: Vec<Column>,
    cells: Vec<Cell<'a, Row>>,
}

impl<'a, Row: 'a> Layout<'a, Row> {
    pub(crate) fn new(key: &'static str) -> Self {
        Self {
            key,
            columns: Vec::new(),
            cells: Vec::new(),
        }
    }

    /// Adds a column for everyone.
    pub(crate) fn column<V: Into<Value>>(
        self,
        key: &'static str,
        heading: &'static str,
        cell: impl Fn(&Row) -> V + 'a,
    ) -> Self {
        self.add(Some(key), Some(heading), cell)
    }

    /// Adds a column for programs only.
    pub(crate) fn data<V: Into<Value>>(
        self,
        key: &'static str,
        cell: impl Fn(&Row) -> V + 'a,
    ) -> Self {
        self.add(Some(key), None, cell)
    }

    /// Adds a column for people only.
    pub(crate) fn display<V: Into<Value>>(
        self,
        heading: &'static str,
        cell: impl Fn(&Row) -> V + 'a,
    ) -> Self {
        self.add(None, Some(heading), cell)
    }

    /// Adds a column for the HTML page only, whose script knows it by `figure`.
    pub(crate) fn figure<V: Into<Value>>(
        self,
        figure: &'static str,
        cell: impl Fn(&Row) -> V + 'a,
    ) -> Self {
        let mut layout = self.add(None, None, cell);
        if let Some(column) = layout.columns.last_mut() {
            column.figure = Some(figure);
        }
        layout
    }

    /// Adds the columns that go with a kernel's name: its id, and its symbol if that was demangled.
    pub(crate) fn identity(self, name: impl Fn(&Row) -> &Name + Copy + 'a) -> Self {
        self.data("kernel_id", move |row| name(row).hex_id().map(Value::Text))
            .data("symbol", move |row| name(row).mangled().map(Value::text))
    }

    /// Hides the last column from people, unless `shown`.
    pub(crate) fn shown_if(mut self, shown: bool) -> Self {
        if let Some(column) = self.columns.last_mut() {
            column.heading = column.heading.filter(|_| shown);
        }
        self
    }

    fn add<V: Into<Value>>(
        mut self,
        key: Option<&'static str>,
        heading: Option<&'static str>,
        cell: impl Fn(&Row) -> V + 'a,
    ) -> Self {
        self.columns.push(Column {
            key,
            heading,
            figure: None,
        });
        self.cells.push(Box::new(move |row| cell(row).into()));
        self
    }

    /// Returns the table as one value, to nest in a row of another.
    pub(crate) fn list(self, rows: impl IntoIterator<Item = Row>) -> Value {
        let keyed = self.columns.iter().zip(&self.cells);
        let keyed = keyed.filter_map(|(column, cell)| Some((column.key?.into(), cell)));
        let cells: Vec<(Arc<str>, _)> = keyed.collect();
        let object = |row| {
            let fields = cells
                .iter()
                .map(|(key, cell)| (Arc::clone(key), cell(&row)));
            Value::Object(fields.collect())
        };
        Value::List(rows.into_iter().map(object).collect())
    }

    pub(crate) fn rows(self, title: &str, rows: impl IntoIterator<Item = Row> + 'a) -> Part<'a> {
        self.groups([Group::new(title, rows)])
    }

    pub(crate) fn groups(self, groups: impl IntoIterator<Item = Group<'a, Row>>) -> Part<'a> {
        let cells = Rc::new(self.cells);
        let groups = groups.into_iter().map(|group| {
            let cells = Rc::clone(&cells);
            let values = move |row| cells.iter().map(|cell| cell(&row)).collect();
            Group {
                omitted: group.omitted,
                ..Group::new(group.title, group.rows.map(values))
            }
        });
        Part::Table(Table {
            key: self.key,
            columns: self.columns,
            groups: groups.collect(),
        })
    }
}
