//! Device work: kernels, copies, fills and maps.
//!
//! A command keeps both the timestamps that the driver gave and its place on the host's clock.
//! The chunk's clock maps predict the second from the first, so only the difference is stored,
//! and that is nearly always zero.

mod clock;
mod decode;

use rkyv::{Archive, Deserialize, Serialize};

use super::{Codec, Encoded, check_indices, check_names, cover};
use crate::column::Column;
use crate::{DeviceId, Frame, ProcessId, QueueId};
pub use clock::ClockMap;
use decode::decode;

/// Commands of one process that have ended, or that never will.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Commands {
    pub process: ProcessId,
    pub operations: Vec<Operation>,
    /// At least one, if there are rows.
    pub clocks: Vec<ClockMap>,
    pub rows: Vec<Command>,
}

/// What many commands have in common: the same work on the same queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct Operation {
    pub kind: CommandKind,
    /// A kernel's name as the driver gave it, or else the name of the call.
    pub name: String,
    /// A hash of a kernel's module, build options and name, as far as those are known.
    pub kernel_id: Option<u64>,
    pub device: DeviceId,
    pub queue: QueueId,
    /// In work-items, not in groups. Unused dimensions are 1.
    pub global_size: Option<[u64; 3]>,
    pub local_size: Option<[u64; 3]>,
    /// Whatever else an API says of a launch, under lower_snake_case names.
    pub properties: Vec<(String, i64)>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Archive, Serialize, Deserialize,
)]
pub enum CommandKind {
    Kernel,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    Fill,
    Map,
    /// Any other movement of data: an unmap, a migration, a copy within the host.
    OtherTransfer,
    /// Recorded commands that ran as one, with no times for the parts.
    Batch,
    /// Neither a kernel nor a transfer, and it does not keep the device busy.
    Marker,
}

impl CommandKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::HostToDevice => "host-to-device",
            Self::DeviceToHost => "device-to-host",
            Self::DeviceToDevice => "device-to-device",
            Self::Fill => "fill",
            Self::Map => "map",
            Self::OtherTransfer => "other",
            Self::Batch => "batch",
            Self::Marker => "marker",
        }
    }
}

/// Whether a command has times, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    Timed,
    /// It was not seen to end before its process, or the recording, did.
    Unfinished,
    /// The driver says that it ended with an error.
    Failed,
    /// It ended, but the driver had no timestamps for it.
    NoTimestamps,
    /// Its timestamps cannot be true.
    BadTimestamps,
}

impl Outcome {
    /// In the order of the numbers that the file stores.
    const ALL: [Self; 5] = [
        Self::Timed,
        Self::Unfinished,
        Self::Failed,
        Self::NoTimestamps,
        Self::BadTimestamps,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Timed => "timed",
            Self::Unfinished => "unfinished",
            Self::Failed => "failed",
            Self::NoTimestamps => "no-timestamps",
            Self::BadTimestamps => "bad-timestamps",
        }
    }
}

/// A command's timestamps on the device's clock, as the driver gave them. Zero where it gave none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticks {
    pub queued: u64,
    pub submitted: u64,
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Command {
    /// An index into [`Commands::operations`]; the reader has checked it.
    pub operation: u32,
    /// An index into [`Commands::clocks`]; the reader has checked it.
    pub clock: u32,
    /// The thread that launched it.
    pub tid: u32,
    pub outcome: Outcome,
    /// That of the call that launched it, whether or not the trace keeps that call.
    pub correlation: u64,
    /// When that call began.
    pub launch_ns: u64,
    /// Never before `launch_ns`. Unless the command is timed, it is `launch_ns`.
    pub start_ns: u64,
    /// Unless the command is timed, it is 0.
    pub duration_ns: u64,
    /// How much a transfer moved; 0 if that is not known.
    pub bytes: u64,
    pub ticks: Ticks,
}

impl Command {
    #[inline]
    pub fn is_timed(&self) -> bool {
        self.outcome == Outcome::Timed
    }

    #[inline]
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }

    /// The start and duration that the clock map alone would give.
    #[inline]
    fn predicted(&self, clock: &ClockMap) -> (u64, u64) {
        if self.is_timed() {
            (
                clock.to_host(self.ticks.start),
                clock.duration_ns(self.ticks.end.wrapping_sub(self.ticks.start)),
            )
        } else {
            (self.launch_ns, 0)
        }
    }
}

#[inline(always)]
fn is_sound(is_timed: bool, launch_ns: u64, start_ns: u64, duration_ns: u64) -> bool {
    (is_timed & (start_ns >= launch_ns)) | ((start_ns == launch_ns) & (duration_ns == 0))
}

const UNSOUND: &str = "a command's times contradict its launch or its outcome";

