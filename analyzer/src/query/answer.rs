//! Reads a query, runs it, and prints its answer.

use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gprec_frames::{Answer, Cell, FileFormat};

use super::{Query, Target};
use crate::data::{self, Dataset};
use crate::input::Inputs;
use crate::names::printable;
use crate::render::Format;
use crate::table::{Column, Document, Group, Part, Table, Value};

pub(super) fn give(options: &Query) -> Result<()> {
    ensure!(
        options.to.is_none() || options.output.is_file() || !io::stdout().is_terminal(),
        "--to writes a binary file; give it a name with -o"
    );
    let query = gprec_frames::Query::new(&text(&options.sql)?, data::schemas())?;
    let inputs = Inputs::find(&options.paths)?;
    let data = Dataset::new(&inputs, &options.selection)?;
    let output = options.output.open(&inputs)?;
    let answer = query.run(&data);
    data.finish();
    let (answer, format) = (answer?, options.output.format);
    match options.to {
        Some(Target::Parquet) => output.write(|out| answer.write(FileFormat::Parquet, out)),
        Some(Target::Arrow) => output.write(|out| answer.write(FileFormat::Arrow, out)),
        None => output.print(document(&answer, format), format),
    }
}

fn text(argument: &str) -> Result<String> {
    if argument != "-" {
        ensure!(
            !Path::new(argument).exists(),
            "{argument} is a file, where the SQL should be: give the SQL last, or - and `< FILE`"
        );
        return Ok(argument.into());
    }
    let limit = gprec_frames::Query::MAX_BYTES as u64 + 1;
    let sql = io::read_to_string(io::stdin().take(limit));
    let sql = sql.context("the query on standard input cannot be read; save it as UTF-8")?;
    Ok(sql.trim_start_matches('\u{feff}').into())
}

fn document(answer: &Answer, format: Format) -> Document<'_> {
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
