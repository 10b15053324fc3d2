//! The kinds of chunk, a file each.
//!
//! rkyv has no schema evolution: a type that a released kind archives never changes, not even by
//! a new variant. New data goes into a [`table::Table`], which needs no new kind.

pub(crate) mod blocks;
pub(crate) mod calls;
pub(crate) mod catalog;
pub(crate) mod commands;
pub(crate) mod counters;
pub(crate) mod module;
pub(crate) mod ranges;
pub(crate) mod stalls;
pub(crate) mod status;
pub(crate) mod table;

use rkyv::api::high::{HighSerializer, HighValidator};
use rkyv::bytecheck::CheckBytes;
use rkyv::de::Pool;
use rkyv::rancor::{Failure, Strategy};
use rkyv::ser::allocator::ArenaHandle;
use rkyv::util::AlignedVec;
use rkyv::{Archive, Deserialize, Serialize};

use crate::{Damage, Frame, MAX_NAME_BYTES, MAX_TIME_NS, ProcessId, Trace};

/// The number by which a frame says what its chunk holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(pub u32);

/// What a kind of chunk is for. Readers go by this, so that none needs a list of kinds of its own.
#[derive(PartialEq)]
enum Purpose {
    /// It describes what other chunks refer to.
    Description,
    /// It says what happened when. The run lasts as long as these chunks do, and the report's
    /// health answers for each of them.
    Events,
    /// It holds what was measured inside kernels, which only that measurement's analysis reads.
    Profile,
}

/// Declares each kind: its constant, its number, its name, its purpose, the type that it holds,
/// and the field that names its process, if it has one.
macro_rules! kinds {
    ($($constant:ident = $number:literal, $name:literal, $purpose:ident, $chunk:ty $(, $owner:ident)?;)*) => {
        impl Kind {
            $(pub const $constant: Self = Self($number);)*

            /// Returns `None` for a kind that a later release added.
            pub fn name(self) -> Option<&'static str> {
                match self.family() {
                    $(Self::$constant => Some($name),)*
                    _ => None,
                }
            }

            pub(crate) fn describes(self) -> bool {
                $(self == Self::$constant && Purpose::$purpose == Purpose::Description)||*
            }

            /// Whether chunks of this kind say what happened when.
            pub fn holds_events(self) -> bool {
                $(self.family() == Self::$constant && Purpose::$purpose == Purpose::Events)||*
            }
        }

        $(impl Chunk for $chunk {
            const KIND: Kind = Kind::$constant;
        })*

        impl Trace {
            /// Decodes a chunk, and returns the process that it is about, if it is whole and is about one.
            pub fn owner(&self, frame: &Frame) -> Option<ProcessId> {
                match frame.kind.family() {
                    $($(Kind::$constant => self.read::<$chunk>(frame).ok()?.$owner.into(),)?)*
                    _ => None,
                }
            }

            /// Decodes a chunk in full and discards it. Of an unknown kind, checks the bytes.
            pub fn verify(&self, frame: &Frame) -> Result<(), Damage> {
                match frame.kind.family() {
                    $(Kind::$constant => self.read::<$chunk>(frame).map(drop),)*
                    _ => self.unpack(frame, |_| Ok(())),
                }
            }
        }
    };
}

kinds! {
    INDEX = 0, "index", Description, crate::index::Index;
    CATALOG = 1, "catalog", Description, catalog::Catalog;
    STATUS = 2, "status", Events, status::Status;
    CALLS = 3, "calls", Events, calls::Calls, process;
    COMMANDS = 4, "commands", Events, commands::Commands, process;
    MODULE = 5, "module", Description, module::Module;
    BLOCK_MAP = 6, "block map", Description, blocks::BlockMap;
    BLOCK_COUNTS = 7, "block counts", Profile, blocks::BlockCounts, process;
    CODE_RANGES = 8, "code ranges", Description, stalls::CodeRanges, process;
    STALL_REPORTS = 9, "stall reports", Profile, stalls::StallReports, process;
    PC_SAMPLES = 10, "pc samples", Profile, stalls::PcSamples, process;
    COUNTERS = 11, "counters", Profile, counters::CounterSamples, process;
    RANGES = 12, "ranges", Events, ranges::Ranges, process;
    TABLE = 0x4000_0000, "table", Events, table::Table, process;
}

/// What one chunk holds, decoded.
pub trait Chunk: Codec {
    const KIND: Kind;
}

/// A chunk's table, and what a reader picked from each of its rows. What it leaves is not stored,
/// but the chunk is checked as a whole.
pub struct Picked<Entry, Row> {
    pub process: ProcessId,
    pub entries: Vec<Entry>,
    pub rows: Vec<Row>,
}

