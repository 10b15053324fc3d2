//! instcount's text, in its three dialects.
//!
//! ```text
//! === NAME (runs 4 times) ===                      2020: means over the runs
//! [   32768] 0x00A0: add ...
//! === NAME(runs 4 times) ===                       2024: totals, maybe with active lanes
//! [    2048|   32768] 0x0000a0 : add ...
//! === NAME (runs 4 times, collected 2 times)       later: also tiles and basic blocks
//! --- Tile #0 of 2 collected
//! ///  Basic block #0
//! [    2048|   32768] 0x0000a0 : add ...
//! ```
//!
//! Launchers and logs put a rank or a time before each line, so no pattern is tied to its start.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use gprec_format::blockmap::Instruction;

use super::{Kernel, Run, Tally, assembly, shortened};

struct Row<'a> {
    offset: u32,
    executions: u64,
    lanes: Option<u64>,
    averaged: bool,
    block: Option<u32>,
    text: &'a str,
}

/// The lines under one kernel's header.
struct Listing<'a> {
    name: &'a str,
    launches: u64,
    tiles: BTreeMap<u32, Vec<Row<'a>>>,
    stated_tiles: u32,
    /// The current tile, or `None` if it has been listed before. instcount prints each several
    /// times.
    tile: Option<u32>,
    block: Option<u32>,
}

pub(super) fn has_header(content: &str) -> bool {
    content.lines().any(|line| split_header(line).is_some())
}

/// `cut` hears of listings whose end is missing.
pub(super) fn parse(content: &str, cut: &mut dyn FnMut(String)) -> Result<Vec<Kernel>> {
    // Text that was copied from a web page has no-break spaces.
    let spaced = content
        .contains('\u{a0}')
        .then(|| content.replace('\u{a0}', " "));
    let lines = spaced.as_deref().unwrap_or(content).split_inclusive('\n');
    let mut listings = Vec::new();
    for (number, line) in (1_u64..).zip(lines) {
        // A carriage return alone ends a line too, as in the program's progress bar.
        let read = |part| read_line(str::trim_end(part), &mut listings);
        if let Err(error) = line.split('\r').try_for_each(read) {
            let hint = if line.ends_with(['\n', '\r']) {
                ""
            } else {
                ", where the file is cut short"
            };
            return Err(error.context(format!("line {number}{hint}")));
        }
    }
    let finish = |listing: Listing| {
        let name = shortened(listing.name);
        if let Some(fault) = listing.missing_end() {
            cut(format!(
                "the listing of {name} {fault}; it may be cut short"
            ));
        }
        listing.finish().with_context(|| format!("kernel {name}"))
    };
    listings.into_iter().map(finish).collect()
}

fn read_line<'a>(line: &'a str, listings: &mut Vec<Listing<'a>>) -> Result<()> {
    if let Some((name, runs)) = split_header(line) {
        listings.push(Listing::new(name, runs)?);
        return Ok(());
    }
    let Some(listing) = listings.last_mut() else {
        return Ok(());
    };
    if let Some(row) = row(line)? {
        listing.add(row)?;
    } else if let Some((_, id)) = line.split_once("Basic block #") {
        listing.block = Some(number(id, "block number")?);
    } else if let Some((_, tile)) = line.split_once("--- Tile #") {
        let mut words = tile.split(' ');
        let tile = number(words.next().unwrap_or_default(), "tile number")?;
        listing.stated_tiles = number(words.nth(1).unwrap_or_default(), "number of tiles")?;
        listing.tile = (!listing.tiles.contains_key(&tile)).then_some(tile);
        listing.block = None;
    }
    Ok(())
}

/// Returns a header's name, which may hold parentheses itself, and what it says of the runs.
fn split_header(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.split_once("=== ")?.1.rsplit_once("(runs ")?;
    Some((name.trim(), rest.split_once(" times)")?.0))
}

fn number<T: std::str::FromStr>(text: &str, what: &str) -> Result<T> {
    text.trim().parse().map_err(|_| {
        let (text, bits) = (shortened(text.trim()), size_of::<T>() * 8);
        anyhow!("`{text}` is no {what}: it must be a whole number from 0 to 2^{bits} - 1")
    })
}

