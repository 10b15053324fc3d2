//! A frame's function, file and line, from its code object.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::layout::{Layout, Linkage};
use crate::{Frame, Memory};

/// Offsets in a build with the GIL: `ob_type`, `ob_size` or a string's `length`, a type's
/// `tp_name`, a string's `state`, and the data of `bytes`.
const TYPE: usize = 8;
const LENGTH: usize = 16;
const TYPE_NAME: usize = 24;
const STRING_STATE: usize = 32;
const BYTES_DATA: usize = 32;
/// `_PyCodeArray`: `entries`.
const COPIES: usize = 8;

/// A longer name is cut, and a frame with a longer line table is not read.
const MAX_CHARACTERS: usize = 4096;
const MAX_TABLE_BYTES: usize = 64 << 20;

/// Where in its code a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub line: Option<u32>,
    /// How much of the line table decides the line. See [`Layout::fingerprint`].
    pub table_bytes: usize,
    is_in_prologue: bool,
}

impl Place {
    /// Python's own tracebacks leave out a frame that has not finished setting itself up. From
    /// 3.13 that also hides the frame which checks what `__init__` returned.
    #[inline]
    pub fn hides(&self, frame: &Frame) -> bool {
        self.is_in_prologue && !frame.is_generator
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names {
    pub function: String,
    pub file: String,
}

impl Layout {
    /// From 3.12, returns a number that no other code object of the same interpreter has.
    #[inline(always)]
    pub fn code_version(&self, memory: &mut impl Memory, frame: &Frame) -> Option<i32> {
        let version = memory.int(frame.code, self.code_version? + self.header)?;
        (version != 0).then_some(version)
    }

    /// Also checks that the frame has a code object, and a position within it.
    pub fn place(&self, memory: &mut impl Memory, frame: &Frame) -> Option<Place> {
        let code = frame.code.wrapping_add(self.header);
        let code_type = memory.word(code, TYPE)?;
        let type_name = memory.word(code_type, TYPE_NAME + self.header)?;
        if memory.array(type_name, 0)? != *b"code\0" {
            return None;
        }
        let (offset, is_in_prologue) = self.offset(memory, frame)?;
        let first_line = memory.int(code, self.first_line)?;
        let table = self.line_table(memory, code, MAX_TABLE_BYTES)?;
        let (line, table_bytes) = self.line_format.find(table, first_line, offset);
        Some(Place {
            line,
            table_bytes,
            is_in_prologue,
        })
    }

    pub fn names(&self, memory: &mut impl Memory, frame: &Frame) -> Option<Names> {
        let mut text = |field| {
            let (width, bytes) =
                self.string(memory, frame.code.wrapping_add(self.header), field)?;
            let decode = |unit: &[u8]| {
                let number = (unit.iter().rev()).fold(0, |high, &low| high << 8 | u32::from(low));
                char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
            };
            Some(bytes.chunks(width).map(decode).collect())
        };
        Some(Names {
            function: text(self.name)?,
            file: text(self.file)?,
        })
    }

    /// Hashes all that a frame's names and place are made from. Python reuses the addresses of
    /// freed code at once, so this is how a cache can tell that it is still the same code.
    #[inline]
    pub fn fingerprint(
        &self,
        memory: &mut impl Memory,
        frame: &Frame,
        table_bytes: usize,
    ) -> Option<u64> {
        let code = frame.code.wrapping_add(self.header);
        let (offset, is_in_prologue) = self.offset(memory, frame)?;
        let first_line = memory.int(code, self.first_line)?;
        let mut hash = (first_line as u64) << 32 | offset as u64 | u64::from(is_in_prologue);
        for field in [self.name, self.file] {
            hash = xxh3_64_with_seed(self.string(memory, code, field)?.1, hash);
        }
        let table = self.line_table(memory, code, table_bytes)?;
        Some(xxh3_64_with_seed(table, hash))
    }

    /// Returns the frame's offset in its bytecode, and whether that lies in the prologue.
    #[inline]
    fn offset(&self, memory: &mut impl Memory, frame: &Frame) -> Option<(usize, bool)> {
        let code = frame.code.wrapping_add(self.header);
        let start = match (self.linkage, self.copies) {
            (Linkage::Objects, _) => return Some((frame.position, false)),
            (Linkage::ObjectsWithCFrames, _) => return Some((frame.position * 2, false)),
            (_, None) => code.wrapping_add(self.bytecode),
            (_, Some((index, copies))) => {
                let index = usize::try_from(memory.int(frame.address, index)?).ok()?;
                let copies = memory.word(code, copies)?;
                memory.word(copies, COPIES + index * size_of::<usize>())?
            }
        };
        // Before 3.13, a frame that has run nothing points just before its first instruction.
        let offset = frame.position.wrapping_sub(start).cast_signed();
        let instructions = memory.word(code, LENGTH)?.cast_signed();
        let prologue = memory.int(code, self.first_traceable)? as isize;
        (offset >= -2 && offset / 2 < instructions)
            .then_some((offset.max(0).cast_unsigned(), offset / 2 < prologue))
    }

    #[inline]
    fn line_table<'a>(
        &self,
        memory: &'a mut impl Memory,
        code: usize,
        max_bytes: usize,
    ) -> Option<&'a [u8]> {
        let table = (memory.word(code, self.line_table)?).wrapping_add(self.header);
        let length = (memory.word(table, LENGTH)).filter(|&length| length <= MAX_TABLE_BYTES)?;
        memory.bytes(table.wrapping_add(BYTES_DATA), length.min(max_bytes))
    }

    /// Returns the width of the characters of a code object's string, and their bytes. An instance
    /// of a subclass of `str` keeps its text elsewhere, and reads as empty.
    #[inline]
    fn string<'a>(
        &self,
        memory: &'a mut impl Memory,
        code: usize,
        field: usize,
    ) -> Option<(usize, &'a [u8])> {
        let string = memory.word(code, field)?.wrapping_add(self.header);
        let state = memory.int(string, STRING_STATE)? >> self.kind_bit;
        let (width, is_compact, is_ascii) = ((state & 7) as usize, state & 8 != 0, state & 16 != 0);
        let length = memory.word(string, LENGTH)?.min(MAX_CHARACTERS);
        let text = match (width, is_compact, is_ascii) {
            (1 | 2 | 4, false, _) => return Some((1, &[])),
            (1, true, true) => self.ascii_text,
            (1 | 2 | 4, true, false) => self.other_text,
            _ => return None,
        };
        Some((
            width,
            memory.bytes(string.wrapping_add(text), length * width)?,
        ))
    }
}
