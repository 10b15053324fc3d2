//! Host API calls.

use rkyv::{Archive, Deserialize, Serialize};

use super::{Codec, Encoded, access, check_frame_times, check_indices, check_names, cover, own};
use crate::column::{Blocks, Column, check_narrow, signed, zigzag};
use crate::{Api, DeviceType, Frame, ProcessId};

/// Calls of one process. Those of one thread are in the order in which they returned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Calls {
    pub process: ProcessId,
    pub functions: Vec<Function>,
    pub rows: Vec<Call>,
}

/// What many calls have in common: a function, with one backend and one result.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub api: Api,
    /// The type of the devices behind the call, if they have just one.
    pub backend: Option<DeviceType>,
    pub result: Option<i32>,
    /// The API's own name for `result`.
    pub result_name: Option<String>,
    /// Whether `result` is an error.
    pub failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// An index into [`Calls::functions`]; the reader has checked it.
    pub function: u32,
    pub tid: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// Unique within the process. The commands that this call caused carry it too.
    pub correlation: u64,
}

impl Call {
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}

/// The columns come first, so that the writer can end a zstd block with each plane.
#[derive(Archive, Serialize)]
struct Stored {
    function: Column,
    tid: Column,
    /// From the end of the row before to the start of this one.
    gap: Column,
    duration: Column,
    correlation: Column,
    before_first_correlation: u64,
    process: ProcessId,
    functions: Vec<Function>,
}

impl Calls {
    /// Returns the time range of a well-formed chunk.
    fn validate(&self) -> Result<(u64, u64), String> {
        check_names(self.functions.iter().map(|function| &function.name))?;
        check_indices(
            self.rows.iter().map(|call| call.function),
            self.functions.len(),
        )?;
        cover(self.rows.iter().map(|call| (call.start_ns, call.end_ns())))
    }
}

impl Codec for Calls {
    fn encode(&self) -> Result<Encoded, String> {
        let times = self.validate()?;
        let first = self.rows.first();
        let before_first_correlation = first.map_or(0, |call| call.correlation.wrapping_sub(1));
        let mut previous = (times.0, before_first_correlation);
        let [function, tid, gap, duration, correlation] =
            Column::encode_rows(self.rows.iter().map(|call| {
                let (end_ns, correlation) =
                    std::mem::replace(&mut previous, (call.end_ns(), call.correlation));
                [
                    call.function.into(),
                    call.tid.into(),
                    zigzag(call.start_ns.wrapping_sub(end_ns)),
                    call.duration_ns,
                    zigzag(call.correlation.wrapping_sub(correlation)),
                ]
            }));
        let stored = Stored {
            function,
            tid,
            gap,
            duration,
            correlation,
            before_first_correlation,
            process: self.process,
            functions: self.functions.clone(),
        };
        Encoded::new(&stored, self.rows.len(), times)
    }

    fn decode(archive: &[u8], frame: &Frame) -> Result<Self, String> {
        let stored = access::<Stored>(archive)?;
        let mut rows = Vec::with_capacity(frame.rows as usize);
        let mut end_ns = frame.start_ns;
        let mut correlation = stored.before_first_correlation.to_native();
        let columns = [
            &stored.function,
            &stored.tid,
            &stored.gap,
            &stored.duration,
            &stored.correlation,
        ];
        let mut blocks = Blocks::new(columns, frame.rows as usize)?;
        while let Some([function, tid, gap, duration, to_correlation]) = blocks.next() {
            check_narrow([function, tid])?;
            rows.extend((0..function.len()).map(|row| {
                let start_ns = end_ns.wrapping_add(signed(gap[row]));
                end_ns = start_ns.wrapping_add(duration[row]);
                correlation = correlation.wrapping_add(signed(to_correlation[row]));
                Call {
                    function: function[row] as u32,
                    tid: tid[row] as u32,
                    start_ns,
                    duration_ns: duration[row],
                    correlation,
                }
            }));
        }
        let calls = Self {
            process: own(&stored.process)?,
            functions: own(&stored.functions)?,
            rows,
        };
        check_frame_times(frame, calls.validate()?)?;
        Ok(calls)
    }
}
