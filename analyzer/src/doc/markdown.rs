//! Markdown with GitHub's tables.

use std::io::{self, Write};

use gprec_analysis::base::printable;

use super::cells::Grid;
use super::{Document, Part};

const CELL_COLUMNS: usize = 160;

pub(super) fn write(document: Document, out: &mut dyn Write) -> io::Result<()> {
    for part in document {
        match part {
            Part::Prose(sentences) => {
                for sentence in sentences {
                    writeln!(out, "{}\n", escape(&printable(&sentence)))?;
                }
            }
            Part::Table(table) => {
                for group in table.groups {
                    if let Some(grid) = Grid::new(&table.columns, group, CELL_COLUMNS) {
                        write_grid(grid, out)?;
                    }
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn write_grid(grid: Grid, out: &mut dyn Write) -> io::Result<()> {
    if !grid.title.is_empty() {
        writeln!(out, "### {}\n", escape(&grid.title))?;
    }
    let header = grid.headings.iter().map(|heading| heading.text.to_owned());
    let rule =
        (grid.headings.iter()).map(|heading| if heading.is_numeric { "--:" } else { ":--" }.into());
    for row in [header.collect(), rule.collect()]
        .into_iter()
        .chain(grid.sample)
        .chain(grid.rest)
    {
        let cells: Vec<String> = row.iter().map(|cell| escape(cell)).collect();
        writeln!(out, "| {} |", cells.join(" | "))?;
    }
    match grid.footer {
        Some(footer) => writeln!(out, "\n{footer}\n"),
        None => writeln!(out),
    }
}

/// Keeps a name from being read as markup, HTML or mathematics.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let characters: Vec<char> = text.chars().collect();
    let in_word = |at: usize| {
        characters
            .get(at)
            .is_some_and(|character| character.is_alphanumeric())
    };
    for (at, &character) in characters.iter().enumerate() {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '_' if in_word(at.wrapping_sub(1)) && in_word(at + 1) => escaped.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' => {
                escaped.extend(['\\', character]);
            }
            _ => escaped.push(character),
        }
    }
    escaped
}
