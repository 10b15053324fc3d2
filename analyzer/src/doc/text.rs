//! Aligned tables for a terminal of 100 columns.

use std::io::{self, Write};

use gprec_analysis::base::printable;
use unicode_width::UnicodeWidthStr;

use super::cells::Grid;
use super::{Document, Part};

const COLUMNS: usize = 100;
const GAP: &str = "  ";
const NARROW_GAP: &str = " ";

pub(super) fn write(document: Document, out: &mut dyn Write) -> io::Result<()> {
    let mut separator = "";
    for part in document {
        match part {
            Part::Prose(sentences) if !sentences.is_empty() => {
                write!(out, "{}", std::mem::replace(&mut separator, "\n"))?;
                for sentence in sentences {
                    write_wrapped(&printable(&sentence), out)?;
                }
            }
            Part::Table(table) => {
                for group in table.groups {
                    if let Some(grid) = Grid::new(&table.columns, group, COLUMNS - GAP.len()) {
                        write!(out, "{}", std::mem::replace(&mut separator, "\n"))?;
                        write_grid(grid, out)?;
                    }
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn write_wrapped(sentence: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut words = sentence.split(' ');
    let mut line = words.next().unwrap_or_default().to_owned();
    for word in words {
        if line.width() + 1 + word.width() > COLUMNS {
            writeln!(out, "{line}")?;
            line = "   ".into();
        }
        line.extend([" ", word]);
    }
    writeln!(out, "{line}")
}

fn write_grid(grid: Grid, out: &mut dyn Write) -> io::Result<()> {
    let header: Vec<String> = grid
        .headings
        .iter()
        .map(|heading| heading.text.into())
        .collect();
    let widest = |at: usize, limit: usize| {
        let widths = grid.sample.iter().map(|row| row[at].width());
        let fitting = widths.filter(|&width| width <= limit);
        fitting.fold(header[at].width(), usize::max)
    };
    let indent = if grid.title.is_empty() { "" } else { GAP };
    let mut widths: Vec<usize> = (0..header.len()).map(|at| widest(at, COLUMNS)).collect();
    // A leading name gets the room that the figures leave. They close up if every name then fits;
    // otherwise a name that needs more room gets a line of its own.
    let leads_with_name = !grid.headings[0].is_numeric;
    let mut gap = GAP;
    if leads_with_name {
        let room = |gap: &str| {
            let figures: usize = widths[1..].iter().map(|width| gap.len() + width).sum();
            COLUMNS.saturating_sub(indent.len() + figures)
        };
        if (room(GAP) + 1..=room(NARROW_GAP)).contains(&widths[0]) {
            gap = NARROW_GAP;
        }
        widths[0] = widest(0, room(gap));
    }

    if !grid.title.is_empty() {
        write_wrapped(&grid.title, out)?;
    }
    let mut line = String::new();
    for mut row in [header].into_iter().chain(grid.sample).chain(grid.rest) {
        if leads_with_name && row[0].width() > widths[0] {
            writeln!(out, "{indent}{}", std::mem::take(&mut row[0]))?;
        }
        line.clear();
        for ((cell, heading), width) in row.iter().zip(&grid.headings).zip(&mut widths) {
            let cell_width = cell.width();
            *width = cell_width.max(*width);
            let padding = std::iter::repeat_n(" ", *width - cell_width);
            if heading.is_numeric {
                line.extend(padding.chain([cell, gap]));
            } else {
                line.extend([cell, gap].into_iter().chain(padding));
            }
        }
        writeln!(out, "{indent}{}", line.trim_end())?;
    }
    match grid.footer {
        Some(footer) => writeln!(out, "{indent}{footer}"),
        None => Ok(()),
    }
}
