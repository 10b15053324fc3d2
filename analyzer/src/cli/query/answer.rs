//! Reads a query, runs it, and prints its answer.

use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gprec_frames::FileFormat;

use super::{Query, Target, memory};
use crate::out::sql::Dataset;
use crate::views::answer::document;

pub(super) fn give(options: &Query) -> Result<()> {
    ensure!(
        options.to.is_none() || options.output.is_file() || !io::stdout().is_terminal(),
        "--to writes a binary file; give it a name with -o"
    );
    let sql = text(&options.sql)?;
    let (inputs, selection) = options.selection.open(&options.paths)?;
    let data = Dataset::new(&inputs, &selection, Some(&sql))?;
    memory::guard();
    // Should polars panic, the query's error says so in one line.
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(|_| {}));
    let query = gprec_frames::Query::new(&sql, data.schemas())?;
    let output = options.output.open(&inputs)?;
    let answer = query.run(&data);
    std::panic::set_hook(hook);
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
