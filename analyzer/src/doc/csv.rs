//! One rectangle of CSV that is safe to open in a spreadsheet. Several tables share it: it has
//! the columns of them all, and first one that names each row's table.

use std::io::{self, Write};

use gprec_analysis::base::printable;

use super::{Document, Part, Table, Value, json};

pub(super) fn write(document: Document, out: &mut dyn Write) -> io::Result<()> {
    let tables = document.into_iter().filter_map(|part| match part {
        Part::Table(table) => Some(table),
        _ => None,
    });
    write_tables(tables.collect(), out).map_err(|error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    })
}

fn write_tables(tables: Vec<Table>, out: &mut dyn Write) -> csv::Result<()> {
    let mut keys = Vec::new();
    for key in tables
        .iter()
        .flat_map(|table| &table.columns)
        .filter_map(|column| column.key)
    {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    let is_shared = tables.len() > 1;
    let mut writer = csv::Writer::from_writer(out);
    let mut field = Vec::new();
    // A query names its own columns.
    for key in is_shared.then_some(&"table").into_iter().chain(&keys) {
        field.clear();
        push_inert(key, &mut field);
        writer.write_field(&field)?;
    }
    writer.write_record(None::<&[u8]>)?;
    for table in tables {
        let place = |key| {
            table
                .columns
                .iter()
                .position(|column| column.key == Some(key))
        };
        let places: Vec<Option<usize>> = keys.iter().copied().map(place).collect();
        for row in table.groups.into_iter().flat_map(|group| group.rows) {
            if is_shared {
                writer.write_field(table.key)?;
            }
            for place in &places {
                field.clear();
                match place.map_or(&Value::Null, |at| &row[at]) {
                    Value::Null => {}
                    Value::Text(text) => push_inert(text, &mut field),
                    Value::Name(name) => push_inert(name.text(), &mut field),
                    other => json::write_value(other, &mut field)?,
                }
                writer.write_field(&field)?;
            }
            writer.write_record(None::<&[u8]>)?;
        }
    }
    Ok(writer.flush()?)
}

/// Appends text so that it is neither a formula to a spreadsheet nor a command to a terminal.
pub(crate) fn push_inert(text: &str, field: &mut Vec<u8>) {
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        field.push(b'\'');
    }
    for (index, line) in text.split('\n').enumerate() {
        field.extend((index > 0).then_some(b'\n'));
        field.extend(printable(line).bytes());
    }
}
