//! The reader takes any bytes, and gives back what the writer was given.

mod blocks;
mod command_line;
mod counters;
mod damage;
mod forge;
mod lies;
mod limits;
mod opening;
mod ranges;
mod round_trip;
mod samples;
mod stalls;
mod tables;

use gprec_format::{Damage, Frame, Kind, Trace};
use samples::AnyChunk;

/// All that a reader gets from a file.
struct Reading {
    chunks: Vec<AnyChunk>,
    /// What opening found, then what reading each chunk found.
    damage: Vec<Damage>,
    frames: Vec<Frame>,
    closed: bool,
}

impl Reading {
    fn of(file: &[u8]) -> Self {
        Self::of_trace(&Trace::from_bytes(file.to_vec()).expect("the file opens"))
    }

    fn of_trace(trace: &Trace) -> Self {
        let mut chunks = Vec::new();
        let mut damage = trace.damage().to_vec();
        for frame in trace.frames() {
            match AnyChunk::read(trace, frame) {
                Ok(chunk) => chunks.extend(chunk),
                Err(lost) => damage.push(lost),
            }
        }
        Self {
            chunks,
            damage,
            frames: trace.frames().to_vec(),
            closed: trace.is_closed(),
        }
    }

    fn data_frames(&self) -> impl Iterator<Item = &Frame> {
        self.frames.iter().filter(|frame| frame.kind != Kind::INDEX)
    }

    #[track_caller]
    fn assert_one_loss(&self, cause: &str) {
        assert!(
            matches!(&self.damage[..], [lost] if lost.cause.contains(cause)),
            "expected one loss that says {cause:?}: {:?}",
            self.damage
        );
    }
}
