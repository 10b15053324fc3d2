//! Intervals of time that the program has named, as with NVTX.

use rkyv::{Archive, Serialize};

use super::{Codec, Encoded, access, check_frame_times, check_indices, check_names, cover, own};
use crate::column::{Blocks, Column, signed};
use crate::{Frame, ProcessId};

/// Ranges of one process, in the order in which they ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ranges {
    pub process: ProcessId,
    pub names: Vec<String>,
    pub rows: Vec<Range>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    /// An index into [`Ranges::names`]; the reader has checked it.
    pub name: u32,
    /// The thread that began it.
    pub tid: u32,
    pub scope: Scope,
    /// If not, it ends where its process, or the recording, did.
    pub finished: bool,
    pub start_ns: u64,
    pub duration_ns: u64,
}

/// Whose work a range is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// It was pushed and popped by one thread.
    Thread,
    /// Any thread could end it.
    Process,
    /// A mark, which has no length.
    Instant,
}

impl Range {
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}

/// The columns come first, so that the writer can end a zstd block with each plane.
#[derive(Archive, Serialize)]
struct Stored {
    name: Column,
    tid: Column,
    /// Twice the scope, plus one if it is unfinished.
    state: Column,
    start: Column,
    duration: Column,
    process: ProcessId,
    names: Vec<String>,
}

impl Ranges {
    /// Returns the time range of a well-formed chunk.
    fn validate(&self) -> Result<(u64, u64), String> {
        check_names(&self.names)?;
        check_indices(self.rows.iter().map(|row| row.name), self.names.len())?;
        cover(self.rows.iter().map(|row| (row.start_ns, row.end_ns())))
    }
}

impl Codec for Ranges {
    fn encode(&self) -> Result<Encoded, String> {
        let times = self.validate()?;
        let rows = || self.rows.iter();
        let state = |row: &Range| row.scope as u64 * 2 + u64::from(!row.finished);
        let stored = Stored {
            name: Column::encode(rows().map(|row| row.name.into())),
            tid: Column::encode(rows().map(|row| row.tid.into())),
            state: Column::encode(rows().map(state)),
            start: Column::encode_deltas(rows().map(|row| row.start_ns), times.0),
            duration: Column::encode(rows().map(|row| row.duration_ns)),
            process: self.process,
            names: self.names.clone(),
        };
        Encoded::new(&stored, self.rows.len(), times)
    }

    fn decode(archive: &[u8], frame: &Frame) -> Result<Self, String> {
        let stored = access::<Stored>(archive)?;
        let mut rows = Vec::with_capacity(frame.rows as usize);
        let mut start_ns = frame.start_ns;
        let columns = [
            &stored.name,
            &stored.tid,
            &stored.state,
            &stored.start,
            &stored.duration,
        ];
        let mut blocks = Blocks::new(columns, frame.rows as usize)?;
        stored.name.check_narrow(frame.rows as usize)?;
        stored.tid.check_narrow(frame.rows as usize)?;
        while let Some([name, tid, state, to_start, duration]) = blocks.next() {
            for row in 0..name.len() {
                start_ns = start_ns.wrapping_add(signed(to_start[row]));
                rows.push(Range {
                    name: name[row] as u32,
                    tid: tid[row] as u32,
                    scope: match state[row] / 2 {
                        0 => Scope::Thread,
                        1 => Scope::Process,
                        2 => Scope::Instant,
                        _ => return Err("a range has an unknown scope".into()),
                    },
                    finished: state[row] % 2 == 0,
                    start_ns,
                    duration_ns: duration[row],
                });
            }
        }
        let ranges = Self {
            process: own(&stored.process)?,
            names: own(&stored.names)?,
            rows,
        };
        check_frame_times(frame, ranges.validate()?)?;
        Ok(ranges)
    }
}
