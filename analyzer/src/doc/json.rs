//! One JSON object, streamed, with a line for each row of a table.

use std::io::{self, Write};

use gprec_analysis::base::is_unprintable;
use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

use super::{Document, Part, Table, Value};

/// The schema's number changes only if a key is removed or changes its meaning.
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
    let mut rows = table
        .groups
        .into_iter()
        .flat_map(|group| group.rows)
        .peekable();
    if rows.peek().is_none() {
        return write!(out, "[]");
    }
    // A query chooses its own keys.
    let mut keys = Vec::new();
    for (at, column) in table.columns.iter().enumerate() {
        if let Some(key) = column.key {
            let mut text = Vec::from(if keys.is_empty() { "{" } else { ", " });
            write_value(key, &mut text)?;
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

pub(super) fn write_value(
    value: &(impl Serialize + ?Sized),
    out: &mut dyn Write,
) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, OneLine))?)
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Bool(truth) => out.serialize_bool(*truth),
            Self::Id(id) => out.serialize_i128(*id),
            Self::Count(number) | Self::Bytes(number) | Self::Duration(number) => {
                out.serialize_u128(*number)
            }
            Self::Time(ns) => out.serialize_u64(*ns),
            Self::BytesPerSecond(number)
            | Self::Share(number)
            | Self::Change(number)
            | Self::Mean(number)
            | Self::Number(number)
            | Self::Bar(number, _) => out.serialize_f64(*number),
            Self::Text(text) => out.serialize_str(text),
            Self::Name(name) => out.serialize_str(name.text()),
            Self::Object(fields) => {
                out.collect_map(fields.iter().map(|(key, value)| (&**key, value)))
            }
            Self::List(items) => out.collect_seq(items),
        }
    }
}

/// Writes a value on one line, with a space after each comma and colon.
struct OneLine;

impl Formatter for OneLine {
    fn begin_array_value<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        is_first: bool,
    ) -> io::Result<()> {
        out.write_all(if is_first { b"" } else { b", " })
    }

    fn begin_object_key<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        is_first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(out, is_first)
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }

    /// JSON requires escapes for only some of the characters that a terminal acts on.
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        mut text: &str,
    ) -> io::Result<()> {
        while let Some((at, character)) = text
            .char_indices()
            .find(|&(_, character)| is_unprintable(character))
        {
            write!(out, "{}\\u{:04x}", &text[..at], character as u32)?;
            text = &text[at + character.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}
