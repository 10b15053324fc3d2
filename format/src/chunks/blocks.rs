//! Basic-block counts: the maps of kernels, and their raw counter buffers.

use gprec_blockmap::{Buffer, KernelMap, MAX_COUNTS, Uncounted};
use rkyv::{Archive, Deserialize, Serialize};

use super::{
    ALL_TIME, Codec, Encoded, access, check_frame_times, check_names, check_rowless_frame, cover,
    own, unarchive,
};
use crate::column::{Blocks, Column};
use crate::{Frame, MAX_ROWS, ProcessId};

/// How a kernel is counted, or why it is not. The same entry may come more than once.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub enum BlockMap {
    Counted(Box<KernelMap>),
    Uncounted(Uncounted),
}

/// Counter buffers of one process.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BlockCounts {
    pub process: ProcessId,
    pub rows: Vec<Invocation>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Invocation {
    /// The launch's correlation id and its time, where the recorder saw it.
    pub correlation: Option<u64>,
    pub launch_ns: Option<u64>,
    pub buffer: Buffer,
}

#[derive(Archive, Serialize)]
struct Stored {
    /// Those of all rows, end to end.
    counts: Column,
    process: ProcessId,
    rows: Vec<Row>,
}

#[derive(Archive, Serialize, Deserialize)]
struct Row {
    map: u64,
    correlation: Option<u64>,
    launch_ns: Option<u64>,
    launch: Option<u64>,
    launches: u64,
    work_items: u64,
    tiles: u32,
    buckets: u32,
    counts: u32,
}

impl BlockMap {
    fn validate(&self) -> Result<(), String> {
        match self {
            Self::Counted(map) => map.validate(),
            Self::Uncounted(kernel) => check_names([&kernel.name, &kernel.reason]),
        }
    }
}

impl Codec for BlockMap {
    fn encode(&self) -> Result<Encoded, String> {
        self.validate()?;
        Encoded::new(self, 0, ALL_TIME)
    }

    fn decode(archive: &[u8], frame: &Frame) -> Result<Self, String> {
        check_rowless_frame(frame, ALL_TIME)?;
        let entry: Self = unarchive(archive)?;
        entry.validate().map(|()| entry)
    }
}

impl BlockCounts {
    /// Packs rows into as few chunks as the limits allow.
    pub fn pack(process: ProcessId, rows: impl IntoIterator<Item = Invocation>) -> Vec<Self> {
        let mut chunks: Vec<Self> = Vec::new();
        let mut counts = 0;
        for row in rows {
            counts += row.buffer.counts.len();
            match chunks.last_mut() {
                Some(last) if counts <= MAX_COUNTS && last.rows.len() < MAX_ROWS => {
                    last.rows.push(row);
                }
                _ => {
                    counts = row.buffer.counts.len();
                    let rows = vec![row];
                    chunks.push(Self { process, rows });
                }
            }
        }
        chunks
    }

    /// Returns the time range of a well-formed chunk.
    fn validate(&self) -> Result<(u64, u64), String> {
        let rows = || self.rows.iter();
        rows().try_for_each(|row| row.buffer.validate())?;
        check_counts(rows().map(|row| row.buffer.counts.len()).sum())?;
        cover(rows().filter_map(|row| row.launch_ns).map(|ns| (ns, ns)))
    }
}

fn check_counts(counts: usize) -> Result<usize, String> {
    if counts > MAX_COUNTS {
        return Err(format!(
            "a chunk of {counts} counts is over the limit of {MAX_COUNTS}"
        ));
    }
    Ok(counts)
}

impl Codec for BlockCounts {
    fn encode(&self) -> Result<Encoded, String> {
        let times = self.validate()?;
        let rows = self.rows.iter().map(|row| Row {
            map: row.buffer.map,
            correlation: row.correlation,
            launch_ns: row.launch_ns,
            launch: row.buffer.launch,
            launches: row.buffer.launches,
            work_items: row.buffer.work_items,
            tiles: row.buffer.tiles,
            buckets: row.buffer.buckets,
            counts: row.buffer.counts.len() as u32,
        });
        let counts = self.rows.iter().flat_map(|row| &row.buffer.counts);
        let stored = Stored {
            counts: Column::encode(counts.copied()),
            process: self.process,
            rows: rows.collect(),
        };
        Encoded::new(&stored, self.rows.len(), times)
    }

    fn decode(archive: &[u8], frame: &Frame) -> Result<Self, String> {
        let stored = access::<Stored>(archive)?;
        if stored.rows.len() != frame.rows as usize {
            return Err("the chunk does not hold the rows that its frame states".into());
        }
        let rows: Vec<Row> = own(&stored.rows)?;
        let total = check_counts(rows.iter().map(|row| row.counts as usize).sum())?;
        let mut counts = Vec::with_capacity(total);
        let mut blocks = Blocks::new([&stored.counts], total)?;
        while let Some([block]) = blocks.next() {
            counts.extend_from_slice(block);
        }
        let mut counts = counts.into_iter();
        let rows = rows.into_iter().map(|row| Invocation {
            correlation: row.correlation,
            launch_ns: row.launch_ns,
            buffer: Buffer {
                map: row.map,
                launch: row.launch,
                launches: row.launches,
                work_items: row.work_items,
                tiles: row.tiles,
                buckets: row.buckets,
                counts: counts.by_ref().take(row.counts as usize).collect(),
            },
        });
        let chunk = Self {
            process: own(&stored.process)?,
            rows: rows.collect(),
        };
        check_frame_times(frame, chunk.validate()?)?;
        Ok(chunk)
    }
}
