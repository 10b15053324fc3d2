//! One JSON object, streamed, with a line for each row of a table.

use std::io::{self, Write};

use crate::names::is_unprintable;
use crate::table::{Document, Part, Table, Value};

/// Changes only if a key is removed or changes its meaning.
const SCHEMA: u8 = 1;

pub(super) fn write(mut document: Document, out: &mut dyn Write) -> io::Result<()> {
    document.insert(0, Part::Field("schema", Value::id(SCHEMA)));
    write_object(document, "", out)?;
    writeln!(out)
}

fn write_object(parts: Document, outer: &str, out: &mut dyn Write) -> io::Result<()> {
    let indent = format!("{outer}  ");
    let mut separator = "";
    let mut write_key = |key, out: &mut dyn Write| {
        let separator = std::mem::replace(&mut separator, ",");
        write!(out, "{separator}\n{indent}\"{key}\": ")
    };
    write!(out, "{{")?;
    for part in parts {
        match part {
            Part::Prose(_) => {}
            Part::Field(key, value) => {
                write_key(key, out)?;
                write_value(&value, out)?;
            }
            Part::Object(key, parts) => {
                write_key(key, out)?;
                write_object(parts, &indent, out)?;
            }
            Part::Table(table) => {
                write_key(table.key, out)?;
                write_table(table, &indent, out)?;
            }
        }
    }
    write!(out, "\n{outer}}}")
}

fn write_table(table: Table, indent: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut rows = table.groups.into_iter().flat_map(|it| it.rows).peekable();
    if rows.peek().is_none() {
        return write!(out, "[]");
    }
    // A query chooses its own keys.
    let mut keys = Vec::new();
    for (at, column) in table.columns.iter().enumerate() {
        if let Some(key) = column.key {
            let mut text = Vec::from(if keys.is_empty() { "{" } else { ", " });
            write_string(key, &mut text)?;
            text.extend(b": ");
            keys.push((at, text));
        }
    }
    for (index, row) in rows.enumerate() {
        write!(out, "{}\n{indent}  ", if index == 0 { "[" } else { "," })?;
        for (at, key) in &keys {
            out.write_all(key)?;
            write_value(&row[*at], out)?;
        }
        write!(out, "}}")?;
    }
    write!(out, "\n{indent}]")
}

pub(crate) fn write_value(value: &Value, out: &mut dyn Write) -> io::Result<()> {
    match value {
        Value::Null => write!(out, "null"),
        Value::Bool(truth) => write!(out, "{truth}"),
        Value::Id(id) => write!(out, "{id}"),
        Value::Count(number) | Value::Bytes(number) | Value::Duration(number) => {
            write!(out, "{number}")
        }
        Value::Time(ns) => write!(out, "{ns}"),
        Value::BytesPerSecond(number)
        | Value::Share(number)
        | Value::Change(number)
        | Value::Mean(number)
        | Value::Number(number) => Ok(serde_json::to_writer(out, number)?),
        Value::Bar(share, _) => Ok(serde_json::to_writer(out, share)?),
        Value::Text(text) => write_string(text, out),
        Value::Name(name) => write_string(name.text(), out),
        Value::Object(fields) => {
            write!(out, "{{")?;
            for (index, (key, value)) in fields.iter().enumerate() {
                write!(out, "{}", if index == 0 { "" } else { ", " })?;
                write_string(key, out)?;
                write!(out, ": ")?;
                write_value(value, out)?;
            }
            write!(out, "}}")
        }
        Value::List(items) => {
            write!(out, "[")?;
            for (index, item) in items.iter().enumerate() {
                write!(out, "{}", if index == 0 { "" } else { ", " })?;
                write_value(item, out)?;
            }
            write!(out, "]")
        }
    }
}

/// JSON requires escapes for only some of the characters that a terminal acts on.
fn write_string(text: &str, out: &mut dyn Write) -> io::Result<()> {
    let quoted = serde_json::to_string(text)?;
    let mut written = 0;
    for (at, character) in quoted.char_indices().filter(|it| is_unprintable(it.1)) {
        write!(out, "{}\\u{:04x}", &quoted[written..at], character as u32)?;
        written = at + character.len_utf8();
    }
    write!(out, "{}", &quoted[written..])
}
