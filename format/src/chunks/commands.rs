//! Device work: kernels, copies, fills and maps.
//!
//! A command keeps both the timestamps that the driver gave and its place on the host's clock.
//! The chunk's clock maps predict the second from the first, so only the difference is stored,
//! and that is nearly always zero.

mod clock;
mod decode;

use rkyv::{Archive, Deserialize, Serialize};

use super::{Codec, Encoded, check_indices, check_names, cover};
use crate::column::{Column, zigzag};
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

impl Operation {
    pub fn is_watched(&self) -> bool {
        let mut properties = self.properties.iter();
        properties.any(|(name, _)| name == gprec_tables::WATCHED)
    }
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
    /// Only its launch was recorded. The file has no number for this: it stores `NoTimestamps`, and
    /// the operation [is watched](Operation::is_watched).
    Watched,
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

    fn number(self) -> u64 {
        match self {
            Self::Watched => Self::NoTimestamps as u64,
            stored => stored as u64,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Timed => "timed",
            Self::Unfinished => "unfinished",
            Self::Failed => "failed",
            Self::NoTimestamps => "no-timestamps",
            Self::BadTimestamps => "bad-timestamps",
            Self::Watched => "watched",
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
    /// The correlation id of the call that launched it, whether or not the trace keeps that call.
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
    /// Each of the four ticks is a difference; see [`differences`].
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
        let (mut operation, mut clock, mut are_sound) = (None, None, true);
        let times = cover(self.rows.iter().map(|row| {
            (operation, clock) = (
                operation.max(Some(row.operation)),
                clock.max(Some(row.clock)),
            );
            are_sound &= is_sound(row.is_timed(), row.launch_ns, row.start_ns, row.duration_ns);
            (row.launch_ns, row.end_ns())
        }));
        check_indices(operation.into_iter(), self.operations.len())?;
        check_indices(clock.into_iter(), self.clocks.len())?;
        if are_sound {
            times
        } else {
            Err(UNSOUND.into())
        }
    }

    /// Some drivers submit a command as soon as it is queued, others once the one before it ends.
    fn is_chained(&self) -> bool {
        let bits = |a: u64, b: u64| u64::from(u64::BITS - a.abs_diff(b).leading_zeros());
        let (mut end, mut chained, mut plain) = (0, 0, 0);
        for Command { ticks, .. } in &self.rows {
            chained += bits(ticks.submitted, ticks.queued.max(end));
            plain += bits(ticks.submitted, ticks.queued);
            end = ticks.end;
        }
        chained < plain
    }
}

/// Each tick as its distance from the latest event that it is known to follow. `end` is that of
/// the row before.
#[inline]
fn differences(row: &Command, clock: &ClockMap, end: u64, chained: bool) -> [u64; 4] {
    let (ticks, from) = (row.ticks, row.ticks.queued.max(end));
    let base = if chained { from } else { ticks.queued };
    [
        zigzag(ticks.queued.wrapping_sub(clock.to_device(row.launch_ns))),
        zigzag(ticks.submitted.wrapping_sub(base)),
        zigzag(ticks.start.wrapping_sub(from.max(ticks.submitted))),
        ticks.end.wrapping_sub(ticks.start),
    ]
}

impl Codec for Commands {
    fn encode(&self) -> Result<Encoded, String> {
        let times = self.validate()?;
        let first_correlation = self.rows.first().map_or(0, |row| row.correlation);
        let chained = self.is_chained();
        let mut previous = (first_correlation, times.0, 0);
        let rows = self.rows.iter().map(|row| {
            let own = (row.correlation, row.launch_ns, row.ticks.end);
            let (correlation, launch_ns, end) = std::mem::replace(&mut previous, own);
            let clock = &self.clocks[row.clock as usize];
            let ticks = differences(row, clock, end, chained);
            let (start_ns, duration_ns) = row.predicted(clock);
            [
                row.operation.into(),
                row.clock.into(),
                row.tid.into(),
                row.outcome.number(),
                zigzag(row.correlation.wrapping_sub(correlation)),
                zigzag(row.launch_ns.wrapping_sub(launch_ns)),
                row.bytes,
                zigzag(row.start_ns.wrapping_sub(start_ns)),
                zigzag(row.duration_ns.wrapping_sub(duration_ns)),
                ticks[0],
                ticks[1],
                ticks[2],
                ticks[3],
            ]
        });
        let [
            operation,
            clock,
            tid,
            outcome,
            correlation,
            launch,
            bytes,
            start_correction,
            duration_correction,
            ticks @ ..,
        ] = Column::encode_rows(rows);
        let stored = Stored {
            operation,
            clock,
            tid,
            outcome,
            correlation,
            launch,
            bytes,
            ticks,
            start_correction,
            duration_correction,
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
