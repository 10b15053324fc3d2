//! The answer to a query, as a table.

use gprec_analysis::base::printable;
use gprec_frames::{Answer, Cell};

use crate::doc::{Column, Document, Format, Group, Part, Table, Value};

pub(crate) fn document(answer: &Answer, format: Format) -> Document<'_> {
    let (names, has_values): (Vec<_>, Vec<_>) = answer.columns().into_iter().unzip();
    if answer.row_count() == 0 && format.is_for_people() {
        let sentence = format!("No rows. The columns are {}.", names.join(", "));
        return vec![Part::Prose(vec![sentence])];
    }
    // A process prints one answer, so its few names may live as long as those of other tables.
    let column = |name: &str| Column {
        key: Some(name.to_owned().leak()),
        heading: Some(printable(name).leak()),
        figure: None,
    };
    let rows = answer.rows().map(move |row| {
        let cells = row.into_iter().zip(&has_values);
        let values = cells.map(|(cell, has_values)| match has_values {
            // People would not be shown a column of nulls at all.
            false if format.is_for_people() => Value::text("-"),
            _ => value(cell),
        });
        values.collect()
    });
    vec![Part::Table(Table {
        key: "rows",
        columns: names.into_iter().map(column).collect(),
        groups: vec![Group::new("", rows)],
    })]
}

fn value(cell: Cell) -> Value {
    match cell {
        Cell::Null => Value::Null,
        Cell::Bool(truth) => Value::Bool(truth),
        Cell::Int(number) => Value::id(number),
        Cell::Address(address) => Value::id(address),
        Cell::Float(number) => Value::Number(number),
        Cell::Text(text) => Value::Text(text),
        Cell::List(items) => Value::List(items.into_iter().map(value).collect()),
    }
}