/// The columns come first, so that the writer can end a zstd block with each plane.
#[derive(Archive, Serialize)]
struct Stored {
    operation: Column,
    clock: Column,
    tid: Column,
    outcome: Column,
    correlation: Column,
    launch: Column,
    bytes: Column,
    /// Each of the four ticks is a difference; see `Commands::differences`.
    ticks: [Column; 4],
    start_correction: Column,
    duration_correction: Column,
    first_correlation: u64,
    /// Whether `submitted` counts from the end of the row before, and not from `queued`.
    chained: bool,
    process: ProcessId,
    operations: Vec<Operation>,
    clocks: Vec<ClockMap>,
}

impl Commands {
    /// Returns the time range of a well-formed chunk.
    fn validate(&self) -> Result<(u64, u64), String> {
        check_names(self.operations.iter().map(|operation| &operation.name))?;
        check_indices(
            self.rows.iter().map(|row| row.operation),
            self.operations.len(),
        )?;
        check_indices(self.rows.iter().map(|row| row.clock), self.clocks.len())?;
        let is_sound =
            |it: &Command| is_sound(it.is_timed(), it.launch_ns, it.start_ns, it.duration_ns);
        if !self.rows.iter().all(is_sound) {
            return Err(UNSOUND.into());
        }
        cover(self.rows.iter().map(|row| (row.launch_ns, row.end_ns())))
    }

    fn clock(&self, row: &Command) -> &ClockMap {
        &self.clocks[row.clock as usize]
    }

    /// For each row: what `submitted` counts from in a chained chunk.
    fn chain(&self) -> impl Iterator<Item = u64> {
        let ends = std::iter::once(0).chain(self.rows.iter().map(|row| row.ticks.end));
        self.rows
            .iter()
            .zip(ends)
            .map(|(row, end)| row.ticks.queued.max(end))
    }

    /// Some drivers submit a command as soon as it is queued, others once the one before it ends.
    fn is_chained(&self) -> bool {
        let bits = |a: u64, b: u64| u64::from(u64::BITS - a.abs_diff(b).leading_zeros());
        let (chained, plain) =
            self.rows
                .iter()
                .zip(self.chain())
                .fold((0, 0), |sums, (row, from)| {
                    let Ticks {
                        queued, submitted, ..
                    } = row.ticks;
                    (
                        sums.0 + bits(submitted, from),
                        sums.1 + bits(submitted, queued),
                    )
                });
        chained < plain
    }

    /// Each tick as its distance from the latest event that it is known to follow.
    fn differences(&self, chained: bool) -> [Column; 4] {
        let rows = || self.rows.iter();
        let after_chain = || rows().map(|row| row.ticks).zip(self.chain());
        [
            Column::encode_signed(rows().map(|row| {
                row.ticks
                    .queued
                    .wrapping_sub(self.clock(row).to_device(row.launch_ns))
            })),
            Column::encode_signed(after_chain().map(|(ticks, from)| {
                ticks
                    .submitted
                    .wrapping_sub(if chained { from } else { ticks.queued })
            })),
            Column::encode_signed(
                after_chain()
                    .map(|(ticks, from)| ticks.start.wrapping_sub(from.max(ticks.submitted))),
            ),
            Column::encode(rows().map(|row| row.ticks.end.wrapping_sub(row.ticks.start))),
        ]
    }
}

impl Codec for Commands {
    fn encode(&self) -> Result<Encoded, String> {
        let times = self.validate()?;
        let rows = || self.rows.iter();
        let predicted = || rows().map(|row| (row, row.predicted(self.clock(row))));
        let first_correlation = rows().next().map_or(0, |row| row.correlation);
        let chained = self.is_chained();
        let stored = Stored {
            operation: Column::encode(rows().map(|row| row.operation.into())),
            clock: Column::encode(rows().map(|row| row.clock.into())),
            tid: Column::encode(rows().map(|row| row.tid.into())),
            outcome: Column::encode(rows().map(|row| row.outcome as u64)),
            correlation: Column::encode_deltas(
                rows().map(|row| row.correlation),
                first_correlation,
            ),
            launch: Column::encode_deltas(rows().map(|row| row.launch_ns), times.0),
            bytes: Column::encode(rows().map(|row| row.bytes)),
            ticks: self.differences(chained),
            start_correction: Column::encode_signed(
                predicted().map(|(row, (start, _))| row.start_ns.wrapping_sub(start)),
            ),
            duration_correction: Column::encode_signed(
                predicted().map(|(row, (_, duration))| row.duration_ns.wrapping_sub(duration)),
            ),
            first_correlation,
            chained,
            process: self.process,
            operations: self.operations.clone(),
            clocks: self.clocks.clone(),
        };
        Encoded::new(&stored, self.rows.len(), times)
    }

    fn decode(archive: &[u8], frame: &Frame) -> Result<Self, String> {
        let (picked, clocks) = decode(archive, frame, |command| command)?;
        Ok(Self {
            process: picked.process,
            operations: picked.entries,
            clocks,
            rows: picked.rows,
        })
    }
}
