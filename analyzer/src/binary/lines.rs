//! DWARF line programs, turned into a sorted table for each section of code.
//!
//! The programs are read end to end, since a cubin built with `-lineinfo` has no `.debug_info`.

use std::sync::Arc;

use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, DebugLineStr, DebugStr, EndianSlice,
    LineProgramHeader, LittleEndian,
};
use rustc_hash::FxHashMap;

use super::Code;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// Longer than any path that Linux opens.
const MAX_PATH_BYTES: usize = 4096;

/// It holds from its offset up to the next row's.
pub(super) struct Row {
    offset: u64,
    ends_sequence: bool,
    place: Option<(Arc<str>, u32)>,
}

#[derive(Default)]
pub(crate) struct LineTable<'a> {
    rows: &'a [Row],
    start: u64,
}

impl<'a> LineTable<'a> {
    pub(super) fn new(rows: &'a [Row], start: u64) -> Self {
        Self { rows, start }
    }

    /// The file and line of the code at `offset`. For inlined code, they are the callee's.
    pub(crate) fn at(&self, offset: u64) -> Option<(&'a str, u32)> {
        let offset = self.start.checked_add(offset)?;
        let after = self.rows.partition_point(|row| row.offset <= offset);
        let (file, line) = self.rows[..after].last()?.place.as_ref()?;
        Some((file, *line))
    }
}

/// Gives each sequence to the section in which it starts. `bases` are the sections' addresses.
pub(super) fn distribute(
    table: &[u8],
    strings: [&[u8]; 2],
    mut bases: Vec<(u64, usize)>,
    sections: &mut [Code],
) -> gimli::Result<()> {
    bases.sort_unstable();
    let mut offset = 0;
    // A section can end in padding.
    while table.iter().skip(offset).any(|&byte| byte != 0) {
        let programs = DebugLine::new(table, LittleEndian);
        let program = programs.program(DebugLineOffset(offset), 8, None, None)?;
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
            let file = file.or_insert_with(|| path(header, row.file_index(), strings));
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
        code.lines.sort_by_key(|it| (it.offset, !it.ends_sequence));
    }
    Ok(())
}

fn path(header: &LineProgramHeader<Slice>, file: u64, strings: [&[u8]; 2]) -> Option<Arc<str>> {
    let text = |value: AttributeValue<Slice>| {
        let text = match value {
            AttributeValue::DebugLineStrRef(offset) => {
                let strings = DebugLineStr::new(strings[1], LittleEndian);
                strings.get_str(offset).ok()?
            }
            other => other.string_value(&DebugStr::new(strings[0], LittleEndian))?,
        };
        (text.len() <= MAX_PATH_BYTES).then(|| text.to_string_lossy().into_owned())
    };
    let file = header.file(file)?;
    let folder = file.directory(header).and_then(text).unwrap_or_default();
    let path = std::path::Path::new(&folder).join(text(file.path_name())?);
    Some(path.to_string_lossy().into())
}
