//! DWARF line programs, turned into a sorted table for each section of code.
//!
//! The programs are read end to end, since a cubin built with `-lineinfo` has no `.debug_info`.

use std::path::PathBuf;
use std::sync::Arc;

use gimli::{DebugLineOffset, Dwarf, EndianSlice, LineProgramHeader, LittleEndian, Section};
use rustc_hash::FxHashMap;

use super::Code;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// This limit is longer than any path that Linux opens.
const MAX_PATH_BYTES: usize = 4096;

/// A row of a line table, which applies from its offset up to the next row's.
pub(super) struct Row {
    offset: u64,
    ends_sequence: bool,
    place: Option<(Arc<str>, u32)>,
}

#[derive(Default)]
pub struct LineTable<'a> {
    rows: &'a [Row],
    start: u64,
}

impl<'a> LineTable<'a> {
    pub(super) fn new(rows: &'a [Row], start: u64) -> Self {
        Self { rows, start }
    }

    /// Returns the file and line of the code at `offset`. For inlined code, they are the callee's.
    pub fn at(&self, offset: u64) -> Option<(&'a str, u32)> {
        let offset = self.start.checked_add(offset)?;
        let after = self.rows.partition_point(|row| row.offset <= offset);
        let (file, line) = self.rows[..after].last()?.place.as_ref()?;
        Some((file, *line))
    }
}

/// Gives each sequence to the section in which it starts. `bases` are the sections' addresses.
pub(super) fn distribute(
    dwarf: &Dwarf<Slice>,
    mut bases: Vec<(u64, usize)>,
    sections: &mut [Code],
) -> gimli::Result<()> {
    bases.sort_unstable();
    let (table, folders) = (dwarf.debug_line.reader(), folders(dwarf));
    let mut offset = 0;
    // A section can end in padding.
    while table.iter().skip(offset).any(|&byte| byte != 0) {
        let folder = folders.get(&offset).copied();
        let program = dwarf
            .debug_line
            .program(DebugLineOffset(offset), 8, None, None)?;
        let header = program.header();
        offset += header.unit_length() + usize::from(header.format().initial_length_size());
        let (mut files, mut sequence) = (FxHashMap::default(), None);
        let mut rows = program.rows();
        while let Some((header, row)) = rows.next_row()? {
            let home = *sequence.get_or_insert_with(|| {
                let after = bases.partition_point(|base| base.0 <= row.address());
                bases[..after].last().copied()
            });
            let ends_sequence = row.end_sequence();
            if ends_sequence {
                sequence = None;
            }
            let Some((base, section)) = home else {
                continue;
            };
            let file = files.entry(row.file_index());
            let file = file.or_insert_with(|| path(dwarf, header, row.file_index(), folder));
            let line = row.line().and_then(|line| line.get().try_into().ok());
            sections[section].lines.push(Row {
                offset: row.address().wrapping_sub(base),
                ends_sequence,
                place: file.clone().zip(line).filter(|_| !ends_sequence),
            });
        }
    }
    for code in sections {
        // One function can start where another, listed later, ends.
        code.lines
            .sort_by_key(|row| (row.offset, !row.ends_sequence));
    }
    Ok(())
}

/// Returns the folder in which each line program's source was compiled, where `.debug_info` tells.
fn folders<'a>(dwarf: &Dwarf<Slice<'a>>) -> FxHashMap<usize, Slice<'a>> {
    let mut units = dwarf.units();
    let headers = std::iter::from_fn(|| units.next().ok()?);
    let folder = |header| {
        let unit = dwarf.unit(header).ok()?;
        Some((unit.line_program?.header().offset().0, unit.comp_dir?))
    };
    headers.filter_map(folder).collect()
}

fn path<'a>(
    dwarf: &Dwarf<Slice<'a>>,
    header: &LineProgramHeader<Slice<'a>>,
    file: u64,
    compiled_in: Option<Slice<'a>>,
) -> Option<Arc<str>> {
    let text = |value| match value {
        gimli::AttributeValue::DebugLineStrRef(offset) => dwarf.line_string(offset).ok(),
        other => other.string_value(&dwarf.debug_str),
    };
    let file = header.file(file)?;
    // Folder 0 is that of the compilation itself.
    let folder = file.directory(header).and_then(text);
    let folder = folder.filter(|_| file.directory_index() != 0 || compiled_in.is_none());
    let mut path = PathBuf::new();
    for part in [compiled_in, folder, Some(text(file.path_name())?)]
        .iter()
        .flatten()
    {
        path.push(
            &*part
                .range_to(..part.len().min(MAX_PATH_BYTES))
                .to_string_lossy(),
        );
    }
    Some(path.to_string_lossy().into())
}
