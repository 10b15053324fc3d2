//! The three formats in which a code object maps the offsets of its bytecode to lines.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LineFormat {
    /// 3.9: pairs of a step in the offset and a signed step in the line.
    Steps,
    /// 3.10: pairs of a length and a signed step in the line, where -128 means no line.
    Ranges,
    /// From 3.11: entries of variable length, each of which begins with its top bit set.
    Locations,
}

impl LineFormat {
    /// Returns the line at a byte offset, if the instruction has one, and the number of the
    /// table's bytes on which that answer depends.
    pub(crate) fn find(self, table: &[u8], first_line: i32, offset: usize) -> (Option<u32>, usize) {
        let (mut line, mut end) = (first_line, 0);
        let known = |line: i32| u32::try_from(line).ok().filter(|&line| line != 0);
        let pairs = table.as_chunks().0.iter().zip((2..).step_by(2));
        // Where the table ends too soon, a longer one would give another answer.
        let past_the_end = table.len() + 2;
        match self {
            Self::Steps => {
                for (&[length, step], used) in pairs {
                    end += usize::from(length);
                    if end > offset {
                        return (known(line), used);
                    }
                    line = line.wrapping_add(step.cast_signed().into());
                }
                // The last line has no pair to end it.
                (known(line), past_the_end)
            }
            Self::Ranges => {
                for (&[length, step], used) in pairs {
                    let step = Some(step.cast_signed()).filter(|&step| step != i8::MIN);
                    line = line.wrapping_add(step.unwrap_or(0).into());
                    end += usize::from(length);
                    if end > offset {
                        return (step.and(known(line)), used);
                    }
                }
                (None, past_the_end)
            }
            Self::Locations => {
                let mut used = 0;
                for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
                    used += entry.len();
                    let kind = entry[0] >> 3 & 15;
                    line = line.wrapping_add(match kind {
                        10..=12 => i32::from(kind) - 10,
                        13 | 14 => signed_number(&entry[1..]),
                        _ => 0,
                    });
                    end += (usize::from(entry[0] & 7) + 1) * 2;
                    if end > offset {
                        return (known(line).filter(|_| kind != 15), used);
                    }
                }
                (None, past_the_end)
            }
        }
    }
}

/// Decodes groups of six bits, low first, in which 64 says that another follows. The lowest bit of
/// the result is its sign.
fn signed_number(bytes: &[u8]) -> i32 {
    let mut number = 0_u32;
    for (byte, shift) in bytes.iter().zip((0..32).step_by(6)) {
        number |= u32::from(byte & 63) << shift;
        if byte & 64 == 0 {
            break;
        }
    }
    let magnitude = (number >> 1).cast_signed();
    if number & 1 == 0 {
        magnitude
    } else {
        -magnitude
    }
}