/// Returns `None` for a line that is not meant as an instruction's.
fn row(line: &str) -> Result<Option<Row<'_>>> {
    let parts = line.split_once("] 0x").and_then(|(before, after)| {
        let (offset, text) = after.split_once(':')?;
        let is_offset = (4..=8).contains(&offset.trim_end().len());
        is_offset.then_some((before.rsplit_once('[')?.1, offset, text))
    });
    let Some((counts, offset, text)) = parts else {
        ensure!(
            !is_broken_row(line),
            "`{}` is not a whole instruction, which reads `[COUNT] 0xOFFSET : ASSEMBLY`",
            shortened(line)
        );
        return Ok(None);
    };
    let (executions, lanes) = match counts.split_once('|') {
        Some((executions, lanes)) => (executions, Some(number(lanes, "count of lanes")?)),
        None => (counts, None),
    };
    Ok(Some(Row {
        offset: u32::from_str_radix(offset.trim_end(), 16)
            .map_err(|_| anyhow!("`0x{}` is no hexadecimal offset", offset.trim_end()))?,
        executions: number(executions, "count")?,
        lanes,
        averaged: !offset.ends_with(' '),
        block: None,
        text: text.strip_prefix(' ').unwrap_or(text),
    }))
}

/// Whether a line starts with counts and then breaks off, or goes on to a bad offset. The program's
/// own `[0] done` or `[ 50%]` does neither.
fn is_broken_row(line: &str) -> bool {
    let Some(line) = line.strip_prefix('[') else {
        return false;
    };
    let rest = line.trim_start_matches(|character: char| {
        character.is_ascii_digit() || character == ' ' || character == '|'
    });
    let counts = &line[..line.len() - rest.len()];
    counts.contains([' ', '|'])
        && counts.contains(|character: char| character.is_ascii_digit())
        && ("] 0x".starts_with(rest) || rest.starts_with("] 0x"))
}

impl<'a> Listing<'a> {
    fn new(name: &'a str, runs: &str) -> Result<Self> {
        let collected = runs.rsplit("collected ").next().unwrap_or(runs);
        Ok(Self {
            name,
            launches: number(collected, "number of runs")?,
            tiles: BTreeMap::new(),
            stated_tiles: 1,
            tile: Some(0),
            block: None,
        })
    }

    fn add(&mut self, row: Row<'a>) -> Result<()> {
        let Some(tile) = self.tile else {
            return Ok(());
        };
        let rows = self.tiles.entry(tile).or_default();
        if let Some(last) = rows.last() {
            ensure!(
                last.offset < row.offset,
                "offset {:#x} follows {:#x}; if several processes wrote at once, give each a file \
                 of its own",
                row.offset,
                last.offset
            );
            ensure!(
                (last.lanes.is_some(), last.averaged) == (row.lanes.is_some(), row.averaged),
                "this instruction is not laid out like the one before it"
            );
        }
        let block = self.block;
        rows.push(Row { block, ..row });
        Ok(())
    }

    fn missing_end(&self) -> Option<String> {
        let (found, stated) = (self.tiles.len(), self.stated_tiles as usize);
        let rows = || self.tiles.values().flatten();
        let has_assembly = rows().any(|row| assembly(row.text).is_some());
        if found < stated {
            return (found > 0).then(|| format!("has {found} of its {stated} tiles"));
        }
        (has_assembly && !rows().any(|row| row.text.contains("EOT")))
            .then(|| "has no instruction that ends the thread".into())
    }

    fn finish(self) -> Result<Kernel> {
        let name = self.name.into();
        let Some(first) = self.tiles.values().next().filter(|_| self.launches > 0) else {
            ensure!(
                self.launches == 0,
                "no instruction follows its header; the file may be cut short"
            );
            return Ok(Kernel {
                name,
                ..Kernel::default()
            });
        };
        let averaged = first[0].averaged;
        // Totals add up over files, and means do not. The analyzer divides again.
        let scale = if averaged { self.launches } else { 1 };
        let total = |count: u64| {
            (count.checked_mul(scale)).context("a count times the number of runs is over 2^64 - 1")
        };
        let mut tiles = Vec::new();
        for (tile, rows) in &self.tiles {
            if !(rows.iter().map(|row| row.offset)).eq(first.iter().map(|row| row.offset)) {
                bail!(
                    "tile {tile} lists other instructions than the first; the file may be cut short"
                );
            }
            let tallies = rows.iter().map(|row| {
                Ok(Tally {
                    executions: total(row.executions)?,
                    lanes: total(row.lanes.unwrap_or(0))?,
                })
            });
            tiles.push(tallies.collect::<Result<_>>()?);
        }
        let instructions = first.iter().map(|row| Instruction {
            offset: row.offset,
            block: row.block,
            text: assembly(row.text),
            ..Instruction::default()
        });
        Ok(Kernel {
            name,
            instructions: instructions.collect(),
            files: Vec::new(),
            has_lanes: self.tiles.values().any(|rows| rows[0].lanes.is_some()),
            averaged,
            runs: vec![Run {
                launch: None,
                launches: self.launches,
                tiles,
            }],
        })
    }
}