pub(crate) use codec::{Codec, Encoded};

/// Keeps `Codec` out of the public interface, and so seals `Chunk`.
#[allow(unreachable_pub)]
mod codec {
    use super::{AlignedVec, Frame, Kind};

    /// An archive, with what its frame says of it.
    pub struct Encoded {
        pub archive: AlignedVec,
        pub rows: usize,
        pub start_ns: u64,
        pub end_ns: u64,
    }

    /// Both directions refuse what breaks a limit, so whatever is written can be read.
    pub trait Codec: Sized {
        /// The kind of this chunk's frame, where that depends on what the chunk holds.
        fn own_kind(&self) -> Option<Kind> {
            None
        }

        fn encode(&self) -> Result<Encoded, String>;
        fn decode(archive: &[u8], frame: &Frame) -> Result<Self, String>;
    }
}

impl Encoded {
    pub(crate) fn new<T>(value: &T, rows: usize, times: (u64, u64)) -> Result<Self, String>
    where
        T: for<'a> Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, Failure>>,
    {
        let archive = rkyv::to_bytes(value).map_err(|_| "a chunk is too large to archive")?;
        let (start_ns, end_ns) = times;
        Ok(Self {
            archive,
            rows,
            start_ns,
            end_ns,
        })
    }
}

/// The time range of a chunk that applies to the whole run.
pub(crate) const ALL_TIME: (u64, u64) = (0, MAX_TIME_NS);

/// Validates an archive and returns what it holds.
pub(crate) fn unarchive<T>(archive: &[u8]) -> Result<T, String>
where
    T: Archive,
    T::Archived:
        for<'a> CheckBytes<HighValidator<'a, Failure>> + Deserialize<T, Strategy<Pool, Failure>>,
{
    own(access::<T>(archive)?)
}

const MALFORMED: &str = "the chunk's archive is malformed";

/// Validates an archive and returns its root, in place.
pub(crate) fn access<T>(archive: &[u8]) -> Result<&T::Archived, String>
where
    T: Archive,
    T::Archived: for<'a> CheckBytes<HighValidator<'a, Failure>>,
{
    rkyv::access::<T::Archived, Failure>(archive).map_err(|_| MALFORMED.into())
}

/// Copies a part of an archive out of it.
pub(crate) fn own<T>(part: &impl Deserialize<T, Strategy<Pool, Failure>>) -> Result<T, String> {
    rkyv::deserialize(part).map_err(|_| MALFORMED.into())
}

/// The range that covers `(start, end)` pairs.
pub(crate) fn cover(spans: impl Iterator<Item = (u64, u64)>) -> Result<(u64, u64), String> {
    let (start, end) = spans
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
        .unwrap_or((0, 0));
    check_times([end])?;
    Ok((start, end))
}

/// Readers skip and order chunks by their frames, so a frame has to tell the truth.
pub(crate) fn check_frame_times(frame: &Frame, times: (u64, u64)) -> Result<(), String> {
    if times == (frame.start_ns, frame.end_ns) {
        return Ok(());
    }
    Err("the chunk's times are not those that its frame states".into())
}

/// The same for the earliest start and the latest end of a chunk's rows, if it has any.
pub(crate) fn check_row_times(frame: &Frame, times: (u64, u64)) -> Result<(), String> {
    check_frame_times(frame, cover((frame.rows > 0).then_some(times).into_iter())?)
}

pub(crate) fn check_rowless_frame(frame: &Frame, times: (u64, u64)) -> Result<(), String> {
    if frame.rows != 0 {
        return Err("the frame states rows for a kind of chunk that has none".into());
    }
    check_frame_times(frame, times)
}

pub(crate) fn check_times(times: impl IntoIterator<Item = u64>) -> Result<(), String> {
    match times.into_iter().find(|&time| time > MAX_TIME_NS) {
        Some(time) => Err(format!(
            "a time of {time} ns is over the limit of {MAX_TIME_NS}"
        )),
        None => Ok(()),
    }
}

pub(crate) fn check_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    match names
        .into_iter()
        .map(String::len)
        .find(|&bytes| bytes > MAX_NAME_BYTES)
    {
        Some(bytes) => Err(format!(
            "a name of {bytes} bytes is over the limit of {MAX_NAME_BYTES}"
        )),
        None => Ok(()),
    }
}

pub(crate) const PAST_THE_TABLE: &str = "a row refers past the end of its chunk's table";

pub(crate) fn check_indices(
    indices: impl Iterator<Item = u32>,
    entries: usize,
) -> Result<(), String> {
    if indices.max().is_none_or(|index| (index as usize) < entries) {
        return Ok(());
    }
    Err(PAST_THE_TABLE.into())
}
