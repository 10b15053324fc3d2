//! What a program asks of a library of collectives, such as NCCL.

use gprec_tables::CollectiveKind;
use serde::{Deserialize, Serialize};

/// The fields mean what those of the tables `collective_calls` and `communicators` do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CollectiveMessage {
    /// A call begins on the thread that writes this.
    Call {
        tick: u64,
        kind: CollectiveKind,
        bytes: u64,
        communicator: Option<u64>,
        peer: Option<u32>,
        /// Whether the process is capturing a graph.
        is_captured: bool,
    },
    /// The process is a member of a communicator. One that is still being made has no hash.
    Communicator {
        hash: Option<u64>,
        size: Option<u32>,
        member: Option<u32>,
    },
}
